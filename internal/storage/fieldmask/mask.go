// Package fieldmask finds and removes the values of document fields in data files, wherever a table stores them: in
// typed and sibling columns, in the members of structs, inside JSON, and in _kyma_dynamic.
package fieldmask

import (
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// Mask relates a set of paths to the columns of one table. It is safe for concurrent use.
type Mask struct {
	// columns starts with extent.SystemColumns. rules has the rule of each.
	columns []extent.Column
	rules   []*rule
	// isCurrentState is true if columns are those of the logical schema.
	isCurrentState bool
	settings       *flatten.Settings
}

// rule describes what is removed from the values of a column or of a struct's member. A nil rule removes nothing.
type rule struct {
	isRemoved bool
	// members has a rule for each member of a struct.
	members []*rule
	// paths are removed from JSON. If parseKey is not nil, the JSON is a _kyma_dynamic, whose keys are field names.
	paths    pathSet
	parseKey func(name string) []string
}

// NewForHistory returns the Mask of paths for a history that has the stored columns columns.
func NewForHistory(tableSchema *schema.Schema, columns []extent.Column, paths []Path) *Mask {
	return newMask(tableSchema, columns, paths, false)
}

// NewForCurrentState is NewForHistory for the columns of a current-state table.
func NewForCurrentState(tableSchema *schema.Schema, columns []extent.Column, paths []Path) *Mask {
	return newMask(tableSchema, columns, paths, true)
}

func newMask(tableSchema *schema.Schema, columns []extent.Column, paths []Path, isCurrentState bool) *Mask {
	mask := &Mask{
		columns:        slices.Concat(extent.SystemColumns[:], columns),
		isCurrentState: isCurrentState,
		settings:       tableSchema.GetSettings(),
	}
	parseKey := func(name string) []string { return listRowKeys(name, mask.settings) }
	mask.rules = mask.buildRules(mask.columns, tableSchema.Fields, paths, parseKey)
	return mask
}

// listColumnNames returns the names of the stored and the logical columns of field.
func listColumnNames(field *schema.Field) []string {
	names := slices.AppendSeq([]string{field.Column()}, maps.Values(field.SuffixedNames))
	for _, column := range field.Stored {
		names = append(names, column.Name)
	}
	return names
}

// buildRules returns a rule for each of the columns of a table or a struct, which has fields.
func (m *Mask) buildRules(
	columns []extent.Column, fields []*schema.Field, paths pathSet, parseKey func(string) []string,
) []*rule {
	fieldsByColumn := map[string]*schema.Field{}
	for _, field := range fields {
		for _, name := range listColumnNames(field) {
			fieldsByColumn[name] = field
		}
	}
	rules := make([]*rule, len(columns))
	for i := range columns {
		if field := fieldsByColumn[columns[i].Name]; field != nil {
			rules[i] = m.buildRule(&columns[i], field, paths)
		} else if columns[i].Name == change.ColumnDynamic {
			rules[i] = &rule{paths: paths, parseKey: parseKey}
		}
	}
	return rules
}

func (m *Mask) buildRule(column *extent.Column, field *schema.Field, paths pathSet) *rule {
	nestedPaths, isRemoved := paths.descend(listFieldKeys(field, m.settings)...)
	switch {
	case isRemoved:
		return &rule{isRemoved: true}
	case nestedPaths == nil:
		return nil
	case column.Kind == flatten.Dynamic:
		return &rule{paths: nestedPaths}
	case column.Kind != flatten.Struct:
		return nil
	}
	structColumn := field.FindPrimaryStruct()
	if !m.isCurrentState {
		hasName := func(stored *schema.StoredColumn) bool { return stored.Name == column.Name }
		structColumn = field.Stored[slices.IndexFunc(field.Stored, hasName)]
	}
	parseKey := func(name string) []string { return parseName(name, flatten.MemberSeparator) }
	return &rule{members: m.buildRules(column.Members, structColumn.Members, nestedPaths, parseKey)}
}
