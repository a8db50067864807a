package extjson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	. "github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func buildDocument(key string, value any) []byte {
	return oracle.EncodeValue(bson.D{{Key: key, Value: value}}).Data
}

func formatJSON(t *testing.T, mode Mode, doc []byte) string {
	t.Helper()
	jsonText, err := mode.AppendDocument(nil, doc)
	require.NoError(t, err)
	return string(jsonText)
}

func parseJSON(t *testing.T, jsonText string) []byte {
	t.Helper()
	doc, err := Parse(nil, []byte(jsonText))
	require.NoError(t, err, jsonText)
	return doc
}

var examples = []struct {
	value              any
	relaxed, canonical string // canonical is empty if it equals relaxed.
}{
	{int32(-7), `-7`, `{"$numberInt":"-7"}`},
	{int64(1<<53 + 1), `9007199254740993`, `{"$numberLong":"9007199254740993"}`},
	{10.0, `10.0`, `{"$numberDouble":"10.0"}`},
	{1e21, `1e+21`, `{"$numberDouble":"1e+21"}`},
	{math.Copysign(0, -1), `-0.0`, `{"$numberDouble":"-0.0"}`},
	{math.NaN(), `{"$numberDouble":"NaN"}`, ""},
	{math.Inf(-1), `{"$numberDouble":"-Infinity"}`, ""},
	{oracle.MustParseDecimal("10.50"), `{"$numberDecimal":"10.50"}`, ""},
	{"é\"\\\n\x00", `"é\"\\\n\u0000"`, ""},
	{"\xff", `{"$stringBytes":"/w=="}`, ""},
	{bson.DateTime(1500), `{"$date":"1970-01-01T00:00:01.5Z"}`, `{"$date":{"$numberLong":"1500"}}`},
	{bson.DateTime(-1), `{"$date":{"$numberLong":"-1"}}`, ""},
	{bson.DateTime(253402300800000), `{"$date":{"$numberLong":"253402300800000"}}`, ""},
	{bson.Timestamp{T: math.MaxUint32, I: 2}, `{"$timestamp":{"t":4294967295,"i":2}}`, ""},
	{bson.ObjectID{11: 0xab}, `{"$oid":"0000000000000000000000ab"}`, ""},
	{bson.Binary{Subtype: 2, Data: []byte("hi")}, `{"$binary":{"base64":"aGk=","subType":"02"}}`, ""},
	{bson.Binary{Subtype: 2}, `{"$binary":{"base64":"","subType":"02"}}`, ""},
	{bson.Regex{Pattern: "^a", Options: "i"}, `{"$regularExpression":{"pattern":"^a","options":"i"}}`, ""},
	{bson.CodeWithScope{Code: "f", Scope: bson.M{"x": true}}, `{"$code":"f","$scope":{"x":true}}`, ""},
	{bson.A{nil, bson.A{}, bson.D{}, bson.MinKey{}}, `[null,[],{},{"$minKey":1}]`, ""},
	{bson.D{{Key: "a", Value: true}, {Key: "a", Value: false}}, `{"a":true,"a":false}`, ""},
	{bson.M{"$x": "y"}, `{"$x":"y"}`, ""},
	{bson.M{"$oid": "y"}, `{"$key:$oid":"y"}`, ""},
	{bson.M{"$key:%": "y"}, `{"$key:$key:%25":"y"}`, ""},
	{bson.M{"a\xff": "y"}, `{"$key:a%FF":"y"}`, ""},
}

func TestExamplesRoundTrip(t *testing.T) {
	for _, example := range examples {
		if example.canonical == "" {
			example.canonical = example.relaxed
		}
		t.Run(example.relaxed, func(t *testing.T) {
			doc := buildDocument("v", example.value)
			for mode, valueJSON := range map[Mode]string{Relaxed: example.relaxed, Canonical: example.canonical} {
				jsonText := `{"v":` + valueJSON + `}`
				assert.Equal(t, jsonText, formatJSON(t, mode, doc))
				assert.Equal(t, doc, parseJSON(t, jsonText), jsonText)
			}
		})
	}
}

