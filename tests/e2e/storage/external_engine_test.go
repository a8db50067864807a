package storage

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	// pipelineconfig.Read parses a config in this process, so the components must be registered.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/kyma-connect/kyma-connect/cache"
	_ "github.com/kyma-connect/kyma-connect/input"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck/tablecheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	_ "github.com/kyma-connect/kyma-connect/output"
	_ "github.com/kyma-connect/kyma-connect/processor"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

const (
	// rowLossLog is part of the warning that a pipeline logs when it takes a snapshot because of lost rows.
	rowLossLog = "rolled back table"
	// externalFilesNote is part of the output of compact if it retains uncommitted files of another engine.
	externalFilesNote = "kept for 3 days"
)

// modifyWithPyIceberg applies operations of tests/pyiceberg/modify_table.py to the table of the collection c.
func modifyWithPyIceberg(env *fixture.Environment, operations ...string) {
	env.T.Helper()
	runPyIceberg(env, "modify_table.py", "c", operations...)
}

// requireTableDiffers requires that the table of the collection c is readable, and differs from the collection.
func requireTableDiffers(env *fixture.Environment) {
	env.T.Helper()
	env.ReadTable("c")
	require.Error(env.T, env.CompareTable("c", env.FindDocuments("c")))
}

// catchUpWithoutSnapshot runs the pipeline, and asserts that it adds no truncate record to the table of c.
func catchUpWithoutSnapshot(env *fixture.Environment) {
	env.T.Helper()
	truncateCount := env.ReadTable("c").CountRows("truncate")
	assert.NotContains(env.T, env.RunUntilCaughtUp(), rowLossLog)
	assert.Equal(env.T, truncateCount, env.ReadTable("c").CountRows("truncate"))
}

// commitSnapshotAndInserts writes a snapshot of 3 documents to the table of c, and then 3 streamed inserts.
func commitSnapshotAndInserts(env *fixture.Environment) {
	env.T.Helper()
	env.Evolve["stability_threshold"] = 1
	for _, firstID := range []int{0, 3} {
		env.InsertSequence("c", firstID, 3)
		env.RunUntilCaughtUp()
	}
}

// checkTables runs the table checks of doctor for the collection c.
func checkTables(env *fixture.Environment) error {
	config, err := pipelineconfig.Read(env.WriteConfig("forever"))
	require.NoError(env.T, err)
	namespaces := []change.Namespace{{Database: env.DatabaseName, Collection: "c"}}
	return tablecheck.CheckForCollections(env.T.Context(), config, namespaces)
}

func listTableFiles(env *fixture.Environment) []string {
	return env.GlobWarehouse(env.DatabaseName, "c", "*", "*")
}

func TestRowLossTriggersSnapshotAtStartup(t *testing.T) {
	t.Parallel()
	operationLists := []string{
		"rollback expire", "delete expire", "remove-watermark rollback", "remove-watermark rollback expire",
	}
	for _, operations := range operationLists {
		t.Run(operations, func(t *testing.T) {
			env := fixture.New(t)
			commitSnapshotAndInserts(env)
			modifyWithPyIceberg(env, strings.Fields(operations)...)
			requireTableDiffers(env)
			env.StartCommand("compact", "-c", "pipeline.yaml").RequireFailure("table_rows_lost")
			require.NoError(t, checkTables(env))

			assert.Contains(t, env.RunUntilCaughtUp(), rowLossLog)
			env.RequireTablesMatch("c")
			rowCount := env.CountRows("c")
			env.RunUntilCaughtUp()
			assert.Equal(t, rowCount, env.CountRows("c"), "the second start takes no snapshot")
		})
	}
}

func TestMetadataRollbackTriggersSnapshotAtStartup(t *testing.T) {
	env := fixture.New(t)
	commitSnapshotAndInserts(env)
	env.ExecuteCatalogSQL("UPDATE iceberg_tables SET metadata_location = previous_metadata_location")
	requireTableDiffers(env)

	assert.Contains(t, env.RunUntilCaughtUp(), rowLossLog)
	env.RequireTablesMatch("c")
	rowCount := env.CountRows("c")
	env.RunUntilCaughtUp()
	assert.Equal(t, rowCount, env.CountRows("c"), "the second start takes no snapshot")
}

