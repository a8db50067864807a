package extent

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// newPositionDeleteSchema returns a schema for one writer. arrow-go caches paths in its nodes without a lock.
func newPositionDeleteSchema() *pqschema.GroupNode {
	return pqschema.MustGroup(pqschema.NewGroupNode("table", parquet.Repetitions.Required, pqschema.FieldList{
		pqschema.MustPrimitive(pqschema.NewPrimitiveNodeLogical("file_path", parquet.Repetitions.Required,
			pqschema.StringLogicalType{}, parquet.Types.ByteArray, -1, iceberg.DeleteFilePathFieldID)),
		pqschema.NewInt64Node("pos", parquet.Repetitions.Required, iceberg.DeleteFilePosFieldID),
	}, -1))
}

var errInvalidPositionDeletes = errors.New("the position delete file has an unexpected column or position")

// WritePositionDeletes writes the Iceberg position delete file for rows of one data file, and returns its footer and
// size. rows must not be empty.
func WritePositionDeletes(output io.Writer, dataLocation string, rows RowSet) (*metadata.FileMetaData, int64, error) {
	return WriteAllPositionDeletes(output, map[string]RowSet{dataLocation: rows})
}

// WriteAllPositionDeletes is WritePositionDeletes for the rows of several data files, by location.
func WriteAllPositionDeletes(output io.Writer, deletedRows map[string]RowSet) (*metadata.FileMetaData, int64, error) {
	encoder := fileEncoder{
		leaves:      []leafColumn{{kind: flatten.String, node: &Node{}}, {kind: flatten.Long, node: &Node{}}},
		buildSchema: func() (*pqschema.GroupNode, error) { return newPositionDeleteSchema(), nil },
	}
	encoder.openFile(output)
	var rowCount int64
	for _, dataLocation := range slices.Sorted(maps.Keys(deletedRows)) {
		path := []byte(dataLocation)
		for position := range deletedRows[dataLocation].All() {
			encoder.encoders[0].appendBytes(0, path)
			encoder.encoders[1].appendNumber(0, position)
			rowCount++
		}
	}
	if err := encoder.flushRowGroup(rowCount); err != nil {
		return nil, 0, err
	}
	return encoder.closeFile()
}

// ReadPositionDeletes returns the positions in an Iceberg position delete file, by the location of their data file.
func ReadPositionDeletes(input parquet.ReaderAtSeeker) (map[string]RowSet, error) {
	fileReader, err := file.NewParquetReader(input)
	if err != nil {
		return nil, err
	}
	deletedRows := map[string]RowSet{}
	for i := range fileReader.NumRowGroups() {
		if err := readPositionGroup(fileReader.RowGroup(i), deletedRows); err != nil {
			return nil, err
		}
	}
	return deletedRows, nil
}

func readPositionGroup(rowGroup *file.RowGroupReader, deletedRows map[string]RowSet) error {
	pathChunk, pathErr := rowGroup.Column(0)
	positionChunk, positionErr := rowGroup.Column(1)
	if err := cmp.Or(pathErr, positionErr); err != nil {
		return err
	}
	defer pathChunk.Close()
	defer positionChunk.Close()
	pathReader, hasPaths := pathChunk.(*file.ByteArrayColumnChunkReader)
	positionReader, hasPositions := positionChunk.(*file.Int64ColumnChunkReader)
	if !hasPaths || !hasPositions {
		return errInvalidPositionDeletes
	}
	paths := columnCursor[parquet.ByteArray]{pageReader: newPageReader(pathReader, pathReader.ReadBatchInPage)}
	positions := columnCursor[int64]{pageReader: newPageReader(positionReader, positionReader.ReadBatch)}
	var location string
	var rows RowSet
	for range rowGroup.NumRows() {
		path, position := paths.readValue(), positions.readValue()
		if err := cmp.Or(paths.err, positions.err); err != nil {
			return err
		}
		if position < 0 || position > math.MaxUint32 || len(path) == 0 {
			return errInvalidPositionDeletes
		}
		if string(path) != location {
			deletedRows[location] = rows
			location = string(path)
			rows = deletedRows[location]
		}
		rows.Add(position)
	}
	deletedRows[location] = rows
	delete(deletedRows, "")
	return nil
}
