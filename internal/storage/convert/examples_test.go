//go:build cgo

package convert_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
	"github.com/kyma-connect/kyma-connect/internal/storage/convert"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// selectRows converts the extents, and returns each row of selectList as values that are separated by spaces.
func (c *conversion) selectRows(selectList string) (rows []string) {
	path, _ := c.writeFile()
	query := "SELECT COLUMNS(*)::VARCHAR FROM (SELECT " + selectList + " FROM " + viewsql.QuoteLiteral(path) + ")"
	for _, row := range queryRows(c.t, openDuckDB(c.t), query) {
		rows = append(rows, strings.Join(row, " "))
	}
	return rows
}

func TestValuesMoveToTheirLogicalColumns(t *testing.T) {
	fixture := newHistoryFixture(t)
	fixture.policy.MaxColumns = 3
	fixture.commitJSON(
		`{"_id": 1, "n": 9, "v": "1.10", "tags": []}`,
		`{"_id": 2, "n": {"$numberLong": "5"}, "v": "1.1", "tags": [1, null]}`,
		`{"_id": "k", "n": "n/a", "v": "x", "tags": [1]}`)
	fixture.commitJSON(`{"_id": {"$minKey": 1}, "n": [1, 2], "tags": ["a"], "unlisted": "a\"}"}`)
	fixture.policy.MaxColumns = 4
	fixture.applyPins(map[string]flatten.Kind{"v": flatten.Real})
	conversion := fixture.newConversion()
	assert.Equal(t, []string{"1 NULL NULL", "2 NULL NULL", "NULL k NULL", `NULL NULL {"$minKey":1}`},
		conversion.selectRows("_id, _id__string, _id__json"))
	assert.Equal(t, []string{"9 NULL NULL", "5 NULL NULL", "NULL n/a NULL", "NULL NULL [1,2]"},
		conversion.selectRows("n, n__string, n__json"))
	assert.Equal(t, []string{"1.1 1.10 NULL", "1.1 NULL NULL", "NULL NULL x", "NULL NULL NULL"},
		conversion.selectRows(`v, "v%text", v__string`))
	assert.Equal(t, []string{"[] NULL NULL", "[1, NULL] NULL NULL", "[1] NULL NULL", `NULL ["a"] {"unlisted":"a\"}"}`},
		conversion.selectRows("tags, tags__json, _kyma_dynamic"))
}

func TestColumnsThatSpanPagesEqualView(t *testing.T) {
	fixture := newHistoryFixture(t)
	documents := make([]string, 3000)
	for i := range documents {
		documents[i] = fmt.Sprintf(
			`{"_id": %d, "n": %[1]d, "text": "%050[1]d", "items": [{"n": %[1]d}, {"s": "%040[1]d"}]}`, i)
		if i%1000 == 500 {
			documents[i] = fmt.Sprintf(`{"_id": "%d", "n": "%s", "text": true, "items": [%s{"n": 0.5}]}`,
				i, strings.Repeat("x", 100_000), strings.Repeat(`{"n": 1, "s": "`+strings.Repeat("y", 200)+`"},`, 900))
		}
	}
	fixture.commitJSON(documents[:400]...)
	fixture.commitJSON(documents[400:]...)
	conversion := fixture.newConversion()
	conn := openDuckDB(t)
	conversion.loadView(conn)
	for rowIndex := range int64(700) {
		conversion.omittedRows[1].Add(200 + rowIndex)
	}
	conversion.requireEqualToView(conn)
}

func TestFormat1ExtentEqualsView(t *testing.T) {
	tableSchema, err := schema.Parse(`{"flatten": {"mode": "columns", "flatten_depth": 2, "separator": ".",
		"decimal128_mode": "auto"}, "fields": [{"name": "n", "type": "int", "in_dynamic": ["real", "dynamic"]}]}`)
	require.NoError(t, err)
	tableSchema.InferFormat1Types(schema.ClassCounts{{Kind: flatten.Int}: 3}, nil)
	conversion := &conversion{
		t: t, paths: []string{filepath.Join(t.TempDir(), "extent.parquet")}, omittedRows: make([]extent.RowSet, 1),
		Converter: convert.Converter{
			Schema: tableSchema, StoredColumns: extent.ListStoredColumns(tableSchema.Fields),
			Columns: convert.ListColumns(tableSchema),
		},
	}
	assignFieldIDs(conversion.StoredColumns, new(len(extent.SystemColumns)))
	assignFieldIDs(conversion.Columns, new(len(extent.SystemColumns)))

	output, err := os.Create(conversion.paths[0])
	require.NoError(t, err)
	defer output.Close()
	extentWriter := extent.NewWriter(output, conversion.StoredColumns)
	for i, valueJSON := range []string{"1", "2.5", "[]"} {
		document, err := extjson.Parse(nil, []byte(`{"n":`+valueJSON+`}`))
		require.NoError(t, err)
		if value := tableSchema.Flatten.NewValue(rawbson.Lookup(document, "n")); value.Kind == flatten.Int {
			require.NoError(t, extentWriter.SetValue(0, &value))
		} else {
			require.NoError(t, extentWriter.AddDynamicValue([]byte(`"n":`), &value))
		}
		row := change.Change{Key: change.Key{Type: "number", Text: fmt.Append(nil, i)}, LSN: []byte("82")}
		require.NoError(t, extentWriter.EndRow("shop.orders", &row))
	}
	_, _, err = extentWriter.Close()
	require.NoError(t, err)

	assert.Equal(t, []string{"0 1.0 NULL NULL", "1 2.5 NULL NULL", "2 NULL [] NULL"},
		conversion.selectRows("_id, n, n__json, _kyma_observed_at"))
	conn := openDuckDB(t)
	conversion.loadView(conn)
	conversion.requireEqualToView(conn)
}

func TestKeysThatAnEarlierPinConvertedKeepAColumn(t *testing.T) {
	fixture := newHistoryFixture(t)
	fixture.policy.Pins = map[string]flatten.Kind{"_id": flatten.Long}
	fixture.commitJSON(`{"_id": "12"}`)
	fixture.applyPins(map[string]flatten.Kind{"_id": flatten.Bool})
	conversion := fixture.newConversion()
	assert.Contains(t, conversion.Schema.Key.ListSiblingKinds(), flatten.String)
	conn := openDuckDB(t)
	conversion.loadView(conn)
	conversion.requireEqualToView(conn)
}
