package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

func newPartitionRecord(record *kgo.Record) debezium.PartitionRecord {
	return debezium.PartitionRecord{Offset: record.Offset, Key: record.Key, Value: record.Value}
}

func isControlRecord(record *kgo.Record) bool { return record.Attrs.IsControl() }

// getMovedKeyHash returns the hash of the key of a delete that markMoves has marked, and 0 for any other record.
func getMovedKeyHash(record *kgo.Record) uint64 {
	if record.Value == nil || len(record.Headers) == 0 ||
		record.Headers[len(record.Headers)-1].Key != debezium.MovedHeader {
		return 0
	}
	return debezium.HashKey(record.Key)
}

// markMoves sets debezium.MovedHeader on the records of a partition that debezium_mongo must skip. The processor cannot
// do this, because only the consumer reads a partition in order and can wait for the acknowledgment of earlier records.
func (c *Consumer) markMoves(ctx context.Context, cursor *partitionCursor, records []*kgo.Record) error {
	if c.Format == FormatBSON {
		return nil
	}
	// A Kafka transaction can end between a delete and its tombstone.
	if slices.ContainsFunc(records, isControlRecord) {
		records = slices.DeleteFunc(slices.Clone(records), isControlRecord)
	}
	if len(records) == 0 {
		return nil
	}
	partitionRecords := make([]debezium.PartitionRecord, len(records))
	for i, record := range records {
		partitionRecords[i] = newPartitionRecord(record)
	}
	history := &partitionHistory{ctx: ctx, consumer: c, endPosition: cursor.getPosition(records[0])}
	history.endPosition.MaxTimestamp = max(history.endPosition.MaxTimestamp, records[0].Timestamp.UnixMilli())
	indexes, err := cursor.moveDetector.FindMoves(partitionRecords, history)
	for _, i := range indexes {
		// Concat copies, because the records of a batch may share one array of headers.
		movedHeader := []kgo.RecordHeader{{Key: debezium.MovedHeader, Value: []byte("true")}}
		records[i].Headers = slices.Concat(records[i].Headers, movedHeader)
	}
	return err
}
