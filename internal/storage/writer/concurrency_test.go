package writer_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestConcurrentSinksWriteEachRowOnce(t *testing.T) {
	t.Parallel()
	rows := generateHistory(400)
	directory := t.TempDir()
	var writers sync.WaitGroup
	for seed, fixture := range []*sinkFixture{newSinkFixture(t, directory), newSinkFixture(t, directory)} {
		writers.Go(func() {
			writeInRandomOrder(rand.New(rand.NewPCG(uint64(seed), 0)), rows, func() *sinkFixture { return fixture })
		})
	}
	writers.Wait()
	assert.ElementsMatch(t, rows, newSinkFixture(t, directory).readRows())
}

func TestStaleSinkDeduplicatesAgainstConcurrentCommit(t *testing.T) {
	t.Parallel()
	rows := generateHistory(6)
	directory := t.TempDir()
	current, previous := newSinkFixture(t, directory), newSinkFixture(t, directory)
	for i, row := range rows {
		current, previous = previous, current
		current.writeBatches(newBatch(fmt.Sprintf(`{"f%d":1}`, i/3), rows[max(0, i-1)], row))
	}
	assert.ElementsMatch(t, rows, current.readRows())
}
