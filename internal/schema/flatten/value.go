package flatten

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// MaxDateMillis is about 285,000 years. In microseconds it fits an int64 and every engine's timestamp type.
const MaxDateMillis = 9e15

// Value is a BSON value and the kind that it flattens to. Text and JSON are
// rendered only on demand, so typing a document allocates nothing.
type Value struct {
	Kind Kind
	// Number holds a Bool, an Int, a Long, a Timestamp's microseconds, a Date's days or a Real's bits.
	Number int64
	Raw    rawbson.Value
}

// NewValue returns the flattened value of raw.
func (s *Settings) NewValue(raw rawbson.Value) (value Value) {
	value.SetRaw(raw, s)
	return value
}

// SetRaw stores raw, and computes its kind and numeric value.
func (v *Value) SetRaw(raw rawbson.Value, settings *Settings) {
	v.Raw = raw
	v.Number = 0
	switch raw.Type {
	case rawbson.String:
		v.Kind = String
		if !rawbson.IsValidUTF8(raw.Text()) {
			v.Kind = Outlier
		}
	case rawbson.Int32:
		v.Kind, v.Number = Int, raw.Int()
	case rawbson.Int64:
		v.Kind, v.Number = Long, raw.Int()
	case rawbson.Double:
		v.Kind, v.Number = Real, raw.Int()
	case rawbson.Bool:
		v.Kind, v.Number = Bool, int64(min(raw.Data[0], 1))
	case rawbson.ObjectID:
		v.Kind = String
	case rawbson.Binary:
		v.Kind = String
		v.Raw = settings.LegacyUUID.convertLegacyUUID(raw)
	case rawbson.Array:
		v.Kind = Dynamic
		if settings.Arrays == ArraysTyped {
			v.Kind = List
		}
	case rawbson.Date:
		v.Kind, v.Number = Timestamp, raw.Int()*1000
		if raw.Int() > MaxDateMillis || raw.Int() < -MaxDateMillis {
			v.Kind = Outlier
		}
	case rawbson.Timestamp:
		// The ordinal is stored as the microseconds, so that it can be recovered.
		seconds, ordinal := raw.Timestamp()
		v.Kind, v.Number = Timestamp, int64(seconds)*1e6+int64(ordinal)
		if ordinal >= 1e6 {
			v.Kind = Outlier
		}
	case rawbson.Decimal128:
		v.setDecimal(settings.DecimalMode)
	case rawbson.Null, rawbson.Undefined:
		v.Kind = Null
	default:
		v.Kind = Dynamic
	}
}

// Float returns the value of a Real.
func (v *Value) Float() float64 { return math.Float64frombits(uint64(v.Number)) }

func (v *Value) setFloat(float float64) { v.Kind, v.Number = Real, int64(math.Float64bits(float)) }

// RefinedKind returns the value's kind, or WideLong for a Long that a double cannot represent exactly.
func (v *Value) RefinedKind() Kind {
	if v.Kind == Long {
		if integer, ok := rawbson.ConvertToExactInt(float64(v.Number)); !ok || integer != v.Number {
			return WideLong
		}
	}
	return v.Kind
}

// ConvertExactly converts the value to the type column if that type represents it exactly.
// Otherwise it returns false and leaves the value unchanged.
func (v *Value) ConvertExactly(column Kind) bool { return v.Kind == column || v.convertNumber(column) }

func (v *Value) convertNumber(column Kind) bool {
	integer := v.Number
	switch v.Kind {
	case Int, Long:
	case Real:
		var isExact bool
		if integer, isExact = rawbson.ConvertToExactInt(v.Float()); !isExact ||
			(integer == 0 && math.Signbit(v.Float())) {
			return false
		}
	default:
		return false
	}
	switch {
	case column == Long, column == Int && integer == int64(int32(integer)):
		v.Kind, v.Number = column, integer
	case column == Real && v.RefinedKind() != WideLong:
		v.setFloat(float64(integer))
	case column == Decimal:
		v.Kind, v.Raw = Decimal, newDecimalValue(integer)
	default:
		return false
	}
	return true
}

// DescribeUnsupported describes a value that is stored as JSON although it is not an array or an object.
// It returns "" for all other values.
func (v *Value) DescribeUnsupported() string {
	if v.Kind < Dynamic {
		return ""
	}
	return unsupportedDescriptions[v.Raw.Type]
}

var unsupportedDescriptions = [256]string{
	rawbson.String:        "a string that is not UTF-8",
	rawbson.Date:          "a date beyond the range of a timestamp",
	rawbson.Timestamp:     "a BSON timestamp whose ordinal is a million or more",
	rawbson.Decimal128:    "a Decimal128 that no numeric column represents exactly",
	rawbson.Regex:         "a regular expression",
	rawbson.Code:          "JavaScript",
	rawbson.CodeWithScope: "JavaScript",
	rawbson.MinKey:        "MinKey",
	rawbson.MaxKey:        "MaxKey",
	rawbson.DBPointer:     "a DBPointer",
	rawbson.Symbol:        "a symbol",
}

// AppendText appends the text of a String.
func (v *Value) AppendText(dst []byte) []byte {
	switch {
	case v.Raw.Type == rawbson.String:
		return append(dst, v.Raw.Text()...)
	case v.Raw.Type == rawbson.ObjectID:
		return hex.AppendEncode(dst, v.Raw.Data)
	case v.Raw.Type == rawbson.Decimal128:
		return append(dst, v.Raw.Decimal().String()...)
	case v.Raw.IsUUID():
		return rawbson.AppendUUIDText(dst, v.Raw)
	default:
		_, payload := v.Raw.Binary()
		return base64.StdEncoding.AppendEncode(dst, payload)
	}
}

// AppendJSON appends the value as it is stored in _kyma_dynamic.
func (v *Value) AppendJSON(dst []byte) ([]byte, error) {
	switch {
	case v.Kind == Null:
		return append(dst, "null"...), nil
	case v.Kind == Int || v.Kind == Long:
		return strconv.AppendInt(dst, v.Number, 10), nil
	case v.Kind == Real:
		return extjson.Relaxed.AppendDouble(dst, v.Float()), nil
	case v.Kind == String && v.Raw.Type != rawbson.String:
		return append(v.AppendText(append(dst, '"')), '"'), nil
	default:
		return extjson.Relaxed.AppendValue(dst, v.Raw)
	}
}
