package extent_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

func TestCopyRowsDropsOnlyReservedOrIgnoredColumns(t *testing.T) {
	for _, test := range []struct {
		fieldID                        int
		ignoresUnknownColumns, isError bool
	}{
		{fieldID: 100, isError: true},
		{fieldID: 100, ignoresUnknownColumns: true},
		{fieldID: iceberg.RowIDFieldID},
		{fieldID: iceberg.LastUpdatedSequenceNumberFieldID},
	} {
		var content bytes.Buffer
		columns := []extent.Column{{ID: test.fieldID, Name: "n", Kind: flatten.Long}}
		sourceWriter := extent.NewWriter(&content, columns)
		require.NoError(t, sourceWriter.EndRow("shop.orders", &change.Change{LSN: []byte("82")}))
		_, size, err := sourceWriter.Close()
		require.NoError(t, err)
		reader, err := extent.NewReader(bytes.NewReader(content.Bytes()), size)
		require.NoError(t, err)

		copyWriter := extent.NewWriter(io.Discard, nil)
		copyWriter.IgnoresUnknownColumns = test.ignoresUnknownColumns
		err = copyWriter.CopyRows(t.Context(), reader, nil)
		if test.isError {
			require.ErrorContains(t, err, "1 columns that kyma-connect did not create")
			continue
		}
		require.NoError(t, err)
		footer, _, err := copyWriter.Close()
		require.NoError(t, err)
		assert.EqualValues(t, 1, footer.NumRows)
	}
}

var itemMembers = []extent.Column{
	{ID: 104, Name: "sku", Kind: flatten.String}, {ID: 105, Name: "qty", Kind: flatten.Int},
}

// listCopyColumns returns the columns of a source or, if isEvolved is true, those of a later schema.
func listCopyColumns(isEvolved bool) []extent.Column {
	columns := []extent.Column{
		{ID: 100, Name: "number", Kind: flatten.Int},
		{ID: 101, Name: "text", Kind: flatten.String},
		{ID: 102, Name: "items", Kind: flatten.Struct, ElementIDs: []int{103}, Members: itemMembers[:1]},
	}
	if isEvolved {
		columns[0].Kind = flatten.Long
		columns[2].Members = itemMembers
		columns = append(columns, extent.Column{ID: 106, Name: "new", Kind: flatten.Bool})
	}
	return columns
}

func writeCopySource(t *testing.T, random *rand.Rand, rowCount int) []byte {
	var content bytes.Buffer
	writer := extent.NewWriter(&content, listCopyColumns(false))
	for range rowCount {
		text := fmt.Append(nil, random.Int())
		writer.WriteCell(writer.GetNode(0), 0, &extent.Cell{Kind: flatten.Int, Number: random.Int64N(1000)})
		writer.WriteCell(writer.GetNode(1), 0, &extent.Cell{Kind: flatten.String, Bytes: text})
		if random.IntN(2) == 0 {
			sku := writer.BeginList(2).Element.Members[0]
			writer.WriteCell(sku, 0, &extent.Cell{Kind: flatten.String, Bytes: text[:2]})
		}
		require.NoError(t, writer.EndRow("shop.orders", &change.Change{LSN: text, Key: change.Key{Text: text}}))
	}
	_, _, err := writer.Close()
	require.NoError(t, err)
	return content.Bytes()
}

func openExtent(t *testing.T, content []byte) *extent.Reader {
	reader, err := extent.NewReader(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	return reader
}

func readEncodedRows(t *testing.T, content []byte, omittedRows extent.RowSet) (rows []string) {
	codec := extent.NewRowCodec(listCopyColumns(true), nil)
	require.NoError(t, openExtent(t, content).ForEachRowGroup(omittedRows, func(rowGroup *extent.RowGroup) error {
		return codec.ForEachRow(rowGroup, func(row []byte) error {
			rows = append(rows, string(row))
			return nil
		})
	}))
	return rows
}

func TestCopyRowsSplicesOnlyLargeCompleteRowGroups(t *testing.T) {
	const largeRowCount = 33_000
	random := rand.New(rand.NewPCG(1, 2))
	var output bytes.Buffer
	writer := extent.NewWriter(&output, listCopyColumns(true))
	var expectedRows []string
	for i, rowCount := range []int{10, 20, largeRowCount, 30, largeRowCount, 40} {
		var omittedRows extent.RowSet
		if i == 4 {
			omittedRows.Add(7)
		}
		source := writeCopySource(t, random, rowCount)
		require.NoError(t, writer.CopyRows(t.Context(), openExtent(t, source), omittedRows))
		expectedRows = append(expectedRows, readEncodedRows(t, source, omittedRows)...)
	}
	footer, _, err := writer.Close()
	require.NoError(t, err)

	var rowCounts []int64
	for _, rowGroup := range footer.RowGroups {
		rowCounts = append(rowCounts, rowGroup.NumRows)
	}
	assert.Equal(t, []int64{30, largeRowCount, 30 + largeRowCount - 1 + 40}, rowCounts)
	assert.True(t, slices.Equal(expectedRows, readEncodedRows(t, output.Bytes(), nil)))
}

func TestCopyRowsRejectsCorruptRowGroupOfSplicedSize(t *testing.T) {
	source := writeCopySource(t, rand.New(rand.NewPCG(1, 2)), 33_000)
	clear(source[len(source)/4 : len(source)/2])

	err := extent.NewWriter(io.Discard, listCopyColumns(false)).CopyRows(t.Context(), openExtent(t, source), nil)

	require.ErrorContains(t, err, "column ")
}
