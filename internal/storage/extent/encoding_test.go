package extent_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// requireRoundTrip writes one column, reads it with another Parquet library, and returns its first chunk's metadata.
func requireRoundTrip(t *testing.T, column columnGenerator, rowCount int) format.ColumnMetaData {
	t.Helper()
	var content bytes.Buffer
	writer := extent.NewWriter(&content, []extent.Column{{ID: 100, Name: "c", Kind: column.kind}})
	expected := make([][]byte, rowCount)
	for row := range expected {
		if generated := column.generate(row); generated != nil {
			encoded := oracle.EncodeValue(generated)
			value := flatten.Defaults.NewValue(rawbson.Value{Type: rawbson.Type(encoded.Type), Data: encoded.Data})
			expected[row] = encodePlain(&value)
			require.NoError(t, writer.SetValue(0, &value))
		}
		require.NoError(t, writer.EndRow("a.b", &change.Change{LSN: []byte("82")}))
	}
	_, size, err := writer.Close()
	require.NoError(t, err)
	file, err := parquet.OpenFile(bytes.NewReader(content.Bytes()), size)
	require.NoError(t, err)
	var actual [][]byte
	for i, rowGroup := range file.RowGroups() {
		values, _ := readColumnChunk(t, rowGroup.ColumnChunks()[len(extent.SystemColumns)])
		statistics := file.Metadata().RowGroups[i].Columns[len(extent.SystemColumns)].MetaData.Statistics
		checkBounds(t, column.name, column.kind, statistics.MinValue, statistics.MaxValue, values)
		actual = append(actual, values...)
	}
	isEqual := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	require.True(t, slices.EqualFunc(expected, actual, isEqual), "column %s differs from its values", column.name)
	return file.Metadata().RowGroups[0].Columns[len(extent.SystemColumns)].MetaData
}

func TestFirstPageDecidesEncodingAndCodec(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	const rowCount = 30_000
	for _, testCase := range []struct {
		column            columnGenerator
		expectedEncodings []format.Encoding
		expectedCodec     format.CompressionCodec
	}{
		{
			columnGenerator{"few values", flatten.String, func(row int) any { return fmt.Sprint("v", row%7) }},
			[]format.Encoding{format.RLEDictionary}, format.Zstd,
		},
		{
			columnGenerator{"unique values", flatten.String, func(row int) any { return fmt.Sprint("v", row) }},
			[]format.Encoding{format.Plain}, format.Zstd,
		},
		{
			columnGenerator{"overflow", flatten.String, func(row int) any { return fmt.Sprintf("%020d", row/4) }},
			[]format.Encoding{format.Plain, format.RLEDictionary}, format.Zstd,
		},
		{
			columnGenerator{"random values", flatten.Long, func(int) any { return int64(random.Uint64()) }},
			[]format.Encoding{format.Plain}, format.Uncompressed,
		},
	} {
		chunk := requireRoundTrip(t, testCase.column, rowCount)
		var encodings []format.Encoding
		for _, pageStatistics := range chunk.EncodingStats {
			if pageStatistics.PageType == format.DataPage {
				encodings = append(encodings, pageStatistics.Encoding)
			}
		}
		assert.ElementsMatch(t, testCase.expectedEncodings, encodings, testCase.column.name)
		assert.Equal(t, testCase.expectedCodec, chunk.Codec, testCase.column.name)
	}
}

// Each column is a sequence of runs that differ in their length, their share of nulls, and the number and the size of
// their values, so pages and dictionaries end in every state of the encoder.
func TestRandomRunsRoundTrip(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var runEnd, nullPercent, valueCount, paddingBytes int
		generate := func(row int) any {
			if row == runEnd {
				paddingBytes = []int{0, 0, 0, 30, 50_000}[random.IntN(5)]
				runEnd += 1 + random.IntN(1+30_000/(1+paddingBytes/5))
				nullPercent = []int{0, 0, 50, 100}[random.IntN(4)]
				valueCount = []int{1, 2, 300, 1 << 30}[random.IntN(4)]
			}
			if random.IntN(100) < nullPercent {
				return nil
			}
			return fmt.Sprint(random.IntN(valueCount), strings.Repeat(" ", paddingBytes))
		}
		requireRoundTrip(t, columnGenerator{fmt.Sprint("seed ", seed), flatten.String, generate}, 40_000)
	}
}
