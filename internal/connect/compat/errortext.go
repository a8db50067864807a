package compat

import "strings"

// ParseReadFailure returns the cause in logMessage, if Benthos logged it because an input failed to read. Benthos
// reports that error in no other way.
func ParseReadFailure(logMessage string) (cause string, isReadFailure bool) {
	cause, isReadFailure = strings.CutPrefix(logMessage, "Failed to read message: ")
	return strings.TrimSpace(cause), isReadFailure
}

// IsRejectErrored reports whether err is a nack from the reject_errored output. That error has no type of its own, so
// only its text identifies it.
func IsRejectErrored(err error) bool {
	return strings.Contains(err.Error(), "rejecting due to failed processing")
}
