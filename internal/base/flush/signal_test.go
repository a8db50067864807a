package flush

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func TestRaiseClosesAnExistingChannel(t *testing.T) {
	var signal Signal
	channel := signal.Raised()
	assert.False(t, isClosed(channel))
	signal.Raise()()
	assert.True(t, isClosed(channel))
	assert.False(t, isClosed(signal.Raised()))
}

func TestSignalIsRaisedWhileAnyWaiterRemains(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var signal Signal
	var lowerFuncs []func()
	for range 1000 {
		if len(lowerFuncs) == 0 || random.IntN(5) < 2 {
			lowerFuncs = append(lowerFuncs, signal.Raise())
		} else {
			i := random.IntN(len(lowerFuncs))
			lowerFuncs[i]()
			lowerFuncs[i]() // A second call must have no effect.
			lowerFuncs = slices.Delete(lowerFuncs, i, i+1)
		}
		require.Equal(t, len(lowerFuncs) > 0, isClosed(signal.Raised()))
	}
}
