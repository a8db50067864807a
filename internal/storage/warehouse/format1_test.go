package warehouse

import (
	"os"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// appendFormat1Rows commits, as format 1 does, one row for each of keys. Each has {"n": 1} in _kyma_dynamic.
func appendFormat1Rows(t *testing.T, warehouse *Warehouse, keyType string, keys ...string) Extent {
	baseTable := loadOrCreateTable(t, warehouse, ordersTable)
	commit := &Commit{baseTable: baseTable, icebergSchema: baseTable.icebergTable.Schema()}
	addedExtent, err := commit.AddExtent(func(extentWriter *extent.Writer) error {
		for _, key := range keys {
			value := flatten.Value{Kind: flatten.Int, Number: 1}
			require.NoError(t, extentWriter.AddDynamicValue([]byte(`"n":`), &value))
			row := change.Change{Key: change.Key{Type: keyType, Text: []byte(key)}, LSN: []byte("82")}
			require.NoError(t, extentWriter.EndRow("a.b", &row))
		}
		return extentWriter.EndRow("a.b", &change.Change{Op: change.Truncate, LSN: []byte("81")})
	})
	require.NoError(t, err)
	txn := baseTable.icebergTable.NewTransaction()
	require.NoError(t, txn.AddDataFiles(t.Context(), commit.dataFiles, commit.BuildSummary()))
	require.NoError(t, txn.SetProperties(iceberg.Properties{
		formatProperty: "1",
		schemaProperty: `{"flatten": {"mode": "columns", "flatten_depth": 2, "separator": ".",
			"decimal128_mode": "auto"}, "fields": [{"name": "n", "in_dynamic": ["int"]}]}`,
	}))
	_, err = txn.Commit(t.Context())
	require.NoError(t, err)
	return addedExtent
}

func listColumnNames(t *testing.T, state *Table) (names []string) {
	tableSchema, err := state.Schema()
	require.NoError(t, err)
	for _, column := range tableSchema.ListColumns() {
		names = append(names, column.Name+" "+column.Kind.String())
	}
	return names
}

func requireCounts(t *testing.T, expectedJSON string, state *Table) {
	counts, err := state.ValueCounts()
	require.NoError(t, err)
	require.JSONEq(t, expectedJSON, counts.String())
}

func TestFormat1SchemaReadsOnlyNecessaryExtentsOnce(t *testing.T) {
	t.Parallel()
	warehouse := createWarehouse(t, t.TempDir())
	loadLatest := func() *Table { return loadOrCreateTable(t, warehouse, ordersTable) }
	require.NoError(t, os.Remove(getExtentPath(t, appendFormat1Rows(t, warehouse, "objectId", "00ff"))))
	assert.Equal(t, []string{"_id string", "n int"}, listColumnNames(t, loadLatest()))
	_, err := loadLatest().ValueCounts()
	require.ErrorIs(t, err, os.ErrNotExist)

	numberExtent := appendFormat1Rows(t, warehouse, "number", "1", "5000000000")
	expected := []string{"_id long", "_id__string string", "n int"}
	assert.Equal(t, expected, listColumnNames(t, loadLatest()))
	require.NoError(t, os.Remove(getExtentPath(t, numberExtent)))
	assert.Equal(t, expected, listColumnNames(t, loadLatest()))

	appendFormat1Rows(t, warehouse, "number", "2")
	_, err = loadLatest().Schema()
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = loadLatest().StoredSchema()
	require.NoError(t, err)
}

func TestMigrationIsNotRebasedOntoOtherRows(t *testing.T) {
	t.Parallel()
	warehouse := createWarehouse(t, t.TempDir())
	loadLatest := func() *Table { return loadOrCreateTable(t, warehouse, ordersTable) }
	beginMigration := func() *Commit {
		commit, _ := beginSingleRowCommit(t, loadLatest())
		commit.ValueCounts = schema.Counts{"n": {{Kind: flatten.Int}: 10}}
		commit.PrepareRetry = func(error) (*Table, error) { return loadLatest(), nil }
		return commit
	}
	appendFormat1Rows(t, warehouse, "number", "1", "2")
	staleMigration := beginMigration()
	appendFormat1Rows(t, warehouse, "string", "a")
	require.ErrorIs(t, finishCommit(t, staleMigration), ErrConflict)
	assert.True(t, loadLatest().isFormat1())
	requireCounts(t, `{"_id": {"int": 2, "string": 1}, "n": {"int": 3}}`, loadLatest())

	firstMigration := beginMigration()
	secondMigration := beginMigration()
	require.NoError(t, finishCommit(t, firstMigration))
	require.ErrorIs(t, finishCommit(t, secondMigration), ErrConflict)
	require.NoError(t, finishCommit(t, beginMigration()))
	assert.Equal(t, tableFormatVersion, loadLatest().Property(formatProperty))
	assert.Equal(t, []string{"_id int", "_id__string string", "n int"}, listColumnNames(t, loadLatest()))
	requireCounts(t, `{"_id": {"int": 2, "string": 1}, "n": {"int": 23}}`, loadLatest())
}

func TestSchemaCommitMigratesAndConflictsWithEarlierAppend(t *testing.T) {
	t.Parallel()
	warehouse := createWarehouse(t, t.TempDir())
	appendFormat1Rows(t, warehouse, "number", "1")
	appendFormat1Rows(t, warehouse, "null", "null")
	staleTable := loadOrCreateTable(t, warehouse, ordersTable)
	head := warehouse.NewHead(t.Context(), ordersTable)
	pinField := func(newSchema *schema.Schema, _ schema.Counts) bool {
		return newSchema.FindField("n").Pin(flatten.Real)
	}
	for _, expectedChange := range []bool{true, false} {
		version, hasChanged, err := head.CommitSchema(t.Context(), pinField)
		require.NoError(t, err)
		assert.Equal(t, expectedChange, hasChanged)
		assert.Equal(t, staleTable.Sequence()+1, version.Sequence())
		assert.Equal(t, tableFormatVersion, version.Property(formatProperty))
		assert.Equal(t, []string{"_id int", "n real"}, listColumnNames(t, version.Table))
		requireCounts(t, `{"_id": {"int": 1}, "n": {"int": 2}}`, version.Table)
		snapshotSchemaID := *version.icebergTable.CurrentSnapshot().SchemaID
		assert.Equal(t, version.icebergTable.Schema().ID, snapshotSchemaID)
		_, hasObservedAt := version.icebergTable.Schema().FindFieldByName(change.ColumnObservedAt)
		assert.True(t, hasObservedAt)
	}
	_, err := commitRow(t, staleTable)
	require.ErrorIs(t, err, ErrConflict)
}
