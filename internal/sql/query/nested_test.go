//go:build cgo

package query

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNestedValuesAreFormattedLikeColumns(t *testing.T) {
	const money = "::DECIMAL(38, 18)"
	fixture := newTableFixture(t)
	for name, testCase := range map[string]struct{ expression, expected string }{
		"sum of money":    {"sum(10298456.97" + money + ")", "10298456.97"},
		"whole decimal":   {"100" + money, "100"},
		"rounded decimal": {"round(5.5" + money + ", 2)", "5.50"},
		"decimals": {
			"[0, NULL, -0.5, 12345678901234567890.123456789012345678]" + money + "[]",
			"[0,null,-0.5,12345678901234567890.123456789012345678]",
		},
		"doubles": {"[['1', 'nan', '-inf']::DOUBLE[], [], NULL]", `[[1.0,"NaN","-Infinity"],[],null]`},
		"timestamps": {
			"['2026-01-02 03:04:00+00', '2026-01-02 03:04:05.12+01', 'infinity']::TIMESTAMPTZ[3]",
			`["2026-01-02T03:04:00Z","2026-01-02T02:04:05.12Z","infinity"]`,
		},
		"structs": {
			`[{'a, "b''': 1.5` + money + `, 'json': '{"n":[9007199254740993]}'::JSON, 's': NULL::ENUM('a,)')}, NULL]`,
			`[{"a, \"b'":1.5,"json":{"n":[9007199254740993]},"s":null},null]`,
		},
		"map":       {"MAP {1: [2.5" + money + "]}", `{"1":[2.5]}`},
		"null list": {"NULL::DOUBLE[]", "null"},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := fixture.withSubtest(t).runQuery("SELECT "+testCase.expression+" AS x", JSON)
			require.NoError(t, err)
			assert.Equal(t, `{"x":`+testCase.expected+"}\n", output)
		})
	}
}

func TestDecimalArithmeticOverListOfStructs(t *testing.T) {
	fixture := newTableFixture(t)
	fixture.insertDocuments(`{"_id": 1, "items": [
		{"price": {"$numberDecimal": "19.99"}, "qty": 3, "units": 4294967296, "rate": {"$numberDecimal": "11.5"}},
		{"price": {"$numberDecimal": "0.10"}, "qty": 1, "units": 1, "rate": {"$numberDecimal": "1"}}]}`)
	const fromClause = " FROM (SELECT unnest(items) AS i FROM shop.orders)"
	output, err := fixture.runQuery(`SELECT sum(i.price * i.qty) AS a, sum(i.price * i.units) AS b,
		sum(i.price::DECIMAL(38, 6) * i.rate::DECIMAL(38, 6)) AS c`+fromClause, CSV)
	require.NoError(t, err)
	assert.Equal(t, "a,b,c\n60.07,85856396247.14,229.985000000000\n", output)

	_, err = fixture.runQuery("SELECT sum(i.price * i.rate)"+fromClause, CSV)
	assert.ErrorContains(t, err, "Overflow in multiplication")
}
