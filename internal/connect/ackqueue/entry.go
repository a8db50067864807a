package ackqueue

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// queueEntry is one batch in the queue.
type queueEntry struct {
	// A message is nil from its first Read until a nack, if rebuildMessages is set. If the messages are retained and
	// copies are sent, loading 500-byte documents with format: json takes 4.5% more CPU time and 3% more memory.
	messages        service.MessageBatch
	rebuildMessages func() (service.MessageBatch, error)
	// unsentIndexes lists, in ascending order, the indexes in messages that the next Read must send.
	unsentIndexes []int
	// inFlightCount counts the results of Read that have no ack or nack yet.
	inFlightCount int
	memoryBytes   int
	onAck         func()
}

func (e *queueEntry) hasUnsentMessages() bool { return len(e.unsentIndexes) > 0 }

// takeUnsentMessages marks up to maxCount unsent messages as in flight, and returns them with their indexes.
func (e *queueEntry) takeUnsentMessages(maxCount int) (indexes []int, batch service.MessageBatch) {
	indexes = e.unsentIndexes[:min(maxCount, len(e.unsentIndexes))]
	e.unsentIndexes = e.unsentIndexes[len(indexes):]
	e.inFlightCount++
	batch = make(service.MessageBatch, len(indexes))
	for i, index := range indexes {
		if e.rebuildMessages != nil {
			batch[i] = e.messages[index]
			e.messages[index] = nil
		} else {
			batch[i] = e.messages[index].Copy()
		}
	}
	return indexes, batch
}

// retainMessages rebuilds e.messages if necessary, and makes every later Read send copies of them.
func (e *queueEntry) retainMessages() {
	if len(e.unsentIndexes) < len(e.messages) && e.rebuildMessages != nil {
		e.messages, _ = e.rebuildMessages() // The same call has already succeeded in enqueueEntry.
	}
	e.rebuildMessages = nil
}

// markUnsent marks as unsent each message from startIndex on whose key is in keys.
func (e *queueEntry) markUnsent(keys map[message.OrderingKey]bool, startIndex int) {
	for i := startIndex; i < len(e.messages); i++ {
		if keys[message.GetOrderingKey(e.messages[i])] {
			e.unsentIndexes = append(e.unsentIndexes, i)
		}
	}
	slices.Sort(e.unsentIndexes)
	e.unsentIndexes = slices.Compact(e.unsentIndexes)
}
