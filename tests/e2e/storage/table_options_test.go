package storage

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/storage/convert"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// insertMonthlyOrders inserts 30 documents into c. They have three months, of which the first is December 1969.
func insertMonthlyOrders(env *fixture.Environment) {
	env.InsertGenerated("c", 0, 30, func(i int) bson.D {
		return bson.D{
			{Key: "created_at", Value: time.Date(1970, time.Month(i%3), 2, 0, 0, 0, 0, time.UTC)},
			{Key: "status", Value: fmt.Sprint("status ", i%2)},
			{Key: "n", Value: i},
		}
	})
}

func setTableOptions(env *fixture.Environment, collection string, options fixture.Object) {
	env.Extent["table_options"] = fixture.Object{env.Namespace(collection): options}
}

func countCurrentDataFiles(env *fixture.Environment) int {
	return len(env.ReadCurrentTable("c").DataFiles)
}

func TestPyIcebergReadsPartitionedTable(t *testing.T) {
	env := fixture.New(t)
	insertMonthlyOrders(env)
	// YAML splits a term at its comma inside square brackets.
	setTableOptions(env, "c", fixture.Object{
		"partition_by": []any{"month(created_at)", "truncate(100", "n)"}, "sort_by": "status desc, n",
	})
	env.RunUntilCaughtUp()
	require.Equal(t, 3, countCurrentDataFiles(env))
	env.UpdateMany("c", `{"_id": 0}`, `{"$set": {"created_at": {"$date": "1970-02-03T00:00:00Z"}}}`)
	env.UpdateMany("c", `{"_id": 1}`, `{"$set": {"created_at": "a value of the sibling column"}}`)
	env.DeleteMany("c", `{"_id": 3}`)
	env.RunUntilCaughtUp()
	env.RequireCurrentTablesMatch("c")
	env.RequireViewMatches("c")
	env.StartVerify().RequireSuccess()

	table := env.ReadCurrentTable("c")
	require.Len(t, table.DeleteFiles, 2)
	expected := formatExpectedRows(convert.ListColumns(table.Schema), table.Rows)
	assert.Equal(t, expected, readTableWithPyIceberg(env, "c", "true"))
	assert.Len(t, readTableWithPyIceberg(env, "c", "created_at < '1970-01-01T00:00:00+00:00'"), 8)
	assert.Len(t, readTableWithPyIceberg(env, "c", "created_at IS NULL"), 1)
	assert.Equal(t, "11", env.QueryValues("SELECT count(*) FROM "+env.ViewName("c")+" WHERE created_at > '1970-01-15'"))
}

func TestTableOptionsApplyWithoutNewRows(t *testing.T) {
	env := fixture.New(t)
	insertMonthlyOrders(env)
	env.RunUntilCaughtUp()
	setTableOptions(env, "c", fixture.Object{"partition_by": "status, year(shipped)"})
	assert.Contains(t, env.RunUntilCaughtUp(), "shipped")
	assert.Equal(t, 2, countCurrentDataFiles(env))

	env.UpdateMany("c", `{"_id": 0}`, `{"$set": {"shipped": {"$date": "2026-01-01T00:00:00Z"}}}`)
	env.RunUntilCaughtUp()
	assert.Equal(t, 3, countCurrentDataFiles(env))
	env.RequireCurrentTablesMatch("c")

	delete(env.Extent, "table_options")
	env.RunUntilCaughtUp()
	assert.Equal(t, 1, countCurrentDataFiles(env))
	env.RequireCurrentTablesMatch("c")
}

func TestInvalidTableOptionsLoseNothing(t *testing.T) {
	env := fixture.New(t)
	insertMonthlyOrders(env)
	setTableOptions(env, "c", fixture.Object{"partition_by": "month(creatd_at)"})
	env.StartPipelineUntil("caught_up").RequireFailure("bad_config", "Did you mean created_at?")
	env.StartDoctor().RequireFailure("Did you mean created_at?")

	setTableOptions(env, "c", fixture.Object{"partition_by": "month(status)"})
	env.StartPipelineUntil("caught_up").RequireFailure(`applies month to the column "status" of type string`)
	setTableOptions(env, "c", fixture.Object{"partition_by": "mnth(created_at)"})
	env.StartPipelineUntil("caught_up").RequireFailure("Did you mean month?")
	setTableOptions(env, "cc", fixture.Object{"partition_by": "month(created_at)"})
	env.StartPipelineUntil("caught_up").RequireFailure("Did you mean " + env.Namespace("c") + "?")

	setTableOptions(env, "c", fixture.Object{"partition_by": "bucket(2, n)"})
	env.RunUntilCaughtUp()
	assert.Equal(t, 2, countCurrentDataFiles(env))
	env.InsertMany("c", `{"_id": 100, "n": 0.5}`) // A document must not stop the pipeline.
	assert.Contains(t, env.RunUntilCaughtUp(), "The table is written without that term")
	assert.Equal(t, 1, countCurrentDataFiles(env))
	env.RequireCurrentTablesMatch("c")
}
