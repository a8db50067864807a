package kafka

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

const testTopic = "changes"

var firstPartition = topicPartition{topic: testTopic, index: 0}

func newTestQueue() *ackqueue.Queue {
	return ackqueue.New(message.Encoder{}, 64<<20, new(flush.Signal))
}

func newTestRecord(partitionIndex int32, offset, timestampMillis int64) *kgo.Record {
	return &kgo.Record{
		Topic:     testTopic,
		Partition: partitionIndex,
		Offset:    offset,
		Timestamp: time.UnixMilli(timestampMillis),
		Value:     fmt.Appendf(nil, `{"_id":%d}`, offset),
	}
}

// newFetches returns the result of a poll that fetched records, which belong to one partition.
func newFetches(records ...*kgo.Record) kgo.Fetches {
	partition := kgo.FetchPartition{Partition: records[0].Partition, Records: records}
	return kgo.Fetches{{Topics: []kgo.FetchTopic{{Topic: testTopic, Partitions: []kgo.FetchPartition{partition}}}}}
}

// restoreCursor returns the cursor of a group member that is assigned firstPartition with the given offset metadata.
func restoreCursor(t *testing.T, metadata *string) *partitionCursor {
	var tracker offsetTracker
	response := &kmsg.OffsetFetchResponse{Topics: []kmsg.OffsetFetchResponseTopic{{
		Topic:      testTopic,
		Partitions: []kmsg.OffsetFetchResponseTopicPartition{{Partition: 0, Metadata: metadata}},
	}}}
	require.NoError(t, tracker.restoreMetadata(t.Context(), nil, response))
	return tracker.getCursor(firstPartition)
}

// listUncommittedOffsets returns the offsets that the next commit would send, by partition index.
func listUncommittedOffsets(tracker *offsetTracker) map[int32]int64 {
	_, request := tracker.listUncommitted()
	offsets := map[int32]int64{}
	for partitionIndex, epochOffset := range request[testTopic] {
		offsets[partitionIndex] = epochOffset.Offset
	}
	return offsets
}

func TestOffsetMetadataKeepsStoredFormat(t *testing.T) {
	for metadata, checkpoint := range map[string]offsetCheckpoint{
		"kyma1:0":                            {},
		"kyma1:1700000000123":                {maxTimestamp: 1700000000123},
		"kyma1:5,moved=18446744073709551615": {maxTimestamp: 5, movedKeyHash: 1<<64 - 1},
	} {
		t.Run(metadata, func(t *testing.T) {
			assert.Equal(t, metadata, checkpoint.formatMetadata())
			cursor := restoreCursor(t, &metadata)
			assert.Equal(t, checkpoint.maxTimestamp, cursor.maxTimestamp)
			assert.Equal(t, checkpoint.movedKeyHash, cursor.movedKeyHash)
			assert.Equal(t, debezium.ResumeMoveDetector(checkpoint.movedKeyHash), cursor.moveDetector)
		})
	}
}

func TestUnrecognizedOffsetMetadataIsIgnored(t *testing.T) {
	for name, metadata := range map[string]*string{
		"null":              nil,
		"empty":             new(""),
		"member ID":         new("consumer-1-8f6c"),
		"newer version":     new("kyma2:5"),
		"invalid timestamp": new("kyma1:x"),
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, newPartitionCursor(firstPartition), restoreCursor(t, metadata))
		})
	}
}

// The partition hash is part of every LSN that is derived from a Kafka position.
func TestPartitionHashIsStable(t *testing.T) {
	assert.Equal(t, uint32(0x434718a4), newPartitionCursor(topicPartition{topic: testTopic, index: 3}).partitionHash)
}

func TestResumedCursorMatchesUninterruptedCursor(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		uninterruptedCursor := newPartitionCursor(firstPartition)
		resumedCursor := newPartitionCursor(firstPartition)
		var expectedMaxTimestamp int64
		for offset := range int64(50) {
			timestampMillis := 1000 + 10*offset - random.Int64N(200)
			expectedMaxTimestamp = max(expectedMaxTimestamp, timestampMillis)
			record := newTestRecord(0, offset, timestampMillis)
			var expectedKeyHash uint64
			if random.IntN(4) == 0 {
				record.Key = fmt.Append(nil, offset)
				record.Headers = []kgo.RecordHeader{{Key: debezium.MovedHeader}}
				expectedKeyHash = debezium.HashKey(record.Key)
			}
			uninterruptedCursor.advancePastRecord(record)
			checkpoint := resumedCursor.advancePastRecord(record)
			position := resumedCursor.getPosition(record)
			require.Equal(t, uninterruptedCursor.getPosition(record), position, "seed %d", seed)
			require.Equal(t, expectedMaxTimestamp, position.MaxTimestamp, "seed %d", seed)
			if random.IntN(3) == 0 {
				resumedCursor = restoreCursor(t, new(checkpoint.formatMetadata()))
			}
			require.Equal(t, expectedKeyHash, resumedCursor.movedKeyHash, "seed %d", seed)
		}
	}
}

