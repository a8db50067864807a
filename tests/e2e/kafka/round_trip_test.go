package kafka

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func getHeader(record *kgo.Record, name string) string {
	for _, header := range record.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// raiseMaxMessageBytes lets the topic accept the record of a 16 MiB document.
func raiseMaxMessageBytes(kafka *fixture.KafkaEnvironment) {
	kafka.T.Helper()
	changes := []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("25000000")}}
	kafka.RequireNoError(kafka.Admin.AlterTopicConfigs(kafka.T.Context(), changes, kafka.Topic))
}

func TestKafkaRoundTripPreservesValues(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		kafka := fixture.NewKafka(env)
		generator := oracle.NewGenerator(4)
		kafka.KafkaOutput["tombstones"] = env.Input["format"] == "json"
		var documents []any
		for index := range 600 {
			documents = append(documents, generator.Document(generator.ID(index)))
		}
		env.InsertMany("c", documents[:300]...)
		env.InsertMany("other", `{"_id": 1}`, `{"_id": "1"}`)
		kafka.PublishAndConsume()
		env.RequireTablesMatch("c", "other")

		env.InsertMany("c", documents[300:]...)
		env.DeleteMany("c", `{"_id": {"$type": "number"}}`)
		env.DeleteMany("other", `{"_id": 1}`)
		kafka.PublishAndConsume()
		env.RequireTablesMatch("c", "other")
		assert.Equal(t, len(kafka.ReadRecords()), kafka.SumCommittedOffsets())
		assert.Equal(t, 1, env.ReadTable("c").CountRows("truncate"),
			"the partitions' truncate records are deduplicated")
	})
}

func TestKafkaRoundTripMatchesDirectReplication(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	directEnv := *env
	directEnv.Warehouse = env.Warehouse + "-direct"
	fanOutOutput := fixture.NewFanOutOutput(object{"kafka": kafka.KafkaOutput}, object{
		"kyma_extent": object{"warehouse": directEnv.Warehouse},
		"processors":  []object{{"kyma_flatten": object{}}, {"schema_evolve": object{}}},
	})
	env.InsertGenerated("c", 0, 200, func(i int) bson.D { return fixture.NewSingleFieldDocument("long", int64(i)) })
	for range 2 {
		kafka.Overrides["output"] = fanOutOutput
		kafka.StartPublisher("caught_up").RequireSuccess()
		env.UpdateMany("c", `{"_id": {"$lt": 50}}`, `{"$inc": {"long": 1}}`)
		env.DeleteMany("c", `{"_id": {"$gte": 190}}`)
	}
	delete(kafka.Overrides, "output")
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.ElementsMatch(t, directEnv.ReadTable("c").History, env.ReadTable("c").History)
	assert.Equal(t, directEnv.ReadTable("c").Field("long"), env.ReadTable("c").Field("long"))
}

func TestKafkaConvergesAfterProducerAndConsumerCrash(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.Input["max_in_flight_bytes"] = "128KiB"
	kafka.KafkaInput["max_in_flight_bytes"] = "256KiB"
	env.InsertSequence("c", 0, 6000)
	for range 2 {
		initialCount := env.CountRows("c")
		publisher := kafka.StartPublisher("forever")
		consumer := kafka.StartConsumer("forever")
		env.UpdateMany("c", `{"_id": {"$mod": [3, 0]}}`, `{"$inc": {"n": 1}}`)
		env.WaitForMinRowCount(consumer, "c", initialCount+1)
		publisher.Kill()
		consumer.Kill()
	}
	kafka.PublishAndConsume()
	env.RequireTablesMatch("c") // This also fails on a duplicate row.
}

func TestKafkaConsumerGroupMembersShareTable(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	kafka.KafkaInput["max_in_flight_bytes"] = "256KiB"
	activeConsumer := kafka.StartConsumer("forever")
	kafka.WaitForGroupMembers(activeConsumer, 1)
	// The second consumer never commits its offsets, so every record that it writes is read again after the kill.
	kafka.KafkaInput["commit_period"] = "1h"
	killedConsumer := kafka.StartConsumer("forever")
	kafka.WaitForGroupMembers(killedConsumer, 2)

	// Every 500th document adds a field, so the two consumers change the schema concurrently.
	env.InsertGenerated("c", 0, 3000, func(i int) bson.D {
		return fixture.NewSingleFieldDocument(fmt.Sprint("f", i/500), i)
	})
	kafka.StartPublisher("caught_up").RequireSuccess()
	env.WaitForTableMatch(activeConsumer, "c")
	assert.Less(t, kafka.SumCommittedOffsets(), 3000)
	env.UpdateMany("c", `{}`, `{"$set": {"g": "x"}}`)
	publisher := kafka.StartPublisher("caught_up")
	env.WaitForMinRowCount(killedConsumer, "c", 3002)
	killedConsumer.Kill()
	publisher.RequireSuccess()

	recordCount := len(kafka.ReadRecords())
	kafka.WaitForCommittedOffsets(activeConsumer, recordCount)
	activeConsumer.Terminate()
	env.RequireTablesMatch("c")
	assert.Len(t, env.ReadTable("c").History, 6001)
}

