// Package extjson converts between raw BSON and MongoDB Extended JSON v2.
//
// It deviates from the specification only where the specification would lose data:
//
//   - a string that is not UTF-8 is {"$stringBytes": "<base64>"};
//   - a key that is not UTF-8, or that would be parsed as a type wrapper, is
//     "$key:" followed by the percent-encoded key.
package extjson

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Mode selects the relaxed or the canonical format of Extended JSON.
type Mode uint8

// Relaxed writes JSON numbers and ISO 8601 dates. Canonical preserves every BSON type. RelaxedWithLongs is Relaxed,
// except that it wraps an Int64 that would be parsed as an Int32.
const (
	Relaxed Mode = iota
	Canonical
	RelaxedWithLongs
)

// maxISODateMillis is the last millisecond of the year 9999.
const maxISODateMillis = 253402300799999

// AppendDocument appends a BSON document as Extended JSON.
func (m Mode) AppendDocument(dst, doc []byte) ([]byte, error) {
	return m.AppendValue(dst, rawbson.Value{Type: rawbson.Document, Data: doc})
}

// AppendValue appends a BSON value as Extended JSON.
func (m Mode) AppendValue(dst []byte, value rawbson.Value) ([]byte, error) {
	return m.appendValueAtDepth(dst, value, 0)
}

func (m Mode) appendValueAtDepth(dst []byte, value rawbson.Value, depth int) ([]byte, error) {
	switch value.Type {
	case rawbson.String:
		return AppendString(dst, value.Text()), nil
	case rawbson.Document:
		return m.appendElements(dst, value.Data, '{', '}', depth+1)
	case rawbson.Array:
		return m.appendElements(dst, value.Data, '[', ']', depth+1)
	case rawbson.Int32:
		return m.appendInteger(dst, `{"$numberInt":"`, value.Int()), nil
	case rawbson.Int64:
		return m.AppendInt64(dst, value.Int()), nil
	case rawbson.Double:
		return m.AppendDouble(dst, value.Float()), nil
	case rawbson.Bool:
		return strconv.AppendBool(dst, value.Data[0] != 0), nil
	case rawbson.Null:
		return append(dst, "null"...), nil
	case rawbson.Date:
		return m.AppendDate(dst, value.Int()), nil
	case rawbson.CodeWithScope:
		code, scope := value.Scope()
		dst = append(AppendString(append(dst, `{"$code":`...), code), `,"$scope":`...)
		dst, err := m.appendElements(dst, scope, '{', '}', depth+1)
		return append(dst, '}'), err
	default:
		return appendWrapped(dst, value), nil
	}
}

func (m Mode) appendElements(dst, doc []byte, openBracket, closeBracket byte, depth int) ([]byte, error) {
	if depth > rawbson.MaxDepth {
		return dst, rawbson.ErrTooDeep
	}
	dst = append(dst, openBracket)
	elements := rawbson.NewIterator(doc)
	for isFirst := true; elements.Next(); isFirst = false {
		if !isFirst {
			dst = append(dst, ',')
		}
		if openBracket == '{' {
			dst = AppendKey(dst, elements.Key())
		}
		var err error
		if dst, err = m.appendValueAtDepth(dst, elements.Value(), depth); err != nil {
			return dst, err
		}
	}
	return append(dst, closeBracket), elements.Err()
}

// AppendInt64 appends an Int64.
func (m Mode) AppendInt64(dst []byte, value int64) []byte {
	if m == RelaxedWithLongs && value == int64(int32(value)) {
		m = Canonical
	}
	return m.appendInteger(dst, `{"$numberLong":"`, value)
}

func (m Mode) appendInteger(dst []byte, wrapperPrefix string, value int64) []byte {
	if m != Canonical {
		return strconv.AppendInt(dst, value, 10)
	}
	return append(strconv.AppendInt(append(dst, wrapperPrefix...), value, 10), `"}`...)
}

