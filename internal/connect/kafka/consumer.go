package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
)

// maxInputBatchBytes is the total record size at which the consumer sends a message batch.
const maxInputBatchBytes = 1 << 20

// Consumer reads topics as a member of a group.
type Consumer struct {
	Cluster  *Cluster
	AckQueue *ackqueue.Queue
	Group    string
	// Topics are regular expressions if HasTopicPatterns is true.
	Topics           []string
	HasTopicPatterns bool
	// StartFromOldest selects the start offset, instead of the end offset, for a topic with no committed offsets.
	StartFromOldest bool
	UntilCaughtUp   bool
	Format          Format
	TopicHistory    TopicHistory
	ReadHistory     HistoryReader

	CommitPeriod, SessionTimeout, RebalanceTimeout time.Duration

	client  *kgo.Client
	offsets offsetTracker
	backlog partitionBacklog
	// initialEndOffsets holds the end offsets of the partitions whose existing records are skipped.
	initialEndOffsets map[topicPartition]int64
	// recordedTopicCount is the number of topics that have been added to TopicHistory.
	recordedTopicCount int
}

// Run consumes until ctx is canceled, a fatal error occurs, or UntilCaughtUp is true and the backlog is empty.
func (c *Consumer) Run(ctx context.Context) (err error) {
	if err := c.prepareTopics(ctx); err != nil {
		return err
	}
	if c.client, err = c.Cluster.newClient(c.buildClientOptions(ctx)...); err != nil {
		return err
	}
	var committer sync.WaitGroup
	defer committer.Wait()
	committerCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	committer.Go(func() { c.commitPeriodically(committerCtx) })

	if c.UntilCaughtUp {
		return c.consumeBacklog(ctx)
	}
	for err == nil {
		_, err = c.pollRecords(ctx, ctx)
	}
	return err
}

func (c *Consumer) buildFetchOptions() []kgo.Opt {
	// Buffered fetches, one per broker, do not count toward the byte budget, and may be 10 times larger decompressed.
	fetchBytes := int32(min(max(c.AckQueue.ByteBudget()/64, 64<<10), 16<<20))
	return []kgo.Opt{
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchBytes), kgo.FetchMaxWait(500 * time.Millisecond),
		// A transaction's control record also has an offset, and may be the last record of a partition.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
	}
}

func (c *Consumer) buildClientOptions(ctx context.Context) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(c.Group), kgo.ConsumeTopics(c.Topics...), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.SessionTimeout), kgo.RebalanceTimeout(c.RebalanceTimeout),
		kgo.HeartbeatInterval(min(c.SessionTimeout/5, time.Second)),
		kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.BlockRebalanceOnPoll(), kgo.OnOffsetsFetched(c.offsets.restoreMetadata),
		kgo.AdjustFetchOffsetsFn(c.adjustStartOffsets),
		kgo.OnPartitionsRevoked(func(_ context.Context, client *kgo.Client, revokedPartitions map[string][]int32) {
			c.revokePartitions(ctx, client, revokedPartitions)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lostPartitions map[string][]int32) {
			c.offsets.removePartitions(lostPartitions)
		}),
	}
	if c.HasTopicPatterns {
		options = append(options, kgo.ConsumeRegex())
	}
	return append(options, c.buildFetchOptions()...)
}

// pollRecords sends the records that are fetched before pollCtx is done to AckQueue, and returns their count.
func (c *Consumer) pollRecords(ctx, pollCtx context.Context) (int, error) {
	fetches := c.client.PollFetches(pollCtx)
	defer c.client.AllowRebalance()
	for _, failure := range fetches.Errors() {
		if err := c.classifyFetchError(ctx, fetches, failure); fatal.IsFatal(err) {
			return 0, err
		} else if pollCtx.Err() == nil {
			c.Cluster.logWarning(err)
		}
	}
	return fetches.NumRecords(), errors.Join(c.sendFetches(ctx, fetches), ctx.Err())
}

