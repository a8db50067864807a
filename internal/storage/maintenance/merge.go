package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"maps"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// An extent's merge weight is at least its uncompressed size divided by maxCompressionRatio.
	maxCompressionRatio = 16
	// maxAttempts limits the attempts of a step that conflicts with the commits of other processes.
	maxAttempts = 8
	// minUnusedSchemas is the number of unused Iceberg schemas that justifies a commit to remove them.
	minUnusedSchemas = 4
)

// tableMaintainer implements the maintenance tasks of one table. Its methods lock head only to read the version and to
// commit, so ingestion continues while they run.
type tableMaintainer struct {
	store   *warehouse.Warehouse
	head    *warehouse.Head
	state   kvstore.Store
	weights extentWeights
	// current is set if the table is a history, and history is set if it is a current-state table.
	current *currentMaintainer
	history *tableMaintainer
}

// newTableMaintainer returns the maintainer of the history that table is derived from.
func newTableMaintainer(ctx context.Context, store *warehouse.Warehouse, table *materializer.Table) *tableMaintainer {
	newMaintainer := func(head *warehouse.Head) *tableMaintainer {
		return &tableMaintainer{store: store, head: head, state: store.StateStore(), weights: extentWeights{}}
	}
	history := newMaintainer(store.NewHead(ctx, table.Head.Name))
	history.current = &currentMaintainer{tableMaintainer: newMaintainer(table.Head), table: table}
	history.current.history = history
	return history
}

func (t *tableMaintainer) getCurrentVersion() (*warehouse.Version, error) {
	t.head.Lock()
	defer t.head.Unlock()
	return requireRecordedRowLoss(t.head.GetVersion(false))
}

func (t *tableMaintainer) loadLatestVersion() (*warehouse.Version, error) {
	t.head.Lock()
	defer t.head.Unlock()
	return requireRecordedRowLoss(t.head.ReloadVersion())
}

// requireRecordedRowLoss rejects a version with an unrecorded row loss. Maintenance would expire the snapshots and
// delete the files from which the rows can be restored.
func requireRecordedRowLoss(version *warehouse.Version, err error) (*warehouse.Version, error) {
	if err != nil {
		return nil, err
	}
	return version, version.CheckRowLossRecorded()
}

func (t *tableMaintainer) runWithHeadLock(commit func() error) error {
	t.head.Lock()
	defer t.head.Unlock()
	return commit()
}

func (t *tableMaintainer) commitFence(ctx context.Context, expireSnapshots bool) (*warehouse.Version, error) {
	t.head.Lock()
	defer t.head.Unlock()
	return t.head.CommitFence(ctx, expireSnapshots)
}

