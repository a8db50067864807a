package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// fieldKeys collide by case, and contain separators and prefixes that names escape.
var fieldKeys = []string{"a", "b", "A", "a.b", "a__b", "_kyma_x"}

// documentGenerator generates documents together with their expected form after an erasure of paths.
type documentGenerator struct {
	*rand.Rand
	paths []fieldmask.Path
}

// generateObject always adds a member that no path removes, because a table does not show an object that became empty.
func (g documentGenerator) generateObject(parent fieldmask.Path, isErased bool) (original, expected bson.D) {
	original = bson.D{{Key: "n", Value: g.Int32()}}
	expected = slices.Clone(original)
	for _, key := range fieldKeys {
		if g.IntN(2+len(parent)) > 0 && (key != "a" || g.IntN(2) == 0) {
			continue
		}
		path := append(slices.Clone(parent), key)
		isRemoved := slices.ContainsFunc(g.paths, func(other fieldmask.Path) bool { return slices.Equal(path, other) })
		originalValue, expectedValue := g.generateValue(path, isErased || isRemoved, true)
		original = append(original, bson.E{Key: key, Value: originalValue})
		if !isRemoved {
			expected = append(expected, bson.E{Key: key, Value: expectedValue})
		}
	}
	return original, expected
}

func (g documentGenerator) generateValue(path fieldmask.Path, isErased, allowsArray bool) (original, expected any) {
	switch choice := g.IntN(8); {
	case choice < 3 && len(path) < 4:
		return g.generateObject(path, isErased)
	case choice < 5 && len(path) < 4 && allowsArray:
		originalArray := bson.A{}
		expectedArray := bson.A{}
		for range g.IntN(3) {
			originalValue, expectedValue := g.generateValue(path, isErased, g.IntN(4) == 0)
			if g.IntN(3) > 0 {
				originalValue, expectedValue = g.generateObject(path, isErased)
			}
			originalArray = append(originalArray, originalValue)
			expectedArray = append(expectedArray, expectedValue)
		}
		return originalArray, expectedArray
	case choice == 5:
		number := g.Float64()
		return number, number
	case isErased:
		return "zz-secret", nil
	default:
		value := fmt.Sprint("retained \"", g.IntN(100))
		return value, value
	}
}

func marshalDocument(t *testing.T, key string, fields bson.D) bson.Raw {
	document, err := bson.Marshal(append(bson.D{{Key: "_id", Value: key}}, fields...))
	require.NoError(t, err)
	return document
}

func TestEraseFieldsMatchesProjection(t *testing.T) {
	t.Parallel()
	fewColumns := evolve.Policy{Threshold: 1, Window: 1000, MaxColumns: 12}
	for name, testCase := range map[string]struct {
		flatten flatten.Config
		policy  evolve.Policy
		layout  oracle.Layout
	}{
		"dynamic": {policy: evolve.Defaults, layout: oracle.DefaultLayout},
		"typed":   {policy: evolve.Policy{Threshold: 1, Window: 1000, MaxColumns: 5000}, layout: oracle.DefaultLayout},
		"overflow": {
			flatten: flatten.Config{Depth: "0"}, policy: fewColumns, layout: oracle.Layout{Separator: "."},
		},
		"portable": {
			flatten: flatten.Config{Separator: "__", ColumnNames: flatten.NamesPortable},
			policy:  evolve.Policy{Threshold: 1, Window: 1000, MaxColumns: 100},
			layout:  oracle.Layout{Depth: 2, Separator: "__"},
		},
		"JSON arrays": {
			flatten: flatten.Config{Arrays: flatten.ArraysJSON}, policy: fewColumns, layout: oracle.DefaultLayout,
		},
		"packed": {
			flatten: flatten.Config{Mode: flatten.Packed}, policy: fewColumns, layout: oracle.Layout{Packed: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			generator := documentGenerator{
				rand.New(rand.NewPCG(uint64(len(name)), 0)),
				[]fieldmask.Path{{"b"}, {"a", "b"}, {"a", "a", "a.b"}, {"A", "_kyma_x"}, {"a__b", "a", "a", "A"}},
			}
			fixture := newCurrentFixture(t, 2)
			fixture.hasMixedDocuments = true
			var expectedDocuments []bson.Raw
			var changes []change.Change
			for i := range 40 {
				key := fmt.Sprint("k", i%30)
				original, expected := generator.generateObject(nil, false)
				row := newUpsert(formatLSN(1, i), key, "{}")
				row.Doc = marshalDocument(t, key, original)
				changes = append(changes, row)
				if i >= 10 {
					expectedDocuments = append(expectedDocuments, marshalDocument(t, key, expected))
				}
			}
			writeAll := func() {
				for batch := range slices.Chunk(changes, 20) {
					require.NoError(t, fixture.sink.Write(t.Context(), []*writer.Batch{{
						Table: ordersTable, Namespace: ordersTable.String(), Changes: change.NewList(batch...),
						Flatten: testCase.flatten, Policy: &testCase.policy,
					}}))
					fixture.applyHistory()
				}
			}
			writeAll()
			require.NotEmpty(t, fixture.findFiles("zz-secret"))

			fixture.eraseWith(maintenance.EraseOptions{Paths: generator.paths})
			assert.Empty(t, fixture.findFiles("zz-secret"))
			writeAll()
			assert.Empty(t, fixture.findFiles("zz-secret"))
			assert.ElementsMatch(t, formatRowIDs(changes...), fixture.readHistory())
			rows, err := fixture.readTable().Current(ordersTable.String())
			require.NoError(t, err)
			require.NoError(t, testCase.layout.Compare(expectedDocuments, rows))
			require.NoError(t,
				testCase.layout.CompareCurrent(expectedDocuments, fixture.readCurrentTable(), ordersTable.String()))
			assert.Zero(t, fixture.eraseWith(maintenance.EraseOptions{Paths: generator.paths, DryRun: true}).RowCount)
		})
	}
}

