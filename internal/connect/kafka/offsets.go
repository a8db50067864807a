package kafka

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

// offsetMetadataPrefix starts the metadata of a committed offset, and contains the format version. It is followed by
// offsetCheckpoint.maxTimestamp in decimal.
const offsetMetadataPrefix = "kyma1:"

// movedKeyField starts an optional field after the timestamp, whose value is offsetCheckpoint.movedKeyHash.
const movedKeyField = ",moved="

type topicPartition struct {
	topic string
	index int32
}

// partitionCursor is the read state of a partition during one assignment. An acknowledgment that arrives after the
// partition is revoked updates a cursor that offsetTracker no longer contains, so it is never committed.
type partitionCursor struct {
	partitionHash uint32
	// maxTimestamp is the maximum record timestamp read so far, in Unix milliseconds.
	maxTimestamp int64
	// movedKeyHash is getMovedKeyHash of the last record read, except control records.
	movedKeyHash uint64
	// ackedCheckpoint follows the last record of the acknowledged prefix.
	ackedCheckpoint, committedCheckpoint offsetCheckpoint
	moveDetector                         debezium.MoveDetector
}

// offsetCheckpoint is an offset at which consumption can resume, with the cursor state that must be restored there.
type offsetCheckpoint struct {
	cursor       *partitionCursor
	nextOffset   kgo.EpochOffset
	maxTimestamp int64
	// movedKeyHash is not 0 if the record before nextOffset is a moved delete, whose tombstone must be skipped too.
	movedKeyHash uint64
}

func (c offsetCheckpoint) formatMetadata() string {
	metadata := offsetMetadataPrefix + strconv.FormatInt(c.maxTimestamp, 10)
	if c.movedKeyHash != 0 {
		metadata += movedKeyField + strconv.FormatUint(c.movedKeyHash, 10)
	}
	return metadata
}

func newPartitionCursor(partition topicPartition) *partitionCursor {
	return &partitionCursor{partitionHash: crc32.ChecksumIEEE(fmt.Append(nil, partition.topic, "/", partition.index))}
}

// advancePastRecord updates the cursor with record, and returns the checkpoint that follows record.
func (c *partitionCursor) advancePastRecord(record *kgo.Record) offsetCheckpoint {
	if !record.Attrs.IsControl() {
		c.maxTimestamp = max(c.maxTimestamp, record.Timestamp.UnixMilli())
		c.movedKeyHash = getMovedKeyHash(record)
	}
	return offsetCheckpoint{
		cursor:       c,
		nextOffset:   kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset + 1},
		maxTimestamp: c.maxTimestamp,
		movedKeyHash: c.movedKeyHash,
	}
}

// getPosition returns the position of record, which must be the argument of the last call to advancePastRecord.
func (c *partitionCursor) getPosition(record *kgo.Record) message.KafkaPosition {
	return message.KafkaPosition{
		Topic:         record.Topic,
		Partition:     record.Partition,
		PartitionHash: c.partitionHash,
		Offset:        record.Offset,
		MaxTimestamp:  c.maxTimestamp,
	}
}

// offsetTracker holds the cursors of the partitions that are assigned to this group member, and commits their offsets.
type offsetTracker struct {
	// commitMu serializes commits, so that an older commit cannot overwrite a newer one.
	commitMu sync.Mutex

	mu      sync.Mutex
	cursors map[topicPartition]*partitionCursor
	// committedTopics is the sorted set of topics with a successful commit. No topic is ever removed.
	committedTopics []string
}

func (t *offsetTracker) getCursor(partition topicPartition) *partitionCursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cursors == nil {
		t.cursors = map[topicPartition]*partitionCursor{}
	}
	if t.cursors[partition] == nil {
		t.cursors[partition] = newPartitionCursor(partition)
	}
	return t.cursors[partition]
}

// restoreMetadata initializes the cursors of newly assigned partitions from the metadata of their committed offsets.
func (t *offsetTracker) restoreMetadata(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if partition.Metadata == nil {
				continue
			}
			if metadataFields, ok := strings.CutPrefix(*partition.Metadata, offsetMetadataPrefix); ok {
				maxTimestamp, movedKeyHash, _ := strings.Cut(metadataFields, movedKeyField)
				cursor := t.getCursor(topicPartition{topic.Topic, partition.Partition})
				cursor.maxTimestamp, _ = strconv.ParseInt(maxTimestamp, 10, 64)
				cursor.movedKeyHash, _ = strconv.ParseUint(movedKeyHash, 10, 64) // An absent field results in 0.
				cursor.moveDetector = debezium.ResumeMoveDetector(cursor.movedKeyHash)
			}
		}
	}
	return nil
}

func (t *offsetTracker) removePartitions(partitions map[string][]int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic, indexes := range partitions {
		for _, index := range indexes {
			delete(t.cursors, topicPartition{topic, index})
		}
	}
}

// acknowledgeCheckpoints must be called in read order, which ackqueue.Queue guarantees.
func (t *offsetTracker) acknowledgeCheckpoints(checkpoints []offsetCheckpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, checkpoint := range checkpoints {
		checkpoint.cursor.ackedCheckpoint = checkpoint
	}
}

func (t *offsetTracker) listUncommitted() (
	checkpoints map[topicPartition]offsetCheckpoint, request map[string]map[int32]kgo.EpochOffset,
) {
	t.mu.Lock()
	defer t.mu.Unlock()
	checkpoints = map[topicPartition]offsetCheckpoint{}
	request = map[string]map[int32]kgo.EpochOffset{}
	for partition, cursor := range t.cursors {
		if cursor.ackedCheckpoint != cursor.committedCheckpoint {
			if request[partition.topic] == nil {
				request[partition.topic] = map[int32]kgo.EpochOffset{}
			}
			checkpoints[partition] = cursor.ackedCheckpoint
			request[partition.topic][partition.index] = cursor.ackedCheckpoint.nextOffset
		}
	}
	return checkpoints, request
}

func (t *offsetTracker) commitOffsets(ctx context.Context, client *kgo.Client) (err error) {
	t.commitMu.Lock()
	defer t.commitMu.Unlock()
	checkpoints, request := t.listUncommitted()
	if len(checkpoints) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, partition := range topic.Partitions {
				checkpoint := checkpoints[topicPartition{topic.Topic, partition.Partition}]
				topic.Partitions[i].Metadata = new(checkpoint.formatMetadata())
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, request, func(
		_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, requestErr error,
	) {
		if requestErr != nil {
			err = requestErr
			return
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	})
	if err != nil {
		return fmt.Errorf("cannot commit the consumer group's offsets: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, checkpoint := range checkpoints {
		checkpoint.cursor.committedCheckpoint = checkpoint
	}
	for topic := range request {
		if i, found := slices.BinarySearch(t.committedTopics, topic); !found {
			t.committedTopics = slices.Insert(t.committedTopics, i, topic)
		}
	}
	return nil
}

func (t *offsetTracker) listCommittedTopics() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.committedTopics)
}
