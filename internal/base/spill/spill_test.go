package spill

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

// readValuesByKey reads each partition twice. It fails if the reads differ, or if a key is in two partitions.
func readValuesByKey(t *testing.T, partitioner *Partitioner) map[string][]string {
	valuesByKey := map[string][]string{}
	require.NoError(t, partitioner.ForEachPartition(func(partition *Partition) error {
		reads := [2]map[string][]string{{}, {}}
		for _, values := range reads {
			require.NoError(t, partition.ForEachRecord(func(key, value []byte) error {
				values[string(key)] = append(values[string(key)], string(value))
				return nil
			}))
		}
		require.NotEmpty(t, reads[0])
		require.Equal(t, reads[0], reads[1])
		for key, values := range reads[0] {
			require.Nil(t, valuesByKey[key], "key %q is in two partitions", key)
			valuesByKey[key] = values
		}
		return nil
	}))
	return valuesByKey
}

func TestEachKeyIsInOnePartitionInInsertionOrder(t *testing.T) {
	for name, testCase := range map[string]struct {
		config   Config
		usesFile bool
	}{
		"memory":          {Config{MaxMemoryBytes: 1 << 30, BlockBytes: 256}, false},
		"memory and file": {Config{MaxMemoryBytes: 20_000, BlockBytes: 256}, true},
		"file":            {Config{}, true},
		"repartitioned":   {Config{BlockBytes: 256, MaxPartitionBytes: 1}, true},
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, " seed ", seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				partitioner := New(testCase.config)
				defer partitioner.Close()
				expected := map[string][]string{}
				for i := range 3000 {
					// Half of the records have the empty key, and a few values are larger than a block.
					key := strings.Repeat(fmt.Sprint(random.IntN(500)), random.IntN(2))
					value := strings.Repeat(fmt.Sprint(i), random.IntN(20))
					if random.IntN(500) == 0 {
						value = strings.Repeat("x", 2*defaultBlockBytes)
					}
					require.NoError(t, partitioner.AddRecord([]byte(key), []byte(value)))
					expected[key] = append(expected[key], value)
				}
				assert.Equal(t, testCase.usesFile, partitioner.store.file != nil)
				assert.Equal(t, expected, readValuesByKey(t, partitioner))
			})
		}
	}
}

func TestOversizedPartitionsAreSplit(t *testing.T) {
	const maxPartitionBytes, blockBytes = 512, 128
	partitioner := New(Config{BlockBytes: blockBytes, MaxPartitionBytes: maxPartitionBytes})
	defer partitioner.Close()
	for i := range 5000 {
		require.NoError(t, partitioner.AddRecord(fmt.Appendf(nil, "%060d", i), nil))
	}
	require.NoError(t, partitioner.ForEachPartition(func(partition *Partition) error {
		require.Less(t, partition.byteCount+len(partition.buffer), maxPartitionBytes+blockBytes)
		return nil
	}))
}

func TestConcurrentWritersLoseNoRecord(t *testing.T) {
	const writerCount, keyCount = 4, 1000
	partitioner := New(Config{MaxMemoryBytes: 1000, BlockBytes: 32})
	defer partitioner.Close()
	var writers sync.WaitGroup
	for writerIndex := range writerCount {
		writers.Go(func() {
			for i := range keyCount {
				assert.NoError(t, partitioner.AddRecord(fmt.Append(nil, i), fmt.Append(nil, writerIndex)))
			}
		})
	}
	writers.Wait()
	valuesByKey := readValuesByKey(t, partitioner)
	require.Len(t, valuesByKey, keyCount)
	for key, values := range valuesByKey {
		require.ElementsMatch(t, []string{"0", "1", "2", "3"}, values, "key %s", key)
	}
}

func TestTemporaryFileIsUnlinked(t *testing.T) {
	directory := t.TempDir()
	t.Setenv("TMPDIR", directory)
	partitioner := New(Config{BlockBytes: 1})
	defer partitioner.Close()
	require.NoError(t, partitioner.AddRecord([]byte("key"), nil))
	require.NotNil(t, partitioner.store.file)
	entries, err := os.ReadDir(directory)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestWriteErrorNamesTemporaryDirectory(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", directory)
	partitioner := New(Config{BlockBytes: 1})
	defer partitioner.Close()
	err := partitioner.AddRecord([]byte("key"), nil)
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.ErrorContains(t, err, directory+" (set TMPDIR")
}

func TestVisitorErrorStopsIteration(t *testing.T) {
	partitioner := New(Config{BlockBytes: 1})
	defer partitioner.Close()
	for i := range 100 {
		require.NoError(t, partitioner.AddRecord(fmt.Append(nil, i%10), nil))
	}
	expected := errors.New("visitor failed")
	callCount := 0
	err := partitioner.ForEachPartition(func(partition *Partition) error {
		return partition.ForEachRecord(func(_, _ []byte) error {
			callCount++
			return expected
		})
	})
	require.ErrorIs(t, err, expected)
	assert.Equal(t, 1, callCount)
}
