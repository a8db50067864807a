package catalog_test

import (
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func createWarehouseBehindGateway(
	t *testing.T, config warehouse.Config, policy storagetest.LocationPolicy,
) (*warehouse.Warehouse, *storagetest.LocationGateway) {
	gateway := storagetest.StartLocationGateway(t, config.Catalog, policy)
	config.Catalog = gateway.URL
	return createWarehouse(t, config), gateway
}

func TestCatalogAssignsLocations(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	assignedRoot := config.Location + "-assigned"
	store, gateway := createWarehouseBehindGateway(t, config, storagetest.LocationPolicy{
		Assign:          func(_, _ string) string { return assignedRoot + "/" + uuid.New().String() },
		RejectsLocation: true, RequiresPurge: true,
	})
	// A table of another catalog is in the default directory of the current-state table.
	otherConfig := config
	otherConfig.Catalog = "sqlite:" + t.TempDir() + "/catalog.db"
	otherStore := createWarehouse(t, otherConfig)
	historyDirectory, firstDirectory := writeBothTables(t, store, ordersTable, "a")
	assert.Zero(t, gateway.SentLocationCount.Load())
	_, otherDirectory := writeBothTables(t, otherStore, ordersTable, "x")
	otherFiles := listLocations(t, store, otherDirectory)

	require.Contains(t, historyDirectory, assignedRoot)
	assert.Equal(t, []string{"orders", "orders__changes"}, listCatalogTables(t, store))
	assert.Equal(t, listLocations(t, store, historyDirectory, firstDirectory), listLocations(t, store, assignedRoot))
	hintLocation := historyDirectory + "/metadata/" + warehouse.VersionHintFile
	assert.Contains(t, listLocations(t, store, historyDirectory), hintLocation)

	orphan := historyDirectory + "/data/kyma-orphan.parquet"
	require.NoError(t, store.NewStore(orphan).WriteFile(ctx, orphan, []byte("PAR1")))
	options := maintenance.CompactOptions{GracePeriod: maintenance.MinDuration}
	_, err := maintenance.Compact(ctx, store, ordersTable, options)
	require.NoError(t, err)
	assert.NotContains(t, listLocations(t, store, historyDirectory), orphan)
	assert.Equal(t, []string{"a"}, readKeys(t, store, ordersTable))

	// The current-state table gets another directory each time that it is created.
	require.NoError(t, store.Catalog().DropOrPurgeTable(ctx, ordersTable.CurrentIdentifier()))
	require.NoError(t, applyLatestHistory(t, store, ordersTable))
	secondDirectory := readDirectory(t, store, ordersTable.CurrentIdentifier())
	assert.NotContains(t, strings.Join(listLocations(t, store, firstDirectory), " "), ".parquet")
	assert.Contains(t, strings.Join(listLocations(t, store, secondDirectory), " "), ".parquet")
	require.NoError(t, store.Catalog().DropOrPurgeTable(ctx, ordersTable.CurrentIdentifier()))
	removedCount, err := store.RemoveDroppedCurrentTable(ctx, ordersTable, func() error { return nil })
	require.NoError(t, err)
	assert.Positive(t, removedCount)
	assert.NotContains(t, strings.Join(listLocations(t, store, secondDirectory), " "), ".parquet")
	require.NoError(t, applyLatestHistory(t, store, ordersTable))

	requireDrop(t, store, "shop.orders")
	assert.Empty(t, listCatalogTables(t, store))
	assert.Empty(t, listLocations(t, store, assignedRoot))
	assert.Equal(t, otherFiles, listLocations(t, store, otherDirectory))
	requireNoStateOf(t, store, "orders")
}

func TestLocationIsSentIfCatalogAssignsNoUsableOne(t *testing.T) {
	t.Parallel()
	serverDirectory := t.TempDir()
	for name, policy := range map[string]storagetest.LocationPolicy{
		"location is required": {},
		"directory of the server": {Assign: func(_, table string) string {
			return "file://" + serverDirectory + "/" + table
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
			store, _ := createWarehouseBehindGateway(t, config, policy)
			historyDirectory, currentDirectory := writeBothTables(t, store, ordersTable, "a")
			assert.Equal(t, store.Root()+"/shop/orders", historyDirectory)
			assert.Equal(t, store.Root()+"/shop/current.orders", currentDirectory)
			assert.Equal(t, []string{"orders", "orders__changes"}, listCatalogTables(t, store))
		})
	}
}

// The reference catalog assigns ROOT/NAMESPACE/TABLE, which for a current-state table is the default directory of its
// history.
func TestAssignedLocationIsNotThatOfExistingHistory(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	require.NoError(t, newTableWriter(t, createWarehouse(t, config)).writeRows(ordersTable, `{}`, "a"))
	store, _ := createWarehouseBehindGateway(t, config, storagetest.LocationPolicy{
		Assign: func(namespace, table string) string { return config.Location + "/" + namespace + "/" + table },
	})
	historyDirectory, currentDirectory := writeBothTables(t, store, ordersTable, "b")
	assert.Equal(t, store.Root()+"/shop/orders", historyDirectory)
	assert.Equal(t, store.Root()+"/shop/current.orders", currentDirectory)
	assert.ElementsMatch(t, []string{"a", "b"}, readKeys(t, store, ordersTable))
}
