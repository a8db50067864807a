package ackqueue_test

import (
	"testing"
	"testing/synctest"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

var directPlan = streamstate.FormatPlan{DefersFlattening: true, HasDirectPath: true, AllowsSmallBatches: true}

func TestBacklogIsReadInSmallBatches(t *testing.T) {
	keys := make([]int, 300)
	for index := range keys {
		keys[index] = index
	}
	delivery := newDelivery(0, keys...)
	synctest.Test(t, func(t *testing.T) {
		idleQueue := newUnlimitedQueue()
		idleQueue.SetFormatPlan(directPlan)
		require.NoError(t, idleQueue.Send(t.Context(), delivery, func() {}))
		wholeBatch, _ := readBatch(t, idleQueue)
		require.Len(t, wholeBatch, len(keys))

		queue := ackqueue.New(message.Encoder{}, 1, &flush.Signal{})
		queue.SetFormatPlan(directPlan)
		isAcked := false
		require.NoError(t, queue.Send(t.Context(), delivery, func() { isAcked = true }))
		firstBatch, ack := readBatch(t, queue)
		require.Less(t, len(firstBatch), len(keys))
		ack(errNack)
		var messages service.MessageBatch
		for len(messages) < len(keys) {
			assert.False(t, isAcked)
			batch, ack := readBatch(t, queue)
			messages = append(messages, batch...)
			ack(nil)
		}
		assert.True(t, isAcked)
		for index, msg := range messages {
			require.Equal(t, formatLSN(index), message.GetMetadata(msg, message.MetaLSN))
		}
	})
}

func TestFlushIsDelayedUntilHalfOfBacklogIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batchCount = 4
		var flushSignal flush.Signal
		isRaised := func() bool {
			synctest.Wait()
			select {
			case <-flushSignal.Raised():
				return true
			default:
				return false
			}
		}
		batchBytes := message.Encoder{}.EstimateBatchMemory(newDelivery(0, 0).Batches[0])
		queue := ackqueue.New(message.Encoder{}, batchCount*batchBytes, &flushSignal)
		queue.SetFormatPlan(directPlan)
		go func() {
			for index := range batchCount + 1 {
				assert.NoError(t, queue.Send(t.Context(), newDelivery(index, index), func() {}))
			}
		}()
		assert.False(t, isRaised())
		_, ack := readBatch(t, queue)
		assert.False(t, isRaised())
		readBatch(t, queue)
		assert.True(t, isRaised())
		ack(nil)
		assert.False(t, isRaised())
	})
}
