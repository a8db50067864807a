package extent

import (
	"cmp"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// cursorBatchSize is less than maxChunkRows, because a cursor can be open for each of 1,000 columns.
const cursorBatchSize = 256

// leafCursor reads the entries of a column chunk, without those of omitted rows. An entry is a pair of levels, with a
// value if its definition level is valueLevel.
type leafCursor struct {
	chunkReader file.ColumnChunkReader
	selection   rowSelection
	valueLevel  int16
	// readValues reads a batch into the buffers, and returns its number of entries.
	readValues func() (int64, error)
	// lastRowIndex is the index in the extent of the last row in the buffers.
	lastRowIndex int64
	err          error

	// definitionLevels and repetitionLevels are the unread entries. valueIndex is the index of their first value.
	definitionLevels, repetitionLevels []int16
	valueIndex                         int
	definitionBuffer, repetitionBuffer [cursorBatchSize]int16
	// numbers has values in the form of Cell.Number. It is nil if byteArrays has the values.
	numbers    []int64
	byteArrays [][]byte
}

func (g *RowGroup) openLeaf(leafIndex int) (*leafCursor, error) {
	chunkReader, err := g.rowGroupReader.Column(leafIndex)
	if err != nil {
		return nil, err
	}
	c := &leafCursor{
		chunkReader: chunkReader, selection: g.selection, lastRowIndex: g.selection.firstRowIndex - 1,
		valueLevel: max(chunkReader.Descriptor().MaxDefinitionLevel(), 1),
	}
	switch reader := chunkReader.(type) {
	case *file.BooleanColumnChunkReader:
		bindReader(c, reader.ReadBatch, &c.numbers, func(value bool) int64 {
			if value {
				return 1
			}
			return 0
		})
	case *file.Int32ColumnChunkReader:
		bindReader(c, reader.ReadBatch, &c.numbers, func(value int32) int64 { return int64(value) })
	case *file.Int64ColumnChunkReader:
		bindReader(c, reader.ReadBatch, &c.numbers, func(value int64) int64 { return value })
	case *file.Float64ColumnChunkReader:
		bindReader(c, reader.ReadBatch, &c.numbers, func(value float64) int64 { return int64(math.Float64bits(value)) })
	case *file.FixedLenByteArrayColumnChunkReader:
		bindReader(c, reader.ReadBatchInPage, &c.byteArrays,
			func(value parquet.FixedLenByteArray) []byte { return value })
	case *file.ByteArrayColumnChunkReader:
		bindReader(c, reader.ReadBatchInPage, &c.byteArrays, func(value parquet.ByteArray) []byte { return value })
	default:
		c.close()
		return nil, errUnexpectedColumnType
	}
	return c, nil
}

// bindReader makes c read values with readBatch, and store their conversions in destination.
func bindReader[T, U any](c *leafCursor, readBatch readBatchFunc[T], destination *[]U, convertValue func(T) U) {
	values := make([]T, cursorBatchSize)
	converted := make([]U, cursorBatchSize)
	*destination = converted
	c.readValues = func() (int64, error) {
		entryCount, valueCount, err := readBatch(cursorBatchSize, values, c.definitionBuffer[:], c.repetitionBuffer[:])
		for i, value := range values[:valueCount] {
			converted[i] = convertValue(value)
		}
		return entryCount, err
	}
}

// close releases the buffers of the reader.
func (c *leafCursor) close() { _ = c.chunkReader.Close() }

// hasEntry reports whether an entry is unread. It invalidates the bytes of the values that were read.
func (c *leafCursor) hasEntry() bool { return len(c.definitionLevels) > 0 || c.readBatch() }

func (c *leafCursor) readBatch() bool {
	for c.err == nil && c.chunkReader.HasNext() {
		entryCount, err := c.readValues()
		if err != nil || entryCount == 0 {
			c.err = cmp.Or(err, io.ErrUnexpectedEOF)
			return false
		}
		c.definitionLevels = c.definitionBuffer[:entryCount]
		c.repetitionLevels = c.repetitionBuffer[:entryCount]
		c.valueIndex = 0
		if c.chunkReader.Descriptor().MaxDefinitionLevel() == 0 {
			for i := range c.definitionLevels {
				c.definitionLevels[i] = 1
			}
		}
		if c.selection.selectedCount < c.selection.rowCount {
			c.removeOmittedRows()
		}
		if len(c.definitionLevels) > 0 {
			return true
		}
	}
	c.err = cmp.Or(c.err, c.chunkReader.Err())
	return false
}

func (c *leafCursor) removeOmittedRows() {
	var entryCount, valueCount, valueIndex int
	for i, definitionLevel := range c.definitionLevels {
		if c.repetitionLevels[i] == 0 {
			c.lastRowIndex++
		}
		hasValue := definitionLevel == c.valueLevel
		if !c.selection.omittedRows.Contains(c.lastRowIndex) {
			c.definitionLevels[entryCount] = definitionLevel
			c.repetitionLevels[entryCount] = c.repetitionLevels[i]
			entryCount++
			if hasValue && c.numbers != nil {
				c.numbers[valueCount] = c.numbers[valueIndex]
				valueCount++
			} else if hasValue {
				c.byteArrays[valueCount] = c.byteArrays[valueIndex]
				valueCount++
			}
		}
		if hasValue {
			valueIndex++
		}
	}
	c.definitionLevels = c.definitionLevels[:entryCount]
	c.repetitionLevels = c.repetitionLevels[:entryCount]
}

// skipEntries consumes unread entries. It does not advance valueIndex.
func (c *leafCursor) skipEntries(entryCount int) {
	c.definitionLevels = c.definitionLevels[entryCount:]
	c.repetitionLevels = c.repetitionLevels[entryCount:]
}

// readValue consumes the next entry, which must have a value, and stores that value in cell.
func (c *leafCursor) readValue(cell *Cell) {
	if c.numbers != nil {
		cell.Number = c.numbers[c.valueIndex]
	} else {
		cell.Bytes = c.byteArrays[c.valueIndex]
	}
	c.valueIndex++
	c.skipEntries(1)
}
