package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Summary is the part of a checkpoint that another process needs in order to wait for the pipeline.
type Summary struct {
	// Token is the position up to which every change is acknowledged. It is empty if there is no checkpoint.
	Token string
	// SnapshotCollections lists the collections whose snapshot is pending or in progress.
	SnapshotCollections []string
	// SnapshotRowCount is the number of acknowledged rows of those snapshots.
	SnapshotRowCount int64
}

// ReadSummary returns the progress in database of a pipeline that does not use snapshot: only.
func ReadSummary(ctx context.Context, store Store, checkpointKey, database string) (Summary, error) {
	key := BuildKey(checkpointKey, database, false)
	encoded, found, err := store.Get(ctx, key)
	if !found {
		return Summary{}, err
	}
	checkpoint, err := Parse(encoded)
	if err != nil {
		return Summary{}, fmt.Errorf("the checkpoint %s is unreadable: %w", key, err)
	}
	summary := Summary{Token: checkpoint.Token}
	for _, name := range slices.Sorted(maps.Keys(checkpoint.Collections)) {
		plan := checkpoint.Collections[name].Snapshot
		if plan != nil {
			summary.SnapshotRowCount += plan.CountRows()
		}
		if plan != nil || checkpoint.NeedsFullResync {
			summary.SnapshotCollections = append(summary.SnapshotCollections, name)
		}
	}
	return summary, nil
}
