package kafka

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// formatDebeziumEnvelope returns a record value with the fields that debezium_mongo reads. All envelopes have the same
// source time, as in a transaction, so only their offsets determine their order.
func formatDebeziumEnvelope(kafka *fixture.KafkaEnvironment, operation string, after any) string {
	valueJSON, err := json.Marshal(object{"op": operation, "before": nil, "after": after, "source": object{
		"connector": "mongodb", "db": kafka.DatabaseName, "collection": "c", "ts_ms": 1767225600000, "ord": 1,
	}})
	require.NoError(kafka.T, err)
	return string(valueJSON)
}

func formatDebeziumKey(id string) string { return fmt.Sprintf(`{"id":%q}`, id) }

func TestDebeziumPreservesPerKeyOrder(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := newDebeziumEnvironment(env)
		kafka.KafkaInput["max_in_flight_bytes"] = "64KiB"
		formatRecord := func(operation string, id, version int) []string {
			document := fmt.Sprintf(`{"_id": {"$numberLong": "%d"},"n": %d}`, id, version)
			return []string{formatDebeziumKey(fmt.Sprint(id)), formatDebeziumEnvelope(kafka, operation, document)}
		}
		var pairs []string
		for id := range 3 {
			pairs = append(pairs, formatRecord("r", id, 0)...)
		}
		for _, firstVersion := range []int{1, 40} { // The connector restarts, and replays from version 40.
			for version := firstVersion; version <= 60; version++ {
				pairs = append(pairs, formatRecord("u", 0, version)...)
			}
		}
		deletedKey := formatDebeziumKey("1")
		pairs = append(pairs, deletedKey, formatDebeziumEnvelope(kafka, "d", nil), deletedKey, "")
		pairs = append(pairs, formatRecord("u", 2, 1)...)
		pairs = append(pairs, formatRecord("r", 2, 2)...) // The connector takes a second snapshot.
		kafka.ProduceRecords(pairs...)
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "0=60 2=2", queryCurrentState(kafka))
		rowCount := env.CountRows("c")
		assert.Equal(t, len(pairs)/2-1, rowCount, "the tombstone adds no row")

		kafka.KafkaInput["consumer_group"] = "another"
		kafka.KafkaInput["format"] = "debezium"
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, rowCount, env.CountRows("c"))

		// After compaction, a lagging consumer reads only the tombstone.
		deletedKey = formatDebeziumKey("2")
		kafka.ProduceRecords(deletedKey, formatDebeziumEnvelope(kafka, "d", nil), deletedKey, "")
		kafka.Cluster.Compact()
		kafka.ConsumerProcessors = []any{
			object{"debezium_mongo": object{"format": env.Input["format"], "form": "envelope"}},
		}
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "0=60", queryCurrentState(kafka))
	})
}

func TestDebeziumArraysAreTyped(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := newDebeziumEnvironment(env)
		kafka.ConsumerProcessors = []any{object{"debezium_mongo": object{"format": env.Input["format"]}}}
		kafka.ProduceRecords(formatDebeziumKey("1"), formatDebeziumEnvelope(kafka, "c", `{"_id": 1, "items": [`+
			`{"qty": {"$numberLong": "3000000001"}, "price": {"$numberDecimal": "0.10"},`+
			`"at": {"$date": 1767225600000}}]}`))
		kafka.StartConsumer("caught_up").RequireSuccess()
		assert.Equal(t, "BIGINT,300000000.1,2026-01-01T00:00:00Z", env.QueryValues(
			`SELECT typeof(i.qty), i.qty * i.price, i."at" FROM `+env.ViewName("c")+", unnest(items) AS t(i)"))
	})
}

func TestDebeziumUpdateWithoutDocumentStopsShippedPipeline(t *testing.T) {
	kafka := fixture.NewKafka(fixture.New(t))
	kafka.Variables = []string{"KAFKA=" + kafka.Cluster.ListenAddrs()[0]}
	kafka.ProduceRecords(
		formatDebeziumKey("1"), formatDebeziumEnvelope(kafka, "c", `{"_id": 1,"n": 1}`),
		formatDebeziumKey("1"), formatDebeziumEnvelope(kafka, "u", nil))
	kafka.StartInRepository("run", "config/debezium.yaml").
		RequireFailure("message_errored", "capture.mode", "change_streams_update_full", `key "1"`, "offset 1")

	kafka.Variables = append(kafka.Variables, "MISSING_DOCUMENT=skip")
	kafka.StartInRepository("run", "config/debezium.yaml").RequireSuccess()
	assert.Equal(t, "1=1", queryCurrentState(kafka))

	// With format: debezium, a message is a bundle of records, which only debezium_mongo can read.
	kafka.KafkaInput["format"] = "debezium"
	kafka.StartConsumer("caught_up").RequireFailure("message_errored", "only debezium_mongo")
	kafka.ConsumerProcessors = []any{object{"mutation": "root.n = 0"}, object{"debezium_mongo": object{}}}
	kafka.StartConsumer("caught_up").RequireFailure("bad_config", "Put debezium_mongo before it")
}

func TestDebeziumTableMigratesToChangeStream(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	kafka.ConsumerProcessors = []any{object{"debezium_mongo": object{}}}
	for _, id := range []string{"1", "2"} {
		record := &kgo.Record{
			Topic:     kafka.Topic,
			Key:       []byte(formatDebeziumKey(id)),
			Value:     []byte(formatDebeziumEnvelope(kafka, "c", `{"_id": `+id+`,"n": 1}`)),
			Timestamp: time.Now().Add(-time.Hour),
		}
		require.NoError(t, kafka.Client.ProduceSync(t.Context(), record).FirstErr())
	}
	kafka.StartConsumer("caught_up").RequireSuccess()
	env.InsertMany("c", `{"_id": 1, "n": 2}`)
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
	assert.Equal(t, 3, env.ReadTable("c").CountRows("insert"))
}

func TestDebeziumErroredRecordsAreRoutedToDeadLetterTopic(t *testing.T) {
	kafka := newDebeziumEnvironment(fixture.New(t))
	kafka.ProduceRecords(
		formatDebeziumKey("1"), formatDebeziumEnvelope(kafka, "c", `{"_id": 1,"n": 1}`),
		formatDebeziumKey("1"), "not JSON")
	kafka.Topic = "errored"
	kafka.KafkaOutput["topic"] = "errored"
	kafka.KafkaOutput["ordered"] = false
	require.NoError(t, kafka.Cluster.CreateTopic(kafka.Topic, 1, nil))
	kafka.Overrides["output"] = object{"fallback": []object{
		{"kyma_extent": kafka.Extent},
		{"kafka": kafka.KafkaOutput, "processors": []object{{"catch": []object{{"mapping": "meta = {}"}}}}},
	}}
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "1=1", queryCurrentState(kafka))
	records := kafka.ReadRecords()
	require.Len(t, records, 1)
	assert.Equal(t, "not JSON", string(records[0].Value))
}
