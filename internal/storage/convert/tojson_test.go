//go:build cgo

package convert_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// generateScalars returns one value of each BSON type that has a column type.
func generateScalars(random *rand.Rand) []any {
	millis := chooseRandom(random, 0, -1, 253402300799999, 253402300800000, flatten.MaxDateMillis,
		-flatten.MaxDateMillis, random.Int64N(1<<42), -random.Int64N(1<<46))
	return []any{
		random.IntN(2) == 0,
		chooseRandom(random, 0, math.MinInt32, random.Int32()),
		chooseRandom(random, 0, math.MinInt64, random.Int64()),
		chooseRandom(random, 2, 1e21, 5e-324, math.MaxFloat64, math.Copysign(0, -1), math.NaN(), math.Inf(-1),
			random.NormFloat64()),
		oracle.MustParseDecimal(chooseRandom(random, "0", "100", "-1E-18", "-99999999999999999999",
			fmt.Sprintf("%d.%03d", random.Int32(), random.IntN(1000)))),
		chooseRandom(random, "", "a\"\\/", "\x00\n\x1f\x7f", "é\u2028😀", `{"$date":1}`),
		bson.ObjectID{0: byte(random.Uint32())},
		bson.Binary{
			Subtype: chooseRandom[byte](random, 0, 3, 4, 128), Data: fmt.Appendf(nil, "%016x", random.Uint64()),
		},
		bson.DateTime(millis),
		bson.Timestamp{
			T: chooseRandom(random, 0, math.MaxUint32, random.Uint32()),
			I: chooseRandom(random, 0, 1, 1000, 999_999, random.Uint32N(1e6)),
		},
	}
}

// formatColumnValues returns the structure of raw, with each scalar as a column stores it.
func formatColumnValues(raw rawbson.Value) string {
	value := flatten.Defaults.NewValue(raw)
	switch {
	case raw.Type == rawbson.Array || raw.Type == rawbson.Document:
		text := fmt.Sprint(raw.Type, "(")
		elements, _ := bson.Raw(raw.Data).Elements()
		for _, element := range elements {
			text += element.Key() + ":" + formatColumnValues(rawbson.Lookup(raw.Data, element.Key())) + ","
		}
		return text + ")"
	case value.Kind == flatten.String:
		return fmt.Sprintf("%q", value.AppendText(nil))
	case value.Kind == flatten.Decimal:
		return fmt.Sprint("decimal ", new(big.Int).SetBytes(value.AppendUnscaled(nil)))
	case value.Kind == flatten.Int || value.Kind == flatten.Long:
		return fmt.Sprint("integer ", value.Number)
	case value.Kind == flatten.Real:
		return fmt.Sprint("real ", value.Float())
	default:
		return fmt.Sprint(value.Kind, " ", value.Number)
	}
}

// selectJSONColumns returns the rows of selectList in the converted extents and in the view, in the order of _id.
func (c *conversion) selectJSONColumns(selectList string) (convertedRows, viewRows [][]string) {
	conn := openDuckDB(c.t)
	c.loadView(conn)
	c.requireEqualToView(conn)
	query := "SELECT COLUMNS(*)::VARCHAR FROM (SELECT " + selectList + " FROM %s ORDER BY _id)"
	return queryRows(c.t, conn, fmt.Sprintf(query, "actual")), queryRows(c.t, conn, fmt.Sprintf(query, "expected"))
}

func TestTypedValuesInJSONColumnParseToTheirColumnValues(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	fixture := newHistoryFixture(t)
	fixture.policy.Threshold = 1
	var documents [][]byte
	pins := map[string]flatten.Kind{}
	var selectList string
	for id := range 60 {
		document := bson.D{{Key: "_id", Value: id}}
		for i, scalar := range generateScalars(random) {
			for shape, value := range []any{
				bson.A{scalar, nil}, bson.A{bson.A{scalar}, bson.A{}}, bson.A{bson.D{{Key: "$date", Value: scalar}}},
			} {
				name := fmt.Sprintf("f%d_%d", i, shape)
				document = append(document, bson.E{Key: name, Value: value})
				if id == 0 {
					pins[name] = flatten.Bool
					selectList += name + "__json,"
				}
			}
		}
		encoded, err := bson.Marshal(document)
		require.NoError(t, err)
		documents = append(documents, encoded)
	}
	fixture.commitChanges(change.Insert, documents...)
	fixture.applyPins(pins)

	convertedRows, viewRows := fixture.newConversion().selectJSONColumns(selectList)
	for _, rows := range [][][]string{convertedRows, viewRows} {
		require.Len(t, rows, len(documents))
		for id, row := range rows {
			for i, json := range row {
				parsed, err := extjson.Parse(nil, []byte(`{"v":`+json+`}`))
				require.NoError(t, err, json)
				expected := rawbson.Lookup(documents[id], fmt.Sprintf("f%d_%d", i/3, i%3))
				require.Equal(t, formatColumnValues(expected), formatColumnValues(rawbson.Lookup(parsed, "v")), json)
			}
		}
	}
}

func TestJSONOfParsedTimeRetainsMicroseconds(t *testing.T) {
	t.Parallel()
	testCases := []struct{ literal, expected string }{
		{"0001-01-01T00:00:00.00001Z", `"0001-01-01T00:00:00.00001Z"`},
		{"1969-12-31T23:59:59.999999Z", `"1969-12-31T23:59:59.999999Z"`},
		{"1970-01-01T00:00:00.000001Z", `{"$timestamp":{"t":0,"i":1}}`},
		{"1970-01-01T00:00:00.001Z", `{"$date":"1970-01-01T00:00:00.001Z"}`},
		{"2106-02-07T06:28:15.999999Z", `{"$timestamp":{"t":4294967295,"i":999999}}`},
		{"2106-02-07T07:28:16.000001+01:00", `"2106-02-07T06:28:16.000001Z"`},
	}
	fixture := newHistoryFixture(t)
	fixture.policy.Pins = map[string]flatten.Kind{"at": flatten.Timestamp}
	var documents []string
	var expectedRows [][]string
	for id, testCase := range testCases {
		documents = append(documents, fmt.Sprintf(`{"_id": %d, "at": %q}`, id, testCase.literal))
		expectedRows = append(expectedRows, []string{testCase.expected})
	}
	fixture.commitJSON(documents...)
	fixture.applyPins(map[string]flatten.Kind{"at": flatten.Dynamic})
	convertedRows, viewRows := fixture.newConversion().selectJSONColumns(`"at"`)
	assert.Equal(t, expectedRows, convertedRows)
	assert.Equal(t, expectedRows, viewRows)
}
