package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

const nestedDocument = `{"_id": 1, "total": 5, "a": {"b": {"c": 7}}}`

// listArchiveNames returns the names of the archived histories of a table, without their database.
func listArchiveNames(env *fixture.Environment, table string) (names []string) {
	env.T.Helper()
	store, err := env.OpenWarehouse()
	require.NoError(env.T, err)
	defer store.Close()
	archivedTables, err := store.ListArchivedTables(env.T.Context(), env.GetTableName(table))
	require.NoError(env.T, err)
	for _, archivedTable := range archivedTables {
		names = append(names, archivedTable.Name.Table)
	}
	return names
}

// readWarehouseFiles returns the content of each file of a warehouse, except the temporary files of SQLite.
func readWarehouseFiles(env *fixture.Environment) map[string][]byte {
	files := map[string][]byte{}
	require.NoError(env.T, filepath.WalkDir(env.Warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(entry.Name(), ".db-") {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func raiseFlattenDepth(env *fixture.Environment) {
	const depth = 3
	env.Flatten["flatten_depth"] = depth
	env.Layout.Depth = depth
	env.WriteConfig("caught_up")
}

func requireCurrentTableMatches(env *fixture.Environment, collection string) {
	env.T.Helper()
	require.NoError(env.T, env.CompareCurrentTable(collection, env.FindDocuments(collection)))
}

func TestChangingTablesRunbook(t *testing.T) {
	const page = "docs/changing-tables.md"
	env := fixture.New(t)
	runSection := func(heading string, replacements ...string) string {
		require.NoError(t, os.Rename(env.WriteConfig("caught_up"), env.JoinPath("kyma-connect.yaml")))
		return env.RunRunbook(page, heading, append(replacements, "shop.", env.DatabaseName+".")...)
	}
	env.InsertMany("orders", nestedDocument, `{"_id": 2, "obsolete": true}`)
	env.RunUntilCaughtUp()
	env.DeleteMany("orders", `{"_id": 2}`)
	env.Evolve["columns"] = object{"total": "decimal"}
	assert.Contains(t, runSection("Change a column's type"), "DECIMAL(38,18)")

	env.Flatten["flatten_depth"] = 3
	output := runSection("Change a flatten setting")
	assert.Contains(t, output, "from {flatten_depth: 2} to {flatten_depth: 3}")
	columnTypes := env.ReadCurrentTable("orders").ColumnTypes
	assert.Equal(t, "int", columnTypes["a.b.c"])
	assert.Contains(t, columnTypes["total"], "decimal")
	assert.NotContains(t, columnTypes, "obsolete")
	assert.Equal(t, "2", env.QueryValues("SELECT count(*) FROM "+env.ViewName("orders__changes")),
		"one snapshot row and its truncate record")

	delete(env.Flatten, "flatten_depth")
	runSection("Infer the types again")
	assert.NotContains(t, env.ReadCurrentTable("orders").ColumnTypes, "a.b.c")
	archiveNames := listArchiveNames(env, "orders")
	require.Len(t, archiveNames, 2)
	env.StartCommand("verify").RequireSuccess()

	const exampleName = "orders_until_20270108t175000z"
	assert.Regexp(t, `delete\W+1`, runSection("Read an archived history", exampleName, archiveNames[0]))
	runSection("Drop an archived history", exampleName, archiveNames[0])
	assert.Equal(t, archiveNames[1:], listArchiveNames(env, "orders"))
	assert.Equal(t, "1", env.QueryValues("SELECT count(*) FROM "+env.ViewName("orders")))
}

func TestResetKeepsOldStateUntilSnapshotCompletes(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		format          string
		hasCurrentTable bool
		// finish continues the reset after a kill.
		finish func(env *fixture.Environment)
	}{
		"run":   {"json", true, func(env *fixture.Environment) { env.RunUntilCaughtUp() }},
		"rerun": {"bson", false, func(env *fixture.Environment) { env.StartResync("--reset-schema").RequireSuccess() }},
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["format"] = testCase.format
			env.Extent["current_table"] = testCase.hasCurrentTable
			env.InsertMany("c", nestedDocument)
			env.RunUntilCaughtUp()
			oldDocuments, oldLayout := env.FindDocuments("c"), env.Layout
			env.InsertMany("c", `{"_id": 2}`)
			env.Input["snapshot"] = "never"
			env.BlockSnapshotAfter(0)
			raiseFlattenDepth(env)
			reset := env.StartResync("--reset-schema", env.DatabaseName+".*")
			reset.WaitForLog(fixture.BlockedBatchLog)
			reset.Kill()
			assert.Equal(t, "1", env.QueryValues(`SELECT count("a.b") * count(*) FROM `+env.ViewName("c")))
			if testCase.hasCurrentTable {
				currentTable := env.ReadCurrentTable("c")
				require.NoError(t, oldLayout.CompareCurrent(oldDocuments, currentTable, env.Namespace("c")))
			}

			env.Processors = nil
			env.WriteConfig("caught_up")
			testCase.finish(env)
			assert.Len(t, listArchiveNames(env, "c"), 1)
			assert.Equal(t, "2,7", env.QueryValues(`SELECT count(*), sum("a.b.c") FROM `+env.ViewName("c")))
			env.RequireTablesMatch("c")
			if testCase.hasCurrentTable {
				requireCurrentTableMatches(env, "c")
			}
		})
	}
}

func TestRejectedResetChangesNothing(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", nestedDocument)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	env.WaitForPhase(pipeline, "streaming")
	env.StartResync("--reset-schema").RequireFailure("nothing was reset", "a pipeline is running")
	pipeline.Terminate()

	raiseFlattenDepth(env)
	expectedFiles := readWarehouseFiles(env)
	assert.Contains(t, env.StartResync("--reset-schema", "--dry-run").RequireSuccess(),
		"Would reset "+env.Namespace("c"))
	env.StartResync("--reset-schema", env.Namespace("cc")).RequireFailure("no existing table", env.Namespace("c"))
	env.StartResync("--finish-reset", env.Namespace("c")).RequireFailure("has no new history")
	env.Flatten["flaten_depth"] = 3
	env.WriteConfig("caught_up")
	env.StartResync("--reset-schema").RequireFailure("nothing was reset", "flaten_depth")
	assert.Equal(t, expectedFiles, readWarehouseFiles(env))
}

func TestResetOfSharedTableAwaitsEveryCollection(t *testing.T) {
	env := fixture.New(t)
	env.Extent["table"] = env.Namespace("merged")
	selectPipeline := func(checkpointKey string, collections ...string) {
		env.Input["checkpoint_key"] = checkpointKey
		env.Input["include_collections"] = collections
		env.WriteConfig("caught_up")
	}
	for _, collection := range []string{"a", "b", "dropped", "other"} {
		env.InsertMany(collection, nestedDocument)
	}
	selectPipeline("second", env.Namespace("other"))
	env.RunUntilCaughtUp()
	selectPipeline("first", env.Namespace("a"), env.Namespace("b"), env.Namespace("dropped"))
	env.RunUntilCaughtUp()
	env.DropCollection("dropped")
	raiseFlattenDepth(env)
	env.StartResync("--reset-schema", env.Namespace("a")).RequireFailure("has the collection", env.Namespace("other"))
	output := env.StartResync("--reset-schema", env.Namespace("a"), env.Namespace("other")).RequireSuccess()
	assert.Contains(t, output, "until it receives a new snapshot of "+env.Namespace("other")+".")
	assert.Equal(t, "4", env.QueryValues(`SELECT count("a.b") FROM `+env.ViewName("merged")))
	assert.Len(t, env.ReadCurrentTable("merged").Rows, 4)

	selectPipeline("second", env.Namespace("other"))
	env.StartResync().RequireSuccess()
	assert.Equal(t, "21", env.QueryValues(`SELECT sum("a.b.c") FROM `+env.ViewName("merged")))
	assert.Len(t, env.ReadCurrentTable("merged").Rows, 3)
}

func TestResetLoadsSameDumpAgain(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertMany("c", nestedDocument)
	env.RunMongodump()
	env.LoadDump("dump")
	raiseFlattenDepth(env.Environment)
	env.LoadDump("dump") // This writes the config, and commits no row.
	env.StartCommand("doctor", "-c", "dump.yaml").RequireFailure("resync --reset-schema " + env.Namespace("c"))
	env.StartCommand("resync", "-c", "dump.yaml", "--reset-schema").RequireSuccess()
	requireCurrentTableMatches(env.Environment, "c")
	assert.Len(t, listArchiveNames(env.Environment, "c"), 1)
}

func TestResetWithOldDumpRestoresNoErasedDocument(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertMany("c", nestedDocument, `{"_id": 2, "name": "zz-secret"}`)
	env.RunMongodump()
	env.LoadDump("dump")
	env.DeleteMany("c", `{"_id": 2}`)
	env.RunUntilCaughtUp()
	env.StartCommand("erase", "-c", "pipeline.yaml", env.Namespace("c"), "--id", "2").RequireSuccess()
	env.StartCommand("resync", "-c", "dump.yaml", "--reset-schema").RequireFailure("with a newer dump")
	paths, err := oracle.FindFiles(env.Warehouse, "zz-secret")
	require.NoError(t, err)
	assert.Empty(t, paths)
}

func TestResetOfKafkaConsumerAwaitsPublishersSnapshot(t *testing.T) {
	env := fixture.NewKafka(fixture.New(t))
	env.InsertMany("c", nestedDocument)
	env.PublishAndConsume()
	raiseFlattenDepth(env.Environment)
	consumerConfig := env.WriteYAML("consumer.yaml", object{
		"input":    object{"kafka": env.KafkaInput},
		"pipeline": object{"processors": []object{{"kyma_flatten": env.Flatten}}},
		"output":   object{"kyma_extent": env.Extent},
	})
	env.StartCommand("resync", "-c", consumerConfig, "--reset-schema").RequireFailure("pass a NAMESPACE")
	env.StartCommand("resync", "-c", consumerConfig, "--reset-schema", env.Namespace("c")).RequireSuccess()
	env.InsertMany("c", `{"_id": 2}`)
	env.PublishAndConsume()
	assert.Equal(t, "1,1", env.QueryValues(`SELECT count(*), count("a.b") FROM `+env.ViewName("c")))

	env.Overrides["output"] = object{"kafka": env.KafkaOutput}
	env.Overrides["pipeline"] = object{}
	env.WriteConfig("caught_up")
	env.StartResync().RequireSuccess()
	clear(env.Overrides)
	env.StartConsumer("caught_up").RequireSuccess()
	requireCurrentTableMatches(env.Environment, "c")
}

func TestResetWithoutSnapshotIsFinishedByCommand(t *testing.T) {
	env := fixture.New(t)
	env.Overrides["input"] = fixture.NewFileInput(env.WriteFile("orders.jsonl", nestedDocument))
	env.Extent["table"] = env.Namespace("orders")
	env.RunUntilCaughtUp()
	raiseFlattenDepth(env)
	env.StartResync("--reset-schema", env.Namespace("orders")).RequireSuccess()
	env.StartResync("--finish-reset", env.Namespace("orders")).RequireFailure("has received no row")
	env.RunUntilCaughtUp()
	assert.Contains(t, env.ReadCurrentTable("orders").ColumnTypes, "a.b")

	timeBeforeFinish := time.Now().Format(time.RFC3339Nano)
	env.RunRunbook("docs/changing-tables.md", "Finish a reset without a snapshot",
		"shop.", "-c pipeline.yaml "+env.DatabaseName+".")
	assert.Contains(t, env.ReadCurrentTable("orders").ColumnTypes, "a.b.c")
	assert.Equal(t, "7", env.QueryValues(`SELECT "a.b.c" FROM `+env.ViewName("orders")))
	output := env.StartCommand("query", "-c", "pipeline.yaml", "--as-of", timeBeforeFinish,
		"FROM "+env.ViewName("orders")).RequireSuccess()
	assert.Contains(t, output, "a.b")
	assert.NotContains(t, output, "a.b.c")
}
