package progress

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRateIsMeasuredFromFirstProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		tracker.SetDocuments("shop.orders", 1000, 10_000) // The snapshot is resumed, but still queued.
		time.Sleep(time.Minute)
		tracker.SetDocuments("shop.orders", 1000, 10_000)
		time.Sleep(2 * time.Second)
		tracker.SetDocuments("shop.orders", 4000, 10_000)
		tracker.SetBytes("a\x1b[2J", 0, 2_000_000)

		frame := tracker.renderFrame(time.Now(), 80)
		assert.Contains(t, frame, "████████░░░░░░░░░░░░ 40% of 10,000, 1,500/s, 4s left\n"+`a\x1b[2J`)
		assert.True(t, strings.HasSuffix(frame, "0% of 2.0 MB"+ansiEnableWrap+"\r\x1b[3A"), "%q", frame)
	})
}

func TestNothingIsLoggedWithoutTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		lines := make(chan string, 10)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go tracker.LogPeriodically(ctx, time.Second, func(format string, args ...any) {
			lines <- fmt.Sprintf(format, args...)
		})
		tracker.SetBytes("dump", 5, 10)
		assert.Equal(t, "Snapshotting dump: 50% of 10 B.", <-lines)
		tracker.SetBytes("dump", 10, 10)
		time.Sleep(5 * time.Second)
		assert.Empty(t, lines)
	})
}
