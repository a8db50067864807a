package pipelineconfig

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// StandaloneComponent is one component of a config, in a form that service.ResourceBuilder accepts.
type StandaloneComponent struct {
	// Kind is input, processor, output, cache or rate_limit.
	Kind string
	Name string
	// Path is the dot-separated path of the component in the config.
	Path string
	// Label is the configured label of a resource, or a generated label for any other component. YAML contains it.
	Label string
	YAML  string
}

// ListStandaloneComponents returns the components that can be constructed without opening a connection: the cache, rate
// limit and processor resources, the top-level processors, and the kyma-connect inputs and outputs without their
// attached processors.
func (c Config) ListStandaloneComponents() ([]StandaloneComponent, error) {
	resources := slices.Concat(
		c.root.GetChildren("cache_resources"), c.root.GetChildren("rate_limit_resources"),
		c.root.GetChildren("processor_resources"),
	)
	selectedComponents := slices.Concat(resources, c.GetUpstreamProcessors())
	for _, output := range c.usedComponents.Filter(OutputKind) {
		selectedComponents = append(selectedComponents, output.GetAttachedProcessors()...)
	}
	selectedComponents = slices.Concat(selectedComponents, c.usedComponents.Filter(InputKind, SourceNames...),
		c.usedComponents.Filter(InputKind, "kyma_query"),
		c.usedComponents.Filter(OutputKind, "kyma_extent", "kafka"))
	var standaloneComponents []StandaloneComponent
	for index, component := range selectedComponents {
		label := component.Label
		if index >= len(resources) {
			label = "kyma_component_" + strconv.Itoa(index)
		}
		if component.Name == "resource" && index >= len(resources) {
			continue
		}
		componentYAML, err := component.marshalJSON(label)
		if err != nil {
			return nil, err
		}
		standaloneComponents = append(standaloneComponents, StandaloneComponent{
			Kind: component.Kind, Name: component.Name, Path: component.Path, Label: label, YAML: componentYAML,
		})
	}
	return standaloneComponents, c.err
}

// marshalJSON returns the component as JSON, which is valid YAML.
func (c *Component) marshalJSON(label string) (string, error) {
	fields := c.fields
	if fields == nil {
		fields = map[string]any{}
	}
	componentJSON, err := json.Marshal(map[string]any{"label": label, c.Name: fields})
	// The $ is escaped because Benthos would interpolate a ${ from the value of a variable a second time.
	return strings.ReplaceAll(string(componentJSON), "${", `\u0024{`), err
}
