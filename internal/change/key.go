package change

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"math/big"
	"strconv"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Key is the canonical text form of an _id. Two _id values have the same Key if and only if they are equal under
// MongoDB's default collation. A truncate record has the zero Key.
type Key struct {
	Type string
	Text []byte
}

// ErrNoID is returned for a document that has no _id field.
var ErrNoID = errors.New("the document has no _id")

// AppendKey appends the key text of id to buf. It returns a Key whose Text aliases those bytes, and the extended buf.
func AppendKey(buf []byte, id rawbson.Value) (Key, []byte, error) {
	start := len(buf)
	keyType, buf, err := appendKeyText(buf, id)
	return Key{Type: keyType, Text: buf[start:len(buf):len(buf)]}, buf, err
}

func appendKeyText(dst []byte, id rawbson.Value) (keyType string, out []byte, err error) {
	switch id.Type {
	case rawbson.Missing:
		return "", dst, ErrNoID
	case rawbson.ObjectID:
		return "objectId", hex.AppendEncode(dst, id.Data), nil
	case rawbson.String, rawbson.Symbol:
		if !utf8.Valid(id.Text()) {
			return "stringBytes", base64.StdEncoding.AppendEncode(dst, id.Text()), nil
		}
		return "string", append(dst, id.Text()...), nil
	case rawbson.Int32, rawbson.Int64:
		return "number", strconv.AppendInt(dst, id.Int(), 10), nil
	case rawbson.Double, rawbson.Decimal128:
		switch number := canonicalizeNumber(id); number.Type {
		case rawbson.Double:
			return "number", extjson.AppendFloatText(dst, number.Float()), nil
		case rawbson.Decimal128:
			return "decimal", append(dst, number.Decimal().String()...), nil
		default:
			return appendKeyText(dst, number)
		}
	case rawbson.Binary:
		if id.IsUUID() {
			return "uuid", rawbson.AppendUUIDText(dst, id), nil
		}
		dst = append(hex.AppendEncode(dst, id.Data[4:5]), ':')
		return "binary", base64.StdEncoding.AppendEncode(dst, id.Data[5:]), nil
	case rawbson.Date:
		return "date", strconv.AppendInt(dst, id.Int(), 10), nil
	case rawbson.Null, rawbson.Undefined:
		return "null", append(dst, "null"...), nil
	}
	if id, err = canonicalizeValue(id, 0); err != nil {
		return "", dst, err
	}
	out, err = extjson.Relaxed.AppendValue(dst, id)
	return jsonKeyTypes[id.Type], out, err
}

// jsonKeyTypes maps each BSON type whose key text is Extended JSON to its Key.Type.
var jsonKeyTypes = map[rawbson.Type]string{
	rawbson.Document: "object", rawbson.Array: "array", rawbson.Bool: "bool",
	rawbson.Timestamp: "timestamp", rawbson.MinKey: "minKey", rawbson.MaxKey: "maxKey",
	rawbson.Regex: "regex", rawbson.DBPointer: "dbPointer", rawbson.Code: "javascript",
	rawbson.CodeWithScope: "javascriptWithScope",
}

// canonicalizeValue re-encodes value so that values that compare equal in MongoDB have equal bytes.
func canonicalizeValue(value rawbson.Value, depth int) (rawbson.Value, error) {
	switch value.Type {
	case rawbson.Double, rawbson.Decimal128:
		return canonicalizeNumber(value), nil
	case rawbson.Symbol:
		return rawbson.Value{Type: rawbson.String, Data: value.Data}, nil
	case rawbson.Document, rawbson.Array:
		if depth >= rawbson.MaxDepth {
			return value, rawbson.ErrTooDeep
		}
		out, start := rawbson.BeginDocument(make([]byte, 0, len(value.Data)))
		elements := rawbson.NewIterator(value.Data)
		for elements.Next() {
			element, err := canonicalizeValue(elements.Value(), depth+1)
			if err != nil {
				return value, err
			}
			out = append(rawbson.AppendKey(out, element.Type, elements.Key()), element.Data...)
		}
		return rawbson.Value{Type: value.Type, Data: rawbson.EndDocument(out, start)}, elements.Err()
	default:
		return value, nil
	}
}

// canonicalizeNumber converts value to the first of Int64, Double and Decimal128 that represents it exactly. For
// example, the decimal 0.1 does not equal the double 0.1, so it remains a Decimal128.
func canonicalizeNumber(value rawbson.Value) rawbson.Value {
	if value.Type == rawbson.Double {
		if integer, ok := rawbson.ConvertToExactInt(value.Float()); ok {
			return newInt64Value(integer)
		}
		return value
	}
	decimal := value.Decimal()
	coefficient, exponent, err := decimal.BigInt()
	switch {
	case decimal.IsNaN():
		return newDoubleValue(math.NaN())
	case err != nil:
		return newDoubleValue(math.Inf(decimal.IsInf()))
	}
	exactValue, _ := new(big.Rat).SetString(decimal.String())
	if exactValue.IsInt() && exactValue.Num().IsInt64() {
		return newInt64Value(exactValue.Num().Int64())
	}
	if floatValue, ok := exactValue.Float64(); ok {
		return newDoubleValue(floatValue)
	}
	for ten := big.NewInt(10); new(big.Int).Rem(coefficient, ten).Sign() == 0; exponent++ {
		coefficient.Quo(coefficient, ten)
	}
	decimal, _ = bson.ParseDecimal128FromBigInt(coefficient, exponent)
	return rawbson.Value{Type: rawbson.Decimal128, Data: rawbson.AppendDecimal(nil, decimal)}
}

func newInt64Value(value int64) rawbson.Value {
	return rawbson.Value{Type: rawbson.Int64, Data: rawbson.AppendInt64(nil, value)}
}

func newDoubleValue(value float64) rawbson.Value {
	return rawbson.Value{Type: rawbson.Double, Data: rawbson.AppendDouble(nil, value)}
}
