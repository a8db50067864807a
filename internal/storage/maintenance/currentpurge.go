package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// purgeIDProperty identifies a purge. In a history it is the last one, and in a current-state table it is the last one
// whose rows no snapshot references. They differ until eraseDeletedRows is complete, so it is repeated after a crash.
const purgeIDProperty = "kyma.purge-id"

// errErasurePostponed means that the current-state table cannot be brought up to its history.
var errErasurePostponed = errors.New("the current-state table retains its earlier rows until a running snapshot of " +
	"the source is complete. Run this command again afterwards")

func isErasureDue(history, current *warehouse.Table) bool {
	purgeID := history.Property(purgeIDProperty)
	return purgeID != "" && purgeID != current.Property(purgeIDProperty)
}

// prepareForPurge brings the table up to history. Otherwise the purge could remove a tombstone that the table has not
// applied, which would require a rebuild.
func (c *currentMaintainer) prepareForPurge(ctx context.Context, history *warehouse.Version) error {
	isPresent, err := c.isPresent(ctx, history)
	if err != nil || (!isPresent && history.GetCurrentTableVersion() == 0) {
		return err
	}
	if _, err = c.applyVersion(ctx, history); warehouse.IsForeignTable(err) {
		return nil
	}
	return err
}

// eraseDeletedRows rewrites each file that has a row that the history has purged, and expires all earlier snapshots.
// The table must exist. The replaced files remain until they are removed as orphans.
func (c *currentMaintainer) eraseDeletedRows(ctx context.Context) error {
	_, err := c.eraseSelectedFiles(ctx, "", nil)
	return err
}

// filePredicate reports whether a deleted row of file must be erased.
type filePredicate func(state *materializer.State, file *warehouse.DataFile) (bool, error)

// eraseSelectedFiles is eraseDeletedRows for the files that satisfy shouldRewrite, which have the rows of the purge
// purgeID. If shouldRewrite is nil, it erases the rows of every purge.
func (c *currentMaintainer) eraseSelectedFiles(
	ctx context.Context, purgeID string, shouldRewrite filePredicate,
) (rewrittenCount int, _ error) {
	err := c.retryOnConflict(ctx, func() error {
		history, err := c.history.getCurrentVersion()
		if err != nil {
			return err
		}
		result, err := c.applyHistory(ctx)
		if err != nil {
			return err
		}
		if result.IsWaiting {
			return errErasurePostponed
		}
		// The fence rejects the rewrite of another process, which may have copied a purged row before its deletion.
		if _, err := c.commitFence(ctx, false); err != nil {
			return err
		}
		if err := c.rewriteFilesWithDeletes(ctx, shouldRewrite, &rewrittenCount); err != nil {
			return err
		}
		if shouldRewrite == nil {
			purgeID = history.Property(purgeIDProperty)
		}
		return c.runWithHeadLock(func() error {
			return c.head.CommitPurgeFence(ctx, map[string]string{purgeIDProperty: purgeID})
		})
	})
	return rewrittenCount, err
}

// rewriteFilesWithDeletes removes the rows that are deleted when it is called. It ignores the deletes of concurrent
// commits, which may continue indefinitely. It adds the number of replaced files to rewrittenCount.
func (c *currentMaintainer) rewriteFilesWithDeletes(
	ctx context.Context, shouldRewrite filePredicate, rewrittenCount *int,
) error {
	var pendingLocations map[string]bool
	var checkedSequence int64
	for {
		state, err := c.table.LoadState()
		if state == nil {
			return errors.Join(err, warehouse.ErrConflict)
		}
		pendingFiles := slices.DeleteFunc(slices.Clone(state.Files), func(file *warehouse.DataFile) bool {
			return !pendingLocations[file.Location]
		})
		// If a pending file is gone, another process may have copied its deleted rows to a new file.
		if pendingLocations == nil || len(pendingFiles) < len(pendingLocations) {
			for _, file := range state.Files {
				isPending := file.DeletedCount > 0 && file.Sequence > checkedSequence
				if isPending && shouldRewrite != nil {
					if isPending, err = shouldRewrite(state, file); err != nil {
						return err
					}
				}
				if isPending {
					pendingFiles = append(pendingFiles, file)
				}
			}
		}
		checkedSequence = state.Sequence()
		if len(pendingFiles) == 0 {
			return nil
		}
		inputCount := countRewriteInputs(pendingFiles)
		if err := c.table.Rewrite(ctx, pendingFiles[:inputCount]); err != nil {
			return err
		}
		*rewrittenCount += inputCount
		pendingLocations = map[string]bool{}
		for _, file := range pendingFiles[inputCount:] {
			pendingLocations[file.Location] = true
		}
	}
}

// countRewriteInputs returns the length of the longest prefix of files that fits in one data file, or 1.
func countRewriteInputs(files []*warehouse.DataFile) int {
	var totalBytes int64
	for i, file := range files {
		totalBytes += file.EstimateLiveBytes(file.Size)
		if i > 0 && (totalBytes > materializer.TargetFileBytes || i == maxMergeInputs) {
			return i
		}
	}
	return len(files)
}

// removeDroppedTable deletes the files of a current-state table that was dropped and not created again.
func (c *currentMaintainer) removeDroppedTable(ctx context.Context) (removedCount int, err error) {
	removedCount, err = c.store.RemoveDroppedCurrentTable(ctx, c.head.Name, c.history.checkExclusiveDirectory)
	if warehouse.IsForeignTable(err) { // That table may use the directory.
		return 0, nil
	}
	return removedCount, err
}
