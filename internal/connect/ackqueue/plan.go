package ackqueue

import (
	"math"

	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// smallBatchCount is the number of messages in a small batch. A mapping holds the parsed JSON of an entire batch, at
// about 10 KB for a document of 500 bytes. In a small batch it stays in the CPU cache, and is garbage before it is
// traced.
const smallBatchCount = 128

// SetFormatPlan resolves format: auto, and enables the optimizations that plan allows. It must be called before Send.
func (q *Queue) SetFormatPlan(plan streamstate.FormatPlan) {
	q.plan = plan
	q.encoder = q.encoder.ResolveFormat(plan.InputUsesBSON)
}

// getMaxReadCount returns the maximum number of messages in a result of Read. Batches are divided only during a
// backlog, so that a small snapshot is still one commit. q.mu must be held.
func (q *Queue) getMaxReadCount() int {
	if q.plan.AllowsSmallBatches && q.plan.DefersFlattening && q.sumUnsentBytes() > q.byteBudget/4 {
		return smallBatchCount
	}
	return math.MaxInt
}

// isFlushDelayed reports whether unsent batches use over half of the byte budget, in a pipeline that reads them without
// waiting for an ack. The processors are then the bottleneck, and a flush would only commit each batch separately.
// q.mu must be held.
func (q *Queue) isFlushDelayed() bool {
	return q.plan.HasDirectPath && q.sumUnsentBytes() > q.byteBudget/2
}

func (q *Queue) sumUnsentBytes() (byteCount int) {
	for _, entry := range q.entries {
		if entry.hasUnsentMessages() {
			byteCount += entry.memoryBytes
		}
	}
	return byteCount
}