// waitForTableMonitor waits until an idle pipeline has checked the table of c, which restores a missing version hint. A
// pipeline that has never found the table complete waits 30 s for a snapshot before it reports a row loss.
func waitForTableMonitor(env *fixture.Environment, pipeline *fixture.Process) {
	env.T.Helper()
	lastWriteLSN := env.GetLatestWriteLSN()
	env.WaitForCheckpoint(pipeline, "the last commit to be acknowledged", func(checkpoint fixture.Checkpoint) bool {
		return checkpoint.Token >= lastWriteLSN
	})
	hintPath := filepath.Join(env.Warehouse, env.DatabaseName, "c", "metadata", warehouse.VersionHintFile)
	require.NoError(env.T, os.Remove(hintPath))
	pipeline.WaitUntil("the version hint to be restored", func() (bool, any) {
		_, err := os.Stat(hintPath)
		return err == nil, err
	})
}

func TestRollbackStopsRunningPipeline(t *testing.T) {
	t.Parallel()
	for _, hasNewChange := range []bool{true, false} {
		t.Run(fmt.Sprint("new change ", hasNewChange), func(t *testing.T) {
			env := fixture.New(t)
			env.InsertSequence("c", 0, 3)
			pipeline := env.StartPipeline()
			env.WaitForTableMatch(pipeline, "c")
			env.InsertSequence("c", 3, 3)
			env.WaitForTableMatch(pipeline, "c")
			if !hasNewChange {
				waitForTableMonitor(env, pipeline)
			}
			modifyWithPyIceberg(env, "rollback")
			if hasNewChange {
				env.InsertMany("c", `{"_id": "later"}`)
			}
			pipeline.RequireFailure("table_rows_lost: kyma_extent", "resync")
			env.StartResync().RequireSuccess()
			env.RequireTablesMatch("c")
		})
	}
}

func TestRowLossStopsPipelineWithSnapshotDisabled(t *testing.T) {
	env := fixture.New(t)
	commitSnapshotAndInserts(env)
	modifyWithPyIceberg(env, "rollback")
	env.Input["snapshot"] = "never"
	require.ErrorContains(t, checkTables(env), "table_rows_lost")
	env.StartPipelineUntil("caught_up").RequireFailure("table_rows_lost")
	env.InsertMany("c", `{"_id": "later"}`)
	env.StartPipelineUntil("caught_up").RequireFailure("table_rows_lost")

	env.StartCommand("compact", "--accept-row-loss").RequireFailure("needs a TABLE")
	env.StartCommand("compact", "-c", "pipeline.yaml", "--accept-row-loss", env.Namespace("c")).RequireSuccess()
	env.RunUntilCaughtUp()
	assert.Equal(t, "4", env.QueryValues("SELECT count(*) FROM "+env.ViewName("c")))
}

func TestDumpReloadRestoresLostRows(t *testing.T) {
	env := fixture.New(t)
	env.Evolve["stability_threshold"] = 1
	env.Extent["table"] = env.Namespace("c")
	path := env.WriteFile(env.DatabaseName+".c.json", `{"_id": 1, "n": 1}`+"\n"+`{"_id": 2, "n": 2}`+"\n")
	env.Overrides["input"] = object{"mongo_dump": object{"paths": []string{path}}}
	env.RunUntilCaughtUp()
	modifyWithPyIceberg(env, "delete")
	require.Equal(t, "1", env.QueryValues("SELECT count(*) FROM "+env.ViewName("c")))
	env.RunUntilCaughtUp()
	assert.Equal(t, "2", env.QueryValues("SELECT count(*) FROM "+env.ViewName("c")))
}

