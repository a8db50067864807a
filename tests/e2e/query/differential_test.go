package query

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// valueType is a type that most values of a field have.
type valueType struct {
	// bsonTypes is a JSON array of the types, as $type names them, whose values are in the field's primary column.
	bsonTypes string
	isNumber  bool
	newValue  func(*rand.Rand) any
}

// valueTypes has no value that a column of another of these types represents, except where bsonTypes includes it.
// Doubles are multiples of 1/4, so that their sums are exact in any order.
var valueTypes = []valueType{
	{`["int", "long"]`, true, func(random *rand.Rand) any {
		return []any{int32(random.IntN(2000) - 1000), random.Int64N(1 << 40)}[random.IntN(30)/29]
	}},
	{`["int", "long", "double"]`, true, func(random *rand.Rand) any {
		return float64(2*random.IntN(4000)-3999) / 4
	}},
	{`["int", "long", "decimal"]`, true, func(random *rand.Rand) any { return newRandomAmount(random) }},
	{`["string"]`, false, func(random *rand.Rand) any {
		return []string{"Ge", "ge", "Gé", "10", "9", `"`}[random.IntN(6)] + strconv.Itoa(random.IntN(100))
	}},
	{`["date"]`, false, func(random *rand.Rand) any {
		return bson.DateTime(random.Int64N(4e12) - 1e12)
	}},
}

// driftingCollection generates the documents of one collection. Its fields are v, list[], grid[][], items[].v and
// items[].list[], whose values mostly have mainType.
type driftingCollection struct {
	*rand.Rand
	name     string
	mainType valueType
}

// newOtherValue returns a value of any type. It returns no fraction for a column of integers, which would widen it.
func (c driftingCollection) newOtherValue() any {
	otherValues := []any{nil, true, bson.MaxKey{}, bson.Regex{Pattern: "Ge"}, bson.A{1, "Ge"}}
	for i, otherType := range valueTypes {
		if i == 0 || !otherType.isNumber || c.mainType.bsonTypes != valueTypes[0].bsonTypes {
			otherValues = append(otherValues, otherType.newValue(c.Rand))
		}
	}
	return otherValues[c.IntN(len(otherValues))]
}

func (c driftingCollection) newValue() any {
	if c.IntN(8) == 0 {
		return c.newOtherValue()
	}
	return c.mainType.newValue(c.Rand)
}

// newList returns an array of up to 3 results of newElement and nulls, or rarely a value of another type.
func (c driftingCollection) newList(newElement func() any) any {
	if c.IntN(15) == 0 {
		return c.newOtherValue()
	}
	list := make(bson.A, c.IntN(4))
	for i := range list {
		if c.IntN(10) > 0 {
			list[i] = newElement()
		}
	}
	return list
}

func (c driftingCollection) newFields(int) bson.D {
	newScalarList := func() any { return c.newList(c.newValue) }
	newItem := func() any { return bson.D{{Key: "v", Value: c.newValue()}, {Key: "list", Value: newScalarList()}} }
	return bson.D{
		{Key: "v", Value: c.newValue()},
		{Key: "list", Value: newScalarList()},
		{Key: "grid", Value: c.newList(newScalarList)},
		{Key: "items", Value: c.newList(newItem)},
	}
}

// formatTypeTest returns a MongoDB expression that is true if input is null, or is listDepth nested arrays whose
// innermost elements are null or have one of bsonTypes.
func formatTypeTest(input string, listDepth int, bsonTypes string) string {
	test := fmt.Sprintf(`{"$in": [{"$type": %q}, %s]}`, input, bsonTypes)
	if listDepth > 0 {
		test = fmt.Sprintf(
			`{"$cond": [{"$isArray": %[1]q}, {"$allElementsTrue": {"$map": {"input": %[1]q, "in": %s}}}, false]}`,
			input, formatTypeTest("$$this", listDepth-1, bsonTypes))
	}
	return fmt.Sprintf(`{"$or": [{"$eq": [{"$type": %q}, "null"]}, %s]}`, input, test)
}

// formatUnwindStages returns the stages that replace each document with one for each non-null value in the primary
// column of path. The value is in the field x.
func formatUnwindStages(path string, listDepth int, bsonTypes string) string {
	return fmt.Sprintf(`{"$project": {"x": %q}}, {"$match": {"$expr": %s}}, %s{"$match": {"x": {"$ne": null}}}`,
		path, formatTypeTest("$x", listDepth, bsonTypes), strings.Repeat(`{"$unwind": "$x"}, `, listDepth))
}

