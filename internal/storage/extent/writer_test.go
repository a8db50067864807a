package extent_test

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// columnGenerator generates the value of a column for each row. A nil value is NULL.
type columnGenerator struct {
	name     string
	kind     flatten.Kind
	generate func(row int) any
}

// newEdgeCaseColumns returns columns whose min and max values are edge cases for merging page statistics.
func newEdgeCaseColumns(random *rand.Rand, rowCount int) []columnGenerator {
	outlierRow := random.IntN(rowCount)
	generateString := func(int) any { return fmt.Sprintf("m%039d", random.Uint64()) }
	generateDouble := func(int) any { return random.NormFloat64() }
	newConstant := func(value any) func(int) any { return func(int) any { return value } }
	overrideRange := func(startRow, endRow int, value any, fallback func(int) any) func(int) any {
		return func(row int) any {
			if row >= startRow && row < endRow {
				return value
			}
			return fallback(row)
		}
	}
	overrideOutlier := func(value any, fallback func(int) any) func(int) any {
		return overrideRange(outlierRow, outlierRow+1, value, fallback)
	}
	return []columnGenerator{
		{"text", flatten.String, generateString},
		{"empty first", flatten.String, overrideRange(0, 1, "", generateString)},
		{"empty first half", flatten.String, overrideRange(0, rowCount/2, "", generateString)},
		{"empty once", flatten.String, overrideOutlier("", generateString)},
		{"empty second half", flatten.String, overrideRange(rowCount/2, rowCount, "", generateString)},
		{"empty only", flatten.String, newConstant("")},
		{"empty in dictionary", flatten.String, overrideOutlier("", newConstant("x"))},
		{"empty binary", flatten.String, overrideOutlier(bson.Binary{}, newConstant(nil))},
		{"null first half", flatten.String, overrideRange(0, rowCount/2, nil, generateString)},
		{"null second half", flatten.String, overrideRange(rowCount/2, rowCount, nil, generateString)},
		{"null only", flatten.String, newConstant(nil)},
		{"long min", flatten.String, overrideOutlier(strings.Repeat("a", 5000), generateString)},
		{"long max", flatten.String, overrideOutlier(strings.Repeat("z", 5000), generateString)},
		{"last rune", flatten.String, overrideOutlier(strings.Repeat("\U0010FFFF", 20), generateString)},
		{"wide runes", flatten.String, overrideOutlier("z"+strings.Repeat("\uD7FF", 20), generateString)},
		{"real", flatten.Real, generateDouble},
		{"nan first", flatten.Real, overrideRange(0, 1, math.NaN(), generateDouble)},
		{"nan first half", flatten.Real, overrideRange(0, rowCount/2, math.NaN(), generateDouble)},
		{"nan only", flatten.Real, newConstant(math.NaN())},
		{"infinities", flatten.Real, overrideRange(0, 1, math.Inf(-1), overrideOutlier(math.Inf(1), generateDouble))},
		{"infinity only", flatten.Real, newConstant(math.Inf(1))},
		{"minus infinity only", flatten.Real, newConstant(math.Inf(-1))},
		{"zeros", flatten.Real, overrideOutlier(math.Copysign(0, -1), newConstant(0.0))},
		{"real null first half", flatten.Real, overrideRange(0, rowCount/2, nil, generateDouble)},
		{"int", flatten.Int, overrideOutlier(int32(math.MinInt32), func(int) any { return random.Int32() })},
		{"long", flatten.Long, overrideRange(0, rowCount/2, nil, func(int) any { return int64(random.Uint64()) })},
		{"time", flatten.Timestamp, overrideOutlier(bson.DateTime(-9e15), func(row int) any {
			return bson.DateTime(row)
		})},
		{"bool", flatten.Bool, overrideOutlier(false, newConstant(true))},
		{"bool null first half", flatten.Bool, overrideRange(0, rowCount/2, nil, newConstant(true))},
		{"decimal", flatten.Decimal, func(int) any {
			return oracle.MustParseDecimal(fmt.Sprint(int64(random.Uint64()), "E-", random.IntN(19)))
		}},
		{"negative decimal", flatten.Decimal, overrideRange(0, rowCount/2, nil, func(row int) any {
			return oracle.MustParseDecimal(fmt.Sprint(-1-row, ".5"))
		})},
		{"zero decimal", flatten.Decimal, overrideOutlier(
			oracle.MustParseDecimal("-1"), newConstant(oracle.MustParseDecimal("0")),
		)},
		{"dynamic", flatten.Dynamic, overrideOutlier(nil, newConstant(bson.A{}))},
	}
}

// encodePlain returns value in Parquet's plain encoding, which Iceberg also uses for bounds.
func encodePlain(value *flatten.Value) []byte {
	switch value.Kind {
	case flatten.Bool:
		return []byte{byte(value.Number)}
	case flatten.Int:
		return binary.LittleEndian.AppendUint32(nil, uint32(value.Number))
	case flatten.Decimal:
		return value.AppendUnscaled(nil)
	case flatten.String:
		return value.AppendText([]byte{})
	case flatten.Dynamic:
		encoded, _ := value.AppendJSON(nil)
		return encoded
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(value.Number))
}

