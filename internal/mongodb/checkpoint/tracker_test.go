package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

const testKey = "mongo_cdc.default.shop"

var (
	ordersNamespace = change.Namespace{Database: "shop", Collection: "orders"}
	errStoreFailure = errors.New("store unavailable")
)

func loadTracker(t *testing.T, store Store, queue AckQueue) *Tracker {
	t.Helper()
	tracker := NewTracker(store, testKey, queue)
	require.NoError(t, tracker.Load(t.Context()))
	return tracker
}

// newManualQueue returns a queue that acknowledges a delivery only in Acknowledge and Drain.
func newManualQueue() *checkpointtest.Queue {
	return &checkpointtest.Queue{MaxUnackedCount: math.MaxInt}
}

// recordRow records one row whose LSN is formatToken(ordinal).
func recordRow(t *testing.T, tracker *Tracker, ordinal int) error {
	t.Helper()
	token := formatToken(ordinal)
	builder := change.NewBatchBuilder(ordersNamespace, 0)
	builder.Add(change.Insert, []byte(token), 0, change.EmptyDoc)
	delivery := change.Delivery{Batches: []change.Batch{builder.Finish()}}
	return tracker.Record(t.Context(), delivery, func(progress *Checkpoint) {
		progress.AdvanceToken(token, "")
		progress.AddRows("orders", 1, 0)
	})
}

// readSavedCheckpoint returns an empty checkpoint if none is saved.
func readSavedCheckpoint(t *testing.T, store Store) *Checkpoint {
	t.Helper()
	tracker := loadTracker(t, store, nil)
	require.NoError(t, tracker.GetParseError())
	return tracker.Sent()
}

func TestSaveStoresOnlyAcknowledgedUpdates(t *testing.T) {
	store := &checkpointtest.Store{}
	queue := newManualQueue()
	tracker := loadTracker(t, store, queue)
	for ordinal := 1; ordinal <= 3; ordinal++ {
		require.NoError(t, recordRow(t, tracker, ordinal))
	}
	assert.Equal(t, formatToken(3), tracker.Sent().Token)
	require.NoError(t, tracker.Save(t.Context()))
	assert.Equal(t, New(), readSavedCheckpoint(t, store))

	queue.Acknowledge(2)
	require.NoError(t, tracker.Save(t.Context()))
	assert.Equal(t, formatToken(2), readSavedCheckpoint(t, store).Token)

	require.NoError(t, tracker.Flush(t.Context()))
	assert.Equal(t, formatToken(3), readSavedCheckpoint(t, store).Token)
}

func TestSavedPositionNeverLeadsAcknowledgedChanges(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			store := &checkpointtest.Store{}
			queue := newManualQueue()
			tracker := loadTracker(t, store, queue)
			isAcked := map[string]bool{}
			var previousRowCount int64
			for range 300 {
				switch choice := random.IntN(20); {
				case choice < 8:
					nextOrdinal := int(tracker.Sent().RowTotals["orders"].RowCount) + 1
					require.NoError(t, recordRow(t, tracker, nextOrdinal))
				case choice < 13:
					queue.Acknowledge(1 + random.IntN(2))
				case choice < 17:
					require.NoError(t, tracker.Save(t.Context()))
				case choice < 19:
					store.SetError(errStoreFailure)
					_ = tracker.Save(t.Context()) // fails only if the checkpoint has changed
					store.SetError(nil)
				default: // a crash discards the unacknowledged deliveries and the unsaved progress
					queue = newManualQueue()
					tracker = loadTracker(t, store, queue)
				}
				for _, row := range queue.ListAckedRows() {
					isAcked[row.LSN] = true
				}
				saved := readSavedCheckpoint(t, store)
				rowCount := saved.RowTotals["orders"].RowCount
				require.GreaterOrEqual(t, rowCount, previousRowCount)
				previousRowCount = rowCount
				for ordinal := 1; formatToken(ordinal) <= saved.Token; ordinal++ {
					require.True(t, isAcked[formatToken(ordinal)], "row %d is saved but not acknowledged", ordinal)
				}
			}
			require.NoError(t, tracker.Flush(t.Context()))
			saved := readSavedCheckpoint(t, store)
			assert.Equal(t, tracker.Sent().Token, saved.Token)
			assert.Equal(t, formatToken(int(saved.RowTotals["orders"].RowCount)), saved.Token)
		})
	}
}

