package kafka

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

const (
	testGroup = "group"
	// testTimeout limits every wait. It is reached only if a test fails.
	testTimeout = time.Minute
)

func newTestCluster(t *testing.T, component Component, address string, options ...kgo.Opt) *Cluster {
	return &Cluster{
		component:    component,
		addresses:    []string{address},
		options:      options,
		logger:       service.MockResources().Logger(),
		stopPipeline: func(err error) { assert.NoError(t, err, "the pipeline must not be stopped") },
	}
}

// groupFixture is an in-process broker with testTopic, and a client that is not a member of testGroup.
type groupFixture struct {
	t       *testing.T
	broker  *kfake.Cluster
	address string
	client  *kgo.Client
}

func newGroupFixture(t *testing.T, partitionCount int32) *groupFixture {
	broker, address := startBroker(t, partitionCount)
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return &groupFixture{t: t, broker: broker, address: address, client: client}
}

// produceRecords appends one record for each of timestampsMillis to a partition.
func (f *groupFixture) produceRecords(partitionIndex int32, timestampsMillis ...int64) {
	for _, timestampMillis := range timestampsMillis {
		record := newTestRecord(partitionIndex, 0, timestampMillis)
		require.NoError(f.t, f.client.ProduceSync(f.t.Context(), record).FirstErr())
	}
}

// fetchCommits returns the group's committed offsets as "offset metadata", by partition index.
func (f *groupFixture) fetchCommits() map[int32]string {
	responses, err := kadm.NewClient(f.client).FetchOffsets(f.t.Context(), testGroup)
	require.NoError(f.t, err)
	commits := map[int32]string{}
	for partitionIndex, response := range responses[testTopic] {
		commits[partitionIndex] = fmt.Sprint(response.At, " ", response.Metadata)
	}
	return commits
}

// newConsumer returns a Consumer that commits only when partitions are revoked and in Close.
func (f *groupFixture) newConsumer() *Consumer {
	return &Consumer{
		Cluster:          newTestCluster(f.t, InputComponent, f.address),
		AckQueue:         newTestQueue(),
		Group:            testGroup,
		Topics:           []string{testTopic},
		StartFromOldest:  true,
		Format:           FormatJSON,
		TopicHistory:     &mockTopicHistory{},
		CommitPeriod:     time.Hour,
		SessionTimeout:   testTimeout,
		RebalanceTimeout: 2 * testTimeout,
	}
}

// startConsumer calls Run in a goroutine. stopConsumer cancels it, and returns the result of Close.
func (f *groupFixture) startConsumer(consumer *Consumer) (stopConsumer func() error) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { assert.ErrorIs(f.t, consumer.Run(ctx), context.Canceled) })
	stopConsumer = sync.OnceValue(func() error {
		cancel()
		wg.Wait()
		return consumer.Close(context.Background())
	})
	f.t.Cleanup(func() { _ = stopConsumer() })
	return stopConsumer
}

// readMessages reads messageCount messages from the queue of consumer. ackMessages acknowledges them.
func readMessages(
	t *testing.T, consumer *Consumer, messageCount int,
) (messages service.MessageBatch, ackMessages func()) {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	var ackFuncs []service.AckFunc
	for len(messages) < messageCount {
		batch, ackFunc, err := consumer.AckQueue.Read(ctx)
		require.NoError(t, err, "expected %d messages, read %d", messageCount, len(messages))
		messages = append(messages, batch...)
		ackFuncs = append(ackFuncs, ackFunc)
	}
	require.Len(t, messages, messageCount)
	return messages, func() {
		for _, ackFunc := range ackFuncs {
			require.NoError(t, ackFunc(t.Context(), nil))
		}
	}
}

