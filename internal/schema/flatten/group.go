package flatten

import (
	"bytes"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

const (
	groupSuffix = "%keys"

	// A document's names may repeat prefixes for maxPrefixRatio times its size, up to maxPrefixBytes. A top-level
	// object that would exceed this budget is written as a Group.
	maxPrefixRatio = 16
	maxPrefixBytes = 8 << 20
	// longPrefixBytes is the prefix length from which the cached walk tests for that.
	longPrefixBytes = 64
)

// Group is a name prefix that JSON objects of flattened values write only once: {"a.%keys": {"x": 1, "y": 2}} means
// {"a.x": 1, "a.y": 2}. Groups nest. They keep a flat row and _kyma_dynamic linear in the size of a document that has
// many keys under a long one. They change no field's name or value.
type Group struct {
	parent  *Group
	depth   int
	jsonKey []byte
}

// newGroup returns the group whose prefix is that of parent, which may be nil, followed by segment.
func newGroup(parent *Group, segment string) *Group {
	return &Group{
		parent:  parent,
		depth:   parent.getDepth() + 1,
		jsonKey: extjson.AppendKey(nil, []byte(segment+groupSuffix)),
	}
}

func (g *Group) getDepth() int {
	if g == nil {
		return 0
	}
	return g.depth
}

func isGroupKey(key []byte) bool { return bytes.HasSuffix(key, []byte(groupSuffix)) }

func getPrefixBudget(doc []byte) int { return min(maxPrefixRatio*len(doc), maxPrefixBytes) }

// sumPrefixBytes returns the total length of the prefixes in the names of an object's values, without escapes.
func (s *Shape) sumPrefixBytes(doc []byte, prefixLength, depth int) (total int) {
	members := rawbson.NewIterator(doc)
	for members.Next() {
		nestedLength := prefixLength + len(members.Key()) + len(s.Separator)
		canNest := depth+1 != s.Depth && depth < rawbson.MaxDepth && nestedLength < MaxNameBytes
		if canNest && s.isFlattened(members.Value()) {
			total += s.sumPrefixBytes(members.Value().Data, nestedLength, depth+1)
		} else {
			total += prefixLength
		}
	}
	return total
}

// GroupWriter collects the grouped members of one JSON object. Cells must be added in the order of their row.
type GroupWriter struct {
	json []byte
	// current is the innermost group whose closing brace is not yet written.
	current *Group
}

// enterGroup closes and opens groups until target, which may be nil, is current.
func (w *GroupWriter) enterGroup(target *Group) {
	switch {
	case target == w.current:
	case target.getDepth() > w.current.getDepth():
		w.enterGroup(target.parent)
		w.json = append(appendComma(w.json), target.jsonKey...)
		w.json = append(w.json, '{')
		w.current = target
	default:
		w.json = append(w.json, '}')
		w.current = w.current.parent
		w.enterGroup(target)
	}
}

// IsEmpty reports whether no cell has been added since the last Flush.
func (w *GroupWriter) IsEmpty() bool { return len(w.json) == 0 }

// Flush appends the groups to the open JSON object in dst, and empties w.
func (w *GroupWriter) Flush(dst []byte) []byte {
	if w.IsEmpty() {
		return dst
	}
	w.enterGroup(nil)
	dst = append(appendComma(dst), w.json...)
	w.json = nil
	return dst
}

// AddToGroup adds a cell whose field has a Group to groups. With extjson.Canonical the value is written as by
// AppendMember, and with extjson.Relaxed as by AppendJSON.
func (c *Cell[T]) AddToGroup(groups *GroupWriter, mode extjson.Mode) (err error) {
	groups.enterGroup(c.Field.Group)
	groups.json = append(appendComma(groups.json), c.Field.jsonKey...)
	if mode == extjson.Canonical {
		groups.json, err = c.appendRowValue(groups.json)
	} else {
		groups.json, err = c.AppendJSON(groups.json)
	}
	return err
}

// ForEachValue calls visit on each value in object, a parsed _kyma_dynamic. It expands groups to full names.
func ForEachValue(object []byte, visit func(name string, value rawbson.Value) error) error {
	return expandObject(object, "", nil, func(name, _ string, _ *Group, value rawbson.Value) error {
		return visit(name, value)
	})
}

// memberFunc receives a value whose name is the prefix of group followed by suffix.
type memberFunc func(name, suffix string, group *Group, value rawbson.Value) error

func expandObject(object []byte, prefix string, group *Group, visit memberFunc) error {
	if group.getDepth() > rawbson.MaxDepth {
		return rawbson.ErrTooDeep
	}
	members := rawbson.NewIterator(object)
	for members.Next() {
		if err := expandMember(members.Key(), members.Value(), prefix, group, visit); err != nil {
			return err
		}
	}
	return members.Err()
}

func expandMember(key []byte, value rawbson.Value, prefix string, group *Group, visit memberFunc) error {
	if value.Type != rawbson.Document || !isGroupKey(key) {
		name := prefix + string(key)
		return visit(name, name[len(prefix):], group, value)
	}
	segment := string(key[:len(key)-len(groupSuffix)])
	return expandObject(value.Data, prefix+segment, newGroup(group, segment), visit)
}
