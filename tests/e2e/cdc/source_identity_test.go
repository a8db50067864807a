package cdc

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

// tokenSuffixUpperBound sorts after every hex digit. An LSN with this suffix is greater than every resume token that
// has the same cluster time.
const tokenSuffixUpperBound = "G"

// removeOptionalCheckpointFields reduces every checkpoint to the fields that the first release of format 1 wrote.
func removeOptionalCheckpointFields(env *fixture.Environment) {
	env.T.Helper()
	store, err := warehouse.Create(env.Warehouse)
	require.NoError(env.T, err)
	defer store.Close()
	entries, err := store.StateStore().List(env.T.Context(), "mongo_cdc.")
	require.NoError(env.T, err)
	require.NotEmpty(env.T, entries)
	for key, encoded := range entries {
		var checkpoint map[string]json.RawMessage
		require.NoError(env.T, json.Unmarshal(encoded, &checkpoint))
		for _, name := range []string{"fingerprint", "database_uuids", "transforms", "outdated"} {
			delete(checkpoint, name)
		}
		encoded, err = json.Marshal(checkpoint)
		require.NoError(env.T, err)
		env.RequireNoError(store.StateStore().Put(env.T.Context(), key, encoded, nil, true))
	}
}

func switchServer(env *fixture.Environment, server *mongod.Server) {
	env.Server = server
	env.Input["url"] = env.URL()
}

// insertPastPosition inserts into the collection c until the cluster time is later than position. The pipeline then
// cannot detect a different server from its cluster time alone.
func insertPastPosition(env *fixture.Environment, position string) {
	env.T.Helper()
	fixture.WaitUntil(env.T, "a write after "+position, func() (bool, any) {
		env.InsertMany("c", `{}`)
		writeLSN := env.GetLatestWriteLSN()
		return writeLSN > position+tokenSuffixUpperBound, writeLSN
	})
}

// requireSourceChanged asserts that run and doctor fail, and that the table of the collection c does not change.
func requireSourceChanged(env *fixture.Environment) {
	env.T.Helper()
	rowCount := env.CountRows("c")
	env.StartPipelineUntil("caught_up").RequireFailure("source_changed", "kyma-connect resync")
	env.StartCommand("doctor", "-c", "pipeline.yaml").RequireFailure("source_changed")
	require.Equal(env.T, rowCount, env.CountRows("c"))
}

func TestOtherReplicaSetWithSameNameIsRejected(t *testing.T) {
	t.Parallel()
	otherServer := fixture.StartReplicaSet(t, "shared")
	for name, testCase := range map[string]struct {
		firstMode, secondMode string
		isFormat1             bool
	}{
		"stream":                      {"initial", "initial", false},
		"stream, format 1":            {"initial", "initial", true},
		"snapshot only":               {"only", "only", false},
		"snapshot only, format 1":     {"only", "only", true},
		"stream, then snapshot only":  {"initial", "only", false},
		"snapshot only, then streams": {"only", "initial", true},
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["snapshot"] = testCase.firstMode
			env.Input["on_position_lost"] = "resync"
			env.InsertSequence("c", 0, 1000)
			env.RunUntilCaughtUp()
			if testCase.isFormat1 {
				removeOptionalCheckpointFields(env)
			}
			position := env.GetLatestWriteLSN()

			switchServer(env, otherServer)
			env.Input["snapshot"] = testCase.secondMode
			insertPastPosition(env, position)
			requireSourceChanged(env)

			env.StartResync().RequireSuccess()
			env.RequireTablesMatch("c")
			env.RunUntilCaughtUp()

			// A completed resync does not authorize a second change of server.
			switchServer(env, fixture.SharedServer)
			env.Input["snapshot"] = testCase.firstMode
			requireSourceChanged(env)
		})
	}

	t.Run("database without a checkpoint", func(t *testing.T) {
		env := fixture.New(t)
		prefix := env.DatabaseName + "_"
		env.Input["include_databases"] = []string{prefix + "*"}
		env.DatabaseName = prefix + "old"
		env.InsertSequence("c", 0, 3)
		env.RunUntilCaughtUp()
		switchServer(env, otherServer)
		env.DatabaseName = prefix + "new"
		insertPastPosition(env, env.GetLatestWriteLSN())
		requireSourceChanged(env)
		env.DatabaseName = prefix + "old"
		assert.Equal(t, 4, env.CountRows("c"))
	})

	t.Run("server replaced behind the address of a running pipeline", func(t *testing.T) {
		env := fixture.New(t)
		proxy := connectThroughProxy(env, "")
		env.InsertSequence("c", 0, 3)
		documents := env.FindDocuments("c")
		pipeline := env.StartPipeline()
		pipeline.WaitForLog(fixture.SnapshotCompletedLog)
		position := env.GetLatestWriteLSN()
		env.Server = otherServer
		insertPastPosition(env, position)
		proxy.switchTarget(otherServer.Host)
		env.InsertMany("c", `{"_id": "on the other server"}`)
		pipeline.RequireFailure("source_changed")
		require.NoError(t, env.CompareTable("c", documents))
	})
}

