package pipelineconfig

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// WithOverrides returns the config with the PATH=VALUE arguments of --set applied. Err reports a malformed argument.
func (c Config) WithOverrides(overrides []string) Config {
	if len(overrides) == 0 {
		return c
	}
	document := c.cloneDocument()
	var firstErr error
	for _, override := range overrides {
		var value any
		path, valueYAML, _ := strings.Cut(override, "=")
		if path == "" || valueYAML == "" || yaml.Unmarshal([]byte(valueYAML), &value) != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("--set %s: expected PATH=VALUE, with a value in YAML", path))
			continue
		}
		setValue(document, strings.Split(path, "."), value)
	}
	overriddenConfig := newConfig(document)
	overriddenConfig.err = cmp.Or(c.err, firstErr, overriddenConfig.err)
	return overriddenConfig
}

// IsDeclaredInline reports whether the file that Read parsed has a value at path that is reached through no YAML alias.
// Benthos's --set discards the content of an alias on its path.
func (c Config) IsDeclaredInline(path string) bool {
	node := c.fileNode
	for key := range strings.SplitSeq(path, ".") {
		node = findChildNode(node, key)
	}
	return node != nil && node.Kind != yaml.AliasNode
}

// findChildNode returns the value of a mapping key or of a sequence index, or nil.
func findChildNode(node *yaml.Node, key string) *yaml.Node {
	if node == nil {
		return nil
	}
	for index, child := range node.Content {
		switch {
		case node.Kind == yaml.DocumentNode:
			return findChildNode(child, key)
		case node.Kind == yaml.SequenceNode && strconv.Itoa(index) == key,
			node.Kind == yaml.MappingNode && index%2 == 1 && node.Content[index-1].Value == key:
			return child
		}
	}
	return nil
}

// setValue returns container with value set at path. In a list, the key "-" appends an element, and a negative index
// counts from the end.
func setValue(container any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	key := path[0]
	remainingPath := path[1:]
	if key == "-" {
		return append(toList(container), setValue(nil, remainingPath, value))
	}
	if elements, isList := container.([]any); isList {
		if index, err := strconv.Atoi(key); err == nil && -len(elements) <= index && index < len(elements) {
			index = (index + len(elements)) % len(elements)
			elements[index] = setValue(elements[index], remainingPath, value)
		}
		return elements
	}
	fields, _ := container.(map[string]any)
	if fields == nil {
		fields = map[string]any{}
	}
	if _, isList := value.([]any); !isList && len(remainingPath) == 0 && isListField(key) {
		value = []any{value}
	}
	fields[key] = setValue(fields[key], remainingPath, value)
	return fields
}

// isListField reports whether --set wraps a single value for this field in a list.
func isListField(key string) bool {
	return key == "processors" || key == "inputs" || key == "outputs" || key == "collections" ||
		strings.HasSuffix(key, "_resources") || strings.HasPrefix(key, "include_") || strings.HasPrefix(key, "exclude_")
}
