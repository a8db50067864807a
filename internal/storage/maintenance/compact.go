package maintenance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CompactOptions configures Compact. The zero value merges extents and retains all history.
type CompactOptions struct {
	// Purge removes superseded rows, and deletes the replaced files immediately. It requires LoadLowWatermarks.
	Purge             bool
	LoadLowWatermarks LowWatermarkLoader
	// Retention excludes from the purge the rows that were superseded less than this long ago.
	Retention time.Duration
	// GracePeriod overrides the table's grace period, unless it is 0.
	GracePeriod time.Duration
	DryRun      bool
	// AcceptRowLoss makes a table writable again after another engine removed rows from it.
	AcceptRowLoss bool
	// RemoveOrphansFirst deletes unreferenced files before the merge or the purge, to free disk space for them.
	RemoveOrphansFirst bool
}

// CompactReport holds the results of Compact, or their estimates for a dry run.
type CompactReport struct {
	ExtentsBefore, ExtentsAfter int
	PurgeCounts
	OrphanCounts
	// Current is nil if the history has no current-state table.
	Current *CurrentReport
}

// Compact runs all maintenance tasks of a history and of its current-state table. Other processes may write to them
// concurrently.
func Compact(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, options CompactOptions,
) (report CompactReport, err error) {
	table := materializer.NewTable(ctx, store, name)
	defer table.Close()
	maintainer := newTableMaintainer(ctx, store, table)
	if err := store.CheckHistoryFiles(ctx, name, warehouse.CheckSmallContent); err != nil {
		return report, err
	}
	if options.AcceptRowLoss {
		if err := maintainer.acceptRowLoss(ctx); err != nil {
			return report, err
		}
	}
	version, err := maintainer.getCurrentVersion()
	if err == nil && options.Purge {
		err = cmp.Or(checkPurgeAllowed(version.Table), maintainer.current.checkPurgeAllowed(ctx))
	}
	if err != nil {
		return report, err
	}
	hasCurrentTable, err := maintainer.current.isPresent(ctx, version)
	if err != nil {
		return report, err
	}
	if hasCurrentTable || version.GetCurrentTableVersion() > 0 {
		report.Current = &CurrentReport{}
	}
	report.ExtentsBefore = len(version.LiveExtents)
	if options.DryRun {
		err = maintainer.estimateCompaction(ctx, version, options, &report)
		if err == nil && report.Current != nil {
			err = maintainer.current.estimateCompaction(ctx, options, report.Current)
		}
		return report, err
	}
	if options.RemoveOrphansFirst {
		if err := maintainer.removeOrphansFirst(ctx, version, options, &report); err != nil {
			return report, err
		}
	}
	err = maintainer.compactBothTables(ctx, version, options, &report)
	return report, err
}

func (t *tableMaintainer) removeOrphansFirst(
	ctx context.Context, version *warehouse.Version, options CompactOptions, report *CompactReport,
) (err error) {
	gracePeriod := options.getGracePeriod(version.Table)
	report.OrphanCounts, err = t.removeUnusedFiles(ctx, version.Table, gracePeriod)
	if report.Current == nil {
		return err
	}
	// The removal of either table's files may free the space that the other one's fence needs.
	var currentErr error
	report.Current.OrphanCounts, currentErr = t.current.removeUnusedFiles(ctx, gracePeriod)
	if err != nil {
		report.OrphanCounts, err = t.removeUnusedFiles(ctx, version.Table, gracePeriod)
	}
	return cmp.Or(err, currentErr)
}

// compactBothTables compacts the history even if the current-state table cannot be brought up to date.
func (t *tableMaintainer) compactBothTables(
	ctx context.Context, version *warehouse.Version, options CompactOptions, report *CompactReport,
) error {
	compactHistory := func() error {
		err := t.runWithLease(ctx, func() error { return t.compactTable(ctx, options, report) })
		if err != nil || !options.Purge {
			return err
		}
		removedCount, err := t.current.removeDroppedTable(ctx)
		report.RemovedCount += removedCount
		return err
	}
	if report.Current == nil {
		return compactHistory()
	}
	// The lease keeps a pipeline from committing a fence during a rebuild, and from repeating the purge's rewrites.
	return t.current.runWithLease(ctx, func() (err error) {
		report.Current.Result, err = t.current.repairTable(ctx, version)
		if err = errors.Join(err, compactHistory()); err != nil {
			return err
		}
		return t.current.compactTable(ctx, options, report.Current)
	})
}

