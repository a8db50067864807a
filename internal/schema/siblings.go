package schema

import (
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// MixedField is a field or a member that has sibling columns, with the number of history values in each column.
type MixedField struct {
	Field *Field
	// Columns has the primary column, followed by the sibling columns.
	Columns []CountedColumn
	// SuggestedPin is the type of most values, if those are in sibling columns. Otherwise it is Null.
	SuggestedPin flatten.Kind
}

// CountedColumn is a column of a MixedField.
type CountedColumn struct {
	Column
	ValueCount int64
}

// HasSiblings reports whether ListMixedFields returns any field.
func (s *Schema) HasSiblings() bool { return len(s.ListMixedFields(nil)) > 0 }

// ListMixedFields returns the fields and members of the logical schema that have a sibling column. counts are those of
// the table.
func (s *Schema) ListMixedFields(counts Counts) []MixedField {
	return appendMixedFields(nil, s.ListColumns(), counts)
}

func appendMixedFields(mixedFields []MixedField, columns []Column, counts Counts) []MixedField {
	for _, column := range columns {
		if column.IsSibling || column.Field == nil {
			continue
		}
		if field := column.Field; len(field.ListSiblingKinds()) > 0 {
			mixedFields = append(mixedFields, MixedField{
				Field:        field,
				Columns:      field.countColumns(counts[field.Path()]),
				SuggestedPin: field.suggestPin(counts[field.Path()]),
			})
		}
		mixedFields = appendMixedFields(mixedFields, column.Members, counts)
	}
	return mixedFields
}

func (f *Field) countColumns(counts ClassCounts) (countedColumns []CountedColumn) {
	for _, column := range f.ListColumns() {
		countedColumn := CountedColumn{Column: column}
		for class, count := range counts {
			isPrimary := f.Logical.Represents(class)
			if isPrimary != column.IsSibling && (isPrimary || GetSiblingKind(class) == column.Kind) {
				countedColumn.ValueCount += count
			}
		}
		countedColumns = append(countedColumns, countedColumn)
	}
	return countedColumns
}

// pinCandidates lists the types that can be suggested. Of two that represent the same values, the earlier is better.
var pinCandidates = [...]flatten.Kind{
	flatten.Bool, flatten.Long, flatten.Real, flatten.Decimal, flatten.String, flatten.Timestamp, flatten.List,
}

// suggestPin returns the pin that moves over half of the values from sibling columns to the primary column, or Null.
// Empty strings decide no type. A pinned field gets no suggestion, because its earlier values were counted unconverted.
func (f *Field) suggestPin(counts ClassCounts) flatten.Kind {
	if f.Logical.IsPinned {
		return flatten.Null
	}
	var totalCount int64
	var countByPin [flatten.NumKinds]int64
	for class, count := range counts {
		if class == (flatten.Class{Kind: flatten.EmptyString}) {
			continue
		}
		totalCount += count
		if f.Logical.Represents(class) {
			continue
		}
		if GetSiblingKind(class) == flatten.Dynamic {
			countByPin[flatten.Dynamic] += count
		}
		for _, kind := range pinCandidates {
			// The pin list does not change the type of a column that is already a list.
			isList := kind == flatten.List && class.ListDepth > 0 && f.Logical.ListDepth == 0
			if isList || (LogicalType{Kind: kind}).Represents(class) {
				countByPin[kind] += count
			}
		}
	}
	suggestedPin := flatten.Null
	for _, kind := range pinCandidates {
		if 2*countByPin[kind] > totalCount && countByPin[kind] > countByPin[suggestedPin] {
			suggestedPin = kind
		}
	}
	if suggestedPin == flatten.Null && 2*countByPin[flatten.Dynamic] > totalCount {
		return flatten.Dynamic
	}
	return suggestedPin
}
