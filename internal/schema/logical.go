package schema

import (
	"cmp"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Column is a column of the logical schema, or a member of one of its structs.
type Column struct {
	Name string
	// Kind is the type of the column or, in a list, of the innermost elements. Dynamic is JSON.
	Kind      flatten.Kind
	ListDepth uint8
	// Members are the columns of a Struct.
	Members []Column
	// Field is nil for the member _kyma_dynamic of a struct.
	Field *Field
	// IsSibling is true for a column that has those values of Field which its primary column does not represent.
	IsSibling bool
}

// ListColumns returns the logical schema without the system columns: _id, and then each field's columns.
func (s *Schema) ListColumns() (columns []Column) {
	if s.Key != nil {
		columns = s.Key.ListColumns()
	}
	for _, field := range s.Fields {
		columns = append(columns, field.ListColumns()...)
	}
	return columns
}

// ListColumns returns the field's primary column, followed by its sibling columns.
func (f *Field) ListColumns() []Column {
	primary := Column{
		Name: f.Column(), Kind: cmp.Or(f.Logical.Kind, flatten.String), ListDepth: f.Logical.ListDepth, Field: f,
	}
	if structColumn := f.FindPrimaryStruct(); structColumn != nil {
		for _, member := range structColumn.Members {
			primary.Members = append(primary.Members, member.ListColumns()...)
		}
		if structColumn.HasDynamicMember {
			primary.Members = append(primary.Members, Column{Name: change.ColumnDynamic, Kind: flatten.Dynamic})
		}
	}
	columns := []Column{primary}
	for _, kind := range f.ListSiblingKinds() {
		columns = append(columns, Column{Name: f.SuffixedNames[GetSuffix(kind)], Kind: kind, Field: f, IsSibling: true})
	}
	return columns
}

// FindPrimaryStruct returns the stored column of the structs in the primary column, or nil if it has no structs.
func (f *Field) FindPrimaryStruct() *StoredColumn {
	if f.Logical.Kind != flatten.Struct {
		return nil
	}
	return f.FindStored(flatten.Class{Kind: flatten.Struct, ListDepth: f.Logical.ListDepth})
}

// ListSiblingKinds returns the types of the field's sibling columns.
func (f *Field) ListSiblingKinds() (kinds []flatten.Kind) {
	for _, class := range f.Classes {
		if !f.Logical.Represents(class) {
			kinds = append(kinds, GetSiblingKind(class))
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// GetSiblingKind returns the type of the sibling column for a value of class that the primary column does not
// represent.
func GetSiblingKind(class flatten.Class) flatten.Kind {
	switch kind := class.Kind.GetColumnKind(); {
	case class.ListDepth > 0 || kind == flatten.Struct:
		return flatten.Dynamic
	case class.IsParsed || kind == flatten.Date:
		return flatten.String
	case kind == flatten.Int:
		return flatten.Long
	default:
		return kind
	}
}

var suffixes = [flatten.NumKinds]string{
	flatten.Bool: "__bool", flatten.Int: "__long", flatten.Long: "__long", flatten.Real: "__double",
	flatten.Decimal: "__decimal", flatten.String: "__string", flatten.Timestamp: "__timestamp",
	flatten.Dynamic: "__json", flatten.Struct: "__struct",
}

// GetSuffix returns the suffix of a sibling column or stored column of kind.
func GetSuffix(kind flatten.Kind) string { return suffixes[kind] }

// ConvertToPrimary converts a value that is not a list or a struct to the type of the primary column. If ok is false,
// the value is unchanged and belongs to a sibling column. If isLossy is true, the value was a string that also belongs
// to the field that FindLiteralField returns.
func (t LogicalType) ConvertToPrimary(value *flatten.Value) (isLossy, ok bool) {
	switch {
	case t.ListDepth > 0 || t.Kind == flatten.Struct:
		return false, false
	case t.Coerces:
		return value.Coerce(t.Kind)
	case t.Kind == flatten.Dynamic:
		return false, value.Kind.GetColumnKind() == flatten.Dynamic
	default:
		return false, value.ConvertExactly(cmp.Or(t.Kind, flatten.String))
	}
}
