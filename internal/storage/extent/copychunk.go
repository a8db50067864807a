package extent

import (
	"cmp"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// sourceFinder takes the field ID of a leaf of the output, and returns the index of the source's leaf that it copies.
type sourceFinder func(fieldID int) (sourceIndex int, ok bool)

// findOrigin returns the innermost node, among leaf and its ancestors, that has a leaf in the source, and the index in
// the source of that leaf. origin is nil if the source lacks the entire column.
func (e *fileEncoder) findOrigin(leaf leafColumn, findSource sourceFinder) (origin *Node, sourceIndex int) {
	for origin = leaf.node; origin != nil; origin = origin.parent {
		for _, otherLeaf := range e.leaves[origin.firstLeaf:origin.endLeaf] {
			if sourceIndex, ok := findSource(otherLeaf.id); ok {
				return origin, sourceIndex
			}
		}
	}
	return nil, 0
}

// chunkCopier copies the selected rows of a column chunk to an encoder.
type chunkCopier struct {
	encoder   *leafEncoder
	source    file.ColumnChunkReader
	selection rowSelection
	// ancestor is nil if the source is the encoder's leaf. Otherwise the source is another leaf of ancestor, and gives
	// only the positions of its structs, in each of which the encoder's leaf is null.
	ancestor *Node
}

// copyChunk writes the leaf node from the selected rows of a chunk. origin and sourceIndex are results of findOrigin.
func (e *leafEncoder) copyChunk(
	rowGroup *file.RowGroupReader, sourceIndex int, node, origin *Node, selection rowSelection,
) error {
	source, err := rowGroup.Column(sourceIndex)
	if err != nil {
		return err
	}
	defer source.Close() // Close only releases buffers.
	copier := chunkCopier{encoder: e, source: source, selection: selection}
	if origin != node {
		copier.ancestor = origin
	} else if !e.canCopy(source, node) {
		return errUnexpectedColumnType
	}
	switch reader := source.(type) {
	case *file.BooleanColumnChunkReader:
		return copyPages(copier, reader.ReadBatch, func(level int16, value bool) {
			e.appendNumber(level, toBit(value))
		})
	case *file.Int32ColumnChunkReader:
		return copyPages(copier, reader.ReadBatch, func(level int16, value int32) {
			e.appendNumber(level, int64(value))
		})
	case *file.Int64ColumnChunkReader:
		return copyPages(copier, reader.ReadBatch, e.appendNumber)
	case *file.Float64ColumnChunkReader:
		return copyPages(copier, reader.ReadBatch, func(level int16, value float64) {
			e.appendNumber(level, int64(math.Float64bits(value)))
		})
	case *file.FixedLenByteArrayColumnChunkReader:
		return copyPages(copier, reader.ReadBatchInPage, func(level int16, value parquet.FixedLenByteArray) {
			e.appendBytes(level, value)
		})
	case *file.ByteArrayColumnChunkReader:
		return copyPages(copier, reader.ReadBatchInPage, func(level int16, value parquet.ByteArray) {
			e.appendBytes(level, value)
		})
	}
	return errUnexpectedColumnType
}

func toBit(value bool) int64 {
	if value {
		return 1
	}
	return 0
}

// canCopy reports whether source has the levels of node, and the type of e or int for long.
func (e *leafEncoder) canCopy(source file.ColumnChunkReader, node *Node) bool {
	descriptor := source.Descriptor()
	if max(descriptor.MaxDefinitionLevel(), 1) != node.definitionLevel ||
		descriptor.MaxRepetitionLevel() != node.ElementRepetitionLevel {
		return false
	}
	switch source.Type() {
	case parquet.Types.Boolean:
		return e.kind == flatten.Bool
	case parquet.Types.Int32:
		return e.kind == flatten.Int || e.kind == flatten.Date || e.kind == flatten.Long
	case parquet.Types.Int64:
		return e.kind == flatten.Long || e.kind == flatten.Timestamp
	case parquet.Types.Double:
		return e.kind == flatten.Real
	case parquet.Types.FixedLenByteArray:
		return e.kind == flatten.Decimal && descriptor.TypeLength() == decimalBytes
	default:
		return e.valueBytes == 0
	}
}

func copyPages[T any](c chunkCopier, readBatch readBatchFunc[T], appendValue func(repetitionLevel int16, _ T)) error {
	reader := newPageReader(c.source, readBatch)
	valueLevel := max(c.source.Descriptor().MaxDefinitionLevel(), 1)
	rowIndex := c.selection.firstRowIndex - 1
	for c.source.HasNext() {
		values, definitionLevels, err := reader.readChunk()
		if err != nil {
			return err
		}
		for i, definitionLevel := range definitionLevels {
			repetitionLevel := reader.repetitionLevels[i]
			if repetitionLevel == 0 {
				rowIndex++
			}
			switch {
			case c.selection.isDecodeOnly || c.selection.omittedRows.Contains(rowIndex):
			case c.ancestor != nil:
				if repetitionLevel <= c.ancestor.ElementRepetitionLevel {
					c.encoder.appendLevels(min(definitionLevel, c.ancestor.definitionLevel), repetitionLevel)
				}
			case definitionLevel == valueLevel:
				appendValue(repetitionLevel, values[0])
			default:
				c.encoder.appendLevels(definitionLevel, repetitionLevel)
			}
			if definitionLevel == valueLevel {
				values = values[1:]
			}
		}
	}
	if rowIndex+1 != c.selection.firstRowIndex+c.selection.rowCount {
		return cmp.Or(c.source.Err(), io.ErrUnexpectedEOF)
	}
	return c.source.Err()
}
