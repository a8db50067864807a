package extent

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const (
	// maxPageEntries ends a page of nulls, which take almost no space.
	maxPageEntries = 1 << 17
	// maxPageOverrun is the multiple of the page's limits at which it ends even within a row.
	maxPageOverrun = 2
	decimalBytes   = 16
	// lengthBytes is the size of the length that precedes a byte array.
	lengthBytes = 4
)

// leafEncoder encodes one column chunk into pages in memory. It uses only plain and dictionary encoding, which every
// Iceberg reader supports.
//
// Values are appended in plain encoding. Each time they fill a page, one pass computes their bounds, or replaces them
// with dictionary indexes. The first such pass decides whether the chunk has a dictionary.
//
// arrow-go's column writer takes time for each null, retains four copies of each column's largest page, and needs its
// input in batches, so BenchmarkSnapshot of package writer spends a fifth more CPU time on extents with it.
type leafEncoder struct {
	*pageCompressor
	kind       flatten.Kind
	valueLevel int16
	// valueBytes is the size of a value in values: 0 for a byte array, which follows its length, and 1 for a Bool.
	valueBytes    int
	hasStatistics bool
	// allowsDictionary is false for the columns whose values are rarely equal, or take one bit.
	allowsDictionary bool
	// maxBoundBytes is the length of the longest string that the statistics can hold.
	maxBoundBytes int

	chunkState
	dictionary dictionary

	// These fields are the current page. Its values are indexes followed by values.
	entryCount                         int
	definitionLevels, repetitionLevels levelEncoder
	indexes                            []int32
	values                             []byte
}

// chunkState is the part of a leafEncoder that starts empty in each chunk.
type chunkState struct {
	rowCount, valueCount int64
	bounds               chunkBounds
	pages                []encodedPage
	// isPlain is true once no further value is added to the dictionary.
	isPlain bool
	// isUncompressed is true if zstd gained too little on the first page.
	isUncompressed bool
}

// reset makes e an empty encoder of leaf. It retains the buffers.
func (e *leafEncoder) reset(leaf leafColumn, compressor *pageCompressor) {
	e.chunkState = chunkState{}
	e.dictionary.clear()
	e.entryCount = 0
	e.indexes = e.indexes[:0]
	e.values = e.values[:0]
	e.pageCompressor = compressor
	e.kind = leaf.kind
	e.valueLevel = leaf.node.definitionLevel
	e.valueBytes = getValueBytes(leaf.kind)
	// No engine skips files by the bounds of list elements.
	e.hasStatistics = leaf.kind != flatten.Dynamic && leaf.node.parent == nil
	e.allowsDictionary = leaf.kind != flatten.Dynamic && leaf.kind != flatten.Real && leaf.kind != flatten.Bool
	e.maxBoundBytes = int(parquet.DefaultMaxStatsSize)
	if leaf.id == LSNFieldID { // A resume token contains the _id, and deduplication needs the bounds.
		e.maxBoundBytes = math.MaxInt
	}
	e.definitionLevels.reset(leaf.node.definitionLevel)
	e.repetitionLevels.reset(leaf.node.ElementRepetitionLevel)
}

func getValueBytes(kind flatten.Kind) int {
	switch kind {
	case flatten.Bool:
		return 1
	case flatten.Int, flatten.Date:
		return 4
	case flatten.Long, flatten.Timestamp, flatten.Real:
		return 8
	case flatten.Decimal:
		return decimalBytes
	default:
		return 0
	}
}

// padRows appends null rows until the chunk has rowCount rows.
func (e *leafEncoder) padRows(rowCount int64) {
	e.entryCount += int(rowCount - e.rowCount)
	e.rowCount = rowCount
}

// appendLevels starts an entry. If definitionLevel is valueLevel, the caller must append its value.
func (e *leafEncoder) appendLevels(definitionLevel, repetitionLevel int16) {
	if len(e.values) >= e.pageBytes || e.entryCount >= maxPageEntries {
		e.handleFullPage(repetitionLevel == 0)
	}
	if repetitionLevel == 0 {
		e.rowCount++
	} else {
		e.repetitionLevels.setLevel(e.entryCount, repetitionLevel)
	}
	if definitionLevel != 0 {
		e.definitionLevels.setLevel(e.entryCount, definitionLevel)
	}
	e.entryCount++
}

