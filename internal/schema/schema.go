// Package schema defines a table's schema of record, and the logical schema that every reader derives from it.
//
// The schema of record lists each field, the columns in which the history stores its values, and its logical type. It
// is committed with the extents, so it describes exactly the rows that a reader sees. The logical schema, which
// Schema.ListColumns returns, has one primary column for each field and a sibling column for each other type.
package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// KeyName is the name of the field that holds a document's _id.
const KeyName = "_id"

// Schema is a table's schema of record. It is not safe for concurrent use.
type Schema struct {
	// Flatten is nil until the table has had a document.
	Flatten *flatten.Settings `json:"flatten,omitempty"`
	// Key is the field _id. It has no stored column: readers derive its values from _kyma_pk and _kyma_pk_type, as
	// flatten.Settings.NewKeyValue does. It is nil if Flatten is nil or packed.
	Key    *Field   `json:"key,omitempty"`
	Fields []*Field `json:"fields,omitempty"`
	// Namespaces lists, in order, the collections that have had a row in the table.
	Namespaces []string `json:"namespaces,omitempty"`
	// HasOverflow is true if _kyma_dynamic contains fields that exceeded max_columns and are not in Fields.
	HasOverflow bool `json:"overflowed,omitempty"`
	// OverflowPrefixes lists the name prefixes of those fields. If it is empty, they can have any name.
	OverflowPrefixes []string `json:"crowded,omitempty"`
	// FirstSnapshots lists the namespaces whose first snapshot is incomplete. Until it is empty, the logical types
	// follow the majority of the values. IsSampled is true while it is empty, once the table has had a document.
	FirstSnapshots []string `json:"first_snapshots,omitempty"`
	IsSampled      bool     `json:"sampled,omitempty"`
	// SampledNamespaces lists the namespaces whose further snapshots decide no type.
	SampledNamespaces []string `json:"sampled_namespaces,omitempty"`
	// AwaitedSnapshots lists those of FirstSnapshots that the table needs to replace the history before its reset.
	AwaitedSnapshots []string `json:"awaited_snapshots,omitempty"`
	// ResetFinishedMillis is the time at which FinishReset emptied AwaitedSnapshots, in Unix milliseconds, or 0.
	ResetFinishedMillis int64 `json:"reset_finished_at,omitempty"`
	// HasParsedRows is true if the table has had JSON rows under infer_typed_strings. schema_evolve may have replaced a
	// string of any of their fields with the value that it parses as.
	HasParsedRows bool `json:"parsed_rows,omitempty"`

	budget flatten.Budget
	scope  scope
	// hadOverflow and storedOverflowPrefixes are the values of HasOverflow and OverflowPrefixes at parse time.
	hadOverflow            bool
	storedOverflowPrefixes []string
	isFormat1              bool
}

// Parse is the inverse of Schema.String. An empty schemaJSON gives the empty schema.
func Parse(schemaJSON string) (*Schema, error) {
	schema := &Schema{}
	if schemaJSON != "" {
		if err := json.Unmarshal([]byte(schemaJSON), schema); err != nil {
			return nil, err
		}
	}
	schema.scope = newScope(schema, "")
	schema.hadOverflow = schema.HasOverflow
	schema.storedOverflowPrefixes = schema.OverflowPrefixes
	if schema.Key != nil {
		schema.scope.reserveNames(schema.Key)
	}
	if err := schema.scope.indexFields(schema.Fields); err != nil {
		return nil, err
	}
	if schema.Flatten != nil && schema.Flatten.Arrays == "" {
		return schema, schema.convertFormat1(schemaJSON)
	}
	return schema, nil
}

var errInvalidField = errors.New("the schema lists a null field or column, or one whose type is not a column type")

func (s *Schema) String() string {
	schemaJSON, _ := json.Marshal(s) // Every member of Schema is serializable.
	return string(schemaJSON)
}

// GetSettings returns the table's flatten settings, or the defaults if it has had no document.
func (s *Schema) GetSettings() *flatten.Settings { return cmp.Or(s.Flatten, &flatten.Defaults) }

