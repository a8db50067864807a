package destination

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// newTestReader returns a Reader of a new warehouse in directory, with the routing of getTable, which may be nil.
func newTestReader(
	t *testing.T, directory string, getTable func(change.Namespace) string,
) (*Reader, *warehouse.Warehouse) {
	config := warehouse.Config{Location: directory}
	pipeline := &streamstate.Pipeline{OutputWarehouses: []warehouse.Config{config}}
	if getTable != nil {
		pipeline.FindDestinations = func(namespace change.Namespace) []streamstate.Destination {
			return []streamstate.Destination{{Warehouse: config, Table: getTable(namespace)}}
		}
	}
	reader := NewReader(pipeline, OpenOrCreate)
	t.Cleanup(reader.Close)
	store, err := reader.openWarehouse(t.Context(), config)
	require.NoError(t, err)
	return reader, store
}

func getDefaultTable(change.Namespace) string { return "" }

func createTable(t *testing.T, store *warehouse.Warehouse, tableName string) *warehouse.Table {
	name, err := warehouse.ParseTableName(tableName)
	require.NoError(t, err)
	table, err := store.LoadOrCreateTable(t.Context(), name)
	require.NoError(t, err)
	return table
}

func TestListNamespacesFailsOnlyForPossibleDestinations(t *testing.T) {
	const filesMissingCode = "table_files_missing"
	getFixedTable := func(change.Namespace) string { return "all.documents" }
	getCopyTable := func(namespace change.Namespace) string { return "copy." + namespace.Collection }
	writeMetadata := func(path string) error { return os.WriteFile(path, []byte("{"), 0o600) }
	// denyAccess has no effect for root, for whom the table stays readable.
	denyAccess := func(path string) error { return os.Chmod(path, 0) }
	for name, testCase := range map[string]struct {
		getTable       func(change.Namespace) string
		table          string
		modifyMetadata func(path string) error
		expectedError  string
	}{
		"unrelated":                 {getDefaultTable, "other.t", os.Remove, ""},
		"unrelated and corrupt":     {getDefaultTable, "other.t", writeMetadata, ""},
		"sanitized name":            {getDefaultTable, "shop.bücher", os.Remove, filesMissingCode},
		"fixed":                     {getFixedTable, "all.documents", os.Remove, filesMissingCode},
		"unrelated to fixed":        {getFixedTable, "shop.bücher", os.Remove, ""},
		"interpolated":              {getCopyTable, "copy.bücher", os.Remove, filesMissingCode},
		"unrelated to interpolated": {getCopyTable, "copy.t", os.Remove, ""},
		"unknown routing":           {nil, "other.t", os.Remove, filesMissingCode},
		"unknown routing, corrupt":  {nil, "other.t", writeMetadata, "table_incompatible"},
		"unknown routing, denied":   {nil, "other.t", denyAccess, ""},
	} {
		t.Run(name, func(t *testing.T) {
			directory := t.TempDir()
			reader, store := newTestReader(t, directory, testCase.getTable)
			createTable(t, store, testCase.table)
			paths, err := filepath.Glob(filepath.Join(directory, "*/*/metadata/*.json"))
			require.NoError(t, err)
			require.NotEmpty(t, paths)
			for _, path := range paths {
				require.NoError(t, testCase.modifyMetadata(path))
			}
			_, err = reader.ListNamespaces(t.Context(), "eu.dbz.shop.b_cher")
			if testCase.expectedError == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, testCase.expectedError)
			}
		})
	}
}

func TestListingSkipsTablesOfAnotherWarehouse(t *testing.T) {
	_, otherStore := newTestReader(t, t.TempDir(), nil)
	otherTable := createTable(t, otherStore, "other.t")
	reader, store := newTestReader(t, t.TempDir(), nil)
	createTable(t, store, "own.t")
	_, err := store.Catalog().RegisterTable(t.Context(), otherTable.Name.Identifier(), otherTable.GetMetadataFile())
	require.NoError(t, err)
	_, isKnown, err := reader.FindTables(t.Context(), change.ParseNamespace("shop.c"))
	require.NoError(t, err)
	assert.False(t, isKnown)
	assert.Len(t, reader.listing.failures, 1)
}

// appendRow commits one row of the collection shop.c, which ends any reset of the table.
func appendRow(t *testing.T, table *warehouse.Table, lsn string) {
	schema, err := table.Schema()
	require.NoError(t, err)
	schema.AddNamespace("shop.c")
	schema.FinishReset(time.Now())
	commit, err := table.BeginAppend(schema)
	require.NoError(t, err)
	_, err = commit.AddExtent(func(writer *extent.Writer) error {
		return writer.EndRow("shop.c", &change.Change{LSN: []byte(lsn)})
	})
	require.NoError(t, err)
	_, err = commit.Finish(t.Context(), schema, nil)
	require.NoError(t, err)
}

func TestScanChangesReadsArchivedHistoryOnlyDuringReset(t *testing.T) {
	for name, getTable := range map[string]func(change.Namespace) string{
		"known routing": getDefaultTable, "unknown routing": nil,
	} {
		t.Run(name, func(t *testing.T) {
			reader, store := newTestReader(t, t.TempDir(), getTable)
			scanLSNs := func() (lsns []string) {
				reader.listing = nil
				tables, _, err := reader.FindTables(t.Context(), change.ParseNamespace("shop.c"))
				require.NoError(t, err)
				require.Len(t, tables, 1)
				appendLSN := func(row *change.Change) { lsns = append(lsns, string(row.LSN)) }
				require.NoError(t, tables[0].ScanChanges(t.Context(), appendLSN))
				return lsns
			}
			table := createTable(t, store, "shop.c")
			appendRow(t, table, "82")
			require.NoError(t, store.ResetTable(t.Context(), table.Name))
			assert.Equal(t, []string{"82"}, scanLSNs())
			appendRow(t, createTable(t, store, "shop.c"), "83")
			assert.Equal(t, []string{"83"}, scanLSNs())
		})
	}
}

func TestScanChangesReadsTheLatestState(t *testing.T) {
	reader, store := newTestReader(t, t.TempDir(), getDefaultTable)
	table := createTable(t, store, "shop.c")
	tables, _, err := reader.FindTables(t.Context(), change.ParseNamespace("shop.c"))
	require.NoError(t, err)
	require.Len(t, tables, 1)

	appendRow(t, table, "82")

	var lsns []string
	err = tables[0].ScanChanges(t.Context(), func(row *change.Change) { lsns = append(lsns, string(row.LSN)) })
	require.NoError(t, err)
	assert.Equal(t, []string{"82"}, lsns)
}
