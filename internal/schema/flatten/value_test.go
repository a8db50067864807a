package flatten_test

import (
	"encoding/hex"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	. "github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func parseValue(t *testing.T, valueJSON string, mode DecimalMode) *Value {
	cells, err := new(flattener).FlattenToCells(newShape(Columns, 1, ".", mode), newInsert(t, `{"v":`+valueJSON+`}`))
	require.NoError(t, err)
	return &cells[0].Value
}

// formatValue returns a value's kind and its JSON.
func formatValue(t *testing.T, value *Value) string {
	valueJSON, err := value.AppendJSON(nil)
	require.NoError(t, err)
	return value.Kind.String() + " " + string(valueJSON)
}

func formatDecimalJSON(valueJSON string) string { return `{"$numberDecimal":"` + valueJSON + `"}` }

func TestTypes(t *testing.T) {
	for _, testCase := range []struct {
		input         string
		kind          Kind
		expectedJSON  string // An empty string means the same as input.
		isUnsupported bool
	}{
		{input: `7`, kind: Int},
		{input: `{"$numberLong":"7"}`, kind: Long, expectedJSON: `7`},
		{input: `7.0`, kind: Real},
		{input: `-0.0`, kind: Real},
		{input: `{"$numberDouble":"NaN"}`, kind: Real},
		{input: `{"$numberDouble":"-Infinity"}`, kind: Real},
		{input: `true`, kind: Bool},
		{input: `"a\u0000"`, kind: String},
		{input: `{"$oid":"0123456789abcdef01234567"}`, kind: String, expectedJSON: `"0123456789abcdef01234567"`},
		{
			input: `{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}`, kind: String,
			expectedJSON: `"00112233-4455-6677-8899-aabbccddeeff"`,
		},
		{input: `{"$binary":{"base64":"aGk=","subType":"04"}}`, kind: String, expectedJSON: `"aGk="`},
		{input: `{"$date":"2020-01-02T03:04:05.678Z"}`, kind: Timestamp},
		{input: `{"$date":{"$numberLong":"-62198755200000"}}`, kind: Timestamp},
		{input: `{"$timestamp":{"t":1,"i":999999}}`, kind: Timestamp},
		{input: `null`, kind: Null},
		{input: `{"$undefined":true}`, kind: Null, expectedJSON: `null`},
		{input: `[1,{"$numberDecimal":"1E+400"}]`, kind: Dynamic},
		{input: `{}`, kind: Dynamic},
		{input: `{"$regularExpression":{"pattern":"a","options":""}}`, kind: Dynamic, isUnsupported: true},
		{input: `{"$code":"f"}`, kind: Dynamic, isUnsupported: true},
		{input: `{"$code":"f","$scope":{}}`, kind: Dynamic, isUnsupported: true},
		{input: `{"$minKey":1}`, kind: Dynamic, isUnsupported: true},
		{input: `{"$maxKey":1}`, kind: Dynamic, isUnsupported: true},
		{
			input: `{"$dbPointer":{"$ref":"a","$id":{"$oid":"0123456789abcdef01234567"}}}`, kind: Dynamic,
			isUnsupported: true,
		},
		{input: `{"$symbol":"s"}`, kind: Dynamic, isUnsupported: true},
		{input: `{"$stringBytes":"/w=="}`, kind: Outlier, isUnsupported: true},
		{input: `{"$date":{"$numberLong":"9000000000000001"}}`, kind: Outlier, isUnsupported: true},
		{input: `{"$date":{"$numberLong":"-9223372036854775808"}}`, kind: Outlier, isUnsupported: true},
		{input: `{"$timestamp":{"t":1,"i":1000000}}`, kind: Outlier, isUnsupported: true},
		{input: formatDecimalJSON("NaN"), kind: Outlier, isUnsupported: true},
	} {
		t.Run(testCase.input, func(t *testing.T) {
			if testCase.expectedJSON == "" {
				testCase.expectedJSON = testCase.input
			}
			value := parseValue(t, testCase.input, DecimalAuto)
			assert.Equal(t, testCase.kind.String()+" "+testCase.expectedJSON, formatValue(t, value))
			assert.Equal(t, testCase.isUnsupported, value.DescribeUnsupported() != "", testCase.input)
		})
	}
	assert.EqualValues(t, -1000, parseValue(t, `{"$date":-1}`, DecimalAuto).Number)
	assert.EqualValues(t, 3_000_007, parseValue(t, `{"$timestamp":{"t":3,"i":7}}`, DecimalAuto).Number)
}

