package storage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

const zonedTimestamp = "2025-11-03T14:22:47-05:00[America/New_York]"

// typedStringCases each define a collection whose field v contains strings. steps has the values to insert before each
// run of the pipeline, one per document.
var typedStringCases = []struct {
	name       string
	steps      [][]any
	columnType flatten.Kind
	// jsonColumnType, if it is set, replaces columnType with format: json. A JSON row has the parsed number, so the
	// table chooses the narrowest type.
	jsonColumnType flatten.Kind
	viewType       string
	// siblingCount is the number of values that are not in the primary column.
	siblingCount int
	// dynamicValues are the strings that are expected in _kyma_dynamic.
	dynamicValues []string
}{
	{
		name: "longs", columnType: flatten.Long, viewType: "BIGINT",
		steps: [][]any{repeatValues(100, "123", "-9007199254740993")},
	},
	{
		name: "outliers", columnType: flatten.Long, viewType: "BIGINT", siblingCount: 3,
		steps:         [][]any{append(repeatValues(200, "123"), "007"), {"+49301234", "n/a", "5000000000"}},
		dynamicValues: []string{"007", "+49301234", "n/a"},
	},
	{
		name: "widened", columnType: flatten.Long, jsonColumnType: flatten.Int, viewType: "DOUBLE",
		steps:         [][]any{repeatValues(200, "123"), {"1.5"}},
		dynamicValues: []string{"1.5"},
	},
	{
		name: "prices", columnType: flatten.Real, viewType: "DOUBLE",
		steps: [][]any{repeatValues(50, "10", "1.1", "1.10"), {"2.0"}},
	},
	{
		name: "dates", columnType: flatten.Date, viewType: "DATE",
		steps: [][]any{repeatValues(100, "2024-01-01", "1969-12-31")},
	},
	{
		name: "timestamps", columnType: flatten.Timestamp, viewType: "TIMESTAMP WITH TIME ZONE",
		steps: [][]any{
			repeatValues(100, "2025-11-03T14:22:47Z"),
			{zonedTimestamp, "2025-11-03T14:22:47.123456+01:00", "2025-11-03T14:22:47.000001Z"},
		},
	},
	{
		name: "codes", columnType: flatten.String, viewType: "VARCHAR",
		steps: [][]any{repeatValues(100, "007", "+49301234", "123")},
	},
	{
		name: "streamed_longs", columnType: flatten.Long, viewType: "BIGINT",
		steps:         [][]any{{nil}, {"1"}, repeatValues(100, "2")},
		dynamicValues: []string{"1"},
	},
	{
		name: "streamed_timestamps", columnType: flatten.Timestamp, viewType: "TIMESTAMP WITH TIME ZONE",
		steps:         [][]any{{nil}, {zonedTimestamp}, repeatValues(100, zonedTimestamp)},
		dynamicValues: []string{zonedTimestamp},
	},
}

// reconstructString returns the original string of the field v of a row, as docs/table-format.md specifies.
func reconstructString(t *testing.T, row oracle.Row) (literal string, isDynamic bool) {
	t.Helper()
	if dynamicJSON := row.Text("_kyma_dynamic"); dynamicJSON != "" {
		dynamicFields, err := oracle.ParseJSON(dynamicJSON)
		require.NoError(t, err)
		return fmt.Sprint(dynamicFields.(oracle.Object)[0].Value), true
	}
	if storedLiteral := row.Text("v%text"); storedLiteral != "" {
		return storedLiteral, false
	}
	if micros, ok := row["v"].(oracle.Micros); ok {
		return time.UnixMicro(int64(micros)).UTC().Format(time.RFC3339Nano), false
	}
	return fmt.Sprint(row["v"]), false
}

// assertNoDemotion asserts that no field of a table has been demoted to _kyma_dynamic.
func assertNoDemotion(t *testing.T, table *oracle.Table) {
	t.Helper()
	for _, field := range table.Schema.Fields {
		assert.Equal(t, flatten.Null, field.DemotedBy, field.Name)
	}
}

