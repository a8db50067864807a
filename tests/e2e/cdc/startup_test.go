package cdc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestCollectionNamesAreCheckedBeforeAnyRow(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("users", `{"_id": 1}`)
	env.InsertMany("orders", `{"_id": 1}`)
	env.AddMapping("user", "root = this")
	env.StartPipelineUntil("caught_up").RequireFailure("bad_config", env.Namespace("users"))
	env.StartCommand("doctor", "-c", "pipeline.yaml").RequireFailure("bad_config", env.Namespace("users"))
	assert.Zero(t, env.CountRows("users")+env.CountRows("orders"))

	env.Processors = nil
	env.AddMapping("users", "root = this")
	env.RunUntilCaughtUp()
	// The mapping still applies to the backlog of a dropped collection.
	env.DropCollection("users")
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("users", "orders")
}

func TestResyncFailsOnUnreadableStatus(t *testing.T) {
	env := fixture.New(t)
	cacheDirectory := env.JoinPath("cache")
	// A directory at the path of the cache entry makes every read of the entry fail.
	require.NoError(t, os.MkdirAll(filepath.Join(cacheDirectory, "status.default"), 0o700))
	env.Overrides["cache_resources"] = fixture.NewFileCache(cacheDirectory)
	env.InsertSequence("c", 0, 3)
	pipeline := env.StartPipeline()
	pipeline.WaitForLog(fixture.SnapshotCompletedLog)

	env.StartResync().RequireFailure("status.default", "may be running")
	env.InsertMany("c", `{"_id": "after"}`)
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
	assert.Equal(t, 4, env.ReadTable("c").CountRows("insert"))
}

func TestDoctorValidatesCheckpoint(t *testing.T) {
	t.Parallel()
	env := fixture.NewOnServer(t, fixture.StartSmallOplogReplicaSet(t))
	runDoctor := func() *fixture.Process { return env.StartCommand("doctor", "-c", env.WriteConfig("forever")) }
	env.InsertSequence("c", 0, 3)
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")
	runDoctor().RequireSuccess()
	assert.Equal(t, true, env.ReadStatus()["running"])
	env.InsertMany("c", `{"_id": "after doctor"}`)
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()

	position := env.ReadCheckpoint().Token
	unrelatedEnv := fixture.NewOnServer(t, env.Server)
	fixture.WaitUntil(t, "the oplog to start after "+position, func() (bool, any) {
		unrelatedEnv.InsertMany("c", fixture.NewSingleFieldDocument("text", strings.Repeat("x", 200<<10)))
		return isOplogAfter(env, position)
	})
	runDoctor().RequireFailure("resume_token_invalid")
	env.Input["on_position_lost"] = "resync"
	runDoctor().RequireSuccess()
	assert.Equal(t, position, env.ReadCheckpoint().Token)

	env.EditCheckpoint(setMalformedToken)
	runDoctor().RequireFailure("checkpoint_corrupt")
}