func TestKafkaCompactedTopicRetainsCurrentState(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.Input["format"] = "json"
	env.Input["full_document"] = "lookup"
	// On several threads, these random delays would reorder the batches.
	env.Processors = []any{
		object{"split": object{"size": 5}},
		object{"sleep": object{"duration": `${! if batch_index() == 0 { random_int(max: 5) } else { 0 } }ms`}},
	}
	kafka.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: 2})
	env.InsertSequence("c", 100, 20)
	publisher := kafka.StartPublisher("forever")
	publisher.WaitUntil("20 snapshot records and one truncate record for each partition", func() (bool, any) {
		recordCount := len(kafka.ReadRecords())
		return recordCount == 20+fixture.KafkaPartitionCount, recordCount
	})
	env.DropCollection("c")
	env.InsertSequence("c", 0, 4)
	for i := range 200 {
		env.RequireNoError(env.Collection("c").ReplaceOne(t.Context(), bson.M{"_id": i % 4}, bson.M{"n": i}))
	}
	env.DeleteMany("c", `{"_id": 3}`)
	publisher.WaitUntil("the record of the delete", func() (bool, any) {
		operationCounts := map[string]int{}
		for _, record := range kafka.ReadRecords() {
			operationCounts[getHeader(record, "kyma_op")]++
		}
		return operationCounts["delete"] > 0, operationCounts
	})
	publisher.Terminate()

	lastLSNByKey := map[string]string{}
	truncateCounts := map[int32]int{}
	for _, record := range kafka.ReadRecords() {
		if getHeader(record, "kyma_op") == "truncate" {
			truncateCounts[record.Partition]++
		} else {
			lsn := getHeader(record, "kyma_lsn")
			require.Greater(t, lsn, lastLSNByKey[string(record.Key)])
			lastLSNByKey[string(record.Key)] = lsn
		}
	}
	assert.Contains(t, lastLSNByKey, `{"ns":"`+env.DatabaseName+`.c","pk_type":"number","pk":"3"}`)
	assert.Len(t, truncateCounts, fixture.KafkaPartitionCount)
	assert.GreaterOrEqual(t, truncateCounts[0], 2, "the snapshot and the drop each produce a truncate record")

	initialCount := len(kafka.ReadRecords())
	kafka.Cluster.Compact()
	assert.Less(t, len(kafka.ReadRecords()), initialCount)
	kafka.StartConsumer("caught_up").RequireSuccess()
	env.RequireTablesMatch("c")
}

func TestKafkaRejectsReorderingConfigs(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.InsertMany("c", `{"_id": 1}`)
	kafka.Overrides["pipeline"] = object{"threads": 8, "processors": []object{{"noop": object{}}}}
	kafka.StartPublisher("caught_up").RequireFailure("bad_config", "pipeline.threads: 1")
	kafka.KafkaOutput["ordered"] = false
	kafka.KafkaOutput["max_in_flight"] = 8
	kafka.StartPublisher("caught_up").RequireSuccess()

	kafka.KafkaOutput["ordered"] = true
	kafka.Overrides = object{}
	kafka.StartPublisher("caught_up").RequireFailure("max_in_flight", "ordered: false")
	delete(kafka.KafkaOutput, "max_in_flight")
	kafkaOutput := object{"kafka": kafka.KafkaOutput}
	kafka.Overrides["output"] = object{"broker": object{
		"pattern": "round_robin", "outputs": []object{kafkaOutput, kafkaOutput},
	}}
	kafka.StartPublisher("caught_up").RequireFailure("bad_config", "fan_out")

	kafka.Overrides = object{"buffer": object{"memory": object{}}}
	kafka.StartConsumer("caught_up").RequireFailure("bad_config", "buffer")
}

