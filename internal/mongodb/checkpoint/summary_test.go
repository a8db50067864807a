package checkpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

func TestReadSummaryListsPendingSnapshots(t *testing.T) {
	store := &checkpointtest.Store{}
	readSummary := func() Summary {
		summary, err := ReadSummary(t.Context(), store, "default", "shop")
		require.NoError(t, err)
		return summary
	}
	assert.Zero(t, readSummary())

	checkpoint := newCheckpointWithSnapshot(5, 4)
	require.NoError(t, saveJSON(t.Context(), store, testKey, checkpoint))
	expected := Summary{Token: formatToken(5), SnapshotCollections: []string{"orders"}, SnapshotRowCount: 3}
	assert.Equal(t, expected, readSummary())

	checkpoint.NeedsFullResync = true
	require.NoError(t, saveJSON(t.Context(), store, testKey, checkpoint))
	assert.Equal(t, []string{"orders", "users"}, readSummary().SnapshotCollections)

	require.NoError(t, store.Set(t.Context(), testKey, []byte("{")))
	_, err := ReadSummary(t.Context(), store, "default", "shop")
	assert.ErrorContains(t, err, "the checkpoint mongo_cdc.default.shop is unreadable")
}
