package debezium

import (
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

const (
	// maxCommitSkewMillis bounds the difference between the event times of one transaction on two shards. Each shard
	// commits separately, possibly after an election, so other changes can come between their records.
	maxCommitSkewMillis = 30_000
	// initialRereadCount is the number of offsets that restoreInsertTracker rereads in its first attempt.
	initialRereadCount = 1024
)

// insertTracker holds the recent inserts in transactions that no delete has been paired with.
type insertTracker struct {
	// stacks maps an envelopeSummary.pairingHash to its inserts, in record order. No stack is empty.
	stacks map[xxh3.Uint128][]unpairedInsert
	// evictionTimeMillis is the event time at which expired stacks were last removed.
	evictionTimeMillis int64
	// lastKeyHash is the HashKey of the last record.
	lastKeyHash uint64
}

type unpairedInsert struct {
	offset, eventTimeMillis int64
	// afterHash is reset to 0 by the next delete of the document in the transaction.
	afterHash uint64
}

// restoreInsertTracker returns the tracker for the records from endOffset on, whose first delete in a transaction has
// the event time deleteTimeMillis. It doubles the reread range until that includes every insert that may be paired.
func restoreInsertTracker(history PartitionHistory, endOffset, deleteTimeMillis int64) (*insertTracker, error) {
	for rereadCount := int64(initialRereadCount); ; rereadCount *= 2 {
		tracker := &insertTracker{stacks: map[xxh3.Uint128][]unpairedInsert{}}
		if endOffset == 0 {
			return tracker, nil
		}
		var parser summaryParser
		startOffset := max(0, endOffset-rereadCount)
		isRangeComplete := startOffset == 0
		for record, err := range history.ReadRecords(startOffset) {
			if err != nil {
				return nil, err
			}
			if !isRangeComplete {
				summary, ok := parser.parseSummary(record)
				if ok && summary.eventTimeMillis >= deleteTimeMillis-maxCommitSkewMillis {
					break
				}
				isRangeComplete = ok
			}
			tracker.addRecord(&parser, record)
		}
		if isRangeComplete {
			return tracker, nil
		}
	}
}

// addRecord must be called for each record in order. If record is a delete, it returns the insert that it removes.
func (t *insertTracker) addRecord(parser *summaryParser, record PartitionRecord) (insert Insert, isPaired bool) {
	t.lastKeyHash = HashKey(record.Key)
	if !mayBeInTransaction(record.Value) || (!mayHaveOp(record.Value, `"c"`) && !mayHaveOp(record.Value, `"d"`)) {
		return insert, false
	}
	summary, ok := parser.parseSummary(record)
	switch {
	case !ok || !summary.isInTransaction:
	case summary.op == change.Insert:
		t.evictExpiredInserts(summary.eventTimeMillis)
		t.pushInsert(summary, record.Offset)
	case summary.op == change.Delete:
		insert.Document = summary.document
		insert.Offset, isPaired = t.popInsert(summary.pairingHash)
	}
	return insert, isPaired
}

func (t *insertTracker) pushInsert(summary envelopeSummary, offset int64) {
	stack := t.stacks[summary.pairingHash]
	// Two inserts with no delete between them are on different shards, and differ in the shard key. An identical one
	// has been repeated by the connector after a restart.
	if !slices.ContainsFunc(stack, func(insert unpairedInsert) bool { return insert.afterHash == summary.afterHash }) {
		t.stacks[summary.pairingHash] = append(stack, unpairedInsert{
			offset: offset, eventTimeMillis: summary.eventTimeMillis, afterHash: summary.afterHash,
		})
	}
}

func (t *insertTracker) popInsert(pairingHash xxh3.Uint128) (offset int64, found bool) {
	stack := t.stacks[pairingHash]
	if len(stack) == 0 {
		return 0, false
	}
	for i := range stack {
		stack[i].afterHash = 0
	}
	t.stacks[pairingHash] = stack[:len(stack)-1]
	if len(stack) == 1 {
		delete(t.stacks, pairingHash)
	}
	return stack[len(stack)-1].offset, true
}

// evictExpiredInserts scans the stacks once per maxCommitSkewMillis. Event times decrease when the connector restarts.
func (t *insertTracker) evictExpiredInserts(eventTimeMillis int64) {
	if max(eventTimeMillis-t.evictionTimeMillis, t.evictionTimeMillis-eventTimeMillis) < maxCommitSkewMillis {
		return
	}
	t.evictionTimeMillis = eventTimeMillis
	maps.DeleteFunc(t.stacks, func(_ xxh3.Uint128, stack []unpairedInsert) bool {
		return stack[len(stack)-1].eventTimeMillis < eventTimeMillis-maxCommitSkewMillis
	})
}
