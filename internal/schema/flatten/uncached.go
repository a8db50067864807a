package flatten

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// uncachedBatchSize is the number of cells that an uncachedWalk holds at once.
const uncachedBatchSize = 256

// uncachedWalk flattens one document that has too many paths, or too long ones, for the field cache. It gives the same
// names and values as the cached walk, but discards each Field with its batch of cells.
type uncachedWalk[T any] struct {
	*Flattener[T]
	// prefixBudget is the number of prefix bytes that names outside groups may still repeat.
	prefixBudget int
}

// keyCounts counts occurrences by key. It stores digests, so that its size is independent of the keys' lengths.
type keyCounts map[xxh3.Uint128]int32

func (k keyCounts) countKey(key string) (occurrence int) {
	digest := xxh3.HashString128(key)
	k[digest]++
	return int(k[digest])
}

func (f *Flattener[T]) walkUncached(doc []byte, visit func([]Cell[T]) error) error {
	f.root = nil
	f.cells = nil
	walk := uncachedWalk[T]{Flattener: f, prefixBudget: getPrefixBudget(doc)}
	var err error
	if f.shape.Flat {
		err = walk.visitFlatRow(doc, visit)
	} else {
		err = walk.visitObject(doc, "", 0, nil, visit)
	}
	if err != nil {
		return err
	}
	return visit(f.cells)
}

// addCell adds a value whose name ends in suffix. The rest of name is the prefix of group, unless group is nil.
func (w *uncachedWalk[T]) addCell(
	name, suffix string, group *Group, value rawbson.Value, visit func([]Cell[T]) error,
) error {
	if len(w.cells) == uncachedBatchSize {
		if err := visit(w.cells); err != nil {
			return err
		}
		w.cells = w.cells[:0]
	}
	key := name
	if group != nil {
		key = suffix
	}
	w.appendCell(&Field[T]{Name: name, Group: group, jsonKey: extjson.AppendKey(nil, []byte(key))}, value)
	return nil
}

// visitObject visits the object's own values in a first pass, and its nested objects in a second. Columns are allocated
// in order of first occurrence, so this keeps a map with many keys from exhausting the budget before its siblings.
func (w *uncachedWalk[T]) visitObject(
	doc []byte, prefix string, depth int, group *Group, visit func([]Cell[T]) error,
) error {
	if depth >= rawbson.MaxDepth {
		return rawbson.ErrTooDeep
	}
	separator := w.shape.Separator
	hasNestedObjects := false
	err := w.forEachMember(doc, depth, func(key string, occurrence int, value rawbson.Value) error {
		if w.shape.findNestedSegment(prefix, depth, key, occurrence, value) != "" {
			hasNestedObjects = true
			return nil
		}
		suffix := escapeSegment(key, separator, false, occurrence)
		return w.addCell(escapeReservedName(prefix+suffix), suffix, group, value, visit)
	})
	if err != nil || !hasNestedObjects {
		return err
	}
	return w.forEachMember(doc, depth, func(key string, occurrence int, value rawbson.Value) error {
		nestedSegment := w.shape.findNestedSegment(prefix, depth, key, occurrence, value)
		if nestedSegment == "" {
			return nil
		}
		var nestedGroup *Group
		if group != nil {
			nestedGroup = newGroup(group, nestedSegment)
		} else if depth == 0 && !w.reservePrefixBytes(value.Data, nestedSegment) {
			nestedGroup = newGroup(nil, escapeReservedName(nestedSegment))
		}
		return w.visitObject(value.Data, prefix+nestedSegment, depth+1, nestedGroup, visit)
	})
}

// reservePrefixBytes deducts the prefix bytes of a top-level object from the budget, and reports whether they fit.
func (w *uncachedWalk[T]) reservePrefixBytes(object []byte, prefix string) bool {
	prefixBytes := w.shape.sumPrefixBytes(object, len(prefix), 1)
	if prefixBytes > w.prefixBudget {
		return false
	}
	w.prefixBudget -= prefixBytes
	return true
}

// findNestedSegment returns the segment that a member adds to prefix if its value is an object to flatten, or else "".
func (s *Shape) findNestedSegment(prefix string, depth int, key string, occurrence int, value rawbson.Value) string {
	if depth+1 == s.Depth || !s.isFlattened(value) {
		return ""
	}
	nestedSegment := escapeSegment(key, s.Separator, true, occurrence) + s.Separator
	if len(prefix)+len(nestedSegment) >= MaxNameBytes {
		return ""
	}
	return nestedSegment
}

// forEachMember calls visit on each member of doc. At depth 0 it omits the first _id, which is the document's key,
// unless its members are fields.
func (w *uncachedWalk[T]) forEachMember(
	doc []byte, depth int, visit func(key string, occurrence int, value rawbson.Value) error,
) error {
	skipID := depth == 0
	counts := keyCounts{}
	members := rawbson.NewIterator(doc)
	for members.Next() {
		key := string(members.Key())
		if skipID && key == "_id" {
			skipID = false
			if !w.shape.hasIDMembers(members.Value()) {
				continue
			}
		}
		if err := visit(key, counts.countKey(key), members.Value()); err != nil {
			return err
		}
	}
	return members.Err()
}

func (w *uncachedWalk[T]) visitFlatRow(doc []byte, visit func([]Cell[T]) error) error {
	names := keyCounts{}
	var packedDocument rawbson.Value
	addMember := func(name, suffix string, group *Group, value rawbson.Value) error {
		isValid := isNameSuffix(suffix) && escapeReservedName(name) == name
		if !isValid || names.countKey(name) > 1 {
			return newUnescapedNameError(name)
		}
		if name == PackedDocument {
			packedDocument = value
		}
		switch separator := w.shape.Separator; {
		case w.shape.isSkippedIDMember(name):
			return nil
		case w.shape.isUnflattenedIDMap(name, value):
			return w.visitObject(value.Data, name+separator, len(ParsePath(name, separator)), nil, visit)
		default:
			return w.addCell(name, suffix, group, value, visit)
		}
	}
	members := rawbson.NewIterator(doc)
	for members.Next() {
		key := members.Key()
		value := members.Value()
		var err error
		switch {
		case isSystemValue(key, value):
		case string(key) == change.ColumnDynamic && value.Type == rawbson.Document:
			err = expandObject(value.Data, "", nil, addMember)
		default:
			err = expandMember(key, value, "", nil, addMember)
		}
		if err != nil {
			return err
		}
	}
	w.extractFields(packedDocument, func(name string) bool { return names.countKey(name) > 1 })
	return members.Err()
}

func newUnescapedNameError(name string) error {
	return fmt.Errorf("the flat row has a field %q, which kyma_flatten would have escaped; "+
		"add it before kyma_flatten instead", name)
}
