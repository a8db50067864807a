package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// prepareTopics connects to the brokers, validates the topics and the committed offsets, and initializes the backlog.
func (c *Consumer) prepareTopics(ctx context.Context) error {
	client, err := c.Cluster.newClient(kgo.RequestRetries(1))
	if err != nil {
		return err
	}
	defer client.Close()
	var timeout time.Duration
	if c.UntilCaughtUp {
		timeout = connectTimeout
	}
	if err := c.Cluster.connectClient(ctx, client, timeout); err != nil {
		return err
	}
	admin := kadm.NewClient(client)
	return c.Cluster.retryRequest(ctx, func(ctx context.Context) error {
		existingTopics, err := admin.ListTopics(ctx, c.getLiteralTopics()...)
		if err != nil {
			return fmt.Errorf("cannot list Kafka's topics: %w", err)
		}
		topics, err := c.selectTopics(existingTopics)
		if err != nil || len(topics) == 0 {
			return err
		}
		return c.initializeBacklog(ctx, admin, topics)
	})
}

// getLiteralTopics returns Topics, or nil if they are regular expressions.
func (c *Consumer) getLiteralTopics() []string {
	if c.HasTopicPatterns {
		return nil
	}
	return c.Topics
}

// selectTopics returns the sorted names of the existing topics that match Topics.
func (c *Consumer) selectTopics(existingTopics kadm.TopicDetails) (topics []string, err error) {
	for _, configuredTopic := range c.Topics {
		isMatch := func(name string) bool { return name == configuredTopic }
		if c.HasTopicPatterns {
			pattern, err := regexp.Compile(configuredTopic)
			if err != nil {
				return nil, fmt.Errorf("%w: with regexp_topics, each of topics is a regular expression: %w",
					errInvalidConfig, err)
			}
			isMatch = pattern.MatchString
		}
		previousCount := len(topics)
		for name, topic := range existingTopics {
			if !isMatch(name) || errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
				continue
			} else if topic.Err != nil {
				return nil, fmt.Errorf("cannot read topic %s: %w", name, topic.Err)
			}
			topics = append(topics, name)
		}
		if len(topics) == previousCount && c.UntilCaughtUp {
			return nil, fmt.Errorf("%w %s", errTopicMissing, configuredTopic)
		} else if len(topics) == previousCount {
			c.Cluster.logger.Warnf("There is no topic %s yet. It will be read once it is created.", configuredTopic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), nil
}

func (c *Consumer) initializeBacklog(ctx context.Context, admin *kadm.Client, topics []string) error {
	startOffsets, err := admin.ListStartOffsets(ctx, topics...)
	stableOffsets, stableErr := admin.ListCommittedOffsets(ctx, topics...) // These exclude open transactions.
	committedOffsets, groupErr := c.fetchCommittedOffsets(ctx, admin)
	// The high watermarks are fetched last, so that no committed offset can exceed them.
	highWatermarks, watermarkErr := admin.ListEndOffsets(ctx, topics...)
	err = cmp.Or(err, stableErr, groupErr, watermarkErr,
		startOffsets.Error(), stableOffsets.Error(), highWatermarks.Error())
	if err != nil {
		return fmt.Errorf("cannot list the offsets of the topics: %w", err)
	}
	hasOffsets := map[string]bool{}
	for partition, nextOffset := range committedOffsets {
		start, _ := startOffsets.Lookup(partition.topic, partition.index)
		end, ok := highWatermarks.Lookup(partition.topic, partition.index)
		if ok && (nextOffset > end.Offset || nextOffset < start.Offset) {
			return fmt.Errorf("group %s is at offset %d of topic %s, partition %d, which has offsets %d to %d: %w",
				c.Group, nextOffset, partition.topic, partition.index, start.Offset, end.Offset, kerr.OffsetOutOfRange)
		}
		hasOffsets[partition.topic] = true
	}
	if err := c.checkExpiredOffsets(ctx, startOffsets, hasOffsets); err != nil {
		return err
	}
	c.initialEndOffsets = map[topicPartition]int64{}
	c.backlog = partitionBacklog{}
	stableOffsets.Each(func(end kadm.ListedOffset) {
		partition := topicPartition{end.Topic, end.Partition}
		nextOffset, isCommitted := committedOffsets[partition]
		if !isCommitted {
			start, _ := startOffsets.Lookup(partition.topic, partition.index)
			nextOffset = start.Offset
		}
		switch {
		case !c.StartFromOldest && !hasOffsets[partition.topic]:
			// A partition that is added to a committed topic does not reach this case, and is read from its start.
			c.initialEndOffsets[partition] = end.Offset
			// The empty range remains in the backlog until its offset is committed.
			c.backlog[partition] = offsetRange{end.Offset, end.Offset}
		case nextOffset < end.Offset:
			c.backlog[partition] = offsetRange{nextOffset, end.Offset}
		}
	})
	return nil
}

func (c *Consumer) fetchCommittedOffsets(ctx context.Context, admin *kadm.Client) (map[topicPartition]int64, error) {
	responses, err := admin.FetchOffsets(ctx, c.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	committedOffsets := map[topicPartition]int64{}
	responses.Each(func(response kadm.OffsetResponse) {
		if response.Err == nil && response.At >= 0 {
			committedOffsets[topicPartition{response.Topic, response.Partition}] = response.At
		}
	})
	return committedOffsets, err
}

// adjustStartOffsets starts a new group at initialEndOffsets if StartFromOldest is false. It also acknowledges those
// offsets so that they are committed. Otherwise a restart would skip to later end offsets.
func (c *Consumer) adjustStartOffsets(
	_ context.Context, startOffsets map[string]map[int32]kgo.Offset,
) (map[string]map[int32]kgo.Offset, error) {
	for partition, end := range c.initialEndOffsets {
		if start, ok := startOffsets[partition.topic][partition.index]; ok && start.EpochOffset().Offset < 0 {
			startOffsets[partition.topic][partition.index] = kgo.NoResetOffset().At(end)
			c.offsets.acknowledgeCheckpoints([]offsetCheckpoint{{
				cursor:     c.offsets.getCursor(partition),
				nextOffset: kgo.EpochOffset{Epoch: -1, Offset: end},
			}})
		}
	}
	return startOffsets, nil
}
