//go:build interop

package kafka

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

var withKafkaScript = fixture.GetRepositoryPath("resources/scripts/with-kafka")

// startKafkaJVM starts a main class from Kafka's class path, with a 512 MB heap and without the optimizing compiler.
func startKafkaJVM(t *testing.T, args ...string) *fixture.Process {
	t.Helper()
	flags := []string{
		"java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true",
	}
	return fixture.StartProcess(t, exec.Command(withKafkaScript, append(flags, args...)...))
}

func startKafkaBroker(env *fixture.Environment) (address string) {
	env.T.Helper()
	address = string(fixture.FindFreeAddress(env.T))
	controllerAddress := fixture.FindFreeAddress(env.T)
	config := env.WriteFile("broker.properties", fmt.Sprintf(`
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
num.partitions=3
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608
broker.session.timeout.ms=60000
`, address, controllerAddress, env.JoinPath("broker")))
	const clusterID = "a3ltYS1jb25uZWN0LXRlcw"
	startKafkaJVM(env.T, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", config).
		RequireSuccess()
	broker := startKafkaJVM(env.T, "kafka.Kafka", config)
	probeEnv := fixture.NewKafkaOnBroker(env, address)
	broker.WaitUntil("the broker to accept requests", func() (bool, any) {
		brokers, err := probeEnv.Admin.ListBrokers(env.T.Context())
		return len(brokers) > 0, err
	})
	return address
}

func TestKafkaInterop(t *testing.T) {
	installOutput, err := exec.Command(withKafkaScript, "true").CombinedOutput()
	require.NoError(t, err, "%s", installOutput)
	address := startKafkaBroker(fixture.NewOnServer(t, fixture.SharedServer))
	newEnvironment := func(t *testing.T) *fixture.KafkaEnvironment {
		return fixture.NewKafkaOnBroker(fixture.NewOnServer(t, fixture.SharedServer), address)
	}
	t.Run("round trip", func(t *testing.T) { checkRoundTrip(t, newEnvironment(t)) })
	t.Run("compacted topic", func(t *testing.T) { checkCatchUpOnCompactedTopic(t, newEnvironment(t)) })
	t.Run("debezium", func(t *testing.T) { checkDebeziumConnectors(t, newEnvironment(t), address) })
}

func checkRoundTrip(t *testing.T, kafka *fixture.KafkaEnvironment) {
	kafka.RequireNoError(kafka.Admin.CreateTopic(t.Context(), 3, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0"),
	}, kafka.Topic))
	kafka.InsertSequence("c", 5000, 100)
	kafka.StartPublisher("caught_up").RequireSuccess()
	kafka.DropCollection("c")
	kafka.InsertSequence("c", 0, 2000)
	kafka.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
	kafka.DeleteMany("c", `{"_id": {"$lt": 10}}`)
	kafka.StartPublisher("caught_up").RequireSuccess()

	randomBytes := make([]byte, 16<<20-100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	kafka.InsertSequence("c", 3000, 30)
	kafka.InsertMany("c", bson.D{{Key: "_id", Value: "big"}, {Key: "payload", Value: randomBytes}})
	kafka.StartPublisher("caught_up").RequireFailure("message_too_large", `"pk":"big"`)
	raiseMaxMessageBytes(kafka)
	publisher := kafka.StartPublisher("forever")
	publisher.WaitUntil("a compacted topic that contains the large record", func() (bool, any) {
		records := kafka.ReadRecords()
		hasLargeRecord := slices.ContainsFunc(records, func(record *kgo.Record) bool {
			return len(record.Value) > len(randomBytes)
		})
		observation := fmt.Sprintf("%d records, hasLargeRecord %t", len(records), hasLargeRecord)
		return len(records) < 3000 && hasLargeRecord, observation
	})

	activeConsumer := kafka.StartConsumer("forever")
	killedConsumer := kafka.StartConsumer("forever")
	kafka.WaitForGroupMembers(killedConsumer, 2)
	kafka.UpdateMany("c", `{"_id": {"$lt": 500}}`, `{"$inc": {"n": 1}}`)
	killedConsumer.Kill()
	kafka.WaitForTableMatch(activeConsumer, "c")
	publisher.Terminate()
	activeConsumer.Terminate()
	kafka.StartConsumer("caught_up").RequireSuccess()
	kafka.RequireTablesMatch("c")
}

// checkCatchUpOnCompactedTopic consumes a partition whose first records were removed by compaction. Kafka compacts a
// segment only after a later record has rolled it, so the wait produces records.
func checkCatchUpOnCompactedTopic(t *testing.T, kafka *fixture.KafkaEnvironment) {
	kafka.RequireNoError(kafka.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{
		"cleanup.policy":            new("compact"),
		"segment.ms":                new("100"),
		"delete.retention.ms":       new("0"),
		"min.cleanable.dirty.ratio": new("0"),
	}, kafka.Topic))
	kafka.ProduceRecords("deleted", `{"_id": 2, "n": 2}`, "deleted", "")
	fixture.WaitUntil(t, `the first record to have the key "retained"`, func() (bool, any) {
		kafka.ProduceRecords("retained", `{"_id": 1, "n": 1}`)
		firstKey := string(kafka.ReadRecords()[0].Key)
		return firstKey == "retained", firstKey
	})
	kafka.Extent["table"] = kafka.Namespace("c")
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "1=1", queryCurrentState(kafka))
}

