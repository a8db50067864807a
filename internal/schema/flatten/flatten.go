package flatten

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Cell is one value of a row.
type Cell[T any] struct {
	Field *Field[T]
	Value
}

// MaxNameBytes is the maximum length of a column name. An object whose name is that long is not flattened, because
// each child would repeat the name.
const MaxNameBytes = 1024

const (
	// The field cache is cleared between documents when it exceeds maxCachedFields or maxCachedNameBytes. A document
	// that grows it to twice either limit is flattened without the cache.
	maxCachedFields    = 1 << 14
	maxCachedNameBytes = 1 << 20
	// A document with more than mapFieldThreshold new paths is assumed to contain a map that is keyed by ids.
	mapFieldThreshold = 256
)

// errUncacheable ends the cached walk of a document that needs an uncachedWalk.
var errUncacheable = errors.New("the document exceeds the field cache")

// Flattener flattens documents sequentially, and caches their paths. It is not safe for concurrent use.
type Flattener[T any] struct {
	shape          Shape
	root           *Field[T]
	fieldCount     int
	nameBytes      int
	documentCount  int
	cells          []Cell[T]
	extractedNames []string
	extractions    []extraction[T]
	// isUncacheable and hasLongPrefix describe the current document.
	isUncacheable bool
	hasLongPrefix bool
}

// Flatten calls visit on the cells of a change: once, or in batches if the document has very many paths. Each call
// overwrites the previous cells, but not their fields or the bytes of their values. Deletes and truncate records have
// no cells.
func (f *Flattener[T]) Flatten(shape Shape, event *change.Change, visit func([]Cell[T]) error) error {
	if !event.Op.HasFields() {
		return nil
	}
	if len(event.Doc) > rawbson.MaxDocumentBytes {
		return rawbson.ErrTooLarge
	}
	switch err := f.walkCached(shape, event); {
	case err == nil:
		return visit(f.cells)
	case errors.Is(err, errUncacheable):
		return f.walkUncached(event.Doc, visit)
	default:
		return err
	}
}

// walkCached sets f.cells to all cells of a change.
func (f *Flattener[T]) walkCached(shape Shape, event *change.Change) (err error) {
	if f.root == nil || f.fieldCount > maxCachedFields || f.nameBytes > maxCachedNameBytes || shape != f.shape {
		f.shape = shape
		f.root = &Field[T]{}
		f.fieldCount = 0
		f.nameBytes = 0
		f.resetExtractions()
	}
	f.documentCount++
	f.isUncacheable = false
	f.hasLongPrefix = false
	f.cells = f.cells[:0]
	previousFieldCount := f.fieldCount
	switch {
	case shape.Flat:
		err = f.walkFlatRow(event.Doc, true)
	case shape.Mode == Packed:
		f.appendCell(f.getTopLevelField([]byte(PackedID)), newStringValue(event.Key.Text))
		f.appendCell(f.getTopLevelField([]byte(PackedDocument)), rawbson.Value{Type: rawbson.Document, Data: event.Doc})
	default:
		err = f.walkObject(f.root, event.Doc)
	}
	if err != nil {
		return err
	}
	if f.hasLongPrefix && shape.sumPrefixBytes(event.Doc, 0, 0) > getPrefixBudget(event.Doc) {
		return errUncacheable
	}
	if len(f.extractions) > 0 {
		f.extractFields(f.findPackedDocument(), f.hasTopLevelField)
	}
	if f.fieldCount-previousFieldCount > mapFieldThreshold {
		// Columns are allocated in order of first occurrence. Sorting by depth gives the map's siblings priority.
		slices.SortStableFunc(f.cells, func(a, b Cell[T]) int { return cmp.Compare(a.Field.depth, b.Field.depth) })
	}
	return nil
}

// Release clears the references to the last documents, which would otherwise retain their batches in memory.
func (f *Flattener[T]) Release() { clear(f.cells[:cap(f.cells)]) }

func (f *Flattener[T]) walkObject(parent *Field[T], doc []byte) error {
	if parent.depth >= rawbson.MaxDepth {
		return rawbson.ErrTooDeep
	}
	canDescend := parent.depth+1 != f.shape.Depth
	members := rawbson.NewIterator(doc)
	for predictedField := &parent.firstChild; ; {
		field := *predictedField
		if field == nil || !members.AdvanceIfKey(&field.keyPrefix) {
			if !members.Next() {
				return members.Err()
			}
			field = f.getOrAddChild(parent, members.Key())
			*predictedField = field
		}
		predictedField = &field.nextSibling
		if parent.depth == 0 && parent.lastDocument != f.documentCount && field.key == "_id" {
			parent.lastDocument = f.documentCount // The first _id is the key. A duplicate _id is an ordinary field.
			if !f.shape.hasIDMembers(members.Value()) {
				continue
			}
		}
		field = f.recordOccurrence(parent, field)
		value := members.Value()
		if f.isUncacheable {
			return errUncacheable
		}
		if canDescend && f.shape.isFlattened(value) && len(field.prefix) < MaxNameBytes {
			f.hasLongPrefix = f.hasLongPrefix || len(field.prefix) >= longPrefixBytes
			if err := f.walkObject(field, value.Data); err != nil {
				return err
			}
		} else if value.Type != field.SkippedType {
			f.appendCell(field, value)
		}
	}
}

// walkFlatRow appends the cells of a flat row, from its top level and from _kyma_dynamic.
func (f *Flattener[T]) walkFlatRow(doc []byte, isTopLevel bool) error {
	members := rawbson.NewIterator(doc)
	for members.Next() {
		if isTopLevel && isSystemValue(members.Key(), members.Value()) {
			continue
		}
		if isTopLevel && string(members.Key()) == change.ColumnDynamic && members.Value().Type == rawbson.Document {
			if err := f.walkFlatRow(members.Value().Data, false); err != nil {
				return err
			}
			continue
		}
		if f.shape.isSkippedIDMember(string(members.Key())) {
			continue
		}
		field := f.getTopLevelField(members.Key())
		if f.isUncacheable || f.shape.isUnflattenedIDMap(field.Name, members.Value()) {
			return errUncacheable
		}
		if field.Name == "" {
			return newUnescapedNameError(field.key)
		}
		f.appendCell(field, members.Value())
	}
	return members.Err()
}

func (f *Flattener[T]) getTopLevelField(key []byte) *Field[T] {
	return f.recordOccurrence(f.root, f.getOrAddChild(f.root, key))
}

func isSystemValue(key []byte, value rawbson.Value) bool {
	switch string(key) {
	case change.ColumnKey, change.ColumnKeyType, change.ColumnNS, change.ColumnOp, change.ColumnLSN,
		change.ColumnEventAt:
		return true
	case change.ColumnDynamic:
		return value.Type == rawbson.Null
	}
	return false
}

func (f *Flattener[T]) appendCell(field *Field[T], raw rawbson.Value) {
	cellCount := len(f.cells)
	if cellCount == cap(f.cells) {
		f.cells = slices.Grow(f.cells, 1)
	}
	f.cells = f.cells[:cellCount+1] // Reslicing avoids zeroing the cell, which append would do.
	f.cells[cellCount].Field = field
	f.cells[cellCount].SetRaw(raw, &f.shape.Settings)
}
