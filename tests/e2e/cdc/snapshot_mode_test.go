package cdc

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

func TestStartAt(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": "before"}`)
	env.InsertMany("dropped", `{"_id": "before"}`)
	env.Input["start_at"] = env.GetCurrentPosition()
	env.InsertMany("c", `{"_id": "after"}`)
	env.DropCollection("dropped")

	env.StartPipeline().RequireFailure("start_at needs snapshot: never")
	env.Input["snapshot"] = "never"
	for range 2 {
		env.RunUntilCaughtUp()
		assert.Equal(t, "after", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("c__changes")))
		// The truncate record of the drop supersedes the rows of a later backfill.
		assert.Equal(t, "truncate", env.QueryValues("SELECT _kyma_op FROM "+env.ViewName("dropped__changes")))
	}
	env.Input["checkpoint_key"] = "other"
	env.Input["start_at"] = "2099-01-01T00:00:00Z"
	env.StartPipeline().RequireFailure("has not reached")
	env.Input["start_at"] = "yesterday"
	env.StartPipeline().RequireFailure("is not a position")
}

func TestSnapshotOnlyReadsViewsAndTimeSeries(t *testing.T) {
	t.Parallel()
	servers := map[string]*mongod.Server{"replica set": fixture.SharedServer, "standalone": fixture.StartStandalone(t)}
	for name, server := range servers {
		t.Run(name, func(t *testing.T) {
			env := fixture.NewOnServer(t, server)
			env.Input["snapshot"] = "only"
			env.Input["exclude_fields"] = []string{"secret"}
			env.InsertGenerated("c", 0, 6000, func(id int) bson.D {
				return bson.D{{Key: "n", Value: id}, {Key: "tags", Value: bson.A{"a", "b"}}}
			})
			env.CreateView("filtered", "c", `{"$match": {"n": {"$lt": 700}}}`)
			env.CreateView("unwound", "c", `{"$unwind": "$tags"}`)
			env.CreateView("keyless", "c", `{"$project": {"_id": 0, "tags": 1, "secret": "x"}}`)
			env.CreateTimeSeries("series")
			env.InsertMany("series",
				bson.M{"_id": 1, "at": time.Unix(1, 0), "n": 1},
				bson.M{"_id": 1, "at": time.Unix(2, 0), "n": 2},
				bson.M{"at": time.Unix(3, 0), "n": 4})
			summarySQL := fmt.Sprintf(
				"SELECT (SELECT count(*) FROM %s), (SELECT count(*) FROM %s), (SELECT sum(n) FROM %s)",
				env.ViewName("unwound"), env.ViewName("keyless"), env.ViewName("series"))

			for _, documentCount := range []int{6000, 5999} { // The second run replaces the first snapshot.
				env.StartPipeline().RequireSuccess()
				env.RequireTablesMatch("c", "filtered")
				assert.Equal(t, fmt.Sprintf("%d,%d,7", 2*documentCount, documentCount), env.QueryValues(summarySQL))
				env.DeleteMany("c", `{"n": 1}`)
			}
			assert.NotContains(t, env.RunQuery("csv", "FROM "+env.ViewName("keyless")+" LIMIT 1"), "secret")
		})
	}
}

// A fail point simulates a MongoDB-compatible server that reports a supported version but has no change streams.
func TestServerWithoutChangeStreams(t *testing.T) {
	t.Parallel()
	env := fixture.NewOnServer(t, fixture.StartReplicaSet(t, "compatible"))
	env.InsertSequence("c", 0, 6000)
	for name, errorCode := range map[string]int{"CommandNotSupported": 115, "unrecognized pipeline stage": 40324} {
		t.Run(name, func(t *testing.T) {
			env := env.ForSubtest(t)
			failCommands(env, "alwaysOn", bson.M{"errorCode": errorCode}, "aggregate")
			env.StartPipeline().RequireFailure("source_unsupported", "snapshot: only")
		})
	}
	env.Input["snapshot"] = "only"
	env.StartPipeline().RequireSuccess()
	env.RequireTablesMatch("c")
}