// isLessOrEqual reports whether a <= b. It returns false if either is NaN.
func isLessOrEqual(kind flatten.Kind, a, b []byte) bool {
	littleEndian := binary.LittleEndian
	switch kind {
	case flatten.Int:
		return int32(littleEndian.Uint32(a)) <= int32(littleEndian.Uint32(b))
	case flatten.Long, flatten.Timestamp:
		return int64(littleEndian.Uint64(a)) <= int64(littleEndian.Uint64(b))
	case flatten.Real:
		return math.Float64frombits(littleEndian.Uint64(a)) <= math.Float64frombits(littleEndian.Uint64(b))
	case flatten.Decimal:
		parseSigned := func(encoded []byte) *big.Int {
			unsigned := new(big.Int).SetBytes(encoded)
			return unsigned.Sub(unsigned, new(big.Int).Lsh(big.NewInt(int64(encoded[0]>>7)), uint(8*len(encoded))))
		}
		return parseSigned(a).Cmp(parseSigned(b)) <= 0
	}
	return bytes.Compare(a, b) <= 0
}

// checkBounds checks values against each bound that is not nil. Parquet and Iceberg both exclude NaN from bounds.
func checkBounds(t *testing.T, description string, kind flatten.Kind, lowerBound, upperBound []byte, values [][]byte) {
	for _, value := range values {
		if value == nil || !isLessOrEqual(kind, value, value) {
			continue
		}
		if (lowerBound != nil && !isLessOrEqual(kind, lowerBound, value)) ||
			(upperBound != nil && !isLessOrEqual(kind, value, upperBound)) {
			t.Errorf("%s: %.40q is not between %.40q and %.40q", description, value, lowerBound, upperBound)
			return
		}
	}
}

// writeExtent commits one extent, and returns each column's values.
func writeExtent(t *testing.T, directory string, columns []columnGenerator, rowCount int) [][][]byte {
	store, err := warehouse.Create(directory)
	require.NoError(t, err)
	defer store.Close()
	table, err := store.LoadOrCreateTable(t.Context(), warehouse.TableName{Schema: "a", Table: "b"})
	require.NoError(t, err)
	tableSchema, err := table.Schema()
	require.NoError(t, err)
	for _, column := range columns {
		tableSchema.TrackField(column.name, len(columns)).Type = column.kind
	}
	commit, err := table.BeginAppend(tableSchema)
	require.NoError(t, err)

	values := make([][][]byte, len(columns))
	shape := flatten.Shape{Settings: flatten.Defaults}
	shape.Arrays = flatten.ArraysJSON
	_, err = commit.AddExtent(func(writer *extent.Writer) error {
		var flattener flatten.Flattener[struct{}]
		for row := range rowCount {
			doc := make(bson.D, len(columns))
			for i, column := range columns {
				doc[i] = bson.E{Key: column.name, Value: column.generate(row)}
			}
			insert := &change.Change{LSN: fmt.Appendf(nil, "%08d", row), Doc: oracle.EncodeValue(doc).Data}
			require.NoError(t, flattener.Flatten(shape, insert, func(cells []flatten.Cell[struct{}]) error {
				for i := range cells {
					values[i] = append(values[i], nil)
					if cells[i].Kind != flatten.Null {
						values[i][row] = encodePlain(&cells[i].Value)
						if err := writer.SetValue(i, &cells[i].Value); err != nil {
							return err
						}
					}
				}
				return nil
			}))
			require.NoError(t, writer.EndRow("a.b", insert))
		}
		return nil
	})
	require.NoError(t, err)
	_, err = commit.Finish(t.Context(), tableSchema, nil)
	require.NoError(t, err)
	return values
}

// rewriteExtent replaces the table's only extent with a copy that lacks omittedRows.
func rewriteExtent(t *testing.T, directory string, omittedRows extent.RowSet) {
	store, err := warehouse.Create(directory)
	require.NoError(t, err)
	defer store.Close()
	head := store.NewHead(t.Context(), warehouse.TableName{Schema: "a", Table: "b"})
	version, err := head.GetVersion(false)
	require.NoError(t, err)
	commit, err := version.BeginRewrite(version.LiveExtents, false)
	require.NoError(t, err)
	_, err = commit.AddExtent(func(writer *extent.Writer) error {
		return version.ReadExtent(version.LiveExtents[0], func(reader *extent.Reader) error {
			return writer.CopyRows(t.Context(), reader, omittedRows)
		})
	})
	require.NoError(t, err)
	require.NoError(t, head.CommitRewrite(t.Context(), commit, nil))
}

