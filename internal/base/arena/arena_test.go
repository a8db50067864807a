package arena

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReserveChoosesCapacity(t *testing.T) {
	for name, testCase := range map[string]struct {
		length, capacity, byteCount      int
		expectedLength, expectedCapacity int
	}{
		"first block":         {0, 0, 10, 0, 10},
		"exact fit":           {6, 16, 10, 6, 16},
		"doubled block":       {7, 16, 10, 0, 32},
		"maximum block":       {maxBlockBytes, maxBlockBytes, 1, 0, maxBlockBytes},
		"oversized byteCount": {0, 16, maxBlockBytes + 1, 0, maxBlockBytes + 1},
	} {
		t.Run(name, func(t *testing.T) {
			block := Reserve(make([]byte, testCase.length, testCase.capacity), testCase.byteCount)
			assert.Len(t, block, testCase.expectedLength)
			assert.Equal(t, testCase.expectedCapacity, cap(block))
		})
	}
}

func TestAllocationsDoNotOverlap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var block []byte
	var expected, actual [][]byte
	for i := range 2000 {
		value := bytes.Repeat([]byte{byte(i)}, 1+random.IntN(500))
		block = Reserve(block, random.IntN(1000)) // An estimate may be too low.
		start := len(block)
		block = append(block, value...)
		expected = append(expected, value)
		actual = append(actual, SliceFrom(block, start))
	}
	for _, value := range actual {
		_ = append(value, "overflow"...)
	}
	require.Equal(t, expected, actual)
}
