//go:build cgo

package pushdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPredicateBecomesExactMatchStage(t *testing.T) {
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct{ predicate, expectedQuery string }{
		"equality":                     {"quantity = 5", `{"quantity":{"$in":[5]}}`},
		"IN list":                      {"quantity IN (1, 2)", `{"quantity":{"$in":[1,2]}}`},
		"inequality":                   {"quantity > 5", `{"quantity":{"$gt":5}}`},
		"constant on the left":         {"5 < quantity", `{"quantity":{"$gt":5}}`},
		"negated inequality":           {"NOT quantity > 5", `{"quantity":{"$lte":5}}`},
		"constant expression":          {"quantity > 2 * 3", `{"quantity":{"$gt":6}}`},
		"string cast to an integer":    {"quantity > '5'", `{"quantity":{"$gt":5}}`},
		"fractional bound":             {"quantity > 2.5", `{"quantity":{"$gt":2.5}}`},
		"case-insensitive column name": {"LIVE.Quantity > 5", `{"quantity":{"$gt":5}}`},
		"boolean column":               {"paid", `{"paid":{"$in":[true]}}`},
		"dollar sign in a string":      {"status = '$x'", `{"status":{"$in":["$x"]}}`},
		"LIKE without a wildcard":      {"status LIKE 'new'", `{"status":{"$in":["new"]}}`},
		"comparison with NULL":         {"quantity > NULL", `{"_id":{"$in":[]}}`},
		"NOT IN with NULL":             {"quantity NOT IN (1, NULL)", `{"_id":{"$in":[]}}`},
		"BETWEEN": {
			"quantity BETWEEN 1 AND 5", `{"$and":[{"quantity":{"$gte":1}},{"quantity":{"$lte":5}}]}`,
		},
		"negated conjunction": {
			"NOT (quantity > 5 AND quantity < 9)", `{"$or":[{"quantity":{"$lte":5}},{"quantity":{"$gte":9}}]}`,
		},
		"IS NULL matches every other type": {
			"paid IS NULL", `{"$nor":[{"$and":[{"paid":{"$type":["bool"]}},{"paid":{"$not":{"$type":["array"]}}}]}]}`,
		},
		"not equal excludes NULL and other types": {
			"quantity <> 5", `{"quantity":{"$type":["double","int","long","decimal"],"$nin":[5]}}`,
		},
		"decimal": {"amount >= 10.50", `{"amount":{"$gte":{"$numberDecimal":"10.5"}}}`},
		"range of ObjectIds": {
			"_id > 'ab'",
			`{"$and":[{"_id":{"$type":["string","symbol","objectId","binData"],"$not":{"$lte":"ab"}}},` +
				`{"_id":{"$not":{"$lt":{"$oid":"ab0000000000000000000000"}}}}]}`,
		},
		"nested field excludes array parents": {
			`"user.age" > 5`, `{"$and":[{"user.age":{"$gt":5}},{"user":{"$not":{"$type":["array"]}}}]}`,
		},
		"lower bound on a double includes NaN": {
			"price > 2.5", `{"price":{"$type":["double","int","long","decimal"],"$not":{"$lte":2.5}}}`,
		},
		"double also matches its decimal": {
			"price = 0.1", `{"price":{"$in":[0.1,{"$numberDecimal":"0.1"}]}}`,
		},
		"base64 string also matches binary data": {
			"status = 'paid'", `{"$or":[{"status":{"$in":["paid"]}},{"status":{"$type":["binData"]}}]}`,
		},
		"timestamp matches a date and a BSON timestamp": {
			"created = '1970-01-01 00:01:00'",
			`{"created":{"$in":[{"$date":"1970-01-01T00:01:00Z"},{"$timestamp":{"t":60,"i":0}}]}}`,
		},
		"LIKE prefix becomes a range": {
			"status LIKE 'ab%'",
			`{"$and":[{"status":{"$type":["string","objectId","binData"],"$not":{"$lt":"ab"}}},` +
				`{"status":{"$type":["string","objectId","binData"],"$not":{"$gte":"ac"}}}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			scan := fixture.planSingleScan(t, "FROM live('shop.orders') WHERE "+testCase.predicate)
			expected := []string{`{"$match":` + testCase.expectedQuery + `}`}
			assert.Equal(t, expected, fixture.formatPipeline(t, scan, "_kyma_dynamic"))
			assert.Len(t, scan.PushedFilters, 1)
			assert.Empty(t, scan.ResidualFilters)
		})
	}
}

func TestPredicateRemainsResidual(t *testing.T) {
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct {
		predicate    string
		hasCollation bool
		// isSupersetPushed is true if the server still filters, with a query that matches extra documents.
		isSupersetPushed bool
	}{
		"arithmetic on a column":                 {predicate: "quantity % 2 = 0"},
		"two columns":                            {predicate: "quantity > price"},
		"volatile function":                      {predicate: "price > random()"},
		"subquery":                               {predicate: "quantity > (SELECT 1)"},
		"opaque column":                          {predicate: "coerced = 1"},
		"column without a path":                  {predicate: "_kyma_dynamic IS NULL"},
		"range on the key":                       {predicate: "_kyma_pk > '1'"},
		"negated key lookup":                     {predicate: "_kyma_pk <> '1'"},
		"failed cast of the constant":            {predicate: "quantity = 'many'"},
		"double above 2^53":                      {predicate: "price = 9007199254740993"},
		"disjunction with an unpushable operand": {predicate: "quantity = 1 OR quantity % 2 = 0"},
		"leading wildcard":                       {predicate: "status LIKE '%a'"},
		"negated pattern with a suffix":          {predicate: "status NOT LIKE 'a%c'"},
		"string range under a collation":         {predicate: "status > 'a'", hasCollation: true},
		"string equality under a collation": {
			predicate: "status = 'a'", hasCollation: true, isSupersetPushed: true,
		},
		"pattern with a suffix":           {predicate: "status LIKE 'a%c'", isSupersetPushed: true},
		"IS NULL on a JSON column":        {predicate: "tags IS NULL"},
		"comparison of a list":            {predicate: "sizes = [1]"},
		"comparison of a sibling":         {predicate: "paid__long = 1"},
		"comparison of an undecided type": {predicate: "later = 'a'"},
		"decimal with 19 fraction digits": {predicate: "amount > 0.0000000000000000006"},
		"decimal compared as a double":    {predicate: "amount > 1e0"},
		"IS NOT NULL on a list":           {predicate: "sizes IS NOT NULL", isSupersetPushed: true},
		"IS NOT NULL on a sibling":        {predicate: "paid__long IS NOT NULL", isSupersetPushed: true},
		"unchecked type in the sample":    {predicate: "token > 'a'", isSupersetPushed: true},
	} {
		t.Run(name, func(t *testing.T) {
			fixture.table.HasCollation = testCase.hasCollation
			scan := fixture.planSingleScan(t, "FROM live('shop.orders') WHERE "+testCase.predicate)
			require.Len(t, scan.Filters, 1)
			assert.Equal(t, scan.Filters, scan.ResidualFilters)
			if testCase.isSupersetPushed {
				assert.Equal(t, scan.Filters, scan.PushedFilters)
				assert.Len(t, fixture.formatPipeline(t, scan, "_kyma_dynamic"), 1)
			} else {
				assert.Empty(t, scan.PushedFilters)
				assert.Empty(t, fixture.formatPipeline(t, scan, "_kyma_dynamic"))
			}
		})
	}
}

func TestConjunctsArePushedIndependently(t *testing.T) {
	scan := newPlannerFixture(t).planSingleScan(t, "FROM live('shop.orders') WHERE quantity > 1 AND quantity % 2 = 0")
	assert.Equal(t, []string{"(quantity > 1)"}, scan.PushedFilters)
	assert.Equal(t, []string{"((quantity % 2) = 0)"}, scan.ResidualFilters)
}

func TestFiltersArePushedBelowJoins(t *testing.T) {
	const (
		joinCondition   = " live('shop.users') b ON a.price = b.price"
		filters         = " WHERE a.quantity > 1 AND b.quantity > 2"
		nullFilters     = " WHERE a.quantity IS NULL AND b.quantity IS NULL"
		onFilters       = " AND a.quantity > 1 AND b.quantity > 2"
		leftFilter      = "(a.quantity > 1)"
		rightFilter     = "(b.quantity > 2)"
		leftNullFilter  = "(a.quantity IS NULL)"
		rightNullFilter = "(b.quantity IS NULL)"
	)
	fixture := newPlannerFixture(t)
	for name, testCase := range map[string]struct{ join, expectedLeft, expectedRight string }{
		"inner join, WHERE":      {"JOIN" + joinCondition + filters, leftFilter, rightFilter},
		"inner join, ON":         {"JOIN" + joinCondition + onFilters, leftFilter, rightFilter},
		"inner join, IS NULL":    {"JOIN" + joinCondition + nullFilters, leftNullFilter, rightNullFilter},
		"cross join":             {"CROSS JOIN live('shop.users') b" + filters, leftFilter, rightFilter},
		"left join, WHERE":       {"LEFT JOIN" + joinCondition + filters, leftFilter, rightFilter},
		"left join, ON":          {"LEFT JOIN" + joinCondition + onFilters, "", rightFilter},
		"left join, IS NULL":     {"LEFT JOIN" + joinCondition + nullFilters, leftNullFilter, ""},
		"right join, ON":         {"RIGHT JOIN" + joinCondition + onFilters, leftFilter, ""},
		"right join, IS NULL":    {"RIGHT JOIN" + joinCondition + nullFilters, "", rightNullFilter},
		"full join, WHERE":       {"FULL JOIN" + joinCondition + filters, leftFilter, rightFilter},
		"full join, ON":          {"FULL JOIN" + joinCondition + onFilters, "", ""},
		"full join, IS NULL":     {"FULL JOIN" + joinCondition + nullFilters, "", ""},
		"anti join, ON":          {"ANTI JOIN" + joinCondition + onFilters, "", rightFilter},
		"positional join":        {"POSITIONAL JOIN live('shop.users') b" + filters, "", ""},
		"column merged by USING": {"FULL JOIN live('shop.users') b USING (quantity) WHERE quantity > 1", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			scans := fixture.planStatement(t, "FROM live('shop.orders') a "+testCase.join).Scans
			require.Len(t, scans, 2)
			assert.Equal(t, testCase.expectedLeft, strings.Join(scans[0].PushedFilters, " AND "))
			assert.Equal(t, testCase.expectedRight, strings.Join(scans[1].PushedFilters, " AND "))
		})
	}
}

func TestFilterIsNotPushedBelowSampling(t *testing.T) {
	fixture := newPlannerFixture(t)
	for name, statement := range map[string]string{
		"USING SAMPLE": "FROM live('shop.orders') WHERE quantity > 1 USING SAMPLE 5",
		"TABLESAMPLE":  "FROM live('shop.orders') TABLESAMPLE 5 WHERE quantity > 1",
	} {
		t.Run(name, func(t *testing.T) { assert.Empty(t, fixture.planSingleScan(t, statement).PushedFilters) })
	}
}
