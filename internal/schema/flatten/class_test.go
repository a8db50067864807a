package flatten_test

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func parseRawValue(t *testing.T, valueJSON string) rawbson.Value {
	doc, err := extjson.Parse(nil, []byte(`{"v":`+valueJSON+`}`))
	require.NoError(t, err, valueJSON)
	return rawbson.Lookup(doc, "v")
}

func TestClassifyList(t *testing.T) {
	const decimal = `{"$numberDecimal":"1.5"}`
	for arrayJSON, expected := range map[string]string{
		`[]`:                         "empty_list[]",
		`[null]`:                     "empty_list[]",
		`[[],null]`:                  "empty_list[][]",
		`[1,null]`:                   "int[]",
		`[1,2.0]`:                    "whole_real[]",
		`[1,5000000000]`:             "long[]",
		`[5000000000,1.5]`:           "real[]",
		`[9007199254740993,2.0]`:     "wide_long[]",
		`[9007199254740993,1.5]`:     "mixed_list",
		`[1,` + decimal + `]`:        "decimal[]",
		`[1.5,` + decimal + `]`:      "mixed_list",
		`[""]`:                       "string[]",
		`[1,""]`:                     "mixed_list",
		`[true,1]`:                   "mixed_list",
		`[[1],[],null]`:              "int[][]",
		`[[1],2]`:                    "mixed_list",
		`[[],2]`:                     "mixed_list",
		`[[1],[[]]]`:                 "mixed_list",
		`[{},{"a":[1,"b"]}]`:         "struct[]",
		`[{"12345":1}]`:              "mixed_list",
		`[{"$minKey":1}]`:            "mixed_list",
		`[{"$numberDecimal":"NaN"}]`: "mixed_list",
		`["a",{"$oid":"6955b9005eed0a11ce000000"}]`:           "string[]",
		strings.Repeat("[", 7) + "1" + strings.Repeat("]", 7): "int" + strings.Repeat("[]", 7),
		strings.Repeat("[", 8) + "1" + strings.Repeat("]", 8): "mixed_list",
	} {
		class := flatten.Defaults.ClassifyList(parseRawValue(t, arrayJSON).Data, 0)
		assert.Equal(t, expected, class.String(), arrayJSON)
		var parsedClass flatten.Class
		require.NoError(t, parsedClass.UnmarshalText([]byte(expected)))
		assert.Equal(t, class, parsedClass)
	}
}

func TestClassifyKey(t *testing.T) {
	for idJSON, expected := range map[string]flatten.Kind{
		`{"$numberLong":"7"}`: flatten.Int, `7.0`: flatten.Int, `5000000000`: flatten.Long, `1.5`: flatten.Real,
		`9007199254740993`: flatten.WideLong, `{"$numberDecimal":"0.1"}`: flatten.Decimal, `""`: flatten.String,
		`true`: flatten.Bool, `{"$date":"2024-01-01T00:00:00Z"}`: flatten.Timestamp, `null`: flatten.Null,
		`{"a":1}`: flatten.Dynamic, `{"$stringBytes":"/w=="}`: flatten.Outlier,
	} {
		key, _, err := change.AppendKey(nil, parseRawValue(t, idJSON))
		require.NoError(t, err)
		assert.Equal(t, expected, flatten.Defaults.ClassifyKey(key), idJSON)
	}
}

func TestIDMaps(t *testing.T) {
	for _, key := range []string{
		"0df078f33aa74a2e9696e0520c1a828a", "6955b9005eed0a11ce000000", "deadbeefdeadbeef", "7", "2024-01-31",
		"123e4567-e89b-12d3-a456-426614174000", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "user_12345", "ann@example.com",
	} {
		assert.True(t, flatten.Defaults.IsIDMap(parseRawValue(t, `{"`+key+`":1}`).Data), key)
		assert.False(t, flatten.Defaults.IsIDMap(parseRawValue(t, `{"`+key+`":1,"name":1}`).Data), key)
	}
	for _, key := range []string{
		"name", "line2", "sha256", "iso8601", "revenue2024", "facade", "shipping_address_line_1",
		"@type", "@odata.id", "",
	} {
		assert.False(t, flatten.Defaults.IsIDMap(parseRawValue(t, `{"`+key+`":1}`).Data), key)
	}
}

func TestLegacyUUIDs(t *testing.T) {
	for format, storedHex := range map[flatten.UUIDFormat]string{
		flatten.UUIDCSharp: "33221100554477668899aabbccddeeff",
		flatten.UUIDJava:   "7766554433221100ffeeddccbbaa9988",
		flatten.UUIDPython: "00112233445566778899aabbccddeeff",
	} {
		payload, err := hex.DecodeString(storedHex)
		require.NoError(t, err)
		encodedPayload := base64.StdEncoding.EncodeToString(payload)
		raw := parseRawValue(t, `{"$binary":{"base64":"`+encodedPayload+`","subType":"03"}}`)
		value := (&flatten.Settings{LegacyUUID: format}).NewValue(raw)
		assert.Equal(t, "00112233-4455-6677-8899-aabbccddeeff", string(value.AppendText(nil)), format)
		value = flatten.Defaults.NewValue(raw)
		assert.Equal(t, encodedPayload, string(value.AppendText(nil)))
	}
}
