package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// Component identifies the input or the output in error messages.
type Component string

// The two components that use a Cluster.
const (
	InputComponent  Component = "kafka input"
	OutputComponent Component = "kafka output"
)

// These errors are conditions that no single broker response indicates. The caller detects them, and classifyError
// makes them fatal.
var (
	errInvalidConfig  = errors.New("invalid config")
	errUnreachable    = errors.New("no Kafka broker answers")
	errLoginRejected  = errors.New("the broker closes each connection at login")
	errTopicMissing   = errors.New("there is no topic")
	errTopicRecreated = errors.New("the topic was deleted and created again")
	errOffsetsExpired = errors.New("the group's offsets have expired or were deleted")
)

// recoverableErrors are not Retriable in kerr, because the same request would fail again. They are transient here,
// because the client rejoins its group or renews its producer id, or because the brokers' state changes.
var recoverableErrors = []error{
	kerr.UnknownServerError, kerr.OperationNotAttempted, kerr.RebootstrapRequired, kerr.InvalidReplicationFactor,
	kerr.StaleControllerEpoch, kerr.StaleBrokerEpoch, kerr.ReassignmentInProgress,
	kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.MemberIDRequired,
	kerr.FencedMemberEpoch, kerr.StaleMemberEpoch, kerr.GroupIDNotFound,
	kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch,
	kerr.InvalidProducerIDMapping, kerr.ConcurrentTransactions,
}

// recordTooLargeError is a rejected record or batch, with the max.message.bytes that it requires.
type recordTooLargeError struct {
	error
	requiredBytes int
	isBatch       bool
}

// classifyError returns a *fatal.Error if err is permanent, and otherwise err.
func (c Component) classifyError(err error) error {
	if err == nil || fatal.IsFatal(err) {
		return err
	}
	reason, remedy := c.findReason(err)
	if reason == "" {
		return err
	}
	return fatal.New(reason, fmt.Errorf("%s: %w", c, err), remedy)
}

// findReason returns an empty reason for a transient error.
func (c Component) findReason(err error) (reason fatal.Reason, remedy string) {
	tooLargeErr, isTooLarge := errors.AsType[*recordTooLargeError](err)
	brokerErr, isBrokerErr := errors.AsType[*kerr.Error](err)
	switch {
	case isTLSError(err):
		return fatal.TLSFailed, "Check tls.enabled, tls.root_cas_file and tls.client_certs, and that the port uses TLS."
	case isAnyError(err, errLoginRejected, kerr.SaslAuthenticationFailed,
		kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState):
		return fatal.AuthFailed, "Check sasl.mechanism, sasl.user and sasl.password."
	case isAnyError(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		return fatal.AuthFailed,
			"Grant the user Read on the input's topics and group, and Write on the output's topics."
	case errors.Is(err, errUnreachable):
		return fatal.SourceUnreachable, "Check addresses, tls and sasl."
	case errors.Is(err, errTopicMissing) && c == InputComponent:
		return fatal.InputFailed, "Check topics, or create it."
	case errors.Is(err, errTopicMissing):
		return fatal.BadConfig, "Check topic, or create it, and run again."
	case isAnyError(err, kerr.OffsetOutOfRange, errTopicRecreated, errOffsetsExpired),
		hasErrorType[*kgo.ErrDataLoss](err):
		return fatal.OffsetOutOfRange, "Kafka no longer has the group's offset, so changes may be missing. Use a new " +
			"consumer_group to read the remaining records, snapshot the source into the topic again, " +
			"and increase the topic's retention."
	case hasErrorType[*kgo.ErrDecompressTooLarge](err):
		return fatal.MessageTooLarge, "Move the group's offset past that batch."
	case isTooLarge && tooLargeErr.isBatch:
		return fatal.MessageTooLarge, fmt.Sprintf("Raise the topic's max.message.bytes to %d, "+
			"or lower the output's max_batch_bytes to it, and run again.", tooLargeErr.requiredBytes)
	case isTooLarge:
		return fatal.MessageTooLarge, fmt.Sprintf("Raise the topic's max.message.bytes to at least %d, "+
			"or remove the large field with exclude_fields, and run again.", tooLargeErr.requiredBytes)
	case errors.Is(err, errInvalidConfig):
		return fatal.BadConfig, "Correct the config of the " + string(c) + "."
	case errors.Is(err, kerr.InvalidRecord):
		return fatal.BadConfig, "If the topic is compacted, every record needs a key: set key on the output."
	case errors.Is(err, kerr.InvalidTopicException):
		return fatal.BadConfig, "A topic's name has at most 249 ASCII letters, digits, dots, underscores and hyphens."
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fatal.BadConfig, "Set group.session_timeout within the broker's group.min.session.timeout.ms " +
			"and group.max.session.timeout.ms."
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fatal.BadConfig, "Another program is using the consumer_group: set a different one for this pipeline."
	case isBrokerErr && !brokerErr.Retriable && !isAnyError(err, recoverableErrors...):
		return fatal.BrokerRejected, "Change the broker, topic or component setting that " + brokerErr.Message +
			" refers to, and run again. The broker's log has the details."
	}
	return "", ""
}

func isTLSError(err error) bool {
	// crypto/tls reports the peer's alerts as an operation of this name.
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "remote error" {
		return true
	}
	// kgo has no type for a TLS alert that arrives on a plaintext connection.
	return hasErrorType[*tls.CertificateVerificationError](err) || hasErrorType[tls.RecordHeaderError](err) ||
		strings.Contains(err.Error(), "tls alert record")
}

func hasErrorType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isAnyError(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
