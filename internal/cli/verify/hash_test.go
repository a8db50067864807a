package verify

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func TestEqualNumbersHaveEqualTerms(t *testing.T) {
	integers := []int64{0, 1, -1, 1 << 53, 1<<53 + 1, math.MaxInt64, math.MinInt64}
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		integers = append(integers, int64(random.Uint64())>>random.IntN(64))
	}
	const at = position(7)
	for _, integer := range integers {
		expected := at.hashInteger(termInteger, integer)
		decimal := flatten.Value{Kind: flatten.Long, Number: integer}
		require.True(t, decimal.ConvertExactly(flatten.Decimal))
		unscaled := decimal.AppendUnscaled(nil)
		require.Equal(t, expected, at.hashDecimal(unscaled), integer)
		unscaled[decimalBytes-1] ^= 1
		require.NotEqual(t, expected, at.hashDecimal(unscaled), integer)

		double := flatten.Value{Kind: flatten.Long, Number: integer}
		require.Equal(t, double.ConvertExactly(flatten.Real), expected == at.hashDouble(float64(integer)), integer)
	}
	require.NotEqual(t, at.hashDouble(0), at.hashDouble(math.Copysign(0, -1)))
}
