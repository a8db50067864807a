package change

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Batch is a sequence of changes to one collection, encoded as one BSON document (kyma_run is a stored name):
//
//	{kyma_run: 1, database: "shop", collection: "orders", count: 2,
//	 changes: [{op: "insert", lsn: "82…", at: Date, docs: [{…}, …], observed: Date}, …]}
//
// Consecutive changes with the same op, LSN and times, such as the rows of a snapshot, share one entry. observed is
// optional, and is last so that a reader that does not know it can still read the entry.
type Batch struct {
	Namespace Namespace
	Payload   []byte
	// ChangeCount is the value of the header's count field.
	ChangeCount  int
	changesArray []byte
}

const batchFormatVersion = 1

var batchMagic = rawbson.AppendKey(nil, rawbson.Int32, "kyma_run")

// IsBatch reports whether payload starts with the batch signature, which valid JSON cannot contain.
func IsBatch(payload []byte) bool {
	return len(payload) > 4 && bytes.HasPrefix(payload[4:], batchMagic)
}

// ParseBatch parses the header of a batch. The result aliases payload.
func ParseBatch(payload []byte) (Batch, error) {
	version := rawbson.Lookup(payload, "kyma_run")
	if version.Type == rawbson.Int32 && version.Int() != batchFormatVersion {
		return Batch{}, fmt.Errorf("the BSON batch has format version %d, which needs a newer kyma-connect",
			version.Int())
	}
	database := rawbson.Lookup(payload, "database")
	collection := rawbson.Lookup(payload, "collection")
	changes := rawbson.Lookup(payload, "changes")
	count := rawbson.Lookup(payload, "count")
	if database.Type != rawbson.String || collection.Type != rawbson.String || changes.Type != rawbson.Array ||
		count.Type != rawbson.Int32 || count.Int() < 0 || count.Int() > int64(len(payload)/len(EmptyDoc)) {
		return Batch{}, fmt.Errorf("%w: the BSON batch is truncated or corrupt", rawbson.ErrMalformed)
	}
	return Batch{
		Namespace:    Namespace{Database: string(database.Text()), Collection: string(collection.Text())},
		Payload:      payload,
		ChangeCount:  int(count.Int()),
		changesArray: changes.Data,
	}, nil
}

// ForEachChange calls visit on every change, in order, without setting Key. visit may retain the slices of a change,
// but not the pointer.
func (b Batch) ForEachChange(visit func(*Change) error) error {
	var change Change
	entries := rawbson.NewIterator(b.changesArray)
	for entries.Next() {
		docs, err := readEntry(entries.Value().Data, &change)
		if err != nil {
			return err
		}
		for docs.Next() {
			if docs.Value().Type != rawbson.Document {
				return errInvalidEntry
			}
			change.Doc = docs.Value().Data
			if err := visit(&change); err != nil {
				return err
			}
		}
		if err := docs.Err(); err != nil {
			return err
		}
	}
	return entries.Err()
}

var errInvalidEntry = errors.New("the BSON batch contains an invalid change entry")

func readEntry(entry []byte, change *Change) (docs rawbson.Iterator, err error) {
	var values [4]rawbson.Value
	fields := rawbson.NewIterator(entry)
	for i, expectedType := range [...]rawbson.Type{rawbson.String, rawbson.String, rawbson.Date, rawbson.Array} {
		if !fields.Next() || fields.Value().Type != expectedType {
			return docs, errInvalidEntry
		}
		values[i] = fields.Value()
	}
	if op := values[0].Text(); string(op) != change.Op.String() {
		change.Op, err = ParseOp(string(op))
	}
	change.LSN = values[1].Text()
	change.EventTimeMillis = values[2].Int()
	if fields.Next() && fields.Value().Type == rawbson.Date {
		change.ObservedTimeMillis = fields.Value().Int()
	} else {
		change.InferObservedTime()
	}
	return rawbson.NewIterator(values[3].Data), err
}

// BatchBuilder encodes a Batch.
type BatchBuilder struct {
	namespace   Namespace
	buf         []byte
	lastChange  Change
	changeCount int
	// countOffset is the offset in buf of the header's count value.
	countOffset int
	// These are the offsets in buf of the unterminated changes array, entry and docs array.
	changesOffset, entryOffset, docsOffset int
	// entryCount and entryDocCount are the lengths of the changes array and of the current docs array.
	entryCount, entryDocCount int
}

