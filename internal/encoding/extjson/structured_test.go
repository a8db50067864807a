package extjson

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

var (
	structuredKeys = []string{"", "_id", "a", "A", "b", "a.b", "größe", "\uffff", "😀", "<", "$x", "tab\t"}
	// rareKeys make a wrapper, an error, or input that AppendDocument leaves to Parse.
	rareKeys          = []string{"$oid", "$date", "$numberLong", "$key:%24oid", "\xff", "nul\x00"}
	structuredScalars = []any{
		nil, true, false, "", "a", "größe <&> \u2028", "nul\x00", "\xffa", []byte("bytes"),
		json.Number("0"), json.Number("-0"), json.Number("5.0"), json.Number("19.99"), json.Number("-2147483649"),
		json.Number("1e3"), json.Number("9223372036854775808"), json.Number("0.1234567890123456789"), json.Number(""),
		int64(7), int64(math.MinInt64), 7, uint64(math.MaxUint64), float32(0.1),
		5.0, math.Copysign(0, -1), 0.1, 1e-7, 1e15, 1e20, 1e21, float64(1 << 63), math.SmallestNonzeroFloat64,
		time.UnixMilli(1767225600123).UTC(), map[string]any(nil), []any(nil), []string{"a"},
		map[string]any{"$oid": "6955b9005eed0a11ce000000"},
		map[string]any{"$date": "2026-01-01T00:00:00.05Z"},
		map[string]any{"$date": map[string]any{"$numberLong": "-1"}},
		map[string]any{"$binary": map[string]any{"base64": "AQ==", "subType": "00"}},
		map[string]any{"$timestamp": map[string]any{"t": json.Number("1"), "i": 2.0}},
		map[string]any{"$code": "f", "$scope": map[string]any{"a": int64(1)}},
		map[string]any{"#": 1, "$oid": "not a wrapper"},
	}
	invalidScalars = []any{math.NaN(), math.Inf(1), json.Number("01"), json.Number("1,2"), json.Number("1e99999")}
)

func generateStructuredValue(random *rand.Rand, depth int) any {
	switch choice := random.IntN(200); {
	case choice == 0:
		return invalidScalars[random.IntN(len(invalidScalars))]
	case choice < 20:
		return math.Float64frombits(random.Uint64())
	case choice < 50 && depth < 4:
		return generateStructuredObject(random, depth+1)
	case choice < 70 && depth < 4:
		elements := make([]any, random.IntN(12))
		for index := range elements {
			elements[index] = generateStructuredValue(random, depth+2)
		}
		return elements
	}
	return structuredScalars[random.IntN(len(structuredScalars))]
}

func generateStructuredObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for range random.IntN(7) {
		keys := structuredKeys
		if random.IntN(100) == 0 {
			keys = rareKeys
		}
		object[keys[random.IntN(len(keys))]] = generateStructuredValue(random, depth)
	}
	return object
}

func TestStructuredEncoderMatchesMarshalAndParse(t *testing.T) {
	const objectCount = 5000
	random := rand.New(rand.NewPCG(1, 0))
	var encoder StructuredEncoder
	acceptedCount := 0
	for range objectCount {
		object := generateStructuredObject(random, 0)
		actual, isAccepted := encoder.AppendDocument([]byte("prefix"), object)
		if !isAccepted {
			require.Equal(t, "prefix", string(actual))
			continue
		}
		acceptedCount++
		objectJSON, err := json.Marshal(object)
		require.NoError(t, err, "%#v", object)
		expected, err := Parse([]byte("prefix"), objectJSON)
		require.NoError(t, err, "%s", objectJSON)
		require.Equal(t, expected, actual, "%s", objectJSON)
	}
	assert.Greater(t, acceptedCount, objectCount*3/4)
}

func TestStructuredEncoderRejectsWrapperAndExcessiveDepth(t *testing.T) {
	deepObject := map[string]any{}
	for range rawbson.MaxDepth + 10 {
		deepObject = map[string]any{"a": deepObject}
	}
	for _, object := range []map[string]any{deepObject, {"$numberLong": "1"}, nil} {
		_, isAccepted := new(StructuredEncoder).AppendDocument(nil, object)
		assert.False(t, isAccepted)
	}
}

func TestStructuredEncoderDoesNotAllocate(t *testing.T) {
	object := map[string]any{
		"_id":   map[string]any{"$oid": "6955b9005eed0a11ce000000"},
		"items": []any{map[string]any{"price": json.Number("19.99"), "sku": "a", "paid": true}},
	}
	var encoder StructuredEncoder
	buffer := make([]byte, 0, 1024)
	assert.Zero(t, testing.AllocsPerRun(10, func() { encoder.AppendDocument(buffer, object) }))
}
