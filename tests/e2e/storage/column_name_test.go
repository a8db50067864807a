package storage

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// listColumnNames returns the names of all stored and logical columns of a table, and of their members.
func listColumnNames(tableSchema *schema.Schema) (names []string) {
	for field := range tableSchema.AllFields() {
		for _, column := range field.ListColumns() {
			names = append(names, column.Name)
		}
		for _, column := range extent.ListStoredColumns([]*schema.Field{field}) {
			names = append(names, column.Name)
		}
	}
	return names
}

func TestPortableColumnNames(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Flatten["column_names"] = "portable"
		env.InsertMany("c",
			`{"_id": 1, "User": {"Name": "ada"}, "user__name": "b", "1st price": 2, "größe": 3, "": 4, "_kyma_op": 5,
				"Line Items": [{"Unit-Price": 6, "unit_price": 7}]}`,
			`{"_id": 2, "User": {"Name": "bob"}}`)
		env.RunUntilCaughtUp()
		env.InsertMany("c", `{"_id": 3, "User": {"Name": 8}, "Rare Field": 9, "Line Items": [{"Unit-Price": "free"}]}`)
		env.RunUntilCaughtUp()

		env.RequireTablesMatch("c")
		env.RequireViewMatches("c")
		env.StartVerify().RequireSuccess()
		for _, name := range listColumnNames(env.ReadTable("c").Schema) {
			assert.Regexp(t, `^[a-z_][a-z0-9_]*$`, name)
		}
		assert.Equal(t, "ada,b,2,6,7,,,\nbob,,,,,,,\n,,,,,8,9,free", env.QueryValues(
			"SELECT user__name, user__name_2, f_1st_price, line_items[1].unit_price, line_items[1].unit_price_2, "+
				"user__name__long, rare_field, line_items[1].unit_price__string FROM "+env.ViewName("c")+
				" ORDER BY _id"))
		if env.Input["format"] == "bson" {
			rows := readWithPyIceberg(env, "c", "user__name = 'ada' AND f_1st_price > 1")
			require.Len(t, rows, 1)
			assert.Contains(t, rows[0], `"unit_price":"6"`)
		}
	})
}

func TestColumnNamesAreAtMost255Bytes(t *testing.T) {
	t.Parallel()
	for columnNames, format := range map[string]string{"original": "json", "portable": "bson"} {
		t.Run(columnNames, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["format"] = format
			env.Flatten["column_names"] = columnNames
			longestKey := strings.Repeat("k", schema.MaxColumnNameBytes)
			keys := []string{longestKey, longestKey + "a", longestKey + "b", strings.Repeat("ö", 200)}
			// The later values need sibling columns and list columns, whose names have suffixes.
			for id, value := range []any{1, "text", bson.A{1.5}} {
				var fields bson.D
				for _, key := range keys {
					fields = append(fields, bson.E{Key: key, Value: value})
				}
				env.InsertGenerated("c", id, 1, func(int) bson.D {
					return append(fields, bson.E{Key: "items", Value: bson.A{fields}})
				})
				if id != 1 {
					env.RunUntilCaughtUp()
				}
			}

			env.RequireTablesMatch("c")
			env.RequireViewMatches("c")
			env.StartVerify().RequireSuccess()
			names := listColumnNames(env.ReadTable("c").Schema)
			assert.Contains(t, names, longestKey)
			for _, name := range names {
				assert.LessOrEqual(t, len(name), 255, name)
			}
		})
	}
}
