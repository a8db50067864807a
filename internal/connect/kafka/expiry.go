package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// TopicHistory stores, outside Kafka, the topics for which a group has committed offsets. Kafka deletes the offsets
// of an empty group after offsets.retention.minutes, and the group is then indistinguishable from a new one.
type TopicHistory interface {
	ListTopics(ctx context.Context) ([]string, error)
	AddTopics(ctx context.Context, topics []string) error
}

// checkExpiredOffsets fails if the group has lost its offsets for a topic and would now skip records.
func (c *Consumer) checkExpiredOffsets(
	ctx context.Context, startOffsets kadm.ListedOffsets, hasOffsets map[string]bool,
) error {
	var candidates []string
	startOffsets.Each(func(start kadm.ListedOffset) {
		if !hasOffsets[start.Topic] && (start.Offset > 0 || !c.StartFromOldest) {
			candidates = append(candidates, start.Topic)
		}
	})
	if len(candidates) == 0 {
		return nil
	}
	topics, err := c.TopicHistory.ListTopics(ctx)
	if err != nil {
		return err
	}
	for _, topic := range candidates {
		if slices.Contains(topics, topic) {
			return fmt.Errorf("group %s has read topic %s before: %w", c.Group, topic, errOffsetsExpired)
		}
	}
	return nil
}

// recordTopics adds to TopicHistory each topic whose first commit has succeeded since the last call.
// A failure is only logged, and is retried by the next call.
func (c *Consumer) recordTopics(ctx context.Context) {
	topics := c.offsets.listCommittedTopics()
	if len(topics) == c.recordedTopicCount {
		return
	}
	if err := c.TopicHistory.AddTopics(ctx, topics); err == nil {
		c.recordedTopicCount = len(topics)
	} else if ctx.Err() == nil {
		c.Cluster.logWarning(fmt.Errorf("cannot record the group's topics in the warehouse: %w", err))
	}
}
