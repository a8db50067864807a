//go:build cgo

package query

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
)

func TestFilterSkipsFilesOfOtherPartitions(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	var documents []string
	for i, day := range []string{"1969-12-31", "1970-01-01", "2026-03-01", "2026-03-31"} {
		documents = append(documents, fmt.Sprintf(
			`{"_id": %d, "at": {"$date": "%sT00:00:00Z"}, "a": {"b": "%d"}, "n": %[1]d, "x": 0.5}`, i, day, i%2))
	}
	fixture.insertDocuments(append(documents, `{"_id": 4, "x": {"$numberDouble": "NaN"}}`)...)
	options, err := layout.ParseOptions("month(at), bucket(8, a.b)", "")
	require.NoError(t, err)
	_, err = fixture.tableWriter.Warehouse.NewHead(t.Context(), fixture.tableName).SetTableOptions(t.Context(), options)
	require.NoError(t, err)
	fixture.materializeHistory(2)
	// A pending change moves a row to another partition.
	fixture.commitChanges(newOrderChange(change.Update, "99", `{"_id": 1, "at": {"$date": "2026-03-02T00:00:00Z"}}`))

	for condition, expectedFileCount := range map[string]int{
		`"at" >= '2026-03-01' AND "AT" < DATE '2026-04-01'`:      2,
		`"at" BETWEEN '1969-12-31' AND '1970-01-01 00:00:00'`:    1,
		`TIMESTAMPTZ '2026-03-01 00:00:00+00' < "at"`:            1,
		`"at" <= TIMESTAMP '1969-12-31 00:00:00' OR n IN (2, 9)`: 2,
		`"a.b" = '1' AND x > 0`:                                  1,
		`n = 7`:                                                  0,
		`n = 2 OR x > 1`:                                         4,
		`NOT n = 2`:                                              4,
		`n < 3000000000`:                                         4,
		`"a.b" = 1`:                                              4,
		`"at" >= CAST('2026-03-31 12:00:00' AS DATE)`:            4,
		`"at" >= '2026-03-31 01:00:00+01'`:                       4,
	} {
		statement := "SELECT _id FROM shop.orders WHERE " + condition
		fixture.createViewSet(statement, viewOptions{ignoresCurrentTables: true})
		expected := fixture.requireRows(statement)
		assert.Len(t, fixture.createViewSet(statement, viewOptions{}).currentTablePaths, expectedFileCount, condition)
		assert.Equal(t, expected, fixture.requireRows(statement), condition)
	}
}

func TestFilterRetainsRowsWhoseTruncatedValueOverflows(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.insertDocuments(`{"_id": 1, "n": -2147483647, "m": -9223372036854775808}`,
		`{"_id": 2, "n": 0, "m": 0}`, `{"_id": 3, "n": 20, "m": 20}`)
	options, err := layout.ParseOptions("truncate(10, n), truncate(10, m)", "")
	require.NoError(t, err)
	_, err = fixture.tableWriter.Warehouse.NewHead(t.Context(), fixture.tableName).SetTableOptions(t.Context(), options)
	require.NoError(t, err)
	fixture.materializeHistory(2)

	for condition, expected := range map[string][]string{
		"n < 5":                    {"1", "2"},
		"m <= 0":                   {"1", "2"},
		"n = -2147483647":          {"1"},
		"n > -2147483648":          {"1", "2", "3"},
		"m > -9223372036854775807": {"2", "3"},
	} {
		assert.Equal(t, expected, fixture.queryViews("SELECT _id FROM shop.orders WHERE "+condition, false), condition)
	}
	assert.Len(t, fixture.createViewSet("FROM shop.orders WHERE n < 5", viewOptions{}).currentTablePaths, 2)
}
