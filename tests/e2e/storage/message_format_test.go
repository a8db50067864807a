package storage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// formatCase is a pipeline whose table must not depend on its message format.
type formatCase struct {
	name string
	// input has the fields of mongo_dump. If it is nil, the documents are read as plain JSON.
	input      object
	processors []any
	// expectedPlan is a substring of the log line that lists the selected formats.
	expectedPlan string
}

// loadWithFormats runs testCase on the files c.bson or c.jsonl, with a new warehouse. If usesFlatRows is true, a log
// processor prevents every format except JSON messages and flat rows.
func loadWithFormats(env *fixture.Environment, testCase formatCase, usesFlatRows bool) *oracle.Table {
	env.T.Helper()
	env.SetWarehouse(env.JoinPath(fmt.Sprint(testCase.name, usesFlatRows)))
	env.Extent["table"] = env.Namespace("c")
	input := object{"file": object{"paths": []string{"c.jsonl"}, "scanner": object{"to_the_end": object{}}}}
	if testCase.input != nil {
		testCase.input["paths"] = []string{"c.bson"}
		input = object{"mongo_dump": testCase.input}
	}
	processors := testCase.processors
	expectedPlan := testCase.expectedPlan
	if usesFlatRows {
		processors = slices.Concat(processors, []any{object{"log": object{"level": "TRACE", "message": "row"}}})
		expectedPlan = "InputUsesBSON:false InputUsesBundles:false DebeziumUsesBSON:false DefersFlattening:false"
	}
	process := env.StartCommand("run", env.WriteYAML("pipeline.yaml", object{
		"logger":   object{"level": "debug"},
		"input":    input,
		"pipeline": object{"threads": 1, "processors": processors},
		"output":   object{"kyma_extent": env.Extent},
	}))
	process.RequireSuccess()
	require.Contains(env.T, process.Output(), expectedPlan)
	return env.ReadTable("c")
}

// normalizeTable sorts the rows of table by key. For plain JSON it removes the columns that have the arrival time. If
// ignoresFieldOrder is true, it also sorts the fields, and parses _kyma_dynamic into a map.
func normalizeTable(t *testing.T, table *oracle.Table, isPlainJSON, ignoresFieldOrder bool) {
	t.Helper()
	slices.SortFunc(table.History, func(a, b oracle.Row) int {
		return cmp.Or(cmp.Compare(a.Key(), b.Key()), cmp.Compare(a.Text("_kyma_lsn"), b.Text("_kyma_lsn")))
	})
	for _, row := range table.History {
		if isPlainJSON {
			delete(row, "_kyma_lsn")
			delete(row, "_kyma_event_at")
			delete(row, "_kyma_observed_at")
		}
		if dynamicJSON := row.Text("_kyma_dynamic"); dynamicJSON != "" && ignoresFieldOrder {
			members, err := oracle.ParseJSON(dynamicJSON)
			require.NoError(t, err)
			valuesByKey := map[string]any{}
			for _, member := range members.(oracle.Object) {
				valuesByKey[member.Key] = member.Value
			}
			row["_kyma_dynamic"] = fmt.Sprint(valuesByKey)
		}
		for column, value := range row {
			row[column] = fmt.Sprintf("%T %[1]v", value) // NaN does not equal itself.
		}
	}
	if ignoresFieldOrder {
		slices.SortFunc(table.Schema.Fields, func(a, b *schema.Field) int { return cmp.Compare(a.Name, b.Name) })
	}
}

func TestTablesDoNotDependOnAutomaticFormat(t *testing.T) {
	env := fixture.New(t)
	generator := oracle.NewGenerator(19)
	var dump, jsonLines []byte
	for index := range 200 {
		doc := generator.Document(generator.ID(index))
		line, err := extjson.Relaxed.AppendDocument(nil, doc)
		require.NoError(t, err)
		dump = append(dump, doc...)
		jsonLines = append(append(jsonLines, line...), '\n')
		if index%10 == 0 { // A later line of plain JSON supersedes an earlier one.
			jsonLines = fmt.Appendf(jsonLines, `{"_id": "repeated", "int": %d}`+"\n", index)
		}
	}
	env.WriteFile("c.bson", string(dump))
	env.WriteFile("c.jsonl", strings.TrimSpace(string(jsonLines)))

	const (
		usesBSON  = "InputUsesBSON:true"
		defers    = "DefersFlattening:true"
		additions = `
root.sum = 2.5 * 2
root.copy = this.long
root.at = "2026-01-01".ts_parse("2006-01-02")
root.Text = deleted()`
	)
	flatten := object{"kyma_flatten": object{}}
	evolve := object{"schema_evolve": object{}}
	mapping := object{"mapping": "root = this" + additions}
	mutation := object{"mutation": "root._id = deleted()" + additions}
	for _, testCase := range []formatCase{
		{"defaults", object{}, []any{flatten}, usesBSON},
		{"schema_evolve", object{}, []any{flatten, evolve}, usesBSON},
		{"canonical", object{"json_mode": "canonical"}, []any{flatten}, usesBSON},
		{"packed", object{}, []any{object{"kyma_flatten": object{"mode": "packed"}}}, usesBSON},
		{"kyma_map", object{}, []any{object{"kyma_map": mapping}, flatten}, usesBSON},
		{"explicit JSON", object{"format": "json"}, []any{flatten}, defers},
		{"mapping", object{}, []any{mapping, flatten, evolve}, defers},
		{"mutation without _id", object{}, []any{mutation, flatten}, defers},
		{"plain JSON", nil, []any{object{"unarchive": object{"format": "lines"}}, mapping, flatten}, defers},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			expected := loadWithFormats(env.ForSubtest(t), testCase, true)
			actual := loadWithFormats(env.ForSubtest(t), testCase, false)
			require.Greater(t, len(expected.History), 200)
			// In a flat row, schema_evolve moves infrequent fields to the end.
			ignoresFieldOrder := fmt.Sprint(testCase.processors[len(testCase.processors)-1]) == fmt.Sprint(evolve)
			normalizeTable(t, expected, testCase.input == nil, ignoresFieldOrder)
			normalizeTable(t, actual, testCase.input == nil, ignoresFieldOrder)
			require.Len(t, actual.Schema.Fields, len(expected.Schema.Fields))
			for index, field := range expected.Schema.Fields {
				require.EqualExportedValues(t, field, actual.Schema.Fields[index])
			}
			assert.EqualExportedValues(t, expected.Schema, actual.Schema)
			require.Len(t, actual.History, len(expected.History))
			for index, row := range expected.History {
				require.Equal(t, row, actual.History[index])
			}
		})
	}
}

func TestAutomaticFormatOfChangeStreamAndKafka(t *testing.T) {
	env := fixture.New(t)
	delete(env.Input, "format")
	writeRandomHistory(t, env, oracle.NewGenerator(19), 100)
	env.RequireTablesMatch("random")
	env.StartVerify().RequireSuccess()
	env.StartCommand("doctor", "-c", env.WriteConfig("caught_up")).RequireSuccess()

	env.SetWarehouse(env.JoinPath("from-kafka"))
	kafka := fixture.NewKafka(env)
	delete(kafka.KafkaInput, "format")
	kafka.PublishAndConsume()
	env.RequireTablesMatch("random")
}
