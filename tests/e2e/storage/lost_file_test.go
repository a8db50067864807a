package storage

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

const (
	lostFilesPage = "docs/lost-files.md"
	repairRemedy  = "run kyma-connect resync"
)

// findExtentPath returns the path of an extent of table whose maximum _kyma_op is maxOp.
func findExtentPath(env *fixture.Environment, table, maxOp string) string {
	for _, extentInfo := range loadHistoryVersion(env, table).LiveExtents {
		if extentInfo.MaxOp == maxOp {
			return strings.TrimPrefix(extentInfo.Location, "file://")
		}
	}
	require.FailNow(env.T, "no extent has the expected operation", maxOp)
	return ""
}

func loadHistoryVersion(env *fixture.Environment, table string) *warehouse.Version {
	store, err := env.OpenWarehouse()
	require.NoError(env.T, err)
	defer store.Close()
	version, err := store.NewHead(env.T.Context(), env.GetTableName(table)).GetVersion(false)
	require.NoError(env.T, err)
	return version
}

// loseTombstones replicates the collections c and healthy, and moves away the extent that has the 3 tombstones of c. It
// returns the path that the extent had.
func loseTombstones(env *fixture.Environment) string {
	env.InsertSequence("c", 0, 10)
	env.InsertSequence("healthy", 0, 5)
	env.RunUntilCaughtUp()
	env.DeleteMany("c", `{"_id": {"$lt": 3}}`)
	env.RunUntilCaughtUp()
	path := findExtentPath(env, "c", "delete")
	require.NoError(env.T, os.Rename(path, env.JoinPath("lost.parquet")))
	return path
}

func runLostFileRunbook(env *fixture.Environment, heading string, replacements ...string) string {
	return env.RunRunbook(lostFilesPage, heading, append(replacements, "shop.orders", env.Namespace("c"))...)
}

// requireHealthyTableWorks runs each command that reads the table healthy, while c is damaged.
func requireHealthyTableWorks(env *fixture.Environment) {
	t := env.T
	assert.Equal(t, "5", env.QueryValues("SELECT count(*) FROM "+env.ViewName("healthy")))
	assert.Contains(t, env.RunQuery("csv", "SHOW ALL TABLES"), "healthy")
	env.StartVerify(env.Namespace("healthy")).RequireSuccess()
	env.StartCompact(env.Namespace("healthy")).RequireSuccess()
	env.StartCompact().RequireFailure(env.Namespace("healthy")+": extents", "table_files_missing", env.Namespace("c"))
	report := env.ReadStatus()
	require.Len(t, report["damaged_tables"], 1)
	damagedTable := report["damaged_tables"].([]any)[0].(fixture.Object)
	assert.Equal(t, env.Namespace("c"), damagedTable["table"])
	assert.Contains(t, damagedTable["remedy"], repairRemedy)
	assert.Equal(t, "errored", env.FindCollectionStatus(report, "c")["phase"])
	assert.Contains(t, report["current_tables"], fixture.Object{
		"table": env.Namespace("healthy"), "state": "current", "lag_seconds": 0.0, "pending_since": nil,
		"rebuild_reason": nil, "last_error": nil,
	})
}

// requireDamageReported requires that each command names the damaged table c, and its remedy.
func requireDamageReported(env *fixture.Environment) {
	expected := []string{"table_files_missing", env.Namespace("c"), repairRemedy}
	env.StartCommand("doctor", "-c", "pipeline.yaml").RequireFailure(expected...)
	env.StartCommand("query", "-c", "pipeline.yaml", "FROM "+env.ViewName("c__changes")).RequireFailure(expected...)
	env.StartPipelineUntil("caught_up").RequireFailure(expected...)
	assert.Contains(env.T, runLostFileRunbook(env, "Find the damage"), "DAMAGED TABLE "+env.Namespace("c"))
}

func TestResyncRepairsALostDataFile(t *testing.T) {
	env := fixture.New(t)
	loseTombstones(env)
	requireHealthyTableWorks(env)
	requireDamageReported(env)

	output := runLostFileRunbook(env, "Resync")
	assert.Regexp(t, `(?s)Would repair table .*lost: 3 rows, from 20.*Repaired table .*lost: 3 rows, from 20`, output)
	env.RequireTablesMatch("c", "healthy")
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
	assert.Equal(t, "17", env.QueryValues("SELECT count(_id) FROM "+env.ViewName("c__changes")), "two snapshots")
	assert.Empty(t, env.ReadStatus()["damaged_tables"])
	fixture.AssertNoErrorLogged(t, env.RunUntilCaughtUp())
}

func TestResyncRepairsADeletedDirectory(t *testing.T) {
	env := fixture.New(t)
	loseTombstones(env)
	require.NoError(t, os.RemoveAll(filepath.Join(env.Warehouse, env.DatabaseName, "c")))
	requireHealthyTableWorks(env)
	requireDamageReported(env)

	assert.Contains(t, env.StartResync().RequireSuccess(), "History lost: an unknown number of rows")
	env.RequireTablesMatch("c", "healthy")
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
}

