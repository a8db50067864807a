package schema

import (
	"encoding/json"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// format1Schema has the members of a schema of format 1 that format 2 lacks.
type format1Schema struct {
	Fields []struct {
		// HasWideLong is true if the scalar column has a long that a double cannot represent exactly.
		HasWideLong bool `json:"wide"`
	} `json:"fields"`
}

// convertFormat1 completes the settings of a schema that was parsed from schemaJSON, which has format 1. The logical
// types depend on the stored values, so they are unset until InferFormat1Types.
func (s *Schema) convertFormat1(schemaJSON string) error {
	var stored format1Schema
	if err := json.Unmarshal([]byte(schemaJSON), &stored); err != nil {
		return err
	}
	settings := *s.Flatten
	settings.Arrays = flatten.ArraysJSON
	settings.IDMaps = flatten.IDMapsColumns
	settings.ColumnNames = flatten.NamesOriginal
	settings.LegacyUUID = flatten.UUIDBinary
	settings.SkipsIDMembers = true
	s.InitSettings(settings)
	s.IsSampled = true
	s.SampledNamespaces = slices.Clone(s.Namespaces)
	s.isFormat1 = true
	for i, field := range s.Fields {
		if field.Type != flatten.Null {
			field.AddClass(flatten.Class{Kind: field.Type})
		}
		if stored.Fields[i].HasWideLong {
			field.AddClass(flatten.Class{Kind: flatten.WideLong})
		}
		// Format 1 does not distinguish a pinned type from one that was inferred from strings. It widens neither.
		field.Logical = LogicalType{
			Kind: field.Type, IsDecided: field.Type != flatten.Null, IsPinned: field.Coerces, Coerces: field.Coerces,
		}
	}
	return nil
}

// IsFormat1 reports whether the schema was stored in format 1, and InferFormat1Types has not completed it.
func (s *Schema) IsFormat1() bool { return s.isFormat1 }

// NeedsDynamicCounts reports whether InferFormat1Types needs the counts of the values in _kyma_dynamic.
func (s *Schema) NeedsDynamicCounts() bool {
	return slices.ContainsFunc(s.Fields, (*Field).needsDynamicCounts)
}

// needsDynamicCounts reports whether DynamicKinds is insufficient to determine the field's columns.
func (f *Field) needsDynamicCounts() bool {
	kinds := f.DynamicKinds
	switch {
	case kinds == 0:
		return false
	case kinds.Has(flatten.Outlier) || f.Coerces:
		return true
	case f.Type == flatten.Null:
		_, hasCommonType := kinds.FindNarrowestType()
		return !hasCommonType
	default: // An integer column widens to the type that represents more values.
		isInteger := f.Type == flatten.Int || f.Type == flatten.Long
		return isInteger && kinds.Has(flatten.Real) && kinds.Has(flatten.Decimal)
	}
}

// InferFormat1Types sets the logical types of a schema of format 1. A field that has a scalar column gets the type of
// that column, widened if it is an integer. Any other field gets the type of most of its values.
//
// keyCounts are those of the table's keys. dynamicCounts are those of a DynamicCounter that has seen every row. They
// may be nil unless NeedsDynamicCounts is true, and the result is the same.
func (s *Schema) InferFormat1Types(keyCounts ClassCounts, dynamicCounts Counts) {
	s.isFormat1 = false
	for _, field := range s.Fields {
		if field.needsDynamicCounts() {
			field.addCountedClasses(dynamicCounts[field.Name])
		} else {
			field.addStoredClasses()
		}
	}
	for _, field := range s.Fields {
		// A string that was stored before the column existed is parsed when it is read, which can be lossy.
		if field.Coerces && dynamicCounts[flatten.GetLiteralName(field.Name)] != nil {
			if literalField := field.TrackLiteralField(maxLiteralColumns); literalField != nil {
				literalField.AddClass(flatten.Class{Kind: flatten.String})
			}
		}
	}
	if s.Key != nil {
		s.Key.addCountedClasses(keyCounts)
		s.Key.UpdateLogicalType(keyCounts, true)
	}
	for _, field := range s.Fields {
		var counts ClassCounts
		if field.needsDynamicCounts() {
			counts = dynamicCounts[field.Name]
		}
		field.UpdateLogicalType(counts, true)
	}
}

// maxLiteralColumns replaces max_columns, which a reader does not know.
const maxLiteralColumns = 1 << 20

// addCountedClasses adds the classes of counts in the order of their kinds, so that every reader resolves a tie alike.
func (f *Field) addCountedClasses(counts ClassCounts) {
	for kind := range flatten.NumKinds {
		if class := (flatten.Class{Kind: kind}); counts[class] > 0 {
			f.AddClass(class)
		}
	}
}
