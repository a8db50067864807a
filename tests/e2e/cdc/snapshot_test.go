package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

const cloneAsCappedCommand = `{"cloneCollectionAsCapped": "origin", "toCollection": "c", "size": 100000000}`

func TestCollectionPopulatedWithoutInsertEvents(t *testing.T) {
	t.Parallel()
	commands := []struct {
		name string
		run  func(*fixture.Environment)
	}{
		{"cloneCollectionAsCapped", func(env *fixture.Environment) { env.RunDatabaseCommand(cloneAsCappedCommand) }},
		{"drop, then cloneCollectionAsCapped", func(env *fixture.Environment) {
			env.RunDatabaseCommand(`{"drop": "c"}`)
			env.RunDatabaseCommand(cloneAsCappedCommand)
		}},
		{"rename across databases", func(env *fixture.Environment) {
			outStage := bson.M{"$out": bson.M{"db": env.DatabaseName + "_other", "coll": "c"}}
			env.RequireNoError(env.Collection("origin").Aggregate(env.T.Context(), bson.A{outStage}))
			env.RunAdminCommand(`{"renameCollection": "DB_other.c", "to": "DB.c", "dropTarget": true}`)
		}},
		{"convertToCapped", func(env *fixture.Environment) {
			env.InsertGenerated("c", 100, 100, func(int) bson.D {
				return fixture.NewSingleFieldDocument("text", strings.Repeat("x", 1000))
			})
			env.RunDatabaseCommand(`{"convertToCapped": "c", "size": 4096}`)
		}},
	}
	for _, mode := range []string{"initial", "never"} {
		for _, isRunning := range []bool{true, false} {
			t.Run(fmt.Sprintf("snapshot %s, running %t", mode, isRunning), func(t *testing.T) {
				env := fixture.New(t)
				env.Input["snapshot"] = mode
				env.Input["include_collections"] = []string{env.Namespace("c"), env.Namespace("ready")}
				env.InsertSequence("origin", 0, 3)
				env.RunUntilCaughtUp()
				var pipeline *fixture.Process
				if isRunning {
					pipeline = env.StartPipeline()
					env.InsertMany("ready", `{}`)
					env.WaitForTableMatch(pipeline, "ready")
				}
				for _, command := range commands {
					t.Log(command.name)
					command.run(env)
					if isRunning {
						env.InsertMany("c", `{}`)
						env.WaitForTableMatch(pipeline, "c")
					} else {
						env.RunUntilCaughtUp()
						env.RequireTablesMatch("c")
					}
				}
			})
		}
	}
}

func TestCloneAfterStartAtTriggersSnapshot(t *testing.T) {
	env := fixture.New(t)
	env.Input["snapshot"] = "never"
	env.InsertSequence("origin", 0, 3)
	env.RunDatabaseCommand(`{"cloneCollectionAsCapped": "origin", "toCollection": "earlier", "size": 4096}`)
	env.Input["start_at"] = env.GetCurrentPosition()
	env.RunDatabaseCommand(cloneAsCappedCommand)
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
	assert.Zero(t, env.CountRows("earlier"))
}

// A find on the target collection does not block during the clone, and the cloned documents produce no change events.
func TestSnapshotWaitsForCloneCollectionAsCapped(t *testing.T) {
	t.Parallel()
	env := fixture.NewOnServer(t, fixture.StartReplicaSet(t, "cloning"))
	env.Input["include_collections"] = []string{env.Namespace("c")}
	env.InsertSequence("origin", 0, 1000)
	env.RunUntilCaughtUp()
	const failPoint = "hangAfterCollectionInserts"
	require.NoError(t, env.Server.SetFailPoint(failPoint, "alwaysOn", bson.M{"collectionNS": env.Namespace("c")}))
	cloneResult := make(chan error, 1)
	command := env.ParseDocument(cloneAsCappedCommand)
	go func() { cloneResult <- env.Database().RunCommand(t.Context(), command).Err() }()
	fixture.WaitUntil(t, "the clone to create the collection c", func() (bool, any) {
		names, err := env.Database().ListCollectionNames(t.Context(), bson.M{"name": "c"})
		require.NoError(t, err)
		return len(names) > 0, names
	})

	pipeline := env.StartPipelineUntil("caught_up")
	pipeline.WaitForOperation(env.Server, bson.M{"appName": "kyma-connect", "waitingForLock": true})
	require.NoError(t, env.Server.SetFailPoint(failPoint, "off", nil))
	require.NoError(t, <-cloneResult)
	pipeline.RequireSuccess()
	env.RequireTablesMatch("c")
}

