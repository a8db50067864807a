// Package retry is the retry policy for transient errors.
//
// Each service classifies its errors in one function, which returns a *fatal.Error for a permanent error.
// This package retries every other error, with exponential backoff and jitter.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

const (
	initialInterval = 100 * time.Millisecond
	maxInterval     = 10 * time.Second

	conflictInitialInterval = time.Millisecond
	conflictMaxInterval     = 128 * time.Millisecond
)

// NewBackOff returns the delays between attempts after a transient error.
func NewBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     initialInterval,
		MaxInterval:         maxInterval,
		Multiplier:          2,
		RandomizationFactor: 0.25,
	}
}

// NewConflictBackOff returns the delays between attempts after an optimistic concurrency conflict. They are fully
// randomized, so that competing writers desynchronize, and short, so that no writer is starved.
func NewConflictBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     conflictInitialInterval,
		MaxInterval:         conflictMaxInterval,
		Multiplier:          2,
		RandomizationFactor: 1,
	}
}

// Do calls operation until it succeeds, returns a *fatal.Error, or ctx ends. onRetry, which may be nil, receives each
// error that is retried.
func Do(ctx context.Context, operation func() error, onRetry func(error)) error {
	return DoWithin(ctx, 0, operation, onRetry)
}

// DoWithin is Do for a caller that must terminate, such as a command. It starts no attempt after maxElapsed, and then
// returns the last error. A maxElapsed of 0 is no limit.
func DoWithin(ctx context.Context, maxElapsed time.Duration, operation func() error, onRetry func(error)) error {
	policy := NewBackOff()
	attempt := func() (struct{}, error) {
		start := time.Now()
		err := operation()
		if fatal.IsFatal(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		// A long-running operation, such as a change stream, recovered between its two errors.
		if time.Since(start) > maxInterval {
			policy.Reset()
		}
		return struct{}{}, err
	}
	notify := func(err error, _ time.Duration) {
		if onRetry != nil {
			onRetry(err)
		}
	}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(maxElapsed), backoff.WithNotify(notify))
	return backoff.LastError(err)
}

// Wait blocks for the next delay of policy. It returns ctx.Err() if ctx ends first.
func Wait(ctx context.Context, policy backoff.BackOff) error { return Sleep(ctx, policy.NextBackOff()) }

// Sleep blocks for delay. It returns ctx.Err() if ctx ends first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
