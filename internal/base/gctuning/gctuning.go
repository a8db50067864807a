// Package gctuning tunes the garbage collector of a program that imports it, unless GOGC or GOMEMLIMIT is set.
// It imports only the standard library, so Go initializes it before the large dependencies.
package gctuning

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// firstGCHeapBytes is the heap size that triggers the first collection. Collections of the small heap during
	// library initialization and the first batches took 0.15 s.
	firstGCHeapBytes = 128 << 20
	// With format: bson a collection takes about 10 ms at any heap size, because batches contain no pointers. A small
	// heap may therefore grow by minGrowthBytes, and a large one by minGCPercent instead of Go's default of 100%.
	minGrowthBytes = 64 << 20
	minGCPercent   = 35
	// The metadata of thousands of tables does contain pointers, and takes longer to scan than to allocate. The heap
	// may then grow by scanGrowthFactor times its scannable bytes, up to scanHeapLimitBytes.
	scanGrowthFactor   = 2
	scanHeapLimitBytes = 216 << 20
)

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(firstGCHeapBytes)
	runAfterGC(func() {
		updateGCPercent()
		debug.SetMemoryLimit(math.MaxInt64)
	})
}

func runAfterGC(callback func()) {
	runtime.AddCleanup(new(*byte), func(callback func()) { callback() }, callback)
}

// updateGCPercent sets the heap growth that triggers the next collection, and reschedules itself after it.
func updateGCPercent() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(computeGCPercent(int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())))
	runAfterGC(updateGCPercent)
}

// computeGCPercent returns at most 400, because the live heap can grow before the percentage is next updated.
func computeGCPercent(liveBytes, scannableBytes int64) int {
	growthBytes := max(minGrowthBytes, min(scanGrowthFactor*scannableBytes, scanHeapLimitBytes-liveBytes))
	return int(min(max(100*growthBytes/max(liveBytes, 1), minGCPercent), 400))
}