func TestKafkaMaxDocumentSize(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	randomBytes := make([]byte, 16<<20-100)
	_, _ = rand.Read(randomBytes)
	largeDocument := bson.D{{Key: "_id", Value: "big"}, {Key: "payload", Value: randomBytes}}
	env.InsertMany("c", `{"_id": 1}`, largeDocument, `{"_id": {"z": 1}}`)
	kafka.StartPublisher("caught_up").
		RequireFailure("message_too_large", `"pk":"big"`, "max.message.bytes to at least 223")

	raiseMaxMessageBytes(kafka)
	kafka.PublishAndConsume()
	env.RequireTablesMatch("c")
}

func TestKafkaOutputRejectsMessageAfterMaskFailure(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.Input["format"] = "json"
	env.InsertMany("c", `{"_id": "good", "email": "ada@example.com"}`)
	const mask = `root.email = if this.exists("email") { this.email.re_replace_all("^[^@]+", "***") }`
	env.Processors = []any{object{"mutation": mask}}
	fanOutOutput := fixture.NewFanOutOutput(object{"kafka": kafka.KafkaOutput}, object{"kyma_extent": env.Extent})
	kafka.Overrides["output"] = fanOutOutput
	kafka.StartPublisher("caught_up").RequireSuccess()

	env.InsertMany("c", `{"_id": "bad", "email": ["hidden@example.com"]}`)
	for _, output := range []object{fanOutOutput, {"kafka": kafka.KafkaOutput}} {
		kafka.Overrides["output"] = output
		kafka.StartPublisher("caught_up").RequireFailure("message_errored", `key "bad"`)
	}
	kafka.Overrides["output"] = object{"fallback": []object{{"kafka": kafka.KafkaOutput}, {"stdout": object{}}}}
	assert.Contains(t, kafka.StartPublisher("caught_up").RequireSuccess(), "hidden@")

	storedContent := fmt.Sprint(env.ReadTable("c").History)
	for _, record := range kafka.ReadRecords() {
		storedContent += fmt.Sprintf("%s%s%s", record.Key, record.Value, record.Headers)
	}
	assert.Equal(t, 2, strings.Count(storedContent, "***@example.com"))
	assert.NotContains(t, storedContent, "hidden")
	assert.NotContains(t, storedContent, "ada")
}

func TestKafkaInputRejectsDeadLettersAndChangeEvents(t *testing.T) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.Input["format"] = "json"
	kafka.KafkaOutput["ordered"] = false
	env.InsertMany("c", `{"_id": "good"}`, `{"_id": "bad"}`)
	env.Processors = []any{object{"mutation": `root.checked = if this._id == "bad" { throw("no") }`}}
	deadLetterProcessors := []object{{"catch": []object{{"mapping": `meta kyma_format = "dead_letter"`}}}}
	kafka.Overrides["output"] = object{"fallback": []object{
		{"kyma_extent": env.Extent}, {"kafka": kafka.KafkaOutput, "processors": deadLetterProcessors},
	}}
	kafka.StartPublisher("caught_up").RequireSuccess()
	require.Len(t, kafka.ReadRecords(), 1)
	assert.JSONEq(t, `{"_id": "bad"}`, string(kafka.ReadRecords()[0].Value))
	delete(kafka.Overrides, "output")
	kafka.StartConsumer("caught_up").RequireFailure("message_errored", "dead letter")

	kafka = fixture.NewKafka(env)
	env.Processors = nil
	env.Input["output_mode"] = "change_stream"
	env.Input["checkpoint_key"] = "events"
	kafka.StartPublisher("caught_up").RequireSuccess()
	kafka.StartConsumer("caught_up").RequireFailure("message_errored", "output_mode: full_document")
	assert.Equal(t, 2, env.CountRows("c"), "the valid document and the truncate record")
}

func TestKafkaShippedPipelines(t *testing.T) {
	env := fixture.New(t)
	cluster := fixture.StartFakeKafka(t, kfake.AllowAutoTopicCreation())
	env.Variables = []string{"KAFKA=" + strings.Join(cluster.ListenAddrs(), ",")}
	env.InsertMany("orders", `{"_id": 1, "user": {"id": 42}}`, `{"_id": 2, "tags": ["a"]}`)
	env.StartInRepository("run", "config/from-kafka.yaml").RequireFailure("input_failed", "no topic mongo.changes")
	env.StartInRepository("run", "config/to-kafka.yaml").RequireSuccess()
	env.StartInRepository("run", "config/from-kafka.yaml").RequireSuccess()
	env.RequireTablesMatch("orders")
	for _, row := range env.ReadTable("orders").History {
		assert.NotContains(t, row, "_kyma_dynamic")
	}
}
