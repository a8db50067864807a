package rawbson

import "encoding/binary"

const keyPrefixBytes = 16

// KeyPrefix holds the length and the first 16 bytes of a key, so that keys can be compared with two 64-bit comparisons.
type KeyPrefix struct {
	low, high uint64
	length    int
}

// keyPrefixMasks[n] selects the first n bytes of a KeyPrefix.
var keyPrefixMasks = func() (masks [keyPrefixBytes + 1][2]uint64) {
	for byteCount := range masks {
		masks[byteCount] = [2]uint64{1<<(8*min(byteCount, 8)) - 1, 1<<(8*max(byteCount-8, 0)) - 1}
	}
	return masks
}()

// NewKeyPrefix returns the KeyPrefix of key.
func NewKeyPrefix(key []byte) KeyPrefix {
	var padded [keyPrefixBytes]byte
	prefixBytes := padded[:]
	if cap(key) >= keyPrefixBytes { // This is true for a key inside a document, except near its end.
		prefixBytes = key[:keyPrefixBytes]
	} else {
		copy(prefixBytes, key)
	}
	mask := &keyPrefixMasks[min(len(key), keyPrefixBytes)]
	return KeyPrefix{
		low:    binary.LittleEndian.Uint64(prefixBytes) & mask[0],
		high:   binary.LittleEndian.Uint64(prefixBytes[8:]) & mask[1],
		length: len(key),
	}
}

// IsComplete reports whether the prefix contains the entire key, and therefore identifies it uniquely.
func (p KeyPrefix) IsComplete() bool { return p.length <= keyPrefixBytes }

// Hash returns a 24-bit multiplicative hash of the prefix.
func (p KeyPrefix) Hash() int {
	const multiplier = 0x9e3779b97f4a7c15
	return int((p.low*multiplier + p.high + uint64(p.length)) * multiplier >> 40)
}

// AdvanceIfKey advances to the next element if its key equals prefix, without scanning for the key's terminator.
// It also returns false for a key of 16 bytes or more and for an uncommon type, so the caller must fall back to Next.
// With Next alone, loading a dump of 500-byte documents takes 6% more CPU time.
func (it *Iterator) AdvanceIfKey(prefix *KeyPrefix) bool {
	doc := it.doc
	elementOffset := it.endOffset
	valueOffset := elementOffset + prefix.length + 2
	remainingBytes := len(doc) - 1 - valueOffset
	if uint(prefix.length) >= keyPrefixBytes || remainingBytes < 0 || elementOffset+1+keyPrefixBytes > cap(doc) {
		return false
	}
	element := doc[elementOffset : elementOffset+1+keyPrefixBytes]
	mask := &keyPrefixMasks[prefix.length+1] // The mask includes the key's NUL terminator.
	if binary.LittleEndian.Uint64(element[1:])&mask[0] != prefix.low ||
		binary.LittleEndian.Uint64(element[9:])&mask[1] != prefix.high {
		return false
	}
	valueType := Type(element[0])
	size := int(fixedSizes[valueType]) - 1
	switch valueType {
	case String:
		size = readStringSize(doc[valueOffset : valueOffset+remainingBytes])
	case Document, Array:
		size = readDocumentSize(doc[valueOffset : valueOffset+remainingBytes])
	}
	if size < 0 || size > remainingBytes {
		return false
	}
	it.elementOffset, it.valueOffset, it.endOffset = elementOffset, valueOffset, valueOffset+size
	return true
}