// debeziumDocuments cover every BSON type that the connector preserves, and _id values whose encoding in the record key
// differs from that in the document.
var debeziumDocuments = []any{
	`{"_id": {"$oid": "65a000000000000000000001"}, "long": {"$numberLong": "5"},
		"at": {"$date": {"$numberLong": "-62198755200000"}}, "stamp": {"$timestamp": {"t": 4000000000, "i": 2}}}`,
	`{"_id": {"$numberLong": "7000000000"}, "nan": {"$numberDouble": "NaN"},
		"doubles": [{"$numberDouble": "NaN"}, {"$numberDouble": "-Infinity"}, -0.0, 2e23, 1e-7]}`,
	`{"_id": {"$numberLong": "-1"}, "price": {"$numberDecimal": "1234567890.123456789012345678901234"}, "none": null}`,
	`{"_id": "-1", "text": "größe \u0000 \" \\ 😀",
		"regex": {"$regularExpression": {"pattern": "^a\"b", "options": "i"}}}`,
	`{"_id": {"$date": "2026-01-01T00:00:00.123Z"}, "code": {"$code": "f()"}, "min": {"$minKey": 1},
		"symbol": {"$symbol": "s"}}`,
	`{"_id": {"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04"}},
		"bytes": {"$binary": {"base64": "/w==", "subType": "80"}}}`,
	`{"_id": {"k": {"$numberLong": "1"}, "s": "x"}, "deep": {"a": {"b": [{"c": {}}, []]}}}`,
	`{"_id": {"$numberDecimal": "-2.50"}, "schema": 1, "payload": {"op": "d"}}`,
}

// These are additional properties of the Debezium connectors.
const (
	schemalessProperties = `
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false`
	unwrapProperties = `
transforms=unwrap
transforms.unwrap.type=io.debezium.connector.mongodb.transforms.ExtractNewDocumentState`
	rewriteProperties = unwrapProperties + `
transforms.unwrap.delete.tombstone.handling.mode=rewrite
transforms.unwrap.add.fields=op,db,collection,source.ts_ms`
)

