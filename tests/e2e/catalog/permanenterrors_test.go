package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

const commitRequestPattern = `^POST .*/tables/`

func newGatewayWarehouse(t *testing.T) (warehouse.Config, *storagetest.Gateway) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	gateway := storagetest.StartGateway(t, config.Catalog)
	config.Catalog = gateway.URL
	return config, gateway
}

func TestPermanentCatalogResponseFailsCommit(t *testing.T) {
	config, gateway := newGatewayWarehouse(t)
	rowWriter := newTableWriter(t, createWarehouse(t, config))
	require.NoError(t, rowWriter.writeRows(ordersTable, `{}`, "a"))
	rejectors := map[string]func(string, int){"JSON": gateway.RejectWithJSON, "HTML": gateway.RejectWithHTML}
	for status, expectedError := range map[int]string{400: "storage_rejected", 403: "storage_denied"} {
		for bodyFormat, rejectRequests := range rejectors {
			t.Run(fmt.Sprint(status, " ", bodyFormat), func(t *testing.T) {
				rejectRequests(commitRequestPattern, status)
				err := rowWriter.writeRows(ordersTable, `{}`, "b")
				require.ErrorContains(t, err, expectedError)
				require.ErrorContains(t, err, "shop.orders")
			})
		}
	}
	assert.Empty(t, rowWriter.getLog())
	assert.Equal(t, []string{"a"}, readKeys(t, rowWriter.Warehouse, ordersTable))
}

func TestExpiredTokenIsRetriedOnlyIfRefreshable(t *testing.T) {
	config, gateway := newGatewayWarehouse(t)
	rowWriter := newTableWriter(t, createWarehouse(t, config))
	gateway.RejectWithJSON(commitRequestPattern, 419)
	writeResult := make(chan error)
	go func() { writeResult <- rowWriter.writeRows(ordersTable, `{}`, "a") }()
	require.EventuallyWithT(t, func(collector *assert.CollectT) {
		assert.Contains(collector, rowWriter.getLog(), "Retrying")
	}, testTimeout, time.Millisecond)
	gateway.AllowAll()
	require.NoError(t, <-writeResult)
	assert.NotContains(t, rowWriter.getLog(), "space")

	config.Properties["token"] = "static-token"
	gateway.RejectWithJSON(`/namespaces`, http.StatusUnauthorized)
	err := newTableWriter(t, createWarehouse(t, config)).writeRows(ordersTable, `{}`, "b")
	require.ErrorContains(t, err, "storage_denied")
}

func TestDroppedPostgresCatalogIsPermanentError(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.PostgresCatalog, nil)
	rowWriter := newTableWriter(t, createWarehouse(t, config))
	require.NoError(t, rowWriter.writeRows(ordersTable, `{}`, "a"))
	execInCatalog(t, config, "DROP TABLE iceberg_tables, kyma_state")
	require.ErrorContains(t, rowWriter.writeRows(ordersTable, `{}`, "b"), "storage_rejected")
	_, _, err := rowWriter.Warehouse.StateStore().Get(t.Context(), "key")
	require.ErrorContains(t, err, "storage_rejected: kyma_state")
}

func TestDeletedTableFilesStopWritersAndMaintenance(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		testWarehouse := createWarehouse(t, config)
		rowWriter := newTableWriter(t, testWarehouse)
		require.NoError(t, rowWriter.writeRows(ordersTable, `{}`, "a"))
		table, _ := loadExtents(t, testWarehouse, ordersTable)
		files, err := table.ListFiles()
		require.NoError(t, err)
		for _, suffix := range []string{".parquet", ".avro", ".json"} {
			for _, file := range files {
				if strings.HasSuffix(file.Name(), suffix) {
					require.NoError(t, table.RemoveFile(file.Location))
				}
			}
			// A new writer has to read the extent, to check for replayed rows.
			err := newTableWriter(t, testWarehouse).writeRows(ordersTable, `{}`, "b")
			require.ErrorContains(t, err, "table_files_missing", suffix)
		}
		require.ErrorContains(t, rowWriter.writeRows(ordersTable, `{}`, "b"), "table_files_missing")
		_, err = maintenance.Compact(t.Context(), testWarehouse, ordersTable, maintenance.CompactOptions{})
		require.ErrorContains(t, err, "table_files_missing")
	}, storagetest.LocalCatalog, storagetest.PostgresCatalog, storagetest.GlueCatalog)
}
