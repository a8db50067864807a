package pipelineconfig

// GetField returns the value at a path of keys in the component's fields, or nil if there is none.
func (c *Component) GetField(path ...string) any {
	if c == nil {
		return nil
	}
	value := c.fields
	for _, key := range path {
		value = getField(value, key)
	}
	return value
}

// GetString returns the string field at path, or "". Like Benthos, it accepts any scalar.
func (c *Component) GetString(path ...string) string { return formatScalar(c.GetField(path...)) }

// GetStrings returns the elements of the list field at path as strings.
func (c *Component) GetStrings(path ...string) (values []string) {
	for _, element := range toList(c.GetField(path...)) {
		values = append(values, formatScalar(element))
	}
	return values
}

// GetInt returns the integer field at path, or 0.
func (c *Component) GetInt(path ...string) (value int) {
	_ = decodeValue(c.GetField(path...), &value) // Benthos reports a wrong type.
	return value
}

// GetBool returns the boolean field named key, or defaultValue if the field is not set.
func (c *Component) GetBool(key string, defaultValue bool) bool {
	return getBool(c.fields, key, defaultValue)
}

// DecodeFields decodes the component's fields into target, a pointer to a struct with yaml tags.
func (c *Component) DecodeFields(target any) error { return decodeValue(c.fields, target) }
