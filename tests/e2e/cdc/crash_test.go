package cdc

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// killAfterExtents runs the pipeline until it has created extentCount more extent files, and kills it. It also
// kills a blocked pipeline, which has created fewer files if it replayed a batch that the table already has.
func killAfterExtents(env *fixture.Environment, extentCount int) {
	env.T.Helper()
	initialCount := env.CountExtentFiles()
	pipeline := env.StartPipeline()
	pipeline.WaitUntil(fmt.Sprintf("%d new extent files, or a blocked batch", extentCount), func() (bool, any) {
		newCount := env.CountExtentFiles() - initialCount
		return newCount >= extentCount || strings.Contains(pipeline.Output(), fixture.BlockedBatchLog), newCount
	})
	pipeline.Kill()
}

func TestCrashRecoveryWithConcurrentWrites(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		const orderCount = 30_000
		require.NoError(t, shop.Load(t.Context(), env.Collection("orders"), 0, orderCount))
		env.BlockSnapshotAfter(3)
		stopWrites := env.StartOrderWrites(orderCount)
		killAfterExtents(env, 3)
		require.Zero(t, env.ReadTable("orders").CountRows("truncate"), "the first kill must interrupt the snapshot")
		env.Processors = nil
		env.Input["max_in_flight_bytes"] = "4MiB"
		for killIndex := range 12 {
			killAfterExtents(env, 1+killIndex%4)
		}
		stopWrites()
		env.RunUntilCaughtUp()

		env.RequireTablesMatch("orders") // This also fails on a duplicate row.
		table := env.ReadTable("orders")
		assert.Equal(t, 1, table.CountRows("truncate"), "the snapshot is resumed, not restarted")
		assert.Positive(t, table.CountRows("update"))
		assert.Positive(t, table.CountRows("delete"))
	})
}

func TestKilledSnapshotWritesEachDocumentOnce(t *testing.T) {
	env := fixture.New(t)
	generator := oracle.NewGenerator(5)
	documents := []any{
		`{"_id": null}`, `{"_id": {"$minKey": 1}}`, `{"_id": {"$maxKey": 1}}`, `{"_id": true}`,
		`{"_id": -1}`, `{"_id": "-1"}`, `{"_id": "null"}`,
		`{"_id": {"$oid": "6955b9005eed0a11ce000000"}}`, `{"_id": "6955b9005eed0a11ce000000"}`,
	}
	for i := range 30_000 {
		documents = append(documents, fixture.NewSingleFieldDocument("_id", fixture.ToRawValue(generator.ID(i))))
	}
	env.InsertMany("mixed", documents...)
	env.BlockSnapshotAfter(2)
	for range 3 {
		killAfterExtents(env, 2)
	}
	require.Less(t, env.CountRows("mixed"), len(documents))
	env.Processors = nil
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("mixed")
	assert.Equal(t, len(documents), env.ReadTable("mixed").CountRows("insert"))

	env.DeleteMany("mixed", `{"_id": {"$in": [null, -1, {"$oid": "6955b9005eed0a11ce000000"}]}}`)
	env.UpdateMany("mixed", `{"_id": {"$in": [{"$minKey": 1}, {"$maxKey": 1}, "-1"]}}`, `{"$set": {"seen": true}}`)
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("mixed")
}

func TestRestartDoesNotRepeatSnapshot(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.InsertSequence("c", 0, 3)
		pipeline := env.StartPipeline()
		env.WaitForMinRowCount(pipeline, "c", 4)
		require.Positive(t, env.CountFindCommands("c"), "a snapshot executes a find command")
		env.InsertSequence("c", 3, 1)
		env.WaitForTableMatch(pipeline, "c")
		pipeline.Terminate()
		extentCount := env.CountExtentFiles()
		findCount := env.CountFindCommands("c")

		env.RunUntilCaughtUp()
		assert.Equal(t, findCount, env.CountFindCommands("c"))
		assert.Equal(t, 5, env.CountRows("c"))
		assert.Equal(t, extentCount, env.CountExtentFiles())
	})
}

