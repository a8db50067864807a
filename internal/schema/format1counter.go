package schema

import (
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// DynamicCounter counts the values in the _kyma_dynamic column of a table of format 1, which has recorded no counts.
// It is not safe for concurrent use.
type DynamicCounter struct {
	Counts Counts

	settings    *flatten.Settings
	fieldsByKey map[string]*Field
	document    []byte
}

// NewDynamicCounter returns a counter for the fields of a schema of format 1. It only reads the schema.
func (s *Schema) NewDynamicCounter() *DynamicCounter {
	counter := &DynamicCounter{Counts: Counts{}, settings: s.GetSettings(), fieldsByKey: map[string]*Field{}}
	for _, field := range s.Fields {
		counter.fieldsByKey[field.DynamicKey()] = field
	}
	return counter
}

// CountRow counts the values in dynamicJSON, which is the _kyma_dynamic of one row.
func (c *DynamicCounter) CountRow(dynamicJSON []byte) {
	var err error
	if c.document, err = extjson.Parse(c.document[:0], dynamicJSON); err == nil {
		err = flatten.ForEachValue(c.document, c.countValue)
	}
	if err == nil {
		return
	}
	// SQL may still read the row, so each field keeps a column for every kind that it has recorded.
	for _, field := range c.fieldsByKey {
		for kind := range flatten.NumKinds {
			if class := (flatten.Class{Kind: kind}); field.DynamicKinds.Has(kind) && c.Counts[field.Name][class] == 0 {
				c.Counts.Add(field.Name, class, 1)
			}
		}
	}
}

func (c *DynamicCounter) countValue(key string, raw rawbson.Value) error {
	field := c.fieldsByKey[key]
	value := c.settings.NewValue(raw)
	if field == nil || value.Kind == flatten.Null {
		return nil
	}
	if value.Kind == flatten.Int && field.DynamicKinds.Has(flatten.Long) { // JSON has one syntax for both.
		value.Kind = flatten.Long
	}
	if field.Coerces {
		if isLossy, _ := value.Coerce(field.Type); isLossy {
			c.Counts.Add(flatten.GetLiteralName(field.Name), flatten.Class{Kind: flatten.String}, 1)
		}
	}
	c.Counts.Add(field.Name, flatten.Class{Kind: value.Classify()}, 1)
	return nil
}
