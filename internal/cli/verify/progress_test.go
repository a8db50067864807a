package verify

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
)

func newProgress(clusterSeconds int, snapshotCollections ...string) Progress {
	token := change.Position{Seconds: uint32(clusterSeconds)}.LSN()
	return Progress{Summary: checkpoint.Summary{Token: token, SnapshotCollections: snapshotCollections}}
}

func TestWaitForKeysClassifiesPipelineState(t *testing.T) {
	const target = 1000
	for name, testCase := range map[string]struct {
		getProgress     func(elapsedSeconds int) Progress
		expectedState   PipelineState
		expectedSeconds int
	}{
		"past the target": {func(int) Progress { return newProgress(target + 1) }, StateCaughtUp, 0},
		"passes the target before the timeout": {
			func(elapsedSeconds int) Progress { return newProgress(target - 30 + elapsedSeconds) }, StateCaughtUp, 31,
		},
		"idle at the target": {func(int) Progress { return newProgress(target) }, StateCaughtUp, 2},
		"lag exceeds the timeout": {
			func(elapsedSeconds int) Progress { return newProgress(elapsedSeconds) }, StateLagging, 60,
		},
		"snapshot in progress": {func(elapsedSeconds int) Progress {
			progress := newProgress(2*target, "c")
			progress.SnapshotRowCount = int64(elapsedSeconds)
			return progress
		}, StateLagging, 60},
		"snapshot of another collection": {func(int) Progress { return newProgress(2*target, "d") }, StateCaughtUp, 0},
		"stalled with unknown run state": {func(int) Progress { return newProgress(1) }, StateStopped, 13},
		"stopped": {
			func(int) Progress { return Progress{Summary: newProgress(1).Summary, IsStopped: true} }, StateStopped, 0,
		},
		"stalled while running": {
			func(int) Progress { return Progress{Summary: newProgress(1).Summary, IsRunning: true} }, StateLagging, 60,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				getElapsedSeconds := func() int { return int(time.Since(start) / time.Second) }
				watcher := newProgressWatcher(&Config{
					CommitInterval: time.Second,
					WaitTimeout:    time.Minute,
					ReadProgress: func(context.Context, string) (Progress, error) {
						return testCase.getProgress(getElapsedSeconds()), nil
					},
				}, false)
				lag, err := watcher.waitForKeys(t.Context(), nil, []string{testKey}, bson.Timestamp{T: target})
				require.NoError(t, err)
				assert.Equal(t, testCase.expectedState, lag.State)
				assert.Equal(t, testCase.expectedSeconds, getElapsedSeconds())
			})
		})
	}
}
