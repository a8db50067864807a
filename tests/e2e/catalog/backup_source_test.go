package catalog_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestBackupOfSourceWithoutCurrentTable(t *testing.T) {
	t.Parallel()
	source := newSample(t, newLocalConfig(t))
	rowWriter := newTableWriter(t, source.Warehouse)
	require.NoError(t, rowWriter.writeRows(vectorsTable, `{"n": 1}`, "a"))
	rowWriter.Close()
	target := newLocalConfig(t)
	source.requireBackup(target)
	require.NoError(t, source.Catalog().DropTable(t.Context(), ordersTable.CurrentIdentifier()))

	report := source.requireBackup(target)
	assert.Equal(t, 2, report.TableCount)
	assert.Empty(t, report.RemovedTables)
	assert.Equal(t, describeWarehouse(t, source.config), describeWarehouse(t, target))
	for path := range readWarehouseFiles(t, target) {
		assert.NotContains(t, path, "/current.")
	}
}

func TestBackupOfSourceThatAwaitsSnapshotAfterRepair(t *testing.T) {
	t.Parallel()
	source := newSample(t, newLocalConfig(t))
	target := newLocalConfig(t)
	source.requireBackup(target)
	expected := describeWarehouse(t, target)
	require.NoError(t, os.Remove(globOne(t, source.config, "shop/orders/data/*")))
	_, err := maintenance.RepairTable(t.Context(), source.Warehouse, ordersTable, false, io.Discard)
	require.NoError(t, err)

	_, err = source.backUp(target)
	require.ErrorContains(t, err, "table_rows_lost")
	assert.Equal(t, expected, describeWarehouse(t, target))

	require.NoError(t, source.ResetTable(t.Context(), ordersTable))
	assert.Equal(t, 2, source.requireBackup(target).TableCount, "an archived history awaits no snapshot")
}

// A REST catalog lists a table whose metadata file is lost, and responds with 404 to a request that loads it.
func TestBackupOfSourceThatListsUnloadableTable(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	catalogURL, err := url.Parse(config.Catalog)
	require.NoError(t, err)
	proxy := storagetest.NewReverseProxy(catalogURL)
	var isMetadataLost atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isMetadataLost.Load() && strings.HasSuffix(r.URL.Path, "/line_items__changes") {
			http.Error(w, `{"error": {"message": "no file", "type": "NotFoundException", "code": 404}}`,
				http.StatusNotFound)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	config.Catalog = server.URL
	source := newSample(t, config)
	source.commitRows(vectorsTable, "a")
	target := newLocalConfig(t)
	source.requireBackup(target)
	expected := describeWarehouse(t, target)

	isMetadataLost.Store(true)
	_, err = source.backUp(target)
	require.ErrorContains(t, err, "a metadata file of table shop.line_items")
	assert.Equal(t, expected, describeWarehouse(t, target))
}

func TestBackupOfSourceWithAssignedLocations(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	// This history has the default directory, which it keeps when it is archived.
	rowWriter := newTableWriter(t, createWarehouse(t, config))
	require.NoError(t, rowWriter.writeRows(ordersTable, `{}`, "a"))
	rowWriter.Close()
	store, gateway := createWarehouseBehindGateway(t, config, storagetest.LocationPolicy{
		Assign: func(namespace, table string) string {
			if strings.HasPrefix(table, vectorsTable.Table) {
				return config.Location + "/" + namespace + "/" + table
			}
			return config.Location + "-assigned/" + uuid.New().String()
		},
	})
	config.Catalog = gateway.URL
	require.NoError(t, store.ResetTable(t.Context(), ordersTable))
	writeBothTables(t, store, vectorsTable, "a")

	target := newLocalConfig(t)
	_, err := backup.Run(t.Context(), backup.Options{Source: config, Target: target})
	require.NoError(t, err)
	restoredStore := createWarehouse(t, target)
	entries, err := restoredStore.ListCatalogEntries(t.Context())
	require.NoError(t, err)
	entriesByDirectory := map[string]warehouse.CatalogEntry{}
	for _, entry := range entries {
		entriesByDirectory[entry.GetDirectory()] = entry
	}
	assert.Len(t, entriesByDirectory, 4, "three histories and a current-state table share no directory")
	assert.True(t, entriesByDirectory[restoredStore.Root()+"/shop/current.line_items"].IsCurrentState)
}
