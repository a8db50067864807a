package extent_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// The run lengths range from one row to more than a row group, and there are enough distinct LSNs to make the encoder
// fall back from dictionary to plain encoding.
func TestRepeatedSystemValuesRoundTrip(t *testing.T) {
	t.Parallel()
	for seed, maxRunLength := range []int{3, 1500, 5000, 5000, 20_000, 200_000} {
		t.Run(fmt.Sprint("seed ", seed, " with runs up to ", maxRunLength), func(t *testing.T) {
			t.Parallel()
			checkRepeatedValues(t, rand.New(rand.NewPCG(uint64(seed), 1)), maxRunLength)
		})
	}
}

func checkRepeatedValues(t *testing.T, random *rand.Rand, maxRunLength int) {
	var file bytes.Buffer
	var writtenValues [4][][]byte
	writer := extent.NewWriter(&file, nil)
	for rowCount := 0; rowCount < min(150_000, 2000*maxRunLength); {
		namespace := fmt.Sprint("shop.c", random.IntN(3))
		row := change.Change{Op: change.Op(random.IntN(4)), LSN: fmt.Appendf(nil, "%0400d", random.IntN(200))}
		var keyType []byte
		if row.Op != change.Truncate {
			row.Key = change.Key{Type: []string{"string", "number"}[random.IntN(2)], Text: []byte("1")}
			keyType = []byte(row.Key.Type)
		}
		for range 1 + random.IntN(maxRunLength) {
			require.NoError(t, writer.EndRow(namespace, &row))
			for i, value := range [][]byte{keyType, []byte(namespace), []byte(row.Op.String()), row.LSN} {
				writtenValues[i] = append(writtenValues[i], value)
			}
			rowCount++
		}
	}
	_, size, err := writer.Close()
	require.NoError(t, err)
	parquetFile, err := parquet.OpenFile(bytes.NewReader(file.Bytes()), size)
	require.NoError(t, err)
	for i, expected := range writtenValues {
		var actual [][]byte
		for rowGroupIndex, rowGroup := range parquetFile.RowGroups() {
			values, _ := readColumnChunk(t, rowGroup.ColumnChunks()[1+i])
			actual = append(actual, values...)
			statistics := parquetFile.Metadata().RowGroups[rowGroupIndex].Columns[1+i].MetaData.Statistics
			valueCount := len(values)
			values = slices.DeleteFunc(values, func(value []byte) bool { return value == nil })
			require.EqualValues(t, valueCount-len(values), statistics.NullCount)
			if len(values) > 0 {
				require.Equal(t, slices.MinFunc(values, bytes.Compare), statistics.MinValue)
				require.Equal(t, slices.MaxFunc(values, bytes.Compare), statistics.MaxValue)
			}
		}
		require.True(t, slices.EqualFunc(expected, actual, bytes.Equal),
			"column %s differs from the written values", extent.SystemColumns[1+i].Name)
	}
}
