package extent

import (
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
)

const (
	createdBy    = "kyma-connect"
	parquetMagic = "PAR1"
	// A row group is buffered in memory, compressed, until it is closed. It is also the minimum that a duplicate check
	// reads, and a query engine's unit of parallelism.
	maxRowGroupRows  = 1 << 17
	maxRowGroupBytes = 8 << 20
	// maxPageBytes keeps most pages within one 64 KiB zstd block, for which the zstd encoder allocates no 8 MiB history
	// buffer. Each column buffers a page and a dictionary, so totalPageBytes reduces the page size of a wide table.
	maxPageBytes   = 60 << 10
	minPageBytes   = 8 << 10
	totalPageBytes = 4 << 20
)

var writerProperties = parquet.NewWriterProperties(
	parquet.WithCreatedBy(createdBy), parquet.WithCompression(compress.Codecs.Zstd))

// fileBuffers is pooled, because growing new buffers takes longer than encoding a small file.
type fileBuffers struct {
	// encoders has an entry for each leaf.
	encoders   []leafEncoder
	compressor pageCompressor
}

var fileBufferPool = sync.Pool{New: func() any { return new(fileBuffers) }}

// offsetWriter counts the bytes that it writes.
type offsetWriter struct {
	writer io.Writer
	offset int64
}

func (w *offsetWriter) Write(content []byte) (int, error) {
	n, err := w.writer.Write(content)
	w.offset += int64(n)
	return n, err
}

func (w *offsetWriter) Tell() int64 { return w.offset }

// fileEncoder writes one Parquet file. The caller appends the rows of a row group to its encoders.
type fileEncoder struct {
	*fileBuffers
	// nodes has an entry for each top-level column.
	nodes  []*Node
	leaves []leafColumn
	output offsetWriter
	// buildSchema returns the schema that has the leaves.
	buildSchema func() (*pqschema.GroupNode, error)
	// footer is nil until the first write to output.
	footer        *metadata.FileMetaDataBuilder
	rowGroupCount int
}

// openExtent starts a file that has the system columns followed by columns.
func (e *fileEncoder) openExtent(output io.Writer, columns []Column) {
	columns = slices.Concat(SystemColumns[:], columns)
	for i := range columns {
		column := &columns[i]
		e.nodes = append(e.nodes, e.addNode(nil, column, 0, column.ID, column.Name))
	}
	e.buildSchema = func() (*pqschema.GroupNode, error) {
		return buildGroupNode("table", parquet.Repetitions.Required, -1, columns...)
	}
	e.openFile(output)
}

// openFile creates an encoder for each of e.leaves.
func (e *fileEncoder) openFile(output io.Writer) {
	e.output.writer = output
	e.fileBuffers = fileBufferPool.Get().(*fileBuffers)
	e.compressor.pageBytes = min(max(totalPageBytes/len(e.leaves), minPageBytes), maxPageBytes)
	e.encoders = slices.Grow(e.encoders[:0], len(e.leaves))[:len(e.leaves)]
	for i, leaf := range e.leaves {
		e.encoders[i].reset(leaf, &e.compressor)
		leaf.node.encoder = &e.encoders[i]
	}
}

func (e *fileEncoder) writeHeaderOnce() error {
	if e.footer != nil {
		return nil
	}
	root, err := e.buildSchema()
	if err != nil {
		return err
	}
	e.footer = metadata.NewFileMetadataBuilder(pqschema.NewSchema(root), writerProperties, nil)
	_, err = io.WriteString(&e.output, parquetMagic)
	return err
}

// chunkWriteFunc writes the chunk of the leaf at leafIndex.
type chunkWriteFunc func(leafIndex int, chunk *metadata.ColumnChunkMetaDataBuilder) error

// writeRowGroup writes a row group of rowCount rows, by calling writeChunk for each leaf.
func (e *fileEncoder) writeRowGroup(rowCount int64, writeChunk chunkWriteFunc) error {
	if err := e.writeHeaderOnce(); err != nil {
		return err
	}
	rowGroup := e.footer.AppendRowGroup()
	for i := range e.leaves {
		if err := writeChunk(i, rowGroup.NextColumnChunk()); err != nil {
			return err
		}
	}
	e.compressor.bufferedBytes = 0
	rowGroup.SetNumRows(int(rowCount))
	e.rowGroupCount++
	return rowGroup.Finish(0, int16(e.rowGroupCount-1))
}

// flushRowGroup writes the rowCount rows that the encoders hold.
func (e *fileEncoder) flushRowGroup(rowCount int64) error {
	return e.writeRowGroup(rowCount, func(leafIndex int, chunk *metadata.ColumnChunkMetaDataBuilder) error {
		return e.encoders[leafIndex].writeChunk(&e.output, chunk, rowCount)
	})
}

// closeFile writes the footer, and returns it and the size of the file.
func (e *fileEncoder) closeFile() (*metadata.FileMetaData, int64, error) {
	if err := e.writeHeaderOnce(); err != nil {
		return nil, 0, err
	}
	footer, err := e.footer.Finish()
	if err != nil {
		return nil, 0, err
	}
	for _, rowGroup := range footer.RowGroups { // The builder does not know the offset of a spliced chunk.
		rowGroup.FileOffset = new(rowGroup.Columns[0].FileOffset)
	}
	footerSize, err := footer.WriteTo(&e.output, nil)
	if err == nil {
		_, err = e.output.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(footerSize)), parquetMagic...))
	}
	e.compressor.pageWriter = nil // It references the file.
	fileBufferPool.Put(e.fileBuffers)
	e.fileBuffers = nil
	return footer, e.output.offset, err
}

// FindUnboundedColumns returns the names of the columns that have values but no min/max statistics in a row group,
// which a long string causes. iceberg-go would use the other row groups' bounds for the entire file, and query engines
// would then skip matching rows.
func FindUnboundedColumns(footer *metadata.FileMetaData) (names []string) {
	if len(footer.RowGroups) < 2 {
		return nil
	}
	for i := range footer.Schema.NumColumns() {
		for _, rowGroup := range footer.RowGroups {
			chunk := rowGroup.Columns[i].MetaData
			statistics := chunk.Statistics
			if footer.Schema.Column(i).PhysicalType() == parquet.Types.ByteArray && statistics != nil &&
				statistics.GetNullCount() < chunk.NumValues &&
				(statistics.MinValue == nil || statistics.MaxValue == nil) {
				names = append(names, footer.Schema.Column(i).Name())
				break
			}
		}
	}
	return names
}