func TestRecordLeavesCheckpointUnchangedIfSendFails(t *testing.T) {
	queue := &checkpointtest.Queue{BeforeSend: func(change.Delivery) error { return context.Canceled }}
	tracker := loadTracker(t, &checkpointtest.Store{}, queue)
	require.ErrorIs(t, recordRow(t, tracker, 1), context.Canceled)
	assert.Equal(t, New(), tracker.Sent())
}

func TestLastEmittedTokenIgnoresUpdatesWithoutChanges(t *testing.T) {
	tracker := loadTracker(t, &checkpointtest.Store{}, &checkpointtest.Queue{})
	require.NoError(t, recordRow(t, tracker, 1))
	advanceToken := func(progress *Checkpoint) { progress.AdvanceToken(formatToken(2), "") }
	require.NoError(t, tracker.RecordUpdate(t.Context(), advanceToken))
	assert.Equal(t, formatToken(2), tracker.Sent().Token)
	assert.Equal(t, formatToken(1), tracker.Sent().LastEmittedToken)
}

func TestRecordCountsFailedRowsOnAcknowledgment(t *testing.T) {
	store := &checkpointtest.Store{}
	queue := &checkpointtest.Queue{BeforeSend: func(delivery change.Delivery) error {
		delivery.OnFailure(ordersNamespace, 1)
		return nil
	}}
	tracker := loadTracker(t, store, queue)
	require.NoError(t, recordRow(t, tracker, 1))
	require.NoError(t, recordRow(t, tracker, 2))
	require.NoError(t, tracker.Save(t.Context()))
	assert.Equal(t, map[string]int64{"orders": 2}, readSavedCheckpoint(t, store).FailedRowCounts)
}

func TestNewOwnerFencesPreviousOwner(t *testing.T) {
	store := &checkpointtest.Store{}
	previousOwner := loadTracker(t, store, &checkpointtest.Queue{})
	require.NoError(t, recordRow(t, previousOwner, 1))
	require.NoError(t, previousOwner.Save(t.Context()))

	// Loading and saving without a claim takes no ownership.
	newOwner := loadTracker(t, store, &checkpointtest.Queue{})
	require.NoError(t, newOwner.Save(t.Context()))
	require.NoError(t, recordRow(t, previousOwner, 2))
	require.NoError(t, previousOwner.Save(t.Context()))

	newOwner.ClaimOwnership()
	require.NoError(t, newOwner.Save(t.Context()))
	require.NoError(t, recordRow(t, previousOwner, 3))
	for range 2 {
		err := previousOwner.Save(t.Context())
		assert.True(t, fatal.HasReason(err, fatal.Fenced), "error: %v", err)
	}
	assert.Equal(t, formatToken(1), readSavedCheckpoint(t, store).Token)
}

func TestLoadAndSaveCanBeRetriedAfterStoreFailure(t *testing.T) {
	store := &checkpointtest.Store{}
	tracker := NewTracker(store, testKey, &checkpointtest.Queue{})
	store.SetError(errStoreFailure)
	require.ErrorIs(t, tracker.Load(t.Context()), errStoreFailure)
	assert.False(t, tracker.IsLoaded())
	store.SetError(nil)
	require.NoError(t, tracker.Load(t.Context()))

	require.NoError(t, recordRow(t, tracker, 1))
	store.SetError(errStoreFailure)
	require.ErrorIs(t, tracker.Save(t.Context()), errStoreFailure)
	store.SetError(nil)
	require.NoError(t, tracker.Save(t.Context()))
	assert.Equal(t, formatToken(1), readSavedCheckpoint(t, store).Token)
}

func TestCorruptCheckpointIsReportedAndNotOverwritten(t *testing.T) {
	store := &checkpointtest.Store{}
	require.NoError(t, store.Set(t.Context(), testKey, []byte("{")))
	tracker := loadTracker(t, store, &checkpointtest.Queue{})
	assert.True(t, fatal.HasReason(tracker.GetParseError(), fatal.CheckpointCorrupt), "error: %v",
		tracker.GetParseError())
	assert.Equal(t, New(), tracker.Sent())

	require.NoError(t, tracker.Flush(t.Context()))
	stored, _, err := store.Get(t.Context(), testKey)
	require.NoError(t, err)
	assert.Equal(t, "{", string(stored))
}