// beginRowInRun is appendLevels for the most frequent case, and is small enough to be inlined. It returns false unless
// the entry is a value that starts a row, in a page that has capacity and no null.
func (e *leafEncoder) beginRowInRun(repetitionLevel int16) bool {
	levels := &e.definitionLevels
	if repetitionLevel != 0 || levels.runLength != e.entryCount || levels.runLevel != e.valueLevel ||
		len(e.values) >= e.pageBytes || e.entryCount >= maxPageEntries {
		return false
	}
	levels.runLength++
	e.entryCount++
	e.rowCount++
	return true
}

// appendNumber appends a value that has the form of flatten.Value.Number.
func (e *leafEncoder) appendNumber(repetitionLevel int16, number int64) {
	if !e.beginRowInRun(repetitionLevel) {
		e.appendLevels(e.valueLevel, repetitionLevel)
	}
	e.valueCount++
	e.appendPlainNumber(number)
}

func (e *leafEncoder) appendPlainNumber(number int64) {
	start := len(e.values)
	if cap(e.values)-start < 8 {
		e.values = slices.Grow(e.values, 8)
	}
	binary.LittleEndian.PutUint64(e.values[start:start+8], uint64(number))
	e.values = e.values[:start+e.valueBytes]
}

// appendElements is appendNumber for a few more elements of the current row. It does not end the page.
func (e *leafEncoder) appendElements(repetitionLevel int16, numbers []int64) {
	e.repetitionLevels.setLevels(e.entryCount, len(numbers), repetitionLevel)
	e.definitionLevels.setLevels(e.entryCount, len(numbers), e.valueLevel)
	e.entryCount += len(numbers)
	e.valueCount += int64(len(numbers))
	for _, number := range numbers {
		e.appendPlainNumber(number)
	}
}

// shortValueBytes is the maximum length of a byte array that appendBytes copies with fixed-size moves. They are faster
// than memmove, whose branches on the length are unpredictable.
const shortValueBytes = 32

// appendBytes appends a copy of a byte array or of an unscaled decimal.
func (e *leafEncoder) appendBytes(repetitionLevel int16, value []byte) {
	const halfBytes = shortValueBytes / 2
	if len(value) > shortValueBytes || cap(value) < shortValueBytes || e.valueBytes != 0 {
		e.appendAnyBytes(repetitionLevel, value)
		return
	}
	if !e.beginRowInRun(repetitionLevel) {
		e.appendLevels(e.valueLevel, repetitionLevel)
	}
	e.valueCount++
	start := len(e.values)
	if cap(e.values)-start < lengthBytes+shortValueBytes {
		e.values = slices.Grow(e.values, lengthBytes+shortValueBytes)
	}
	entry := e.values[start : start+lengthBytes+shortValueBytes]
	binary.LittleEndian.PutUint32(entry, uint32(len(value)))
	*(*[halfBytes]byte)(entry[lengthBytes:]) = [halfBytes]byte(value[:halfBytes])
	*(*[halfBytes]byte)(entry[lengthBytes+halfBytes:]) = [halfBytes]byte(value[halfBytes:shortValueBytes])
	e.values = e.values[:start+lengthBytes+len(value)]
}

func (e *leafEncoder) appendAnyBytes(repetitionLevel int16, value []byte) {
	isLarge := len(value) >= e.pageBytes
	if isLarge {
		e.closeDictionary()
	}
	e.appendLevels(e.valueLevel, repetitionLevel)
	e.valueCount++
	if e.valueBytes == 0 {
		e.values = binary.LittleEndian.AppendUint32(e.values, uint32(len(value)))
	}
	if isLarge {
		e.flushPlainPage(value)
	} else {
		e.values = append(e.values, value...)
	}
}

func (e *leafEncoder) appendCell(repetitionLevel int16, cell *Cell) {
	if e.valueBytes == 0 || e.valueBytes == decimalBytes {
		e.appendBytes(repetitionLevel, cell.Bytes)
	} else {
		e.appendNumber(repetitionLevel, cell.Number)
	}
}

// splitValue returns the first of plain, which has values in the form of e.values, and the remaining ones.
func (e *leafEncoder) splitValue(plain []byte) (value, remainder []byte) {
	size := e.valueBytes
	if size == 0 {
		size = lengthBytes + int(binary.LittleEndian.Uint32(plain))
	}
	return plain[:size], plain[size:]
}