// Each case replaces every collection UUID, and changes the host name, while the pipeline is stopped.
func TestSameReplicaSetIsAcceptedWithNewUUIDs(t *testing.T) {
	t.Parallel()
	for name, replaceCollection := range map[string]func(*fixture.Environment){
		"drop":         func(env *fixture.Environment) { env.DropCollection("c") },
		"dropDatabase": func(env *fixture.Environment) { require.NoError(env.T, env.Database().Drop(env.T.Context())) },
		"$out": func(env *fixture.Environment) {
			env.RequireNoError(env.Collection("c").Aggregate(env.T.Context(), bson.A{bson.M{"$out": "c"}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			localhostURL := strings.Replace(env.URL(), "127.0.0.1", "localhost", 1) + "?directConnection=true"
			replaceAndCatchUp := func(url string) {
				replaceCollection(env)
				env.InsertMany("c", `{}`)
				env.Input["url"] = url
				env.RunUntilCaughtUp()
				env.RequireTablesMatch("c")
			}
			env.InsertSequence("c", 0, 3)
			env.RunUntilCaughtUp()
			removeOptionalCheckpointFields(env)
			replaceAndCatchUp(localhostURL)
			replaceAndCatchUp(env.URL())
			env.Input["snapshot"] = "only"
			replaceAndCatchUp(localhostURL)
		})
	}
}

func TestStandaloneServerIdentity(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"no authentication": nil, "read role": {"--auth"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			originalServer := fixture.StartStandalone(t, args...)
			otherServer := fixture.StartStandalone(t, args...)
			env := fixture.NewOnServer(t, originalServer)
			env.Input["snapshot"] = "only"
			useServer := func(server *mongod.Server) {
				switchServer(env, server)
				if args != nil {
					env.Input["url"] = "mongodb://reader:reader@" + server.Host + "/" + env.DatabaseName +
						"?authSource=admin"
					require.NoError(t, server.LogIn("root", "root"))
				}
			}
			for _, server := range []*mongod.Server{originalServer, otherServer} {
				env.Server = server
				require.NoError(t, server.CreateRootUserAndLogIn())
				env.RunAdminCommand(`{"createUser": "reader", "pwd": "reader",
					"roles": [{"role": "read", "db": "DB"}]}`)
			}
			useServer(originalServer)
			env.InsertSequence("c", 0, 5)
			env.RunUntilCaughtUp()

			useServer(otherServer)
			requireSourceChanged(env)

			useServer(originalServer)
			env.RunAdminCommand(`{"fsync": 1}`)
			originalServer.Kill()
			require.NoError(t, originalServer.Restart())
			useServer(originalServer)
			require.NoError(t, env.Database().Drop(t.Context()))
			env.InsertMany("c", `{"_id": "after a restart and dropDatabase"}`)
			env.RunUntilCaughtUp()
			env.RequireTablesMatch("c")

			useServer(otherServer)
			env.InsertMany("c", `{"_id": "moved"}`)
			env.StartCommand("resync", "-c", env.WriteConfig("caught_up")).RequireSuccess()
			env.RequireTablesMatch("c")
		})
	}
}

