package change

import (
	"bytes"
	"iter"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// List is a sequence of changes. It stores offsets instead of the pointers of a []Change, so the garbage collector
// does not scan the changes that are queued for a commit. The zero List is empty.
type List struct {
	// data contains the documents and the LSNs, and keys contains the key texts.
	data, keys []byte
	keyTypes   []string
	rows       []listRow
}

type listRow struct {
	doc, lsn, key      byteRange
	eventTimeMillis    int64
	observedTimeMillis int64
	keyTypeIndex       int32
	op                 Op
}

type byteRange struct{ start, end int }

func (r byteRange) sliceBuffer(buffer []byte) []byte { return buffer[r.start:r.end:r.end] }

// NewList returns a List of copies of the changes.
func NewList(changes ...Change) (list List) {
	for i := range changes {
		list.Append(&changes[i])
	}
	return list
}

// DecodeChanges returns every change with its Key. It does not copy the documents.
func (b Batch) DecodeChanges() (List, error) { return b.DecodeNestedChanges("") }

// DecodeNestedChanges is DecodeChanges for documents whose _id is inside the subdocument parentField. If parentField
// is empty, _id is a top-level field.
func (b Batch) DecodeNestedChanges(parentField string) (List, error) {
	list := List{
		data: slices.Clip(b.Payload),
		keys: make([]byte, 0, 24*b.ChangeCount),
		rows: make([]listRow, 0, b.ChangeCount),
	}
	// The capacity of a subslice ends where that of Payload ends, so the difference is the offset of the subslice.
	findRange := func(subslice []byte) byteRange {
		start := cap(b.Payload) - cap(subslice)
		return byteRange{start, start + len(subslice)}
	}
	err := b.ForEachChange(func(change *Change) (err error) {
		var key Key
		if change.Op != Truncate {
			idParent := change.Doc
			if parentField != "" {
				idParent = rawbson.Lookup(idParent, parentField).Data
			}
			key, list.keys, err = AppendKey(list.keys, rawbson.Lookup(idParent, "_id"))
		}
		list.appendRow(change, findRange(change.Doc), findRange(change.LSN), key)
		return err
	})
	return list, err
}

// Grow reserves capacity for changeCount more changes and byteCount more bytes of documents.
func (l *List) Grow(changeCount, byteCount int) {
	l.rows = slices.Grow(l.rows, changeCount)
	l.data = slices.Grow(l.data, byteCount)
}

// Append appends a copy of change.
func (l *List) Append(change *Change) {
	appendData := func(subslice []byte) byteRange {
		l.data = append(l.data, subslice...)
		return byteRange{len(l.data) - len(subslice), len(l.data)}
	}
	var lsn byteRange
	if length := len(l.rows); length > 0 && bytes.Equal(l.LSN(length-1), change.LSN) {
		lsn = l.rows[length-1].lsn
	} else {
		lsn = appendData(change.LSN)
	}
	l.keys = append(l.keys, change.Key.Text...)
	l.appendRow(change, appendData(change.Doc), lsn, change.Key)
}

// appendRow requires that key.Text has just been appended to l.keys.
func (l *List) appendRow(change *Change, doc, lsn byteRange, key Key) {
	if length := len(l.keyTypes); length == 0 || l.keyTypes[length-1] != key.Type {
		l.keyTypes = append(l.keyTypes, key.Type)
	}
	l.rows = append(l.rows, listRow{
		doc:                doc,
		lsn:                lsn,
		key:                byteRange{len(l.keys) - len(key.Text), len(l.keys)},
		eventTimeMillis:    change.EventTimeMillis,
		observedTimeMillis: change.ObservedTimeMillis,
		keyTypeIndex:       int32(len(l.keyTypes) - 1),
		op:                 change.Op,
	})
}

// Len returns the number of changes.
func (l *List) Len() int { return len(l.rows) }

// LSN returns the LSN of change i.
func (l *List) LSN(i int) []byte { return l.rows[i].lsn.sliceBuffer(l.data) }

// DocumentSize returns the size in bytes of the document of change i.
func (l *List) DocumentSize(i int) int { return l.rows[i].doc.end - l.rows[i].doc.start }

// ContainsOp reports whether predicate is true for the Op of any change.
func (l *List) ContainsOp(predicate func(Op) bool) bool {
	return slices.ContainsFunc(l.rows, func(row listRow) bool { return predicate(row.op) })
}

// ReadChange stores the change at index i in change, whose slices then alias the list.
func (l *List) ReadChange(i int, change *Change) {
	row := &l.rows[i]
	change.Op = row.op
	change.EventTimeMillis = row.eventTimeMillis
	change.ObservedTimeMillis = row.observedTimeMillis
	change.LSN = row.lsn.sliceBuffer(l.data)
	// Doc keeps its spare capacity, which rawbson.Iterator.AdvanceIfKey needs for its 16-byte loads.
	change.Doc = l.data[row.doc.start:row.doc.end]
	change.Key.Type = l.keyTypes[row.keyTypeIndex]
	change.Key.Text = row.key.sliceBuffer(l.keys)
	if row.op == Truncate {
		change.Key.Text = nil
	}
}

// All yields each change in order. The caller may retain the slices of a change, but not the pointer.
func (l *List) All() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		var change Change
		for i := range l.rows {
			l.ReadChange(i, &change)
			if !yield(&change) {
				return
			}
		}
	}
}

// Filter returns the changes for whose index predicate is true.
func (l *List) Filter(predicate func(int) bool) List {
	filtered := List{data: slices.Clip(l.data), keys: slices.Clip(l.keys), keyTypes: slices.Clip(l.keyTypes)}
	for i, row := range l.rows {
		if predicate(i) {
			filtered.rows = append(filtered.rows, row)
		}
	}
	return filtered
}
