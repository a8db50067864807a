package extent

import (
	"encoding/binary"
	"math/bits"
)

// levelEncoder encodes the repetition or definition levels of a page in Parquet's hybrid encoding: one run of equal
// levels, which is often the entire page, and then one bit-packed run. Packed levels start as 0, so a range of null
// rows needs no work.
type levelEncoder struct {
	bitWidth int
	// runLength is the number of leading entries that have runLevel.
	runLength int
	runLevel  int16
	// packed has the levels of the entries after the run. It is empty as long as the run can grow.
	packed []byte
}

// reset starts a page of a column whose levels are at most maxLevel.
func (e *levelEncoder) reset(maxLevel int16) {
	*e = levelEncoder{bitWidth: bits.Len16(uint16(maxLevel)), packed: e.packed[:0]}
}

// setLevel sets the level of the entry at index, which must exceed the index of each earlier call. level is not 0.
func (e *levelEncoder) setLevel(index int, level int16) {
	if index == e.runLength && level == e.runLevel {
		e.runLength++
	} else {
		e.setPackedLevel(index, level)
	}
}

// setLevels is setLevel for count consecutive entries.
func (e *levelEncoder) setLevels(index, count int, level int16) {
	if index == e.runLength && level == e.runLevel {
		e.runLength += count
		return
	}
	for i := range count {
		e.setLevel(index+i, level)
	}
}

func (e *levelEncoder) setPackedLevel(index int, level int16) {
	if index == 0 {
		e.runLevel = level
		e.runLength = 1
		return
	}
	bitIndex := uint((index - e.runLength) * e.bitWidth)
	byteIndex := int(bitIndex / 8)
	if byteIndex+2 > len(e.packed) {
		e.extend(byteIndex + 64)
	}
	shifted := uint16(level) << (bitIndex % 8)
	e.packed[byteIndex] |= byte(shifted)
	e.packed[byteIndex+1] |= byte(shifted >> 8)
}

func (e *levelEncoder) extend(byteCount int) {
	e.packed = append(e.packed, make([]byte, max(byteCount-len(e.packed), 0))...)
}

// flush appends the length and the encoding of entryCount levels to page, and starts the next page. It appends nothing
// if the column has no such levels.
func (e *levelEncoder) flush(page []byte, entryCount int) []byte {
	if e.bitWidth == 0 {
		return page
	}
	start := len(page)
	page = appendLevelRun(append(page, 0, 0, 0, 0), e.runLength, e.runLevel)
	if remainingCount := entryCount - e.runLength; len(e.packed) == 0 {
		page = appendLevelRun(page, remainingCount, 0)
	} else {
		groupCount := (remainingCount + 7) / 8
		e.extend(groupCount * e.bitWidth)
		page = append(binary.AppendUvarint(page, uint64(groupCount)<<1|1), e.packed[:groupCount*e.bitWidth]...)
	}
	binary.LittleEndian.PutUint32(page[start:], uint32(len(page)-start-4))
	*e = levelEncoder{bitWidth: e.bitWidth, packed: e.packed[:0]}
	return page
}

func appendLevelRun(page []byte, length int, level int16) []byte {
	if length == 0 {
		return page
	}
	return append(binary.AppendUvarint(page, uint64(length)<<1), byte(level))
}
