package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// groupProgressInterval is how often a consumer with UntilCaughtUp fetches the group's committed offsets.
	groupProgressInterval = 250 * time.Millisecond
	// idleProbeInterval is the time without records after which the consumer checks that its backlog still exists.
	idleProbeInterval = 2 * time.Second
)

// partitionBacklog holds, for each partition, the offsets that must be read by this member or committed by another
// before a consumer with UntilCaughtUp exits.
type partitionBacklog map[topicPartition]offsetRange

type offsetRange struct{ nextOffset, endOffset int64 }

// advancePartition records that all offsets of partition below nextOffset have been processed.
func (b partitionBacklog) advancePartition(partition topicPartition, nextOffset int64) {
	if pendingRange, ok := b[partition]; ok && nextOffset < pendingRange.endOffset {
		b[partition] = offsetRange{max(pendingRange.nextOffset, nextOffset), pendingRange.endOffset}
	} else {
		delete(b, partition)
	}
}

// consumeBacklog polls until the backlog is empty, and then waits for all acknowledgments.
func (c *Consumer) consumeBacklog(ctx context.Context) error {
	lastProgressCheck := time.Now()
	lastActivity := time.Now()
	for len(c.backlog) > 0 {
		pollCtx, cancel := context.WithTimeout(ctx, groupProgressInterval)
		recordCount, err := c.pollRecords(ctx, pollCtx)
		cancel()
		if err != nil {
			return err
		} else if recordCount > 0 {
			lastActivity = time.Now()
		}
		if time.Since(lastProgressCheck) < groupProgressInterval {
			continue
		}
		err = c.Cluster.retryRequest(ctx, func(ctx context.Context) error {
			committedOffsets, err := c.fetchCommittedOffsets(ctx, kadm.NewClient(c.client))
			for partition, nextOffset := range committedOffsets {
				c.backlog.advancePartition(partition, nextOffset)
			}
			if err == nil && time.Since(lastActivity) >= idleProbeInterval {
				lastActivity = time.Now()
				err = c.skipRemovedOffsets(ctx)
			}
			return err
		})
		lastProgressCheck = time.Now()
		if err != nil {
			return err
		}
	}
	return c.AckQueue.Drain(ctx)
}

// skipRemovedOffsets advances the backlog past offsets that no longer have a record. Log compaction can remove the last
// records of a partition, and PollFetches does not report that.
func (c *Consumer) skipRemovedOffsets(ctx context.Context) error {
	topics, err := kadm.NewClient(c.client).ListTopics(ctx, c.getLiteralTopics()...)
	if err != nil {
		return err
	}
	for partition, pendingRange := range c.backlog {
		details, ok := topics[partition.topic].Partitions[partition.index]
		switch {
		case pendingRange.nextOffset == pendingRange.endOffset: // Only the offset commit is pending.
			continue
		case errors.Is(topics[partition.topic].Err, kerr.UnknownTopicOrPartition),
			c.HasTopicPatterns && !topics.Has(partition.topic):
			return fmt.Errorf("%w %s any more", errTopicMissing, partition.topic)
		case !ok:
			return fmt.Errorf("topic %s has no partition %d any more", partition.topic, partition.index)
		}
		partitionRequest := kmsg.NewFetchRequestTopicPartition()
		partitionRequest.Partition = partition.index
		partitionRequest.FetchOffset = pendingRange.nextOffset
		partitionRequest.PartitionMaxBytes = 64 << 10
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{
			Topic:      partition.topic,
			TopicID:    topics[partition.topic].ID,
			Partitions: []kmsg.FetchRequestTopicPartition{partitionRequest},
		}}
		response, err := request.RequestWith(ctx, c.client.Broker(int(details.Leader)))
		if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return fmt.Errorf("cannot read topic %s: %w", partition.topic, cmp.Or(err, error(kerr.UnknownServerError)))
		}
		partitionResponse := &response.Topics[0].Partitions[0]
		options := kgo.ProcessFetchPartitionOpts{Offset: pendingRange.nextOffset, KeepControlRecords: true}
		fetchedPartition, nextOffset := kgo.ProcessFetchPartition(
			options, partitionResponse, kgo.DefaultDecompressor(), nil)
		switch {
		case partitionResponse.ErrorCode == kerr.OffsetOutOfRange.Code:
			return fmt.Errorf("offset %d of topic %s, partition %d, expired before it was read: %w",
				pendingRange.nextOffset, partition.topic, partition.index, kerr.OffsetOutOfRange)
		case fetchedPartition.Err != nil || len(fetchedPartition.Records) > 0:
		case len(partitionResponse.RecordBatches) == 0:
			c.backlog.advancePartition(partition, partitionResponse.HighWatermark)
		default:
			c.backlog.advancePartition(partition, nextOffset)
		}
	}
	return nil
}
