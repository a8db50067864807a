package extent

import (
	"bytes"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// maxChunkRows is the number of entries that are decoded at once, for which each pageReader has buffers.
const maxChunkRows = 256

// An extent of up to maxPreloadBytes is loaded with one read, because each read from an object store is a request.
const maxPreloadBytes = 1 << 20

// Reader reads an extent. It buffers one column chunk for each column that is being read.
type Reader struct {
	input      io.ReaderAt
	size       int64
	fileReader *file.Reader
	// indexByFieldID maps an Iceberg field ID to the index of its column in the file.
	indexByFieldID map[int]int
}

// RowGroupInfo describes a row group. An empty bound is unknown.
type RowGroupInfo struct {
	RowCount       int64
	MinLSN, MaxLSN string
}

// NewReader reads the footer of input. The caller closes input after the last use of the Reader.
func NewReader(input io.ReaderAt, size int64) (*Reader, error) {
	if size <= maxPreloadBytes {
		content := make([]byte, size)
		if n, err := input.ReadAt(content, 0); n < len(content) {
			return nil, err
		}
		input = bytes.NewReader(content)
	}
	fileReader, err := file.NewParquetReader(io.NewSectionReader(input, 0, size),
		file.WithReadProps(newReaderProperties()))
	if err != nil {
		return nil, err
	}
	reader := &Reader{input: input, size: size, fileReader: fileReader, indexByFieldID: map[int]int{}}
	columns := fileReader.MetaData().Schema
	for i := range columns.NumColumns() {
		reader.indexByFieldID[int(columns.Column(i).SchemaNode().FieldID())] = i
	}
	for _, column := range SystemColumns {
		if _, ok := reader.indexByFieldID[column.ID]; !ok {
			return nil, fmt.Errorf("the extent has no column with the Iceberg field id of %s", column.Name)
		}
	}
	return reader, nil
}

func newReaderProperties() *parquet.ReaderProperties {
	properties := parquet.NewReaderProperties(pageAllocator{memory.NewGoAllocator()})
	// A value is never split across pages, so a page can exceed the default limits.
	properties.MaxCompressedPageSize = math.MaxInt32
	properties.MaxUncompressedPageSize = math.MaxInt32
	return properties
}

func (r *Reader) findColumn(fieldID int) (columnIndex int, ok bool) {
	columnIndex, ok = r.indexByFieldID[fieldID]
	return columnIndex, ok
}

// ListRowGroups returns the row count and the LSN bounds of each row group.
func (r *Reader) ListRowGroups() []RowGroupInfo {
	rowGroups := make([]RowGroupInfo, r.fileReader.NumRowGroups())
	for i, rowGroup := range r.fileReader.MetaData().RowGroups {
		rowGroups[i].RowCount = rowGroup.NumRows
		if statistics := rowGroup.Columns[r.indexByFieldID[LSNFieldID]].MetaData.Statistics; statistics != nil {
			rowGroups[i].MinLSN, rowGroups[i].MaxLSN = string(statistics.MinValue), string(statistics.MaxValue)
		}
	}
	return rowGroups
}

// UncompressedSize returns the total uncompressed size of the extent's pages.
func (r *Reader) UncompressedSize() (byteCount int64) {
	for _, rowGroup := range r.fileReader.MetaData().RowGroups {
		for _, column := range rowGroup.Columns {
			byteCount += column.MetaData.TotalUncompressedSize
		}
	}
	return byteCount
}

// readBatchFunc reads from a column chunk. The values are valid until the next call.
type readBatchFunc[T any] func(size int64, values []T, definitionLevels, repetitionLevels []int16) (int64, int, error)

// pageReader reads a column chunk, at most one page per call.
type pageReader[T any] struct {
	readBatch                          readBatchFunc[T]
	isRequired                         bool
	values                             [maxChunkRows]T
	definitionLevels, repetitionLevels [maxChunkRows]int16
}

func newPageReader[T any](column file.ColumnChunkReader, readBatch readBatchFunc[T]) *pageReader[T] {
	return &pageReader[T]{readBatch: readBatch, isRequired: column.Descriptor().MaxDefinitionLevel() == 0}
}

// readChunk returns up to maxChunkRows definition levels, and their non-null values. p.repetitionLevels has as many
// repetition levels, which are 0 unless the column is nested.
func (p *pageReader[T]) readChunk() ([]T, []int16, error) {
	levelCount, valueCount, err := p.readBatch(maxChunkRows, p.values[:], p.definitionLevels[:], p.repetitionLevels[:])
	if err == nil && levelCount == 0 {
		err = io.ErrUnexpectedEOF
	}
	for i := 0; p.isRequired && i < int(levelCount); i++ {
		p.definitionLevels[i] = 1
	}
	return p.values[:valueCount], p.definitionLevels[:levelCount], err
}
