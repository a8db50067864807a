package maintenance_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
)

func TestCanceledPurgeReleasesLease(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(newUpsert(formatLSN(1, 0), "a", `{"v":1}`))
	listLeases := func() map[string][]byte {
		leases, err := fixture.compactWarehouse.StateStore().List(t.Context(), "upkeep.hold.")
		require.NoError(t, err)
		return leases
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelDuringPurge := func(context.Context, kvstore.Store) (func(string) string, error) {
		assert.Len(t, listLeases(), 1)
		cancel()
		return nil, ctx.Err()
	}

	options := maintenance.CompactOptions{Purge: true, LoadLowWatermarks: cancelDuringPurge}
	_, err := maintenance.Compact(ctx, fixture.compactWarehouse, ordersTable, options)
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, listLeases())
}
