package checkpoint

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

// countingStore counts the calls to Set.
type countingStore struct {
	checkpointtest.Store
	setCount atomic.Int32
}

func (s *countingStore) Set(ctx context.Context, key string, value []byte) error {
	s.setCount.Add(1)
	return s.Store.Set(ctx, key, value)
}

// newSaver returns a Saver with the checkpoints of the databases tenant0 to tenant<databaseCount-1>.
func newSaver(store Store, queue AckQueue, databaseCount int) (*Saver, []PositionUpdate) {
	saver := &Saver{}
	var updates []PositionUpdate
	for i := range databaseCount {
		tracker := NewTracker(store, BuildKey("default", fmt.Sprint("tenant", i), false), queue)
		saver.AddTracker(tracker)
		updates = append(updates, PositionUpdate{Tracker: tracker})
	}
	return saver, updates
}

func readSavedToken(t *testing.T, store Store, databaseIndex int) string {
	t.Helper()
	summary, err := ReadSummary(t.Context(), store, "default", fmt.Sprint("tenant", databaseIndex))
	require.NoError(t, err)
	return summary.Token
}

func TestSaverRotatesThroughIdleCheckpoints(t *testing.T) {
	const saveCount = 5
	const databaseCount = saveCount*maxIdleSaves + 1
	store := &countingStore{}
	queue := &checkpointtest.Queue{}
	saver, updates := newSaver(store, queue, databaseCount)
	for i := range saveCount {
		require.NoError(t, recordRow(t, updates[0].Tracker, 2*i+1))
		token := formatToken(2*i + 2)
		require.NoError(t, AdvancePositions(t.Context(), queue, updates, token))
		store.setCount.Store(0)
		require.NoError(t, saver.SaveDue(t.Context()))
		assert.EqualValues(t, 1+maxIdleSaves, store.setCount.Load())
		assert.Equal(t, token, readSavedToken(t, store, 0), "a checkpoint with changes is always saved")
	}
	for i := range databaseCount {
		assert.NotEmpty(t, readSavedToken(t, store, i), "database %d", i)
	}
	require.NoError(t, saver.SaveAll(t.Context()))
	for i := range databaseCount {
		assert.Equal(t, formatToken(2*saveCount), readSavedToken(t, store, i), "database %d", i)
	}
}

func TestAdvancePositionsWaitsForEarlierAcknowledgments(t *testing.T) {
	store := &checkpointtest.Store{}
	queue := newManualQueue()
	saver, updates := newSaver(store, queue, 2)
	require.NoError(t, recordRow(t, updates[0].Tracker, 1))
	require.NoError(t, AdvancePositions(t.Context(), queue, updates, formatToken(2)))
	assert.Equal(t, formatToken(2), updates[1].Tracker.Sent().Token)
	for _, expectedTokens := range [][]string{{"", ""}, {formatToken(1), ""}, {formatToken(2), formatToken(2)}} {
		require.NoError(t, saver.SaveAll(t.Context()))
		assert.Equal(t, expectedTokens, []string{readSavedToken(t, store, 0), readSavedToken(t, store, 1)})
		queue.Acknowledge(1)
	}
}

func TestSaverSavesLargeCheckpointLessOften(t *testing.T) {
	const callCount = 12
	store := &countingStore{}
	saver, updates := newSaver(store, &checkpointtest.Queue{}, 1)
	tracker := updates[0].Tracker
	require.NoError(t, tracker.RecordUpdate(t.Context(), func(progress *Checkpoint) {
		progress.Collections[strings.Repeat("c", 2*bytesPerPeriodicSave)] = &Collection{}
	}))
	for i := range callCount {
		require.NoError(t, recordRow(t, tracker, i+1))
		require.NoError(t, saver.SaveDue(t.Context()))
	}
	assert.EqualValues(t, callCount/3, store.setCount.Load())
	require.NoError(t, saver.SaveAll(t.Context()))
	assert.Equal(t, formatToken(callCount), readSavedToken(t, store, 0))
}
