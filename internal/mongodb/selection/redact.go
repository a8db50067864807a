package selection

import (
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Redactor removes the excluded fields from documents that are not read from a server, with the same result as the
// projection of BuildProjection. It is a tree of field names, in which each leaf is an excluded field.
type Redactor map[string]Redactor

// NewRedactor returns the Redactor for exclude_fields. It is empty if no field is excluded.
func (s *Selection) NewRedactor() Redactor {
	root := Redactor{}
	for _, path := range s.excludedFields {
		node := root
		for key := range strings.SplitSeq(path, ".") {
			if node[key] == nil {
				node[key] = Redactor{}
			}
			node = node[key]
		}
	}
	return root
}

// AppendRedacted appends document, which must be valid BSON, to dst without its excluded fields.
func (r Redactor) AppendRedacted(dst, document []byte) []byte {
	return r.appendElements(dst, document, false)
}

// appendElements appends a redacted document or array. As in a MongoDB projection, a path applies to every element of
// an array, at any depth, and a numeric segment is never an array index.
func (r Redactor) appendElements(dst, document []byte, isArray bool) []byte {
	dst, start := rawbson.BeginDocument(dst)
	for elements := rawbson.NewIterator(document); elements.Next(); {
		child, isInTree := r, true
		if !isArray {
			child, isInTree = r[string(elements.Key())]
		}
		if isInTree && len(child) == 0 {
			continue
		}
		value := elements.Value()
		dst = rawbson.AppendKey(dst, value.Type, elements.Key())
		if isInTree && (value.Type == rawbson.Document || value.Type == rawbson.Array) {
			dst = child.appendElements(dst, value.Data, value.Type == rawbson.Array)
		} else {
			dst = append(dst, value.Data...)
		}
	}
	return rawbson.EndDocument(dst, start)
}
