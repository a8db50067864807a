package ackqueue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

const unlimitedBudget = 1 << 40

var errNack = errors.New("nack")

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

func newUnlimitedQueue() *ackqueue.Queue {
	return ackqueue.New(message.Encoder{}, unlimitedBudget, &flush.Signal{})
}

func formatLSN(number int) string { return fmt.Sprintf("%04d", number) }

// newDelivery returns one update for each of keys, with consecutive LSNs from firstLSN.
func newDelivery(firstLSN int, keys ...int) change.Delivery {
	builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, 0)
	for i, key := range keys {
		doc, _ := bson.Marshal(bson.M{"_id": key})
		builder.Add(change.Update, []byte(formatLSN(firstLSN+i)), 0, doc)
	}
	return change.Delivery{Batches: []change.Batch{builder.Finish()}}
}

func readBatch(t *testing.T, queue *ackqueue.Queue) (service.MessageBatch, func(error)) {
	t.Helper()
	batch, ack, err := queue.Read(t.Context())
	require.NoError(t, err)
	return batch, func(err error) { require.NoError(t, ack(t.Context(), err)) }
}

func TestOnAckRunsOnlyForAckedPrefix(t *testing.T) {
	const deliveryCount = 30
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		queue := newUnlimitedQueue()
		acks := make([]func(error), deliveryCount)
		isAcked := make([]bool, deliveryCount+1)
		completedCount := 0
		for i := range deliveryCount {
			delivery := newDelivery(i, i)
			isAcked[i] = random.IntN(4) == 0
			if isAcked[i] { // An empty delivery only advances the position, and needs no ack.
				delivery = change.Delivery{}
			}
			require.NoError(t, queue.Send(t.Context(), delivery, func() {
				assert.Equal(t, i, completedCount)
				completedCount++
			}))
			if !isAcked[i] {
				_, acks[i] = readBatch(t, queue)
			}
		}
		for _, i := range random.Perm(deliveryCount) {
			if acks[i] != nil {
				acks[i](nil)
			}
			isAcked[i] = true
			require.Equal(t, slices.Index(isAcked, false), completedCount, "seed %d", seed)
		}
	}
}

func TestSendBlocksWhileByteBudgetIsExhausted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		encoder := message.Encoder{}
		flushSignal := &flush.Signal{}
		queue := ackqueue.New(encoder, 2*encoder.EstimateBatchMemory(newDelivery(0, 0).Batches[0]), flushSignal)
		deliveries := []change.Delivery{
			newDelivery(0, 0), newDelivery(1, 1), newDelivery(2, 2), newDelivery(3, 3, 4, 5, 6),
		}
		var returnedCallCount atomic.Int64
		go func() {
			for _, delivery := range deliveries {
				assert.NoError(t, queue.Send(t.Context(), delivery, func() {}))
				returnedCallCount.Add(1)
			}
			assert.NoError(t, queue.Drain(t.Context()))
			returnedCallCount.Add(1)
		}()
		requireState := func(expectedCallCount int64, expectsFlushSignal bool, reason string) {
			synctest.Wait()
			require.Equal(t, expectedCallCount, returnedCallCount.Load(), reason)
			select {
			case <-flushSignal.Raised():
				require.True(t, expectsFlushSignal, reason)
			default:
				require.False(t, expectsFlushSignal, reason)
			}
		}
		requireState(2, true, "the budget is exhausted")
		_, ackFirst := readBatch(t, queue)
		_, ackSecond := readBatch(t, queue)
		ackSecond(nil)
		requireState(2, true, "an acked batch is retained while an earlier batch is in flight")
		ackFirst(nil)
		requireState(3, true, "a batch that exceeds the budget waits until the queue is empty")
		_, ackThird := readBatch(t, queue)
		ackThird(nil)
		requireState(4, true, "the oversized batch is enqueued, and Drain waits for its ack")
		_, ackFourth := readBatch(t, queue)
		ackFourth(nil)
		requireState(5, false, "the queue is drained")
	})
}

// The simulated output writes batches in the order of reading, and sends acks and nacks in random order.
func TestLatestChangeOfEachKeyIsWrittenLastAfterNacks(t *testing.T) {
	const deliveryCount = 8
	const batchSize = 4
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			queue := newUnlimitedQueue()
			expectedLSNByKey := map[string]string{}
			actualLSNByKey := map[string]string{}
			writtenLSNs := map[string]bool{}
			completedCount := 0
			for i := range deliveryCount {
				keys := make([]int, batchSize)
				for j := range keys {
					keys[j] = random.IntN(6)
					expectedLSNByKey[fmt.Sprint(keys[j])] = formatLSN(i*batchSize + j)
				}
				require.NoError(t, queue.Send(t.Context(), newDelivery(i*batchSize, keys...), func() {
					for j := range batchSize {
						lsn := formatLSN(i*batchSize + j)
						assert.True(t, writtenLSNs[lsn], "seed %d: onAck ran before LSN %s was written", seed, lsn)
					}
					completedCount++
				}))
			}
			var pendingAcks []func()
			for completedCount < deliveryCount {
				if len(pendingAcks) > 0 && random.IntN(2) == 0 {
					i := random.IntN(len(pendingAcks))
					pendingAcks[i]()
					pendingAcks = slices.Delete(pendingAcks, i, i+1)
					continue
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // synctest simulates this timeout.
				batch, ack, err := queue.Read(ctx)
				cancel()
				if err != nil {
					require.NotEmpty(t, pendingAcks, "seed %d: Read timed out with no batch in flight", seed)
					continue
				}
				var writeErr error
				batchErr := service.NewBatchError(batch, errNack)
				nacksEntireBatch := random.IntN(8) == 0
				for i, msg := range batch {
					lsn := message.GetMetadata(msg, message.MetaLSN)
					switch {
					case nacksEntireBatch:
						writeErr = errNack
					case random.IntN(10) == 0:
						writeErr = batchErr.Failed(i, errNack)
					default:
						actualLSNByKey[message.GetMetadata(msg, message.MetaKey)] = lsn
						writtenLSNs[lsn] = true
					}
				}
				pendingAcks = append(pendingAcks, func() { require.NoError(t, ack(t.Context(), writeErr)) })
			}
			require.Equal(t, expectedLSNByKey, actualLSNByKey, "seed %d", seed)
		})
	}
}

func TestNackResendsOnlyMessagesWithSameKey(t *testing.T) {
	queue := newUnlimitedQueue()
	require.NoError(t, queue.Send(t.Context(), newDelivery(0, 7, 7, 8, 7), func() {}))
	batch, ack := readBatch(t, queue)
	batch[1].SetBytes([]byte("changed by a processor"))
	ack(service.NewBatchError(batch, errNack).Failed(1, errNack))
	batch, _ = readBatch(t, queue)
	var actual []string
	for _, msg := range batch {
		payload, _ := msg.AsBytes()
		actual = append(actual, message.GetMetadata(msg, message.MetaLSN)+string(payload))
	}
	assert.Equal(t, []string{`0001{"_id":7}`, `0003{"_id":7}`}, actual)
}

func TestFatalNackClosesQueueWithoutOnAck(t *testing.T) {
	queue := newUnlimitedQueue()
	require.NoError(t, queue.Send(t.Context(), newDelivery(0, 1), func() { t.Error("onAck was called") }))
	_, ack := readBatch(t, queue)
	fatalErr := fatal.New(fatal.TableIncompatible, errNack, "")
	ack(fatalErr)
	_, _, err := queue.Read(t.Context())
	assert.ErrorIs(t, err, fatalErr)
}
