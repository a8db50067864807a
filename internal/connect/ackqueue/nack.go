package ackqueue

import (
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// handleNack marks as unsent the messages of sentIndexes that err rejects, and every later message with the same key.
// A fatal error closes the queue.
func (q *Queue) handleNack(nackedEntry *queueEntry, sentIndexes []int, indexer *service.Indexer, err error) {
	affectedEntries := q.entries[slices.Index(q.entries, nackedEntry):]
	for _, affectedEntry := range affectedEntries {
		affectedEntry.retainMessages()
	}
	nackedKeys := map[message.OrderingKey]bool{}
	startIndex := len(nackedEntry.messages)
	recordNack := func(index int, err error) {
		msg := nackedEntry.messages[index]
		if fatal.IsFatal(err) || compat.IsRejectErrored(err) {
			q.closeLocked(message.NewFatalError(msg, redact.Error(err)))
		}
		nackedKeys[message.GetOrderingKey(msg)] = true
		startIndex = min(startIndex, index)
	}
	nacksEntireBatch := true
	if batchErr, ok := errors.AsType[*service.BatchError](err); ok && batchErr.IndexedErrors() > 0 {
		nacksEntireBatch = false
		batchErr.WalkMessagesIndexedBy(indexer, func(i int, _ *service.Message, err error) bool {
			if isKnownIndex := i >= 0 && i < len(sentIndexes); err != nil && isKnownIndex {
				recordNack(sentIndexes[i], err)
			} else if err != nil {
				nacksEntireBatch = true
			}
			return true
		})
	}
	if nacksEntireBatch || len(nackedKeys) == 0 {
		for _, index := range sentIndexes {
			recordNack(index, err)
		}
	}
	for _, affectedEntry := range affectedEntries {
		affectedEntry.markUnsent(nackedKeys, startIndex)
		startIndex = 0
	}
	if now := time.Now(); now.After(q.retryTime) {
		delay := q.backoff.NextBackOff()
		q.retryTime = now.Add(delay)
		time.AfterFunc(delay, func() { q.CloseWithError(nil) }) // A nil error only wakes Read.
	}
}