func TestCorruptFileOfTheRightSizeIsReported(t *testing.T) {
	env := fixture.New(t)
	path := loseTombstones(env)
	content, err := os.ReadFile(env.JoinPath("lost.parquet"))
	require.NoError(t, err)
	clear(content[4:200]) // The footer stays valid.
	require.NoError(t, os.WriteFile(path, content, 0o600))
	requireDamageReported(env)
}

func TestRestoredFileNeedsNoRepair(t *testing.T) {
	env := fixture.New(t)
	path := loseTombstones(env)
	env.StartPipeline().RequireFailure("table_files_missing", path)
	runLostFileRunbook(env, "Restore the file", "/backup/FILE", "lost.parquet", "/data/warehouse/FILE", path)
	findCount := env.CountFindCommands("c")
	env.RunUntilCaughtUp()
	assert.Equal(t, findCount, env.CountFindCommands("c"), "the pipeline takes no snapshot")
	assert.Equal(t, "13", env.QueryValues("SELECT count(_id) FROM "+env.ViewName("c__changes")))
}

// A resync that is killed after its repair leaves the same state as compact --repair.
func TestDeletedDocumentsDoNotReappearBeforeTheSnapshot(t *testing.T) {
	env := fixture.New(t)
	loseTombstones(env)
	env.StartCompact("--repair", env.Namespace("c")).RequireSuccess()
	env.StartCompact().RequireSuccess()
	countStatement := "SELECT count(*) FROM " + env.ViewName("c")
	assert.Equal(t, "7", env.QueryValues(countStatement))
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
	dropCurrentTable(env)
	env.StartCommand("query", "-c", "pipeline.yaml", countStatement).RequireFailure("table_rows_lost", "resync")

	env.RunUntilCaughtUp()
	assert.Equal(t, "7", env.QueryValues(countStatement))
}

func TestResyncRepairsASharedTableOfARunningPipeline(t *testing.T) {
	env := fixture.New(t)
	env.Extent["table"] = env.Namespace("c")
	env.Extent["current_table"] = false
	env.InsertSequence("c", 0, 10)
	env.InsertSequence("other", 10, 10)
	env.RunUntilCaughtUp()
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")
	env.DeleteMany("other", `{"_id": 10}`)
	countStatement := "SELECT count(*) FROM " + env.ViewName("c")
	pipeline.WaitUntil("the delete to be committed", func() (bool, any) {
		count := env.QueryValues(countStatement)
		return count == "19", count
	})
	require.NoError(t, os.Truncate(findExtentPath(env, "c", "delete"), 20))
	assert.Len(t, env.ReadStatus()["damaged_tables"], 1)

	output := env.StartResync(env.Namespace("c")).RequireSuccess()
	assert.Contains(t, output, env.Namespace("other")+" shares a repaired table")
	assert.Equal(t, "19", env.QueryValues(countStatement))
}

func TestDumpRestoresTheRowsOfALostFile(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertSequence("c", 0, 10)
	env.RunMongodump()
	env.LoadDump("dump")
	historyRowCount := env.CountRows("c")
	for _, path := range env.ListExtentFiles() {
		require.NoError(t, os.Remove(path))
	}
	env.StartCommand("doctor", "-c", "dump.yaml").RequireFailure("table_files_missing", "compact --repair")
	env.StartDumpLoad("dump").RequireFailure("table_files_missing", "compact --repair")

	output := runLostFileRunbook(env.Environment, "Load a dump again", "pipeline.yaml", "dump.yaml")
	assert.Contains(t, output, "needs a new snapshot or dump of "+env.Namespace("c"))
	assert.Equal(t, historyRowCount, env.CountRows("c"))
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
}

func TestAcceptedLossMakesTheTableWritable(t *testing.T) {
	env := fixture.New(t)
	loseTombstones(env)
	assert.Contains(t, runLostFileRunbook(env, "Continue without the rows"), "a deleted one can reappear")
	env.InsertSequence("c", 10, 1)
	env.RunUntilCaughtUp()
	assert.Equal(t, "11", env.QueryValues("SELECT count(*) FROM "+env.ViewName("c")))
}

// resetSchema runs resync --reset-schema on the collection c, and returns the name of its archived history.
func resetSchema(env *fixture.Environment, store *warehouse.Warehouse) warehouse.TableName {
	env.StartResync("--reset-schema", env.Namespace("c")).RequireSuccess()
	archives, err := store.ListArchivedTables(env.T.Context(), env.GetTableName("c"))
	require.NoError(env.T, err)
	require.Len(env.T, archives, 1)
	return archives[0].Name
}

// requireOneDamagedTable returns the only element of damaged_tables, and the phase of the collection c.
func requireOneDamagedTable(env *fixture.Environment) (damagedTable fixture.Object, phase any) {
	report := env.ReadStatus()
	require.Len(env.T, report["damaged_tables"], 1)
	return report["damaged_tables"].([]any)[0].(fixture.Object), env.FindCollectionStatus(report, "c")["phase"]
}

