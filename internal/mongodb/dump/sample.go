package dump

import (
	"maps"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// maxSampleSize bounds a keySample. Beyond it, a ratio is estimated with a standard error below 0.2%.
const maxSampleSize = 1 << 17

// keySample maps the keys whose hash is at most maxHash. It holds every key until it exceeds maxSampleSize.
// Sampling by hash selects the same keys from a dump and from a table.
type keySample[V any] struct {
	maxHash uint64
	values  map[uint64]V
}

func newKeySample[V any]() *keySample[V] {
	return &keySample[V]{maxHash: math.MaxUint64, values: map[uint64]V{}}
}

func hashKey(key change.Key) uint64 { return xxh3.HashSeed(key.Text, xxh3.HashString(key.Type)) }

func (s *keySample[V]) putValue(hash uint64, value V) {
	if hash > s.maxHash {
		return
	}
	s.values[hash] = value
	if len(s.values) > maxSampleSize {
		s.maxHash /= 2
		maps.DeleteFunc(s.values, func(hash uint64, _ V) bool { return hash > s.maxHash })
	}
}

func (s *keySample[V]) isComplete() bool { return s.maxHash == math.MaxUint64 }
