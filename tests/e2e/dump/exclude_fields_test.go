package dump

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func TestDumpFieldExclusionMatchesServerProjection(t *testing.T) {
	env := fixture.New(t)
	generator := oracle.NewGenerator(7)
	keys := []string{"a", "b", "0", "1", "a.b", ""}
	var newValue func(depth int) any
	newFields := func(depth int) (document bson.D) {
		for _, i := range generator.Perm(len(keys))[:generator.IntN(len(keys))] {
			document = append(document, bson.E{Key: keys[i], Value: newValue(depth + 1)})
		}
		return append(bson.D{}, document...)
	}
	newValue = func(depth int) any {
		switch generator.IntN(3) * min(1, 4-depth) {
		case 1:
			return newFields(depth)
		case 2:
			return bson.A{newValue(depth + 1), newValue(depth + 1), newValue(depth + 1)}[:generator.IntN(4)]
		}
		return []any{nil, 1, "x", time.Unix(0, 0)}[generator.IntN(4)]
	}
	env.InsertGenerated("c", 0, 150, func(int) bson.D { return newFields(0) })
	documents := env.FindDocuments("c")
	for range 100 {
		var paths []string
		for range 1 + generator.IntN(3) {
			segments := []string{keys[generator.IntN(4)], keys[generator.IntN(4)], keys[generator.IntN(4)]}
			paths = append(paths, strings.Join(segments[:1+generator.IntN(3)], "."))
		}
		selector, err := selection.New(selection.Config{DefaultDatabase: "*", ExcludedFields: paths})
		require.NoError(t, err)
		findOptions := options.Find().SetProjection(selector.BuildProjection(""))
		cursor, err := env.Collection("c").Find(t.Context(), bson.D{}, findOptions)
		require.NoError(t, err)
		var expected []bson.Raw
		require.NoError(t, cursor.All(t.Context(), &expected))
		for i, document := range documents {
			actual := bson.Raw(selector.NewRedactor().AppendRedacted(nil, document))
			if !bytes.Equal(actual, expected[i]) {
				require.Failf(t, "the redacted document differs from the server's projection",
					"excluded fields: %q\ndocument: %s\nexpected: %s\nactual: %s", paths, document, expected[i], actual)
			}
		}
	}
}
