package storage

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// findFileTypesContaining returns the extension of each warehouse file that oracle.FindFiles finds.
func findFileTypesContaining(env *fixture.Environment, substring string) (extensions []string) {
	env.T.Helper()
	paths, err := oracle.FindFiles(env.Warehouse, substring)
	require.NoError(env.T, err)
	for _, path := range paths {
		extensions = append(extensions, filepath.Ext(path))
	}
	return extensions
}

// erasedValues are short and sort last, so the upper bounds in the manifests contain them untruncated.
var erasedValues = []string{"zz-overwritten", "zz-deleted", "zz-truncated", "zz-in-an-array", "zz-the-key"}

// writeSecrets writes each of erasedValues, and then removes it from the current state. It calls waitForPipeline after
// each step.
func writeSecrets(env *fixture.Environment, waitForPipeline func()) {
	env.InsertMany("c", `{"_id": "v", "a": "zz-truncated"}`)
	waitForPipeline()
	env.DropCollection("c")
	env.InsertMany("c", `{"_id": "kept", "a": "zz-overwritten"}`, `{"_id": "other", "a": "stays"}`)
	waitForPipeline()
	env.InsertMany("c", `{"_id": "zz-the-key", "a": "zz-deleted", "list": ["zz-in-an-array"]}`)
	waitForPipeline()
	env.UpdateMany("c", `{"_id": "kept"}`, `{"$set": {"a": "masked"}}`)
	env.DeleteMany("c", `{"_id": "zz-the-key"}`)
	waitForPipeline()
}

func TestPurgeErasesValuesFromAllFiles(t *testing.T) {
	env := fixture.New(t)
	startPosition := strings.TrimSpace(env.StartCommand("position", "-c", env.WriteSourceConfig()).RequireSuccess())
	writeSecrets(env, func() { env.RunUntilCaughtUp() })
	// The checkpoint's resume token contains the key of the last event until there is a later event.
	env.InsertMany("c", `{"_id": "later"}`)
	env.RunUntilCaughtUp()
	rowCount := env.CountRows("c")
	// The files of a dropped current-state table must be erased too.
	env.ExecuteCatalogSQL("DELETE FROM iceberg_tables WHERE table_name = 'c'")
	compactOutput := env.StartCompact().RequireSuccess()
	assert.Contains(t, compactOutput, "-> 3;", "snapshot, truncate record and stream extents")
	assert.Contains(t, compactOutput, "Current state: built from the history")
	// The drop supersedes the first snapshot and the snapshot of the new collection UUID, with their truncate records.
	dryRunOutput := env.StartCompact("--purge", "--dry-run").RequireSuccess()
	assert.Contains(t, dryRunOutput, "rows to purge: 8 (2 superseded or deleted, 5 truncated, 1 tombstones)")
	require.Equal(t, rowCount, env.CountRows("c"))
	// The search must find the values before the purge.
	require.Subset(t, findFileTypesContaining(env, "zz-deleted"), []string{".parquet", ".avro"})
	require.Contains(t, findFileTypesContaining(env, "zz-the-key"), ".json")

	assert.Contains(t, env.StartCompact(env.Namespace("c"), "--purge").RequireSuccess(), "rows purged: 8")
	requireErased := func() {
		t.Helper()
		for _, secret := range append([]string{oracle.UnreadableSentinel}, erasedValues...) {
			require.Empty(t, findFileTypesContaining(env, secret), secret)
		}
		env.RequireTablesMatch("c")
		require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
		require.Equal(t, 4, env.CountRows("c"), "three documents and a truncate record")
	}
	requireErased()
	env.RequireViewMatches("c")

	// A replay of the stream from before the first write must not restore the values.
	env.Input["checkpoint_key"] = "replay"
	env.Input["start_at"] = startPosition
	env.Input["snapshot"] = "never"
	env.RunUntilCaughtUp()
	requireErased()
}

