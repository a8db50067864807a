package leaktest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestGoroutineIsLeakedOnlyAfterTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ignoreExistingGoroutines := goleak.IgnoreCurrent()
		go time.Sleep(2 * time.Second)
		require.ErrorContains(t, WaitForGoroutines(time.Second, ignoreExistingGoroutines), "time.Sleep")
		require.NoError(t, WaitForGoroutines(exitTimeout, ignoreExistingGoroutines))
	})
}
