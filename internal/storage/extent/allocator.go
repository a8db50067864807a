package extent

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

// initialPageBufferBytes is the size of the buffer that arrow-go allocates for each chunk, however small that is.
const initialPageBufferBytes = 16 << 10

var pageBufferPool = sync.Pool{New: func() any { return new([initialPageBufferBytes]byte) }}

// pageAllocator reuses the buffers of that size, which are otherwise a fifth of all allocations for small tables.
type pageAllocator struct{ *memory.GoAllocator }

// Allocate implements memory.Allocator.
func (a pageAllocator) Allocate(size int) []byte {
	if size != initialPageBufferBytes {
		return a.GoAllocator.Allocate(size)
	}
	buffer := pageBufferPool.Get().(*[initialPageBufferBytes]byte)
	clear(buffer[:])
	return buffer[:]
}

// Free implements memory.Allocator.
func (pageAllocator) Free(buffer []byte) {
	if len(buffer) == initialPageBufferBytes {
		pageBufferPool.Put((*[initialPageBufferBytes]byte)(buffer))
	}
}