func TestStaleDumpDoesNotResolveRowLoss(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertSequence("c", 0, 3)
	position := env.GetCurrentPosition()
	env.RunMongodump()
	env.DumpInput["as_of"] = position
	env.Input["start_at"] = position
	env.Input["snapshot"] = "never"
	env.LoadDump("dump")
	env.InsertSequence("c", 3, 3)
	env.RunUntilCaughtUp()
	modifyWithPyIceberg(env.Environment, "rollback")

	env.StartDoctorWith(object{"mongo_dump": env.DumpInput}, object{"kyma_extent": env.Extent}).
		RequireFailure("table_rows_lost")
	env.StartDumpLoad("dump").RequireFailure("table_rows_lost")
	env.StartPipelineUntil("caught_up").RequireFailure("table_rows_lost")

	env.InsertMany("other", `{"_id": "advances the cluster time"}`)
	env.DumpInput["as_of"] = env.GetCurrentPosition()
	env.RunMongodump("--out=later", "--collection=c")
	env.LoadDump("later")
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
}

// listFilesAddedBy returns the table files that an operation of modifyWithPyIceberg adds.
func listFilesAddedBy(env *fixture.Environment, operation string) []string {
	existingPaths := listTableFiles(env)
	modifyWithPyIceberg(env, operation)
	return slices.DeleteFunc(listTableFiles(env), func(path string) bool {
		return slices.Contains(existingPaths, path)
	})
}

func TestPurgeDeletesRolledBackExternalFiles(t *testing.T) {
	env := fixture.New(t)
	env.Evolve["stability_threshold"] = 1
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	rolledBackPaths := listFilesAddedBy(env, "overwrite")
	modifyWithPyIceberg(env, "undo")
	env.DeleteMany("c", `{"n": 2}`)
	catchUpWithoutSnapshot(env)

	output := env.StartCommand("compact", "--purge", "-c", "pipeline.yaml").RequireSuccess()
	assert.NotContains(t, output, externalFilesNote)
	for _, path := range rolledBackPaths {
		assert.NoFileExists(t, path)
	}
	env.RequireTablesMatch("c")
	env.StartCommand("compact", "-c", "pipeline.yaml").RequireSuccess()
	assert.NotContains(t, strings.Join(listTableFiles(env), " "), "/expired-")
}

func TestPurgeRetainsOnlyUncommittedExternalFiles(t *testing.T) {
	env := fixture.New(t)
	commitSnapshotAndInserts(env)
	extentPath := env.GlobWarehouse(env.DatabaseName, "c", "data", "*.parquet")[0]
	content, err := os.ReadFile(extentPath)
	require.NoError(t, err)
	rewrittenPaths := listFilesAddedBy(env, "overwrite")
	env.DeleteMany("c", `{"n": 5}`)
	catchUpWithoutSnapshot(env) // A rewrite does not lose rows.
	stagedPaths := listFilesAddedBy(env, "stage")
	require.Len(t, stagedPaths, 3, "a data file, a manifest and a manifest list")

	writeOrphan := func(name string, content []byte) string {
		path := filepath.Join(filepath.Dir(extentPath), name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	const uuidPrefix = "01900000-0000-7000-8000-00000000000"
	foreignContent := bytes.ReplaceAll(content, []byte("kyma-connect"), []byte("other-engine"))
	stagedPaths = append(stagedPaths, writeOrphan(uuidPrefix+"1.parquet", foreignContent))
	stagedPaths = append(stagedPaths, writeOrphan(uuidPrefix+"5.parquet", content[:len(content)/2]))
	erasedPaths := slices.Concat(rewrittenPaths, []string{
		extentPath,
		writeOrphan("kyma-"+uuidPrefix+"2.parquet", content),
		writeOrphan(uuidPrefix+"3.parquet", content),
		writeOrphan("kyma-"+uuidPrefix+"4.parquet", content[:len(content)/2]),
	})

	output := env.StartCommand("compact", "--purge", "-c", "pipeline.yaml").RequireSuccess()
	assert.Contains(t, output, "Warehouse: "+env.Warehouse+"\n")
	assert.Contains(t, output, externalFilesNote+": 5")
	assert.Subset(t, listTableFiles(env), stagedPaths)
	for _, path := range erasedPaths {
		assert.NoFileExists(t, path)
	}
	env.RequireTablesMatch("c")

	for _, path := range stagedPaths {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-73*time.Hour)))
	}
	env.StartCommand("compact", "--purge", "-c", "pipeline.yaml").RequireSuccess()
	for _, path := range stagedPaths {
		assert.NoFileExists(t, path)
	}
}

