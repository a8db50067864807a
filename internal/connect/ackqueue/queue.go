// Package ackqueue queues the messages of an input for Benthos, tracks their acks, and resends them after a nack.
package ackqueue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// MaxBatches is the maximum number of batches in flight. An output that delays its acks until a commit needs a
// max_in_flight of at least MaxBatches.
const MaxBatches = 1024

// Queue is a queue of batches with a shared byte budget.
//
// Benthos acknowledges batches in any order. A batch is removed from the queue, and its onAck callback runs, only when
// all earlier batches have been acknowledged too.
//
// After a nack, the nacked message and every later message with the same key are resent. The retry of Benthos resends
// only the nacked message, which would then overwrite the later changes of its key.
type Queue struct {
	encoder     message.Encoder
	byteBudget  int
	flushSignal *flush.Signal
	plan        streamstate.FormatPlan

	mu sync.Mutex
	// stateChanged is closed and replaced whenever a field that mu guards changes.
	stateChanged chan struct{}
	entries      []*queueEntry
	usedBytes    int
	// retryTime is the end of the backoff after a nack. Read returns no batch before it.
	retryTime time.Time
	backoff   backoff.BackOff
	closeErr  error
}

// New returns a Queue that raises flushSignal whenever it waits for acks.
func New(encoder message.Encoder, byteBudget int, flushSignal *flush.Signal) *Queue {
	return &Queue{
		encoder:      encoder,
		byteBudget:   byteBudget,
		flushSignal:  flushSignal,
		stateChanged: make(chan struct{}),
		backoff:      retry.NewBackOff(),
	}
}

func (q *Queue) notifyWaiters() {
	close(q.stateChanged)
	q.stateChanged = make(chan struct{})
}