func TestParseAcceptsAlternativeSyntax(t *testing.T) {
	for jsonText, expected := range map[string]any{
		"[ true ,\r\n\tnull ]": bson.A{true, nil},
		`"\ud83d\ude00\/\b"`:   "😀/\b",
		`NaN`:                  math.NaN(),
		`-Infinity`:            math.Inf(-1),
		`{"$date":1500}`:       bson.DateTime(1500),
		`{"$date":"1970-01-01T01:00:01.500+0100"}`:         bson.DateTime(1500),
		`{"$timestamp":{"i":2,"t":1}}`:                     bson.Timestamp{T: 1, I: 2},
		`{"$binary":"aGk=","$type":"80"}`:                  bson.Binary{Subtype: 0x80, Data: []byte("hi")},
		`{"$uuid":"00000000-0000-0000-0000-000000000000"}`: bson.Binary{Subtype: 4, Data: make([]byte, 16)},
	} {
		t.Run(jsonText, func(t *testing.T) {
			assert.Equal(t, buildDocument("v", expected), parseJSON(t, `{"v":`+jsonText+`}`))
		})
	}
}

func TestNumbersAreNeverRounded(t *testing.T) {
	for jsonText, expected := range map[string]any{
		"2147483647":                          int32(math.MaxInt32),
		"2147483648":                          int64(1 << 31),
		"-9223372036854775808":                int64(math.MinInt64),
		"9223372036854775808":                 float64(1 << 63),
		"9223372036854775809":                 oracle.MustParseDecimal("9223372036854775809"),
		"-0":                                  math.Copysign(0, -1),
		"1E2":                                 100.0,
		"0.10000000000000001":                 0.1, // This is 0.1 formatted with %.17g.
		"0.10000000000000002":                 math.Nextafter(0.1, 1),
		"0.100000000000000000001":             oracle.MustParseDecimal("0.100000000000000000001"),
		"9007199254740993.0":                  oracle.MustParseDecimal("9007199254740993.0"),
		"5e-324":                              math.SmallestNonzeroFloat64,
		"4e-324":                              oracle.MustParseDecimal("4e-324"),
		"1e-400":                              oracle.MustParseDecimal("1e-400"),
		"1e400":                               oracle.MustParseDecimal("1e400"),
		"12345678901234567890123456789012345": nil,
		"1e7000":                              nil,
		"1e-7000":                             nil,
		"1e-999999999999":                     nil,
	} {
		t.Run(jsonText, func(t *testing.T) {
			doc, err := Parse(nil, []byte(`{"v":`+jsonText+`}`))
			if expected == nil {
				require.ErrorContains(t, err, "no BSON type represents this number exactly")
			} else {
				assert.Equal(t, buildDocument("v", expected), doc)
			}
		})
	}
}

func TestParseErrors(t *testing.T) {
	for jsonText, expected := range map[string]string{
		``:                                    "at byte 0: expected an object, found the end of the input",
		`[1]`:                                 `at byte 0: expected an object, found "["`,
		`{"a":1} x`:                           "at byte 8: expected the end of the document",
		"{}\x00":                              "at byte 2: expected the end of the document",
		`{"a":1,}`:                            "at byte 7: expected a key in double quotes",
		`{"a" 1}`:                             "at byte 5: expected ':'",
		`{"a":[1 2]}`:                         "at byte 8: expected ',' or ']'",
		`{"a":tru}`:                           "at byte 5: expected a value",
		`{"a":1.}`:                            "at byte 7: expected a digit",
		`{"a":"x`:                             `at byte 7: expected a closing '"'`,
		`{"a":007}`:                           "cannot start with 0",
		`{"a":"\x"}`:                          "unknown escape",
		`{"a":"\ud83d"}`:                      "unpaired surrogate",
		"{\"a\":\"\xff\"}":                    "not UTF-8",
		`{"\u0000":1}`:                        "cannot contain a NUL",
		`{"$key:%00":1}`:                      "cannot contain a NUL",
		`{"$minKey":1}`:                       "a type wrapper is not a document",
		`{"a":{"$oid":"ab"}}`:                 "invalid $oid wrapper",
		`{"a":{"$minKey":1,"b":2}}`:           "invalid $minKey wrapper",
		`{"a":{"$numberInt":"2147483648"}}`:   "invalid $numberInt wrapper",
		`{"a":{"$numberDouble":"1e400"}}`:     "invalid $numberDouble wrapper",
		`{"a":{"$numberDouble":"1e-400"}}`:    "invalid $numberDouble wrapper",
		`{"a":{"$timestamp":{"t":-1,"i":0}}}`: "invalid $timestamp wrapper",
		`{"a":{"$date":"2020-01-01T00:00:00.0001Z"}}`: "invalid $date wrapper",
	} {
		t.Run(jsonText, func(t *testing.T) {
			out, err := Parse([]byte("prefix"), []byte(jsonText))
			require.ErrorContains(t, err, expected)
			assert.Equal(t, "prefix", string(out))
		})
	}
}

