package flatten

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

const literalSuffix = "%text"

// GetLiteralName returns the name of the field that keeps the original strings of the field name, when its typed
// column cannot reproduce them. No document path has that name.
func GetLiteralName(name string) string { return name + literalSuffix }

// Coerce is ConvertExactly for a column that is pinned or inferred from strings: it also accepts strings that parse as
// the column type. If isLossy is true, the value does not reproduce the string, which must be kept under
// GetLiteralName.
func (v *Value) Coerce(column Kind) (isLossy, ok bool) {
	switch {
	case v.Kind == column:
		return false, true
	case v.Kind == Null:
		return false, false
	case column == Dynamic:
		v.convertToDynamic()
		return false, true
	case column == Decimal:
		return v.convertToDecimal()
	case column == Date && v.Raw.Type == rawbson.Date && v.Kind == Timestamp && v.Number%microsPerDay == 0:
		return false, v.convertToDate()
	}
	parsed := v.ParseString()
	if !parsed.ConvertExactly(column) {
		return false, false
	}
	*v = parsed.Value
	return parsed.IsLossy, true
}

// convertToDynamic converts the value to the form that it would have in _kyma_dynamic.
func (v *Value) convertToDynamic() {
	switch {
	case v.Kind == String && v.Raw.Type != rawbson.String:
		v.Raw = newStringValue(v.AppendText(nil))
	case v.Kind == Long && v.Raw.Type == rawbson.Decimal128:
		v.Raw = rawbson.Value{Type: rawbson.Int64, Data: rawbson.AppendInt64(nil, v.Number)}
	case v.Kind == Real && v.Raw.Type == rawbson.Decimal128:
		v.Raw = rawbson.Value{Type: rawbson.Double, Data: rawbson.AppendDouble(nil, v.Float())}
	}
	v.Kind = Dynamic
}

func (v *Value) convertToDate() bool {
	day := time.UnixMicro(v.Number).UTC()
	if day.Year() < 1 || day.Year() > 9999 {
		return false
	}
	v.Kind = Date
	v.Number /= microsPerDay
	v.Raw = newStringValue(day.AppendFormat(nil, time.DateOnly))
	return true
}

// convertToDecimal converts a double through its shortest decimal representation, which parses back to that double.
func (v *Value) convertToDecimal() (isLossy, ok bool) {
	var literal []byte
	switch {
	case v.Raw.Type == rawbson.Decimal128:
		return false, v.setIfDecimal(v.Raw)
	case v.Kind == Real && math.Abs(v.Float()) < 1<<53:
		literal = strconv.AppendFloat(nil, v.Float(), 'e', -1, 64)
	case v.Kind == String && v.Raw.Type == rawbson.String:
		literal = v.Raw.Text()
		_, fraction, isNumber := splitNumber(literal)
		if !isNumber {
			return false, false
		}
		isLossy = bytes.HasSuffix(fraction, []byte("0"))
	default:
		return false, v.ConvertExactly(Decimal)
	}
	decimal, err := bson.ParseDecimal128(string(literal))
	ok = err == nil &&
		v.setIfDecimal(rawbson.Value{Type: rawbson.Decimal128, Data: rawbson.AppendDecimal(nil, decimal)})
	return isLossy && ok, ok
}

func (v *Value) setIfDecimal(raw rawbson.Value) bool {
	decimal := Value{Raw: raw}
	decimal.setDecimal(DecimalDecimal)
	if decimal.Kind == Decimal {
		*v = decimal
	}
	return decimal.Kind == Decimal
}

func newStringValue(text []byte) rawbson.Value {
	return rawbson.Value{Type: rawbson.String, Data: rawbson.AppendString(make([]byte, 0, len(text)+5), text)}
}

// NewLiteralCell returns the cell that stores raw, the string from which c was coerced.
func (c *Cell[T]) NewLiteralCell(raw rawbson.Value) Cell[T] {
	if c.Field.literalField == nil {
		name := GetLiteralName(c.Field.Name)
		c.Field.literalField = &Field[T]{Name: name, jsonKey: extjson.AppendKey(nil, []byte(name))}
	}
	return Cell[T]{c.Field.literalField, Value{Kind: String, Raw: raw}}
}
