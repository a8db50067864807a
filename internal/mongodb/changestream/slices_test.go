package changestream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// mockBacklog has events in token order. Its cursors end after an invalidate event.
type mockBacklog struct {
	tokens []string
	events []bson.Raw
	// invalidateIndex is the index of the invalidate event, or -1.
	invalidateIndex int
	// failureInterval makes every nth call to openAt fail, unless it is 0.
	failureInterval                     int32
	openCount, closeCount, attemptCount atomic.Int32
	receivedCount                       atomic.Int64
}

// newMockBacklog generates bursts, idle periods and transactions, whose events share a cluster time.
func newMockBacklog(t *testing.T, random *rand.Rand, eventCount int, isUniform bool) *mockBacklog {
	t.Helper()
	backlog := &mockBacklog{invalidateIndex: -1}
	position := change.Position{Seconds: 1000}
	writesPerSecond := uint32(5000)
	for len(backlog.events) < eventCount {
		if position.Ordinal++; position.Ordinal > writesPerSecond {
			position = change.Position{Seconds: position.Seconds + 1, Ordinal: 1}
		}
		transactionSize := 1
		switch {
		case isUniform:
		case random.IntN(5000) == 0:
			position = change.Position{Seconds: position.Seconds + 1 + random.Uint32N(100), Ordinal: 1}
			writesPerSecond = 1 << random.IntN(15)
		case random.IntN(3000) == 0:
			transactionSize = random.IntN(4000)
		}
		for i := range transactionSize {
			token := fmt.Sprintf("%s2B%06X", position.LSN(), i)
			event, err := bson.Marshal(bson.D{{Key: "_id", Value: bson.D{{Key: "_data", Value: token}}}})
			require.NoError(t, err)
			backlog.tokens = append(backlog.tokens, token)
			backlog.events = append(backlog.events, event)
		}
	}
	return backlog
}

func (b *mockBacklog) openAt(_ context.Context, position change.Position) (batchSource, error) {
	if attemptCount := b.attemptCount.Add(1); b.failureInterval > 0 && attemptCount%b.failureInterval == 0 {
		return nil, errors.New("connection reset")
	}
	b.openCount.Add(1)
	index, _ := slices.BinarySearch(b.tokens, position.LSN())
	return &mockBacklogCursor{backlog: b, index: index, token: position.LSN()}, nil
}

func (b *mockBacklog) openSlicedCursor(t *testing.T, slots chan struct{}) *slicedCursor {
	t.Helper()
	b.openCount.Add(1)
	return newSlicedCursor(&mockBacklogCursor{backlog: b}, sliceConfig{
		openAt: b.openAt,
		getLatestTime: func(context.Context) (change.Position, error) {
			position, _ := change.ParseLSNPosition(b.tokens[len(b.tokens)-1])
			return position, nil
		},
		slots:       slots,
		targetBytes: 4000 * len(b.events[0]),
	})
}

type mockBacklogCursor struct {
	backlog    *mockBacklog
	index      int
	token      string
	hasFetched bool
}

func (c *mockBacklogCursor) fetchBatch(_ context.Context, batchSize int32) Batch {
	var batch Batch
	for c.hasFetched && len(batch.Events) < int(batchSize) && c.index < len(c.backlog.events) && !batch.IsInvalidated {
		batch.Events = append(batch.Events, c.backlog.events[c.index])
		batch.byteCount += len(c.backlog.events[c.index])
		batch.IsInvalidated = c.index == c.backlog.invalidateIndex
		c.token = c.backlog.tokens[c.index]
		c.index++
	}
	c.hasFetched = true
	c.backlog.receivedCount.Add(int64(len(batch.Events)))
	batch.EndToken = c.token
	return batch
}

func (c *mockBacklogCursor) close(context.Context) { c.backlog.closeCount.Add(1) }

// readAllTokens reads until an invalidate event or the second empty batch, and checks the position of each batch.
func readAllTokens(t *testing.T, cursor batchSource, chooseBatchSize func() int32) (tokens []string) {
	t.Helper()
	for emptyCount := 0; emptyCount < 2; {
		batchSize := chooseBatchSize()
		batch := cursor.fetchBatch(t.Context(), batchSize)
		require.NoError(t, batch.err)
		require.LessOrEqual(t, len(batch.Events), int(batchSize))
		for _, event := range batch.Events {
			tokens = append(tokens, getEventToken(event))
		}
		if len(batch.Events) == 0 {
			emptyCount++
			continue
		}
		require.Equal(t, tokens[len(tokens)-1], batch.EndToken)
		if batch.IsInvalidated {
			break
		}
	}
	return tokens
}

func TestSlicedCursorReturnsEachEventInOrder(t *testing.T) {
	var sliceCount int32
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		backlog := newMockBacklog(t, random, 40_000, false)
		expectedTokens := backlog.tokens
		if seed%3 == 1 {
			backlog.invalidateIndex = random.IntN(len(backlog.events))
			expectedTokens = backlog.tokens[:backlog.invalidateIndex+1]
		}
		backlog.failureInterval = int32(seed % 4)
		slots := make(chan struct{}, 1+random.IntN(4))
		cursor := backlog.openSlicedCursor(t, slots)

		tokens := readAllTokens(t, cursor, func() int32 { return 1 + random.Int32N(3*backlogEventCount) })
		cursor.close(t.Context())

		require.True(t, slices.Equal(expectedTokens, tokens), "seed %d: expected %d events in order, got %d",
			seed, len(expectedTokens), len(tokens))
		require.Equal(t, backlog.openCount.Load(), backlog.closeCount.Load(), "seed %d: closed cursors", seed)
		require.Empty(t, slots, "seed %d", seed)
		sliceCount += backlog.openCount.Load() - 1
	}
	assert.Greater(t, sliceCount, int32(24))
}

func TestSlicedCursorDiscardsFewEvents(t *testing.T) {
	backlog := newMockBacklog(t, nil, 100_000, true)
	cursor := backlog.openSlicedCursor(t, make(chan struct{}, 2))
	defer cursor.close(t.Context())

	require.Len(t, readAllTokens(t, cursor, func() int32 { return backlogEventCount }), len(backlog.events))

	assert.InDelta(t, 25, backlog.openCount.Load(), 6)
	assert.Less(t, backlog.receivedCount.Load(), int64(112_000))
}

func TestSlicedCursorReportsCursorOnAnotherOplog(t *testing.T) {
	for _, isSameOplog := range []bool{true, false} {
		backlog := newMockBacklog(t, nil, 20_000, true)
		cursor := backlog.openSlicedCursor(t, make(chan struct{}, 1))
		if !isSameOplog {
			cursor.openAt = func(ctx context.Context, position change.Position) (batchSource, error) {
				source, err := backlog.openAt(ctx, position)
				source.(*mockBacklogCursor).index += 7
				return source, err
			}
		}
		isReplaced := false
		for token := ""; token != backlog.tokens[len(backlog.tokens)-1]; {
			batch := cursor.fetchBatch(t.Context(), backlogEventCount)
			isReplaced = isReplaced || batch.IsCursorReplaced
			token = batch.EndToken
		}
		cursor.close(t.Context())
		assert.Equal(t, !isSameOplog, isReplaced)
	}
}
