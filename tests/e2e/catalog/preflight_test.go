package catalog_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestCommitCheckFindsReadOnlyTable(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.SQLiteCatalog, nil)
	gateway := storagetest.StartGateway(t, config.Properties["s3.endpoint"])
	config.Properties["s3.endpoint"] = gateway.URL
	store := createWarehouse(t, config)
	rowWriter := newTableWriter(t, store)
	require.NoError(t, rowWriter.writeRows(ordersTable, `{"n": 1}`, "a"))
	_, err := writer.CheckCommit(t.Context(), store, ordersTable, nil, warehouse.CheckSizes)
	require.NoError(t, err)

	gateway.RejectWithHTML("PUT .*/shop/orders/", http.StatusForbidden)
	require.NoError(t, store.CheckWriteAccess(t.Context()))
	_, err = writer.CheckCommit(t.Context(), store, ordersTable, nil, warehouse.CheckSizes)
	require.ErrorContains(t, err, "storage_denied")
	require.ErrorContains(t, rowWriter.writeRows(ordersTable, `{"n": 1}`, "b"), "storage_denied")
}

func TestNameCheckFindsCaseCollisionInGlue(t *testing.T) {
	t.Parallel()
	store := createWarehouse(t, servers.NewWarehouseConfig(t, storagetest.GlueCatalog, nil))
	names := []warehouse.TableName{ordersTable, {Schema: "shop", Table: "Orders"}}
	checkErr := store.CheckNamesDistinct(names)
	require.Error(t, checkErr)
	rowWriter := newTableWriter(t, store)
	require.NoError(t, rowWriter.writeRows(names[0], `{"n": 1}`, "a"))
	require.ErrorContains(t, rowWriter.writeRows(names[1], `{"n": 1}`, "a"), checkErr.Error())
}
