//go:build cgo

package pushdown

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

var errUnknownCollection = errors.New("unknown collection")

// plannerFixture plans statements over live('shop.orders') and live('shop.users'), which both resolve to table.
type plannerFixture struct {
	conn    *duckdb.Conn
	options Options
	table   *Table
}

func newPlannerFixture(t *testing.T) *plannerFixture {
	conn, err := duckdb.Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	_, err = conn.ExecContext(t.Context(), "SET TimeZone = 'UTC'")
	require.NoError(t, err)

	fixture := &plannerFixture{conn: conn, table: newTestTable()}
	fixture.options = Options{Engine: NewEngine(conn), Explain: true, ResolveTable: func(name string) (*Table, error) {
		if name != "shop.orders" && name != "shop.users" {
			return nil, errUnknownCollection
		}
		return fixture.table, nil
	}}
	return fixture
}

func newTestTable() *Table {
	newColumn := func(name string, sqlType duckdb.Type, kind flatten.Kind, sampledTypes ...rawbson.Type) *Column {
		return &Column{Name: name, Path: name, SQLType: string(sqlType), Kind: kind, SampledTypes: sampledTypes}
	}
	paidColumn := newColumn("paid", duckdb.Boolean, flatten.Bool, rawbson.Bool)
	return &Table{Flatten: flatten.Defaults, Columns: []*Column{
		{Name: "_kyma_pk", Path: "_id", SQLType: "VARCHAR", Kind: flatten.String, IsKey: true},
		newColumn("_id", duckdb.Varchar, flatten.String, rawbson.ObjectID),
		newColumn("amount", duckdb.Decimal, flatten.Decimal, rawbson.Decimal128),
		newColumn("quantity", duckdb.Integer, flatten.Int, rawbson.Int32),
		newColumn("price", duckdb.Double, flatten.Real, rawbson.Double),
		newColumn("status", duckdb.Varchar, flatten.String, rawbson.String),
		paidColumn,
		newColumn("created", duckdb.TimestampTZ, flatten.Timestamp, rawbson.Date),
		newColumn("user.age", duckdb.Integer, flatten.Int, rawbson.Int32),
		newColumn("tags", duckdb.JSON, flatten.Dynamic, rawbson.Array),
		newColumn("token", duckdb.Varchar, flatten.String, rawbson.String, rawbson.Binary),
		{Name: "sizes", Path: "sizes", SQLType: "INTEGER[]", Kind: flatten.Int, IsList: true},
		{Name: "later", Path: "later", SQLType: "VARCHAR", Kind: flatten.String, IsUndecided: true},
		{Name: "paid__long", Path: "paid", SQLType: "BIGINT", Kind: flatten.Long, Primary: paidColumn},
		{Name: "coerced", Path: "coerced", SQLType: "INTEGER", Kind: flatten.Int, IsOpaque: true},
		{Name: "_kyma_dynamic", SQLType: "JSON", Kind: flatten.Dynamic},
	}}
}

func (f *plannerFixture) planStatement(t *testing.T, statement string) *Plan {
	t.Helper()
	plan, err := New(t.Context(), statement, f.options)
	require.NoError(t, err)
	return plan
}

// planSingleScan returns the scan of a statement that calls live() once.
func (f *plannerFixture) planSingleScan(t *testing.T, statement string) *Scan {
	t.Helper()
	scans := f.planStatement(t, statement).Scans
	require.Len(t, scans, 1)
	return scans[0]
}

func (f *plannerFixture) getColumns(names ...string) (columns []*Column) {
	for _, name := range names {
		i := slices.IndexFunc(f.table.Columns, func(column *Column) bool { return column.Name == name })
		columns = append(columns, f.table.Columns[i])
	}
	return columns
}

// formatPipeline returns each stage of the pipeline that fetches columnNames, as relaxed Extended JSON.
func (f *plannerFixture) formatPipeline(t *testing.T, scan *Scan, columnNames ...string) (stagesJSON []string) {
	t.Helper()
	stages, _ := scan.BuildPipeline("orders", f.getColumns(columnNames...))
	for _, stage := range stages {
		stageJSON, err := bson.MarshalExtJSON(stage, false, false)
		require.NoError(t, err)
		stagesJSON = append(stagesJSON, string(stageJSON))
	}
	return stagesJSON
}
