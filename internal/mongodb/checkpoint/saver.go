package checkpoint

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// maxIdleSaves is the number of idle checkpoints that one call to SaveDue writes.
	maxIdleSaves = 4
	// maxConcurrentSaves hides the latency of a remote store.
	maxConcurrentSaves = 8
	// Each save encodes all collections of a database. SaveDue therefore skips a checkpoint once for each
	// bytesPerPeriodicSave of its size, and at most maxPostponedSaves times in a row.
	bytesPerPeriodicSave = 128 << 10
	maxPostponedSaves    = 20
)

// Saver saves the checkpoints of all databases. It is safe for concurrent use, and its zero value has no checkpoint.
//
// A write to any database advances the position of all the others. Those idle checkpoints are saved in rotation, so
// the rate of synced writes does not grow with their number. An old position only makes a restart scan more oplog.
type Saver struct {
	mu       sync.Mutex
	trackers []*Tracker
	// nextIdleIndex is the index in trackers at which the rotation continues.
	nextIdleIndex int
}

// AddTracker adds the checkpoint of tracker.
func (s *Saver) AddTracker(tracker *Tracker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trackers = append(s.trackers, tracker)
}

// SaveAll saves every checkpoint that has changed.
func (s *Saver) SaveAll(ctx context.Context) error {
	s.mu.Lock()
	trackers := s.trackers
	s.mu.Unlock()
	return saveTrackers(ctx, trackers)
}

// SaveDue saves the checkpoints in which more than the position has changed, and the next maxIdleSaves of the others.
func (s *Saver) SaveDue(ctx context.Context) error { return saveTrackers(ctx, s.takeDueTrackers()) }

func (s *Saver) takeDueTrackers() (dueTrackers []*Tracker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	startIndex := s.nextIdleIndex
	idleCount := 0
	for offset := range s.trackers {
		index := (startIndex + offset) % len(s.trackers)
		hasChanges, hasPosition := s.trackers[index].pollUnsavedState()
		if hasChanges {
			dueTrackers = append(dueTrackers, s.trackers[index])
		} else if hasPosition && idleCount < maxIdleSaves {
			dueTrackers = append(dueTrackers, s.trackers[index])
			idleCount++
			s.nextIdleIndex = index + 1
		}
	}
	return dueTrackers
}

// saveTrackers attempts every save, and returns the first error.
func saveTrackers(ctx context.Context, trackers []*Tracker) error {
	var group errgroup.Group
	group.SetLimit(maxConcurrentSaves)
	for _, tracker := range trackers {
		group.Go(func() error { return tracker.Save(ctx) })
	}
	return group.Wait()
}
