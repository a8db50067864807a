package message

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/change"
)

// SetError marks msg as errored by the kyma-connect processor named component, unless msg already has an error. err
// must quote no document value: unlike the error of a built-in processor, it is logged and stored in full.
func SetError(msg *service.Message, component string, err error) {
	if msg.GetError() == nil {
		msg.SetError(&redact.SafeError{Component: component, Err: err})
	}
	recordFailure(msg)
}

// failureRecord is the payload of a change on which kyma_map failed.
type failureRecord struct {
	Namespace string `json:"namespace"`
	// Key is nil if the message is a BSON batch, or has no _id.
	Key     *string `json:"key"`
	KeyType string  `json:"key_type,omitempty"`
	Op      string  `json:"op,omitempty"`
	Error   string  `json:"error"`
}

// metaFailureRecord holds a copy of a failureRecord payload, which distinguishes it from a document with the same
// fields.
const metaFailureRecord = "kyma_failure_record"

var errFailureRecord = errors.New("kyma_map failed on the message, and catch cleared the error but left the failure " +
	"record as the payload: remove catch, or move it to the output that takes errored messages")

// ReplaceWithFailureRecord marks msg as errored by kyma_map, and replaces its unmasked payload with a failureRecord.
func ReplaceWithFailureRecord(msg *service.Message, err error) *service.Message {
	SetError(msg, "kyma_map", err)
	record := failureRecord{
		Namespace: GetNamespace(msg).String(),
		KeyType:   GetMetadata(msg, MetaKeyType),
		Op:        GetMetadata(msg, MetaOp),
		Error:     redact.Error(msg.GetError()).Error(),
	}
	if key, found := msg.MetaGet(MetaKey); found {
		record.Key = &key
	}
	payload, _ := json.Marshal(record) // Strings cannot fail to marshal.
	msg.SetBytes(payload)
	msg.MetaSetMut(metaFailureRecord, string(payload))
	return msg
}

// isFailureRecord reports whether payload is still the failureRecord that kyma_map set on msg.
func isFailureRecord(msg *service.Message, payload []byte) bool {
	return bytes.HasPrefix(payload, []byte(`{"namespace":`)) && GetMetadata(msg, metaFailureRecord) == string(payload)
}

// FailureSet collects the changes of one change.Batch on which a processor failed. The messages of that batch refer to
// it in their context.
type FailureSet struct {
	mu sync.Mutex
	// changes is a set, since several components can report the same change.
	changes map[changeID]struct{}
	// allFailed is true if a message without a key has failed, such as the BSON batch itself.
	allFailed bool
}

type changeID struct{ keyType, key, lsn string }

type failureSetKey struct{}

func (f *FailureSet) newContext() context.Context {
	if f == nil {
		return inputContext
	}
	return context.WithValue(inputContext, failureSetKey{}, f)
}

// recordFailure adds msg to the FailureSet in its context, if there is one.
func recordFailure(msg *service.Message) {
	failures, found := msg.Context().Value(failureSetKey{}).(*FailureSet)
	if !found || GetMetadata(msg, MetaOp) == change.Truncate.String() {
		return
	}
	failures.mu.Lock()
	defer failures.mu.Unlock()
	key, hasKey := msg.MetaGet(MetaKey)
	if !hasKey {
		failures.allFailed = true
		return
	}
	if failures.changes == nil {
		failures.changes = map[changeID]struct{}{}
	}
	failures.changes[changeID{GetMetadata(msg, MetaKeyType), key, GetMetadata(msg, MetaLSN)}] = struct{}{}
}

// CountRows returns the number of rows of changeBatch that failed. A truncate record is not a row.
func (f *FailureSet) CountRows(changeBatch change.Batch) (rowCount int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.allFailed {
		return len(f.changes)
	}
	_ = changeBatch.ForEachChange(func(rowChange *change.Change) error { // The input built changeBatch, so it is valid.
		if rowChange.Op != change.Truncate {
			rowCount++
		}
		return nil
	})
	return rowCount
}
