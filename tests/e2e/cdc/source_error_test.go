package cdc

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// requestTimeoutLog is part of the error for a request that exceeds socketTimeoutMS.
const requestTimeoutLog = "timed out"

// failCommands sets the server's failCommand fail point for kyma-connect's connections.
func failCommands(env *fixture.Environment, mode any, data bson.M, commands ...string) {
	env.T.Helper()
	data["failCommands"] = commands
	data["appName"] = "kyma-connect"
	require.NoError(env.T, env.Server.SetFailPoint("failCommand", mode, data))
}

func TestBlackholedServerTimesOutWithinOneMinute(t *testing.T) {
	env := fixture.New(t)
	proxy := connectThroughProxy(env, "")
	address := env.EnableMetrics()
	env.InsertMany("c", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	waitForSourceUp(pipeline, address, 1)

	proxy.isDiscardingAll.Store(true)
	startTime := time.Now()
	env.InsertMany("c", `{"_id": 2}`)
	waitForSourceUp(pipeline, address, 0)
	pipeline.WaitForLog("source_unreachable")
	assert.Less(t, time.Since(startTime), time.Minute)
	env.WaitForPhase(pipeline, "errored")

	proxy.discardEstablished()
	proxy.isDiscardingAll.Store(false)
	env.WaitForTableMatch(pipeline, "c")
	waitForSourceUp(pipeline, address, 1)
	env.WaitForPhase(pipeline, "streaming")
}

// The driver's heartbeat reconnects successfully, so the driver does not interrupt the blackholed stream by itself.
func TestBlackholedConnectionsAreReplaced(t *testing.T) {
	env := fixture.New(t)
	proxy := connectThroughProxy(env, "&socketTimeoutMS=2000")
	env.InsertMany("c", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	proxy.discardEstablished()
	env.InsertMany("c", `{"_id": 2}`)
	pipeline.WaitForLog(requestTimeoutLog + " after 2s (socketTimeoutMS): the server is not executing the request")
	env.WaitForTableMatch(pipeline, "c")
}

func TestServerErrors(t *testing.T) {
	t.Parallel()
	server := fixture.StartReplicaSet(t, "errors")
	newTestEnvironment := func(t *testing.T) *fixture.Environment {
		env := fixture.NewOnServer(t, server)
		env.InsertSequence("c", 0, 3)
		t.Cleanup(func() { require.NoError(t, server.SetFailPoint("failCommand", "off", nil)) })
		return env
	}
	t.Run("slow operation does not time out", func(t *testing.T) {
		env := newTestEnvironment(t)
		env.Input["url"] = env.URL() + "?socketTimeoutMS=1000&retryReads=false"
		failCommands(env, bson.M{"times": 1}, bson.M{"blockConnection": true, "blockTimeMS": 5000}, "aggregate", "find")
		startTime := time.Now()
		query := env.StartLiveQuery("--format", "csv", "SELECT count(*) AS n FROM "+env.FormatLiveCall("c"))
		assert.Equal(t, "n\n3\n", query.RequireSuccess())
		assert.Greater(t, time.Since(startTime), 5*time.Second)
	})
	t.Run("busy pool is not an error", func(t *testing.T) {
		env := newTestEnvironment(t)
		env.Input["pool_size"] = 1
		// Each sample of the replication progress waits 5 s for the connection. If that were an error, the third sample
		// would log it, after at most 18 s.
		failCommands(env, bson.M{"times": 1}, bson.M{"blockConnection": true, "blockTimeMS": 19_000}, "find")
		fixture.AssertNoErrorLogged(t, env.RunUntilCaughtUp())
		env.RequireTablesMatch("c")
	})
	t.Run("command times out", func(t *testing.T) {
		env := newTestEnvironment(t)
		proxy := connectThroughProxy(env, "&socketTimeoutMS=1000&retryReads=false")
		proxy.isDiscardingAggregates.Store(true)
		env.StartLiveQuery("FROM "+env.FormatLiveCall("c")).RequireFailure("source_unreachable", "timed out after 1s")
	})
	t.Run("transient errors are retried", func(t *testing.T) {
		env := newTestEnvironment(t)
		pipeline := env.StartPipeline()
		env.WaitForTableMatch(pipeline, "c")
		for _, errorCode := range []int{50, 175, 237, 11601} {
			failCommands(env, bson.M{"times": 1}, bson.M{"errorCode": errorCode}, "getMore")
			pipeline.WaitForLog(fmt.Sprint("code ", errorCode))
			assert.Contains(t, pipeline.Output(), fixture.SourceErrorLog)
			env.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
			env.WaitForTableMatch(pipeline, "c")
		}
	})
	for errorCode, expected := range map[int][]string{
		464: {"resume_token_invalid", "kyma-connect resync"},
		73:  {"bad_config", "include_databases"},
		2:   {"source_failed", "BadValue", "the server's log"},
	} {
		t.Run(expected[0], func(t *testing.T) {
			env := newTestEnvironment(t)
			env.RunUntilCaughtUp()
			failCommands(env, "alwaysOn", bson.M{"errorCode": errorCode}, "getMore")
			output := env.StartPipeline().RequireFailure(expected...)
			assert.Contains(t, output, "mongo_cdc, database "+env.DatabaseName)
			fixture.AssertNoRetry(t, output)
			assert.Contains(t, env.ReadStatus()["last_error"], expected[0])
		})
	}
}

// The watchdog must be able to list the pipeline's own operations with only the read role.
func TestWatchdogFindsSlowOperationWithReadRole(t *testing.T) {
	t.Parallel()
	server := fixture.StartAuthenticatedReplicaSet(t)
	env := fixture.NewOnServer(t, server)
	env.RunAdminCommand(`{"createUser": "reader", "pwd": "reader", "roles": [{"role": "read", "db": "DB"}]}`)
	env.InsertMany("c", `{"_id": 1}`)
	proxy := startProxy(t, server.Host)
	env.Input["url"] = "mongodb://reader:reader@" + proxy.address + "/" + env.DatabaseName +
		"?authSource=admin&directConnection=true&socketTimeoutMS=2000"
	failCommands(env, bson.M{"times": 1}, bson.M{"blockConnection": true, "blockTimeMS": 6000}, "getMore")
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	env.InsertMany("c", `{"_id": 2}`)
	env.WaitForTableMatch(pipeline, "c")
	assert.NotContains(t, pipeline.Output(), requestTimeoutLog)
	proxy.discardEstablished()
	pipeline.WaitForLog("the server is not executing the request")
}

func TestInvalidDatabaseNameInURLIsRejected(t *testing.T) {
	env := fixture.New(t)
	env.Input["url"] = fixture.SharedServer.URL("shop/")
	env.StartPipeline().RequireFailure("bad_config", `"shop/"`)
}

func TestCheckpointCacheErrorIsNotAttributedToMongoDB(t *testing.T) {
	env := fixture.New(t)
	directory := env.JoinPath("checkpoints")
	env.Overrides["cache_resources"] = fixture.NewFileCache(directory)
	env.InsertMany("c", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	pipeline.WaitForLogCount("no such file or directory. "+fixture.RetryLog, 3)
	assert.NotContains(t, pipeline.Output(), "MongoDB")
	require.NoError(t, os.Mkdir(directory, 0o700))
	env.WaitForTableMatch(pipeline, "c")
}

// The stall also applies to a snapshot and to the position command, whose timeouts expire concurrently.
func TestStatusReportsStalledMajorityCommitPoint(t *testing.T) {
	t.Parallel()
	env := fixture.NewOnServer(t, fixture.StartThreeMemberSet(t, "stalled"))
	snapshotEnv := fixture.NewOnServer(t, env.Server)
	env.InsertMany("c", `{"_id": 1}`)
	snapshotEnv.InsertSequence("c", 0, 3)
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")

	resumeReplication := pauseReplication(t, env.Server.Members[1:]...)
	primaryOnly := options.Collection().SetWriteConcern(writeconcern.W1())
	for _, database := range []*mongo.Database{env.Database(), snapshotEnv.Database()} {
		env.RequireNoError(database.Collection("c", primaryOnly).InsertOne(t.Context(), bson.M{"_id": "uncommitted"}))
	}
	snapshotPipeline := snapshotEnv.StartPipelineUntil("caught_up")
	positionCommand := env.StartCommand("position", env.URL())
	shortTimeoutCommand := env.StartCommand("position", env.URL()+"?socketTimeoutMS=2000")
	pipeline.WaitForLog("majority commit point has stopped")
	env.WaitForStatus(pipeline, "the commit point's error with a lag over 5 s", func(status object) bool {
		lastError, _ := status["last_error"].(string)
		lagSeconds, _ := status["lag_seconds"].(float64)
		hasExpectedError := strings.Contains(lastError, "majority commit point has stopped")
		return status["phase"] == "errored" && hasExpectedError && lagSeconds > 5
	})
	shortTimeoutCommand.RequireFailure("timed out", "majority commit point")
	positionCommand.RequireFailure("majority commit point")
	snapshotPipeline.WaitForLog("waiting for the majority commit point")

	resumeReplication()
	snapshotPipeline.RequireSuccess()
	snapshotEnv.RequireTablesMatch("c")
	env.WaitForTableMatch(pipeline, "c")
	env.WaitForStatus(pipeline, "streaming with a lag under 2 s", func(status object) bool {
		lagSeconds, _ := status["lag_seconds"].(float64)
		return status["phase"] == "streaming" && lagSeconds < 2
	})
}

// waitForSourceUp waits until the gauge kyma_source_up equals expected.
func waitForSourceUp(pipeline *fixture.Process, address fixture.HTTPAddress, expected int) {
	pipeline.T.Helper()
	pattern := regexp.MustCompile(fmt.Sprintf(`\nkyma_source_up\{.*\} %d\n`, expected))
	pipeline.WaitUntil(fmt.Sprint("kyma_source_up to be ", expected), func() (bool, any) {
		_, body := address.SendRequest(http.MethodGet, "/metrics", "")
		return pattern.MatchString(body), body
	})
}