// readSingleDataFile reads the manifest, as a query engine would.
func readSingleDataFile(t *testing.T, directory string) iceberg.DataFile {
	db, err := sql.Open("sqlite", filepath.Join(directory, "catalog.db"))
	require.NoError(t, err)
	defer db.Close()
	catalog, err := sqlcatalog.NewCatalog(t.Context(), "kyma", db, sqlcatalog.SQLite, nil)
	require.NoError(t, err)
	table, err := catalog.LoadTable(t.Context(), []string{"a", "b" + warehouse.HistorySuffix})
	require.NoError(t, err)
	tasks, err := table.Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	require.Len(t, tasks, 1)
	return tasks[0].File
}

// readColumnChunk returns a column's values, and the number of its pages.
func readColumnChunk(t *testing.T, chunk parquet.ColumnChunk) (values [][]byte, pageCount int) {
	pages := chunk.Pages()
	defer pages.Close()
	for ; ; pageCount++ {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return values, pageCount
		}
		require.NoError(t, err)
		buffer := make([]parquet.Value, page.NumValues())
		n, _ := page.Values().ReadValues(buffer)
		for _, value := range buffer[:n] {
			values = append(values, nil)
			if !value.IsNull() {
				values[len(values)-1] = value.AppendBytes([]byte{})
			}
		}
	}
}

func TestMinMaxStatisticsBoundAllValues(t *testing.T) {
	t.Parallel()
	rowCounts := []int{1, 2, 1024, 3000}
	if !testing.Short() {
		rowCounts = append(rowCounts, 70_000)
	}
	for seed, rowCount := range rowCounts {
		t.Run(fmt.Sprint(rowCount, " rows"), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			directory := t.TempDir()
			columns := newEdgeCaseColumns(random, rowCount)
			writtenValues := writeExtent(t, directory, columns, rowCount)
			checkExtent(t, directory, columns, writtenValues)

			var omittedRows extent.RowSet
			retainedValues := make([][][]byte, len(columns))
			for row := range rowCount {
				if row > 0 && (random.IntN(8) == 0 || row/1024 == 1) {
					omittedRows.Add(int64(row))
					continue
				}
				for i := range retainedValues {
					retainedValues[i] = append(retainedValues[i], writtenValues[i][row])
				}
			}
			rewriteExtent(t, directory, omittedRows)
			checkExtent(t, directory, columns, retainedValues)
		})
	}
}

// checkExtent compares the values and the statistics of the table's only extent with writtenValues.
func checkExtent(t *testing.T, directory string, columns []columnGenerator, writtenValues [][][]byte) {
	dataFile := readSingleDataFile(t, directory)
	isLarge := len(writtenValues[0]) > 50_000
	path, err := objectstore.ParseLocalPath(dataFile.FilePath())
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.EqualValues(t, len(content), dataFile.FileSizeBytes())
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	assert.True(t, len(file.RowGroups()) > 1 || len(writtenValues[0]) < 70_000,
		"an extent of 70,000 rows must have several row groups")
	countNulls := func(values [][]byte) int64 {
		return int64(len(slices.DeleteFunc(slices.Clone(values), func(value []byte) bool { return value != nil })))
	}

	for i, column := range columns {
		columnIndex := len(extent.SystemColumns) + i
		hasBounds := column.name == "text" || column.name == "real" || column.name == "decimal"
		var actual [][]byte
		for rowGroupIndex, rowGroup := range file.RowGroups() {
			values, pageCount := readColumnChunk(t, rowGroup.ColumnChunks()[columnIndex])
			statistics := file.Metadata().RowGroups[rowGroupIndex].Columns[columnIndex].MetaData.Statistics
			actual = append(actual, values...)
			if column.kind != flatten.Dynamic {
				assert.Equal(t, countNulls(values), statistics.NullCount, column.name)
			}
			checkBounds(t, "Parquet, "+column.name, column.kind, statistics.MinValue, statistics.MaxValue, values)
			if hasBounds {
				assert.NotEmpty(t, statistics.MaxValue, column.name)
				assert.True(t, pageCount > 2 || !isLarge || rowGroupIndex > 0,
					"%s has %d pages", column.name, pageCount)
			}
		}
		assert.True(t, slices.EqualFunc(writtenValues[i], actual, func(a, b []byte) bool {
			return bytes.Equal(a, b) && (a == nil) == (b == nil)
		}), "column %s differs from the written values", column.name)
		fieldID := file.Root().Columns()[columnIndex].ID()
		if nullCount, ok := dataFile.NullValueCounts()[fieldID]; ok {
			assert.Equal(t, countNulls(actual), nullCount, column.name)
		}
		if nanCount, ok := dataFile.NaNValueCounts()[fieldID]; ok && strings.HasPrefix(column.name, "nan only") {
			assert.EqualValues(t, len(actual), nanCount)
		}
		checkBounds(t, "Iceberg, "+column.name, column.kind,
			dataFile.LowerBoundValues()[fieldID], dataFile.UpperBoundValues()[fieldID], actual)
		if hasBounds {
			assert.NotEmpty(t, dataFile.UpperBoundValues()[fieldID], column.name)
		}
	}
}
