package cdc

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

// operationRetrier retries the operations of one component: the Source, or the reader of one database.
type operationRetrier struct {
	config *Config
	// component is the prefix of permanent errors and of log lines.
	component        string
	hasReachedSource func() bool
	// onError receives each error that is retried, and then nil if the operation succeeds.
	onError func(error)
}

// retryOperation calls operation until it succeeds, it returns a permanent error, or ctx is canceled.
func (r operationRetrier) retryOperation(ctx context.Context, operation func(context.Context) error) error {
	hasRetried := false
	runAttempt := func() error {
		err := operation(ctx)
		if err == nil || fatal.IsFatal(err) || ctx.Err() != nil {
			return err
		}
		return r.classifyError(err)
	}
	err := retry.Do(ctx, runAttempt, func(err error) {
		hasRetried = true
		r.logRetry(err)
		r.onError(err)
	})
	if err != nil && !fatal.IsFatal(err) {
		return ctx.Err()
	}
	if err == nil && hasRetried {
		r.onError(nil)
	}
	return err
}

// classifyError is Address.ClassifyError, with the name of the component in a permanent error.
func (r operationRetrier) classifyError(err error) error {
	err = r.config.Address.ClassifyError(err)
	// A finite run must not retry a mistyped address indefinitely.
	unreachableError, isUnreachable := errors.AsType[client.UnreachableError](err)
	if isUnreachable && !unreachableError.WasConnected && r.config.isFinite() && !r.hasReachedSource() {
		err = r.config.Address.ClassifyFinalError(err)
	}
	if fatalError, ok := errors.AsType[*fatal.Error](err); ok {
		return fatal.New(fatalError.Reason, fmt.Errorf("%s: %w", r.component, fatalError.Cause), fatalError.Remedy)
	}
	return err
}

func (r operationRetrier) logRetry(err error) {
	unreachableError, isUnreachable := errors.AsType[client.UnreachableError](err)
	_, isServerError := errors.AsType[mongo.ServerError](err)
	switch {
	case isUnreachable && !unreachableError.WasConnected:
		r.config.Log.Errorf("%s: %v. %s Retrying.", fatal.SourceUnreachable, err, client.UnreachableRemedy)
	case isServerError:
		r.config.Log.Errorf("Reading MongoDB failed (%s): %v. Retrying from the last position.", r.component, err)
	default: // such as an error of the checkpoint cache, which names its key
		r.config.Log.Errorf("%s: %v. Retrying.", r.component, err)
	}
	if r.config.OnRetry != nil {
		r.config.OnRetry()
	}
}
