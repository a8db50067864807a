package warehouse

import (
	"context"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func removeManifestList(t *testing.T, state *Table) {
	require.NoError(t, state.RemoveFile(state.GetMetadataLocation(state.GetManifestListName())))
}

func TestLoadIsRepeatedIfPurgeSupersedesLoadedState(t *testing.T) {
	t.Parallel()
	warehouse := createWarehouse(t, t.TempDir())
	_, err := commitRow(t, loadOrCreateTable(t, warehouse, ordersTable))
	require.NoError(t, err)
	var purgedVersion *Version
	loadBeforePurge := func(ctx context.Context, name TableName) (*Table, error) {
		loadedTable := loadOrCreateTable(t, warehouse, name)
		if purgedVersion == nil {
			purgedVersion, err = warehouse.NewHead(ctx, name).CommitFence(ctx, true)
			require.NoError(t, err)
			removeManifestList(t, loadedTable)
		}
		return loadedTable, nil
	}
	version, err := warehouse.NewHead(t.Context(), ordersTable).loadVersion(loadBeforePurge)
	require.NoError(t, err)
	assert.Equal(t, purgedVersion.Sequence(), version.Sequence())
	assert.Len(t, version.LiveExtents, 1)
}

func TestLoadFailsIfLatestStateLacksManifestList(t *testing.T) {
	t.Parallel()
	warehouse := createWarehouse(t, t.TempDir())
	_, err := commitRow(t, loadOrCreateTable(t, warehouse, ordersTable))
	require.NoError(t, err)
	removeManifestList(t, loadOrCreateTable(t, warehouse, ordersTable))
	_, err = warehouse.NewHead(t.Context(), ordersTable).GetVersion(false)
	require.ErrorIs(t, err, fs.ErrNotExist)
}
