package kafka

import (
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestKafkaPermanentErrorsAreFatal(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		key                  kmsg.Key
		err                  *kerr.Error
		component, errorCode string
	}{
		{kmsg.Produce, kerr.InvalidTimestamp, "kafka output", "broker_rejected"},
		{kmsg.Produce, kerr.TopicAuthorizationFailed, "kafka output", "auth_failed"},
		{kmsg.JoinGroup, kerr.GroupMaxSizeReached, "kafka input", "broker_rejected"},
		{kmsg.Fetch, kerr.TopicAuthorizationFailed, "kafka input", "auth_failed"},
		{kmsg.OffsetCommit, kerr.OffsetMetadataTooLarge, "kafka input", "broker_rejected"},
	} {
		t.Run(testCase.key.Name()+" "+testCase.err.Message, func(t *testing.T) {
			kafka := fixture.NewKafkaWithFixedTable(t)
			kafka.InsertMany("c", `{"_id": 1}`)
			kafka.ProduceRecords("k", `{"_id": 1}`)
			kafka.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{testCase.key}, Err: testCase.err, Count: 1 << 20})
			startPipeline := kafka.StartConsumer
			if testCase.key == kmsg.Produce {
				startPipeline = kafka.StartPublisher
			}
			startPipeline("forever").RequireFailure(testCase.errorCode, testCase.component, testCase.err.Message)
		})
	}
}

func TestKafkaMissingCredentialsAreFatal(t *testing.T) {
	env := fixture.New(t)
	cluster := fixture.StartFakeKafka(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ada", "secret"))
	kafka := fixture.NewKafkaOnBroker(env, cluster.ListenAddrs()[0])
	kafka.StartConsumer("forever").RequireFailure("auth_failed", "kafka input", "sasl.mechanism")
	kafka.StartPublisher("forever").RequireFailure("auth_failed", "kafka output", "sasl.mechanism")
}

func TestKafkaReconnectsAfterRequestTimeout(t *testing.T) {
	checkReconnectAfterOutage(t, nil, "timed out")
}

func TestKafkaReconnectsAfterBrokerDisconnect(t *testing.T) {
	checkReconnectAfterOutage(t, io.EOF, fixture.RetryLog)
}

// checkReconnectAfterOutage makes the brokers ignore all requests until the publisher retries and the consumer logs
// expectedConsumerLog. If requestErr is nil, the connections stay open. Otherwise, the brokers close them.
func checkReconnectAfterOutage(t *testing.T, requestErr error, expectedConsumerLog string) {
	env := fixture.New(t)
	kafka := fixture.NewKafka(env)
	env.InsertSequence("c", 0, 100)
	publisher := kafka.StartPublisher("forever")
	consumer := kafka.StartConsumer("forever")
	env.WaitForTableMatch(consumer, "c")

	var isUnavailable atomic.Bool
	isUnavailable.Store(true)
	kafka.Cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		kafka.Cluster.KeepControl()
		return nil, requestErr, isUnavailable.Load()
	})
	env.UpdateMany("c", `{}`, `{"$inc": {"n": 1}}`)
	publisher.WaitForLog(fixture.RetryLog)
	consumer.WaitForLog(expectedConsumerLog)
	isUnavailable.Store(false)
	env.WaitForTableMatch(consumer, "c")
	publisher.Terminate()
	// The connection to the group coordinator may recover later than the one that fetches. The final commit of a
	// consumer that terminates before that can time out.
	kafka.WaitForCommittedOffsets(consumer, len(kafka.ReadRecords()))
	consumer.Terminate()
}

func TestKafkaRecreatedTopicIsFatal(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	kafka.ProduceRecords("k", `{"_id": 1, "n": 1}`)
	consumer := kafka.StartConsumer("forever")
	kafka.WaitForCommittedOffsets(consumer, 1)
	require.NoError(t, kafka.Cluster.DeleteTopic(kafka.Topic))
	require.NoError(t, kafka.Cluster.CreateTopic(kafka.Topic, fixture.KafkaPartitionCount, nil))
	consumer.RequireFailure("offset_out_of_range", "created again", kafka.Topic)
}

func TestKafkaDetectsOffsetGapAfterOffsetsExpire(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	deleteOffsets := func() {
		_, err := kafka.Admin.DeleteGroup(t.Context(), kafka.DatabaseName)
		require.NoError(t, err)
	}
	kafka.ProduceRecords("k", `{"_id": 1, "n": 1}`)
	kafka.StartConsumer("caught_up").RequireSuccess()
	deleteOffsets()
	kafka.StartConsumer("caught_up").RequireSuccess() // The topic still has every record.

	kafka.ProduceRecords("k", `{"_id": 2, "n": 2}`, "k", `{"_id": 3, "n": 3}`)
	require.NoError(t, kafka.Cluster.DeleteRecords(kafka.Topic, kafka.ReadRecords()[0].Partition, 2))
	deleteOffsets()
	kafka.StartConsumer("forever").RequireFailure("offset_out_of_range", "expired", kafka.Topic)

	kafka.KafkaInput["consumer_group"] = "another"
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, "1=1 3=3", queryCurrentState(kafka))
}