func TestHistoryRetention(t *testing.T) {
	env := fixture.New(t)
	env.Extent["history_retention"] = "1s"
	// A pipeline that starts before its first collection exists logs a warning.
	require.NoError(t, env.Database().CreateCollection(t.Context(), "c"))
	pipeline := env.StartPipeline()
	writeSecrets(env, func() {
		env.WaitForTableMatch(pipeline, "c")
		env.WaitForCurrentTableMatch(pipeline, "c")
	})
	// The last value is a key. The metadata log retains it as part of an LSN.
	for _, secret := range erasedValues[:4] {
		pipeline.WaitUntil("no file to contain "+secret, func() (bool, any) {
			extensions := findFileTypesContaining(env, secret)
			return len(extensions) == 0, extensions
		})
	}
	pipeline.Terminate()
	fixture.AssertOnlyWarnings(t, pipeline.Output())
	env.RequireTablesMatch("c")
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
}

func TestKilledCompactionWithConcurrentPipeline(t *testing.T) {
	env := fixture.New(t)
	env.Extent["commit_interval"] = "1ms"
	env.Extent["iceberg_version"] = 3
	env.InsertSequence("c", 0, 20)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	store, err := warehouse.Open(env.Warehouse)
	require.NoError(t, err)
	defer store.Close()
	// compact holds the lease of the table while it modifies the table.
	isLeased := func() bool {
		_, found, err := store.StateStore().Get(t.Context(), "upkeep.hold."+env.Namespace("c"))
		require.NoError(t, err)
		return found
	}
	argsByRound := [][]string{{"--grace", "0"}, {"--purge"}, {"--purge"}, {"--grace", "0"}, {"--purge"}, {}}
	for round, args := range argsByRound {
		startTime := time.Now()
		compaction := env.StartCompact(args...)
		shouldKill := round%3 == 1
		isRunning := true
		for i := 0; isRunning; i++ {
			id := (round*7 + i) % 25
			env.DeleteMany("c", fmt.Sprintf(`{"_id": %d}`, id))
			if i%3 > 0 {
				env.InsertMany("c", bson.D{{Key: "_id", Value: id}, {Key: fmt.Sprint("f", round), Value: i}})
			}
			// compact fails after 50 conflicts of one commit. The interval between writes exceeds the duration of an
			// attempt before that, at any speed of the machine.
			select {
			case <-compaction.Exited:
				isRunning = false
				compaction.RequireSuccess()
			case <-time.After(time.Since(startTime) / 20):
				if shouldKill && isLeased() {
					isRunning = false
					compaction.Kill()
				}
			}
		}
		if round == 3 {
			pipeline.Kill()
			pipeline = env.StartPipeline()
		}
	}
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
	env.StartCompact("--purge").RequireSuccess()
	env.RequireTablesMatch("c")
	require.NoError(t, env.CompareCurrentTable("c", env.FindDocuments("c")))
	assert.Len(t, env.GlobWarehouse(env.DatabaseName, "c", "*", "*.parquet"), env.ReadTable("c").ExtentCount,
		"no orphan file remains in the history")
	assert.Len(t, env.GlobWarehouse(env.DatabaseName, "current.c", "data", "*"),
		len(env.ReadCurrentTable("c").DataFiles), "no orphan or delete file remains in the current-state table")
}

func TestCompactRejectsInvalidArguments(t *testing.T) {
	env := fixture.New(t)
	env.StartCompact().RequireFailure("run a pipeline first")
	assert.NoDirExists(t, env.Warehouse)
	env.InsertMany("c", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	env.StartCompact("--purge", env.Namespace("c"), env.Namespace("missing")).
		RequireFailure("has no table " + env.Namespace("missing"))
	env.StartCompact("--keep", "30d").RequireFailure("--keep needs --purge")
	env.StartCompact("--purge", "--keep", "30").RequireFailure("is not a duration")
	env.Extent["history_retention"] = "a month"
	env.StartPipelineUntil("caught_up").RequireFailure("history_retention", "is not a duration")
}
