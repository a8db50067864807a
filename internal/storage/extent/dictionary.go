package extent

import (
	"bytes"
	"hash/maphash"
)

var dictionarySeed = maphash.MakeSeed()

// dictionary is the set of the distinct values of a column chunk, in plain encoding. The zero value is empty.
//
// A Go map would allocate each key, for every column of every small extent.
type dictionary struct {
	// plain is the content of the dictionary page, and endOffsets has the end of each entry in it.
	plain      []byte
	endOffsets []int32
	// slots is an open-addressing table. Each slot holds the index of an entry plus one, or 0 if it is empty.
	slots []int32
}

func (d *dictionary) getEntry(index int32) []byte {
	if index == 0 {
		return d.plain[:d.endOffsets[0]]
	}
	return d.plain[d.endOffsets[index-1]:d.endOffsets[index]]
}

// addEntry returns the index of entry, and inserts it if it is new.
func (d *dictionary) addEntry(entry []byte) int32 {
	if 2*len(d.endOffsets) >= len(d.slots) {
		d.growSlots()
	}
	slot := d.findSlot(entry)
	if *slot == 0 {
		d.plain = append(d.plain, entry...)
		d.endOffsets = append(d.endOffsets, int32(len(d.plain)))
		*slot = int32(len(d.endOffsets))
	}
	return *slot - 1
}

// findSlot returns the slot that holds entry, or else the empty slot in which to insert it.
func (d *dictionary) findSlot(entry []byte) *int32 {
	mask := uint64(len(d.slots) - 1)
	for i := maphash.Bytes(dictionarySeed, entry); ; i++ {
		if slot := &d.slots[i&mask]; *slot == 0 || bytes.Equal(d.getEntry(*slot-1), entry) {
			return slot
		}
	}
}

func (d *dictionary) growSlots() {
	const minSlotCount = 64
	d.slots = append(d.slots[:0], make([]int32, max(4*len(d.slots), minSlotCount))...)
	for i := range int32(len(d.endOffsets)) {
		*d.findSlot(d.getEntry(i)) = i + 1
	}
}

// clear removes all entries, and retains the buffers.
func (d *dictionary) clear() {
	*d = dictionary{plain: d.plain[:0], endOffsets: d.endOffsets[:0], slots: d.slots[:0]}
}
