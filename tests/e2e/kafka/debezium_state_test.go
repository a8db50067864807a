package kafka

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// newDebeziumEnvironment returns an environment whose consumer has a debezium_mongo processor. If the format of
// env.Input is bson, the kafka input passes on bundles of records. If it is json, the input passes on single records.
func newDebeziumEnvironment(env *fixture.Environment) *fixture.KafkaEnvironment {
	kafka := fixture.NewKafka(env)
	kafka.ConsumerProcessors = []any{object{"debezium_mongo": object{"format": env.Input["format"]}}}
	kafka.KafkaInput["format"] = map[any]string{"json": "json", "bson": "debezium"}[env.Input["format"]]
	return kafka
}

// useSinglePartitionTopic creates a topic with one partition, and makes it the topic of the consumer.
func useSinglePartitionTopic(kafka *fixture.KafkaEnvironment, topic string) {
	kafka.T.Helper()
	kafka.Topic = topic
	kafka.KafkaInput["topics"] = []string{topic}
	require.NoError(kafka.T, kafka.Cluster.CreateTopic(topic, 1, nil))
}

// formatDebeziumRecords returns alternating keys and values for the changes of one document in one transaction. Each
// character of operations is the op of one record. A delete is followed by its tombstone.
func formatDebeziumRecords(
	kafka *fixture.KafkaEnvironment, collection, id, operations string, transactionNumber int,
) (pairs []string) {
	for _, operation := range operations {
		value := object{"op": string(operation), "after": nil, "source": object{
			"connector": "mongodb", "db": kafka.DatabaseName, "collection": collection,
			"lsid": `{"id": 1}`, "txnNumber": transactionNumber, "wallTime": 1767225600000 + 60_000*transactionNumber,
		}}
		if operation != 'd' {
			value["after"] = fmt.Sprintf(`{"_id": %q, "n": %d}`, id, transactionNumber)
		}
		valueJSON, err := json.Marshal(value)
		require.NoError(kafka.T, err)
		key := formatDebeziumKey(fmt.Sprintf("%q", id))
		pairs = append(pairs, key, string(valueJSON))
		if operation == 'd' {
			pairs = append(pairs, key, "")
		}
	}
	return pairs
}

func TestDebeziumFirstTombstoneFindsNonASCIICollection(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := newDebeziumEnvironment(env)
		useSinglePartitionTopic(kafka, "dbz."+env.Namespace("b_cher"))
		kafka.ProduceRecords(formatDebeziumRecords(kafka, "bücher", "a", "c", 1)...)
		kafka.ProduceRecords(formatDebeziumRecords(kafka, "bücher", "b", "c", 2)...)
		kafka.StartConsumer("caught_up").RequireSuccess()

		// This simulates a topic in which compaction has removed the delete record and retained its tombstone.
		kafka.ProduceRecords(formatDebeziumRecords(kafka, "bücher", "a", "d", 3)[2:]...)
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "b", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("bücher")))
		assert.Zero(t, env.CountRows("b_cher"))
	})
}

func TestDebeziumShardKeyChangeRetainsDocument(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := newDebeziumEnvironment(env)
		transactionNumber := 0
		produceChanges := func(id, operations string) {
			transactionNumber++
			kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", id, operations, transactionNumber)...)
		}
		for _, id := range []string{"moved", "deleted", "split"} {
			produceChanges(id, "c")
		}
		produceChanges("new", "c")
		produceChanges("new", "cd")
		kafka.StartConsumer("caught_up").RequireSuccess()

		produceChanges("moved", "cd")
		produceChanges("temporary", "cd")
		produceChanges("deleted", "d")
		produceChanges("split", "c")
		kafka.StartConsumer("caught_up").RequireSuccess()
		// The transaction's delete arrives in the next run.
		kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", "split", "d", transactionNumber)...)
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "moved=6 new=5 split=9", queryCurrentState(kafka))

		rowCount := env.CountRows("c")
		kafka.KafkaInput["consumer_group"] = "another"
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, rowCount, env.CountRows("c"), "a second read of the topic adds no rows")
	})
}

func TestDebeziumDeleteAfterShardKeyChangeIsAppliedAfterRestart(t *testing.T) {
	kafka := newDebeziumEnvironment(fixture.New(t))
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", "retained", "c", 1)...)
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", "deleted", "c", 2)...)
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", "deleted", "cd", 3)...)
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "deleted=3 retained=1", queryCurrentState(kafka))

	kafka.ProduceRecords(formatDebeziumRecords(kafka, "c", "deleted", "d", 3)...)
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "retained=1", queryCurrentState(kafka))
}

func TestDebeziumTombstoneIgnoresUnrelatedCorruptTable(t *testing.T) {
	env := fixture.New(t)
	kafka := newDebeziumEnvironment(env)
	useSinglePartitionTopic(kafka, "dbz."+env.Namespace("order_items"))
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "unrelated", "a", "c", 1)...)
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "order_items", "a", "c", 2)...)
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "order_items", "b", "c", 3)...)
	kafka.StartConsumer("caught_up").RequireSuccess()

	paths := env.GlobWarehouse("*", "unrelated")
	require.Len(t, paths, 1)
	require.NoError(t, os.Rename(paths[0], paths[0]+".backup"))
	kafka.ProduceRecords(formatDebeziumRecords(kafka, "order_items", "a", "d", 4)[2:]...)
	kafka.StartConsumer("caught_up").RequireSuccess()
	require.NoError(t, os.Rename(paths[0]+".backup", paths[0]))
	assert.Equal(t, "b", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("order_items")))
}

func TestDebeziumShardKeyChangeTombstoneIsSkippedAfterRestart(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := newDebeziumEnvironment(env)
		useSinglePartitionTopic(kafka, "single."+env.Namespace("c"))
		// The producer is transactional, so each call of produceChanges also appends a control record.
		producer, err := kgo.NewClient(
			kgo.SeedBrokers(kafka.Cluster.ListenAddrs()...), kgo.TransactionalID(env.DatabaseName))
		require.NoError(t, err)
		t.Cleanup(producer.Close)
		kafka.Client = producer
		produceChanges := func(pairs []string) {
			require.NoError(t, producer.BeginTransaction())
			kafka.ProduceRecords(pairs...)
			require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
		}
		produceChanges(formatDebeziumRecords(kafka, "c", "a", "c", 1))
		produceChanges(formatDebeziumRecords(kafka, "c", "b", "c", 2))
		shardKeyChange := formatDebeziumRecords(kafka, "c", "a", "cd", 3)
		produceChanges(shardKeyChange[:4])
		kafka.StartConsumer("caught_up").RequireSuccess()
		produceChanges(shardKeyChange[4:])
		shardKeyChange = formatDebeziumRecords(kafka, "c", "a", "cd", 4)
		produceChanges(shardKeyChange[:4])
		produceChanges(shardKeyChange[4:])
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "a=4 b=2", queryCurrentState(kafka))

		// If the delete of a shard key change has no tombstone, the next tombstone of another key is still applied.
		produceChanges(formatDebeziumRecords(kafka, "c", "a", "cd", 5)[:4])
		kafka.StartConsumer("caught_up").RequireSuccess()
		produceChanges(formatDebeziumRecords(kafka, "c", "b", "d", 6)[2:])
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "a=5", queryCurrentState(kafka))
	})
}