func TestDecimalModes(t *testing.T) {
	for _, testCase := range []struct {
		input, auto string // auto is the expected result with DecimalAuto, or "" for an outlier.
		decimal     Kind
	}{
		{"10", "long 10", Decimal},
		{"1E+3", "long 1000", Decimal},
		{"10.0", "real 10.0", Decimal},
		{"-10.50", "real -10.5", Decimal},
		{"-0", "real -0.0", Outlier},
		{"1E-18", "real 1e-18", Decimal},
		{"1E-19", "real 1e-19", Outlier},
		{"1E+20", "real 1e+20", Outlier},
		{"9223372036854775807", "long 9223372036854775807", Decimal},
		{"99999999999999999999", "", Decimal},
		{"0.1234567890123456789012345678901234", "", Outlier},
		{"1E+400", "", Outlier},
		{"1E-400", "", Outlier},
		{"-Infinity", "", Outlier},
	} {
		t.Run(testCase.input, func(t *testing.T) {
			if testCase.auto == "" {
				testCase.auto = "outlier " + formatDecimalJSON(testCase.input)
			}
			assert.Equal(t, testCase.auto,
				formatValue(t, parseValue(t, formatDecimalJSON(testCase.input), DecimalAuto)))
			assert.Equal(t, `string "`+testCase.input+`"`,
				formatValue(t, parseValue(t, formatDecimalJSON(testCase.input), DecimalString)))
			assert.Equal(t, testCase.decimal.String()+" "+formatDecimalJSON(testCase.input),
				formatValue(t, parseValue(t, formatDecimalJSON(testCase.input), DecimalDecimal)))
		})
	}
	for input, expected := range map[string]string{
		"1":      "00000000000000000de0b6b3a7640000",
		"-1E-18": "ffffffffffffffffffffffffffffffff",
		"0E+99":  "00000000000000000000000000000000",
	} {
		assert.Equal(t, expected, hex.EncodeToString(parseValue(t, formatDecimalJSON(input),
			DecimalDecimal).AppendUnscaled(nil)), input)
	}
}

func TestDecimalFastPathEqualsSlowPath(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	fastPathCount := 0
	for range 20_000 {
		number, _ := bson.ParseDecimal128FromBigInt(big.NewInt(random.Int64()>>(8+random.IntN(56))), 2-random.IntN(28))
		highBits, lowBits := number.GetBytes()
		number = bson.NewDecimal128(highBits|random.Uint64()<<63, lowBits)
		var fastResult, slowResult Value
		raw := rawbson.Value{Type: rawbson.Decimal128, Data: rawbson.AppendDecimal(nil, number)}
		if amount, ok := raw.AsFixedPoint(); ok {
			SetAmount(&fastResult, amount)
			SetAnyDecimal(&slowResult, number)
			require.Equal(t, slowResult, fastResult, number.String())
			fastPathCount++
		}
	}
	assert.Greater(t, fastPathCount, 10_000)
}

func TestConvertExactly(t *testing.T) {
	for _, testCase := range []struct {
		input    string
		column   Kind
		expected string // An empty string means that the value does not fit.
	}{
		{`7`, Long, "long 7"},
		{`7`, Real, "real 7.0"},
		{`7`, Decimal, "decimal " + formatDecimalJSON("7")},
		{`7`, String, ""},
		{`7`, Null, ""},
		{`{"$numberLong":"7"}`, Int, "int 7"},
		{`2147483648`, Int, ""},
		{`9007199254740992`, Real, "real 9.007199254740992e+15"},
		{`9007199254740993`, Real, ""},
		{`9223372036854775807`, Real, ""},
		{`7.0`, Int, "int 7"},
		{`1e18`, Long, "long 1000000000000000000"},
		{`9223372036854775808`, Long, ""},
		{`1.1`, Long, ""},
		{`-0.0`, Int, ""},
		{`NaN`, Long, ""},
		{`true`, Int, ""},
		{`{"$date":1}`, Long, ""},
		{`"7"`, Dynamic, ""},
		{formatDecimalJSON("7.00"), Int, "int 7"},
		// This is the shortest representation of the double 2^60, which is exactly 1152921504606846976.
		{formatDecimalJSON("1152921504606847000.0"), Long, "long 1152921504606847000"},
	} {
		t.Run(testCase.input+" as "+testCase.column.String(), func(t *testing.T) {
			value := parseValue(t, testCase.input, DecimalAuto)
			originalValue := formatValue(t, value)
			assert.Equal(t, testCase.expected != "", value.ConvertExactly(testCase.column), "%s as %s",
				testCase.input, testCase.column)
			if testCase.expected == "" {
				testCase.expected = originalValue
			}
			assert.Equal(t, testCase.expected, formatValue(t, value))
		})
	}
}
