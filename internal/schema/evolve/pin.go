package evolve

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// ApplyPins retypes the fields of tableSchema that the policy pins, and reports whether any of them changed. counts
// are those of the table.
func (p Policy) ApplyPins(tableSchema *schema.Schema, counts schema.Counts) (hasChanged bool) {
	if len(p.Pins) == 0 {
		return false
	}
	for field := range tableSchema.AllFields() {
		if !p.applyPin(tableSchema, field) {
			continue
		}
		hasChanged = true
		// The strings that are already stored are parsed when they are read, and some of them may be lossy.
		hasStrings := slices.ContainsFunc(field.Classes, func(class flatten.Class) bool {
			return class.IsParsed || class == flatten.Class{Kind: flatten.String}
		})
		kind := field.Logical.Kind
		if hasStrings && field != tableSchema.Key &&
			(kind == flatten.Real || kind == flatten.Decimal || kind == flatten.Timestamp) {
			p.addLiteralField(field)
		}
		field.UpdateLogicalType(counts[field.Path()], tableSchema.IsSampled)
	}
	return hasChanged
}

// applyPin sets the type of field if the policy pins it, and reports whether the field changed.
func (p Policy) applyPin(tableSchema *schema.Schema, field *schema.Field) bool {
	kind, isPinned := p.Pins[field.Path()]
	if !isPinned && !field.IsMember() {
		kind, isPinned = p.Pins[field.Column()]
	}
	isPackedField := tableSchema.GetSettings().Mode == flatten.Packed && flatten.IsPackedField(field.Path())
	return isPinned && !isPackedField && field.Pin(kind)
}

// addLiteralField adds a string column for the strings of field that their parsed values do not reproduce.
func (p Policy) addLiteralField(field *schema.Field) {
	literalField := field.TrackLiteralField(p.MaxColumns)
	if literalField == nil || literalField.Logical.IsDecided {
		return
	}
	literalField.AddClass(flatten.Class{Kind: flatten.String})
	literalField.UpdateLogicalType(nil, true)
	if !literalField.IsMember() {
		literalField.Type = flatten.String
	}
}

// ListExtractedFields returns the names of the fields that are copied from packed documents into their own columns.
func (p Policy) ListExtractedFields(tableSchema *schema.Schema) []string {
	names := slices.Collect(maps.Keys(p.Pins))
	for _, field := range tableSchema.Fields {
		if field.Logical.IsPinned {
			names = append(names, field.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// DescribeIneffectivePins returns a warning for each pin that can have no effect under the settings of tableSchema, or
// that names a flattened object or the elements of a list in it.
func (p Policy) DescribeIneffectivePins(tableSchema *schema.Schema) (warnings []string) {
	settings := tableSchema.GetSettings()
	for _, name := range slices.Sorted(maps.Keys(p.Pins)) {
		fieldName, _, _ := strings.Cut(name, "[]")
		isChild := func(field *schema.Field) bool { return strings.HasPrefix(field.Name, name+settings.Separator) }
		switch {
		case settings.Mode == flatten.Packed && flatten.IsPackedField(name):
			warnings = append(warnings,
				fmt.Sprintf("the field %q cannot be pinned, since a packed row has a column of that name", name))
		case settings.Mode == flatten.Columns && settings.Depth > 0 &&
			len(flatten.ParsePath(fieldName, settings.Separator)) > settings.Depth:
			warnings = append(warnings, fmt.Sprintf(
				"the field %q is pinned, but is nested deeper than flatten_depth, %d, so it gets no column",
				name, settings.Depth))
		case tableSchema.FindField(name) != nil || name == schema.KeyName:
		case strings.HasSuffix(name, "[]") && tableSchema.FindField(fieldName) != nil:
			warnings = append(warnings,
				fmt.Sprintf("the pin %q has no effect, since the element type of a list cannot be pinned", name))
		case settings.Mode == flatten.Columns && slices.ContainsFunc(tableSchema.Fields, isChild):
			warnings = append(warnings, fmt.Sprintf("the pin %q has no effect, since that object is flattened: "+
				"pin its fields, or lower flatten_depth", name))
		}
	}
	return warnings
}
