package extjson

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// StructuredEncoder converts decoded JSON to BSON without serializing it. The zero value is ready to use, and is not
// safe for concurrent use.
type StructuredEncoder struct {
	parser jsonParser
	// members is a stack with the sorted members of each object that is being encoded.
	members []objectMember
	// literal is a reusable buffer for the JSON of one scalar.
	literal []byte
}

type objectMember struct {
	key   string
	value any
}

// AppendDocument appends to dst what Parse returns for the result of json.Marshal on object, so keys are sorted. It
// returns false if either function would fail, and for some rare input, such as a key that is not UTF-8. The caller
// must then call those functions.
func (e *StructuredEncoder) AppendDocument(dst []byte, object map[string]any) (_ []byte, ok bool) {
	e.parser = jsonParser{output: dst, maxOutputLength: len(dst) + rawbson.MaxDocumentBytes}
	e.members = e.members[:0]
	if e.appendValue(object) != rawbson.Document {
		return dst, false
	}
	return e.parser.output, true
}

// appendValue returns the type of the appended value, or rawbson.Missing if it fails.
func (e *StructuredEncoder) appendValue(value any) rawbson.Type {
	switch typedValue := value.(type) {
	case string:
		if utf8.ValidString(typedValue) {
			e.parser.output = rawbson.AppendString(e.parser.output, typedValue)
			return rawbson.String
		}
	case json.Number:
		if valueType := e.appendShortNumber(typedValue); valueType != rawbson.Missing {
			return valueType
		}
	case map[string]any:
		if typedValue != nil {
			return e.appendObject(typedValue)
		}
	case []any:
		if typedValue != nil {
			return e.appendArray(typedValue)
		}
	case bool:
		e.parser.output = append(e.parser.output, 0)
		if typedValue {
			e.parser.output[len(e.parser.output)-1] = 1
		}
		return rawbson.Bool
	case nil:
		return rawbson.Null
	case int64:
		return e.parser.appendInteger(typedValue)
	case float64:
		// json.Marshal writes no fraction for an integral value, which is then parsed as an integer.
		if typedValue != math.Trunc(typedValue) && !math.IsNaN(typedValue) {
			e.parser.output = rawbson.AppendDouble(e.parser.output, typedValue)
			return rawbson.Double
		}
	}
	return e.appendSerialized(value)
}

// appendShortNumber returns rawbson.Missing, and appends nothing, unless parseShortNumber accepts all of number.
func (e *StructuredEncoder) appendShortNumber(number json.Number) rawbson.Type {
	e.literal = append(append(e.literal[:0], number...), ',')
	output, valueType, nextOffset := parseShortNumber(e.parser.output, e.literal, 0)
	if valueType == rawbson.Missing || nextOffset != len(number) {
		return rawbson.Missing
	}
	e.parser.output = output
	return valueType
}

// appendSerialized converts value through its JSON.
func (e *StructuredEncoder) appendSerialized(value any) rawbson.Type {
	valueJSON, err := json.Marshal(value)
	if err != nil {
		return rawbson.Missing
	}
	e.parser.input = valueJSON
	e.parser.offset = 0
	valueType, err := e.parser.parseValue()
	if err != nil {
		return rawbson.Missing
	}
	return valueType
}

func (e *StructuredEncoder) appendObject(object map[string]any) rawbson.Type {
	firstIndex := len(e.members)
	for key, value := range object {
		e.members = append(e.members, objectMember{key, value})
	}
	members := e.members[firstIndex:]
	slices.SortFunc(members, func(a, b objectMember) int { return strings.Compare(a.key, b.key) })
	start := e.beginContainer()
	isWrapper := false
	for index, member := range members {
		typeOffset := len(e.parser.output)
		isKeyword, ok := e.appendKey(member.key)
		if !ok || !e.completeElement(typeOffset, member.value) {
			return rawbson.Missing
		}
		isWrapper = isWrapper || (isKeyword && index == 0)
	}
	e.members = e.members[:firstIndex]
	e.endContainer(start)
	if !isWrapper {
		return rawbson.Document
	}
	valueType, err := e.parser.decodeWrapper(start)
	if err != nil {
		return rawbson.Missing
	}
	return valueType
}

// appendKey appends a placeholder for the element's type, and key. isKeyword is true if key names a type wrapper.
func (e *StructuredEncoder) appendKey(key string) (isKeyword, ok bool) {
	start := len(e.parser.output) + 1
	e.parser.output = append(append(e.parser.output, 0), key...)
	keyBytes := e.parser.output[start:]
	if countUnescapedPrefix(keyBytes) < len(key) && (!utf8.ValidString(key) || strings.ContainsRune(key, 0)) {
		return false, false
	}
	isKeyword = IsReservedKey(keyBytes)
	ok = !isKeyword || isWrapperKey(keyBytes) // A key with escapedKeyPrefix is left to Parse.
	e.parser.output = append(e.parser.output, 0)
	return isKeyword, ok
}

func (e *StructuredEncoder) appendArray(elements []any) rawbson.Type {
	start := e.beginContainer()
	for index, element := range elements {
		typeOffset := len(e.parser.output)
		e.parser.output = rawbson.AppendIndex(e.parser.output, rawbson.Missing, index)
		if !e.completeElement(typeOffset, element) {
			return rawbson.Missing
		}
	}
	e.endContainer(start)
	return rawbson.Array
}

// completeElement appends the value of the element whose type byte is at typeOffset, and reports whether it succeeded.
func (e *StructuredEncoder) completeElement(typeOffset int, value any) bool {
	if e.parser.depth >= rawbson.MaxDepth {
		return false
	}
	valueType := e.appendValue(value)
	e.parser.output[typeOffset] = byte(valueType)
	return valueType != rawbson.Missing && len(e.parser.output) <= e.parser.maxOutputLength
}

func (e *StructuredEncoder) beginContainer() (start int) {
	e.parser.depth++
	e.parser.output, start = rawbson.BeginDocument(e.parser.output)
	return start
}

func (e *StructuredEncoder) endContainer(start int) {
	e.parser.depth--
	e.parser.output = rawbson.EndDocument(e.parser.output, start)
}
