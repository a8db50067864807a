// Package fatal defines the errors that stop a pipeline.
package fatal

import (
	"errors"
	"fmt"
)

// Error is a permanent failure, which a retry cannot resolve. Every other error is transient.
type Error struct {
	Reason Reason
	Cause  error
	// Remedy tells the operator how to resolve the error.
	Remedy string
}

// New returns a fatal error.
func New(reason Reason, cause error, remedy string) *Error {
	return &Error{Reason: reason, Cause: cause, Remedy: remedy}
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %v. %s", e.Reason, e.Cause, e.Remedy)
}

func (e *Error) Unwrap() error { return e.Cause }

// IsFatal reports whether err wraps an *Error.
func IsFatal(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// HasReason reports whether err wraps an *Error with reason.
func HasReason(err error, reason Reason) bool {
	fatalErr, ok := errors.AsType[*Error](err)
	return ok && fatalErr.Reason == reason
}

// PrefixCause prepends a component or an operation to the message of err, which may be nil. An *Error gets the prefix
// in its Cause, because callers report the *Error and discard the errors that wrap it.
func PrefixCause(prefix string, err error) error {
	if err == nil {
		return nil
	}
	if fatalErr, ok := errors.AsType[*Error](err); ok {
		return New(fatalErr.Reason, fmt.Errorf("%s: %w", prefix, fatalErr.Cause), fatalErr.Remedy)
	}
	return fmt.Errorf("%s: %w", prefix, err)
}
