package flatten_test

import (
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func parseString(literal string) flatten.ParsedString {
	value := flatten.Defaults.NewValue(rawbson.Value{Type: rawbson.String, Data: rawbson.AppendString(nil, literal)})
	return value.ParseString()
}

// formatCanonical returns the canonical string form of value.
func formatCanonical(value flatten.Value) string {
	switch value.Kind {
	case flatten.Int, flatten.Long:
		return strconv.FormatInt(value.Number, 10)
	case flatten.Real:
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	case flatten.Date:
		return time.Unix(value.Number*86400, 0).UTC().Format(time.DateOnly)
	case flatten.Timestamp:
		return time.UnixMicro(value.Number).UTC().Format(time.RFC3339Nano)
	}
	valueJSON, _ := value.AppendJSON(nil)
	return string(valueJSON)
}

var parsableStrings = map[string]string{
	"123": "long 123", "-9223372036854775808": "long -9223372036854775808", "0": "long 0",
	"1.5": "real 1.5", "1.10": "real 1.1", "100.0": "real 100", "-0.0": "real -0",
	"0.30000000000000004": "real 0.30000000000000004",
	"2024-02-29":          "date 2024-02-29", "1969-12-31": "date 1969-12-31",
	"2025-11-03T14:22:47Z":                        "timestamp 2025-11-03T14:22:47Z",
	"2025-11-03T14:22:47.120Z":                    "timestamp 2025-11-03T14:22:47.12Z",
	"2025-11-03T14:22:47-05:00[America/New_York]": "timestamp 2025-11-03T19:22:47Z",
	"2025-11-03T14:22-03:30[America/St_Johns]":    "timestamp 2025-11-03T17:52:00Z",
	"1969-12-31 23:59:59.000001+00:00":            "timestamp 1969-12-31T23:59:59.000001Z",
}

var unparsableStrings = []string{
	"", "007", "+49301234", "-0", "-", "1e5", "0x10", "1.", ".5", " 1", "1,5", "1_000", "NaN", "1.2.3", "١٢٣",
	"9223372036854775808", "0.12345678901234567890", "9007199254740993.0", "0301-234567",
	"2023-02-29", "2024-13-01", "2024-00-10", "2024-1-1", "0000-01-01", "01/02/2024", "2025-11-03T14:22:47",
	"2025-11-03T24:00:00Z",
	"2016-12-31T23:59:60Z", "2025-11-03T14:22:47.1234567Z", "2025-11-03T14:22:47.Z", "2025-11-03T14:22:47Z[",
	"2025-11-03T14:22:47Z and more",
}

func TestParseString(t *testing.T) {
	for literal, expected := range parsableStrings {
		parsed := parseString(literal)
		assert.Equal(t, expected, parsed.Kind.String()+" "+formatCanonical(parsed.Value))
		assert.Equal(t, formatCanonical(parsed.Value) != literal, parsed.IsLossy, literal)
	}
	for _, literal := range unparsableStrings {
		assert.Equal(t, flatten.String, parseString(literal).Kind, literal)
	}
}

func TestCoerce(t *testing.T) {
	const notCoercible = ""
	for _, testCase := range []struct {
		value    string
		column   flatten.Kind
		expected string
		isLossy  bool
	}{
		{`"12"`, flatten.Int, "12", false},
		{`"12.0"`, flatten.Long, "12", true},
		{`"12.5"`, flatten.Long, notCoercible, false},
		{`"5000000000"`, flatten.Int, notCoercible, false},
		{`"9007199254740993"`, flatten.Real, notCoercible, false},
		{`12`, flatten.String, notCoercible, false},
		{`"true"`, flatten.Bool, notCoercible, false},
		{`"2024-01-01"`, flatten.Timestamp, notCoercible, false},
		{`{"$date":"2024-01-01T00:00:00Z"}`, flatten.Date, "2024-01-01", false},
		{`{"$date":"2024-01-01T00:00:00.001Z"}`, flatten.Date, notCoercible, false},
		{
			`{"$numberDecimal":"0.123456789012345678"}`, flatten.Decimal, `{"$numberDecimal":"0.123456789012345678"}`,
			false,
		},
		{`0.1`, flatten.Decimal, `{"$numberDecimal":"0.1"}`, false},
		{`1e-30`, flatten.Decimal, notCoercible, false},
		{`"19.90"`, flatten.Decimal, `{"$numberDecimal":"19.90"}`, true},
		{`"019.9"`, flatten.Decimal, notCoercible, false},
		{`{"$oid":"6955b9005eed0a11ce000000"}`, flatten.Dynamic, `"6955b9005eed0a11ce000000"`, false},
	} {
		t.Run(testCase.value+" as "+testCase.column.String(), func(t *testing.T) {
			doc, err := extjson.Parse(nil, []byte(`{"v":`+testCase.value+`}`))
			require.NoError(t, err)
			value := (&flatten.Settings{DecimalMode: flatten.DecimalAuto}).NewValue(rawbson.Lookup(doc, "v"))
			originalValue := value
			isLossy, ok := value.Coerce(testCase.column)
			require.Equal(t, [2]bool{testCase.isLossy, testCase.expected != notCoercible}, [2]bool{isLossy, ok},
				"%s as %s", testCase.value, testCase.column)
			if ok {
				assert.Equal(t, testCase.column.String()+testCase.expected, value.Kind.String()+formatCanonical(value))
			} else {
				assert.Equal(t, originalValue, value)
			}
		})
	}
}

func TestParsePath(t *testing.T) {
	assert.Equal(t, []string{"a.b", "", "100%", "$oid"}, flatten.ParsePath("a%2Eb.%empty.100%.%24oid", "."))
	assert.Equal(t, []string{"_a", "_b"}, flatten.ParsePath("_a___b", "__"))
}

// FuzzParseString checks that a parsed value equals its string, and reproduces the string unless IsLossy is true.
func FuzzParseString(f *testing.F) {
	for literal := range parsableStrings {
		f.Add(literal)
	}
	f.Fuzz(func(t *testing.T, literal string) {
		parsed := parseString(literal)
		canonical := formatCanonical(parsed.Value)
		switch parsed.Kind {
		case flatten.String, flatten.Outlier:
			return
		case flatten.Long, flatten.Real:
			expected, _ := new(big.Rat).SetString(literal)
			actual, _ := new(big.Rat).SetString(canonical)
			require.Zero(t, expected.Cmp(actual))
		case flatten.Timestamp:
			instant, _, _ := strings.Cut(literal, "[")
			instant = strings.Replace(instant, " ", "T", 1)
			expected, err := time.Parse(time.RFC3339Nano, instant)
			if err != nil {
				expected, err = time.Parse("2006-01-02T15:04Z07:00", instant)
			}
			require.NoError(t, err)
			require.Equal(t, expected.UnixMicro(), parsed.Number)
		}
		require.Equal(t, canonical != literal, parsed.IsLossy)
	})
}