func TestDamagedArchivedHistoryIsReported(t *testing.T) {
	const remedy = "compact --accept-row-loss TABLE, or delete it with kyma-connect drop TABLE"
	env := fixture.New(t)
	env.InsertSequence("c", 0, 10)
	env.RunUntilCaughtUp()
	env.DeleteMany("c", `{"_id": {"$lt": 3}}`)
	env.RunUntilCaughtUp()
	store, err := env.OpenWarehouse()
	require.NoError(t, err)
	defer store.Close()
	archiveName := resetSchema(env, store)
	require.NoError(t, os.Remove(findExtentPath(env, archiveName.Table, "delete")))

	damagedTable, phase := requireOneDamagedTable(env)
	assert.Equal(t, archiveName.String(), damagedTable["table"])
	assert.Contains(t, damagedTable["remedy"], remedy)
	assert.NotEqual(t, "errored", phase)
	message := "table " + archiveName.String() + " is damaged: .*" + remedy
	assert.Regexp(t, "warn +archives .*"+message, env.StartDoctor().RequireSuccess())
	assert.Regexp(t, "warn +archives .*"+message,
		env.StartDoctorWith(object{"stdin": object{}}, object{"kyma_extent": env.Extent}).RequireSuccess(),
		"a config that does not determine its tables")
	assert.Regexp(t, "resync does not repair the archived history .*\n.*"+message, env.StartResync().RequireSuccess())
	assert.Contains(t, env.StartCompact("--repair", "--dry-run", archiveName.String()).RequireSuccess(),
		"no snapshot restores an archived history")

	env.RunRunbook(lostFilesPage, "An archived history", "shop.orders_until_20270108t175000z", archiveName.String())
	assert.Empty(t, env.ReadStatus()["damaged_tables"])
	assert.Equal(t, "10", env.QueryValues("SELECT count(*) FROM "+env.ViewName(archiveName.Table)))
}

// A REST catalog lists a table whose metadata file is lost, and responds with 404 to a request that loads it.
func checkUnloadableTablesAreReported(env *fixture.Environment, config warehouse.Config) {
	t := env.T
	gateway := storagetest.StartGateway(t, config.Catalog)
	env.Extent["catalog"] = gateway.URL
	env.InsertSequence("c", 0, 5)
	env.RunUntilCaughtUp()
	env.InsertSequence("no_table", 0, 1)
	startCommand := func(command string, args ...string) *fixture.Process {
		return env.StartCommand(append([]string{command, "-c", "pipeline.yaml"}, args...)...)
	}

	gateway.RejectWithJSON(`^GET .*/tables/c__changes$`, http.StatusNotFound)
	cause := "a metadata file of table " + env.Namespace("c")
	damagedTable, phase := requireOneDamagedTable(env)
	assert.Contains(t, damagedTable["cause"], cause)
	assert.Equal(t, "errored", phase)
	startCommand("doctor").RequireFailure("table_files_missing", cause)
	startCommand("compact", "--repair", env.Namespace("c")).RequireFailure("table_files_missing", cause)

	gateway.RejectWithJSON(`^GET .*/tables/c$`, http.StatusNotFound)
	cause = "a table or a view that the catalog cannot load"
	assert.Contains(t, startCommand("status").RequireSuccess(), cause)
	startCommand("doctor").RequireFailure(cause)

	gateway.AllowAll()
	store, err := config.Create(t.Context())
	require.NoError(t, err)
	defer store.Close()
	archiveName := resetSchema(env, store)
	gateway.RejectWithJSON(`^GET .*/tables/`+archiveName.Table+`__changes$`, http.StatusNotFound)
	damagedTable, _ = requireOneDamagedTable(env)
	assert.Equal(t, archiveName.String(), damagedTable["table"])
	assert.Contains(t, damagedTable["remedy"], "kyma-connect drop TABLE")
	startCommand("drop", archiveName.String()).RequireSuccess()
	assert.Empty(t, env.ReadStatus()["damaged_tables"])
}

func TestRepairOfFormat1Tables(t *testing.T) {
	t.Parallel()
	shopFixture := restoreFormat1(t).selectDatabase(t, "shop")
	carts := shopFixture.loadTable("carts")
	require.NoError(t, carts.RemoveFile(carts.GetMetadataLocation(carts.GetManifestListName())))
	output := shopFixture.StartCommand("compact", "--warehouse", shopFixture.Warehouse, "--repair", "shop.carts").
		RequireSuccess()
	assert.Contains(t, output, "History lost: none.")
	assert.Zero(t, shopFixture.countNewRows("carts"))
	assert.Equal(t, "1", shopFixture.getFormat("carts"))

	orders := shopFixture.loadTable("orders")
	extents, err := orders.ListExtents()
	require.NoError(t, err)
	require.NoError(t, orders.RemoveFile(extents[0].Location))
	config := shopFixture.getConfigPath("stream.yaml")
	assert.Contains(t, shopFixture.StartCommand("resync", "-c", config, "shop.orders").RequireSuccess(),
		"Repaired table shop.orders")
	shopFixture.StartCommand("verify", "-c", config, "shop.orders", "shop.carts").RequireSuccess()
}
