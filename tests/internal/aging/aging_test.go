package aging

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
)

// BenchmarkSmallCommits measures a small commit, including its amortized maintenance cost.
func BenchmarkSmallCommits(b *testing.B) {
	b.ReportAllocs()
	require.NoError(b, Fill(b.Context(), b.TempDir(), maintenance.Policy{}, b.N*15, 15, nil))
}