// InitSettings records the flatten settings of a table that has none.
func (s *Schema) InitSettings(settings flatten.Settings) {
	s.Flatten = &settings
	if settings.Mode == flatten.Columns {
		s.Key = s.scope.newField(KeyName)
	}
}

// AddNamespace records that the table has a row from the collection namespace.
func (s *Schema) AddNamespace(namespace string) {
	if i, found := slices.BinarySearch(s.Namespaces, namespace); !found {
		s.Namespaces = slices.Insert(s.Namespaces, i, namespace)
	}
}

// BeginFirstSnapshot makes the types that are not pinned follow the majority of the values, until the first snapshot
// of namespace ends.
func (s *Schema) BeginFirstSnapshot(namespace string) {
	if slices.Contains(s.FirstSnapshots, namespace) {
		return
	}
	s.FirstSnapshots = append(s.FirstSnapshots, namespace)
	s.IsSampled = false
	for field := range s.AllFields() {
		field.Logical.IsDecided = field.Logical.IsDecided && field.Logical.IsPinned
	}
}

// EndFirstSnapshot moves namespace from FirstSnapshots and AwaitedSnapshots to SampledNamespaces.
func (s *Schema) EndFirstSnapshot(namespace string) {
	isNamespace := func(other string) bool { return other == namespace }
	s.FirstSnapshots = slices.DeleteFunc(s.FirstSnapshots, isNamespace)
	s.AwaitedSnapshots = slices.DeleteFunc(s.AwaitedSnapshots, isNamespace)
	if !slices.Contains(s.SampledNamespaces, namespace) {
		s.SampledNamespaces = append(s.SampledNamespaces, namespace)
	}
}

// AllFields yields Key, the fields and the members of their structs. A field precedes its members.
func (s *Schema) AllFields() iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		_ = (s.Key == nil || yield(s.Key)) && yieldFields(s.Fields, yield)
	}
}

func yieldFields(fields []*Field, yield func(*Field) bool) bool {
	for _, field := range fields {
		if !yield(field) {
			return false
		}
		for _, column := range field.Stored {
			if !yieldFields(column.Members, yield) {
				return false
			}
		}
	}
	return true
}

// FindField returns the field with the given name, or nil. It finds neither Key nor a member.
func (s *Schema) FindField(name string) *Field { return s.scope.fieldsByName[name] }

// TrackField returns the field with the given name, and adds it if the column budget allows. It returns nil for a field
// that stays unlisted, whose values are stored in _kyma_dynamic under name.
func (s *Schema) TrackField(name string, maxColumns int) *Field {
	if field := s.FindField(name); field != nil || len(name) > flatten.MaxNameBytes {
		return field
	}
	if overflowPrefix, ok := s.budget.CanAdd(name, s.GetSettings().Separator, maxColumns); !ok {
		s.recordOverflow(overflowPrefix)
		return nil
	}
	// After an overflow, earlier rows may store the field under name, so it cannot be given another key.
	if s.HasOverflow && mayContain(s.OverflowPrefixes, name) && s.scope.hasCaseCollision(name) {
		return nil
	}
	field := s.scope.addField(name)
	// If max_columns was raised, earlier rows may contain values of this field whose kinds were not recorded.
	if s.hadOverflow && mayContain(s.storedOverflowPrefixes, name) {
		field.DynamicKinds = field.DynamicKinds.With(flatten.Outlier)
		field.AddClass(flatten.Class{Kind: flatten.Outlier})
	}
	s.Fields = append(s.Fields, field)
	return field
}

// recordOverflow records that fields whose names start with prefix are unlisted.
func (s *Schema) recordOverflow(prefix string) {
	if prefix == "" {
		s.OverflowPrefixes = nil
	} else if !s.HasOverflow || !mayContain(s.OverflowPrefixes, prefix) {
		s.OverflowPrefixes = append(s.OverflowPrefixes, prefix)
	}
	s.HasOverflow = true
}

func mayContain(prefixes []string, name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return len(prefixes) == 0 || slices.ContainsFunc(prefixes, hasPrefix)
}