func (t *tableMaintainer) acceptRowLoss(ctx context.Context) error {
	return t.runWithHeadLock(func() error {
		version, err := t.head.GetVersion(false)
		if err != nil || (!version.RowLoss.IsUnrecorded && len(version.RowLoss.Namespaces) == 0) {
			return err
		}
		_, err = t.head.RecordRowLoss(ctx, version.RowLoss.Sequence, version.RowLoss.Namespaces)
		return err
	})
}

func (t *tableMaintainer) estimateCompaction(
	ctx context.Context, version *warehouse.Version, options CompactOptions, report *CompactReport,
) error {
	if !options.Purge {
		report.ExtentsAfter = estimateMergedCount(version.LiveExtents)
		return nil
	}
	return t.retryOnConflict(ctx, func() error {
		scope := purgeScope{retention: options.Retention}
		version, plan, err := t.planLatestPurge(ctx, scope, options.LoadLowWatermarks)
		if err != nil {
			return err
		}
		var remainingExtents []warehouse.Extent
		for i, extentInfo := range version.LiveExtents {
			if purgedCount := plan.purgedRowCounts[i]; purgedCount < extentInfo.RowCount {
				extentInfo.Size -= int64(float64(extentInfo.Size) * float64(purgedCount) / float64(extentInfo.RowCount))
				remainingExtents = append(remainingExtents, extentInfo)
			}
		}
		report.PurgeCounts = plan.PurgeCounts
		report.ExtentsAfter = estimateMergedCount(remainingExtents)
		return nil
	})
}

// estimateMergedCount estimates the number of extents that remain after a fullMerge of liveExtents.
func estimateMergedCount(liveExtents []warehouse.Extent) int {
	for {
		inputs := planMerge(liveExtents, nil, fullMerge)
		if len(inputs) == 0 {
			return len(liveExtents)
		}
		mergedExtent := inputs[0]
		for _, extentInfo := range inputs[1:] {
			mergedExtent.Size += extentInfo.Size
			mergedExtent.MaxLSN = max(mergedExtent.MaxLSN, extentInfo.MaxLSN)
		}
		liveExtents = append(warehouse.SubtractExtents(liveExtents, inputs), mergedExtent)
	}
}

func (t *tableMaintainer) compactTable(ctx context.Context, options CompactOptions, report *CompactReport) error {
	if options.Purge {
		plan, err := t.purgeRows(ctx, options.Retention, options.LoadLowWatermarks, t.current.prepareForPurge)
		if err != nil {
			return err
		}
		report.PurgeCounts = plan.PurgeCounts
	}
	if err := t.mergeExtents(ctx, fullMerge); err != nil {
		return err
	}
	version, err := t.getCurrentVersion()
	if err != nil {
		return err
	}
	report.ExtentsAfter = len(version.LiveExtents)
	var counts OrphanCounts
	if options.Purge {
		counts, err = t.eraseUnreferencedFiles(ctx)
	} else {
		counts, err = t.removeUnusedFiles(ctx, version.Table, options.getGracePeriod(version.Table))
	}
	report.addLaterRemoval(counts)
	if err != nil {
		return err
	}
	return t.dropUnusedSchemas(ctx)
}

// removeUnusedFiles expires the Iceberg snapshots that are no longer needed, and then removes orphan files. A
// current-state table retains its recent snapshots, for the engines that poll it.
func (t *tableMaintainer) removeUnusedFiles(
	ctx context.Context, table *warehouse.Table, gracePeriod time.Duration,
) (OrphanCounts, error) {
	if table.HasExpirableSnapshots() {
		if _, err := t.commitFence(ctx, !table.IsCurrentState()); err != nil {
			return OrphanCounts{}, err
		}
	}
	return t.removeOrphans(ctx, gracePeriod)
}
