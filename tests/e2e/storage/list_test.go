package storage

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// evolvingLists has the documents of successive commits. Each commit adds members or widens columns that the earlier
// extents lack.
var evolvingLists = [][]any{
	{
		`{"_id": 1, "nums": [1, null, 2], "grid": [[1], [], null], "items": [{"qty": 1}, null, {}]}`,
		`{"_id": 2, "nums": [], "items": [], "boxes": [{}, {}]}`,
		`{"_id": "deleted 1", "nums": [3, 4], "items": [{"qty": 2, "secret": "zz-in-a-struct"}, {"qty": 3}]}`,
	},
	{
		`{"_id": "deleted 2", "items": [{"tags": ["zz-in-a-nested-list", "b"]}, {"part": {"sizes": [1]}}]}`,
		`{"_id": 3, "nums": [5000000000], "items": [{"qty": 5000000000, "tags": ["a", null]}, {"tags": []}]}`,
		`{"_id": 4, "boxes": [{"label": "x"}, null], "items": [{"part": {"sizes": [1, 2]}}, {"part": {}}]}`,
	},
	{
		`{"_id": 5, "nums": [0.5], "grid": [[2.5, 3]], "items": [{"qty": "many", "part": {"name": "bolt"}}]}`,
		`{"_id": 6, "nums": ["a"], "grid": [1, "a"], "items": [{"price": {"$numberDecimal": "9.99"}}]}`,
	},
}

func formatHistoryRows(table *oracle.Table) (rows []string) {
	for _, row := range table.History {
		rows = append(rows, fmt.Sprint(row))
	}
	return rows
}

func TestListsSurviveCompactionAndPurge(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		for _, documents := range evolvingLists {
			env.InsertMany("c", documents...)
			env.RunUntilCaughtUp()
		}
		table := env.ReadTable("c")
		for _, row := range table.History {
			if row.Text("_kyma_pk") != "6" {
				require.Empty(t, row.Text("_kyma_dynamic"), "every array but the mixed one is in a list column")
			}
		}
		env.RequireViewMatches("c")

		env.StartCompact("--grace", "0").RequireSuccess()
		compactedTable := env.ReadTable("c")
		assert.Less(t, compactedTable.ExtentCount, table.ExtentCount)
		assert.ElementsMatch(t, formatHistoryRows(table), formatHistoryRows(compactedTable))

		env.DeleteMany("c", `{"_id": {"$type": "string"}}`)
		env.UpdateMany("c", `{"_id": 1}`, `{"$push": {"items": {"qty": 7, "last": true}}}`)
		env.RunUntilCaughtUp()
		require.Contains(t, findFileTypesContaining(env, "zz-in-a"), ".parquet")
		env.StartCompact("--purge").RequireSuccess()
		assert.Empty(t, findFileTypesContaining(env, "zz-in-a"))
		assert.Equal(t, 7, env.CountRows("c"), "six documents and a truncate record")
		env.RequireTablesMatch("c")
		env.RequireViewMatches("c")
		env.StartVerify().RequireSuccess()
	})
}

func TestRandomListsSurviveCompactionAndPurge(t *testing.T) {
	env := fixture.New(t)
	generator := oracle.NewGenerator(21)
	writeRandomHistory(t, env, generator, 40)
	for i := range 100 {
		env.InsertMany("random", generator.Document(oracle.EncodeValue(-1-i)))
	}
	env.RunUntilCaughtUp()
	env.StartCompact("--purge").RequireSuccess()
	env.RequireTablesMatch("random")
	assert.Equal(t, len(env.FindDocuments("random"))+1, env.CountRows("random"))
}

func TestListsRewrittenByPyIcebergAreReadByFieldID(t *testing.T) {
	env := fixture.New(t)
	// PyIceberg renames the members "unit price" and "1st" in its files. Every document has items, because PyIceberg
	// would rewrite a NULL list of structs as an empty one.
	env.InsertMany("c",
		`{"_id": 1, "grid": [[1], [], null], "items": [{"unit price": 1.5, "tags": ["a", null]}, null, {}]}`,
		`{"_id": "deleted", "items": [{"qty": 2, "part": {"size": 1}}]}`)
	env.RunUntilCaughtUp()
	env.InsertMany("c", `{"_id": 2, "items": [{"qty": 5000000000, "part": {"1st": "bolt"}}, {"qty": "many"}]}`)
	env.RunUntilCaughtUp()
	runPyIceberg(env, "rewrite_table.py", "c")
	env.InsertMany("c", `{"_id": 3, "items": [{"unit price": 2.5, "last": true}]}`)
	env.DeleteMany("c", `{"_id": {"$type": "string"}}`)
	env.RunUntilCaughtUp()
	env.StartVerify().RequireSuccess()
	env.RequireViewMatches("c")

	env.StartCompact("--purge").RequireSuccess()
	env.RequireTablesMatch("c")
}

func TestMappingAndExcludedFieldsInsideArrays(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Input["exclude_fields"] = []string{"items.card", "items.parts.serial"}
		env.AddMapping("c", `root = this
			root.items = this.items.map_each(item -> item.assign({"email": "***"}))
			root.skus = this.items.map_each(item -> item.sku)`)
		const documentFormat = `{"_id": %d, "items": [
			{"sku": "a", "price": {"$numberDecimal": "0.10"}, "email": "zz-secret", "card": "zz-secret"},
			{"sku": "b", "price": {"$numberDecimal": "0.20"}, "parts": [{"serial": "zz-secret", "size": 3}]}]}`
		for id := range 2 { // The first document is in the snapshot, and the second in the change stream.
			env.InsertMany("c", fmt.Sprintf(documentFormat, id))
			env.RunUntilCaughtUp()
		}

		assert.Empty(t, findFileTypesContaining(env, "zz-secret"))
		assert.NotRegexp(t, "card|serial", env.ReadTable("c").Schema.String())
		assert.Equal(t, "0.600000000000000000,***,4,6,b", env.QueryValues(
			"SELECT sum(item.price)::VARCHAR, max(item.email), count(item.email), sum(item.parts[1].size), "+
				"max(skus[2]) FROM (SELECT skus, unnest(items) AS item FROM "+env.ViewName("c")+")"))
	})
}