func TestEraseFieldInPrefixGroupsLiteralsAndDuplicates(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.hasMixedDocuments = true
	longKey := strings.Repeat("p", 900)
	var members []string
	for i := range 100 {
		members = append(members, fmt.Sprintf(`"m%d":1`, i))
	}
	document := fmt.Sprintf(`{"price":"71234.50","d":"zz-secret","d":"zz-secret","id":{"x":{"$oid":"%s"}},`+
		`%q:{%s,"email":"zz-secret","name":"retained"}}`, strings.Repeat("ab", 12), longKey, strings.Join(members, ","))
	require.NoError(t, fixture.sink.Write(t.Context(), []*writer.Batch{{
		Table: ordersTable, Namespace: ordersTable.String(),
		Changes: change.NewList(newUpsert(formatLSN(1, 0), "a", document)), Flatten: flatten.Config{},
		Policy: &evolve.Policy{Threshold: 1, Window: 1000, MaxColumns: 20, InferStrings: true},
	}}))
	fixture.applyHistory()
	require.NotEmpty(t, fixture.findFiles("%keys"))
	require.NotEmpty(t, fixture.findFiles("71234.50"))

	fixture.eraseWith(maintenance.EraseOptions{Paths: []fieldmask.Path{{longKey, "email"}, {"price"}, {"d"}}})
	assert.Empty(t, fixture.findFiles("zz-secret"))
	assert.Empty(t, fixture.findFiles("71234.50"))
	assert.Contains(t, fixture.readTable().History[0].Text("_kyma_dynamic"), `"m99":1,"name":"retained"}}`)
}

func TestEraseFieldRewritesOnlyFilesWithValue(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.writePendingChanges(
			newUpsert(formatLSN(1, 0), "a", `{"other":1}`), newUpsert(formatLSN(1, 1), "z", `{"other":1}`))
		fixture.applyHistory()
		fixture.writePendingChanges(newUpsert(formatLSN(1, 2), "a", `{"other":2}`))
		fixture.applyHistory()
		fixture.lastSecond = 1
		untouchedFiles := fixture.listLiveFiles()
		fixture.writeApplied("zz-old", "b", "c")
		fixture.writeApplied("zz-other", "c", "d")
		fixture.writeApplied("zz-new", "b")
		expectedHistory := fixture.readHistory()

		report := fixture.eraseWith(maintenance.EraseOptions{Keys: newStringKeys("b"), Paths: []fieldmask.Path{{"v"}}})
		assert.Equal(t, map[maintenance.DocumentRef]*maintenance.DocumentReport{
			{Namespace: ordersTable.String()}: {RowCount: 2},
		}, report.Documents)
		assert.Empty(t, fixture.findFiles("zz-new"))
		assert.NotEmpty(t, fixture.findFiles("zz-old"), "the earlier version of c")
		fixture.requireCurrentState(map[string]string{"a": "", "z": "", "b": "", "c": "zz-other", "d": "zz-other"})

		report = fixture.eraseWith(maintenance.EraseOptions{Paths: []fieldmask.Path{{"v"}}})
		assert.EqualValues(t, 3, report.RowCount)
		assert.Empty(t, fixture.findFiles("zz-"))
		assert.ElementsMatch(t, expectedHistory, fixture.readHistory())
		assert.Subset(t, fixture.listLiveFiles(), untouchedFiles)
	})
}
