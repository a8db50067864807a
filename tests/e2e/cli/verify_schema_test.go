package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// listChanges each give the value of the field Items when it is replicated, and after it has changed at the source.
var listChanges = [][2]string{
	{`[1, 2]`, `[1, 3]`},
	{`[1, 2]`, `[2, 1]`},
	{`[1, 2]`, `[1, 2, null]`},
	{`[1, 2]`, `["1", "2"]`},
	{`[1]`, `1`},
	{`[]`, `null`},
	{`[]`, `[null]`},
	{`[[1], [2]]`, `[[1, 2], []]`},
	{`[[], null]`, `[null, []]`},
	{`[{"a": 1}, {"b": 2}]`, `[{"a": 1, "b": 2}, {}]`},
	{`[{"a": 1, "b": 2}]`, `[{"a": 2, "b": 1}]`},
	{`[{"a": 1}, {"a": "x"}]`, `[{"a": "x"}, {"a": 1}]`},
	{`[{}]`, `[null]`},
	{`[{"c": {"d": [1]}}]`, `[{"c": {"d": [1, 1]}}]`},
	{`[{"c": {"e": {"f": 1}}}]`, `[{"c": {"e": {"f": 2}}}]`},
	{`[{"g": [1]}, {"g": [2, 3]}]`, `[{"g": [1, 2]}, {"g": [3]}]`},
	{`[{"a": 1}]`, `[{"a": 1, "unlisted": 1}]`},
	{`[1, "a"]`, `["a", 1]`},
}

func TestVerifyDetectsChangesInsideLists(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Flatten["column_names"] = "portable"
		for id, values := range listChanges {
			env.InsertMany("c", fmt.Sprintf(`{"_id": %d, "Items": %s}`, id, values[0]))
		}
		env.RunUntilCaughtUp()
		// The first extent lacks these members, and has narrower columns.
		env.InsertMany("c",
			`{"_id": "members", "Items": [{"a": 5000000000, "b": 0.5, "later": true, "c": {"later": 1}}]}`,
			`{"_id": "widened", "Items": [5000000000]}`, `{"_id": "doubles", "Items": [0.5]}`)
		env.RunUntilCaughtUp()
		env.Evolve["max_columns"] = 1
		env.InsertMany("c", `{"_id": "overflow", "Items": [{"a": 1, "x.y": [{"z": 1}], "dup": null, "dup": 2}]}`)
		env.RunUntilCaughtUp()
		require.Contains(t, fmt.Sprint(env.ReadTable("c").History), `_kyma_dynamic:{"x%2Ey"`)
		env.RequireTablesMatch("c")
		env.StartVerify().RequireSuccess()

		for id, values := range listChanges {
			env.UpdateMany("c", fmt.Sprintf(`{"_id": %d}`, id), `{"$set": {"Items": `+values[1]+`}}`)
		}
		env.UpdateMany("c", `{"_id": "overflow"}`, `{"$set": {"Items": [{"a": 1, "x.y": [{"z": 2}], "dup": 2}]}}`)
		output := env.StartVerify().RequireFailure(fmt.Sprintf("DIFFERS: %d different (", len(listChanges)+1))
		assert.Equal(t, len(listChanges)+1, strings.Count(output, "  in items\n"))
	})
}

// Each pin converts some of the values, and every later run must still recognize them.
func TestVerifyAfterChangedPins(t *testing.T) {
	values := []any{
		1, int64(1<<53 + 1), 9.99, 1e19, "12", "1.10", "0.1234567890123456789", "many", "2027-01-02",
		"2027-01-02T03:04:05+01:00", "2027-01-02T03:04:05.000001Z", bson.DateTime(0), bson.DateTime(1), true,
		bson.Binary{Data: []byte{0xd7, 0x6d, 0xf8}}, // Its text is 1234.
		oracle.MustParseDecimal("10.50"), oracle.MustParseDecimal("1E+3"), oracle.MustParseDecimal("1E+19"),
		oracle.MustParseDecimal("NaN"), bson.A{"1.10"}, bson.A{bson.M{"price": "1.10"}, bson.M{"price": 2}}, bson.A{},
	}
	pins := []string{"real", "decimal", "long", "date", "timestamp", "dynamic", "list", "string"}
	t.Parallel()
	for _, testCase := range []struct{ format, decimalMode string }{
		{"bson", "decimal"}, {"json", "auto"}, {"json", "string"},
	} {
		t.Run(testCase.format+" "+testCase.decimalMode, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["format"] = testCase.format
			env.Flatten["decimal128_mode"] = testCase.decimalMode
			// Each field starts without a pin or with one of pins, and has two other pins afterward.
			for run := range 3 {
				columns := object{"unpinned[].price": pins[run]}
				for i := range pins {
					columns[fmt.Sprint("f", i)] = pins[(i+run)%len(pins)]
				}
				if run > 0 {
					columns["late"] = pins[2-run]
				}
				env.Evolve["columns"] = columns
				env.InsertGenerated("c", run*len(values), len(values), func(id int) bson.D {
					value := values[id%len(values)]
					fields := bson.D{{Key: "late", Value: value}, {Key: "unpinned", Value: value}}
					for i := range pins {
						fields = append(fields, bson.E{Key: fmt.Sprint("f", i), Value: value})
					}
					return fields
				})
				env.RunUntilCaughtUp()
			}
			env.StartVerify().RequireSuccess()

			env.UpdateMany("c", `{"f0": 9.99}`, `{"$set": {"f0": 9.98}}`)
			env.UpdateMany("c", `{"unpinned": "12"}`, `{"$set": {"unpinned": 12}}`)
			output := env.StartVerify().RequireFailure("DIFFERS: 6 different (")
			assert.Equal(t, 3, strings.Count(output, "  in f0\n"))
			assert.Equal(t, 3, strings.Count(output, "  in unpinned\n"))
		})
	}
}
