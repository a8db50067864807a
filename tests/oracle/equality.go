package oracle

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"uuid"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// isSameField reports whether stored, which was read from a column, _kyma_dynamic or a query, equals the flattened
// form of value.
func (l Layout) isSameField(value bsoncore.Value, stored any) bool {
	switch value.Type {
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		return isEqualNumber(getExactNumber(stored, false), big.NewRat(value.AsInt64(), 1))
	case bsoncore.TypeDouble:
		return isSameDouble(value.Double(), stored)
	case bsoncore.TypeDecimal128:
		literal := bson.NewDecimal128(value.Decimal128()).String()
		expected, _ := new(big.Rat).SetString(literal)
		isSignPreserved := expected != nil && (expected.Sign() != 0 || (literal[0] == '-') == isNegativeZero(stored))
		return stored == literal || isSameJSON(value, stored) ||
			(isSignPreserved && isEqualNumber(getExactNumber(stored, true), expected))
	case bsoncore.TypeObjectID:
		return stored == bson.ObjectID(value.ObjectID()).Hex()
	case bsoncore.TypeBinary:
		subtype, data := value.Binary()
		if subtype == 3 && len(data) == 16 && l.LegacyUUID != "" {
			return stored == decodeLegacyUUID(l.LegacyUUID, uuid.UUID(data)).String()
		}
		if subtype == 4 && len(data) == 16 {
			return stored == uuid.UUID(data).String()
		}
		return stored == base64.StdEncoding.EncodeToString(data)
	case bsoncore.TypeDateTime:
		fitsMicros := value.DateTime() < math.MaxInt64/1000 && value.DateTime() > math.MinInt64/1000
		return isSameJSON(value, stored) || (fitsMicros && isSameInstant(value.DateTime()*1000, stored))
	case bsoncore.TypeTimestamp:
		seconds, ordinal := value.Timestamp()
		return isSameJSON(value, stored) || (ordinal < 1e6 && isSameInstant(int64(seconds)*1e6+int64(ordinal), stored))
	default:
		return isSameJSON(value, stored)
	}
}

// decodeLegacyUUID undoes the byte order in which a driver wrote a UUID.
func decodeLegacyUUID(driver string, data uuid.UUID) uuid.UUID {
	reversedRanges := map[string][][]byte{
		"csharp": {data[:4], data[4:6], data[6:8]},
		"java":   {data[:8], data[8:]},
	}
	for _, reversedRange := range reversedRanges[driver] {
		slices.Reverse(reversedRange)
	}
	return data
}

func isEqualNumber(a, b *big.Rat) bool { return a != nil && b != nil && a.Cmp(b) == 0 }

// getExactNumber returns the value of a stored number. For a double, that is its exact binary value, or with
// useShortestForm the value of its shortest decimal representation.
func getExactNumber(stored any, useShortestForm bool) *big.Rat {
	switch number := stored.(type) {
	case int64:
		return big.NewRat(number, 1)
	case *big.Rat:
		return number
	case float64:
		if useShortestForm {
			exactValue, _ := new(big.Rat).SetString(strconv.FormatFloat(number, 'e', -1, 64))
			return exactValue
		}
		return new(big.Rat).SetFloat64(number)
	case json.Number:
		// A double is printed in its shortest form, and never with a fraction of 18 zeros.
		isDecimal := useShortestForm || strings.HasSuffix(string(number), ".000000000000000000")
		if float, err := number.Float64(); err == nil && strings.ContainsAny(string(number), ".eE") && !isDecimal {
			return getExactNumber(float, useShortestForm)
		}
		exactValue, _ := new(big.Rat).SetString(string(number))
		return exactValue
	}
	if literal, ok := unwrapValue(stored, "$numberDecimal").(string); ok {
		exactValue, _ := new(big.Rat).SetString(literal)
		return exactValue
	}
	return nil
}

func isNegativeZero(stored any) bool {
	if number, ok := stored.(json.Number); ok {
		stored, _ = number.Float64()
	}
	float, ok := stored.(float64)
	return ok && float == 0 && math.Signbit(float)
}

