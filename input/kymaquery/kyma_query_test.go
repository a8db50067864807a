//go:build cgo

package kymaquery

import (
	"fmt"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

func connectInput(t *testing.T, statement string) service.BatchInput {
	parsedConfig, err := newConfigSpec().ParseYAML("query: "+statement, nil)
	require.NoError(t, err)
	component, err := newInput(parsedConfig, service.MockResources())
	require.NoError(t, err)
	require.NoError(t, component.Connect(t.Context()))
	return component
}

func TestInputEmitsEveryRowAndEnds(t *testing.T) {
	const expectedRowCount = maxBatchRows + 1
	component := connectInput(t, fmt.Sprintf("FROM range(%d) AS t(n) ORDER BY n", expectedRowCount))
	for rowCount := 0; rowCount < expectedRowCount; {
		batch, ack, err := component.ReadBatch(t.Context())
		require.NoError(t, err)
		assert.LessOrEqual(t, len(batch), maxBatchRows)
		for _, message := range batch {
			payload, err := message.AsBytes()
			require.NoError(t, err)
			require.JSONEq(t, fmt.Sprintf(`{"n": %d}`, rowCount), string(payload))
			rowCount++
		}
		require.NoError(t, ack(t.Context(), nil))
	}
	_, _, err := component.ReadBatch(t.Context())
	require.ErrorIs(t, err, service.ErrEndOfInput)
	require.NoError(t, component.Close(t.Context()))
}

// The result is too large to complete, so Close returns only if it cancels the statement.
func TestCloseCancelsTheStatement(t *testing.T) {
	component := connectInput(t, "SELECT repeat('x', 1000) FROM range(1_000_000_000_000)")
	_, ack, err := component.ReadBatch(t.Context())
	require.NoError(t, err)
	require.NoError(t, ack(t.Context(), nil))
	require.NoError(t, component.Close(t.Context()))
}
