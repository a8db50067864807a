// Package rawbson reads and appends BSON in place, without decoding it.
//
// The driver's readers allocate for each element and stop at the first of two duplicate keys. Iterator does neither.
// It checks every length before use, so the accessors of a Value that it returns cannot index out of bounds.
package rawbson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// Limits on input documents. The limits of MongoDB itself are 16 MiB and 200 levels.
const (
	MaxDocumentBytes = 64 << 20
	MaxDepth         = 256
)

// Errors for invalid input.
var (
	ErrMalformed = errors.New("malformed BSON")
	ErrTooDeep   = fmt.Errorf("the document is nested deeper than %d levels", MaxDepth)
	ErrTooLarge  = fmt.Errorf("the document is larger than %d MiB", MaxDocumentBytes>>20)
)

// Iterator iterates over the elements of one document or array. It updates only offsets, because each slice
// assignment would incur a write barrier during garbage collection.
type Iterator struct {
	doc []byte
	// The current element starts at elementOffset, and its value is doc[valueOffset:endOffset].
	elementOffset, valueOffset, endOffset int
	isMalformed                           bool
}

// NewIterator returns an iterator over doc, which must be exactly one document.
func NewIterator(doc []byte) Iterator {
	terminatorOffset := len(doc) - 1
	if terminatorOffset < 4 || readLength(doc) != len(doc) || doc[terminatorOffset] != 0 {
		return Iterator{doc: doc, endOffset: len(doc), isMalformed: true}
	}
	return Iterator{doc: doc, endOffset: 4}
}

// Next advances to the next element. When it returns false, check Err.
func (it *Iterator) Next() bool {
	doc := it.doc
	elementOffset := it.endOffset
	terminatorOffset := len(doc) - 1
	if elementOffset >= terminatorOffset {
		return false
	}
	valueOffset := elementOffset + 1 + findTerminator(doc[elementOffset+1:]) + 1
	if valueOffset > terminatorOffset {
		return it.markMalformed()
	}
	valueType := Type(doc[elementOffset])
	size := int(fixedSizes[valueType]) - 1
	if valueType == String {
		size = readStringSize(doc[valueOffset:terminatorOffset])
	} else if size < 0 {
		size = readVariableSize(valueType, doc[valueOffset:terminatorOffset])
	}
	if size < 0 || size > terminatorOffset-valueOffset {
		return it.markMalformed()
	}
	it.elementOffset, it.valueOffset, it.endOffset = elementOffset, valueOffset, valueOffset+size
	return true
}

// findTerminator returns the index of the first NUL in data, which must contain one. It is faster than
// bytes.IndexByte for a short key, such as an array index.
func findTerminator(data []byte) int {
	if len(data) >= 8 {
		if index := findZeroByte(binary.LittleEndian.Uint64(data)); index < 8 {
			return index
		}
	}
	return bytes.IndexByte(data, 0)
}

// findZeroByte returns the index of the least significant zero byte of word, or 8 if it has none.
func findZeroByte(word uint64) int {
	const lowBits, highBits = 0x0101010101010101, 0x8080808080808080
	return bits.TrailingZeros64((word-lowBits)&^word&highBits) / 8
}

// Key returns the current element's key.
func (it *Iterator) Key() []byte { return it.doc[it.elementOffset+1 : it.valueOffset-1] }

// Value returns the current element's value.
func (it *Iterator) Value() Value {
	return Value{Type(it.doc[it.elementOffset]), it.doc[it.valueOffset:it.endOffset]}
}

// Err returns an error that wraps ErrMalformed if Next stopped before the end of the document.
func (it *Iterator) Err() error {
	if it.isMalformed {
		return fmt.Errorf("%w at byte %d of a document of %d bytes", ErrMalformed, it.endOffset, len(it.doc))
	}
	return nil
}

func (it *Iterator) markMalformed() bool {
	it.isMalformed = true
	return false
}

// Lookup returns the value of the first element of doc with the given key. Its Type is Missing if there is none.
func Lookup(doc []byte, key string) Value {
	elements := NewIterator(doc)
	for elements.Next() {
		if string(elements.Key()) == key {
			return elements.Value()
		}
	}
	return Value{}
}

// fixedSizes holds the value size plus one of each fixed-size type, and 0 for every other type.
var fixedSizes = [256]uint8{
	Double: 9, Undefined: 1, ObjectID: 13, Bool: 2, Date: 9, Null: 1,
	Int32: 5, Timestamp: 9, Int64: 9, Decimal128: 17, MinKey: 1, MaxKey: 1,
}

// readVariableSize returns the size of the value at the start of data, or a negative number if it is malformed.
func readVariableSize(valueType Type, data []byte) int {
	switch valueType {
	case Code, Symbol:
		return readStringSize(data)
	case Document, Array:
		return readDocumentSize(data)
	case Binary:
		if size := readLength(data); size >= 0 {
			return size + 5
		}
	case Regex:
		patternSize := bytes.IndexByte(data, 0) + 1
		if optionsSize := bytes.IndexByte(data[patternSize:], 0) + 1; optionsSize > 0 {
			return patternSize + optionsSize
		}
	case DBPointer:
		if size := readStringSize(data); size > 0 {
			return size + 12
		}
	case CodeWithScope:
		if size := readLength(data); size >= 14 && size <= len(data) && readStringSize(data[4:size]) > 0 {
			return size
		}
	}
	return -1
}

func readDocumentSize(data []byte) int {
	if size := readLength(data); size >= 5 {
		return size
	}
	return -1
}

func readStringSize(data []byte) int {
	size := readLength(data)
	if size < 1 || size > len(data)-4 || data[size+3] != 0 {
		return -1
	}
	return size + 4
}

func readLength(data []byte) int {
	if len(data) < 4 {
		return -1
	}
	return int(int32(binary.LittleEndian.Uint32(data)))
}