// retryOnConflict calls step, and retries it if it fails because another process modified the table.
func (t *tableMaintainer) retryOnConflict(ctx context.Context, step func() error) error {
	backOff := retry.NewConflictBackOff()
	for attempt := 1; ; attempt++ {
		err := step()
		if errors.Is(err, fs.ErrNotExist) {
			err = t.runWithHeadLock(func() error { return t.head.ClassifyMissingFile(err) })
		}
		if attempt == maxAttempts || (!errors.Is(err, warehouse.ErrConflict) && !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		if err := retry.Wait(ctx, backOff); err != nil {
			return err
		}
		if _, err := t.loadLatestVersion(); err != nil {
			return err
		}
	}
}

// mergeExtents merges until planMerge selects no extents. It also stops after merging as many extents as the table
// initially had, because ingestion may add extents indefinitely.
func (t *tableMaintainer) mergeExtents(ctx context.Context, mode mergeMode) error {
	version, err := t.getCurrentVersion()
	if err != nil {
		return err
	}
	for remainingCount := len(version.LiveExtents); remainingCount > 1; {
		var mergedCount int
		err := t.retryOnConflict(ctx, func() (err error) {
			mergedCount, err = t.mergeOnce(ctx, mode)
			return err
		})
		if err != nil || mergedCount == 0 {
			return err
		}
		remainingCount -= mergedCount - 1
	}
	return nil
}

func (t *tableMaintainer) mergeOnce(ctx context.Context, mode mergeMode) (mergedCount int, err error) {
	version, err := t.getCurrentVersion()
	if err != nil {
		return 0, err
	}
	inputs, err := t.selectMergeInputs(ctx, version, mode)
	if len(inputs) == 0 {
		return 0, err
	}
	commit, err := version.BeginRewrite(inputs, true)
	if err == nil {
		err = rewriteExtents(ctx, version, commit, nil, inputs...)
	}
	if err == nil {
		err = t.runWithHeadLock(func() error { return t.head.CommitRewrite(ctx, commit, nil) })
	}
	return len(inputs), err
}

// selectMergeInputs plans a merge. It reads the weights of the selected extents, and plans again if one of them exceeds
// the extent's file size.
func (t *tableMaintainer) selectMergeInputs(
	ctx context.Context, version *warehouse.Version, mode mergeMode,
) ([]warehouse.Extent, error) {
	t.weights.removeObsolete(version.LiveExtents)
	if planMerge(version.LiveExtents, t.weights, mode) == nil {
		return nil, nil
	}
	watermark := t.current.readWatermark(ctx, version)
	for {
		inputs := planMergeAroundWatermark(version.LiveExtents, watermark, t.weights, mode)
		hasWeightIncreased, err := t.weights.loadMissing(ctx, version.Table, inputs)
		if err != nil {
			return nil, err
		}
		if !hasWeightIncreased {
			return inputs, nil
		}
	}
}

// removeObsolete removes the weights of all but liveExtents, if there are many.
func (w extentWeights) removeObsolete(liveExtents []warehouse.Extent) {
	if len(w) <= 2*len(liveExtents) {
		return
	}
	isLive := make(map[string]bool, len(liveExtents))
	for _, extentInfo := range liveExtents {
		isLive[extentInfo.Location] = true
	}
	maps.DeleteFunc(w, func(location string, _ int64) bool { return !isLive[location] })
}

// loadMissing reads the unknown weights of extents, and reports whether one of them exceeds the file size.
func (w extentWeights) loadMissing(
	ctx context.Context, table *warehouse.Table, extents []warehouse.Extent,
) (hasWeightIncreased bool, _ error) {
	for _, extentInfo := range extents {
		if _, isKnown := w[extentInfo.Location]; isKnown {
			continue
		}
		err := table.ReadExtent(extentInfo, func(reader *extent.Reader) error {
			w[extentInfo.Location] = reader.UncompressedSize() / maxCompressionRatio
			return ctx.Err()
		})
		if err != nil {
			return false, err
		}
		hasWeightIncreased = hasWeightIncreased || w.getWeight(extentInfo) > extentInfo.Size
	}
	return hasWeightIncreased, nil
}

// rewriteExtents adds to commit one extent that has the rows of inputs, except omittedRows.
func rewriteExtents(
	ctx context.Context, version *warehouse.Version, commit *warehouse.Commit, omittedRows extent.RowSet,
	inputs ...warehouse.Extent,
) error {
	_, err := commit.AddExtent(func(extentWriter *extent.Writer) error {
		for _, extentInfo := range inputs {
			copyRows := func(reader *extent.Reader) error { return extentWriter.CopyRows(ctx, reader, omittedRows) }
			if err := version.ReadExtent(extentInfo, copyRows); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// dropUnusedSchemas removes the unused Iceberg schemas if there are at least minUnusedSchemas.
func (t *tableMaintainer) dropUnusedSchemas(ctx context.Context) error {
	version, err := t.getCurrentVersion()
	if err != nil || len(version.ListUnusedSchemas()) < minUnusedSchemas {
		return err
	}
	return t.runWithHeadLock(func() error { return t.head.DropUnusedSchemas(ctx) })
}
