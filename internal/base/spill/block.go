package spill

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/zeebo/xxh3"
)

// block is a sequence of encoded records, either in memory or compressed in the temporary file.
type block struct {
	// records is nil if the block is in the file.
	records        []byte
	fileOffset     int64
	compressedSize int
	// checksum is the hash of the compressed bytes. A Snappy block has none of its own.
	checksum uint64
}

// blockStore stores the full blocks of all partitions. It creates the file for the first block that exceeds
// freeMemoryBytes.
type blockStore struct {
	filePrefix string

	mu              sync.Mutex
	freeMemoryBytes int
	file            *os.File
	fileSize        int64
}

// writeBlock stores a copy of records. It is safe for concurrent use.
func (s *blockStore) writeBlock(records []byte) (block, error) {
	if s.reserveMemory(len(records)) {
		return block{records: bytes.Clone(records)}, nil
	}
	fileBlock, err := s.appendToFile(snappy.Encode(nil, records))
	if err != nil {
		return block{}, fmt.Errorf("cannot write a temporary file in %s (set TMPDIR to use another directory): %w",
			os.TempDir(), err)
	}
	return fileBlock, nil
}

func (s *blockStore) reserveMemory(byteCount int) (ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if byteCount > s.freeMemoryBytes {
		return false
	}
	s.freeMemoryBytes -= byteCount
	return true
}

func (s *blockStore) appendToFile(compressed []byte) (block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		file, err := os.CreateTemp("", s.filePrefix)
		if err != nil {
			return block{}, err
		}
		// An unlinked file is readable while it is open, and a killed process leaves no keys on disk.
		_ = os.Remove(file.Name())
		s.file = file
	}
	fileBlock := block{fileOffset: s.fileSize, compressedSize: len(compressed), checksum: xxh3.Hash(compressed)}
	s.fileSize += int64(len(compressed))
	_, err := s.file.WriteAt(compressed, fileBlock.fileOffset)
	return fileBlock, err
}

func (s *blockStore) close() {
	if s.file != nil {
		_ = s.file.Close() // The content is no longer needed, so an error has no effect.
	}
}

// blockReader reuses its buffers for consecutive blocks.
type blockReader struct {
	store               *blockStore
	compressed, records []byte
}

// readBlock returns the records of source, which are valid until the next call.
func (r *blockReader) readBlock(source block) ([]byte, error) {
	if source.records != nil {
		return source.records, nil
	}
	r.compressed = slices.Grow(r.compressed[:0], source.compressedSize)[:source.compressedSize]
	_, err := r.store.file.ReadAt(r.compressed, source.fileOffset)
	if err == nil && xxh3.Hash(r.compressed) != source.checksum {
		err = errors.New("the checksum does not match")
	}
	if err == nil {
		r.records, err = snappy.Decode(r.records, r.compressed)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read offset %d of a temporary file: %w", source.fileOffset, err)
	}
	return r.records, nil
}
