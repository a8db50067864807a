package spill

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSorterReturnsRecordsInKeyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	keys := make([]string, 20_000)
	for i := range keys {
		// The keys are shorter and longer than sortEntry.keyPrefix, and some differ only in trailing zeros.
		keys[i] = fmt.Sprint(strings.Repeat("k", random.IntN(10)), random.IntN(500), "\x00\x00"[:random.IntN(3)])
	}
	formatValue := func(key string) string { return strings.Repeat(key, 10) }
	bufferSizes := map[string]int{"in memory": 4 << 20, "one merge": 512 << 10, "many merges": 16 << 10}
	for name, bufferBytes := range bufferSizes {
		t.Run(name, func(t *testing.T) {
			sorter := NewSorter("sorter-test-", bufferBytes)
			defer sorter.Close()
			var producers sync.WaitGroup
			for chunk := range slices.Chunk(keys, len(keys)/4) {
				producers.Go(func() {
					for _, key := range chunk {
						assert.NoError(t, sorter.AddRecord([]byte(key), []byte(formatValue(key))))
					}
				})
			}
			producers.Wait()
			assert.Equal(t, name != "in memory", sorter.store.file != nil)
			var sortedKeys []string
			require.NoError(t, sorter.ForEachRecord(t.Context(), func(key, value []byte) error {
				require.Equal(t, formatValue(string(key)), string(value))
				sortedKeys = append(sortedKeys, string(key))
				return nil
			}))
			assert.Equal(t, slices.Sorted(slices.Values(keys)), sortedKeys)
		})
	}
}

func TestSorterRejectsCorruptTemporaryFile(t *testing.T) {
	sorter := NewSorter("sorter-test-", 1)
	defer sorter.Close()
	require.NoError(t, sorter.AddRecord([]byte("key"), []byte("value")))
	_, err := sorter.store.file.WriteAt([]byte("x"), sorter.store.fileSize-1)
	require.NoError(t, err)
	require.ErrorContains(t, sorter.ForEachRecord(t.Context(), func(_, _ []byte) error { return nil }), "checksum")
}

func TestSorterStopsWhenCanceled(t *testing.T) {
	sorter := NewSorter("sorter-test-", 1)
	defer sorter.Close()
	require.NoError(t, sorter.AddRecord([]byte("key"), nil))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, sorter.ForEachRecord(ctx, func(_, _ []byte) error { return nil }), context.Canceled)
}
