//go:build cgo

package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

var ordersTable = warehouse.TableName{Schema: "shop", Table: "orders"}

// tableFixture commits arbitrary changes to shop.orders, and reads them through the views.
type tableFixture struct {
	*testing.T
	warehouseDirectory string
	tableName          warehouse.TableName
	tableWriter        *writer.Sink
	conn               *duckdb.Conn
	// policy and flattenConfig apply to subsequent commits.
	policy        *evolve.Policy
	flattenConfig flatten.Config
	insertCount   int
}

func (*tableFixture) Warnf(string, ...any) {}

func newTableFixture(t *testing.T) *tableFixture {
	fixture := &tableFixture{T: t, warehouseDirectory: t.TempDir(), tableName: ordersTable}
	testWarehouse, err := warehouse.Create(fixture.warehouseDirectory)
	require.NoError(t, err)
	fixture.startWriter(testWarehouse)
	fixture.conn, err = duckdb.Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() {
		fixture.tableWriter.Close()
		_ = errors.Join(testWarehouse.Close(), fixture.conn.Close())
	})
	fixture.execStatement("SET threads = 1; ATTACH ':memory:' AS " + viewCatalog + "; USE " + viewCatalog)
	return fixture
}

func (f *tableFixture) startWriter(store *warehouse.Warehouse) {
	f.tableWriter = writer.New(writer.Config{
		Warehouse:          store,
		FlushSignal:        &flush.Signal{},
		Log:                f,
		OnUnsupportedValue: func(_, _, _ string) {},
	})
}

func (f *tableFixture) execStatement(statement string) {
	f.Helper()
	_, err := f.conn.ExecContext(f.Context(), statement)
	require.NoError(f, err)
}

// testChange is a change whose document is in Extended JSON.
type testChange struct {
	namespace         string
	op                change.Op
	lsn, documentJSON string
}

func (f *tableFixture) commitChanges(rows ...testChange) {
	f.Helper()
	f.commitChangesWith(rows, func(int, *change.Change) {})
}

// commitChangesWith calls modifyChange on the change of each of rows.
func (f *tableFixture) commitChangesWith(rows []testChange, modifyChange func(rowIndex int, _ *change.Change)) {
	f.Helper()
	var batches []*writer.Batch
	for i, row := range rows {
		document, err := extjson.Parse(nil, []byte(row.documentJSON))
		require.NoError(f, err)
		rowChange := change.Change{Op: row.op, LSN: []byte(row.lsn), Doc: document}
		if row.op != change.Truncate {
			rowChange.Key, _, err = change.AppendKey(nil, rawbson.Lookup(document, "_id"))
			require.NoError(f, err)
		}
		if len(batches) == 0 || batches[len(batches)-1].Namespace != row.namespace {
			batches = append(batches, &writer.Batch{
				Table: f.tableName, Namespace: row.namespace, Policy: f.policy, Flatten: f.flattenConfig,
			})
		}
		modifyChange(i, &rowChange)
		lastBatch := batches[len(batches)-1]
		lastBatch.Changes.Append(&rowChange)
	}
	require.NoError(f, f.tableWriter.Write(f.Context(), batches))
}

// insertDocuments commits documents, which are in Extended JSON, to shop.orders.
func (f *tableFixture) insertDocuments(documents ...string) {
	f.Helper()
	var rows []testChange
	for _, document := range documents {
		f.insertCount++
		rows = append(rows, testChange{"shop.orders", change.Insert, fmt.Sprintf("82%08X", f.insertCount), document})
	}
	f.commitChanges(rows...)
}

func (f *tableFixture) loadTable() *warehouse.Table {
	table, err := f.tableWriter.Warehouse.LoadTable(f.Context(), f.tableName)
	require.NoError(f, err)
	return table
}

// materializeHistory brings the current-state table up to the latest commit of the history.
func (f *tableFixture) materializeHistory(icebergVersion int) {
	f.Helper()
	store := f.tableWriter.Warehouse
	history, err := store.NewHead(f.Context(), f.tableName).GetVersion(false)
	require.NoError(f, err)
	_, err = materializer.NewTable(f.Context(), store, f.tableName).Apply(f.Context(), history, icebergVersion)
	require.NoError(f, err)
}

func (f *tableFixture) createViewSet(statement string, options viewOptions) *viewSet {
	f.Helper()
	f.execStatement("DROP SCHEMA IF EXISTS shop CASCADE")
	views := &viewSet{viewOptions: options, conn: f.conn, warehouse: f.tableWriter.Warehouse}
	f.Cleanup(views.releaseFiles)
	require.NoError(f, views.createViews(f.Context(), statement))
	return views
}

// createViews creates the views for statement, and returns the number of data files that they read.
func (f *tableFixture) createViews(statement string, includeDeleted bool) (extentCount int) {
	f.Helper()
	f.createViewSet(statement, viewOptions{includeDeleted: includeDeleted})
	const countQuery = `SELECT len(list_distinct(regexp_extract_all(string_agg(sql), '[^/]*[.]parquet')))
		FROM duckdb_views() WHERE schema_name = 'shop'`
	require.NoError(f, f.conn.QueryRowContext(f.Context(), countQuery).Scan(&extentCount))
	return extentCount
}

// readRows returns the rows of statement as sorted lines of space-separated values.
func (f *tableFixture) readRows(statement string) (lines []string, err error) {
	rows, err := f.conn.QueryContext(f.Context(), "SELECT concat_ws(' ', *COLUMNS(*)) FROM ("+statement+")")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var line string
		require.NoError(f, rows.Scan(&line))
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines, rows.Err()
}

func (f *tableFixture) queryViews(statement string, includeDeleted bool) []string {
	f.Helper()
	f.createViews(statement, includeDeleted)
	return f.requireRows(statement)
}

func (f *tableFixture) requireRows(statement string) []string {
	f.Helper()
	lines, err := f.readRows(statement)
	require.NoError(f, err)
	return lines
}

// runQuery returns the output of the query command for statement.
func (f *tableFixture) runQuery(statement string, format Format) (string, error) {
	session, err := Open(f.Context(), Options{Warehouse: f.tableWriter.Warehouse})
	require.NoError(f, err)
	var output strings.Builder
	err = session.RunStatement(f.Context(), statement, format, &output)
	require.NoError(f, session.Close(f.Context()))
	return output.String(), err
}

// withSubtest returns a fixture for the same table and connection that reports its failures to t.
func (f *tableFixture) withSubtest(t *testing.T) *tableFixture {
	subtestFixture := *f
	subtestFixture.T = t
	return &subtestFixture
}
