package query

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/live"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// insertBetweenSamples inserts a document for each element of fieldsJSON, in order, between two documents that have
// sampledFieldsJSON. A sample of 2 reads only those two.
func insertBetweenSamples(env *fixture.Environment, collection, sampledFieldsJSON string, fieldsJSON ...string) {
	env.T.Helper()
	documents := []any{fmt.Sprintf(`{"_id": 0, %s}`, sampledFieldsJSON)}
	for _, fields := range append(fieldsJSON, sampledFieldsJSON) {
		documents = append(documents, fmt.Sprintf(`{"_id": %d, %s}`, len(documents), fields))
	}
	env.InsertMany(collection, documents...)
}

func TestPushedSortOrdersUnsampledArrayAsNull(t *testing.T) {
	env := fixture.New(t)
	checker := newPushdownChecker(env, withSampleSize(2))
	insertBetweenSamples(env, "c", `"n": 1`, `"n": [0]`, `"n": []`, `"n": null`, `"n": 2`)
	selectSQL := "SELECT coalesce(n, -1) FROM " + env.FormatLiveCall("c")
	assert.True(t, checker.checkQuery(t, "1 1 2 -1", selectSQL+" ORDER BY n LIMIT 4").SortPushed)
	assert.True(t, checker.checkQuery(t, "-1 1", selectSQL+" ORDER BY n NULLS FIRST LIMIT 2 OFFSET 2").SortPushed)

	// The column is NULL if its parent is an array, so the document is returned once.
	insertBetweenSamples(env, "nested", `"o": {"n": 1}`, `"o": [{"n": []}]`)
	nestedSQL := `SELECT coalesce("o.n", 0) FROM ` + env.FormatLiveCall("nested") + ` ORDER BY "o.n" LIMIT 9`
	assert.True(t, checker.checkQuery(t, "1 1 0", nestedSQL).SortPushed)
}

func TestPushedSortAcceptsUnsampledArraysInTwoKeys(t *testing.T) {
	env := fixture.New(t)
	insertBetweenSamples(env, "c", `"a": 1, "b": 1`, `"a": [2], "b": [3]`)
	checker := newPushdownChecker(env, withSampleSize(2))
	checker.checkQuery(t, "1,1 1,1 ,", "SELECT a, b FROM "+env.FormatLiveCall("c")+" ORDER BY a, b LIMIT 3")
}

// The server puts equal numbers of different BSON types into one group, whose key is the first of them.
func TestPushedGroupDetectsUnsampledNumberEqualToKey(t *testing.T) {
	env := fixture.New(t)
	for collection, testCase := range map[string]struct {
		decimalMode                  flatten.DecimalMode
		sampledValue, unsampledValue string
		expected                     string
	}{
		"negative_zero": {flatten.DecimalAuto, "0", `{"$numberDouble": "-0.0"}`, "DOUBLE,3"},
		// The decimal is exactly 2^-30, but it is not the shortest representation of that double.
		"outlier_decimal": {
			flatten.DecimalAuto, `{"$numberDouble": "9.313225746154785e-10"}`,
			`{"$numberDecimal": "9.31322574615478515625E-10"}`, "DOUBLE,1 DOUBLE,2",
		},
		"decimal_as_string": {flatten.DecimalString, "5", `{"$numberDecimal": "5"}`, "INTEGER,1 INTEGER,2"},
	} {
		t.Run(collection, func(t *testing.T) {
			env := env.ForSubtest(t)
			insertBetweenSamples(env, collection, `"n": `+testCase.sampledValue, `"n": `+testCase.unsampledValue)
			checker := newPushdownChecker(env, withSampleSize(2), func(config *live.Config) {
				config.Flatten.DecimalMode = testCase.decimalMode
			})
			checker.checkQuery(t, testCase.expected,
				"SELECT typeof(n), count(*) FROM "+env.FormatLiveCall(collection)+" GROUP BY n ORDER BY 2")
		})
	}
}

// The server compares each of these values with those of its column, but the column does not represent it.
func TestPushdownTreatsUnrepresentableValueAsNull(t *testing.T) {
	env := fixture.New(t)
	for collection, testCase := range map[string]struct{ sampledValue, unsampledValue string }{
		"array":           {"5", "[6]"},
		"decimal":         {"2.5", `{"$numberDecimal": "3.5"}`},
		"wide_long":       {"2.5", `{"$numberLong": "9007199254740993"}`},
		"fraction":        {`{"$numberDecimal": "2.5"}`, "3.5"},
		"precise_decimal": {`{"$numberDecimal": "2.5"}`, `{"$numberDecimal": "3.0000000000000000001"}`},
		"negative_zero":   {`{"$numberDecimal": "2.5"}`, `{"$numberDecimal": "-0"}`},
		"symbol":          {`"a"`, `{"$symbol": "b"}`},
		"invalid_utf8":    {`"a"`, `{"$stringBytes": "Yv8="}`},
		"distant_date":    {`{"$date": "2026-01-01T00:00:00Z"}`, `{"$date": {"$numberLong": "9100000000000000"}}`},
	} {
		t.Run(collection, func(t *testing.T) {
			env := env.ForSubtest(t)
			for id, value := range []string{testCase.sampledValue, testCase.unsampledValue, testCase.sampledValue} {
				document, err := extjson.Parse(nil, fmt.Appendf(nil, `{"_id": %d, "n": %s}`, id, value))
				require.NoError(t, err)
				env.InsertMany(collection, bson.Raw(document))
			}
			checker := newPushdownChecker(env, withSampleSize(2))
			from := " FROM " + env.FormatLiveCall(collection)
			assert.NotEmpty(t, checker.checkQuery(t, "1", "SELECT _id"+from+" WHERE n IS NULL").FiltersPushed)
			checker.checkQuery(t, "0 2", "SELECT _id"+from+" WHERE n IS NOT NULL ORDER BY _id LIMIT 2")
			checker.checkQuery(t, "0", "SELECT _id"+from+" ORDER BY n DESC, _id LIMIT 1")
			checker.checkQuery(t, "1", "SELECT _id"+from+" ORDER BY n NULLS FIRST LIMIT 1")
			checker.checkQuery(t, "2", "SELECT count(n)"+from)
		})
	}
}

func TestPushdownOfDecimalsIsExact(t *testing.T) {
	env := fixture.New(t)
	insertBetweenSamples(env, "c", `"total": {"$numberDecimal": "0.10"}`,
		`"total": {"$numberDecimal": "10298456.97"}`, `"total": 3`, `"total": null`)
	checker := newPushdownChecker(env)
	from := " FROM " + env.FormatLiveCall("c")
	summary := checker.checkQuery(t, "true,4",
		"SELECT sum(total) = 10298460.17, count(total)"+from+" WHERE total >= 0.1")
	assert.Equal(t, "filter aggregate", describePushdown(summary))
	assert.Equal(t, 2, checker.checkQuery(t, "0 4", "SELECT _id"+from+" WHERE total = 0.1").RowCount)
	assert.Equal(t, 1, checker.checkQuery(t, "3", "SELECT _id"+from+" WHERE total IS NULL").RowCount)
	assert.True(t, checker.checkQuery(t, "1 2", "SELECT _id"+from+" ORDER BY total DESC LIMIT 2").SortPushed)
}
