package client

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

func newServerError(code int, message string, labels ...string) error {
	response, _ := bson.Marshal(bson.M{"ok": 0, "code": code, "errmsg": message})
	err := mongo.CommandError{Code: int32(code), Message: message, Labels: labels, Raw: response}
	return fmt.Errorf("find: %w", err)
}

// getFatalReason returns the reason with which ClassifyError makes err permanent, or "" if err is transient.
func getFatalReason(err error) fatal.Reason {
	if fatalError, ok := errors.AsType[*fatal.Error](new(Address).ClassifyError(err)); ok {
		return fatalError.Reason
	}
	return ""
}

func TestClassifyErrorAllowsOnlyKnownTransientErrors(t *testing.T) {
	driverSpecificationCodes := []int{
		6, 7, 43, 63, 89, 91, 133, 134, 150, 189, 234, 262, 9001, 10058, 10107, 11600, 11602, 13388, 13435, 13436,
	}
	for _, code := range driverSpecificationCodes {
		t.Run(fmt.Sprint("transient code ", code), func(t *testing.T) {
			assert.Empty(t, getFatalReason(newServerError(code, "message")))
		})
	}
	for code, expected := range map[int]fatal.Reason{
		0: fatal.SourceFailed, 2: fatal.SourceFailed, 10334: fatal.SourceFailed, 7654321: fatal.SourceFailed,
		13: fatal.AuthFailed, 18: fatal.AuthFailed, 73: fatal.BadConfig, 115: fatal.SourceUnsupported,
		280: fatal.ResumeTokenInvalid, 286: fatal.ResumeTokenInvalid, 464: fatal.ResumeTokenInvalid,
	} {
		t.Run(fmt.Sprint("permanent code ", code), func(t *testing.T) {
			assert.Equal(t, expected, getFatalReason(newServerError(code, "message")))
		})
	}
	assert.Empty(t, getFatalReason(newServerError(7654321, "message", "ResumableChangeStreamError")))
	assert.Empty(t, getFatalReason(mongo.CommandError{Labels: []string{"NetworkError"}, Wrapped: io.EOF}))
}

func TestClassifyErrorReturnsOtherErrorsUnchanged(t *testing.T) {
	for _, err := range []error{
		nil,
		&net.OpError{Op: "read", Err: io.EOF},
		fmt.Errorf("cannot save the checkpoint: %w", fatal.New(fatal.AuthFailed, io.EOF, "Check the catalog.")),
	} {
		assert.Equal(t, err, new(Address).ClassifyError(err))
	}
}

func TestClassifyErrorQuotesNoDocumentForAnyCode(t *testing.T) {
	const message = `not authorized on shop to execute command { find: "c", filter: { _id: "SECRET" } }`
	for code := range 41_000 {
		err := new(Address).ClassifyError(newServerError(code, message))
		require.NotContains(t, err.Error(), "SECRET", code)
		require.True(t, HasErrorCode(err, code), code)
	}
	err := new(Address).ClassifyError(newServerError(CodeUnauthorized, message))
	assert.ErrorContains(t, err, "not authorized on shop to execute command find")
}
