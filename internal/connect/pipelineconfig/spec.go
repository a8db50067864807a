package pipelineconfig

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
)

// fieldSpec is the part of Benthos's description of a field that the checks need.
type fieldSpec struct {
	Name           string      `json:"name"`
	Type           string      `json:"type"`
	IsBloblang     bool        `json:"bloblang"`
	IsInterpolated bool        `json:"interpolated"`
	IsSecret       bool        `json:"is_secret"`
	Kind           string      `json:"kind"`
	Default        any         `json:"default"`
	Children       []fieldSpec `json:"children"`
}

// getSpec returns the field specification of c. It returns the zero fieldSpec unless c is an input, a processor or an
// output.
func (c *Component) getSpec() fieldSpec {
	environment := service.GlobalEnvironment()
	getView := map[string]func(string) (*service.ConfigView, bool){
		InputKind:     environment.GetInputConfig,
		ProcessorKind: environment.GetProcessorConfig,
		OutputKind:    environment.GetOutputConfig,
	}[c.Kind]
	var spec struct {
		Config fieldSpec `json:"config"`
	}
	if getView != nil {
		view, _ := getView(c.Name) // The lookup succeeds because the config walker identified the component.
		specJSON, _ := view.FormatJSON()
		_ = json.Unmarshal(specJSON, &spec)
	}
	return spec.Config
}

// visitScalars calls visit on each scalar in value, in a deterministic order. It skips nested components.
func (f fieldSpec) visitScalars(path string, value any, visit func(path string, spec fieldSpec, value string)) {
	if f.Type == InputKind || f.Type == ProcessorKind || f.Type == OutputKind {
		return
	}
	switch typedValue := value.(type) {
	case nil:
	case []any:
		for index, element := range typedValue {
			f.visitScalars(path+"."+strconv.Itoa(index), element, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(typedValue)) {
			spec := f
			spec.Kind = "scalar"
			index := slices.IndexFunc(f.Children, func(child fieldSpec) bool { return child.Name == key })
			if index >= 0 && f.Kind != "map" {
				spec = f.Children[index]
			}
			spec.visitScalars(path+"."+key, typedValue[key], visit)
		}
	default:
		visit(strings.TrimPrefix(path, "."), f, formatScalar(value))
	}
}

// Expression is a Bloblang mapping, or one query of an interpolated string, in a component's fields.
type Expression struct {
	bloblangscan.Usage
	// FieldPath is relative to the component's fields. It is empty if the component's entire config is a mapping.
	FieldPath string
}

func (c *Component) findExpressions() (expressions []Expression) {
	c.getSpec().visitScalars("", c.fields, func(path string, spec fieldSpec, value string) {
		var sources []string
		if spec.IsBloblang && value != "" {
			sources = []string{value}
		} else if spec.IsInterpolated {
			sources = bloblangscan.ExtractQueries(value)
		}
		for _, source := range sources {
			expressions = append(expressions, Expression{Usage: bloblangscan.Analyze(source), FieldPath: path})
		}
	})
	return expressions
}

// GetUsage returns the Usage of a Bloblang field, which is zero if the field is not set.
func (c *Component) GetUsage(field string) bloblangscan.Usage {
	for _, expression := range c.Expressions() {
		if expression.FieldPath == field {
			return expression.Usage
		}
	}
	return bloblangscan.Usage{}
}
