package flatten

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// Config is the fields that a kyma_flatten processor sets. The zero value of a field means that it is unset, and takes
// the value that the table has recorded, or else the default.
type Config struct {
	Mode Mode `json:"mode,omitempty"`
	// Depth is a string, because 0 is a valid depth.
	Depth       json.Number `json:"flatten_depth,omitempty"`
	Separator   string      `json:"separator,omitempty"`
	DecimalMode DecimalMode `json:"decimal128_mode,omitempty"`
	Arrays      ArrayMode   `json:"arrays,omitempty"`
	IDMaps      IDMapMode   `json:"id_maps,omitempty"`
	ColumnNames NameMode    `json:"column_names,omitempty"`
	LegacyUUID  UUIDFormat  `json:"legacy_uuid,omitempty"`
}

// ParseConfig parses and validates a JSON object of kyma_flatten's fields.
func ParseConfig(configJSON []byte) (config Config, err error) {
	if err := json.Unmarshal(configJSON, &config); err != nil {
		return config, err
	}
	var explicitFields struct{ Separator *string }
	if json.Unmarshal(configJSON, &explicitFields) == nil && explicitFields.Separator != nil && config.Separator == "" {
		return config, Settings{}.Validate() // An empty separator is an error, and does not mean unset.
	}
	if _, err := cmp.Or(config.Depth, "0").Int64(); err != nil {
		return config, fmt.Errorf("flatten_depth is %s: use an integer", config.Depth)
	}
	return config, config.Resolve(nil).Validate()
}

// String is the inverse of ParseConfig.
func (c Config) String() string {
	configJSON, _ := json.Marshal(c) // ParseConfig has validated Depth.
	return string(configJSON)
}

// Resolve returns the settings for a table that has recorded recordedSettings, which is nil for a new table.
func (c Config) Resolve(recordedSettings *Settings) Settings {
	settings := *cmp.Or(recordedSettings, &Defaults)
	if depth, err := c.Depth.Int64(); err == nil {
		settings.Depth = int(depth)
	}
	settings.Mode = cmp.Or(c.Mode, settings.Mode)
	settings.Separator = cmp.Or(c.Separator, settings.Separator)
	settings.DecimalMode = cmp.Or(c.DecimalMode, settings.DecimalMode)
	settings.Arrays = cmp.Or(c.Arrays, settings.Arrays)
	settings.IDMaps = cmp.Or(c.IDMaps, settings.IDMaps)
	settings.ColumnNames = cmp.Or(c.ColumnNames, settings.ColumnNames)
	settings.LegacyUUID = cmp.Or(c.LegacyUUID, settings.LegacyUUID)
	return settings
}

// FixRowFields returns c with those fields of settings that cannot be changed once a flat row has been written with
// settings. A flat row can be flattened again with any value of the other fields.
func (c Config) FixRowFields(settings Settings) Config {
	c.Mode = settings.Mode
	c.Depth = json.Number(fmt.Sprint(settings.Depth))
	c.Separator = settings.Separator
	c.LegacyUUID = settings.LegacyUUID
	if settings.DecimalMode != DecimalDecimal {
		c.DecimalMode = settings.DecimalMode
	}
	if settings.IDMaps != IDMapsJSON {
		c.IDMaps = settings.IDMaps
	}
	return c
}

// FormatDifferences returns the fields in which s differs from other, with the values of s, in YAML flow syntax.
func (s Settings) FormatDifferences(other Settings) string {
	var differences []string
	addField := func(name string, value, otherValue any) {
		if value != otherValue {
			valueJSON, _ := json.Marshal(value) // Strings and integers cannot fail to marshal.
			differences = append(differences, name+": "+string(valueJSON))
		}
	}
	addField("mode", s.Mode, other.Mode)
	addField("flatten_depth", s.Depth, other.Depth)
	addField("separator", s.Separator, other.Separator)
	addField("decimal128_mode", s.DecimalMode, other.DecimalMode)
	addField("arrays", s.Arrays, other.Arrays)
	addField("id_maps", s.IDMaps, other.IDMaps)
	addField("column_names", s.ColumnNames, other.ColumnNames)
	addField("legacy_uuid", s.LegacyUUID, other.LegacyUUID)
	return "{" + strings.Join(differences, ", ") + "}"
}
