package pushdown

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func encodeKey(t *testing.T, id rawbson.Value) change.Key {
	t.Helper()
	key, _, err := change.AppendKey(nil, id)
	require.NoError(t, err)
	return key
}

func TestFindIDsForKeyInvertsKeyEncoding(t *testing.T) {
	generator := oracle.NewGenerator(1)
	for i := range 2000 {
		id := generator.ID(i)
		expected := encodeKey(t, rawbson.Value{Type: rawbson.Type(id.Type), Data: id.Data})
		found := slices.ContainsFunc(findIDsForKey(string(expected.Text)), func(candidate any) bool {
			return encodeKey(t, marshalValue(candidate)).Type == expected.Type
		})
		require.True(t, found, "%s %s", expected.Type, expected.Text)
	}
}

func TestFindIDsForKeyReturnsNoQueryOperator(t *testing.T) {
	for _, keyText := range []string{`{"$gt":""}`, `{"$regularExpression":{"pattern":".","options":""}}`} {
		assert.Equal(t, bson.A{keyText}, findIDsForKey(keyText))
	}
}

func FuzzFindIDsForKey(f *testing.F) {
	for _, keyText := range []string{"1", "1.5", "00:AA==", `{"k":1}`, "6955b9005eed0a11ce000000"} {
		f.Add(keyText)
	}
	f.Fuzz(func(t *testing.T, keyText string) {
		for _, id := range findIDsForKey(keyText) {
			require.Equal(t, keyText, string(encodeKey(t, marshalValue(id)).Text))
		}
	})
}

func TestToDateTimeRoundsDownOrUp(t *testing.T) {
	for name, testCase := range map[string]struct {
		timestamp                epochMicros
		expectedDown, expectedUp bson.DateTime
	}{
		"positive fraction":          {1500, 1, 2},
		"positive exact millisecond": {1000, 1, 1},
		"negative fraction":          {-1, -1, 0},
		"negative exact millisecond": {-1000, -1, -1},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, testCase.expectedDown, testCase.timestamp.toDateTime(false))
			assert.Equal(t, testCase.expectedUp, testCase.timestamp.toDateTime(true))
		})
	}
}

func TestBuildProjectionOmitsNestedPaths(t *testing.T) {
	columns := []*Column{{Path: "a.b"}, {Path: "a-b"}, {Path: "a"}, {Path: "ab"}, {Path: "ab"}}
	expected := bson.D{{Key: "a", Value: 1}, {Key: "a-b", Value: 1}, {Key: "ab", Value: 1}, {Key: "_id", Value: 0}}
	assert.Equal(t, expected, buildProjection(columns))
	assert.Nil(t, buildProjection(append(columns, &Column{})))
}
