//go:build cgo

package pushdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func TestAggregatesBecomeGroupStage(t *testing.T) {
	const quantityAccumulators = `"min0":{"$min":"$quantity"},"max0":{"$max":"$quantity"},"sum0":{"$sum":"$quantity"}`
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct {
		statement string
		expected  []string
	}{
		"count of rows": {
			"SELECT count(*) FROM live('shop.orders')", []string{`{"$group":{"_id":null,"count":{"$sum":1}}}`},
		},
		"one key": {
			"SELECT paid, sum(quantity) FROM live('shop.orders') GROUP BY 1",
			[]string{`{"$group":{"_id":"$paid",` + quantityAccumulators + `}}`},
		},
		"GROUP BY ALL with two keys": {
			"SELECT paid, created, count(1) FROM live('shop.orders') GROUP BY ALL",
			[]string{`{"$group":{"_id":{"key0":"$paid","key1":"$created"},"count":{"$sum":1}}}`},
		},
		"average needs a count of values": {
			"SELECT avg(quantity) FROM live('shop.orders')",
			[]string{`{"$group":{"_id":null,` + quantityAccumulators +
				`,"count0":{"$sum":{"$cond":[{"$gt":["$quantity",null]},1,0]}}}}`},
		},
		"filtered column is type-checked": {
			"SELECT count(*) FROM live('shop.orders') WHERE quantity > 1",
			[]string{
				`{"$match":{"quantity":{"$gt":1}}}`,
				`{"$group":{"_id":null,` + quantityAccumulators + `,"count":{"$sum":1}}}`,
			},
		},
		"numeric key is checked for equal numbers of other types": {
			"SELECT quantity FROM live('shop.orders') GROUP BY quantity",
			[]string{`{"$group":{"_id":"$quantity","keysum0":{"$sum":"$quantity"}}}`},
		},
		"string key is checked for symbols": {
			"SELECT status FROM live('shop.orders') GROUP BY status",
			[]string{`{"$group":{"_id":"$status","irregular0":{"$max":{"$eq":[{"$type":"$status"},"symbol"]}}}}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			scan := fixture.planSingleScan(t, testCase.statement)
			assert.Empty(t, scan.UngroupedReason)
			assert.Equal(t, testCase.expected, fixture.formatPipeline(t, scan))
		})
	}
}

func TestAggregatesAreNotPushed(t *testing.T) {
	const from = " FROM live('shop.orders') "
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct{ statement, expectedReason string }{
		"join":   {"SELECT count(*)" + from + ", range(2)", "the source is joined"},
		"sample": {"SELECT count(*)" + from + "USING SAMPLE 5", "the source is sampled"},
		"residual filter": {
			"SELECT count(*)" + from + "WHERE quantity % 2 = 0", "a residual filter must be evaluated in DuckDB first",
		},
		"unsupported aggregate":      {"SELECT median(price)" + from, "the server has no equivalent of median(price)"},
		"DISTINCT aggregate":         {"SELECT count(DISTINCT price)" + from, "no equivalent of count(DISTINCT price)"},
		"aggregate of an expression": {"SELECT sum(price * 2)" + from, "no equivalent of sum((price * 2))"},
		"average of decimals":        {"SELECT avg(amount)" + from, "no equivalent of avg(amount)"},
		"list key":                   {"SELECT count(*)" + from + "GROUP BY sizes", `the values of "sizes"`},
		"computed key": {
			"SELECT count(*)" + from + "GROUP BY quantity + 1", "(quantity + 1) is not a column",
		},
		"JSON key": {
			"SELECT count(*)" + from + "GROUP BY tags", `does not compare the values of "tags"`,
		},
		"document key":              {"SELECT max(_kyma_pk)" + from, `does not compare the values of "_kyma_pk"`},
		"mixed types in the sample": {"SELECT max(token)" + from, `"token" contains values of the BSON type binData`},
		"no alias in a subquery":    {"FROM (SELECT count(*)" + from + ")", "an aggregate in a subquery has no alias"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := fixture.planStatement(t, testCase.statement)
			require.Len(t, plan.Scans, 1)
			assert.Nil(t, plan.Scans[0].Grouping)
			assert.Contains(t, plan.Scans[0].UngroupedReason, testCase.expectedReason)
			assert.Equal(t, strings.Replace(testCase.statement, "live(", "live('$1$' || ", 1), plan.RemainderSQL)
		})
	}
}

func TestOptionsDisableAggregatePushdown(t *testing.T) {
	const statement = "SELECT count(*) FROM live('shop.orders')"
	fixture := newPlannerFixture(t)
	fixture.options.FilterOnlyReasons = map[int]string{1: "scan reason"}
	assert.Equal(t, "scan reason", fixture.planSingleScan(t, statement).UngroupedReason)
	fixture.options.NoGroupingReason = "statement reason"
	assert.Equal(t, "statement reason", fixture.planSingleScan(t, statement).UngroupedReason)
}

func TestRemainderMergesPartialAggregates(t *testing.T) {
	fixture := newPlannerFixture(t)
	// The filter is true for every document in the groups, but quantity is NULL in the scan's rows.
	plan := fixture.planStatement(t, `SELECT concat_ws(' ', count(*), avg(quantity), max(quantity))
		FROM live('shop.orders') WHERE quantity > 0`)
	for name, testCase := range map[string]struct{ groupFilter, expected string }{
		"two groups": {"true", "4 2.5 5"},
		"no groups":  {"false", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := fixture.conn.ExecContext(t.Context(), `CREATE OR REPLACE MACRO live(name) AS TABLE
				FROM (VALUES (NULL::INTEGER, 1, 5, 1, 5), (NULL, 3, 5, 3, 2))
					AS partials(quantity, _kyma_count_0, _kyma_sum_1, _kyma_count_2, _kyma_max_3)
				WHERE `+testCase.groupFilter)
			require.NoError(t, err)
			var actual string
			require.NoError(t, fixture.conn.QueryRowContext(t.Context(), plan.RemainderSQL).Scan(&actual))
			assert.Equal(t, testCase.expected, actual)
		})
	}
}

func TestAppendGroupValues(t *testing.T) {
	fixture := newPlannerFixture(t)
	grouping := fixture.planSingleScan(t, "SELECT paid, sum(quantity) FROM live('shop.orders') GROUP BY paid").Grouping
	for name, testCase := range map[string]struct {
		groupJSON                string
		expectedKinds            []flatten.Kind
		expectedMismatchedColumn string
	}{
		"integers": {`{"_id": true, "min0": 1, "max0": 2, "sum0": 3}`, []flatten.Kind{flatten.Bool, flatten.Long}, ""},
		"only nulls": {
			`{"_id": null, "min0": null, "max0": null, "sum0": 0}`, []flatten.Kind{flatten.Null, flatten.Null}, "",
		},
		"string in a boolean key":    {`{"_id": "yes", "min0": 1, "max0": 2, "sum0": 3}`, nil, "paid"},
		"string as the maximum":      {`{"_id": true, "min0": 1, "max0": "many", "sum0": 1}`, nil, "quantity"},
		"fractions between integers": {`{"_id": true, "min0": 1, "max0": 3, "sum0": 8.0}`, nil, "quantity"},
	} {
		t.Run(name, func(t *testing.T) {
			group, err := extjson.Parse(nil, []byte(testCase.groupJSON))
			require.NoError(t, err)
			values, mismatchedColumn := grouping.AppendGroupValues(nil, group)
			if testCase.expectedMismatchedColumn != "" {
				assert.Same(t, fixture.getColumns(testCase.expectedMismatchedColumn)[0], mismatchedColumn)
				return
			}
			require.Nil(t, mismatchedColumn)
			require.Len(t, values, 2)
			assert.Equal(t, testCase.expectedKinds, []flatten.Kind{values[0].Kind, values[1].Kind})
		})
	}
}

func TestKeySumRevealsMismatchedNumbers(t *testing.T) {
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct {
		column, groupJSON string
		isMismatched      bool
	}{
		"integers":                        {"quantity", `{"_id": 0, "keysum0": 0}`, false},
		"double that equals an integer":   {"quantity", `{"_id": 3, "keysum0": 6.0}`, false},
		"double that may be -0.0":         {"quantity", `{"_id": 0, "keysum0": 0.0}`, true},
		"zero in a double column":         {"price", `{"_id": 0.0, "keysum0": 0.0}`, false},
		"decimal that equals another key": {"price", `{"_id": 2.5, "keysum0": {"$numberDecimal": "5.0"}}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			scan := fixture.planSingleScan(t, "SELECT "+testCase.column+" FROM live('shop.orders') GROUP BY 1")
			group, err := extjson.Parse(nil, []byte(testCase.groupJSON))
			require.NoError(t, err)
			_, mismatchedColumn := scan.Grouping.AppendGroupValues(nil, group)
			assert.Equal(t, testCase.isMismatched, mismatchedColumn != nil)
		})
	}
}

func TestDecimalSumIsUsedOnlyIfExact(t *testing.T) {
	grouping := newPlannerFixture(t).planSingleScan(t, "SELECT sum(amount) FROM live('shop.orders')").Grouping
	const extrema = `{"_id": null, "min0": 1, "max0": {"$numberDecimal": "1E12"}, "sum0": {"$numberDecimal": "2E12"}, `
	for name, testCase := range map[string]struct {
		fieldsJSON   string
		isMismatched bool
	}{
		"exact sum":                      {`"rows0": 1000, "irregular0": false}`, false},
		"sum that may have been rounded": {`"rows0": 10000, "irregular0": false}`, true},
		"irregular value":                {`"rows0": 1000, "irregular0": true}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			group, err := extjson.Parse(nil, []byte(extrema+testCase.fieldsJSON))
			require.NoError(t, err)
			_, mismatchedColumn := grouping.AppendGroupValues(nil, group)
			assert.Equal(t, testCase.isMismatched, mismatchedColumn != nil)
		})
	}
}
