package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

func TestClassifyError(t *testing.T) {
	const transient = ""
	for expected, causes := range map[fatal.Reason][]error{
		transient: {
			io.EOF, os.ErrDeadlineExceeded, context.DeadlineExceeded, syscall.ECONNREFUSED, kerr.NotEnoughReplicas,
			kerr.UnknownTopicOrPartition, kerr.RebalanceInProgress, kerr.UnknownProducerID, kerr.UnknownServerError,
		},
		fatal.TLSFailed:        {&tls.CertificateVerificationError{Err: io.EOF}, tls.RecordHeaderError{}},
		fatal.AuthFailed:       {kerr.SaslAuthenticationFailed, kerr.GroupAuthorizationFailed, errLoginRejected},
		fatal.OffsetOutOfRange: {kerr.OffsetOutOfRange, &kgo.ErrDataLoss{}, errTopicRecreated, errOffsetsExpired},
		fatal.MessageTooLarge:  {&recordTooLargeError{error: kerr.MessageTooLarge}},
		fatal.BadConfig:        {kerr.InvalidTopicException, kerr.InvalidRecord, errTopicMissing},
		fatal.BrokerRejected:   {kerr.PolicyViolation, kerr.InvalidTimestamp, kerr.UnsupportedCompressionType},
	} {
		for _, cause := range causes {
			err := OutputComponent.classifyError(fmt.Errorf("request: %w", cause))
			require.ErrorIs(t, err, cause)
			fatalErr, isPermanent := errors.AsType[*fatal.Error](err)
			require.Equal(t, expected != transient, isPermanent, err)
			if isPermanent {
				assert.Equal(t, expected, fatalErr.Reason, err)
				assert.NotEmpty(t, fatalErr.Remedy)
				assert.ErrorContains(t, err, "kafka output")
			}
		}
	}
}

func TestRetriableBrokerErrorsAreTransient(t *testing.T) {
	for code := range int16(200) {
		if err := kerr.ErrorForCode(code); kerr.IsRetriable(err) {
			assert.False(t, fatal.IsFatal(InputComponent.classifyError(err)), err)
		}
	}
}
