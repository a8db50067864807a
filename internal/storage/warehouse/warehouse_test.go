package warehouse

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var ordersTable = TableName{Schema: "shop", Table: "orders"}

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func createWarehouse(t *testing.T, directory string) *Warehouse {
	warehouse, err := Create(directory)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, warehouse.Close()) })
	return warehouse
}

func loadOrCreateTable(t *testing.T, warehouse *Warehouse, name TableName) *Table {
	loadedTable, err := warehouse.LoadOrCreateTable(t.Context(), name)
	require.NoError(t, err, name)
	return loadedTable
}

// beginSingleRowCommit starts a commit, and adds an extent with one row to it.
func beginSingleRowCommit(t *testing.T, baseTable *Table) (*Commit, Extent) {
	tableSchema, err := baseTable.Schema()
	require.NoError(t, err)
	commit, err := baseTable.BeginAppend(tableSchema)
	require.NoError(t, err)
	addedExtent, err := commit.AddExtent(func(extentWriter *extent.Writer) error {
		return extentWriter.EndRow("a.b", &change.Change{LSN: []byte("82")})
	})
	require.NoError(t, err)
	return commit, addedExtent
}

func finishCommit(t *testing.T, commit *Commit) error {
	tableSchema, err := commit.baseTable.Schema()
	require.NoError(t, err)
	_, err = commit.Finish(t.Context(), tableSchema, nil)
	return err
}

// commitRow commits an extent with one row.
func commitRow(t *testing.T, baseTable *Table) (Extent, error) {
	commit, addedExtent := beginSingleRowCommit(t, baseTable)
	return addedExtent, finishCommit(t, commit)
}

func getExtentPath(t *testing.T, dataFile Extent) string {
	path, err := objectstore.ParseLocalPath(dataFile.Location)
	require.NoError(t, err)
	return path
}

func TestSpecialCharacterNamesGetDistinctDirectoriesInsideWarehouse(t *testing.T) {
	t.Parallel()
	directory := filepath.Join(t.TempDir(), "a b#c?d%20")
	warehouse := createWarehouse(t, directory)
	tableDirectories := map[string]bool{}
	var names []TableName
	for _, input := range []string{
		"shop.orders", "shop.Orders", "Shop.orders", "shop.a.b", "shop.a/b", "shop.a_b", "shop.a%2Fb", `shop.a\b`,
		"shop.../x", "shop...", "shop..", "shop./x", "shop.größe", "shop.a b+\n", `shop.a"b'c`, "shop.x__changes",
		"a/b.c", "orders", "shop." + strings.Repeat("x", 300), "shop." + strings.Repeat("x", 301),
	} {
		name, err := ParseTableName(input)
		require.NoError(t, err)
		names = append(names, name)
		dataFile, err := commitRow(t, loadOrCreateTable(t, warehouse, name))
		require.NoError(t, err, input)
		path := getExtentPath(t, dataFile)
		assert.FileExists(t, path)
		relativePath, err := filepath.Rel(directory, filepath.Dir(path))
		require.NoError(t, err)
		assert.Regexp(t, `^[a-z0-9_-]+/[a-z0-9_-]+/data$`, filepath.ToSlash(relativePath), input)
		tableDirectories[relativePath] = true
	}
	assert.Len(t, tableDirectories, len(names))
	listedNames, err := warehouse.ListTableNames(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, names, listedNames)
	parentEntries, err := os.ReadDir(filepath.Dir(directory))
	require.NoError(t, err)
	assert.Len(t, parentEntries, 1)
}

func TestParseTableNameRejectsInvalidNames(t *testing.T) {
	for name, input := range map[string]string{
		"empty": "", "empty schema": ".x", "empty table": "x.", "parent directory": "../x",
		"invalid UTF-8": "a.\xff", "NUL": "a.\x00",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseTableName(input)
			require.ErrorContains(t, err, "is not a table name")
		})
	}
}

func TestLaterFormatVersionsAreRejected(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	warehouse := createWarehouse(t, directory)
	txn := loadOrCreateTable(t, warehouse, ordersTable).icebergTable.NewTransaction()
	require.NoError(t, txn.SetProperties(iceberg.Properties{formatProperty: "3"}))
	_, err := txn.Commit(t.Context())
	require.NoError(t, err)
	_, err = warehouse.LoadOrCreateTable(t.Context(), ordersTable)
	assert.True(t, fatal.IsFatal(err))
	require.ErrorContains(t, err, `table_incompatible: table shop.orders has format "3"`)

	db, err := sql.Open("sqlite", filepath.Join(directory, "catalog.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec("PRAGMA user_version = 2")
	require.NoError(t, err)
	for _, openWarehouse := range []func(string) (*Warehouse, error){Create, Open} {
		_, err = openWarehouse(directory)
		require.ErrorContains(t, err, "the stored data has format 2; upgrade kyma-connect")
	}
}

func TestCopiedWarehouseIsRejected(t *testing.T) {
	t.Parallel()
	originalDirectory, copyDirectory := t.TempDir(), t.TempDir()
	loadOrCreateTable(t, createWarehouse(t, originalDirectory), ordersTable)
	require.NoError(t, os.CopyFS(copyDirectory, os.DirFS(originalDirectory)))
	for _, openWarehouse := range []func(string) (*Warehouse, error){Create, Open} {
		_, err := openWarehouse(copyDirectory)
		require.ErrorContains(t, err, "kyma-connect relocate")
	}
	copiedWarehouse, err := Config{Location: copyDirectory, AllowsMovedTables: true}.Open(t.Context())
	require.NoError(t, err)
	defer copiedWarehouse.Close()
	_, err = copiedWarehouse.LoadTable(t.Context(), ordersTable)
	require.ErrorContains(t, err, "kyma-connect relocate")
}

func TestOpenDoesNotCreateDirectory(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "missing")
	_, err := Open(directory)
	require.ErrorContains(t, err, "run a pipeline first")
	assert.NoDirExists(t, directory)
}

func TestCorruptSQLiteCatalogIsPermanentError(t *testing.T) {
	directory := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(directory, "catalog.db"), []byte("not a database"), 0o600))
	_, err := Create(directory)
	require.ErrorContains(t, err, "catalog_corrupt: cannot open the warehouse")
}