// AppendDouble appends a Double in a form that Parse decodes as a Double.
func (m Mode) AppendDouble(dst []byte, value float64) []byte {
	if m != Canonical && !math.IsNaN(value) && !math.IsInf(value, 0) {
		return AppendFloatText(dst, value)
	}
	return append(AppendFloatText(append(dst, `{"$numberDouble":"`...), value), `"}`...)
}

// AppendFloatText appends the shortest representation of value that is not an integer literal.
func AppendFloatText(dst []byte, value float64) []byte {
	switch magnitude := math.Abs(value); {
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	case magnitude >= 1e15 || (magnitude < 1e-6 && magnitude != 0):
		return strconv.AppendFloat(dst, value, 'e', -1, 64)
	case value == math.Trunc(value):
		return append(strconv.AppendFloat(dst, value, 'f', -1, 64), ".0"...)
	case magnitude < 1e12 && math.Round(magnitude*100)/100 == magnitude:
		// This is a fast path for values with two decimal places, such as prices. A decimal of at most 15 digits
		// that parses to value is its shortest representation. Without this case, loading a dump of 4 KB nested
		// documents takes 2% more CPU time.
		hundredths := uint64(math.Round(magnitude * 100))
		if value < 0 {
			dst = append(dst, '-')
		}
		dst = append(strconv.AppendUint(dst, hundredths/100, 10), '.', byte('0'+hundredths/10%10))
		if hundredths%10 != 0 {
			dst = append(dst, byte('0'+hundredths%10))
		}
		return dst
	default:
		return strconv.AppendFloat(dst, value, 'f', -1, 64)
	}
}

// AppendDate appends a Date, given in Unix milliseconds.
func (m Mode) AppendDate(dst []byte, millis int64) []byte {
	if m == Canonical || millis < 0 || millis > maxISODateMillis {
		return append(Canonical.AppendInt64(append(dst, `{"$date":`...), millis), '}')
	}
	dst = time.UnixMilli(millis).UTC().AppendFormat(append(dst, `{"$date":"`...), time.RFC3339Nano)
	return append(dst, `"}`...)
}

// appendWrapped appends a value whose type wrapper is the same in both modes.
func appendWrapped(dst []byte, value rawbson.Value) []byte {
	switch value.Type {
	case rawbson.ObjectID:
		dst = append(hex.AppendEncode(append(dst, `{"$oid":"`...), value.Data), '"')
	case rawbson.Decimal128:
		dst = append(append(append(dst, `{"$numberDecimal":"`...), value.Decimal().String()...), '"')
	case rawbson.Binary:
		subtype, payload := value.Binary()
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"$binary":{"base64":"`...), payload)
		dst = append(hex.AppendEncode(append(dst, `","subType":"`...), []byte{subtype}), `"}`...)
	case rawbson.Timestamp:
		seconds, ordinal := value.Timestamp()
		dst = strconv.AppendUint(append(dst, `{"$timestamp":{"t":`...), uint64(seconds), 10)
		dst = append(strconv.AppendUint(append(dst, `,"i":`...), uint64(ordinal), 10), '}')
	case rawbson.Regex:
		pattern, options := value.Regex()
		dst = AppendString(append(dst, `{"$regularExpression":{"pattern":`...), pattern)
		dst = append(AppendString(append(dst, `,"options":`...), options), '}')
	case rawbson.DBPointer:
		dst = AppendString(append(dst, `{"$dbPointer":{"$ref":`...), value.Text())
		dst = append(hex.AppendEncode(append(dst, `,"$id":{"$oid":"`...), value.Data[len(value.Data)-12:]), `"}}`...)
	case rawbson.Code:
		dst = AppendString(append(dst, `{"$code":`...), value.Text())
	case rawbson.Symbol:
		dst = AppendString(append(dst, `{"$symbol":`...), value.Text())
	case rawbson.MinKey:
		dst = append(dst, `{"$minKey":1`...)
	case rawbson.MaxKey:
		dst = append(dst, `{"$maxKey":1`...)
	default:
		dst = append(dst, `{"$undefined":true`...)
	}
	return append(dst, '}')
}
