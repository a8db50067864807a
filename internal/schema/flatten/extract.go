package flatten

import (
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// extraction is a field that is copied from a packed document into its own column.
type extraction[T any] struct {
	field *Field[T]
	path  []string
}

// IsPackedField reports whether every packed row has a field of that name.
func IsPackedField(name string) bool { return name == PackedID || name == PackedDocument }

// SetExtractedFields adds the values at the paths of names to each packed row.
func (f *Flattener[T]) SetExtractedFields(names []string) {
	f.extractedNames = names
	f.root = nil
}

func (f *Flattener[T]) resetExtractions() {
	f.extractions = nil
	for _, name := range f.extractedNames {
		if f.shape.Mode == Packed && !IsPackedField(name) && !strings.HasSuffix(name, literalSuffix) {
			field := &Field[T]{Name: name, jsonKey: extjson.AppendKey(nil, []byte(name))}
			f.extractions = append(f.extractions, extraction[T]{field, ParsePath(name, f.shape.Separator)})
		}
	}
}

func (f *Flattener[T]) findPackedDocument() (document rawbson.Value) {
	for i := range f.cells {
		if f.cells[i].Field.Name == PackedDocument {
			document = f.cells[i].Raw
		}
	}
	return document
}

func (f *Flattener[T]) hasTopLevelField(name string) bool {
	field := f.root.children[name]
	return field != nil && field.lastDocument == f.documentCount
}

// extractFields appends the cells extracted from a packed document, except those for which hasField is true.
func (f *Flattener[T]) extractFields(document rawbson.Value, hasField func(name string) bool) {
	for _, extracted := range f.extractions {
		if hasField(extracted.field.Name) {
			continue // schema_evolve has already added the field to this flat row.
		}
		value := document
		for _, key := range extracted.path {
			if value.Type != rawbson.Document {
				value = rawbson.Value{}
				break
			}
			value = rawbson.Lookup(value.Data, key)
		}
		if value.Type != rawbson.Missing && value.Type != extracted.field.SkippedType {
			f.appendCell(extracted.field, value)
		}
	}
}