// waitUntil blocks until isReady returns true or ctx is canceled. q.mu must be held, and is released while waiting.
func (q *Queue) waitUntil(ctx context.Context, isReady func() bool) error {
	for !isReady() && ctx.Err() == nil {
		stateChanged := q.stateChanged
		q.mu.Unlock()
		select {
		case <-stateChanged:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
	return ctx.Err()
}

// waitForAcks is like waitUntil, but raises the flush signal while it blocks, once isFlushDelayed is false.
func (q *Queue) waitForAcks(ctx context.Context, isReady func() bool) error {
	if err := q.waitUntil(ctx, func() bool { return isReady() || !q.isFlushDelayed() }); err != nil {
		return err
	}
	if !isReady() {
		defer q.flushSignal.Raise()()
	}
	return q.waitUntil(ctx, isReady)
}

// Send enqueues delivery, and blocks while the byte budget is exhausted. onAck is called when delivery and all earlier
// batches have been acknowledged.
func (q *Queue) Send(ctx context.Context, delivery change.Delivery, onAck func()) error {
	delivery.Batches = q.encoder.PrepareBatches(delivery.Batches)
	memoryBytes := 0
	for _, changeBatch := range delivery.Batches {
		memoryBytes += q.encoder.EstimateBatchMemory(changeBatch)
	}
	failures := make([]message.FailureSet, len(delivery.Batches))
	buildMessages := func() (batch service.MessageBatch, err error) {
		for i := 0; i < len(delivery.Batches) && err == nil; i++ {
			changeBatch := delivery.Batches[i]
			batch, err = q.encoder.AppendTrackedMessages(batch, changeBatch, delivery.SnapshotSize, &failures[i])
		}
		return batch, err
	}
	reportAck := func() {
		for i, changeBatch := range delivery.Batches {
			if rowCount := failures[i].CountRows(changeBatch); rowCount > 0 && delivery.OnFailure != nil {
				delivery.OnFailure(changeBatch.Namespace, rowCount)
			}
		}
		onAck()
	}
	newEntry := &queueEntry{memoryBytes: memoryBytes, onAck: reportAck, rebuildMessages: buildMessages}
	return q.enqueueEntry(ctx, newEntry, buildMessages)
}

// SendMessages is like Send, for an input that creates its own messages. memoryBytes is their estimated size.
func (q *Queue) SendMessages(ctx context.Context, batch service.MessageBatch, memoryBytes int, onAck func()) error {
	lowerFlushSignal := func() {}
	reportAck := func() {
		lowerFlushSignal()
		onAck()
	}
	getMessages := func() (service.MessageBatch, error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		// Kafka records are larger than their documents, so the budget can be exhausted before a table has enough data
		// to commit. A flush at half of the budget lets the input read one half while the output writes the other.
		if q.usedBytes > q.byteBudget/2 && !q.isFlushDelayed() {
			lowerFlushSignal = q.flushSignal.Raise()
		}
		return batch, nil
	}
	return q.enqueueEntry(ctx, &queueEntry{memoryBytes: memoryBytes, onAck: reportAck}, getMessages)
}

// ByteBudget returns the maximum number of bytes in flight.
func (q *Queue) ByteBudget() int { return q.byteBudget }

// enqueueEntry waits until newEntry fits in the byte budget, and only then calls buildMessages.
func (q *Queue) enqueueEntry(
	ctx context.Context, newEntry *queueEntry, buildMessages func() (service.MessageBatch, error),
) error {
	q.mu.Lock()
	err := q.waitForAcks(ctx, func() bool {
		fitsBudget := q.usedBytes == 0 || newEntry.memoryBytes == 0 || q.usedBytes+newEntry.memoryBytes <= q.byteBudget
		return fitsBudget && len(q.entries) < MaxBatches
	})
	q.usedBytes += newEntry.memoryBytes
	q.mu.Unlock()

	if err == nil {
		newEntry.messages, err = buildMessages()
	}
	newEntry.unsentIndexes = make([]int, len(newEntry.messages))
	for i := range newEntry.unsentIndexes {
		newEntry.unsentIndexes[i] = i
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		q.entries = append(q.entries, newEntry)
	} else {
		q.usedBytes -= newEntry.memoryBytes
	}
	q.removeAckedPrefix()
	return err
}

// removeAckedPrefix removes the leading entries that are fully acknowledged, and calls their onAck in order.
func (q *Queue) removeAckedPrefix() {
	for len(q.entries) > 0 && q.entries[0].inFlightCount == 0 && len(q.entries[0].unsentIndexes) == 0 {
		ackedEntry := q.entries[0]
		q.entries[0] = nil
		q.entries = q.entries[1:]
		q.usedBytes -= ackedEntry.memoryBytes
		q.backoff.Reset()
		ackedEntry.onAck()
	}
	q.notifyWaiters()
}

// Drain blocks until all batches that were sent before the call have been acknowledged.
func (q *Queue) Drain(ctx context.Context) error {
	isDrained := false
	if err := q.Send(ctx, change.Delivery{}, func() { isDrained = true }); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waitForAcks(ctx, func() bool { return isDrained })
}

// SetKeyField sets message.Encoder.KeyField. It must be called before Send.
func (q *Queue) SetKeyField(fieldName string) { q.encoder.KeyField = fieldName }

// CloseWithError makes every later Read return err. It does not overwrite an earlier error.
func (q *Queue) CloseWithError(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closeLocked(err)
}

func (q *Queue) closeLocked(err error) {
	if q.closeErr == nil {
		q.closeErr = err
	}
	q.notifyWaiters()
}

// Read blocks until a batch has unsent messages, and returns them with their AckFunc.
func (q *Queue) Read(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	entryIndex := -1
	err := q.waitUntil(ctx, func() bool {
		entryIndex = slices.IndexFunc(q.entries, (*queueEntry).hasUnsentMessages)
		return q.closeErr != nil || (entryIndex >= 0 && !time.Now().Before(q.retryTime))
	})
	if err != nil || q.closeErr != nil {
		return nil, nil, errors.Join(q.closeErr, err)
	}
	sentEntry := q.entries[entryIndex]
	sentIndexes, batch := sentEntry.takeUnsentMessages(q.getMaxReadCount())
	q.notifyWaiters()
	if q.plan.HasDirectPath && q.plan.DefersFlattening {
		message.TrackOriginals(batch)
	}
	indexer := batch.Index()
	return batch, func(_ context.Context, err error) error {
		q.mu.Lock()
		defer q.mu.Unlock()
		if err != nil {
			q.handleNack(sentEntry, sentIndexes, indexer, err)
		}
		sentEntry.inFlightCount--
		q.removeAckedPrefix()
		return nil
	}, nil
}
