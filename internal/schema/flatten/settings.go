// Package flatten turns a BSON document into named, typed values.
//
// It never rounds, clamps, nulls or drops a value, and it gives every path a unique name.
package flatten

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Mode is the layout of a row.
type Mode string

// Columns gives one column for each path. Packed gives _id and the complete document.
const (
	Columns Mode = "columns"
	Packed  Mode = "packed"
)

// The two fields of a packed row.
const (
	PackedID       = "_id"
	PackedDocument = "document"
)

// DecimalMode is how Decimal128 values are typed.
type DecimalMode string

// The Decimal128 modes.
const (
	DecimalAuto    DecimalMode = "auto"
	DecimalString  DecimalMode = "string"
	DecimalDecimal DecimalMode = "decimal"
)

// ArrayMode is how arrays are typed.
type ArrayMode string

// The array modes.
const (
	ArraysTyped ArrayMode = "typed"
	ArraysJSON  ArrayMode = "json"
)

// IDMapMode is how an object whose keys are ids is flattened.
type IDMapMode string

// IDMapsJSON gives one JSON value. IDMapsColumns gives one field for each key, as for any other object.
const (
	IDMapsJSON    IDMapMode = "json"
	IDMapsColumns IDMapMode = "columns"
)

// NameMode is how a table derives column names from field names.
type NameMode string

// The name modes.
const (
	NamesOriginal NameMode = "original"
	NamesPortable NameMode = "portable"
)

// Settings determine the names and types of a document's flattened values. The JSON names are the config's.
type Settings struct {
	Mode Mode `json:"mode"`
	// Depth is the maximum number of segments in a path, or 0 for no limit.
	Depth       int         `json:"flatten_depth"`
	Separator   string      `json:"separator"`
	DecimalMode DecimalMode `json:"decimal128_mode"`
	Arrays      ArrayMode   `json:"arrays"`
	IDMaps      IDMapMode   `json:"id_maps"`
	ColumnNames NameMode    `json:"column_names"`
	LegacyUUID  UUIDFormat  `json:"legacy_uuid"`
	// SkipsIDMembers is true if the members of an _id that is an object are not fields. A config cannot set it. It is
	// true for a table that has rows of format 1, which lack those fields.
	SkipsIDMembers bool `json:"skips_id_members,omitempty"`
}

// Defaults are the settings of a new table, unless kyma_flatten sets them.
var Defaults = Settings{
	Mode: Columns, Depth: 2, Separator: ".", DecimalMode: DecimalDecimal,
	Arrays: ArraysTyped, IDMaps: IDMapsJSON, ColumnNames: NamesOriginal, LegacyUUID: UUIDBinary,
}

// separatorRunes lists the characters allowed in a separator. It excludes those that occur in escape sequences.
const separatorRunes = "._-/:|>#@~+= "

// Validate returns an error for the first invalid setting.
func (s Settings) Validate() error {
	switch {
	case s.Depth < 0:
		return fmt.Errorf("flatten_depth is negative (%d): use 0 for no limit", s.Depth)
	case s.Separator == "" || strings.Trim(s.Separator, separatorRunes) != "":
		return fmt.Errorf("separator is %q: build it from the characters %q, as in \".\" or \"__\"",
			s.Separator, separatorRunes)
	}
	return cmp.Or(
		validateEnum("mode", s.Mode, Columns, Packed),
		validateEnum("decimal128_mode", s.DecimalMode, DecimalAuto, DecimalString, DecimalDecimal),
		validateEnum("arrays", s.Arrays, ArraysTyped, ArraysJSON),
		validateEnum("id_maps", s.IDMaps, IDMapsJSON, IDMapsColumns),
		validateEnum("column_names", s.ColumnNames, NamesOriginal, NamesPortable),
		validateEnum("legacy_uuid", s.LegacyUUID, UUIDBinary, UUIDCSharp, UUIDJava, UUIDPython))
}

func validateEnum[T ~string](name string, value T, options ...T) error {
	if slices.Contains(options, value) {
		return nil
	}
	return fmt.Errorf("%s is %q: use one of %v", name, value, options)
}