func isSameDouble(expected float64, stored any) bool {
	nonFiniteNames := map[string]string{"NaN": "NaN", "+Inf": "Infinity", "-Inf": "-Infinity"}
	if name, isNonFinite := nonFiniteNames[strconv.FormatFloat(expected, 'g', -1, 64)]; isNonFinite {
		float, ok := stored.(float64)
		return stored == name || unwrapValue(stored, "$numberDouble") == name ||
			(ok && (float == expected || (math.IsNaN(float) && math.IsNaN(expected))))
	}
	if number, ok := stored.(json.Number); ok && strings.ContainsAny(string(number), ".eE") {
		stored, _ = number.Float64()
	}
	return isEqualNumber(getExactNumber(stored, false), new(big.Rat).SetFloat64(expected)) &&
		isNegativeZero(expected) == isNegativeZero(stored)
}

func isSameInstant(micros int64, stored any) bool {
	formatted := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
	return stored == Micros(micros) || stored == formatted || unwrapValue(stored, "$date") == formatted
}

// unwrapValue returns the value in {key: value}, or nil.
func unwrapValue(stored any, key string) any {
	if object, _ := stored.(Object); len(object) == 1 && object[0].Key == key {
		return object[0].Value
	}
	return nil
}

// isSameJSON reports whether stored is the relaxed Extended JSON of value.
func isSameJSON(value bsoncore.Value, stored any) bool {
	switch value.Type {
	case bsoncore.TypeDouble:
		number, isNumber := stored.(json.Number)
		_, isObject := stored.(Object)
		return (isObject || (isNumber && strings.ContainsAny(string(number), ".eE"))) &&
			isSameDouble(value.Double(), stored)
	case bsoncore.TypeString:
		return isSameString(value.StringValue(), stored)
	case bsoncore.TypeJavaScript:
		return isSameString(value.JavaScript(), unwrapValue(stored, "$code"))
	case bsoncore.TypeSymbol:
		return isSameString(value.Symbol(), unwrapValue(stored, "$symbol"))
	case bsoncore.TypeBinary: // The driver's encoder would include the inner length of an empty subtype 2 value.
		subtype, data := value.Binary()
		expected := Object{
			{"base64", base64.StdEncoding.EncodeToString(data)}, {"subType", hex.EncodeToString([]byte{subtype})},
		}
		return reflect.DeepEqual(unwrapValue(stored, "$binary"), expected)
	case bsoncore.TypeCodeWithScope:
		code, scope := value.CodeWithScope()
		object, _ := stored.(Object)
		return len(object) == 2 && isSameString(code, unwrapValue(object[:1], "$code")) &&
			isSameObject(scope, unwrapValue(object[1:], "$scope"))
	case bsoncore.TypeEmbeddedDocument:
		return isSameObject(value.Data, stored)
	case bsoncore.TypeArray:
		values, _ := value.Array().Values()
		array, isSame := stored.([]any)
		isSame = isSame && len(array) == len(values)
		for i := 0; isSame && i < len(values); i++ {
			isSame = isSameJSON(values[i], array[i])
		}
		return isSame
	default: // Every other type is compared with the driver's encoding.
		wrapped := bson.M{"v": bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}}
		encoded, err := bson.MarshalExtJSON(wrapped, false, false)
		expected, _ := ParseJSON(string(encoded))
		return err == nil && reflect.DeepEqual(unwrapValue(expected, "v"), stored)
	}
}

func isSameString(expected string, stored any) bool {
	if utf8.ValidString(expected) {
		return stored == expected
	}
	return unwrapValue(stored, "$stringBytes") == base64.StdEncoding.EncodeToString([]byte(expected))
}

func isSameObject(doc bsoncore.Document, stored any) bool {
	elements, _ := doc.Elements()
	object, isSame := stored.(Object)
	isSame = isSame && len(object) == len(elements)
	for i := 0; isSame && i < len(elements); i++ {
		isSame = parseJSONKey(object[i].Key) == elements[i].Key() && isSameJSON(elements[i].Value(), object[i].Value)
	}
	return isSame
}

func parseJSONKey(jsonKey string) string {
	if escaped, ok := strings.CutPrefix(jsonKey, "$key:"); ok {
		return unescapeKey(escaped)
	}
	return jsonKey
}
