package writer

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

const (
	// targetExtentBytes is the total document size of one extent. Each extent has a fixed cost: a target of 12 MiB
	// used 10% more CPU.
	targetExtentBytes = 30 << 20
	// An extent may be as small as minExtentBytes if a CPU would otherwise be idle.
	minExtentBytes = 10 << 20
	// commitThresholdBytes is the queue size that starts a commit immediately. It is less than half of the default
	// max_in_flight_bytes, so the input can fill the next commit while the current one is written.
	commitThresholdBytes = 2 * targetExtentBytes
	// rowOverheadBytes is the estimated size of a row, excluding its document.
	rowOverheadBytes = 128
	// An input without a flush signal is assumed to be blocked if it sends no batch for inputIdleTimeout.
	inputIdleTimeout = 100 * time.Millisecond
	// A table clears its deduplicator's cache if it receives no batch for cacheIdleTimeout.
	cacheIdleTimeout = 5 * time.Second
)

// pendingBatch is a batch that is queued for a commit.
type pendingBatch struct {
	*Batch
	rowIDs    []rowID // rowIDs[i] identifies the change at index i.
	byteCount int
	arrivedAt time.Time
	result    chan<- error
	// These are the maximum LSNs of each kind in the batch before deduplication, or "" if it has no such row.
	streamLSN, snapshotLSN, truncateLSN string
}

func newPendingBatch(batch *Batch, result chan<- error) *pendingBatch {
	pending := &pendingBatch{
		Batch: batch, rowIDs: make([]rowID, 0, batch.Changes.Len()), arrivedAt: time.Now(), result: result,
	}
	var buffer hashBuffer
	var streamLSN, snapshotLSN []byte
	for row := range batch.Changes.All() {
		id := computeRowID(&buffer, batch.Namespace, row.Key.Type, row.Key.Text, row.LSN)
		pending.rowIDs = append(pending.rowIDs, id)
		maxLSN := &streamLSN
		if change.IsSnapshotLSN(row.LSN) {
			maxLSN = &snapshotLSN
		}
		if bytes.Compare(row.LSN, *maxLSN) > 0 {
			*maxLSN = row.LSN
		}
		if row.Op == change.Truncate {
			pending.truncateLSN = max(pending.truncateLSN, string(row.LSN))
		}
		pending.byteCount += len(row.Doc) + rowOverheadBytes
	}
	pending.streamLSN = string(streamLSN)
	pending.snapshotLSN = string(snapshotLSN)
	return pending
}

// commitQueue groups the batches of one table into commits.
type commitQueue struct {
	tableCommitter
	batchAdded chan struct{}

	mu        sync.Mutex
	batches   []*pendingBatch
	byteCount int
}

func (q *commitQueue) enqueueBatch(batch *pendingBatch) {
	q.mu.Lock()
	q.batches = append(q.batches, batch)
	q.byteCount += batch.byteCount
	q.mu.Unlock()
	select {
	case q.batchAdded <- struct{}{}:
	default:
	}
}

func (q *commitQueue) runCommitLoop(ctx context.Context) {
	timer := time.NewTimer(cacheIdleTimeout)
	defer timer.Stop()
	for {
		delay, hasBatches := q.getCommitDelay()
		var flushRequested <-chan struct{}
		if hasBatches {
			flushRequested = q.sink.FlushSignal.Raised()
		}
		timer.Reset(delay)
		select {
		case <-ctx.Done():
			return
		case <-q.batchAdded:
			if delay > 0 {
				continue
			}
		case <-flushRequested:
		case <-timer.C:
		}
		batches := q.dequeueBatches()
		if len(batches) == 0 {
			q.deduplicator.clearCache()
			select { // An idle table needs no timer.
			case <-ctx.Done():
			case <-q.batchAdded:
			}
			continue
		}
		err := q.commitBatches(ctx, batches)
		for _, batch := range batches {
			batch.result <- err
		}
	}
}

// getCommitDelay returns the time until the next commit, and whether the queue has any batch.
func (q *commitQueue) getCommitDelay() (time.Duration, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		return cacheIdleTimeout, false
	}
	lastBatch := q.batches[len(q.batches)-1]
	// A truncate record ends a snapshot, so a delay would only leave the CPUs idle while other collections are read.
	if q.byteCount >= commitThresholdBytes || (lastBatch.IsCheckpointed && lastBatch.truncateLSN != "") {
		return 0, true
	}
	delay := q.sink.CommitInterval - time.Since(q.batches[0].arrivedAt)
	if lastBatch.LacksFlushSignal {
		delay = min(delay, inputIdleTimeout-time.Since(lastBatch.arrivedAt))
	}
	return delay, true
}

// dequeueBatches removes and returns the batches of the next commit, which amount to about one extent per CPU at most.
func (q *commitQueue) dequeueBatches() []*pendingBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	maxBytes := max(commitThresholdBytes, cpuCount*targetExtentBytes)
	var batchCount, byteCount int
	for ; batchCount < len(q.batches) && byteCount < maxBytes; batchCount++ {
		byteCount += q.batches[batchCount].byteCount
	}
	batches := q.batches[:batchCount:batchCount]
	q.batches = slices.Clone(q.batches[batchCount:])
	q.byteCount -= byteCount
	return batches
}
