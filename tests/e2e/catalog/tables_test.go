package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestTablesPersistAcrossWriters(t *testing.T) {
	runForEachCatalog(t, testTablesPersistAcrossWriters, allCatalogs...)
}

func testTablesPersistAcrossWriters(t *testing.T, kind storagetest.CatalogKind, config warehouse.Config) {
	// The directory of ordersTable is a prefix of the directory of siblingTable.
	siblingTable := warehouse.TableName{Schema: "shop", Table: "orders_old"}
	firstWriter := newTableWriter(t, createWarehouse(t, config))
	require.NoError(t, firstWriter.writeRows(ordersTable, `{"n": 1}`, "a", "b"))
	require.NoError(t, firstWriter.writeRows(siblingTable, `{"n": 1}`, "z"))
	secondWriter := newTableWriter(t, createWarehouse(t, config))
	require.NoError(t, secondWriter.writeRows(ordersTable, `{"n": 1099511627776, "more": true}`, "b", "c"))
	require.NoError(t, firstWriter.writeRows(ordersTable, `{"other": "x"}`, "c", "d"), "commit on a stale version")

	require.NoError(t, firstWriter.Warehouse.CheckWriteAccess(t.Context()))

	readerWarehouse, err := config.Open(t.Context())
	require.NoError(t, err)
	defer readerWarehouse.Close()
	assert.ElementsMatch(t, []string{"a", "b", "c", "d"}, readKeys(t, readerWarehouse, ordersTable))
	assert.Empty(t, firstWriter.getLog()+secondWriter.getLog())
	names, err := readerWarehouse.ListTableNames(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, []warehouse.TableName{ordersTable, siblingTable}, names)
	_, err = readerWarehouse.LoadTable(t.Context(), warehouse.TableName{Schema: "no", Table: "such"})
	require.ErrorIs(t, err, warehouse.ErrNoTable)

	table, extents := loadExtents(t, readerWarehouse, ordersTable)
	files, err := table.ListFiles()
	require.NoError(t, err)
	expectedDirectory := "/shop/orders/"
	if kind == storagetest.ReferenceCatalog { // It assigns a directory that has the table's name.
		expectedDirectory = "/shop/orders__changes/"
	}
	sizesByLocation := map[string]int64{}
	for _, file := range files {
		assert.Contains(t, file.Location, expectedDirectory)
		assert.WithinDuration(t, time.Now(), file.ModTime, time.Hour)
		if path.Ext(file.Name()) == ".parquet" {
			sizesByLocation[file.Location] = file.Size
		}
		content, err := table.ReadFile(file.Location)
		require.NoError(t, err)
		assert.NotContains(t, string(content), "-Secret")
	}
	assert.Len(t, sizesByLocation, len(extents), "the conflicting commit must delete its extent")
	for _, dataFile := range extents {
		assert.Equal(t, dataFile.Size, sizesByLocation[dataFile.Location])
	}
	for range 2 {
		require.NoError(t, table.RemoveFile(extents[0].Location))
	}
	_, err = table.OpenFile(extents[0].Location)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

// The REST catalog of SeaweedFS is excluded, because its commits are not atomic.
func TestConcurrentWritersCreateOneTable(t *testing.T) {
	runForEachCatalog(t, testConcurrentWritersCreateOneTable,
		storagetest.LocalCatalog, storagetest.PostgresCatalog, storagetest.GlueCatalog)
}

func testConcurrentWritersCreateOneTable(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
	const writerCount, commitCount = 3, 5
	var writers errgroup.Group
	var expectedKeys []string
	for i := range writerCount {
		for j := range commitCount {
			expectedKeys = append(expectedKeys, fmt.Sprint(i, "-", j))
		}
		writers.Go(func() error {
			writerWarehouse, err := config.Create(t.Context())
			if err != nil {
				return err
			}
			t.Cleanup(func() { _ = writerWarehouse.Close() })
			rowWriter := newTableWriter(t, writerWarehouse)
			for j := 0; j < commitCount && err == nil; j++ {
				documentJSON := fmt.Sprintf(`{"f%d_%d": 1}`, i, j)
				err = rowWriter.writeRows(ordersTable, documentJSON, fmt.Sprint(i, "-", j), fmt.Sprint("shared-", j))
			}
			return err
		})
	}
	require.NoError(t, writers.Wait())
	for j := range commitCount {
		expectedKeys = append(expectedKeys, fmt.Sprint("shared-", j))
	}
	readerWarehouse := createWarehouse(t, config)
	assert.ElementsMatch(t, expectedKeys, readKeys(t, readerWarehouse, ordersTable))
	table, _ := loadExtents(t, readerWarehouse, ordersTable)
	schema, err := table.Schema()
	require.NoError(t, err)
	columns, err := table.ResolveColumns(schema)
	require.NoError(t, err)
	assert.Len(t, columns, writerCount*commitCount+1, "one column for each field, and _kyma_observed_at")
}

func TestCatalogRejectsDifferentWarehouseLocation(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		require.NoError(t, newTableWriter(t, createWarehouse(t, config)).writeRows(ordersTable, `{}`, "a"))
		config.Location += "-moved"
		movedWarehouse, err := config.Create(t.Context())
		if err == nil { // Only a SQL catalog is checked when it is opened.
			defer movedWarehouse.Close()
			_, err = movedWarehouse.LoadOrCreateTable(t.Context(), ordersTable)
		}
		assert.True(t, fatal.IsFatal(err))
		require.ErrorContains(t, err, "outside this warehouse")
	}, storagetest.PostgresCatalog, storagetest.GlueCatalog)
}

