package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

var errTransient = errors.New("connection reset")

func TestDoRetriesTransientErrorsWithoutLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const failureCount = 1000
		attemptCount := 0
		retryCount := 0
		previousAttemptTime := time.Now()
		err := Do(t.Context(), func() error {
			assert.LessOrEqual(t, time.Since(previousAttemptTime), maxInterval*5/4)
			previousAttemptTime = time.Now()
			attemptCount++
			if attemptCount <= failureCount {
				return errTransient
			}
			return nil
		}, func(err error) {
			require.ErrorIs(t, err, errTransient)
			retryCount++
		})
		require.NoError(t, err)
		assert.Equal(t, failureCount, retryCount)
	})
}

func TestDoReturnsPermanentErrorAfterOneAttempt(t *testing.T) {
	expected := fmt.Errorf("commit: %w", fatal.New(fatal.AuthFailed, errTransient, "Check the password."))
	attemptCount := 0
	err := Do(t.Context(), func() error {
		attemptCount++
		return expected
	}, nil)
	assert.Equal(t, expected, err)
	assert.Equal(t, 1, attemptCount)
}

func TestDoEndsWithContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, Do(ctx, func() error { return errTransient }, nil), context.DeadlineExceeded)
	})
}

func TestDoWithinReturnsLastErrorAtLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.Equal(t, errTransient, DoWithin(t.Context(), time.Minute, func() error { return errTransient }, nil))
		assert.InDelta(t, 53, time.Since(start).Seconds(), 7)
	})
}

func TestWaitIsBoundedAfterManyConflicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := NewConflictBackOff()
		for range 100 {
			start := time.Now()
			require.NoError(t, Wait(t.Context(), policy))
			assert.LessOrEqual(t, time.Since(start), 2*conflictMaxInterval)
		}
	})
}
