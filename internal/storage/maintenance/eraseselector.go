package maintenance

import (
	"bytes"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	objectKeyType = "object"
	// idMemberPrefix precedes the document's _id in a key that key_fields has built.
	idMemberPrefix = `,"_id":`
)

// rowSelector selects the rows to which an erasure applies. It is safe for concurrent use.
type rowSelector struct {
	// namespace is "" for all collections, and keys is empty for all documents.
	namespace string
	keys      []change.Key
	// indexesByText maps the text of a key to its indexes in keys, which differ in type.
	indexesByText map[string][]int
	// sortedTexts has the keys of indexesByText.
	sortedTexts []string
	// indexByMember maps the JSON of each key, followed by a closing brace, to its index. See indexMembers.
	indexByMember map[string]int
	hasKeyFields  bool
}

func newRowSelector(options EraseOptions) *rowSelector {
	selector := &rowSelector{
		namespace: options.Namespace, keys: options.Keys, indexesByText: map[string][]int{},
		hasKeyFields: options.HasKeyFields,
	}
	for i, key := range options.Keys {
		text := string(key.Text)
		selector.indexesByText[text] = append(selector.indexesByText[text], i)
		selector.sortedTexts = append(selector.sortedTexts, text)
	}
	slices.Sort(selector.sortedTexts)
	return selector
}

// indexMembers enables matchMember, and makes mayHaveRows include the files that may have an object key.
func (s *rowSelector) indexMembers() error {
	s.indexByMember = make(map[string]int, len(s.keys))
	for i, key := range s.keys {
		id, err := key.DecodeID()
		if err != nil {
			return err
		}
		idDocument := rawbson.Value{Type: rawbson.Document, Data: rawbson.AppendIDDocument(nil, id)}
		objectKey, _, err := change.AppendKey(nil, idDocument)
		if err != nil {
			return err
		}
		s.indexByMember[string(objectKey.Text[len(idMemberPrefix):])] = i
	}
	return nil
}

// isWithinBounds reports whether the bounds of a column allow a value from minValue to maxValue. An empty maxBound is
// unknown.
func isWithinBounds(minValue, maxValue, minBound, maxBound string) bool {
	return maxValue >= minBound && (maxBound == "" || minValue <= maxBound)
}

// mayHaveRows is false if the bounds of file show that it has no selected row.
func (s *rowSelector) mayHaveRows(file warehouse.Extent) bool {
	if s.namespace != "" && !isWithinBounds(s.namespace, s.namespace, file.MinNamespace, file.MaxNamespace) {
		return false
	}
	if len(s.keys) == 0 || (s.indexByMember != nil && isWithinBounds("{", "|", file.MinKey, file.MaxKey)) {
		return true
	}
	i, _ := slices.BinarySearch(s.sortedTexts, file.MinKey)
	return i < len(s.sortedTexts) && (file.MaxKey == "" || s.sortedTexts[i] <= file.MaxKey)
}

// selectsAllRows is true if the bounds of file show that each of its documents is selected.
func (s *rowSelector) selectsAllRows(file warehouse.Extent) bool {
	isInNamespace := s.namespace == "" || (file.MinNamespace == s.namespace && file.MaxNamespace == s.namespace)
	return len(s.keys) == 0 && isInNamespace
}

func (s *rowSelector) isInNamespace(row *extent.Row) bool {
	return row.Op != change.Truncate && (s.namespace == "" || row.Namespace == s.namespace)
}

// matchRow reports whether row is selected. keyIndex is the index of its key in s.keys, unless that is empty.
func (s *rowSelector) matchRow(row *extent.Row) (keyIndex int, isSelected bool) {
	if isInNamespace := s.isInNamespace(row); !isInNamespace || len(s.keys) == 0 {
		return 0, isInNamespace
	}
	for _, i := range s.indexesByText[string(row.Key)] {
		if s.keys[i].Type == row.KeyType {
			return i, true
		}
	}
	if !s.hasKeyFields {
		return 0, false
	}
	return s.matchMember(row)
}

// matchMember reports whether the key of row is an object whose last member is _id, with s.keys[keyIndex] as its value.
func (s *rowSelector) matchMember(row *extent.Row) (keyIndex int, isMatch bool) {
	// Only the top-level member _id is followed by one value and one brace, so no nested member can match.
	for suffix := row.Key; row.KeyType == objectKeyType && len(suffix) > 0; {
		_, suffix, _ = bytes.Cut(suffix, []byte(idMemberPrefix))
		if i, ok := s.indexByMember[string(suffix)]; ok {
			return i, true
		}
	}
	return 0, false
}

// findRows returns the selected rows of a file.
func (s *rowSelector) findRows(reader *extent.Reader) (rows extent.RowSet, _ error) {
	err := reader.ScanFromLSN("", func(row *extent.Row, rowIndex int64) {
		if _, isSelected := s.matchRow(row); isSelected {
			rows.Add(rowIndex)
		}
	})
	return rows, err
}

// intersectRows returns the rows that are in both sets.
func intersectRows(a, b extent.RowSet) extent.RowSet {
	intersection := make(extent.RowSet, min(len(a), len(b)))
	for i := range intersection {
		intersection[i] = a[i] & b[i]
	}
	return intersection
}

// invertRows returns the rows of a file of rowCount rows that are not in rows.
func invertRows(rows extent.RowSet, rowCount int64) (otherRows extent.RowSet) {
	for rowIndex := range rowCount {
		if !rows.Contains(rowIndex) {
			otherRows.Add(rowIndex)
		}
	}
	return otherRows
}