func checkDebeziumConnectors(t *testing.T, kafka *fixture.KafkaEnvironment, address string) {
	random := rand.New(rand.NewPCG(1, 1))
	kafka.InsertGenerated("c", 0, 500, func(int) bson.D {
		return fixture.NewSingleFieldDocument("x", math.Float64frombits(random.Uint64()))
	})
	kafka.InsertMany("c", debeziumDocuments...)
	kafka.InsertMany("flat", `{"_id": 1, "n": 0}`, `{"_id": "1", "n": 0}`,
		`{"_id": 2, "__v": 0, "at": {"$date": "2026-01-01T00:00:00Z"}, "long": {"$numberLong": "5"},
			"nan": {"$numberDouble": "NaN"}, "items": [{"at": {"$date": "2026-01-02T00:00:00Z"}}]}`)

	connectors := []struct{ prefix, collection, settings string }{
		{"schemas", "c", ""},
		{"schemaless", "c", schemalessProperties},
		{"unwrapped", "flat", unwrapProperties},
		{"rewritten", "flat", rewriteProperties},
	}
	// The worker flushes its offsets only at the end of the first run. The second run is killed, so the third replays
	// its changes.
	const workerClass = "org.apache.kafka.connect.cli.ConnectStandalone"
	args := []string{workerClass, kafka.WriteFile("connect.properties", fmt.Sprintf(`
bootstrap.servers=%s
listeners=http://%s
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
offset.storage.file.filename=%s
offset.flush.interval.ms=3600000
offset.flush.timeout.ms=60000
task.shutdown.graceful.timeout.ms=60000
`, address, fixture.FindFreeAddress(t), kafka.JoinPath("offsets")))}
	var waitFuncs []func()
	var connectorEnvs []*fixture.Environment
	for _, connector := range connectors {
		args = append(args, kafka.WriteFile(connector.prefix+".properties", fmt.Sprintf(`
name=%[1]s
topic.prefix=%[1]s
connector.class=io.debezium.connector.mongodb.MongoDbConnector
mongodb.connection.string=mongodb://%[2]s/?replicaSet=shared
collection.include.list=%[3]s.%[4]s
%[5]s
`, connector.prefix, kafka.Server.Host, kafka.DatabaseName, connector.collection, connector.settings)))
		connectorEnv := *kafka.Environment
		connectorEnv.Warehouse = kafka.Warehouse + connector.prefix
		connectorEnv.Variables = []string{
			"KAFKA=" + address, "TOPIC_PREFIX=" + connector.prefix, "GROUP=" + connector.prefix,
			"UNTIL=forever", "MISSING_DOCUMENT=skip",
		}
		if connector.prefix == "schemaless" {
			connectorEnv.Variables = append(connectorEnv.Variables, "FORMAT=json")
		}
		pipeline := connectorEnv.StartInRepository("run", "config/debezium.yaml")
		waitFuncs = append(waitFuncs, func() { connectorEnv.WaitForTableMatch(pipeline, connector.collection) })
		connectorEnvs = append(connectorEnvs, &connectorEnv)
	}
	waitForAllTables := func() {
		for _, wait := range waitFuncs {
			wait()
		}
	}

	connectWorker := startKafkaJVM(t, args...)
	waitForAllTables()
	kafka.InsertMany("c", `{"_id": "streamed"}`)
	kafka.InsertMany("flat", `{"_id": "streamed"}`)
	waitForAllTables()
	require.NoError(t, connectWorker.Cmd.Process.Signal(syscall.SIGTERM))
	connectWorker.WaitForExit()

	kafka.RunTransaction(func(ctx context.Context) (_ any, err error) {
		for version := 0; version < 5 && err == nil; version++ {
			_, err = kafka.Collection("c").ReplaceOne(ctx, bson.M{"_id": 0}, bson.M{"n": version})
		}
		return nil, err
	})
	kafka.UpdateMany("c", `{"_id": {"$gte": 1, "$lt": 100}}`, `{"$set": {"y": 1}}`)
	// Ten of the updated documents are deleted before the connector looks them up.
	kafka.DeleteMany("c", `{"_id": {"$gte": 90, "$lt": 110}}`)
	kafka.DeleteMany("c", `{"x": {"$exists": false}, "_id": {"$ne": 0}}`)
	kafka.InsertMany("c", debeziumDocuments[0], debeziumDocuments[2])
	kafka.UpdateMany("flat", `{"_id": "1"}`, `{"$inc": {"n": 1}}`)
	kafka.DeleteMany("flat", `{"_id": 1}`)
	connectWorker = startKafkaJVM(t, args...)
	waitForAllTables()
	connectWorker.Kill()

	kafka.UpdateMany("c", `{"_id": 1}`, `{"$set": {"y": 2}}`)
	kafka.DeleteMany("flat", `{"_id": "1"}`)
	startKafkaJVM(t, args...)
	waitForAllTables()
	var transactionLSNs []string
	for _, row := range connectorEnvs[0].ReadTable("c").History {
		if row.Key() == "number:0" && row.Text("_kyma_op") == "update" {
			transactionLSNs = append(transactionLSNs, row.Text("_kyma_lsn"))
		}
	}
	assert.Len(t, transactionLSNs, 10, "the transaction and its replay: %s", strings.Join(transactionLSNs, " "))
}