// NewBatchBuilder starts a batch with capacity for about sizeHint bytes of changes.
func NewBatchBuilder(namespace Namespace, sizeHint int) *BatchBuilder {
	buf, _ := rawbson.BeginDocument(make([]byte, 0, sizeHint+512))
	buf = rawbson.AppendInt32(append(buf, batchMagic...), batchFormatVersion)
	buf = rawbson.AppendString(rawbson.AppendKey(buf, rawbson.String, "database"), namespace.Database)
	buf = rawbson.AppendString(rawbson.AppendKey(buf, rawbson.String, "collection"), namespace.Collection)
	builder := &BatchBuilder{namespace: namespace}
	buf, builder.countOffset = rawbson.BeginDocument(rawbson.AppendKey(buf, rawbson.Int32, "count"))
	builder.buf, builder.changesOffset = rawbson.BeginDocument(rawbson.AppendKey(buf, rawbson.Array, "changes"))
	return builder
}

// Add is AddChange for a change that was observed at its event time.
func (b *BatchBuilder) Add(op Op, lsn []byte, eventTimeMillis int64, doc []byte) {
	b.AddChange(&Change{
		Op: op, LSN: lsn, EventTimeMillis: eventTimeMillis, ObservedTimeMillis: eventTimeMillis, Doc: doc,
	})
}

// AddChange appends a copy of change. It ignores Key.
func (b *BatchBuilder) AddChange(change *Change) {
	if b.changeCount == 0 || change.Op != b.lastChange.Op || change.EventTimeMillis != b.lastChange.EventTimeMillis ||
		change.ObservedTimeMillis != b.lastChange.ObservedTimeMillis || !bytes.Equal(change.LSN, b.lastChange.LSN) {
		b.closeEntry()
		b.buf, b.entryOffset = rawbson.BeginDocument(rawbson.AppendIndex(b.buf, rawbson.Document, b.entryCount))
		b.buf = rawbson.AppendString(rawbson.AppendKey(b.buf, rawbson.String, "op"), change.Op.String())
		b.buf = rawbson.AppendString(rawbson.AppendKey(b.buf, rawbson.String, "lsn"), change.LSN)
		lsn := b.buf[len(b.buf)-1-len(change.LSN) : len(b.buf)-1] // The caller may reuse the buffer of change.LSN.
		b.buf = rawbson.AppendInt64(rawbson.AppendKey(b.buf, rawbson.Date, "at"), change.EventTimeMillis)
		b.buf, b.docsOffset = rawbson.BeginDocument(rawbson.AppendKey(b.buf, rawbson.Array, "docs"))
		b.lastChange = Change{
			Op:                 change.Op,
			LSN:                lsn,
			EventTimeMillis:    change.EventTimeMillis,
			ObservedTimeMillis: change.ObservedTimeMillis,
		}
		b.entryCount++
		b.entryDocCount = 0
	}
	b.buf = append(rawbson.AppendIndex(b.buf, rawbson.Document, b.entryDocCount), change.Doc...)
	b.entryDocCount++
	b.changeCount++
}

// Finish returns the batch. The builder must not be used afterward.
func (b *BatchBuilder) Finish() Batch {
	b.closeEntry()
	rawbson.SetLength(b.buf[b.countOffset:], b.changeCount)
	payload := rawbson.EndDocument(rawbson.EndDocument(b.buf, b.changesOffset), 0)
	return Batch{b.namespace, payload, b.changeCount, payload[b.changesOffset : len(payload)-1]}
}

func (b *BatchBuilder) closeEntry() {
	if b.changeCount > 0 {
		b.buf = rawbson.AppendKey(rawbson.EndDocument(b.buf, b.docsOffset), rawbson.Date, "observed")
		b.buf = rawbson.EndDocument(rawbson.AppendInt64(b.buf, b.lastChange.ObservedTimeMillis), b.entryOffset)
	}
}

// Delivery is a group of batches that are acknowledged together.
type Delivery struct {
	Batches []Batch
	// SnapshotSize is the estimated document count of the snapshot that the batches belong to. It is 0 for change
	// stream events.
	SnapshotSize int64
	// OnFailure may be nil. It is called immediately before the acknowledgment, with the number of rows in each batch
	// on which a processor failed.
	OnFailure func(namespace Namespace, rowCount int)
}
