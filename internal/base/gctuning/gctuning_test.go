package gctuning

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHeapGrowthBetweenCollections(t *testing.T) {
	for _, test := range []struct{ liveMiB, scannableMiB, expectedGrowthMiB int64 }{
		{0, 0, 0}, {10, 0, 40}, {32, 0, 64}, {128, 20, 64}, {1000, 0, 350},
		{50, 50, 100}, {100, 100, 116}, {160, 160, 64}, {1000, 1000, 350},
	} {
		percent := computeGCPercent(test.liveMiB<<20, test.scannableMiB<<20)
		assert.Equal(t, test.expectedGrowthMiB, test.liveMiB*int64(percent)/100, test)
	}
}
