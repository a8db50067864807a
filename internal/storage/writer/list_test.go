package writer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// generateList returns a list of listDepth levels whose innermost elements have one random type. Its structs have
// memberCount possible members, whose types vary.
func generateList(random *rand.Rand, listDepth, structDepth, memberCount int) []any {
	generators := []func() any{
		func() any { return float64(random.IntN(9)) },
		func() any { return float64(5e9 + random.IntN(9)) },
		func() any { return float64(random.IntN(9)) + 0.5 },
		func() any { return strings.Repeat("x", random.IntN(3)) },
		func() any { return random.IntN(2) == 0 },
	}
	generateElement := generators[random.IntN(len(generators))]
	if structDepth > 0 && random.IntN(3) > 0 {
		generateElement = func() any {
			members := map[string]any{}
			for range random.IntN(4) {
				value := generators[random.IntN(len(generators))]()
				switch random.IntN(4) {
				case 0:
					value = generateList(random, 1+random.IntN(2), structDepth-1, memberCount)
				case 1:
					value = map[string]any{fmt.Sprint("m", random.IntN(memberCount)): value}
				}
				members[fmt.Sprint("m", random.IntN(memberCount))] = value
			}
			return members
		}
	}
	var generateLevel func(depth int) []any
	generateLevel = func(depth int) []any {
		elements := make([]any, random.IntN(4))
		for i := range elements {
			if random.IntN(6) == 0 {
				continue
			}
			if depth == 1 {
				elements[i] = generateElement()
			} else {
				elements[i] = generateLevel(depth - 1)
			}
		}
		return elements
	}
	return generateLevel(listDepth)
}

// restoreValue reverses the storage of a value that Arrow has read: it omits null members, parses JSON, and removes the
// suffixes of stored columns.
func restoreValue(t *testing.T, value any) any {
	switch typedValue := value.(type) {
	case []any:
		for i := range typedValue {
			typedValue[i] = restoreValue(t, typedValue[i])
		}
	case map[string]any:
		members := map[string]any{}
		for name, member := range typedValue {
			if text, ok := member.(string); ok && json.Valid([]byte(text)) && strings.ContainsAny(text, "[{") {
				require.NoError(t, json.Unmarshal([]byte(text), &member))
			} else {
				member = restoreValue(t, member)
			}
			key, _, _ := strings.Cut(name, "__")
			switch {
			case member == nil:
			case name == change.ColumnDynamic:
				maps.Copy(members, member.(map[string]any))
			case !strings.HasPrefix(name, "_kyma_") || name == change.ColumnKey:
				require.NotContains(t, members, key, "two columns have a value")
				members[key] = member
			}
		}
		return members
	}
	return value
}

// readDocuments reads an extent with Arrow's reader, and returns the restored rows.
func readDocuments(t *testing.T, content []byte) (documents []any) {
	table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(content), nil, pqarrow.ArrowReadProperties{},
		memory.DefaultAllocator)
	require.NoError(t, err)
	defer table.Release()
	rows := make([]map[string]any, table.NumRows())
	for i := range rows {
		rows[i] = map[string]any{}
	}
	for i := range int(table.NumCols()) {
		rowIndex := 0
		for _, chunk := range table.Column(i).Data().Chunks() {
			chunkJSON, err := chunk.MarshalJSON()
			require.NoError(t, err)
			var values []any
			require.NoError(t, json.Unmarshal(chunkJSON, &values))
			for _, value := range values {
				rows[rowIndex][table.Column(i).Name()] = value
				rowIndex++
			}
		}
	}
	for _, row := range rows {
		documents = append(documents, restoreValue(t, row))
	}
	return documents
}

// commitDocuments commits documents, and adds its key to each.
func (f *sinkFixture) commitDocuments(commitIndex int, documents []any) {
	var batches []*writer.Batch
	for i, document := range documents {
		documentJSON, err := json.Marshal(document)
		require.NoError(f.t, err)
		key := fmt.Sprintf("k%d/%d", commitIndex, i)
		// Snapshot rows and stream rows are in different extents, which are written concurrently.
		batches = append(batches, newBatch(string(documentJSON), newRow(key, []string{"1", "1-1-1"}[i%2])))
		document.(map[string]any)[change.ColumnKey] = key
	}
	for _, batch := range batches[1:] {
		for row := range batch.Changes.All() {
			batches[0].Changes.Append(row)
		}
	}
	f.writeBatches(batches[0])
}

// requireDocuments checks the table's extents against expected, and then a merged copy that omits every third row.
func (f *sinkFixture) requireDocuments(expected []any) {
	t := f.t
	table := f.loadTable()
	extents, err := table.ListExtents()
	require.NoError(t, err)
	tableSchema, err := table.Schema()
	require.NoError(t, err)
	columns, err := table.ResolveColumns(tableSchema)
	require.NoError(t, err)
	var merged bytes.Buffer
	mergeWriter := extent.NewWriter(&merged, columns)
	var actual, expectedMerged []any
	for _, dataFile := range extents {
		content, err := table.ReadFile(dataFile.Location)
		require.NoError(t, err)
		var omittedRows extent.RowSet
		for i, document := range readDocuments(t, content) {
			actual = append(actual, document)
			if i%3 == 1 {
				omittedRows.Add(int64(i))
			} else {
				expectedMerged = append(expectedMerged, document)
			}
		}
		require.NoError(t, table.ReadExtent(dataFile, func(reader *extent.Reader) error {
			return mergeWriter.CopyRows(t.Context(), reader, omittedRows)
		}))
	}
	getKey := func(document any) string { return document.(map[string]any)[change.ColumnKey].(string) }
	compareKeys := func(a, b any) int { return strings.Compare(getKey(a), getKey(b)) }
	slices.SortFunc(expected, compareKeys)
	slices.SortFunc(actual, compareKeys)
	require.Len(t, actual, len(expected))
	for i := range expected {
		require.Equal(t, expected[i], actual[i])
	}
	_, _, err = mergeWriter.Close()
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(expectedMerged, readDocuments(t, merged.Bytes())), "the merged rows differ")
}

func TestListsSurviveCommitsAndMerges(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			fixture := newSinkFixture(t, t.TempDir())
			var expected []any
			for commitIndex := range 3 {
				documents := make([]any, []int{1, 5, 40}[commitIndex])
				for i := range documents {
					documents[i] = map[string]any{
						fmt.Sprint("list", random.IntN(2)): generateList(random, 1+random.IntN(2), 2, 1+commitIndex),
					}
				}
				fixture.commitDocuments(commitIndex, documents)
				expected = append(expected, documents...)
			}
			fixture.requireDocuments(expected)
		})
	}
}

func TestSparseStructsBeyondColumnLimit(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	// The nulls of this row exceed the writer's buffer, and its members exceed max_columns.
	elements := make([]any, 1200)
	for i := range elements {
		elements[i] = map[string]any{fmt.Sprint("m", i): float64(i)}
	}
	documents := []any{map[string]any{}, map[string]any{"list": []any{}}, map[string]any{"list": elements}}
	fixture.commitDocuments(0, documents)
	tableSchema, err := fixture.loadTable().Schema()
	require.NoError(t, err)
	assert.Len(t, tableSchema.FindField("list").Stored[0].Members, 899, "one object cannot use the last tenth")
	fixture.requireDocuments(documents)
}
