package kafka

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// queryCurrentState returns the current rows of the table c as "key=n key=n", in key order.
func queryCurrentState(kafka *fixture.KafkaEnvironment) string {
	kafka.T.Helper()
	const selectClause = "SELECT string_agg(_kyma_pk || '=' || n, ' ' ORDER BY _kyma_pk)"
	return kafka.QueryValues(selectClause + " FROM " + kafka.ViewName("c"))
}

func TestKafkaJSONRecordsAreOrderedByOffset(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	produceVersion := func(version int, timestamp time.Time) {
		value := fmt.Appendf(nil, `{"_id": "a", "n": %d}`, version)
		record := &kgo.Record{Topic: kafka.Topic, Key: []byte("a"), Value: value, Timestamp: timestamp}
		require.NoError(t, kafka.Client.ProduceSync(t.Context(), record).FirstErr())
	}
	hourAgo := time.Now().Add(-time.Hour)
	produceVersion(1, hourAgo)
	kafka.ProduceRecords("b", `{"_id": "b", "n": 1}`, "b", `{"_id": "b", "n": 2}`, "c", "")
	kafka.StartConsumer("caught_up").RequireSuccess()

	// The producer's clock moves backward between two runs of the consumer.
	produceVersion(2, hourAgo.Add(-time.Hour))
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "a=2 b=2", queryCurrentState(kafka))

	kafka.KafkaInput["consumer_group"] = "another"
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, 4, kafka.CountRows("c"), "the LSN of a record does not depend on the consumer group")

	// Recreating the topic resets its offsets to 0.
	require.NoError(t, kafka.Cluster.DeleteTopic(kafka.Topic))
	require.NoError(t, kafka.Cluster.CreateTopic(kafka.Topic, 1, nil))
	kafka.Client.PurgeTopicsFromClient(kafka.Topic)
	produceVersion(3, time.Now())
	kafka.KafkaInput["consumer_group"] = "a third"
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "a=3 b=2", queryCurrentState(kafka))
}

func TestKafkaCommitsOnlyAcknowledgedOffsets(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	kafka.KafkaInput["format"] = "json" // The sleep processor reads a field of each record.
	kafka.KafkaInput["max_in_flight_bytes"] = "16KiB"
	for i := range 20 {
		kafka.ProduceRecords("k", fmt.Sprintf(`{"_id": %d, "n": 0, "pad": "%01024d"}`, i, 0))
	}
	// Each record is one batch. The fourth is blocked while later batches are written.
	kafka.ConsumerProcessors = []any{fixture.NewSleepProcessor(`this._id == 3`, "1h")}
	consumer := kafka.StartConsumer("forever")
	kafka.WaitForMinRowCount(consumer, "c", 4)
	consumer.WaitForMinCount("committed offsets", 3, kafka.SumCommittedOffsets)
	consumer.Kill()
	assert.Equal(t, 3, kafka.SumCommittedOffsets())
	assert.Less(t, kafka.CountRows("c"), 10, "max_in_flight_bytes limits the batches after the blocked one")

	kafka.ConsumerProcessors = nil
	kafka.ProduceRecords("k", `{"_id": 20`)
	kafka.StartConsumer("caught_up").RequireFailure("message_errored", "topic "+kafka.Topic, "offset 20")
	assert.LessOrEqual(t, kafka.SumCommittedOffsets(), 20)

	kafka.Overrides["output"] = object{"fallback": []object{{"kyma_extent": kafka.Extent}, {"drop": object{}}}}
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, 20, kafka.CountRows("c"))
	assert.Equal(t, 21, kafka.SumCommittedOffsets())
}

func TestKafkaOffsetGapIsFatal(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	kafka.ProduceRecords("k", `{"_id": 1, "n": 1}`)
	kafka.StartConsumer("caught_up").RequireSuccess()
	kafka.ProduceRecords("k", `{"_id": 2, "n": 2}`, "k", `{"_id": 3, "n": 3}`)
	require.NoError(t, kafka.Cluster.DeleteRecords(kafka.Topic, kafka.ReadRecords()[0].Partition, 2))
	kafka.StartConsumer("forever").RequireFailure("offset_out_of_range", kafka.Topic)
	assert.Equal(t, 1, kafka.CountRows("c"))
}

func TestKafkaSkipsOldAndAbortedRecords(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	kafka.KafkaInput["start_from_oldest"] = false
	kafka.ProduceRecords("old", `{"_id": "old", "n": 1}`)
	kafka.StartConsumer("caught_up").RequireSuccess()

	producer, err := kgo.NewClient(append(kafka.Client.Opts(), kgo.TransactionalID("writer"))...)
	require.NoError(t, err)
	defer producer.Close()
	for _, shouldCommit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, producer.BeginTransaction())
		value := fmt.Appendf(nil, `{"_id": "%t", "n": 1}`, shouldCommit)
		record := &kgo.Record{Topic: kafka.Topic, Key: []byte("k"), Value: value}
		require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), shouldCommit))
	}
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "true=1", queryCurrentState(kafka))
}

func TestKafkaTLSAndSASL(t *testing.T) {
	env := fixture.New(t)
	// The httptest server is started only to obtain its certificate for 127.0.0.1.
	tlsServer := httptest.NewTLSServer(nil)
	tlsServer.Close()
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw})
	caFile := env.WriteFile("ca.pem", string(certificatePEM))
	cluster := fixture.StartFakeKafka(t,
		kfake.TLS(&tls.Config{Certificates: tlsServer.TLS.Certificates}),
		kfake.AllowAutoTopicCreation(),
		kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-512", "ada", "right-secret"),
		kfake.Superuser("PLAIN", "ada", "right-secret"))
	kafka := fixture.NewKafkaOnBroker(env, cluster.ListenAddrs()[0])
	kafka.Overrides["logger"] = object{"level": "TRACE"}
	configureSecurity := func(password string, tlsConfig object) {
		kafka.KafkaInput["tls"] = tlsConfig
		kafka.KafkaInput["sasl"] = object{"mechanism": "SCRAM-SHA-512", "user": "ada", "password": password}
		kafka.KafkaOutput["tls"] = tlsConfig
		kafka.KafkaOutput["sasl"] = object{"mechanism": "PLAIN", "user": "ada", "password": password}
	}
	tlsWithCA := object{"enabled": true, "root_cas_file": caFile}
	env.InsertMany("c", `{"_id": 1}`)

	configureSecurity("right-secret", object{"enabled": true})
	output := kafka.StartPublisher("forever").RequireFailure("tls_failed")
	output += kafka.StartConsumer("forever").RequireFailure("tls_failed")
	configureSecurity("right-secret", object{})
	output += kafka.StartConsumer("caught_up").RequireFailure("source_unreachable", "tls")
	configureSecurity("right-secret", tlsWithCA)
	output += kafka.StartPublisher("caught_up").RequireSuccess()
	output += kafka.StartConsumer("caught_up").RequireSuccess()
	env.RequireTablesMatch("c")
	configureSecurity("wrong-secret", tlsWithCA)
	output += kafka.StartPublisher("forever").RequireFailure("auth_failed")
	output += kafka.StartConsumer("forever").RequireFailure("auth_failed")
	assert.NotContains(t, output, "-secret")
}