func TestStandaloneServerRestartedAsReplicaSetIsAccepted(t *testing.T) {
	t.Parallel()
	server := fixture.StartStandalone(t)
	env := fixture.NewOnServer(t, server)
	env.Input["snapshot"] = "only"
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	env.RunAdminCommand(`{"fsync": 1}`)
	server.Kill()

	_, port, err := net.SplitHostPort(server.Host)
	require.NoError(t, err)
	member := fixture.StartProcess(t, exec.Command("mongod", "--replSet", "converted", "--dbpath", server.Directory(),
		"--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket"))
	member.WaitForLog("Waiting for connections")
	server.Client, err = mongo.Connect(options.Client().SetHosts([]string{server.Host}).SetDirect(true))
	require.NoError(t, err)
	env.RunAdminCommand(`{"replSetInitiate":
		{"_id": "converted", "members": [{"_id": 0, "host": "` + server.Host + `"}]}}`)
	member.WaitForLog("database writes are now permitted")

	env.DeleteMany("c", `{"n": 1}`)
	env.Input["snapshot"] = "initial"
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
}

func TestShardedClusterIdentity(t *testing.T) {
	t.Parallel()
	cluster := fixture.StartServer(t, mongod.StartShardedCluster)
	env := fixture.NewOnServer(t, cluster)
	env.RunAdminCommand(`{"enableSharding": "DB", "primaryShard": "shard0"}`)
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()

	t.Log("the last event is several seconds older than the checkpoint")
	env.InsertMany("c", `{"_id": "streamed"}`)
	for range 3 {
		env.RunUntilCaughtUp()
	}

	t.Log("movePrimary replaces every UUID without an event")
	removeOptionalCheckpointFields(env)
	for _, shard := range []string{"shard1", "shard0"} {
		env.RunAdminCommand(`{"movePrimary": "DB", "to": "` + shard + `"}`)
		env.RunUntilCaughtUp()
		env.RequireTablesMatch("c")
	}

	t.Log("dropDatabase invalidates the stream")
	pipeline := env.StartPipeline()
	require.NoError(t, env.Database().Drop(t.Context()))
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
	env.RunAdminCommand(`{"enableSharding": "DB", "primaryShard": "shard0"}`)
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")

	t.Log("a different cluster is rejected")
	otherServer := fixture.StartServer(t, mongod.StartShardedCluster)
	switchServer(env, otherServer)
	insertPastPosition(env, env.ReadCheckpoint().Token)
	requireSourceChanged(env)
	otherServer.Stop()
	switchServer(env, cluster)

	t.Log("a shard is restored from a file system backup")
	shard := cluster.Members[1]
	backupDirectory := env.JoinPath("backup")
	shard.Kill()
	require.NoError(t, os.CopyFS(backupDirectory, os.DirFS(shard.Directory())))
	require.NoError(t, shard.Restart())
	env.InsertMany("c", `{"_id": "not in the backup"}`)
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
	shard.Kill()
	require.NoError(t, os.RemoveAll(shard.Directory()))
	require.NoError(t, os.CopyFS(shard.Directory(), os.DirFS(backupDirectory)))
	require.NoError(t, shard.Restart())
	insertPastPosition(env, env.ReadCheckpoint().Token)
	env.StartPipelineUntil("caught_up").RequireFailure("source_changed", "lacks a write")
	env.StartResync().RequireSuccess()
	env.RequireTablesMatch("c")
}
