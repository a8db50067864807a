package schema

import (
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// StoredColumn is a list column of the history, or a column inside one of its structs.
//
// Iceberg cannot change the type of a column, except from int to long. A field whose lists or member values have
// several types therefore has several stored columns, of which at most one is not NULL in a row or an element.
type StoredColumn struct {
	// Name is empty until Field.AddStorage has been called for the column's class.
	Name      string `json:"name"`
	ListDepth uint8  `json:"list_depth,omitempty"`
	// Kind is the type of the value, or of the innermost elements.
	Kind flatten.Kind `json:"type"`
	// Members are the fields of a Struct. A member that has had only nulls has no stored column.
	Members []*Field `json:"members,omitempty"`
	// HasDynamicMember is true if the struct has the JSON member _kyma_dynamic. That member holds the members that are
	// not in Members, and it makes a struct without other stored members valid.
	HasDynamicMember bool `json:"dynamic,omitempty"`
	// IsFull is true once a member has exceeded max_columns. No member is added afterward, because its earlier values
	// could be in _kyma_dynamic.
	IsFull bool `json:"full,omitempty"`

	scope scope
}

// FindStored returns the stored column for the values of class, or nil if the field has none that represents them.
// It prefers the column that has the field's logical type.
func (f *Field) FindStored(class flatten.Class) (storedColumn *StoredColumn) {
	for _, column := range f.Stored {
		if !class.Fits(column.Kind, column.ListDepth) {
			continue
		}
		if column.Kind == f.Logical.Kind && column.ListDepth == f.Logical.ListDepth {
			return column
		}
		if storedColumn == nil {
			storedColumn = column
		}
	}
	if storedColumn == nil && class.Kind != flatten.Dynamic && class.Kind.GetColumnKind() == flatten.Dynamic {
		return f.FindStored(flatten.Class{Kind: flatten.Dynamic})
	}
	return storedColumn
}

// TrackStruct returns the stored column for the structs inside listDepth lists, and adds it if necessary.
func (f *Field) TrackStruct(listDepth uint8) *StoredColumn {
	if column := f.FindStored(flatten.Class{Kind: flatten.Struct, ListDepth: listDepth}); column != nil {
		return column
	}
	column := &StoredColumn{Kind: flatten.Struct, ListDepth: listDepth}
	f.initScope(column)
	f.Stored = append(f.Stored, column)
	return column
}

func (f *Field) initScope(column *StoredColumn) {
	pathPrefix := f.Path() + strings.Repeat("[]", int(column.ListDepth)) + flatten.MemberSeparator
	column.scope = newScope(f.scope.schema, pathPrefix)
	column.scope.structColumn = column
}

// TrackMember returns the member with the given name, and adds it if the column budget allows. It returns nil for a
// member that stays unlisted.
func (c *StoredColumn) TrackMember(name string, maxColumns int) *Field {
	if member := c.FindMember(name); member != nil {
		return member
	}
	schema := c.scope.schema
	_, hasBudget := schema.budget.CanAdd(c.scope.pathPrefix+name, schema.GetSettings().Separator, maxColumns)
	if c.IsFull || !hasBudget || len(name) > flatten.MaxNameBytes {
		c.IsFull = c.IsFull || !hasBudget
		c.HasDynamicMember = true
		return nil
	}
	member := c.scope.addField(name)
	c.Members = append(c.Members, member)
	return member
}

// FindMember returns the member with the given name, or nil.
func (c *StoredColumn) FindMember(name string) *Field { return c.scope.fieldsByName[name] }

// AddStorage gives the field the stored columns that the values of classes need. Call it after UpdateLogicalType.
// A scalar or a JSON value needs none unless the field is a member.
func (f *Field) AddStorage(classes []flatten.Class) {
	isPrimary := func(class flatten.Class) bool {
		return class.Kind != flatten.EmptyList && class.Fits(f.Logical.Kind, f.Logical.ListDepth)
	}
	// The column of the logical type is added first, so that it gets the field's name. Empty lists are last, because
	// any list column represents them.
	getRank := func(class flatten.Class) int {
		switch {
		case isPrimary(class):
			return 0
		case class.Kind == flatten.EmptyList:
			return 2
		default:
			return 1
		}
	}
	classes = slices.Clone(classes)
	slices.SortStableFunc(classes, func(a, b flatten.Class) int { return getRank(a) - getRank(b) })
	for _, class := range classes {
		kind := class.Kind.GetColumnKind()
		if isPrimary(class) {
			kind = f.Logical.Kind
		}
		if kind == flatten.Dynamic {
			// Readers convert only the simplest empty list from JSON, so a nested one needs the sibling column.
			if column := f.FindStored(class); class.ListDepth > 1 && (column == nil || column.ListDepth == 0) {
				f.AddClass(flatten.Class{Kind: flatten.MixedList})
				f.trackSuffixedName(GetSuffix(flatten.Dynamic))
			}
			if f.IsMember() && f.FindStored(class) == nil {
				f.addStored(flatten.Class{Kind: flatten.Dynamic}, kind, isPrimary(class))
			}
		} else if class.ListDepth > 0 || f.IsMember() {
			f.addStored(class, kind, isPrimary(class))
		}
	}
}

// addStored ensures that a named column represents class. A new column has the type kind.
func (f *Field) addStored(class flatten.Class, kind flatten.Kind, isPrimary bool) {
	column := f.FindStored(class)
	if column == nil && kind == flatten.Long {
		isInt := func(other *StoredColumn) bool {
			return other.Kind == flatten.Int && other.ListDepth == class.ListDepth
		}
		if i := slices.IndexFunc(f.Stored, isInt); i >= 0 {
			column = f.Stored[i]
			column.Kind = flatten.Long
		}
	}
	if column == nil {
		column = &StoredColumn{Kind: kind, ListDepth: class.ListDepth}
		f.Stored = append(f.Stored, column)
	}
	switch {
	case column.Name != "":
	case isPrimary && !f.HasNamedColumn():
		column.Name = f.Column()
	default:
		column.Name = f.trackSuffixedName(GetSuffix(column.Kind) + strings.Repeat("_list", int(column.ListDepth)))
	}
}

// HasNamedColumn reports whether the history has a column with the name that Column returns.
func (f *Field) HasNamedColumn() bool {
	hasFieldName := func(column *StoredColumn) bool { return column.Name == f.Column() }
	return f.Type != flatten.Null || slices.ContainsFunc(f.Stored, hasFieldName)
}

// CompleteStructs gives each of the field's structs that has no stored member the member _kyma_dynamic. Parquet has no
// empty struct.
func (f *Field) CompleteStructs() {
	for _, column := range f.Stored {
		isStored := func(member *Field) bool { return len(member.Stored) > 0 }
		if column.Kind == flatten.Struct && !slices.ContainsFunc(column.Members, isStored) {
			column.HasDynamicMember = true
		}
	}
}
