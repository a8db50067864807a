//go:build cgo

package pushdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

func TestLimitPushdown(t *testing.T) {
	const from = " FROM live('shop.orders') "
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct {
		statement string
		// expectedLimit is 0 if the limit is not pushed.
		expectedLimit    int64
		expectedSortKeys string
	}{
		"limit":                       {from + "LIMIT 5", 5, ""},
		"offset is added":             {from + "LIMIT 5 OFFSET 2", 7, ""},
		"exact filter":                {from + "WHERE quantity > 1 LIMIT 5", 5, ""},
		"scalar function":             {"SELECT md5(status)" + from + "LIMIT 5", 5, ""},
		"sort by a column":            {from + "ORDER BY price LIMIT 5", 5, "price"},
		"sort by a position":          {"SELECT status, price" + from + "ORDER BY 2 LIMIT 5", 5, "price"},
		"alias that shadows a column": {"SELECT price AS quantity" + from + "ORDER BY quantity LIMIT 5", 5, "price"},
		"repeated sort key":           {from + "ORDER BY price, paid, price DESC LIMIT 5", 5, "price paid"},
		"no limit":                    {statement: from + "ORDER BY price"},
		"percentage limit":            {statement: from + "LIMIT 5%"},
		"computed offset":             {statement: from + "LIMIT 5 OFFSET 1 + 1"},
		"residual filter":             {statement: from + "WHERE quantity % 2 = 0 LIMIT 5"},
		"join":                        {statement: from + ", range(2) LIMIT 5"},
		"sample":                      {statement: from + "USING SAMPLE 9 LIMIT 5"},
		"DISTINCT":                    {statement: "SELECT DISTINCT status" + from + "LIMIT 5"},
		"unnest":                      {statement: "SELECT unnest([1, 2])" + from + "LIMIT 5"},
		"window function":             {statement: "SELECT sum(price) OVER ()" + from + "LIMIT 5"},
		"QUALIFY":                     {statement: from + "QUALIFY row_number() OVER () > 1 LIMIT 5"},
		"sort by an expression":       {statement: from + "ORDER BY price * 2 LIMIT 5"},
		"sort by a JSON column":       {statement: from + "ORDER BY tags LIMIT 5"},
		"sort by a replaced column": {
			statement: "SELECT * REPLACE (-price AS price)" + from + "ORDER BY price LIMIT 5",
		},
	} {
		t.Run(name, func(t *testing.T) {
			scan := fixture.planSingleScan(t, testCase.statement)
			require.Equal(t, testCase.expectedLimit > 0, scan.IsLimitPushed())
			require.Equal(t, testCase.expectedSortKeys != "", scan.IsSortPushed())
			if !scan.IsLimitPushed() {
				return
			}
			var sortKeys []string
			for _, key := range scan.topN.sortKeys {
				sortKeys = append(sortKeys, key.Name)
			}
			assert.Equal(t, testCase.expectedLimit, scan.topN.rowCount)
			assert.Equal(t, testCase.expectedSortKeys, strings.Join(sortKeys, " "))
		})
	}
}

func TestTopNPipeline(t *testing.T) {
	const (
		limit           = `{"$limit":3}`
		unionPrefix     = `{"$unionWith":{"coll":"orders","pipeline":[`
		booleanQuery    = `{"$and":[{"paid":{"$type":["bool"]}},{"paid":{"$not":{"$type":["array"]}}}]}`
		unionNulls      = unionPrefix + `{"$match":{"$nor":[` + booleanQuery + `]}},` + limit + `]}}`
		unionTimestamps = unionPrefix + `{"$match":{"$and":[{"created":{"$type":["timestamp"]}},` +
			`{"created":{"$not":{"$type":["array"]}}}]}}]}}`
		sortableQuery = `{"$and":[{"paid":{"$type":["bool"]}},{"paid":{"$not":{"$type":["array"]}}},` +
			`{"created":{"$type":["date"]}},{"created":{"$not":{"$type":["array"]}}}]}`
	)
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct {
		clause   string
		expected []string
	}{
		"filter without a sort": {"WHERE quantity > 1", []string{`{"$match":{"quantity":{"$gt":1}}}`, limit}},
		"nulls last": {
			"ORDER BY paid DESC",
			[]string{`{"$match":` + booleanQuery + `}`, `{"$sort":{"paid":-1}}`, limit, unionNulls, limit},
		},
		"two sort keys": {"ORDER BY paid, created DESC", []string{
			`{"$match":` + sortableQuery + `}`, `{"$sort":{"paid":1,"created":-1}}`, limit,
			unionPrefix + `{"$match":{"$nor":[` + sortableQuery + `]}}]}}`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scan := fixture.planSingleScan(t, "FROM live('shop.orders') "+testCase.clause+" LIMIT 3")
			assert.Equal(t, testCase.expected, fixture.formatPipeline(t, scan, "_kyma_dynamic"))
		})
	}
	formatStages := func(clause string) []string {
		return fixture.formatPipeline(t, fixture.planSingleScan(t, "FROM live('shop.orders') "+clause), "_kyma_dynamic")
	}
	assert.Equal(t, []string{limit, unionTimestamps}, formatStages("ORDER BY created LIMIT 3")[4:])
	nullsFirstStages := formatStages("ORDER BY paid NULLS FIRST LIMIT 3")
	assert.Equal(t, unionNulls, nullsFirstStages[3])
	assert.NotContains(t, nullsFirstStages[4:], limit)
}

func TestUncheckedTypesMatterOnlyForAPushedLimit(t *testing.T) {
	const statement = "FROM live('shop.orders') WHERE status = 'paid' LIMIT 3"
	fixture := newPlannerFixture(t)
	expected := map[*Column][]rawbson.Type{fixture.getColumns("status")[0]: {rawbson.Binary, rawbson.Array}}
	assert.Equal(t, expected, fixture.planSingleScan(t, statement).GetUncheckedTypes())

	fixture.options.FilterOnlyReasons = map[int]string{1: "status has binary values"}
	scan := fixture.planSingleScan(t, statement)
	assert.False(t, scan.IsLimitPushed())
	assert.Len(t, scan.PushedFilters, 1)
	assert.Nil(t, scan.GetUncheckedTypes())
}
