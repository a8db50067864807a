package fields

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

var messageFormats = []string{"auto", "json", "bson"}

// NewMessageFormatFields returns the specs of format and json_mode, for a component that emits changes.
func NewMessageFormatFields() []*service.ConfigField {
	return []*service.ConfigField{
		NewEnumField("format", messageFormats).
			Description("`json` emits a message for each change, for Bloblang and built-in outputs. " +
				"`bson` emits a message for each batch of changes, and is several times as fast. " +
				"`auto` is `json`, but uses batches if no component of the config can tell the difference."),
		NewJSONModeField(extjson.Relaxed).
			Description("The Extended JSON mode of `format: json` and `auto`. `relaxed` preserves every value; " +
				"`canonical` also distinguishes a small Int64 from an Int32."),
	}
}

// ReadMessageEncoder returns the encoder that the fields of NewMessageFormatFields configure.
func (r *Reader) ReadMessageEncoder() message.Encoder {
	format := r.ReadEnum("format", messageFormats...)
	return message.Encoder{BSON: format == "bson", IsAutomatic: format == "auto", Mode: r.ReadJSONMode()}
}