func TestDepthAndSizeLimits(t *testing.T) {
	nestJSON := func(depth int, leaf string) string {
		return strings.Repeat(`{"a":`, depth) + leaf + strings.Repeat("}", depth)
	}
	maxDepthJSON := nestJSON(rawbson.MaxDepth,
		`{"$dbPointer":{"$ref":"a.b","$id":{"$oid":"0000000000000000000000ab"}}}`)
	doc := parseJSON(t, maxDepthJSON)
	assert.Equal(t, maxDepthJSON, formatJSON(t, Canonical, doc))
	_, err := Relaxed.AppendDocument(nil, buildDocument("a", bson.Raw(doc)))
	require.ErrorIs(t, err, rawbson.ErrTooDeep)

	// The offset in the error shows that the parser stopped at the depth limit.
	_, err = Parse(nil, []byte(`{"a":`+strings.Repeat("[", 1<<20)))
	require.ErrorIs(t, err, rawbson.ErrTooDeep)
	require.ErrorContains(t, err, "at byte 263:")
	member := `"a":"` + strings.Repeat("x", 1<<20) + `",`
	_, err = Parse(nil, []byte("{"+strings.Repeat(member, 65)+"never read"))
	require.ErrorIs(t, err, rawbson.ErrTooLarge)
}

func TestAppendMatchesDriver(t *testing.T) {
	// This package and the driver format the exponent of a double differently, so doubles are compared by value.
	var normalizeDoubles func(value any) any
	normalizeDoubles = func(value any) any {
		switch value := value.(type) {
		case []any:
			for i := range value {
				value[i] = normalizeDoubles(value[i])
			}
		case map[string]any:
			if jsonText, ok := value["$numberDouble"].(string); ok && strings.ContainsAny(jsonText, ".eE") {
				value["$numberDouble"] = normalizeDoubles(json.Number(jsonText))
			}
			for key := range value {
				value[key] = normalizeDoubles(value[key])
			}
		case json.Number:
			if float, err := value.Float64(); err == nil && strings.ContainsAny(string(value), ".eE") {
				return math.Float64bits(float)
			}
		}
		return value
	}
	decodeJSON := func(jsonText []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(jsonText))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value), "%s", jsonText)
		return normalizeDoubles(value)
	}
	generator := oracle.NewGenerator(1)
	comparisonCount := 0
	for range 3000 {
		value := generator.Value(0)
		doc := buildDocument("v", bson.RawValue{Type: bson.Type(value.Type), Value: value.Data})
		for _, mode := range []Mode{Relaxed, Canonical} {
			actual := formatJSON(t, mode, doc)
			if strings.Contains(actual, "$key:") || strings.Contains(actual, "$stringBytes") {
				continue // The driver cannot encode these values losslessly.
			}
			if strings.Contains(actual, `"base64":"","subType":"02"`) {
				continue // The driver misreads the inner length prefix of an empty subtype 2 as its payload.
			}
			expected, err := bson.MarshalExtJSON(bson.Raw(doc), mode == Canonical, false)
			require.NoError(t, err)
			require.Equal(t, decodeJSON(expected), decodeJSON([]byte(actual)), "%s\n%s", expected, actual)
			comparisonCount++
		}
	}
	assert.Greater(t, comparisonCount, 4000)
}