func TestRestartRedeliversUnacknowledgedRecordWithSameLSN(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 1)
	fixture.produceRecords(0, 9000, 2000)
	firstConsumer := fixture.newConsumer()
	stopConsumer := fixture.startConsumer(firstConsumer)
	_, ackMessages := readMessages(t, firstConsumer, 2)
	ackMessages()
	fixture.produceRecords(0, 3000)
	unackedMessages, _ := readMessages(t, firstConsumer, 1)
	require.NoError(t, stopConsumer())
	assert.Equal(t, map[int32]string{0: "2 kyma1:9000"}, fixture.fetchCommits())
	assert.Equal(t, []string{testTopic}, firstConsumer.TopicHistory.(*mockTopicHistory).topics)

	secondConsumer := fixture.newConsumer()
	fixture.startConsumer(secondConsumer)
	redeliveredMessages, _ := readMessages(t, secondConsumer, 1)
	assert.Equal(t, "2", message.GetMetadata(redeliveredMessages[0], metaOffset))
	expectedLSN, _ := message.AppendSyntheticLSN(nil, unackedMessages[0])
	actualLSN, _ := message.AppendSyntheticLSN(nil, redeliveredMessages[0])
	assert.Equal(t, string(expectedLSN), string(actualLSN))
}

func TestRebalanceCommitsInFlightRecordsBeforeReassignment(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 2)
	fixture.produceRecords(0, 1000, 1000)
	fixture.produceRecords(1, 1000, 1000)
	flushSignal := new(flush.Signal)
	firstConsumer := fixture.newConsumer()
	firstConsumer.AckQueue = ackqueue.New(message.Encoder{}, 64<<20, flushSignal)
	fixture.startConsumer(firstConsumer)
	_, ackMessages := readMessages(t, firstConsumer, 4)

	secondConsumer := fixture.newConsumer()
	fixture.startConsumer(secondConsumer)
	// The queue raises the flush signal when revokePartitions starts to wait for the acknowledgments.
	select {
	case <-flushSignal.Raised():
	case <-time.After(testTimeout):
		require.Fail(t, "timed out waiting for a partition to be revoked", "commits: %v", fixture.fetchCommits())
	}
	ackMessages()
	fixture.produceRecords(0, 2000)
	fixture.produceRecords(1, 2000)

	for _, consumer := range []*Consumer{firstConsumer, secondConsumer} {
		messages, _ := readMessages(t, consumer, 1)
		assert.Equal(t, "2", message.GetMetadata(messages[0], metaOffset), "no record may be read twice")
	}
	assert.Equal(t, map[int32]string{0: "2 kyma1:1000", 1: "2 kyma1:1000"}, fixture.fetchCommits())
}

func TestFailedCommitIsRetriedByNextCommit(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 1)
	fixture.produceRecords(0, 1000)
	consumer := fixture.newConsumer()
	fixture.startConsumer(consumer)
	_, ackMessages := readMessages(t, consumer, 1)
	ackMessages()

	fixture.broker.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic:      testTopic,
			TopicID:    request.(*kmsg.OffsetCommitRequest).Topics[0].TopicID,
			Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.OffsetMetadataTooLarge.Code}},
		}}
		return response, nil, true
	})
	require.ErrorIs(t, consumer.offsets.commitOffsets(t.Context(), consumer.client), kerr.OffsetMetadataTooLarge)
	assert.Equal(t, map[int32]int64{0: 1}, listUncommittedOffsets(&consumer.offsets))
	assert.Empty(t, consumer.offsets.listCommittedTopics())

	require.NoError(t, consumer.offsets.commitOffsets(t.Context(), consumer.client))
	assert.Empty(t, listUncommittedOffsets(&consumer.offsets))
	assert.Equal(t, map[int32]string{0: "1 kyma1:1000"}, fixture.fetchCommits())
}

func TestNewGroupCommitsEndOffsetsUnlessStartFromOldest(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 2)
	fixture.produceRecords(0, 1000, 1000, 1000)
	consumer := fixture.newConsumer()
	consumer.StartFromOldest = false
	consumer.UntilCaughtUp = true
	consumer.CommitPeriod = 10 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	assert.NoError(t, consumer.Run(ctx), "Run must return after the end offsets are committed")
	require.NoError(t, consumer.Close(t.Context()))
	assert.Equal(t, map[int32]string{0: "3 kyma1:0", 1: "0 kyma1:0"}, fixture.fetchCommits())
}
