package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

const (
	// lsnTimestampLength is the length of the prefix of a record's LSN that ends with KafkaPosition.MaxTimestamp.
	lsnTimestampLength = 18
	// rereadPollTimeout is how long a reread waits for records before it checks that they still exist.
	rereadPollTimeout = 2 * time.Second
)

// HistoryReader returns the rows of documents in the pipeline's tables whose LSN is below belowLSN, in LSN order.
type HistoryReader func(ctx context.Context, documents []debezium.DocumentID, belowLSN string) (
	map[debezium.DocumentID][]change.Change, error)

// partitionHistory implements debezium.PartitionHistory for one fetch.
type partitionHistory struct {
	ctx      context.Context
	consumer *Consumer
	// endPosition is the position of the first record of the fetch.
	endPosition message.KafkaPosition
}

// ReadRecords uses a client outside the group, so that the member's fetch position does not change.
func (h *partitionHistory) ReadRecords(startOffset int64) iter.Seq2[debezium.PartitionRecord, error] {
	return func(yield func(debezium.PartitionRecord, error) bool) {
		yieldRecord := func(record *kgo.Record) bool { return yield(newPartitionRecord(record), nil) }
		if err := h.visitRecords(startOffset, yieldRecord); err != nil {
			yield(debezium.PartitionRecord{}, err)
		}
	}
}

// visitRecords calls visit for each record from startOffset up to endPosition, until visit returns false.
func (h *partitionHistory) visitRecords(startOffset int64, visit func(*kgo.Record) bool) error {
	cluster := h.consumer.Cluster
	partitions := map[string]map[int32]kgo.Offset{
		h.endPosition.Topic: {h.endPosition.Partition: kgo.NewOffset().At(startOffset)},
	}
	// The reset offset applies if retention has removed startOffset.
	client, err := cluster.newClient(append(h.consumer.buildFetchOptions(),
		kgo.ConsumePartitions(partitions), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for h.ctx.Err() == nil {
		pollCtx, cancel := context.WithTimeout(h.ctx, rereadPollTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) {
			if isRemoved, err := h.areRecordsRemoved(client); isRemoved || err != nil {
				return err
			}
			continue
		}
		for _, failure := range fetches.Errors() {
			if err := h.consumer.classifyFetchError(h.ctx, fetches, failure); fatal.IsFatal(err) {
				return err
			} else if h.ctx.Err() == nil {
				cluster.logWarning(err)
			}
		}
		for record := range fetches.RecordsAll() {
			if record.Offset >= h.endPosition.Offset || (!record.Attrs.IsControl() && !visit(record)) {
				return nil
			}
		}
	}
	return h.ctx.Err()
}

// areRecordsRemoved reports whether retention has removed every record before endPosition. If it has also removed the
// later ones, a poll returns nothing until the next record is produced.
func (h *partitionHistory) areRecordsRemoved(client *kgo.Client) (isRemoved bool, err error) {
	err = h.consumer.Cluster.retryRequest(h.ctx, func(ctx context.Context) error {
		startOffsets, err := kadm.NewClient(client).ListStartOffsets(ctx, h.endPosition.Topic)
		if err = cmp.Or(err, startOffsets.Error()); err != nil {
			return fmt.Errorf("cannot list the start offsets of topic %s: %w", h.endPosition.Topic, err)
		}
		start, _ := startOffsets.Lookup(h.endPosition.Topic, h.endPosition.Partition)
		isRemoved = start.Offset >= h.endPosition.Offset
		return nil
	})
	return isRemoved, err
}

// CheckExistence waits until all earlier records are written, and reads the tables.
func (h *partitionHistory) CheckExistence(inserts []debezium.Insert) (map[debezium.Insert]bool, error) {
	if err := h.consumer.AckQueue.Drain(h.ctx); err != nil {
		return nil, err
	}
	var documents []debezium.DocumentID
	for _, insert := range inserts {
		documents = append(documents, insert.Document)
	}
	var rowsByDocument map[debezium.DocumentID][]change.Change
	err := retry.Do(h.ctx, func() (err error) {
		rowsByDocument, err = h.consumer.ReadHistory(h.ctx, documents, string(formatLSN(h.endPosition)))
		return err
	}, h.consumer.Cluster.logWarning)
	if err != nil {
		return nil, err
	}
	existenceByInsert := map[debezium.Insert]bool{}
	for _, insert := range inserts {
		rows := h.selectRowsBefore(rowsByDocument[insert.Document], insert.Offset)
		existenceByInsert[insert] = len(rows) > 0 && rows[len(rows)-1].Op.HasFields()
	}
	return existenceByInsert, nil
}

// selectRowsBefore returns the rows that precede the row of the record at offset, or all rows if that has none. It
// ignores the timestamp of the LSN, which is unknown for a reread record.
func (h *partitionHistory) selectRowsBefore(rows []change.Change, offset int64) []change.Change {
	if offset >= h.endPosition.Offset {
		return rows
	}
	position := h.endPosition
	position.Offset = offset
	lsnSuffix := formatLSN(position)[lsnTimestampLength:]
	for i, row := range slices.Backward(rows) {
		if bytes.HasSuffix(row.LSN, lsnSuffix) {
			return rows[:i]
		}
	}
	return rows
}

func formatLSN(position message.KafkaPosition) []byte {
	lsn, _ := (&message.BundleRecord{KafkaPosition: position}).AppendSyntheticLSN(nil)
	return lsn
}
