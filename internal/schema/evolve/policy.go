package evolve

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Policy configures the evolution of a schema.
type Policy struct {
	// A field is promoted when Window consecutive changes contain Threshold values of it.
	Threshold  int `json:"stability_threshold"`
	Window     int `json:"window"`
	MaxColumns int `json:"max_columns"`
	// Demotes is true if a mismatched value sends all later values of its field to _kyma_dynamic.
	Demotes bool `json:"demotes,omitempty"`
	// InferStrings infers a type from strings that parse as numbers, dates or timestamps.
	InferStrings bool `json:"infer_typed_strings,omitempty"`
	// Pins maps the paths or column names of fields to the types that the config sets for them.
	Pins map[string]flatten.Kind `json:"pins,omitempty"`
}

// Defaults is the default policy of schema_evolve.
var Defaults = Policy{Threshold: 100, Window: 1000, MaxColumns: 1000}

// Validate returns an error if a setting is out of range.
func (p Policy) Validate() error {
	switch {
	case p.Threshold < 1 || p.MaxColumns < 1:
		return fmt.Errorf("stability_threshold and max_columns must be at least 1, and are %d and %d",
			p.Threshold, p.MaxColumns)
	case p.Window < p.Threshold:
		return fmt.Errorf("window is below stability_threshold (%d < %d), so no field could be promoted: raise window",
			p.Window, p.Threshold)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Pins)) {
		if kind := p.Pins[name]; !kind.IsColumn() && kind != flatten.List {
			return newPinTypeError(name, kind.String())
		}
		if !flatten.IsFieldName(name) {
			return fmt.Errorf("columns: %q is not the name of a field's column, such as customer.id", name)
		}
	}
	return nil
}

// ParsePins parses the columns field of a config, which maps column names to type names.
func ParsePins(types map[string]string) (map[string]flatten.Kind, error) {
	pins := make(map[string]flatten.Kind, len(types))
	for _, name := range slices.Sorted(maps.Keys(types)) {
		var kind flatten.Kind
		if err := kind.UnmarshalText([]byte(types[name])); err != nil {
			return nil, newPinTypeError(name, types[name])
		}
		pins[name] = kind
	}
	return pins, nil
}

func newPinTypeError(name, typeName string) error {
	return fmt.Errorf("columns: %q has the type %q: "+
		"use bool, int, long, real, decimal, string, date, timestamp, list or dynamic", name, typeName)
}