func TestRandomDocumentsRoundTrip(t *testing.T) {
	generator := oracle.NewGenerator(2)
	for i := range 2000 {
		doc := []byte(generator.Document(generator.ID(i)))
		require.Equal(t, doc, parseJSON(t, formatJSON(t, Canonical, doc)), "document %d", i)
		require.Equal(t, narrowInt64s(doc), parseJSON(t, formatJSON(t, Relaxed, doc)), "document %d", i)

		if float := math.Float64frombits(generator.Uint64()); !math.IsNaN(float) {
			require.Equal(t, buildDocument("v", float), parseJSON(t, formatJSON(t, Relaxed, buildDocument("v", float))))
		}
	}
}

// narrowInt64s converts each Int64 in the Int32 range to an Int32, which is the only loss in relaxed mode.
func narrowInt64s(doc []byte) []byte {
	out, start := rawbson.BeginDocument(nil)
	for elements := rawbson.NewIterator(doc); elements.Next(); {
		value := elements.Value()
		switch {
		case value.Type == rawbson.Int64 && value.Int() == int64(int32(value.Int())):
			value = rawbson.Value{Type: rawbson.Int32, Data: value.Data[:4]}
		case value.Type == rawbson.Document || value.Type == rawbson.Array:
			value.Data = narrowInt64s(value.Data)
		case value.Type == rawbson.CodeWithScope:
			_, scope := value.Scope()
			value.Data = append(bytes.Clone(value.Data[:len(value.Data)-len(scope)]), narrowInt64s(scope)...)
			rawbson.SetLength(value.Data, len(value.Data))
		}
		out = append(rawbson.AppendKey(out, value.Type, elements.Key()), value.Data...)
	}
	return rawbson.EndDocument(out, start)
}

func TestAppendDoesNotAllocate(t *testing.T) {
	doc := parseJSON(t,
		`{"_id":{"$oid":"0000000000000000000000ab"},"n":1,"big":5000000000,"total":99.5,"at":{"$date":1500},
		"user":{"name":"Jö \"J\"","ok":true,"id":{"$binary":{"base64":"aGk=","subType":"00"}}},"tags":["a",null]}`)
	buf := make([]byte, 0, 1024)
	for _, mode := range []Mode{Relaxed, Canonical} {
		assert.Zero(t, testing.AllocsPerRun(20, func() { buf, _ = mode.AppendDocument(buf[:0], doc) }))
	}
}

// FuzzParse checks that every document that Parse accepts is unchanged by a round trip through canonical JSON.
func FuzzParse(f *testing.F) {
	for _, example := range examples {
		f.Add([]byte(`{"v":` + example.relaxed + `}`))
	}
	f.Fuzz(func(t *testing.T, jsonText []byte) {
		doc, err := Parse(nil, jsonText)
		if err != nil {
			require.ErrorContains(t, err, "invalid JSON at byte")
			return
		}
		encodedJSON, err := Canonical.AppendDocument(nil, doc)
		if errors.Is(err, rawbson.ErrTooDeep) { // Parse allows three extra levels for type wrappers.
			return
		}
		require.NoError(t, err)
		require.Equal(t, doc, parseJSON(t, string(encodedJSON)))
	})
}

// FuzzAppend checks that any input either returns an error, or encodes to valid JSON that round-trips.
func FuzzAppend(f *testing.F) {
	for _, example := range examples {
		f.Add(buildDocument("v", example.value))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		for _, mode := range []Mode{Relaxed, Canonical} {
			jsonText, err := mode.AppendDocument(nil, doc)
			if err != nil {
				require.True(t, errors.Is(err, rawbson.ErrMalformed) || errors.Is(err, rawbson.ErrTooDeep), err)
				return
			}
			require.True(t, json.Valid(jsonText), "%s", jsonText)
			require.Equal(t, string(jsonText), formatJSON(t, mode, parseJSON(t, string(jsonText))))
		}
	})
}