// differentialCase is one question, in SQL and as a MongoDB pipeline.
type differentialCase struct{ collection, sql, pipeline string }

func (c driftingCollection) listCases() (cases []differentialCase) {
	bsonTypes := c.mainType.bsonTypes
	itemStages := formatUnwindStages("$items", 1, `["object"]`) + ", "
	view := "DB." + c.name
	for _, source := range []struct{ sql, stages string }{
		{"SELECT _id, v AS x FROM " + view, formatUnwindStages("$v", 0, bsonTypes)},
		{"SELECT _id, unnest(list) AS x FROM " + view, formatUnwindStages("$list", 1, bsonTypes)},
		{"SELECT _id, unnest(flatten(grid)) AS x FROM " + view, formatUnwindStages("$grid", 2, bsonTypes)},
		{"SELECT _id, unnest(items).v AS x FROM " + view, itemStages + formatUnwindStages("$x.v", 0, bsonTypes)},
		{
			"SELECT _id, unnest(item.list) AS x FROM (SELECT _id, unnest(items) AS item FROM " + view + ")",
			itemStages + formatUnwindStages("$x.list", 1, bsonTypes),
		},
	} {
		selectList := "max(x), sum(x)"
		resultList := `"$max", "$sum"`
		summand := `"$x"`
		switch bsonTypes {
		case `["string"]`:
			selectList = "max(x), count(*) FILTER (x LIKE 'G_1%')"
			summand = `{"$toInt": {"$regexMatch": {"input": "$x", "regex": "^G.1"}}}`
		case `["date"]`:
			selectList = "epoch_ms(max(x))"
			resultList = `{"$toLong": "$max"}`
		}
		cases = append(cases, differentialCase{
			collection: c.name,
			sql: fmt.Sprintf("SELECT count(x), %s, string_agg(_id, ',' ORDER BY x, _id) FROM (%s) WHERE x IS NOT NULL",
				selectList, source.sql),
			pipeline: fmt.Sprintf(`[%s, {"$sort": {"x": 1, "_id": 1}},
				{"$group": {"_id": null, "count": {"$sum": 1}, "max": {"$max": "$x"}, "sum": {"$sum": %s},
					"ids": {"$push": "$_id"}}},
				{"$project": {"result": {"$concatArrays": [["$count", %s], "$ids"]}}}]`,
				source.stages, summand, resultList),
		})
	}
	return cases
}

// normalizeNumber returns one text for all notations of a number. It returns any other text unchanged.
func normalizeNumber(text string) string {
	if number, ok := new(big.Rat).SetString(text); ok {
		return number.RatString()
	}
	return text
}

func formatResult(t *testing.T, result bson.RawValue) (texts []string) {
	var values []any
	require.NoError(t, result.Unmarshal(&values))
	for _, value := range values {
		texts = append(texts, normalizeNumber(fmt.Sprint(value)))
	}
	return texts
}

// TestAnswersEqualMongoDB compares count, max, sum, LIKE and ORDER BY, over scalars and unnested lists, with MongoDB's
// answers for the values of the column's type.
func TestAnswersEqualMongoDB(t *testing.T) {
	t.Parallel()
	for seed, testCase := range []struct{ format, onConflict string }{{"bson", "keep_typed"}, {"json", "demote"}} {
		t.Run(testCase.format, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["format"] = testCase.format
			env.Evolve["on_conflict"] = testCase.onConflict
			var collections []driftingCollection
			for i, mainType := range valueTypes {
				random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
				collections = append(collections, driftingCollection{random, fmt.Sprint("c", i), mainType})
			}
			const batchSize = 150
			for _, firstID := range []int{0, batchSize} {
				for _, collection := range collections {
					env.InsertGenerated(collection.name, firstID, batchSize, collection.newFields)
					env.DeleteMany(collection.name, fmt.Sprintf(`{"_id": {"$mod": [%d, 0]}}`, 7+collection.IntN(7)))
				}
				env.RunUntilCaughtUp()
			}

			var cases []differentialCase
			var statements []string
			for _, collection := range collections {
				cases = append(cases, collection.listCases()...)
			}
			for _, question := range cases {
				statements = append(statements, question.sql)
			}
			for i, row := range queryTextRows(env, statements) {
				var actual []string
				for text := range strings.SplitSeq(row, ",") {
					actual = append(actual, normalizeNumber(text))
				}
				expected := formatResult(t, aggregateResult(env, cases[i].collection, cases[i].pipeline))
				require.Greater(t, len(expected), 50, cases[i].sql)
				assert.Equal(t, expected, actual, cases[i].sql)
			}
		})
	}
}