// The worst case after a crash is a checkpoint that is far behind the table.
func TestReplayedChangesAreDeduplicated(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		stateDirectory := env.JoinPath("state")
		require.NoError(t, os.Mkdir(stateDirectory, 0o700))
		env.Overrides["cache_resources"] = fixture.NewFileCache(stateDirectory)
		env.InsertSequence("c", 0, 10)
		env.RunUntilCaughtUp()
		require.NoError(t, os.CopyFS(stateDirectory+".old", os.DirFS(stateDirectory)))
		env.InsertSequence("c", 10, 5000)
		env.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
		env.DeleteMany("c", `{"n": {"$lt": 100}}`)
		env.RunUntilCaughtUp()
		rowCount := env.CountRows("c")

		require.NoError(t, os.RemoveAll(stateDirectory))
		require.NoError(t, os.Rename(stateDirectory+".old", stateDirectory))
		env.InsertMany("c", `{"_id": "new"}`)
		env.RunUntilCaughtUp()
		env.RequireTablesMatch("c")
		assert.Equal(t, rowCount+1, env.CountRows("c"))
	})
}

func TestSIGTERMDuringSnapshot(t *testing.T) {
	env := fixture.New(t)
	require.NoError(t, shop.Load(t.Context(), env.Collection("orders"), 0, 25_000))
	env.ThrottleSnapshot()
	env.Extent["commit_interval"] = "1h" // Only a flush signal from the input can cause a commit.
	pipeline := env.StartPipeline()
	pipeline.WaitForMinCount("extent files", 2, env.CountExtentFiles)
	pipeline.Terminate()
	env.Processors = nil
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("orders")
	assert.Equal(t, 25_001, env.CountRows("orders"))
}

func TestNacksAndReordering(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Input["max_in_flight_bytes"] = "8MiB"
		env.ThreadCount = 8
		env.Processors = []any{
			object{"split": object{"size": 700}},
			fixture.NewFilterProcessor(`@collection == "filtered"`),
		}
		nackModulus := map[any]string{"bson": "4", "json": "2000"}[env.Input["format"]]
		env.Overrides["output"] = object{"broker": object{"pattern": "fan_out_fail_fast", "outputs": []object{
			{"kyma_extent": env.Extent},
			{"switch": object{"cases": []object{
				{"check": "random_int(seed: 7) % " + nackModulus + " == 0", "output": object{"reject": "at random"}},
				{"output": object{"drop": object{}}},
			}}},
		}}}
		env.InsertSequence("c", 0, 20_000)
		env.InsertSequence("filtered", 0, 2000)
		env.RunUntilCaughtUp()
		env.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
		env.RunUntilCaughtUp()
		env.DeleteMany("c", `{"n": {"$mod": [3, 0]}}`)
		env.RunUntilCaughtUp()
		env.RequireTablesMatch("c")
		assert.Equal(t, 20_000+1+20_000+6666, env.CountRows("c"))
		assert.Zero(t, env.CountRows("filtered"))
	})
}

func TestStreamResumesAfterServerCrash(t *testing.T) {
	t.Parallel()
	server := fixture.StartReplicaSet(t, "crashing")
	env := fixture.NewOnServer(t, server)
	env.InsertSequence("c", 0, 100)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")

	server.Kill()
	pipeline.WaitForLog("source_unreachable")
	require.NoError(t, server.Restart())
	env.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
	env.WaitForTableMatch(pipeline, "c")
	assert.Equal(t, 201, env.CountRows("c"))
}

func TestExtentWriteFailureIsRetried(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	restoreWrites := env.FailExtentWrites()
	env.InsertMany("c", `{"_id": "new"}`)

	pipeline := env.StartPipelineUntil("caught_up")
	pipeline.WaitForLog("cannot write an extent")
	restoreWrites()
	pipeline.RequireSuccess()
	env.RequireTablesMatch("c")
}
