package query

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestQueryEscapesFormulasUnlessRaw(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c",
		`{"_id": 1, "=name": "=1+1", "n": -1, "x": -1.5}`,
		`{"_id": 2, "=name": "@SUM(A1)"}`,
		`{"_id": 3, "=name": "+1"}`,
		`{"_id": 4, "=name": "-1+1"}`,
		`{"_id": 5, "=name": "1-1"}`)
	env.RunUntilCaughtUp()
	sql := `SELECT "=name", n, x FROM ` + env.ViewName("c") + " ORDER BY _kyma_pk"

	assert.Equal(t, "'=name,n,x\n'=1+1,-1,-1.5\n'@SUM(A1),,\n'+1,,\n'-1+1,,\n1-1,,\n", env.RunQuery("csv", sql))
	assert.Equal(t, "=name,n,x\n=1+1,-1,-1.5\n@SUM(A1),,\n+1,,\n-1+1,,\n1-1,,\n",
		env.StartCommand("query", "--warehouse", env.Warehouse, "--format", "csv", "--raw", sql).RequireSuccess())
}

func TestQueryFormats(t *testing.T) {
	env := fixture.New(t)
	env.SetWarehouse(env.JoinPath("it's a wärehouse [100%] #1?"))
	env.InsertMany("c",
		`{"_id": 1, "n": 9007199254740993, "x": 2.0, "s": "a,\"b\"\n", "at": {"$date": "2026-01-02T03:04:05.678Z"},
			"list": [9007199254740993]}`,
		`{"_id": 2, "x": {"$numberDouble": "NaN"}, "s": ""}`)
	env.RunUntilCaughtUp()
	sql := "SELECT n, x, s, \"at\", list FROM " + env.ViewName("c") + " ORDER BY _kyma_pk; -- done"

	const expectedJSON = `
{"n":9007199254740993,"x":2.0,"s":"a,\"b\"\n","at":"2026-01-02T03:04:05.678Z","list":[9007199254740993]}
{"n":null,"x":"NaN","s":"","at":null,"list":null}
`
	assert.Equal(t, strings.TrimPrefix(expectedJSON, "\n"), env.RunQuery("json", sql))
	assert.Equal(t, `n,x,s,at,list
9007199254740993,2.0,"a,""b""
",2026-01-02T03:04:05.678Z,[9007199254740993]
,NaN,"",,
`, env.RunQuery("csv", sql))
	assert.Equal(t, `               n    x  s            at                        list
----------------  ---  -----------  ------------------------  ------------------
9007199254740993  2.0  "a,\"b\"\n"  2026-01-02T03:04:05.678Z  [9007199254740993]
            NULL  NaN               NULL                      NULL
(2 rows)
`, env.RunQuery("table", sql))

	describeSQL := "DESCRIBE " + env.ViewName("c")
	describeQuery := env.StartCommand("query", describeSQL, "--format=csv", "--warehouse", env.Warehouse)
	assert.Contains(t, describeQuery.RequireSuccess(), "n,BIGINT")
	pivotSQL := "PIVOT (SELECT _kyma_pk, list FROM " + env.ViewName("c") + ") ON _kyma_pk USING first(list)"
	assert.Contains(t, env.RunQuery("json", pivotSQL), "[9007199254740993]")
	assert.Equal(t, "2", env.QueryValues("COPY (FROM "+env.ViewName("c")+") TO 'out.parquet'"))
	assert.FileExists(t, env.JoinPath("out.parquet"))
}

func TestQueryFormatsListsAndDecimals(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1, "total": {"$numberDecimal": "-10298456.970"}, "tags": ["=1+1"], "items": [
		{"price": {"$numberDecimal": "9.90"}, "at": {"$date": "2026-01-02T03:04:05Z"}, "extra": {"$minKey": 1}}]}`)
	env.RunUntilCaughtUp()
	sql := "SELECT sum(total) OVER () AS total, tags, tags[1] AS tag, items FROM " + env.ViewName("c")

	const items = `[{"price":9.9,"at":"2026-01-02T03:04:05Z","extra":{"$minKey":1}}]`
	expectedLine := `{"total":-10298456.97,"tags":["=1+1"],"tag":"=1+1","items":` + items + "}"
	assert.Equal(t, expectedLine+"\n", env.RunQuery("json", sql))
	expectedLine = `-10298456.97,"[""=1+1""]",'=1+1,"` + strings.ReplaceAll(items, `"`, `""`) + `"`
	assert.Equal(t, "total,tags,tag,items\n"+expectedLine+"\n", env.RunQuery("csv", sql))
	assert.Contains(t, env.RunQuery("table", sql), "\n"+`-10298456.97  ["=1+1"]  =1+1  `+items+"\n")
}

func TestQueryErrors(t *testing.T) {
	env := fixture.New(t)
	env.StartCommand("query", "SELECT 1").RequireFailure("cannot open the warehouse", "run a pipeline first")
	assert.NoDirExists(t, env.Warehouse)
	env.InsertMany("orders", `{"_id": 1, "total": 2}`)
	env.RunUntilCaughtUp()

	env.StartCommand("query", "FROM "+env.Namespace("order_s")).RequireFailure("Did you mean", "orders")
	env.StartCommand("query", "SELECT totl FROM "+env.ViewName("orders")).RequireFailure("Candidate bindings", "total")
	env.StartCommand("query", "SELEC 1").RequireFailure("syntax error")
	env.StartCommand("query", "SELECT 1; SELECT 2").RequireFailure("pass only one")
	env.StartCommand("query", "SELECT", "1").RequireFailure("in quotes")
	env.StartCommand("query", "--format", "xml", "SELECT 1").RequireFailure("table, csv or json")
}

func TestQueryWhilePipelineWrites(t *testing.T) {
	env := fixture.New(t)
	env.Extent["commit_interval"] = "1ms"
	env.InsertMany("orders", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "orders")
	stopWrites := env.StartOrderWrites(1000)
	previousCount := 0
	// After 150 commits, manifests have been merged and old metadata files have been deleted.
	pipeline.WaitForMinCount("extent files", 151, func() int {
		rowCount, err := strconv.Atoi(env.QueryValues("SELECT count(*) FROM " + env.ViewName("orders__changes")))
		require.NoError(t, err)
		require.GreaterOrEqual(t, rowCount, previousCount)
		previousCount = rowCount
		return env.CountExtentFiles()
	})
	stopWrites()
	// A table can match before the last events of a key are committed, so the pipeline catches up first.
	pipeline.Terminate()
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("orders")
	env.RequireViewMatches("orders")
}