func TestOutOfOrderAcksCommitOnlyTheAcknowledgedPrefix(t *testing.T) {
	type sentBatch struct {
		partitionIndex int32
		nextOffset     int64
		ackFunc        service.AckFunc
		isAcked        bool
	}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		consumer := &Consumer{AckQueue: newTestQueue(), Format: FormatJSON}
		batches := make([]sentBatch, 20)
		nextOffsets := map[int32]int64{}
		for i := range batches {
			partitionIndex := random.Int32N(3)
			var records []*kgo.Record
			for range 1 + random.IntN(4) {
				offset := nextOffsets[partitionIndex] + random.Int64N(3) // Log compaction leaves gaps.
				records = append(records, newTestRecord(partitionIndex, offset, 1))
				nextOffsets[partitionIndex] = offset + 1
			}
			require.NoError(t, consumer.sendFetches(t.Context(), newFetches(records...)))
			messages, ackFunc, err := consumer.AckQueue.Read(t.Context())
			require.NoError(t, err)
			require.Len(t, messages, len(records))
			batches[i] = sentBatch{partitionIndex, nextOffsets[partitionIndex], ackFunc, false}
		}
		require.Empty(t, listUncommittedOffsets(&consumer.offsets))

		for _, i := range random.Perm(len(batches)) {
			require.NoError(t, batches[i].ackFunc(t.Context(), nil))
			batches[i].isAcked = true
			expectedOffsets := map[int32]int64{}
			for _, batch := range batches {
				if !batch.isAcked {
					break
				}
				expectedOffsets[batch.partitionIndex] = batch.nextOffset
			}
			require.Equal(t, expectedOffsets, listUncommittedOffsets(&consumer.offsets), "seed %d", seed)
		}
	}
}

func TestAckFromPreviousAssignmentIsNotCommitted(t *testing.T) {
	var tracker offsetTracker
	staleCheckpoint := tracker.getCursor(firstPartition).advancePastRecord(newTestRecord(0, 9, 1))
	retainedCheckpoint := tracker.getCursor(topicPartition{testTopic, 1}).advancePastRecord(newTestRecord(1, 4, 1))
	tracker.removePartitions(map[string][]int32{testTopic: {0}})
	reassignedCheckpoint := tracker.getCursor(firstPartition).advancePastRecord(newTestRecord(0, 2, 1))

	tracker.acknowledgeCheckpoints([]offsetCheckpoint{staleCheckpoint, retainedCheckpoint})
	assert.Equal(t, map[int32]int64{1: 5}, listUncommittedOffsets(&tracker))
	tracker.acknowledgeCheckpoints([]offsetCheckpoint{reassignedCheckpoint})
	assert.Equal(t, map[int32]int64{0: 3, 1: 5}, listUncommittedOffsets(&tracker))
}

func TestBacklogAdvancesMonotonically(t *testing.T) {
	pendingBacklog := partitionBacklog{firstPartition: {nextOffset: 2, endOffset: 10}}
	pendingBacklog.advancePartition(firstPartition, 9)
	pendingBacklog.advancePartition(firstPartition, 5)
	pendingBacklog.advancePartition(topicPartition{testTopic, 1}, 20)
	assert.Equal(t, partitionBacklog{firstPartition: {nextOffset: 9, endOffset: 10}}, pendingBacklog)
	pendingBacklog.advancePartition(firstPartition, 10)
	assert.Empty(t, pendingBacklog)
}

func TestBatchBoundaryKeepsTombstoneWithPrecedingRecord(t *testing.T) {
	record := newTestRecord(0, 0, 1)
	tombstone := &kgo.Record{Key: []byte("key")}
	recordBytes := estimateRecordSize(record)

	recordCount, size := countRecordsToFill([]*kgo.Record{record, record, record}, recordBytes+1)
	assert.Equal(t, 2, recordCount)
	assert.Equal(t, 2*recordBytes, size)

	recordCount, size = countRecordsToFill([]*kgo.Record{record, tombstone, record}, recordBytes)
	assert.Equal(t, 2, recordCount)
	assert.Equal(t, recordBytes+estimateRecordSize(tombstone), size)
}
