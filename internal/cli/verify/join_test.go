package verify

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/spill"
)

func TestHashJoinVisitsEachKeyOnce(t *testing.T) {
	for name, config := range map[string]spill.Config{
		"default":       joinSpillConfig,
		"repartitioned": {MaxPartitionBytes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			join := newHashJoin(config)
			defer join.close()
			expected := map[string]keyState{}
			for i := range 100_000 {
				key := fmt.Sprint("key", random.IntN(1+random.IntN(2)*20_000)) // Half of the records have key0.
				input := keyRecord{
					kind:      recordKind(random.IntN(3)),
					key:       []byte(key),
					lsn:       fmt.Appendf(nil, "%0100d", random.Int64()),
					rowDigest: rowDigest{sum: uint64(i)},
				}
				require.NoError(t, join.addRecord(&input))
				state := expected[key]
				state.addRecord(input.kind, string(input.lsn), input.rowDigest)
				expected[key] = state
			}
			require.NoError(t, join.forEachKey(func(key string, actual *keyState) error {
				require.Equal(t, expected[key], *actual, key)
				delete(expected, key)
				return nil
			}))
			assert.Empty(t, expected)
		})
	}
}
