package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

// AckQueue passes deliveries to the pipeline in order, and reports their acknowledgments in the same order.
type AckQueue interface {
	// Send blocks until the queue has capacity for delivery. It calls onAck when delivery and all earlier deliveries
	// are acknowledged.
	Send(ctx context.Context, delivery change.Delivery, onAck func()) error
	// Drain blocks until onAck has been called for every delivery.
	Drain(ctx context.Context) error
}

// Tracker advances and saves the checkpoint of one database.
//
// It keeps two checkpoints: sent, from which reading continues, and acked, which is saved. Each update is one
// function. It is applied to sent when its changes are sent, and to acked when those changes and all earlier ones are
// acknowledged. A saved position is therefore never ahead of the output.
type Tracker struct {
	store Store
	key   string
	queue AckQueue
	// owner is the Owner of every checkpoint that this Tracker saves.
	owner string
	// observer may be nil.
	observer func(change.Delivery)

	// isLoaded and parseError are accessed only by the goroutine that reads the database.
	isLoaded   bool
	parseError error

	mu                sync.Mutex
	sent, acked       *Checkpoint
	hasUnsavedChanges bool
	// hasUnsavedPosition is true if AdvancePositions has changed acked since the last save.
	hasUnsavedPosition bool
	// postponedSaveCount is the number of periodic saves that the size of the last saved checkpoint still postpones.
	postponedSaveCount int

	// saveMu serializes calls to Save, and guards hasSaved.
	saveMu   sync.Mutex
	hasSaved bool
}

// NewTracker returns the Tracker of the checkpoint at key. Its checkpoint is empty until Load succeeds.
func NewTracker(store Store, key string, queue AckQueue) *Tracker {
	return &Tracker{store: store, key: key, queue: queue, owner: rand.Text(), sent: New(), acked: New()}
}

// Load reads the checkpoint from the store, unless it is loaded. A corrupt checkpoint is not an error here: it loads
// as an empty one, and sets GetParseError.
func (t *Tracker) Load(ctx context.Context) error {
	if t.isLoaded {
		return nil
	}
	encoded, found, err := t.store.Get(ctx, t.key)
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint %s: %w", t.key, err)
	}
	t.isLoaded = true
	if !found {
		return nil
	}
	saved, err := Parse(encoded)
	if err != nil {
		t.parseError = fatal.New(fatal.CheckpointCorrupt,
			fmt.Errorf("the checkpoint %s is unreadable: %w", t.key, err), client.ResyncRemedy)
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent = saved
	t.acked, err = Parse(encoded) // parsed twice, so that the checkpoints share no map or slice
	return err
}

// IsLoaded reports whether Load has succeeded.
func (t *Tracker) IsLoaded() bool { return t.isLoaded }

// GetParseError returns a permanent error if the stored checkpoint was corrupt. The caller must then record nothing,
// unless the operator has requested a resync.
func (t *Tracker) GetParseError() error { return t.parseError }

// ClearParseError marks a corrupt checkpoint as replaced.
func (t *Tracker) ClearParseError() { t.parseError = nil }

// Sent returns the checkpoint that includes every recorded update. The caller must not modify it, nor read it while
// another goroutine may call Record.
func (t *Tracker) Sent() *Checkpoint { return t.sent }

// ReadAcked calls read with the checkpoint that includes only the acknowledged updates. read must not retain it.
func (t *Tracker) ReadAcked(read func(acked *Checkpoint)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	read(t.acked)
}

// SetObserver makes Record call observer with each delivery that has changes, before it is sent. It must be called
// before Record.
func (t *Tracker) SetObserver(observer func(change.Delivery)) { t.observer = observer }

