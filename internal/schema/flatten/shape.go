package flatten

import (
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Shape describes how the documents of a batch are flattened.
type Shape struct {
	Settings
	// Flat is true if the documents are already flat rows, as kyma_flatten writes them with format: json.
	Flat bool
}

// isFlattened reports whether the members of value become fields, if the depth limit allows it.
func (s *Shape) isFlattened(value rawbson.Value) bool {
	return value.Type == rawbson.Document && len(value.Data) > len(change.EmptyDoc) && !s.IsIDMap(value.Data)
}

// hasIDMembers reports whether the members of id, a document's _id, become fields. Any other _id is only in the key.
func (s *Shape) hasIDMembers(id rawbson.Value) bool {
	return s.isFlattened(id) && !s.SkipsIDMembers && s.Depth != 1
}

// isSkippedIDMember reports whether the field name of a flat row is a member of _id that these settings omit.
func (s *Shape) isSkippedIDMember(name string) bool {
	return s.SkipsIDMembers && strings.HasPrefix(name, "_id") && strings.HasPrefix(name[len("_id"):], s.Separator)
}

// isUnflattenedIDMap reports whether value, the field name of a flat row, is an object that kyma_flatten kept whole
// because of the default IDMapsJSON, and that these settings flatten.
func (s *Shape) isUnflattenedIDMap(name string, value rawbson.Value) bool {
	return value.Type == rawbson.Document && s.IDMaps == IDMapsColumns && s.Mode == Columns &&
		hasOnlyIDKeys(value.Data) && len(name)+len(s.Separator) < MaxNameBytes &&
		(s.Depth == 0 || len(ParsePath(name, s.Separator)) < s.Depth)
}
