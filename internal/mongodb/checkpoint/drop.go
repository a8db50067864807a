package checkpoint

import (
	"context"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

const (
	// droppedTableID is stored as the UUID of a collection whose table was dropped while its changes were being
	// tracked. It differs from every UUID, so the collection gets a snapshot, even with snapshot: never.
	droppedTableID = "table_dropped"
	// editedFilterSuffix makes CollectionFilter differ from every filter, so that Collections is not assumed to be
	// complete.
	editedFilterSuffix = " before a drop"
	// editorOwner is the Owner of a checkpoint with edited Collections. It fences a pipeline that is starting.
	editorOwner = "drop"
)

// CollectionState describes what one checkpoint has about a collection.
type CollectionState struct {
	// IsTracked is true if the pipeline would continue to read the collection's changes without a new snapshot.
	IsTracked bool
	// HasRowTotal is true if the status report lists the collection.
	HasRowTotal bool
	// IsSnapshotDue is true if the pipeline has not run since RemoveCollection, and takes a snapshot if it is selected.
	IsSnapshotDue bool
}

// Editor changes the stored progress of a pipeline from another process.
type Editor struct {
	Store         Store
	CheckpointKey string
}

// readCheckpoint returns an empty checkpoint if the entry is absent or corrupt. A corrupt one needs a full resync.
func (e Editor) readCheckpoint(ctx context.Context, key string) (*Checkpoint, error) {
	encoded, _, err := e.Store.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("cannot read the checkpoint %s: %w", key, err)
	}
	if saved, err := Parse(encoded); err == nil {
		return saved, nil
	}
	return New(), nil
}

func (c *Checkpoint) getCollectionState(name string) CollectionState {
	collection := c.Collections[name]
	isSnapshotDue := collection != nil && collection.UUID == droppedTableID
	_, hasRowTotal := c.RowTotals[name]
	return CollectionState{
		IsTracked: collection != nil && !isSnapshotDue, HasRowTotal: hasRowTotal, IsSnapshotDue: isSnapshotDue,
	}
}

// ReadCollectionState returns the state of namespace in the checkpoint that isSnapshotOnly selects.
func (e Editor) ReadCollectionState(
	ctx context.Context, namespace change.Namespace, isSnapshotOnly bool,
) (CollectionState, error) {
	saved, err := e.readCheckpoint(ctx, BuildKey(e.CheckpointKey, namespace.Database, isSnapshotOnly))
	if err != nil {
		return CollectionState{}, err
	}
	return saved.getCollectionState(namespace.Collection), nil
}

// RemoveCollection removes namespace from the checkpoint that isSnapshotOnly selects, so that it gets a snapshot when
// it is next read. mayBeSelected is false only if the pipeline's config is known not to select it.
func (e Editor) RemoveCollection(
	ctx context.Context, namespace change.Namespace, isSnapshotOnly, mayBeSelected bool,
) error {
	key := BuildKey(e.CheckpointKey, namespace.Database, isSnapshotOnly)
	saved, err := e.readCheckpoint(ctx, key)
	if err != nil {
		return err
	}
	name := namespace.Collection
	hasChanged := saved.removeHistory(name)
	state := saved.getCollectionState(name)
	switch {
	case state.IsTracked && mayBeSelected:
		saved.Collections[name] = &Collection{UUID: droppedTableID}
		saved.Owner = editorOwner
	case state.IsTracked, state.IsSnapshotDue && !mayBeSelected:
		delete(saved.Collections, name)
		if saved.CollectionFilter != "" {
			saved.CollectionFilter += editedFilterSuffix
		}
		saved.Owner = editorOwner
	case !hasChanged:
		return nil
	}
	return saveJSON(ctx, e.Store, key, saved)
}

// removeHistory removes the entries of the collection name that outlast its entry in Collections.
func (c *Checkpoint) removeHistory(name string) (hasChanged bool) {
	_, hasRowTotal := c.RowTotals[name]
	_, hasDigest := c.TransformDigests[name]
	delete(c.RowTotals, name)
	delete(c.FailedRowCounts, name)
	delete(c.TransformDigests, name)
	c.OutdatedCollections = slices.DeleteFunc(slices.Clone(c.OutdatedCollections), func(outdatedName string) bool {
		return outdatedName == name
	})
	return hasRowTotal || hasDigest
}

// RemoveFromInventory removes namespace from the Inventory. A running pipeline that no longer selects it then removes
// it from its own checkpoint: see InventoryContent.IsRemoved.
func (e Editor) RemoveFromInventory(ctx context.Context, namespace change.Namespace) error {
	return NewInventory(e.Store, e.CheckpointKey).updateContent(ctx, func(content *InventoryContent) bool {
		names := content.Collections[namespace.Database]
		index, found := slices.BinarySearch(names, namespace.Collection)
		if found {
			content.Collections[namespace.Database] = slices.Delete(names, index, index+1)
		}
		return found
	})
}

// IsRemoved reports whether the inventory has the database of namespace, and lacks its collection.
func (c *InventoryContent) IsRemoved(namespace change.Namespace) bool {
	names, hasDatabase := c.Collections[namespace.Database]
	return hasDatabase && !slices.Contains(names, namespace.Collection)
}

// ForgetCollection removes the row totals of a collection that is not selected from the checkpoint that is saved. The
// checkpoint that Sent returns keeps them, because its reader does not lock it.
func (t *Tracker) ForgetCollection(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.acked.removeHistory(name) {
		t.hasUnsavedChanges = true
	}
}