func TestTypedStrings(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Evolve["infer_typed_strings"] = true
		env.Evolve["on_conflict"] = "demote"
		expectedLiterals := map[string]string{}
		for step := range 3 {
			firstID := step * 1000
			for _, testCase := range typedStringCases {
				if step < len(testCase.steps) {
					values := testCase.steps[step]
					env.InsertGenerated(testCase.name, firstID, len(values), func(id int) bson.D {
						expectedLiterals[fmt.Sprint(testCase.name, id)] = fmt.Sprint(values[id-firstID])
						return fixture.NewSingleFieldDocument("v", values[id-firstID])
					})
				}
			}
			assert.NotContains(t, env.RunUntilCaughtUp(), demotionLog)
		}
		var typeQueries, expectedTypes []string
		for _, testCase := range typedStringCases {
			t.Run(testCase.name, func(t *testing.T) {
				table := env.ForSubtest(t).ReadTable(testCase.name)
				expectedType := testCase.columnType
				if env.Input["format"] == "json" {
					expectedType = cmp.Or(testCase.jsonColumnType, expectedType)
				}
				assert.Equal(t, expectedType, table.Field("v").Type)
				assertNoDemotion(t, table)
				var dynamicValues []string
				for _, row := range table.History {
					if row.Text("_kyma_op") != "insert" {
						continue
					}
					literal, isDynamic := reconstructString(t, row)
					require.Equal(t, expectedLiterals[testCase.name+row.Text("_kyma_pk")], literal)
					if isDynamic {
						dynamicValues = append(dynamicValues, literal)
					}
				}
				// The number of streamed values that precede the promotion depends on the batch boundaries.
				if strings.HasPrefix(testCase.name, "streamed_") {
					assert.Subset(t, dynamicValues, testCase.dynamicValues)
					assert.Less(t, len(dynamicValues), 101)
				} else {
					assert.ElementsMatch(t, testCase.dynamicValues, dynamicValues)
				}
			})
			typeQueries = append(typeQueries, fmt.Sprintf("SELECT '%s', any_value(typeof(v)), count(v) FROM %s",
				testCase.name, env.ViewName(testCase.name)))
			values := slices.DeleteFunc(slices.Concat(testCase.steps...), func(value any) bool { return value == nil })
			expectedTypes = append(expectedTypes,
				fmt.Sprintf("%s,%s,%d", testCase.name, testCase.viewType, len(values)-testCase.siblingCount))
		}
		env.StartVerify().RequireSuccess()
		actualTypes := strings.Split(env.QueryValues(strings.Join(typeQueries, " UNION ALL ")), "\n")
		assert.ElementsMatch(t, expectedTypes, actualTypes)
		assert.Equal(t, "2025-11-03T19:22:47Z",
			env.QueryValues("SELECT DISTINCT v FROM "+env.ViewName("streamed_timestamps")+" WHERE v IS NOT NULL"))
	})
}

func TestPinnedColumns(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"columns", "packed"} {
		t.Run(mode, func(t *testing.T) {
			fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
				env.Flatten["mode"] = mode
				env.Evolve["on_conflict"] = "demote"
				env.Evolve["columns"] = object{
					"total": "decimal", "user.id": "long", "day": "date", "zip": "string", "any": "dynamic",
					"absent": "int",
				}
				env.InsertMany("c", `{"_id": 1, "total": {"$numberDecimal": "10.50"}, "user": {"id": 1},
					"day": "2024-01-01", "zip": "01067", "any": 1}`)
				env.RunUntilCaughtUp()
				env.InsertMany("c",
					`{"_id": 2, "day": {"$date": "2024-01-02T03:00:00Z"}, "total": "many", "user": {"id": 1.5},
						"zip": 1067, "any": {"$oid": "6955b9005eed0a11ce000000"}}`,
					`{"_id": 3, "total": 0.1, "user": {"id": "3.0"}, "day": {"$date": "2024-01-03T00:00:00Z"},
						"any": [1]}`,
					`{"_id": 4, "user": null}`)
				assert.NotContains(t, env.RunUntilCaughtUp(), demotionLog)

				table := env.ReadTable("c")
				assertNoDemotion(t, table)
				var rows []string
				for _, row := range table.History {
					if row.Text("_kyma_op") == "insert" {
						rows = append(rows, fmt.Sprintln(row["_kyma_pk"], row["total"], row["user.id"],
							row["user.id%text"], row["day"], row["zip"], row["any"], row["_kyma_dynamic"]))
					}
				}
				assert.ElementsMatch(t, []string{
					"1 21/2 1 <nil> 2024-01-01 01067 1 <nil>\n",
					`2 <nil> <nil> <nil> <nil> <nil> "6955b9005eed0a11ce000000" ` +
						`{"day":{"$date":"2024-01-02T03:00:00Z"},"total":"many","user.id":1.5,"zip":1067}` + "\n",
					"3 1/10 3 3.0 2024-01-03 <nil> [1] <nil>\n",
					"4 <nil> <nil> <nil> <nil> <nil> <nil> <nil>\n",
				}, rows)
				assert.Empty(t, table.Field("absent").Name)
				assert.Equal(t, "1,,\n,1.5,\n3,,3.0",
					env.QueryValues(`SELECT "user.id", "user.id__double", "user.id%text" FROM `+env.ViewName("c")+
						" WHERE _kyma_pk < '4' ORDER BY _kyma_pk"))
				if mode == "packed" {
					assert.Equal(t, "3.0", env.QueryValues(`SELECT document ->> '$.user.id' FROM `+env.ViewName("c")+
						" WHERE _kyma_pk = '3'"))
				}
			})
		})
	}
}
