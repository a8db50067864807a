package extent

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
)

// Splicer writes a file that has one row group for each of a sequence of row groups of extents. Each column of a row
// group is either copied from the source or written value by value. A column that gets neither is null.
//
// A copied chunk is spliced if possible: its compressed pages and its statistics are reused without decoding them.
//
// A column index refers to the system columns followed by the columns given to NewSplicer.
type Splicer struct {
	fileEncoder
	// sourceIDs maps the field ID of each copied leaf of the current row group to that of its source.
	sourceIDs map[int]int
}

// NewSplicer starts a file that has the system columns followed by columns.
func NewSplicer(output io.Writer, columns []Column) (*Splicer, error) {
	s := &Splicer{sourceIDs: map[int]int{}}
	s.openExtent(output, columns)
	return s, s.writeHeaderOnce()
}

// CopyLeaf makes the leaf that has fieldID a copy of the source's leaf that has sourceFieldID, if that exists. The two
// must have the same lists and structs as ancestors, and the same type or the types long and int. The other leaves of
// the column are null in each struct, unless they are copied too.
func (s *Splicer) CopyLeaf(fieldID, sourceFieldID int) { s.sourceIDs[fieldID] = sourceFieldID }

// BeginValue returns the node of a column, to which the caller must write the value of the row at rowIndex, with
// repetition level 0. It returns nil if that row or a later one has a value.
func (s *Splicer) BeginValue(columnIndex int, rowIndex int64) *Node {
	node := s.nodes[columnIndex]
	if s.encoders[node.firstLeaf].rowCount > rowIndex {
		return nil
	}
	s.padRows(node, rowIndex)
	return node
}

// WriteRowGroup writes a row group with the rows of source, from the leaves and the values that were given since the
// last call.
func (s *Splicer) WriteRowGroup(ctx context.Context, source *RowGroup) error {
	defer clear(s.sourceIDs)
	return s.spliceRowGroup(ctx, source, func(fieldID int) (sourceIndex int, ok bool) {
		if sourceID, isCopied := s.sourceIDs[fieldID]; isCopied {
			return source.reader.findColumn(sourceID)
		}
		return 0, false
	})
}

// spliceRowGroup writes a row group with the rows of source.
func (e *fileEncoder) spliceRowGroup(ctx context.Context, source *RowGroup, findSource sourceFinder) error {
	writeChunk := func(leafIndex int, chunk *metadata.ColumnChunkMetaDataBuilder) error {
		if err := e.writeChunk(source, findSource, leafIndex, chunk); err != nil {
			return fmt.Errorf("column %q: %w", e.leaves[leafIndex].path, err)
		}
		return ctx.Err()
	}
	return e.writeRowGroup(source.selection.selectedCount, writeChunk)
}

func (e *fileEncoder) writeChunk(
	source *RowGroup, findSource sourceFinder, leafIndex int, chunk *metadata.ColumnChunkMetaDataBuilder,
) error {
	leaf := e.leaves[leafIndex]
	origin, sourceIndex := e.findOrigin(leaf, findSource)
	if origin == leaf.node && source.canSplice(sourceIndex, chunk.Descr()) {
		return e.spliceChunk(source, sourceIndex, chunk)
	}
	encoder := &e.encoders[leafIndex]
	if origin != nil {
		err := encoder.copyChunk(source.rowGroupReader, sourceIndex, leaf.node, origin, source.selection)
		if err != nil {
			return err
		}
	}
	return encoder.writeChunk(&e.output, chunk, source.selection.selectedCount)
}

// hasReusablePages is false if a row is omitted. It is also false for the file of another engine, which can have
// encodings and codecs that not every reader supports.
func (g *RowGroup) hasReusablePages() bool {
	return g.reader.fileReader.MetaData().GetCreatedBy() == createdBy &&
		g.selection.selectedCount == g.selection.rowCount
}

// canSplice reports whether the pages of a leaf are valid, unchanged, as a chunk of the column target.
func (g *RowGroup) canSplice(leafIndex int, target *pqschema.Column) bool {
	column := g.reader.fileReader.MetaData().Schema.Column(leafIndex)
	return g.hasReusablePages() && column.PhysicalType() == target.PhysicalType() &&
		column.MaxDefinitionLevel() == target.MaxDefinitionLevel() &&
		column.MaxRepetitionLevel() == target.MaxRepetitionLevel()
}

func (e *fileEncoder) spliceChunk(
	source *RowGroup, sourceIndex int, builder *metadata.ColumnChunkMetaDataBuilder,
) error {
	offset, length := source.getChunkRange(sourceIndex)
	shift := e.output.offset - offset
	spliced := *source.reader.fileReader.MetaData().RowGroups[source.index].Columns[sourceIndex].MetaData
	spliced.DataPageOffset += shift
	if spliced.IsSetDictionaryPageOffset() {
		spliced.DictionaryPageOffset = new(spliced.GetDictionaryPageOffset() + shift)
	}
	chunk := builder.Contents()
	spliced.PathInSchema = chunk.MetaData.PathInSchema
	*chunk.MetaData = spliced
	chunk.FileOffset = e.output.offset
	if content := source.input.getBytes(offset, length); content != nil {
		_, err := e.output.Write(content)
		return err
	}
	pages := io.NewSectionReader(source.reader.input, offset, length)
	copiedBytes, err := io.CopyBuffer(&e.output, pages, make([]byte, min(length+1, readBlockBytes)))
	if err == nil && copiedBytes < length {
		err = io.ErrUnexpectedEOF
	}
	return err
}

// Close writes the footer, and returns it and the size of the file.
func (s *Splicer) Close() (*metadata.FileMetaData, int64, error) { return s.closeFile() }
