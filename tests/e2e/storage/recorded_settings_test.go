package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestUnsetFlattenFieldsOfJSONRowsComeFromTheTable(t *testing.T) {
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.Flatten = fixture.Object{"separator": "__", "flatten_depth": 3}
	env.Layout.Separator = "__"
	env.Layout.Depth = 3
	env.InsertMany("c", `{"_id": 1, "a": {"b": {"c": 1}}}`)
	env.RunUntilCaughtUp()
	env.Flatten = fixture.Object{}
	env.InsertMany("c", `{"_id": 2, "a": {"b": {"c": 2}}}`)
	env.StartCommand("doctor", "-c", env.WriteConfig("caught_up")).RequireSuccess()
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")

	// After a mapping that can rename collections, kyma_flatten cannot know the table.
	env.Processors = []any{fixture.Object{"mutation": `meta collection = @collection.lowercase()`}}
	const remedy = `Set {flatten_depth: 3, separator: "__"} on kyma_flatten`
	env.InsertMany("c", `{"_id": 3}`)
	env.StartCommand("doctor", "-c", env.WriteConfig("caught_up")).RequireFailure("table_incompatible", remedy)
	env.StartPipelineUntil("caught_up").RequireFailure("table_incompatible", remedy)
}

func TestRunningPipelineAppliesPinWithoutRows(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1, "price": "1.10"}`)
	env.InsertMany("unselected", `{"_id": 1, "price": "1.10"}`)
	env.RunUntilCaughtUp()
	env.Input["include_collections"] = []string{env.Namespace("c")}
	env.Evolve["columns"] = fixture.Object{"price": "decimal"}
	pipeline := env.StartPipeline()
	pipeline.WaitForLog("has new column types")
	pipeline.Terminate()
	assert.Equal(t, flatten.String, env.ReadTable("unselected").Field("price").Logical.Kind)
	assert.Equal(t, `"DECIMAL(38,18)",true,1.10`,
		env.QueryValues(`SELECT typeof(price), price = 1.1, "price%text" FROM `+env.ViewName("c")))
}
