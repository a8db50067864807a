// Package spill groups any number of key-value records by key in bounded memory. It partitions them by the hash of
// the key, and spills the partitions to one temporary file. sorter.go orders them by key instead.
package spill

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/zeebo/xxh3"
)

const (
	partitionCount           = 256
	defaultBlockBytes        = 16 << 10
	defaultMaxPartitionBytes = 8 << 20
	// maxDepth limits repartitioning. A partition that is still oversized consists mostly of one key's records.
	maxDepth = 2
)

// Config configures a Partitioner.
type Config struct {
	// FilePrefix is the start of the temporary file's name.
	FilePrefix string
	// MaxMemoryBytes is the total size of the full blocks that stay in memory. Further blocks go to the file.
	MaxMemoryBytes int
	// BlockBytes is the size of each partition's write buffer. The default is 16 KiB.
	BlockBytes int
	// MaxPartitionBytes is the size above which a partition is repartitioned before it is read. The default is 8 MiB.
	MaxPartitionBytes int
}

// Partitioner assigns records to partitions, so that all records of a key are in one partition.
type Partitioner struct {
	config     Config
	seed       uint64
	depth      int
	store      blockStore
	partitions [partitionCount]Partition
}

// Partition holds all records of a subset of the keys.
type Partition struct {
	store *blockStore

	mu        sync.Mutex
	blocks    []block
	buffer    []byte
	byteCount int
}

// New returns an empty Partitioner, which the caller must close.
func New(config Config) *Partitioner {
	config.BlockBytes = cmp.Or(config.BlockBytes, defaultBlockBytes)
	config.MaxPartitionBytes = cmp.Or(config.MaxPartitionBytes, defaultMaxPartitionBytes)
	partitioner := &Partitioner{
		config: config,
		seed:   rand.Uint64(),
		store:  blockStore{filePrefix: config.FilePrefix, freeMemoryBytes: config.MaxMemoryBytes},
	}
	for i := range partitioner.partitions {
		partitioner.partitions[i].store = &partitioner.store
	}
	return partitioner
}

// AddRecord copies a record into the partition of key. It is safe for concurrent use.
func (p *Partitioner) AddRecord(key, value []byte) error {
	partition := &p.partitions[xxh3.HashSeed(key, p.seed)%partitionCount]
	partition.mu.Lock()
	defer partition.mu.Unlock()
	partition.buffer = appendField(appendField(partition.buffer, key), value)
	if len(partition.buffer) < p.config.BlockBytes {
		return nil
	}
	fullBlock, err := p.store.writeBlock(partition.buffer)
	if err != nil {
		return err
	}
	partition.blocks = append(partition.blocks, fullBlock)
	partition.byteCount += len(partition.buffer)
	partition.buffer = partition.buffer[:0]
	return nil
}

// ForEachPartition calls visit on each partition that has records, and stops at the first error. A partition is valid
// only until visit returns. No AddRecord call may be in progress.
func (p *Partitioner) ForEachPartition(visit func(*Partition) error) error {
	for i := range p.partitions {
		partition := &p.partitions[i]
		var err error
		if partition.byteCount > p.config.MaxPartitionBytes && p.depth < maxDepth {
			err = p.repartition(partition, visit)
		} else if partition.byteCount+len(partition.buffer) > 0 {
			err = visit(partition)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// repartition splits an oversized partition with another hash seed, and calls visit on each resulting partition.
func (p *Partitioner) repartition(partition *Partition, visit func(*Partition) error) error {
	config := p.config
	config.MaxMemoryBytes = 0 // The limit applies to all depths together, and p may have reached it.
	child := New(config)
	defer child.Close()
	child.depth = p.depth + 1
	if err := partition.ForEachRecord(child.AddRecord); err != nil {
		return err
	}
	return child.ForEachPartition(visit)
}

// Close releases the temporary file.
func (p *Partitioner) Close() { p.store.close() }

// ForEachRecord calls visit on each record in insertion order, and stops at the first error. key and value are valid
// only until visit returns. The partition can be read more than once.
func (p *Partition) ForEachRecord(visit func(key, value []byte) error) error {
	reader := blockReader{store: p.store}
	for _, fullBlock := range p.blocks {
		records, err := reader.readBlock(fullBlock)
		if err != nil {
			return err
		}
		if err := decodeRecords(records, visit); err != nil {
			return err
		}
	}
	return decodeRecords(p.buffer, visit)
}

func decodeRecords(records []byte, visit func(key, value []byte) error) error {
	for len(records) > 0 {
		var key, value []byte
		key, records = cutField(records)
		value, records = cutField(records)
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// appendField appends field with a varint length prefix.
func appendField(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func cutField(encoded []byte) (field, remainder []byte) {
	length, prefixLength := binary.Uvarint(encoded)
	end := prefixLength + int(length)
	return encoded[prefixLength:end:end], encoded[end:]
}
