package aging

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
)

// simulateLowRate commits 10 orders per second of a simulated clock to both tables, and returns the peak disk usage of
// each minute.
func simulateLowRate(t *testing.T, minuteCount int) []DiskUsage {
	const ordersPerCommit = 10
	directory := t.TempDir()
	peaks := make([]DiskUsage, minuteCount)
	synctest.Test(t, func(t *testing.T) {
		tableWriter, err := startWriter(directory, maintenance.Policy{}, 2)
		require.NoError(t, err)
		defer func() { assert.NoError(t, tableWriter.End(t.Context())) }()
		for second := range 60 * minuteCount {
			batches, err := BuildOrderBatches(second*ordersPerCommit, ordersPerCommit)
			require.NoError(t, err)
			require.NoError(t, tableWriter.Write(t.Context(), batches))
			time.Sleep(time.Second)
			if second%2 == 0 {
				continue
			}
			usage, err := MeasureDiskUsage(directory)
			require.NoError(t, err)
			peaks[second/60] = peaks[second/60].Max(usage)
		}
	})
	return peaks
}

// checkLowRateUsage checks the limits in each minute, and that the file count stops growing after four minutes.
func checkLowRateUsage(t *testing.T, minuteCount int) {
	const steadyMinute = 3
	peaks := simulateLowRate(t, minuteCount)
	for minute, peak := range peaks {
		t.Logf("minute %d: %+v", minute+1, peak)
		assert.LessOrEqual(t, peak.FileCount, MaxLowRateFileCount)
		assert.LessOrEqual(t, max(peak.ByteCount, peak.AllocatedBytes), int64(MaxLowRateBytes))
		assert.LessOrEqual(t, peak.FileCount, peaks[steadyMinute].FileCount*11/10)
	}
}

func TestLowRateDiskUsageIsBounded(t *testing.T) { checkLowRateUsage(t, 5) }
