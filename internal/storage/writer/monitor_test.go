package writer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestMonitorSlowsDownOnlyAfterTwoSlowChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		checkDurations := []time.Duration{0, 3 * time.Second, 0, time.Second, time.Second, 0}
		var intervals []time.Duration
		checkEndTime := time.Now()
		monitor := Monitor{ListTargets: func() map[warehouse.TableName][]string {
			time.Sleep(checkDurations[len(intervals)])
			intervals = append(intervals, time.Since(checkEndTime)-checkDurations[len(intervals)])
			checkEndTime = time.Now()
			if len(intervals) == len(checkDurations) {
				cancel()
			}
			return nil
		}}
		require.NoError(t, monitor.Run(ctx))
		expected := []time.Duration{
			0, minMonitorInterval, minMonitorInterval, minMonitorInterval, minMonitorInterval,
			monitorIdleFactor * time.Second,
		}
		assert.Equal(t, expected, intervals)
	})
}
