package rawbson

import "encoding/binary"

// NumberRun holds consecutive elements of an array that have one type: Int32, Int64 or Double.
type NumberRun struct {
	Type   Type
	length int
	buffer [32]int64
}

// Values returns the integers, or the bits of the doubles.
func (r *NumberRun) Values() []int64 { return r.buffer[:r.length] }

// IsBeforeNumber reports whether the next element is an Int32, an Int64 or a Double.
func (it *Iterator) IsBeforeNumber() bool {
	const numberTypes = 1<<Int32 | 1<<Int64 | 1<<Double
	return it.endOffset < len(it.doc) && uint32(numberTypes)>>it.doc[it.endOffset]&1 != 0
}

// NextNumbers advances past the numbers that follow, up to the capacity of run, and stores them in run. It requires
// IsBeforeNumber. If it returns false, the caller must fall back to Next. Key and Value are undefined afterward.
//
// It assumes that the keys of a run have one length, as array indexes mostly do. The offset of an element then does not
// depend on the previous key's bytes, so the CPU can overlap the loads.
func (it *Iterator) NextNumbers(run *NumberRun) bool {
	const headerBytes = 8
	doc := it.doc
	offset := it.endOffset
	if offset+headerBytes >= len(doc) {
		return false
	}
	run.Type = Type(doc[offset])
	keyLength := findTerminator(doc[offset+1:])
	if keyLength > headerBytes-2 {
		return false
	}
	valueOffset := keyLength + 2
	elementSize := valueOffset + int(fixedSizes[run.Type]) - 1
	length := 0
	for ; length < len(run.buffer) && offset+max(elementSize, headerBytes) < len(doc); offset += elementSize {
		header := binary.LittleEndian.Uint64(doc[offset:])
		if Type(header) != run.Type || findZeroByte(header) != valueOffset-1 {
			break
		}
		if run.Type == Int32 {
			run.buffer[length] = int64(int32(binary.LittleEndian.Uint32(doc[offset+valueOffset:])))
		} else {
			run.buffer[length] = int64(binary.LittleEndian.Uint64(doc[offset+valueOffset:]))
		}
		length++
	}
	run.length = length
	it.endOffset = offset
	return length > 0
}
