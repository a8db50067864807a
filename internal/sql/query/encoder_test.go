package query

import (
	"encoding/csv"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encodeValue(encoder rowEncoder, value string) string {
	return string(encoder.appendFooter(encoder.appendRow(nil, []cell{{text: []byte(value)}})))
}

func TestCSVEscapesOnlyTextColumns(t *testing.T) {
	for name, testCase := range map[string]struct{ sqlType, value, expected string }{
		"minus sign":                   {"VARCHAR", "-5", "'-5"},
		"leading tab":                  {"VARCHAR", "\t=1", "\"'\t=1\""},
		"leading carriage return":      {"VARCHAR", "\r=1", "\"'\r=1\""},
		"leading spaces":               {"VARCHAR", "  =1", "'  =1"},
		"full-width equals sign":       {"VARCHAR", "＝1", "'＝1"},
		"formula with quotes":          {"VARCHAR", `=A("b")`, `"'=A(""b"")"`},
		"semicolon":                    {"VARCHAR", "a;=1", `"a;=1"`},
		"empty string":                 {"VARCHAR", "", `""`},
		"enum":                         {"ENUM('=1')", "=1", "'=1"},
		"negative integer":             {"BIGINT", "-5", "-5"},
		"negative decimal":             {"DECIMAL(4,1)", "-5.5", "-5.5"},
		"negative double":              {"DOUBLE", "-1e-07", "-1e-07"},
		"negative JSON number":         {"JSON", "-5", "-5"},
		"JSON string with a formula":   {"JSON", `"=1"`, `"""=1"""`},
		"JSON string with a semicolon": {"JSON", `"a;=1"`, `"""a;=1"""`},
	} {
		t.Run(name, func(t *testing.T) {
			encoder := newCSVEncoder([]column{newColumn("c", testCase.sqlType)}, false)
			assert.Equal(t, testCase.expected+"\n", encodeValue(encoder, testCase.value))
		})
	}
}

func TestCSVRoundTripsAndEscapesFormulas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	alphabet := []rune("=+-@\t\n \",;'a1é")
	for range 5000 {
		runes := make([]rune, random.IntN(5))
		for i := range runes {
			runes[i] = alphabet[random.IntN(len(alphabet))]
		}
		value := string(runes)
		roundTrip := func(isRaw bool) string {
			line := encodeValue(newCSVEncoder([]column{newColumn("c", "VARCHAR")}, isRaw), value)
			record, err := csv.NewReader(strings.NewReader(line)).Read()
			require.NoError(t, err)
			require.Len(t, record, 1)
			return record[0]
		}
		require.Equal(t, value, roundTrip(true))
		require.Contains(t, []string{value, "'" + value}, roundTrip(false))
		require.NotRegexp(t, "^ *[-=+@\t\n]", roundTrip(false))
	}
}

func TestTableQuotesControlCharacters(t *testing.T) {
	textColumn := newColumn("explain_value", "VARCHAR")
	planColumn := textColumn
	planColumn.isPlan = true
	for name, testCase := range map[string]struct {
		column          column
		isRaw           bool
		value, expected string
	}{
		"escape sequence":             {textColumn, false, "\x1b[2J", `"\x1b[2J"`},
		"C1 control character":        {textColumn, false, "\u009b2J", `"\u009b2J"`},
		"bidirectional override":      {textColumn, false, "a\u202eb", `"a\u202eb"`},
		"newline":                     {textColumn, false, "a\nb", `"a\nb"`},
		"non-ASCII letter":            {textColumn, false, "Köln", "Köln"},
		"escape sequence in raw mode": {textColumn, true, "\x1b[2J", "\x1b[2J"},
		"newline in a plan":           {planColumn, false, "a\nb", "a\nb"},
		"escape sequence in a plan":   {planColumn, false, "\x1b[2J", `"\x1b[2J"`},
	} {
		t.Run(name, func(t *testing.T) {
			encoder := &tableEncoder{columns: []column{testCase.column}, isRaw: testCase.isRaw}
			assert.Contains(t, encodeValue(encoder, testCase.value), "\n"+testCase.expected+"\n")
		})
	}
}
