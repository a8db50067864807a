package debezium

import (
	"bytes"
	"iter"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// MovedHeader marks a delete or a tombstone whose document still exists, on another shard.
const MovedHeader = addedFieldPrefix + "kyma_moved"

// DocumentID identifies a document.
type DocumentID struct {
	Namespace    change.Namespace
	KeyType, Key string
}

// PartitionRecord is a record of a partition. A tombstone's Value is nil.
type PartitionRecord struct {
	Offset     int64
	Key, Value []byte
}

// Insert identifies the record that inserted a document.
type Insert struct {
	Document DocumentID
	Offset   int64
}

// PartitionHistory reads the records and table rows that precede the current records, which FindMoves receives.
type PartitionHistory interface {
	// ReadRecords yields the retained records from startOffset up to the current records. It ends at the first error.
	ReadRecords(startOffset int64) iter.Seq2[PartitionRecord, error]
	// CheckExistence reports whether the document of each insert existed before it, according to the changes that
	// precede both the insert and the current records.
	CheckExistence(inserts []Insert) (map[Insert]bool, error)
}

// MoveDetector finds the shard key changes in one partition that deliver their insert before their delete.
//
// MongoDB moves a document between shards with a delete and an insert in one transaction, in either order. Debezium
// keys both by _id alone, so an insert and then a delete are the same records as a document that one transaction
// created and deleted. Each delete is therefore paired with the latest unpaired insert of its document in its
// transaction, and is a moved delete if the document existed before that insert.
//
// The result depends neither on fetch boundaries nor on restarts, because the unpaired inserts are rebuilt from the
// partition. The tables cannot provide them, since they store no transaction ID and no moved delete. Offset metadata is
// limited to 4 KiB. Delaying the commit until a transaction ends would stall it on an idle partition, since no record
// marks that end.
//
// The zero value is ready for the first records that a consumer reads from the partition.
type MoveDetector struct {
	// inserts is nil until the first delete in a transaction, so a partition without one needs no parsing or rereading.
	inserts *insertTracker
	// movedKeyHash identifies the last record if it was a moved delete, whose tombstone may follow. Otherwise it is 0.
	movedKeyHash uint64
}

// HashKey returns the hash of a Kafka key. It is never 0, and must not change, because offsets store it.
func HashKey(key []byte) uint64 { return max(1, xxh3.Hash(key)) }

// ResumeMoveDetector returns the detector for the records after a committed offset. movedKeyHash is the HashKey of the
// record before that offset if it is a moved delete, and otherwise 0.
func ResumeMoveDetector(movedKeyHash uint64) MoveDetector {
	return MoveDetector{movedKeyHash: movedKeyHash}
}

// FindMoves returns the indexes of the deletes and tombstones that must not delete their document. It must be called
// with all records of the partition, in order. It calls history.CheckExistence at most once, and only if records do
// not suffice.
func (d *MoveDetector) FindMoves(records []PartitionRecord, history PartitionHistory) (indexes []int, err error) {
	scan := moveScan{records: records, isMoved: map[int]bool{}}
	if d.inserts == nil {
		if firstDelete, found := scan.findTransactionalDelete(); found {
			d.inserts, err = restoreInsertTracker(history, records[0].Offset, firstDelete.eventTimeMillis)
		}
	}
	if d.inserts != nil {
		scan.precedingKeyHash = d.inserts.lastKeyHash
		err = scan.classifyDeletes(scan.pairDeletes(d.inserts), history)
	}
	if err != nil {
		return nil, err
	}
	for i, record := range records {
		isMovedTombstone := record.Value == nil && d.movedKeyHash != 0 && HashKey(record.Key) == d.movedKeyHash
		d.movedKeyHash = 0
		if scan.isMoved[i] {
			d.movedKeyHash = HashKey(record.Key)
		}
		if isMovedTombstone || scan.isMoved[i] {
			indexes = append(indexes, i)
		}
	}
	return indexes, nil
}

// moveScan is the state of one call of FindMoves.
type moveScan struct {
	records []PartitionRecord
	isMoved map[int]bool
	// precedingKeyHash is the HashKey of the record before records.
	precedingKeyHash uint64
	// previousIndexes maps a record's index to that of the previous record with its key, or -1. It is built lazily.
	previousIndexes []int
	parser          summaryParser
}

// pairedDelete is the index of a delete, and the insert that it is paired with.
type pairedDelete struct {
	index  int
	insert Insert
}

func (s *moveScan) findTransactionalDelete() (summary envelopeSummary, found bool) {
	for _, record := range s.records {
		if mayBeInTransaction(record.Value) && mayHaveOp(record.Value, `"d"`) {
			summary, found = s.parser.parseSummary(record)
			if found && summary.op == change.Delete && summary.isInTransaction {
				return summary, true
			}
		}
	}
	return summary, false
}

func (s *moveScan) pairDeletes(inserts *insertTracker) (pairs []pairedDelete) {
	for i, record := range s.records {
		if insert, isPaired := inserts.addRecord(&s.parser, record); isPaired {
			pairs = append(pairs, pairedDelete{index: i, insert: insert})
		}
	}
	return pairs
}

// classifyDeletes sets isMoved. pairs must be in record order, because a delete's result depends on earlier ones.
func (s *moveScan) classifyDeletes(pairs []pairedDelete, history PartitionHistory) (err error) {
	var existenceByInsert map[Insert]bool
	for i, pair := range pairs {
		existed, isKnown := s.checkExistence(pair)
		if !isKnown && existenceByInsert == nil {
			var inserts []Insert
			for _, remainingPair := range pairs[i:] {
				inserts = append(inserts, remainingPair.insert)
			}
			if existenceByInsert, err = history.CheckExistence(inserts); err != nil {
				return err
			}
		}
		s.isMoved[pair.index] = existed || (!isKnown && existenceByInsert[pair.insert])
	}
	return nil
}

// checkExistence reports whether the document existed before pair.insert, if records has an earlier change of it.
func (s *moveScan) checkExistence(pair pairedDelete) (existed, isKnown bool) {
	for i := s.findPreviousIndex(pair.index); i >= 0; i = s.findPreviousIndex(i) {
		record := s.records[i]
		if record.Offset >= pair.insert.Offset {
			continue
		}
		if record.Value == nil && !s.followsSameKey(i) { // Log compaction has removed the tombstone's delete.
			return false, true
		}
		// Another collection in the same topic may have the same key.
		summary, ok := s.parser.parseSummary(record)
		if ok && summary.document.Namespace == pair.insert.Document.Namespace {
			return summary.op != change.Delete || s.isMoved[i], true
		}
	}
	return false, false
}

func (s *moveScan) followsSameKey(index int) bool {
	if index == 0 {
		return HashKey(s.records[0].Key) == s.precedingKeyHash
	}
	return bytes.Equal(s.records[index].Key, s.records[index-1].Key)
}

func (s *moveScan) findPreviousIndex(index int) int {
	if s.previousIndexes == nil {
		s.previousIndexes = make([]int, len(s.records))
		nextIndexByKey := map[string]int{}
		for i, record := range s.records {
			s.previousIndexes[i] = nextIndexByKey[string(record.Key)] - 1
			nextIndexByKey[string(record.Key)] = i + 1
		}
	}
	return s.previousIndexes[index]
}
