// Package arena allocates many small byte slices from shared blocks.
//
// The caller keeps the current block as a plain slice, so that any Append function can write to it.
package arena

import "slices"

// maxBlockBytes limits the growth of blocks, because one live slice retains its entire block.
const maxBlockBytes = 256 << 10

// Reserve returns block if it has spare capacity for byteCount bytes. Otherwise it returns a new empty block of twice
// the capacity, up to maxBlockBytes, and of at least byteCount. Unlike append, it does not copy the old block, and
// slices of that block stay valid.
func Reserve(block []byte, byteCount int) []byte {
	if cap(block)-len(block) >= byteCount {
		return block
	}
	return make([]byte, 0, max(byteCount, min(2*cap(block), maxBlockBytes)))
}

// SliceFrom returns block[start:] without spare capacity, so that an append to the result cannot overwrite the next
// allocation from block.
func SliceFrom(block []byte, start int) []byte { return slices.Clip(block[start:]) }