// Record sends delivery, which may be empty, and applies update to both checkpoints. update therefore runs twice, and
// must not make the checkpoints share a value that is modified later.
func (t *Tracker) Record(ctx context.Context, delivery change.Delivery, update func(*Checkpoint)) error {
	hasChanges := len(delivery.Batches) > 0
	if hasChanges && t.observer != nil {
		t.observer(delivery)
	}
	applyUpdate := func(checkpoint *Checkpoint) {
		update(checkpoint)
		if hasChanges {
			checkpoint.LastEmittedToken = max(checkpoint.LastEmittedToken, checkpoint.Token)
		}
	}
	failedRowCounts := map[string]int{}
	delivery.OnFailure = func(namespace change.Namespace, rowCount int) {
		failedRowCounts[namespace.Collection] += rowCount
	}
	err := t.queue.Send(ctx, delivery, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		applyUpdate(t.acked)
		for collection, rowCount := range failedRowCounts {
			t.acked.addFailedRows(collection, rowCount)
		}
		t.hasUnsavedChanges = true
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	applyUpdate(t.sent)
	return nil
}

// RecordUpdate is Record for an update that emits no change.
func (t *Tracker) RecordUpdate(ctx context.Context, update func(*Checkpoint)) error {
	return t.Record(ctx, change.Delivery{}, update)
}

// PositionUpdate is the checkpoint of one database in a call to AdvancePositions.
type PositionUpdate struct {
	Tracker     *Tracker
	TokenFilter string
}

// AdvancePositions records that every event up to token has been emitted, in each of updates. It uses one entry of
// queue, which must be the queue of their trackers.
func AdvancePositions(ctx context.Context, queue AckQueue, updates []PositionUpdate, token string) error {
	if len(updates) == 0 {
		return nil
	}
	err := queue.Send(ctx, change.Delivery{}, func() {
		for _, update := range updates {
			update.Tracker.mu.Lock()
			update.Tracker.acked.AdvanceToken(token, update.TokenFilter)
			update.Tracker.hasUnsavedPosition = true
			update.Tracker.mu.Unlock()
		}
	})
	if err != nil {
		return err
	}
	for _, update := range updates {
		update.Tracker.mu.Lock()
		update.Tracker.sent.AdvanceToken(token, update.TokenFilter)
		update.Tracker.mu.Unlock()
	}
	return nil
}

// pollUnsavedState reports what a periodic save would write, which is nothing while it is postponed.
func (t *Tracker) pollUnsavedState() (hasChanges, hasPosition bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.postponedSaveCount > 0 {
		t.postponedSaveCount--
		return false, false
	}
	return t.hasUnsavedChanges, t.hasUnsavedPosition
}

// ClaimOwnership makes the next Save write the checkpoint even if it is unchanged, which fences the previous owner.
func (t *Tracker) ClaimOwnership() { t.markUnsaved() }

func (t *Tracker) markUnsaved() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasUnsavedChanges = true
}

// Flush blocks until every recorded update is acknowledged, and then saves the checkpoint.
func (t *Tracker) Flush(ctx context.Context) error {
	if err := t.queue.Drain(ctx); err != nil {
		return err
	}
	return t.Save(ctx)
}

// Save stores the acknowledged checkpoint if it has changed. The first write takes ownership of the key. A later one
// fails with fatal.Fenced if another process has taken ownership since.
func (t *Tracker) Save(ctx context.Context) error {
	t.saveMu.Lock()
	defer t.saveMu.Unlock()
	t.mu.Lock()
	if !t.hasUnsavedChanges && !t.hasUnsavedPosition {
		t.mu.Unlock()
		return nil
	}
	t.acked.Owner = t.owner
	encoded, err := json.Marshal(t.acked)
	t.hasUnsavedChanges = false
	t.hasUnsavedPosition = false
	t.postponedSaveCount = min(len(encoded)/bytesPerPeriodicSave, maxPostponedSaves)
	t.mu.Unlock()

	if err == nil && t.hasSaved {
		err = t.checkOwner(ctx)
	}
	if err == nil {
		err = t.store.Set(ctx, t.key, encoded)
	}
	if err != nil {
		t.markUnsaved()
		return fmt.Errorf("cannot save the checkpoint %s: %w", t.key, err)
	}
	t.hasSaved = true
	return nil
}

func (t *Tracker) checkOwner(ctx context.Context) error {
	encoded, found, err := t.store.Get(ctx, t.key)
	ownPrefix := fmt.Appendf(nil, `{"version":%d,"owner":%q`, formatVersion, t.owner)
	if bytes.HasPrefix(encoded, ownPrefix) { // This avoids parsing the entry of every collection.
		return err
	}
	var stored struct {
		Owner string `json:"owner"`
	}
	if found && json.Unmarshal(encoded, &stored) == nil && stored.Owner != t.owner {
		return fatal.New(fatal.Fenced, fmt.Errorf("another pipeline has taken over the checkpoint %s", t.key),
			"Run one process for each pipeline, and give different pipelines their own checkpoint_key.")
	}
	return err
}
