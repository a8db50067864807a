package flatten

import (
	"math/bits"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Field is a cached document path. State belongs to the caller, and avoids a lookup by name for each value.
// A Flattener may evict a Field between documents.
type Field[T any] struct {
	keyPrefix rawbson.KeyPrefix
	// firstChild and nextSibling record the last key order, which the next document usually repeats.
	firstChild, nextSibling *Field[T]
	// lastDocument and occurrenceCount detect duplicate keys in a document. Each duplicate gets its own field.
	lastDocument, occurrenceCount int
	// SkippedType is a BSON type, set by the caller, whose values Flatten omits.
	SkippedType rawbson.Type
	State       T
	Name        string
	// Group is nil unless the field is in an object that exceeds the document's prefix budget.
	Group *Group
	// jsonKey is the name without the prefix of Group, in quotes, and a colon.
	jsonKey []byte

	key   string
	depth int
	// prefix is the name prefix of the field's children.
	prefix   string
	children map[string]*Field[T]
	// childSlots is an open-addressing cache in front of children, which avoids hashing the complete key. Without it,
	// loading a dump of documents with 300 sparse fields takes 3% more CPU time.
	childSlots []*Field[T]
	duplicates []*Field[T]
	// literalField is the field of the cells that NewLiteralCell returns.
	literalField *Field[T]
}

// JSONKey returns the full name in quotes, and a colon.
func (f *Field[T]) JSONKey() []byte {
	if f.Group != nil {
		return extjson.AppendKey(nil, []byte(f.Name))
	}
	return f.jsonKey
}

// A child is within maxProbes slots of its hash position in childSlots, or else only in the children map.
const maxProbes = 4

// getProbeSlots returns the slots for keyPrefix. The length of childSlots is a power of two plus maxProbes.
func (f *Field[T]) getProbeSlots(keyPrefix rawbson.KeyPrefix) []*Field[T] {
	if f.childSlots == nil {
		return nil
	}
	return f.childSlots[keyPrefix.Hash()&(len(f.childSlots)-maxProbes-1):][:maxProbes]
}

// addChild adds child to the children map and to childSlots, which it grows if necessary.
func (f *Field[T]) addChild(child *Field[T]) {
	if f.children == nil {
		f.children = map[string]*Field[T]{}
	}
	f.children[child.key] = child
	if slotCount := 4 << bits.Len(uint(len(f.children))); len(f.childSlots) < slotCount {
		f.childSlots = make([]*Field[T], slotCount+maxProbes)
		for _, sibling := range f.children {
			f.indexChild(sibling)
		}
	} else {
		f.indexChild(child)
	}
}

func (f *Field[T]) indexChild(child *Field[T]) {
	slots := f.getProbeSlots(child.keyPrefix)
	if i := slices.Index(slots, nil); i >= 0 {
		slots[i] = child
	}
}

// getOrAddChild returns the child of parent that has key.
func (f *Flattener[T]) getOrAddChild(parent *Field[T], key []byte) *Field[T] {
	keyPrefix := rawbson.NewKeyPrefix(key)
	for _, candidate := range parent.getProbeSlots(keyPrefix) {
		if candidate != nil && candidate.keyPrefix == keyPrefix &&
			(keyPrefix.IsComplete() || candidate.key == string(key)) {
			return candidate
		}
	}
	field := parent.children[string(key)]
	if field == nil {
		field = f.newField(parent, key, 1)
		parent.addChild(field)
	}
	return field
}

// recordOccurrence records that the current document contains field, a child of parent. It returns field for the first
// occurrence, and a separate field for each duplicate.
func (f *Flattener[T]) recordOccurrence(parent, field *Field[T]) *Field[T] {
	if field.lastDocument != f.documentCount {
		field.lastDocument = f.documentCount
		field.occurrenceCount = 1
		return field
	}
	return f.recordDuplicate(parent, field)
}

func (f *Flattener[T]) recordDuplicate(parent, field *Field[T]) *Field[T] {
	field.occurrenceCount++
	if len(field.duplicates) < field.occurrenceCount-1 {
		field.duplicates = append(field.duplicates, f.newField(parent, []byte(field.key), field.occurrenceCount))
	}
	return field.duplicates[field.occurrenceCount-2]
}

// newField creates the field of key. Its Name is empty if key is in a flat row and is not a valid field name.
func (f *Flattener[T]) newField(parent *Field[T], key []byte, occurrence int) *Field[T] {
	f.fieldCount++
	field := &Field[T]{key: string(key), keyPrefix: rawbson.NewKeyPrefix(key), depth: parent.depth + 1}
	if !f.shape.Flat {
		separator := f.shape.Separator
		field.Name = escapeReservedName(parent.prefix + escapeSegment(field.key, separator, false, occurrence))
		if field.depth != f.shape.Depth {
			field.prefix = parent.prefix + escapeSegment(field.key, separator, true, occurrence) + separator
		}
	} else if occurrence == 1 && IsFieldName(field.key) {
		field.Name = field.key
	}
	field.jsonKey = extjson.AppendKey(nil, []byte(field.Name))
	f.nameBytes += len(field.Name)
	if f.fieldCount > 2*maxCachedFields || f.nameBytes > 2*maxCachedNameBytes || (f.shape.Flat && isGroupKey(key)) {
		f.isUncacheable = true
	}
	return field
}
