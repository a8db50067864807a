package writer

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"
)

// rowID is a 128-bit hash of a row's namespace, key and LSN. It is never stored, and its seed is random, so colliding
// inputs cannot be precomputed.
type rowID = xxh3.Uint128

var rowIDSeed = rand.Uint64()

// hashBuffer is a reusable buffer for computeRowID.
type hashBuffer []byte

func computeRowID(buffer *hashBuffer, namespace, keyType string, key, lsn []byte) rowID {
	header := binary.AppendUvarint((*buffer)[:0], uint64(len(namespace)))
	header = binary.AppendUvarint(header, uint64(len(keyType)))
	header = binary.AppendUvarint(header, uint64(len(key)))
	*buffer = append(append(append(append(header, namespace...), keyType...), key...), lsn...)
	return xxh3.Hash128Seed(*buffer, rowIDSeed)
}

// rowIDSet is a hash set with a fixed capacity. A rowID is already a hash, which a Go map would hash again. With a map,
// loading a dump of 100-byte documents takes 7% more CPU time.
type rowIDSet struct {
	// slots is an open-addressing table. Each slot holds an index into ids plus one, or 0 if it is empty.
	slots     []uint32
	ids       []rowID
	isRemoved []bool
	size      int
	// slotUnion prevents the compiler from removing the loads of forEachPrefetched.
	slotUnion uint32
}

func newRowIDSet(capacity int) *rowIDSet {
	return &rowIDSet{
		slots:     make([]uint32, 2<<bits.Len(uint(capacity))),
		ids:       make([]rowID, 0, capacity),
		isRemoved: make([]bool, capacity),
	}
}

// findSlot returns the slot that holds id, or else the empty slot in which to insert it.
func (s *rowIDSet) findSlot(id rowID) *uint32 {
	mask := uint64(len(s.slots) - 1)
	for i := id.Lo; ; i++ {
		if slot := &s.slots[i&mask]; *slot == 0 || s.ids[*slot-1] == id {
			return slot
		}
	}
}

// forEachPrefetched calls visit on each of ids. It first loads several slots, so that their cache misses overlap.
func (s *rowIDSet) forEachPrefetched(ids []rowID, visit func(rowID)) {
	const prefetchCount = 64
	mask := uint64(len(s.slots) - 1)
	for chunk := range slices.Chunk(ids, prefetchCount) {
		var union uint32
		for _, id := range chunk {
			union |= s.slots[id.Lo&mask]
		}
		s.slotUnion = union
		for _, id := range chunk {
			visit(id)
		}
	}
}

// removeIDs is removeID for each of ids.
func (s *rowIDSet) removeIDs(ids []rowID) {
	s.forEachPrefetched(ids, func(id rowID) { s.removeID(id) })
}

// addID must not be called after removeID.
func (s *rowIDSet) addID(id rowID) {
	if slot := s.findSlot(id); *slot == 0 {
		s.ids = append(s.ids, id)
		*slot = uint32(len(s.ids))
		s.size++
	}
}

// removeID reports whether id was in the set.
func (s *rowIDSet) removeID(id rowID) bool {
	slotValue := *s.findSlot(id)
	if slotValue == 0 || s.isRemoved[slotValue-1] {
		return false
	}
	s.isRemoved[slotValue-1] = true
	s.size--
	return true
}