func TestGluePreservesCaseAndRejectsCaseCollision(t *testing.T) {
	t.Parallel()
	testWarehouse := createWarehouse(t, servers.NewWarehouseConfig(t, storagetest.GlueCatalog, nil))
	mixedCaseName := warehouse.TableName{Schema: "Shop", Table: "Orders"}
	require.NoError(t, newTableWriter(t, testWarehouse).writeRows(mixedCaseName, `{}`, "a"))
	names, err := testWarehouse.ListTableNames(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []warehouse.TableName{mixedCaseName}, names)
	err = newTableWriter(t, testWarehouse).writeRows(ordersTable, `{}`, "b")
	require.ErrorContains(t, err, "table shop.orders collides with table Shop.Orders")
	assert.Equal(t, []string{"a"}, readKeys(t, testWarehouse, mixedCaseName))
}

func TestGlueEntryThatIsNotIcebergIsForeign(t *testing.T) {
	t.Parallel()
	for name, members := range map[string]string{
		"view":                     `"TableType": "VIRTUAL_VIEW", "Parameters": {"presto_view": "true"}`,
		"Hive table":               `"TableType": "EXTERNAL_TABLE", "Parameters": {"classification": "parquet"}`,
		"table without parameters": `"TableType": "EXTERNAL_TABLE"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := servers.NewWarehouseConfig(t, storagetest.GlueCatalog, nil)
			callGlue := func(operation, body string) {
				request, err := http.NewRequestWithContext(
					t.Context(), http.MethodPost, config.Properties["glue.endpoint"], strings.NewReader(body))
				require.NoError(t, err)
				request.Header.Set("X-Amz-Target", "AWSGlue."+operation)
				response, err := http.DefaultClient.Do(request)
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
				require.Equal(t, http.StatusOK, response.StatusCode)
			}
			callGlue("CreateDatabase", `{"DatabaseInput": {"Name": "shop"}}`)
			for _, table := range []string{"orders", "orders__changes"} {
				callGlue("CreateTable", `{"DatabaseName": "shop", "TableInput": {"Name": "`+table+`", `+members+`}}`)
			}
			store := createWarehouse(t, config)

			require.ErrorContains(t, store.CheckCurrentTableName(t.Context(), ordersTable),
				"the name shop.orders, which belongs to a Hive table or a view")
			require.ErrorContains(t, newTableWriter(t, store).writeRows(ordersTable, `{}`, "a"),
				"the name shop.orders__changes, which belongs to a Hive table or a view")
		})
	}
}

// The global file scheme of iceberg-go does not sync, and a host binary may have replaced it. This test cannot run in
// parallel, because it replaces that scheme.
func TestLocalWarehouseDoesNotUseGlobalFileScheme(t *testing.T) {
	registerFileScheme := func(fileIO iceio.IO, err error) {
		iceio.Unregister("file")
		iceio.Register("file", func(context.Context, *url.URL, map[string]string) (iceio.IO, error) {
			return fileIO, err
		})
	}
	registerFileScheme(nil, fatal.New(fatal.StorageRejected, errors.New("the global file scheme was used"), ""))
	defer registerFileScheme(iceio.LocalFS{}, nil)
	for _, kind := range []storagetest.CatalogKind{
		storagetest.LocalCatalog, storagetest.PostgresCatalog, storagetest.GlueCatalog,
	} {
		t.Run(string(kind), func(t *testing.T) {
			config := servers.NewWarehouseConfig(t, kind, nil)
			config.Location = t.TempDir()
			testCompactMergesAndPurges(t, kind, config)
		})
	}
}