func (c *Consumer) sendFetches(ctx context.Context, fetches kgo.Fetches) (err error) {
	decoder := recordDecoder{format: c.Format}
	maxBatchBytes := max(1, min(maxInputBatchBytes, c.AckQueue.ByteBudget()/16))
	var checkpoints []offsetCheckpoint
	flushBatch := func() {
		if sentCheckpoints := checkpoints; len(sentCheckpoints) > 0 {
			batch, memoryBytes := decoder.finishBatch()
			checkpoints = nil
			onAck := func() { c.offsets.acknowledgeCheckpoints(sentCheckpoints) }
			err = c.AckQueue.SendMessages(ctx, batch, memoryBytes, onAck)
		}
	}
	fetches.EachPartition(func(fetchedPartition kgo.FetchTopicPartition) {
		partition := topicPartition{fetchedPartition.Topic, fetchedPartition.Partition}
		cursor := c.offsets.getCursor(partition)
		if err == nil {
			err = c.markMoves(ctx, cursor, fetchedPartition.Records)
		}
		for remainingRecords := fetchedPartition.Records; len(remainingRecords) > 0 && err == nil; {
			recordCount, size := countRecordsToFill(remainingRecords, maxBatchBytes-decoder.recordBytes)
			decoder.beginPartition(size)
			var checkpoint offsetCheckpoint
			for _, record := range remainingRecords[:recordCount] {
				checkpoint = cursor.advancePastRecord(record)
				if !record.Attrs.IsControl() {
					decoder.addRecord(record, cursor.getPosition(record))
				}
			}
			c.backlog.advancePartition(partition, checkpoint.nextOffset.Offset)
			checkpoints = append(checkpoints, checkpoint)
			remainingRecords = remainingRecords[recordCount:]
			if decoder.recordBytes >= maxBatchBytes {
				flushBatch()
			}
		}
	})
	if err == nil {
		flushBatch()
	}
	return err
}

// countRecordsToFill returns the number of leading records whose total size reaches availableBytes, and that size.
func countRecordsToFill(records []*kgo.Record, availableBytes int) (recordCount, size int) {
	for ; recordCount < len(records) && size < availableBytes; recordCount++ {
		size += estimateRecordSize(records[recordCount])
	}
	// debezium_mongo recognizes a tombstone as a duplicate only if the preceding delete is in the same batch.
	if recordCount < len(records) && records[recordCount].Value == nil {
		return recordCount + 1, size + estimateRecordSize(records[recordCount])
	}
	return recordCount, size
}

func (c *Consumer) classifyFetchError(ctx context.Context, fetches kgo.Fetches, failure kgo.FetchError) error {
	cause := failure.Err
	if errors.Is(cause, kerr.UnknownTopicID) && c.isTopicRecreated(ctx, fetches, failure.Topic) {
		cause = errTopicRecreated
	}
	if failure.Topic == "" {
		return InputComponent.classifyError(fmt.Errorf("cannot read from Kafka: %w", cause))
	}
	return InputComponent.classifyError(fmt.Errorf("cannot read topic %s, partition %d: %w",
		failure.Topic, failure.Partition, cause))
}

// isTopicRecreated reports whether the current ID of topic differs from the ID that the client fetches, which the
// client never updates. It returns false after an error, because the next fetch fails too and repeats the check.
func (c *Consumer) isTopicRecreated(ctx context.Context, fetches kgo.Fetches, topic string) (isRecreated bool) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	currentTopics, err := kadm.NewClient(c.client).ListTopics(ctx, topic)
	fetches.EachTopic(func(fetchedTopic kgo.FetchTopic) {
		if fetchedTopic.Topic == topic && err == nil && currentTopics.Has(topic) {
			isRecreated = fetchedTopic.TopicID != [16]byte{} && fetchedTopic.TopicID != currentTopics[topic].ID
		}
	})
	return isRecreated
}

// revokePartitions waits for in-flight records to be acknowledged, and commits them before the partitions are
// reassigned. If that exceeds half of RebalanceTimeout, the new owner reads the uncommitted records again.
func (c *Consumer) revokePartitions(ctx context.Context, client *kgo.Client, revokedPartitions map[string][]int32) {
	defer c.offsets.removePartitions(revokedPartitions)
	ctx, cancel := context.WithTimeout(ctx, c.RebalanceTimeout/2)
	defer cancel()
	if len(revokedPartitions) > 0 && c.AckQueue.Drain(ctx) == nil {
		_ = c.offsets.commitOffsets(ctx, client)
	}
}

func (c *Consumer) commitPeriodically(ctx context.Context) {
	ticker := time.NewTicker(c.CommitPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := c.offsets.commitOffsets(ctx, c.client); err != nil && ctx.Err() == nil && !isRebalanceError(err) {
			c.Cluster.reportError(err)
		}
		c.recordTopics(ctx)
	}
}

func isRebalanceError(err error) bool {
	return isAnyError(err, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID)
}

// Close commits the acknowledged offsets and leaves the group. Run must have returned.
func (c *Consumer) Close(ctx context.Context) error {
	if c.client == nil {
		return nil
	}
	defer c.client.Close()
	commitCtx, cancelCommit := context.WithTimeout(ctx, c.SessionTimeout)
	defer cancelCommit()
	err := c.offsets.commitOffsets(commitCtx, c.client)
	c.recordTopics(ctx)

	c.client.AllowRebalance()
	leaveCtx, cancelLeave := context.WithTimeout(ctx, networkTimeout)
	defer cancelLeave()
	_ = c.client.LeaveGroupContext(leaveCtx) // Otherwise the broker removes this member after SessionTimeout.
	if isRebalanceError(err) {               // The next owner reads the last records again.
		return nil
	}
	return err
}
