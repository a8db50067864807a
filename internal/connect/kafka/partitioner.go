package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partitionContext is the Context of a record that must be written to a specific partition.
type partitionContext struct {
	context.Context
	partitionIndex int
	// partitionCount is the topic's number of partitions. The partitioner sets it when it assigns the record.
	partitionCount int
}

func newPartitionContext(partitionIndex int) context.Context {
	return &partitionContext{Context: context.Background(), partitionIndex: partitionIndex}
}

// newBroadcastContext returns the Context of a record that Producer.broadcastRecord writes to every partition.
func newBroadcastContext() context.Context { return newPartitionContext(0) }

func getPartitionContext(record *kgo.Record) *partitionContext {
	partitionCtx, _ := record.Context.(*partitionContext)
	return partitionCtx
}

// recordPartitioner hashes keys with murmur2, as the Java client does, unless the record has a partitionContext.
type recordPartitioner struct{}

func (recordPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct{ kgo.TopicPartitioner }

func (p topicPartitioner) Partition(record *kgo.Record, partitionCount int) int {
	if partitionCtx := getPartitionContext(record); partitionCtx != nil {
		partitionCtx.partitionCount = partitionCount
		return partitionCtx.partitionIndex
	}
	return p.TopicPartitioner.Partition(record, partitionCount)
}

// OnNewBatch switches the sticky partition, which receives the records that have no key.
func (p topicPartitioner) OnNewBatch() {
	p.TopicPartitioner.(kgo.TopicPartitionerOnNewBatch).OnNewBatch()
}
