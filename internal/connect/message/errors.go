package message

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/change"
)

// CheckError returns an error without document values if msg is errored, or is a BSON batch that a processor replaced.
// No output may write such a message.
func CheckError(msg *service.Message) error {
	if err := msg.GetError(); err != nil {
		recordFailure(msg)
		return redact.Error(err)
	}
	if GetMetadata(msg, MetaFormat) != formatBSON {
		return nil
	}
	// A mutation processor replaces a BSON batch with {} and reports no error.
	if payload, _ := msg.AsBytes(); !change.IsBatch(payload) {
		return errBatchReplaced
	}
	return nil
}

// NewFatalError returns the error that stops a pipeline because of msg. It identifies the message, but includes
// nothing of the payload, which may contain values that were to be masked. cause must quote no document value: pass the
// error of another component through CheckError or redact.Error.
func NewFatalError(msg *service.Message, cause error) error {
	recordFailure(msg)
	if fatalErr, ok := errors.AsType[*fatal.Error](cause); ok {
		return fatalErr
	}
	summary := describeMessage(msg) + " failed"
	if safeErr, ok := errors.AsType[*redact.SafeError](cause); ok && safeErr.Component != "" {
		summary += " in the processor " + safeErr.Component
	}
	if GetMetadata(msg, MetaFormat) == formatBSON && !errors.Is(cause, errBatchReplaced) {
		cause = fmt.Errorf("%w (the message is a BSON batch: "+
			"to use Bloblang on its documents, use kyma_map, or set format: json on the input)", cause)
	}
	remedy := change.MessageErroredRemedy
	if op, err := change.ParseOp(GetMetadata(msg, MetaOp)); err == nil && !op.HasFields() {
		// Routing a delete or a truncate record to a fallback output would leave deleted documents in current state.
		remedy = fmt.Sprintf("The message is a %s, which has no fields: use kyma_map, which skips it, "+
			`or run the processor only if ["insert", "update"].contains(@kyma_op).`, op)
	}
	return fatal.New(fatal.MessageErrored, fmt.Errorf("%s: %w", summary, cause), remedy)
}

// describeMessage identifies msg by its namespace, file path, key and input position, as far as they are known.
func describeMessage(msg *service.Message) string {
	description := "a message"
	if namespace := GetNamespace(msg); namespace.Collection != "" {
		description += " of " + namespace.String()
	}
	if path := GetMetadata(msg, "path"); path != "" {
		description += " from " + path
	}
	key := GetMetadata(msg, MetaKey)
	if key != "" {
		description += fmt.Sprintf(" with key %.200q", key)
	}
	if getKafkaPosition(msg) != nil || key == "" {
		description += describeInputPosition(msg)
	}
	return description
}
