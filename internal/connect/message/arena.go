package message

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
)

// Arena allocates the payloads of a batch from shared blocks. The zero value is ready to use. With one allocation for
// each payload, loading 500-byte documents with format: json takes 5% more CPU time.
type Arena struct{ block []byte }

// Reserve returns an empty slice with a capacity of at least size bytes, to which the caller appends a payload.
func (a *Arena) Reserve(size int) []byte {
	a.block = arena.Reserve(a.block, size)
	return a.block[len(a.block):]
}

// Commit marks payload, which was appended to the last result of Reserve, as allocated. It returns payload without
// spare capacity.
func (a *Arena) Commit(payload []byte) []byte {
	if len(payload) <= cap(a.block)-len(a.block) {
		a.block = a.block[:len(a.block)+len(payload)]
	} else {
		a.block = payload // append has moved payload to a new array.
	}
	return slices.Clip(payload)
}

// SumJSONBytes returns the total size of the payloads of batch that are serialized JSON.
func SumJSONBytes(batch service.MessageBatch) (byteCount int) {
	for _, msg := range batch {
		if msg.HasStructured() { // Serializing it would cost more than an inexact size.
			continue
		}
		if payload, _ := msg.AsBytes(); !change.IsBatch(payload) {
			byteCount += len(payload)
		}
	}
	return byteCount
}
