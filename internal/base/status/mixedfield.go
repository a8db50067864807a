package status

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// MixedField describes a field or a struct member that has sibling columns.
type MixedField struct {
	// Field is the path by which a pin names the field.
	Field string `json:"field"`
	// Columns has the primary column, followed by the sibling columns.
	Columns []ColumnCount `json:"columns"`
	// IsPinned is true if a pin has set the type. The values that precede the pin are counted without conversion.
	IsPinned bool `json:"pinned"`
	// SuggestedPin is the type of most values, if those are in sibling columns.
	SuggestedPin *string `json:"suggested_pin"`
}

// ColumnCount is the number of a column's values in the history.
type ColumnCount struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	ValueCount int64  `json:"values"`
}

// formatPin returns the field of schema_evolve that sets SuggestedPin, in YAML.
func (f MixedField) formatPin() string {
	// YAML has each escape sequence that strconv.Quote writes. A config file would expand ${NAME} as a variable.
	key := strings.ReplaceAll(strconv.Quote(f.Field), "${", `\x24{`)
	return "columns: {" + key + ": " + *f.SuggestedPin + "}"
}

func (c *Collection) writeMixedFields(output io.Writer) {
	if len(c.MixedFields) > 0 {
		fmt.Fprintf(output, "\nFields of %s that have sibling columns, with the number of values in the history:\n",
			escapeName(c.Namespace))
	}
	for _, field := range c.MixedFields {
		var descriptions []string
		for _, column := range field.Columns {
			descriptions = append(descriptions,
				fmt.Sprintf("%s in %q (%s)", humanize.Comma(column.ValueCount), column.Name, column.Type))
		}
		fmt.Fprintf(output, "  %q: %s\n", field.Field, strings.Join(descriptions, ", "))
		if field.IsPinned {
			fmt.Fprintln(output, "    The field is pinned. Values that precede the pin are counted without conversion.")
		} else if field.SuggestedPin != nil {
			fmt.Fprintf(output, "    Most values are not in the primary column. To retype it, set on schema_evolve:\n"+
				"      %s\n", field.formatPin())
		}
	}
}
