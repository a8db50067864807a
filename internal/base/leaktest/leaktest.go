// Package leaktest checks that tests leave no goroutine running.
//
// goleak gives a goroutine less than half a second to exit, which a loaded machine can exceed. This package repeats
// goleak's check until a timeout.
package leaktest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const exitTimeout = time.Minute

// VerifyTestMain runs the tests and exits the process. If they pass, it fails unless WaitForGoroutines succeeds.
func VerifyTestMain(m *testing.M, options ...goleak.Option) {
	exitCode := m.Run()
	if exitCode == 0 {
		if err := WaitForGoroutines(exitTimeout, options...); err != nil {
			fmt.Fprintln(os.Stderr, err)
			exitCode = 1
		}
	}
	os.Exit(exitCode)
}

// WaitForGoroutines blocks until every other goroutine that options do not ignore has exited. After timeout, it
// returns an error with the stacks of the remaining ones.
func WaitForGoroutines(timeout time.Duration, options ...goleak.Option) error {
	deadline := time.Now().Add(timeout)
	for {
		if err := goleak.Find(options...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
