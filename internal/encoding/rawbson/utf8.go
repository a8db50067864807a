package rawbson

import (
	"encoding/binary"
	"unicode/utf8"
)

// IsValidUTF8 is utf8.Valid. It is faster for a short ASCII string that has spare capacity, as one inside a document
// does, because no branch depends on its exact length.
func IsValidUTF8(text []byte) bool {
	const highBits = 0x8080808080808080
	if cap(text)-len(text) < keyPrefixBytes || len(text) > 4*keyPrefixBytes {
		return utf8.Valid(text)
	}
	var union uint64
	remainder := text
	for ; len(remainder) > keyPrefixBytes; remainder = remainder[keyPrefixBytes:] {
		union |= binary.LittleEndian.Uint64(remainder) | binary.LittleEndian.Uint64(remainder[8:])
	}
	mask := &keyPrefixMasks[len(remainder)]
	remainder = remainder[:keyPrefixBytes]
	union |= binary.LittleEndian.Uint64(remainder)&mask[0] | binary.LittleEndian.Uint64(remainder[8:])&mask[1]
	return union&highBits == 0 || utf8.Valid(text)
}
