//go:build cgo

package query

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

// The view is created after the first values of x are committed, and read after the last. It must return the last value
// or fail, unless query also has NULL in the primary column.
func TestPersistentViewAfterSchemaChange(t *testing.T) {
	const (
		failure  = "has changed type"
		wideLong = "9007199254740993"
	)
	// A field is promoted by a commit whose threshold is 1.
	const promoted, sparse = 1, 100
	for name, testCase := range map[string]struct {
		initialThreshold, finalThreshold   int
		initialValue, finalValue, expected string
	}{
		"widened":                  {promoted, promoted, "1", "1099511627776", "1099511627776"},
		"promoted":                 {sparse, promoted, "1", "2", "2"},
		"promoted to string":       {sparse, promoted, "null", `"a"`, "a"},
		"promoted to JSON":         {sparse, promoted, "{}", `{"$minKey": 1}`, `{"$minKey":1}`},
		"promoted to another type": {sparse, promoted, "1", "2.5", failure},
		"exact long in a double field": {
			sparse, sparse, "0.5", "1152921504606846976", "1.152921504606847e+18",
		},
		"double in an int column":         {promoted, promoted, "1", "2.5", failure},
		"whole double in an int field":    {sparse, sparse, "1", "2.0", "2"},
		"decimal in an int column":        {promoted, promoted, "1", `{"$numberDecimal": "2.5"}`, failure},
		"numeric string in an int column": {promoted, promoted, "1", `"2"`, ""},
		"number in a string column":       {promoted, promoted, `"a"`, "2", ""},
		"list in a string column":         {promoted, promoted, `"a"`, `["b"]`, ""},
		"inexact long in a double column": {promoted, promoted, "0.5", wideLong, failure},
		"inexact long in a new column":    {sparse, promoted, "0.5", wideLong, failure},
		"timestamp increment out of range": {
			sparse, sparse, `{"$date": "2026-01-01T00:00:00Z"}`, `{"$timestamp": {"t": 1, "i": 1000000}}`, "",
		},
		"string in a JSON column":   {promoted, promoted, "{}", `"2"`, ""},
		"list in a JSON column":     {promoted, promoted, "{}", "[[2]]", failure},
		"number after nulls":        {sparse, sparse, "null", "2", failure},
		"list after nulls":          {sparse, sparse, "null", "[2]", failure},
		"list after empty lists":    {sparse, sparse, "[]", "[2]", failure},
		"widened list":              {promoted, promoted, "[1]", "[1099511627776]", "[1099511627776]"},
		"doubles in a list of ints": {promoted, promoted, "[1]", "[2.5]", failure},
		"strings in a list of ints": {promoted, promoted, "[1]", `["a"]`, ""},
		"widened member": {
			promoted, promoted, `[{"a": 1}]`, `[{"a": 4294967296}]`, "[{'a': 4294967296}]",
		},
		"new member":                    {promoted, promoted, `[{"a": 1}]`, `[{"a": 2, "b": 3}]`, "[{'a': 2}]"},
		"double in an int member":       {promoted, promoted, `[{"a b": 1}]`, `[{"a b": 2.5}]`, failure},
		"string in an int member":       {promoted, promoted, `[{"a": 1}]`, `[{"a": "b"}]`, "[{'a': NULL}]"},
		"member after nulls":            {promoted, promoted, `[{"a": 1, "b": null}]`, `[{"b": 2}]`, failure},
		"double in a nested int member": {promoted, promoted, `[{"a": {"b": 1}}]`, `[{"a": {"b": 2.5}}]`, failure},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture := newTableFixture(t)
			insertDocument := func(id, threshold int, value string) {
				fixture.policy = &evolve.Policy{Threshold: threshold, Window: threshold, MaxColumns: 10}
				fixture.insertDocuments(fmt.Sprintf(`{"_id": %d, "x": %s}`, id, value))
			}
			insertDocument(1, testCase.initialThreshold, testCase.initialValue)
			fixture.createPersistentView()
			_, err := fixture.readRows("FROM persistent")
			require.NoError(t, err)

			insertDocument(2, testCase.finalThreshold, testCase.finalValue)
			actual, err := fixture.readRows("SELECT CAST(x AS VARCHAR) FROM persistent WHERE _kyma_pk = '2'")
			if testCase.expected == failure {
				require.ErrorContains(t, err, failure)
			} else if assert.NoError(t, err) {
				assert.Equal(t, []string{testCase.expected}, actual)
			}
			assert.Equal(t, []string{"1", "2"}, fixture.requireRows("SELECT _id FROM persistent"))
			fixture.createPersistentView()
			assert.Len(t, fixture.requireRows("FROM persistent"), 2)
		})
	}
}

func TestPersistentViewWithReservedFieldNames(t *testing.T) {
	fixture := newTableFixture(t)
	fixture.policy = &evolve.Policy{Threshold: 100, Window: 100, MaxColumns: 10}
	documentJSON := `{"_id": 1, "filename": "a", "user": "b", "file_row_number": 7, "current_date": "c"}`
	fixture.commitChanges(testChange{"shop.orders", change.Insert, "8201", documentJSON})
	fixture.createPersistentView()
	actual, err := fixture.readRows(
		`SELECT concat(p.filename, p."user", p.file_row_number, p."current_date") FROM persistent AS p`)
	require.NoError(t, err)
	assert.Equal(t, []string{"ab7c"}, actual)
}

// createPersistentView creates a view named persistent from the table's current schema.
func (f *tableFixture) createPersistentView() {
	f.execStatement("CREATE OR REPLACE VIEW persistent AS " + f.buildPersistentQuery())
}

func (f *tableFixture) buildPersistentQuery() string {
	view, err := viewsql.NewPersistentView(f.loadTable())
	require.NoError(f, err)
	view.Dialect = viewsql.DuckDB
	dataFiles := filepath.Join(f.warehouseDirectory, "shop/orders/data/*.parquet")
	view.Source = "read_parquet(" + viewsql.QuoteLiteral(dataFiles) + ", union_by_name = true)"
	return view.BuildQuery()
}