// countCurrentRowsWith returns the number of occurrences of value in the current-state view of a collection.
func countCurrentRowsWith(env *fixture.Environment, collection, value string) int {
	env.T.Helper()
	return strings.Count(env.RunQuery("json", "FROM "+env.ViewName(collection)), value)
}

func TestChangedExcludeFieldsTriggersSnapshot(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"initial", "only"} {
		t.Run(mode, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["snapshot"] = mode
			env.InsertMany("c", `{"_id": 1, "card": "SECRET"}`)
			assert.NotContains(t, env.RunUntilCaughtUp(), "--purge")

			env.Input["exclude_fields"] = []string{"card"}
			output := env.RunUntilCaughtUp()
			assert.Contains(t, output, "erase "+env.Namespace("c")+" --field PATH")
			assert.Contains(t, output, "compact --purge")
			assert.Zero(t, countCurrentRowsWith(env, "c", "SECRET"))
			assert.Equal(t, 2, env.ReadTable("c").CountRows("insert"))
			assert.NotContains(t, env.RunUntilCaughtUp(), "--purge")

			delete(env.Input, "exclude_fields")
			env.RunUntilCaughtUp()
			env.RequireTablesMatch("c")
		})
	}
}

func TestChangedKymaMapSnapshotsMappedCollections(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("users", `{"_id": 1, "card": "SECRET"}`)
	env.InsertMany("orders", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	for _, mask := range []string{"FIRST_MASK", "SECOND_MASK"} {
		env.Processors = nil
		env.AddMapping("users", fmt.Sprintf("root = this\nroot.card = %q", mask))
		assert.Contains(t, env.RunUntilCaughtUp(), "compact --purge")
		assert.Equal(t, 1, countCurrentRowsWith(env, "users", mask))
	}
	env.RunUntilCaughtUp()
	assert.Equal(t, 3, env.ReadTable("users").CountRows("insert"))
	assert.Equal(t, 1, env.ReadTable("orders").CountRows("insert"))
}

// After a crash, the table has rows that are later than the checkpoint, and their replay is discarded as duplicates.
func TestSnapshotSupersedesRowsAfterCheckpoint(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1, "card": "SECRET"}`)
	env.RunUntilCaughtUp()
	position := env.ReadCheckpoint().Token
	env.InsertMany("c", `{"_id": 2, "card": "SECRET"}`)
	env.RunUntilCaughtUp()
	env.SetCheckpointToken(position)

	env.Input["exclude_fields"] = []string{"card"}
	env.StartCommand("resync", "-c", env.WriteConfig("caught_up")).RequireSuccess()
	assert.Zero(t, countCurrentRowsWith(env, "c", "SECRET"))
	assert.Equal(t, 4, env.ReadTable("c").CountRows("insert"), "the resync and the config change share one snapshot")
}

func TestFormat1CheckpointRecordsCurrentTransform(t *testing.T) {
	env := fixture.New(t)
	env.Input["exclude_fields"] = []string{"card"}
	env.InsertMany("c", `{"_id": 1, "card": "SECRET", "email": "SECRET"}`)
	env.RunUntilCaughtUp()
	removeOptionalCheckpointFields(env)
	assert.Contains(t, env.RunUntilCaughtUp(), "does not record")
	assert.Equal(t, 1, env.ReadTable("c").CountRows("insert"))

	env.Input["exclude_fields"] = []string{"card", "email"}
	env.RunUntilCaughtUp()
	assert.Zero(t, countCurrentRowsWith(env, "c", "SECRET"))
}

func TestSnapshotNeverWarnsOfChangedTransformUntilResync(t *testing.T) {
	env := fixture.New(t)
	env.Input["snapshot"] = "never"
	env.InsertMany("c", `{"_id": "before the start"}`)
	env.RunUntilCaughtUp()
	env.InsertMany("c", `{"_id": 1, "card": "SECRET"}`)
	env.RunUntilCaughtUp()

	env.Input["exclude_fields"] = []string{"card"}
	for range 2 {
		assert.Contains(t, env.RunUntilCaughtUp(), "kyma-connect resync "+env.Namespace("c"))
		assert.Equal(t, 1, env.CountRows("c"))
	}
	env.StartResync(env.Namespace("c")).RequireSuccess()
	assert.Zero(t, countCurrentRowsWith(env, "c", "SECRET"))
	assert.NotContains(t, env.RunUntilCaughtUp(), "kyma-connect resync")
}
