package extent

import (
	"cmp"

	"github.com/apache/arrow-go/v18/parquet/file"
)

// ScanWithObservedTimes calls visitRow with each row, its index, and its ObservedAtColumn in Unix milliseconds. That
// column has fieldID. The time is 0 if it is NULL, or if the extent lacks the column.
func (r *Reader) ScanWithObservedTimes(fieldID int, visitRow func(row *Row, rowIndex, observedMillis int64)) error {
	var rowIndex int64
	for rowGroupIndex := range r.fileReader.NumRowGroups() {
		err := r.scanRowGroupWithTimes(rowGroupIndex, fieldID, func(row *Row, observedMillis int64) {
			visitRow(row, rowIndex, observedMillis)
			rowIndex++
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) scanRowGroupWithTimes(rowGroupIndex, fieldID int, visitRow func(row *Row, timeMillis int64)) error {
	columnIndex, hasColumn := r.indexByFieldID[fieldID]
	if !hasColumn {
		return r.ScanRowGroup(rowGroupIndex, func(row *Row) { visitRow(row, 0) })
	}
	chunkReader, err := r.fileReader.RowGroup(rowGroupIndex).Column(columnIndex)
	if err != nil {
		return err
	}
	defer chunkReader.Close()
	reader, ok := chunkReader.(*file.Int64ColumnChunkReader)
	if !ok {
		return errUnexpectedColumnType
	}
	cursor := columnCursor[int64]{pageReader: newPageReader(reader, reader.ReadBatch)}
	err = r.ScanRowGroup(rowGroupIndex, func(row *Row) { visitRow(row, cursor.readValue()/1000) })
	return cmp.Or(err, cursor.err)
}
