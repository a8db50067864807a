package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestResyncSingleCollection(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("orders", 0, 3)
	env.InsertSequence("other", 0, 3)
	env.RunUntilCaughtUp()
	env.UpdateMany("orders", `{"n": 1}`, `{"$set": {"n": 10}}`)

	dryRunOutput := env.StartResync(env.Namespace("orders"), "--dry-run").RequireSuccess()
	assert.Contains(t, dryRunOutput, "Would resync "+env.Namespace("orders")+": about 3 documents")
	env.StartResync(env.Namespace("order")).RequireFailure("Did you mean " + env.Namespace("orders") + "?")
	env.RunUntilCaughtUp()
	assert.Equal(t, 5, env.CountRows("orders"), "three snapshot rows, a truncate record and the update")

	env.DeleteMany("orders", `{"n": 2}`)
	env.StartResync(env.Namespace("orders")).RequireSuccess()
	env.RequireTablesMatch("orders", "other")
	assert.Equal(t, 5+1+2+1, env.CountRows("orders"), "the delete, two snapshot rows and a truncate record are added")
	assert.Equal(t, 4, env.CountRows("other"))
	env.RunUntilCaughtUp()
	assert.Equal(t, 9, env.CountRows("orders"), "a resync request is executed once")
}

func TestResyncWithRunningPipeline(t *testing.T) {
	env := fixture.New(t)
	const documentCount = 1000
	env.InsertSequence("c", 0, documentCount)
	env.ThrottleSnapshot()
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")

	resyncCommand := env.StartResync()
	resyncCommand.WaitUntil("the resync to complete", func() (bool, any) {
		env.RequireTablesMatch("c") // The previous rows stay readable during the resync.
		return strings.Contains(resyncCommand.Output(), "Resync completed."), resyncCommand.Output()
	})
	assert.Contains(t, resyncCommand.RequireSuccess(), "The pipeline is running")
	assert.Equal(t, 2*(documentCount+1), env.CountRows("c"))
	env.InsertMany("c", `{"_id": "after"}`)
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
}

func TestResyncRecoversFromInvalidCheckpoint(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(object){
		"different deployment": setDifferentDeployment,
		"future token":         setFutureToken,
		"malformed token":      setMalformedToken,
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			// This setting does not apply to these errors, because they could be caused by a wrong url.
			env.Input["on_position_lost"] = "resync"
			env.InsertSequence("c", 0, 3)
			env.InsertSequence("dropped", 0, 3)
			env.RunUntilCaughtUp()
			env.EditCheckpoint(edit)
			env.DeleteMany("c", `{"n": 1}`)
			env.DropCollection("dropped")
			env.StartPipeline().RequireFailure("kyma-connect resync")
			env.StartResync(env.Namespace("c")).RequireSuccess()
			env.RequireTablesMatch("c", "dropped")
		})
	}
}

func TestResyncRejectsClusterTimeBeforeTableLSN(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	env.EditCheckpoint(func(checkpoint object) {
		setFutureToken(checkpoint)
		checkpoint["written"] = checkpoint["token"]
	})
	env.StartResync().RequireFailure("source_changed", "Correct the server's clock")
}

func TestResumeTokenLostToOplogRollover(t *testing.T) {
	t.Parallel()
	server := fixture.StartSmallOplogReplicaSet(t)
	manualEnv := fixture.NewOnServer(t, server)
	automaticEnv := fixture.NewOnServer(t, server)
	backfillEnv := fixture.NewOnServer(t, server)
	automaticEnv.Input["on_position_lost"] = "resync"
	backfillEnv.Input["snapshot"] = "never"
	backfillEnv.Input["start_at"] = backfillEnv.GetCurrentPosition()
	for _, env := range []*fixture.Environment{manualEnv, automaticEnv} {
		env.InsertSequence("c", 0, 3)
		env.InsertSequence("dropped", 0, 3)
		env.RunUntilCaughtUp()
		env.DropCollection("dropped")
		env.DeleteMany("c", `{"n": 1}`)
	}
	oplog := server.Client.Database("local").Collection("oplog.rs")
	unrelatedEnv := fixture.NewOnServer(t, server)
	fixture.WaitUntil(t, "the oplog to drop the entries of the collection c", func() (bool, any) {
		unrelatedEnv.InsertMany("c", fixture.NewSingleFieldDocument("text", strings.Repeat("x", 200<<10)))
		entryCount, err := oplog.CountDocuments(t.Context(), bson.M{"ns": automaticEnv.Namespace("c")})
		return err == nil && entryCount == 0, fmt.Sprintf("%d entries, error %v", entryCount, err)
	})

	backfillEnv.StartPipeline().RequireFailure("resume_token_invalid")
	manualEnv.StartPipeline().RequireFailure("resume_token_invalid", "kyma-connect resync")
	assert.Contains(t, manualEnv.ReadCollectionStatus()["last_error"], "resume_token_invalid")
	manualEnv.StartResync().RequireSuccess()
	assert.Contains(t, automaticEnv.RunUntilCaughtUp(), "resume_token_invalid")
	for _, env := range []*fixture.Environment{manualEnv, automaticEnv} {
		env.RequireTablesMatch("c", "dropped") // The events of the delete and the drop were lost with the oplog.
		assert.Equal(t, 4+3, env.CountRows("c"))
	}
}
