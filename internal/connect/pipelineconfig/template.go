package pipelineconfig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// componentTemplate is the content of a template file (-t), which defines a component as a mapping from its fields to
// another component.
type componentTemplate struct {
	Name    string `yaml:"name"`
	Kind    string `yaml:"type"`
	Mapping string `yaml:"mapping"`
	Fields  []struct {
		Name    string `yaml:"name"`
		Default any    `yaml:"default"`
	} `yaml:"fields"`
}

// templates is global, like Benthos's component registry. LoadTemplates fills it before any config is read.
var templates []*componentTemplate

// LoadTemplates registers the template files that match globs with Benthos, and records them so that a Config contains
// their expansions.
func LoadTemplates(globs []string) error {
	paths, err := service.Globs(service.OSFS(), globs...)
	if err != nil {
		return err
	}
	for _, path := range paths {
		templateYAML, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		definition := &componentTemplate{}
		if err := errors.Join(yaml.Unmarshal(templateYAML, definition),
			service.RegisterTemplateYAML(string(templateYAML))); err != nil {
			return fmt.Errorf("template %s: %w", path, err)
		}
		templates = append(templates, definition)
	}
	return nil
}

func findTemplate(kind, name string) *componentTemplate {
	for _, definition := range slices.Backward(templates) {
		if definition.Kind == kind && definition.Name == name {
			return definition
		}
	}
	return nil
}

func (t *componentTemplate) renderComponent(fields any, label string) (map[string]any, error) {
	arguments := map[string]any{}
	for _, field := range t.Fields {
		if field.Default != nil {
			arguments[field.Name] = field.Default
		}
	}
	explicitArguments, _ := fields.(map[string]any)
	maps.Copy(arguments, explicitArguments)
	mapping, err := bloblang.Parse(t.Mapping)
	if err != nil {
		return nil, err
	}
	input := service.NewMessage(nil)
	input.SetStructuredMut(arguments)
	input.MetaSetMut("label", label)
	var value any
	// err is discarded because it can contain a secret.
	if result, err := input.BloblangQuery(mapping); err == nil && result != nil {
		value, _ = result.AsStructuredMut()
	}
	node, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("the mapping does not return a component for the given fields")
	}
	return node, nil
}

// expandTemplate replaces c, which node defines, with the component that the template returns.
func (c *Component) expandTemplate(definition *componentTemplate, node map[string]any) error {
	expandedNode, err := definition.renderComponent(c.fields, c.Label)
	if err != nil {
		return fmt.Errorf("%s: template %s: %w", c.Path, definition.Name, err)
	}
	switch c.Kind {
	case InputKind:
		expandedNode["processors"] = slices.Concat(toList(expandedNode["processors"]), toList(node["processors"]))
	case OutputKind:
		expandedNode["processors"] = slices.Concat(toList(node["processors"]), toList(expandedNode["processors"]))
	}
	root, err := buildComponentTree(map[string]any{c.Kind + "_resources": []any{expandedNode}})
	if err != nil {
		return fmt.Errorf("%s: template %s: %w", c.Path, definition.Name, err)
	}
	expansion := root.children[0]
	c.Name = expansion.Name
	c.fields = expansion.fields
	c.children = expansion.children
	for _, descendant := range CollectReachable(c.children...) {
		descendant.Path = c.Path + strings.TrimPrefix(descendant.Path, expansion.Path)
		descendant.IsInTemplate = true
	}
	c.IsInTemplate = true
	return nil
}
