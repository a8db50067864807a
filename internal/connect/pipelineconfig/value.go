package pipelineconfig

import (
	"fmt"

	"gopkg.in/yaml.v3"
)

// getField returns the value under key, or nil if object is not a map or lacks the key.
func getField(object any, key string) any {
	fields, _ := object.(map[string]any)
	return fields[key]
}

// getString returns a string field. Like Benthos, it accepts any scalar.
func getString(object any, key string) string { return formatScalar(getField(object, key)) }

func formatScalar(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// getBool returns a boolean field. Like Benthos, it accepts yes, no, on and off.
func getBool(object any, key string, defaultValue bool) bool {
	value := defaultValue
	_ = decodeValue(getField(object, key), &value) // Benthos reports a wrong type.
	return value
}

func toList(value any) []any {
	elements, _ := value.([]any)
	return elements
}

// decodeValue decodes value, a part of a config, into the pointer target.
func decodeValue(value, target any) error {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		return err
	}
	return node.Decode(target)
}

// cloneValue returns a deep copy in which every yaml.Node is decoded.
func cloneValue(value any) any {
	switch typedValue := value.(type) {
	case *yaml.Node:
		var decoded any
		if typedValue.Decode(&decoded) == nil {
			return decoded
		}
	case map[string]any:
		fields := make(map[string]any, len(typedValue))
		for key, field := range typedValue {
			fields[key] = cloneValue(field)
		}
		return fields
	case []any:
		elements := make([]any, len(typedValue))
		for index, element := range typedValue {
			elements[index] = cloneValue(element)
		}
		return elements
	}
	return value
}

// findValues returns the value of every key in names, at any depth, in random order. It cannot distinguish a component
// from user data with the same key, so no safety check may depend on it.
func findValues(value any, names ...string) (values []any) {
	fields, _ := value.(map[string]any)
	for _, name := range names {
		if field, ok := fields[name]; ok {
			values = append(values, field)
		}
	}
	for _, field := range fields {
		values = append(values, findValues(field, names...)...)
	}
	for _, element := range toList(value) {
		values = append(values, findValues(element, names...)...)
	}
	return values
}