func TestUnsupportedIcebergVersionStopsPipeline(t *testing.T) {
	env := fixture.New(t)
	commitSnapshotAndInserts(env)
	latestPath := slices.Max(env.GlobWarehouse(env.DatabaseName, "c", "metadata", "*.metadata.json"))
	content, err := os.ReadFile(latestPath)
	require.NoError(t, err)
	for _, version := range []string{"4", "99"} {
		t.Run("format-version "+version, func(t *testing.T) {
			env := env.ForSubtest(t)
			fields := `"next-row-id":0,"format-version":` + version
			upgradedMetadata := strings.Replace(string(content), `"format-version":2`, fields, 1)
			require.NoError(t, os.WriteFile(latestPath, []byte(upgradedMetadata), 0o600))
			env.StartPipeline().RequireFailure("table_incompatible: kyma_extent", "cannot downgrade")
			require.ErrorContains(t, checkTables(env), "cannot downgrade")
		})
	}
	env.Extent["table"] = env.Namespace("replacement")
	env.StartCommand("resync", "-c", env.WriteConfig("forever")).RequireSuccess()
	assert.Equal(t, "6", env.QueryValues("SELECT count(*) FROM "+env.ViewName("replacement")))
}

func TestDeletedTableDirectoryErrorHasValidRemedy(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	env.WaitForSnapshotCheckpointed(pipeline)
	directory := filepath.Join(env.Warehouse, env.DatabaseName, "c")
	require.NoError(t, os.Rename(directory, env.JoinPath("deleted")))
	env.InsertMany("c", `{"_id": "later"}`)
	output := pipeline.RequireFailure("table_files_missing: kyma_extent", repairRemedy)
	// The error must not be treated as a transient write failure, such as a full disk.
	fixture.AssertNoRetry(t, output)
	assert.NotContains(t, output, "disk space")
	env.StartPipeline().RequireFailure("table_files_missing: kyma_extent", repairRemedy)
	require.ErrorContains(t, checkTables(env), "table_files_missing")

	env.StartResync().RequireSuccess()
	env.RequireTablesMatch("c")
}

func TestTableCheckDetectsCommitErrors(t *testing.T) {
	env := fixture.New(t)
	require.NoError(t, checkTables(env))
	assert.NoDirExists(t, env.Warehouse)
	env.InsertMany("c", `{"_id": 1, "a": {"b": 1}}`)
	env.RunUntilCaughtUp()
	require.NoError(t, checkTables(env))

	env.Flatten["flatten_depth"] = 1
	require.ErrorContains(t, checkTables(env), "was written with kyma_flatten")
	config, err := pipelineconfig.Read(env.WriteConfig("forever"))
	require.NoError(t, err)
	err = tablecheck.CheckForUnknownCollections(t.Context(), config)
	require.ErrorContains(t, err, "was written with kyma_flatten")
	delete(env.Flatten, "flatten_depth")

	originalWarehouse := env.Warehouse
	env.SetWarehouse(env.JoinPath("copy"))
	require.NoError(t, os.CopyFS(env.Warehouse, os.DirFS(originalWarehouse)))
	require.ErrorContains(t, checkTables(env), "kyma-connect relocate")
	require.NoError(t, os.RemoveAll(originalWarehouse))
	require.ErrorContains(t, checkTables(env), "kyma-connect relocate")
}
