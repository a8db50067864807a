package pushdown

import (
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"uuid"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// findBSONEquivalents returns the BSON values that convert to the SQL value in column. candidateTypes lists the BSON
// types that may have further such values, which cannot be enumerated.
func (s *scanPlanner) findBSONEquivalents(
	column *Column, value any,
) (equivalents bson.A, candidateTypes []rawbson.Type) {
	switch typedValue := value.(type) {
	case nil:
		return nil, nil
	case string:
		if column.IsKey {
			return findIDsForKey(typedValue), nil
		}
		return s.findStringEquivalents(typedValue)
	case epochMicros:
		if typedValue%1000 == 0 {
			equivalents = bson.A{typedValue.toDateTime(false)}
		}
		if seconds := typedValue / 1e6; !column.HasUniformType && typedValue >= 0 && seconds < 1<<32 {
			equivalents = append(equivalents, bson.Timestamp{T: uint32(seconds), I: uint32(typedValue % 1e6)})
		}
		return equivalents, nil
	case float64:
		if decimal, ordering := toShortestDecimal(typedValue); ordering != 0 {
			return bson.A{typedValue, decimal}, nil
		}
	}
	return bson.A{value}, nil
}

// toDateTime rounds m to a millisecond: up if roundUp is true, and down otherwise.
func (m epochMicros) toDateTime(roundUp bool) bson.DateTime {
	millis, remainder := m/1000, m%1000
	if roundUp && remainder > 0 {
		millis++
	} else if !roundUp && remainder < 0 {
		millis--
	}
	return bson.DateTime(millis)
}

// toShortestDecimal returns the shortest Decimal128 that flattens to double, and the sign of their difference. For
// example, ordering is -1 for 0.1, because the server compares the decimal 0.1 as less than the double 0.1.
func toShortestDecimal(double float64) (decimal bson.Decimal128, ordering int) {
	text := strconv.FormatFloat(double, 'e', -1, 64)
	decimal, _ = bson.ParseDecimal128(text)
	exactValue, _ := new(big.Rat).SetString(text)
	return decimal, exactValue.Cmp(new(big.Rat).SetFloat64(double))
}

func (s *scanPlanner) findStringEquivalents(text string) (equivalents bson.A, candidateTypes []rawbson.Type) {
	equivalents = bson.A{text}
	for _, id := range parseObjectIDOrUUID(text) {
		if flattened := s.Flatten.NewValue(marshalValue(id)); string(flattened.AppendText(nil)) != text {
			continue
		}
		equivalents = append(equivalents, id)
		if binary, isUUID := id.(bson.Binary); isUUID && s.Flatten.LegacyUUID.GetByteOrder() != nil {
			legacyUUID := bson.Binary{Subtype: bson.TypeBinaryUUIDOld, Data: make([]byte, len(binary.Data))}
			for i, storedIndex := range s.Flatten.LegacyUUID.GetByteOrder() {
				legacyUUID.Data[storedIndex] = binary.Data[i]
			}
			equivalents = append(equivalents, legacyUUID)
		}
	}
	// The string may be the base64 encoding of binary data with any of the 256 subtypes.
	if _, err := base64.StdEncoding.Strict().DecodeString(text); err == nil {
		candidateTypes = append(candidateTypes, rawbson.Binary)
	}
	if _, err := bson.ParseDecimal128(text); err == nil && s.Flatten.DecimalMode == flatten.DecimalString {
		candidateTypes = append(candidateTypes, rawbson.Decimal128)
	}
	return equivalents, candidateTypes
}

// parseObjectIDOrUUID returns an array with the ObjectId or UUID that text encodes, or nil if it encodes neither.
func parseObjectIDOrUUID(text string) bson.A {
	if id, err := bson.ObjectIDFromHex(text); err == nil {
		return bson.A{id}
	}
	if id, err := uuid.Parse(text); err == nil {
		return bson.A{bson.Binary{Subtype: rawbson.SubtypeUUID, Data: id[:]}}
	}
	return nil
}

// findIDsForKey returns each _id whose _kyma_pk is keyText. It parses keyText as every possible type, and keeps the
// candidates that change.AppendKey encodes as keyText.
func findIDsForKey(keyText string) bson.A {
	candidates := append(parseObjectIDOrUUID(keyText), keyText, nil, true, false)
	if integer, err := strconv.ParseInt(keyText, 10, 64); err == nil {
		candidates = append(candidates, integer, bson.DateTime(integer))
	} else if double, err := strconv.ParseFloat(keyText, 64); err == nil {
		candidates = append(candidates, double)
	}
	if decimal, err := bson.ParseDecimal128(keyText); err == nil {
		candidates = append(candidates, decimal)
	}
	if decoded, err := base64.StdEncoding.DecodeString(keyText); err == nil && !utf8.Valid(decoded) {
		candidates = append(candidates, string(decoded))
	}
	if subtypeHex, payloadBase64, ok := strings.Cut(keyText, ":"); ok && len(subtypeHex) == 2 {
		subtype, _ := hex.DecodeString(subtypeHex)
		if decoded, err := base64.StdEncoding.DecodeString(payloadBase64); err == nil && len(subtype) == 1 {
			value := slices.Concat(rawbson.AppendInt32(nil, int32(len(decoded))), subtype, decoded)
			candidates = append(candidates, bson.RawValue{Type: bson.TypeBinary, Value: value})
		}
	}
	parsed, err := extjson.Parse(nil, []byte(`{"_id":`+keyText+`}`))
	if err == nil && strings.HasPrefix(keyText, "{") {
		if id := rawbson.Lookup(parsed, "_id"); isLiteralID(id) {
			candidates = append(candidates, bson.RawValue{Type: bson.Type(id.Type), Value: id.Data})
		}
	}
	return slices.DeleteFunc(candidates, func(id any) bool {
		key, _, err := change.AppendKey(nil, marshalValue(id))
		return err != nil || string(key.Text) != keyText
	})
}

// isLiteralID reports whether $in would treat id as a value and not as a regex or an operator. Every valid _id is one.
func isLiteralID(id rawbson.Value) bool {
	if iterator := rawbson.NewIterator(id.Data); id.Type == rawbson.Document && iterator.Next() {
		return !strings.HasPrefix(string(iterator.Key()), "$") || string(iterator.Key()) == "$ref"
	}
	return id.Type != rawbson.Regex
}

func marshalValue(value any) rawbson.Value {
	encoded, _ := bson.Marshal(newDocument("v", value)) // Marshal cannot fail for the driver's own types.
	return rawbson.Lookup(encoded, "v")
}
