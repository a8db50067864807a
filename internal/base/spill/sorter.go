package spill

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"slices"
	"sync"
)

const (
	sortedBlockBytes = 64 << 10
	// recordOverheadBytes is the size of a record's element in sortBuffer.entries.
	recordOverheadBytes = 16
)

// Sorter is an external merge sort of key-value records, by the bytes of their keys. It uses one temporary file, and
// about twice bufferBytes of memory.
type Sorter struct {
	bufferBytes int
	store       blockStore

	mu     sync.Mutex
	buffer *sortBuffer

	// spillMu is held while spareBuffer is written to a run.
	spillMu     sync.Mutex
	spareBuffer *sortBuffer
	runs        []*sortedRun
}

// sortBuffer has encoded records, and an entry for each.
type sortBuffer struct {
	records []byte
	entries []sortEntry
}

type sortEntry struct {
	// keyPrefix has the first bytes of the key, padded with zeros. It avoids a cache miss in most comparisons.
	keyPrefix uint64
	offset    int
}

// sortedRun is a sequence of records in key order.
type sortedRun struct {
	blocks []block
	// maxBlockBytes is the memory that reading the run takes. A large record makes it exceed sortedBlockBytes.
	maxBlockBytes int
}

// RecordFunc receives a record, which is valid only until it returns.
type RecordFunc func(key, value []byte) error

// NewSorter returns an empty Sorter, which the caller must close. It creates no file for less than bufferBytes.
func NewSorter(filePrefix string, bufferBytes int) *Sorter {
	return &Sorter{
		bufferBytes: bufferBytes, store: blockStore{filePrefix: filePrefix},
		buffer: &sortBuffer{}, spareBuffer: &sortBuffer{},
	}
}

// AddRecord copies a record. It is safe for concurrent use.
func (s *Sorter) AddRecord(key, value []byte) error {
	var keyPrefix [8]byte
	copy(keyPrefix[:], key)
	s.mu.Lock()
	buffer := s.buffer
	buffer.entries = append(buffer.entries, sortEntry{binary.BigEndian.Uint64(keyPrefix[:]), len(buffer.records)})
	buffer.records = appendField(appendField(buffer.records, key), value)
	if len(buffer.records)+recordOverheadBytes*len(buffer.entries) < s.bufferBytes {
		s.mu.Unlock()
		return nil
	}
	s.spillMu.Lock()
	defer s.spillMu.Unlock()
	s.buffer, s.spareBuffer = s.spareBuffer, buffer
	s.mu.Unlock()
	return s.addRun(buffer.drainRecords)
}

// drainRecords calls visit on the records in key order, and empties b.
func (b *sortBuffer) drainRecords(visit RecordFunc) error {
	records := b.records
	entries := b.entries
	b.records = records[:0]
	b.entries = entries[:0]
	slices.SortFunc(entries, func(a, b sortEntry) int {
		if a.keyPrefix != b.keyPrefix {
			return cmp.Compare(a.keyPrefix, b.keyPrefix)
		}
		keyA, _ := cutField(records[a.offset:])
		keyB, _ := cutField(records[b.offset:])
		return bytes.Compare(keyA, keyB)
	})
	for _, entry := range entries {
		key, remainder := cutField(records[entry.offset:])
		value, _ := cutField(remainder)
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// addRun stores the records that produceRecords passes to its argument.
func (s *Sorter) addRun(produceRecords func(RecordFunc) error) error {
	run := &sortedRun{}
	var records []byte
	flushBlock := func() error {
		fullBlock, err := s.store.writeBlock(records)
		run.blocks = append(run.blocks, fullBlock)
		run.maxBlockBytes = max(run.maxBlockBytes, len(records))
		records = records[:0]
		return err
	}
	err := produceRecords(func(key, value []byte) error {
		records = appendField(appendField(records, key), value)
		if len(records) < sortedBlockBytes {
			return nil
		}
		return flushBlock()
	})
	if err == nil && len(records) > 0 {
		err = flushBlock()
	}
	s.runs = append(s.runs, run)
	return err
}

// ForEachRecord calls visit on each record in key order, and stops at the first error. It can be called once, after
// the last AddRecord.
func (s *Sorter) ForEachRecord(ctx context.Context, visit RecordFunc) error {
	if len(s.runs) == 0 {
		return s.buffer.drainRecords(visit)
	}
	if err := s.addRun(s.buffer.drainRecords); err != nil {
		return err
	}
	s.buffer = nil
	s.spareBuffer = nil
	for {
		inputs := s.takeMergeInputs()
		if len(s.runs) == 0 {
			return s.mergeRuns(ctx, inputs, visit)
		}
		mergeInputs := func(addRecord RecordFunc) error { return s.mergeRuns(ctx, inputs, addRecord) }
		if err := s.addRun(mergeInputs); err != nil {
			return err
		}
	}
}

// takeMergeInputs removes the first runs whose blocks fit in memory together, and at least two.
func (s *Sorter) takeMergeInputs() []*sortedRun {
	var runCount, byteCount int
	for runCount < len(s.runs) && (runCount < 2 || byteCount < s.bufferBytes) {
		byteCount += s.runs[runCount].maxBlockBytes
		runCount++
	}
	inputs := s.runs[:runCount]
	s.runs = s.runs[runCount:]
	return inputs
}

func (s *Sorter) mergeRuns(ctx context.Context, runs []*sortedRun, visit RecordFunc) error {
	var cursors cursorHeap
	for _, run := range runs {
		cursor := &runCursor{reader: blockReader{store: &s.store}, unreadBlocks: run.blocks}
		hasRecord, err := cursor.readRecord(ctx)
		if err != nil {
			return err
		}
		if hasRecord {
			heap.Push(&cursors, cursor)
		}
	}
	for len(cursors) > 0 {
		if err := visit(cursors[0].key, cursors[0].value); err != nil {
			return err
		}
		switch hasRecord, err := cursors[0].readRecord(ctx); {
		case err != nil:
			return err
		case hasRecord:
			heap.Fix(&cursors, 0)
		default:
			heap.Pop(&cursors)
		}
	}
	return nil
}

// Close releases the temporary file.
func (s *Sorter) Close() { s.store.close() }

// runCursor reads a run. key and value are its current record.
type runCursor struct {
	reader                    blockReader
	unreadBlocks              []block
	unreadRecords, key, value []byte
}

func (c *runCursor) readRecord(ctx context.Context) (hasRecord bool, err error) {
	if len(c.unreadRecords) == 0 {
		if len(c.unreadBlocks) == 0 {
			return false, nil
		}
		c.unreadRecords, err = c.reader.readBlock(c.unreadBlocks[0])
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return false, err
		}
		c.unreadBlocks = c.unreadBlocks[1:]
	}
	c.key, c.unreadRecords = cutField(c.unreadRecords)
	c.value, c.unreadRecords = cutField(c.unreadRecords)
	return true, nil
}

// cursorHeap implements heap.Interface for cursors that have a current record.
type cursorHeap []*runCursor

func (h *cursorHeap) Len() int           { return len(*h) }
func (h *cursorHeap) Less(i, j int) bool { return bytes.Compare((*h)[i].key, (*h)[j].key) < 0 }
func (h *cursorHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursorHeap) Push(item any)      { *h = append(*h, item.(*runCursor)) }

func (h *cursorHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
