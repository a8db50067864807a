package fields

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

const (
	relaxedMode   = "relaxed"
	canonicalMode = "canonical"
)

// NewEnumField returns the spec of a string field whose default is the first of options. Reader.ReadEnum reads it.
func NewEnumField(name string, options []string) *service.ConfigField {
	return service.NewStringEnumField(name, options...).Default(options[0])
}

// NewJSONModeField returns the spec of the json_mode field, with defaultMode as its default.
func NewJSONModeField(defaultMode extjson.Mode) *service.ConfigField {
	if defaultMode == extjson.Canonical {
		return NewEnumField("json_mode", []string{canonicalMode, relaxedMode})
	}
	return NewEnumField("json_mode", []string{relaxedMode, canonicalMode})
}

// ReadJSONMode reads the field that NewJSONModeField specifies.
func (r *Reader) ReadJSONMode() extjson.Mode {
	if r.ReadEnum("json_mode", relaxedMode, canonicalMode) == canonicalMode {
		return extjson.Canonical
	}
	return extjson.Relaxed
}
