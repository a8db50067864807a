package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// A table uses idleMerge after idleMergeDelay without a commit, or at the end of a run that had at least
	// minFinalMergeCommits commits.
	idleMergeDelay       = time.Minute
	minFinalMergeCommits = 32
	// orphanRemovalCommits is the number of commits since the last fence after which orphan removal is due.
	orphanRemovalCommits = 32
	// retryDelay is how long a table's maintenance is postponed after a transient error.
	retryDelay = time.Minute
	// The delay after a purge is at least purgeIdleFactor times its duration, which limits the time spent on purges.
	purgeIdleFactor = 10
)

// maintenanceTrigger holds the scheduling state that determines which maintenance tasks are due.
type maintenanceTrigger struct {
	// hasLocalWriter is true if this process writes the table. commitCount and lastCommitAt describe its commits.
	hasLocalWriter bool
	commitCount    int
	lastCommitAt   time.Time
	// isFullPass is true if a full pass scheduled the table. isFinal is true after Scheduler.Finish was called.
	isFullPass, isFinal bool
	// followsPurge, for a current-state table, is true if rows were purged from its history since the last run.
	followsPurge bool
	// isCatchingUp, for a history, is true while its purge is postponed for the current-state table.
	isCatchingUp bool
	// hasSlot is false if the run only checks whether a task is due.
	hasSlot bool
}

// errSlotRequired ends a run that has found a due task and has no slot.
var errSlotRequired = errors.New("a maintenance task is due")

func (t maintenanceTrigger) getMergeMode() mergeMode {
	isIdle := time.Since(t.lastCommitAt) > idleMergeDelay
	if t.commitCount > 0 && (isIdle || (t.isFinal && t.commitCount >= minFinalMergeCommits)) {
		return idleMerge
	}
	return incrementalMerge
}

// workerState is what a worker retains between its runs.
type workerState struct {
	// pausedUntil postpones maintenance after an error.
	pausedUntil      time.Time
	orphansRemovedAt time.Time
	// hasPendingOrphans is true if the last orphan removal found files that were within their grace period.
	hasPendingOrphans bool
	orphanQueue       orphanQueue
	// isSettled is true if the last run found that no task becomes due without a commit or a full pass, except
	// for the idleMerge that awaitsIdleMerge reports.
	isSettled, awaitsIdleMerge bool
}

// tableWorker determines which maintenance tasks of one history are due, and runs them.
type tableWorker struct {
	*tableMaintainer
	*Config
	workerState
	// fullyPurgedSequence is the sequence number of a version that has no row to purge, now or after any delay.
	fullyPurgedSequence int64
	// catchUp is passed to purgeRows, and onPurge is called after a purge has removed rows.
	catchUp func(context.Context, *warehouse.Version) error
	onPurge func()
}

func (w *tableWorker) runMaintenance(ctx context.Context, trigger maintenanceTrigger) (needsSlot bool) {
	w.isSettled = false
	if time.Now().Before(w.pausedUntil) {
		return false
	}
	err := w.runDueTasks(ctx, trigger)
	if errors.Is(err, errSlotRequired) {
		return true
	}
	w.reportError(ctx, trigger, err)
	return false
}

func (w *tableWorker) reportError(ctx context.Context, trigger maintenanceTrigger, err error) {
	isUnrelated := trigger.commitCount == 0 && (warehouse.IsForeignTable(err) || errors.Is(err, warehouse.ErrNoTable))
	// A conflict means that another process is maintaining the table.
	if err == nil || ctx.Err() != nil || errors.Is(err, warehouse.ErrConflict) || isUnrelated {
		return
	}
	switch {
	case !trigger.hasLocalWriter && w.Warehouse.IsDropped(ctx, w.head.Name):
	case !fatal.IsFatal(err):
		w.pausedUntil = time.Now().Add(retryDelay)
		w.Warnf("Maintenance of table %s failed, and will be retried. Nothing is lost. Cause: %v.",
			w.head.Name, err)
	case trigger.commitCount == 0 && fatal.HasReason(err, fatal.TableRowsLost):
		// The input may be starting the snapshot that restores the rows. If not, the sink stops the pipeline.
		w.Warnf("Maintenance of table %s is suspended until its rows are restored: %v", w.head.Name, err)
	case w.OnFatalError != nil && w.appliesRetention(ctx, trigger):
		w.pausedUntil = time.Now().Add(fullPassInterval)
		w.OnFatalError(fatal.PrefixCause("cannot apply history_retention to table "+w.head.Name.String(), err))
	default:
		w.pausedUntil = time.Now().Add(fullPassInterval)
		w.Warnf("Maintenance of table %s is suspended for %s: %v", w.head.Name, fullPassInterval, err)
	}
}

// appliesRetention reports whether this pipeline is responsible for purging the table.
func (w *tableWorker) appliesRetention(ctx context.Context, trigger maintenanceTrigger) bool {
	if w.Policy.Retention == 0 {
		return false
	}
	if trigger.hasLocalWriter {
		return true
	}
	table, err := w.Warehouse.LoadTable(ctx, w.head.Name)
	if err != nil {
		return false
	}
	policy, err := w.loadPolicy(ctx, table, trigger)
	return err == nil && policy.Retention > 0
}

// loadPolicy is resolvePolicy, except that an archived history, which no pipeline writes, has the policy of its origin.
func (w *tableWorker) loadPolicy(
	ctx context.Context, history *warehouse.Table, trigger maintenanceTrigger,
) (Policy, error) {
	if origin, isArchived := history.GetArchiveOrigin(); isArchived {
		originTable, err := w.Warehouse.LoadTable(ctx, origin)
		if err == nil {
			return readPolicy(originTable), nil
		}
		if !errors.Is(err, warehouse.ErrNoTable) {
			return Policy{}, err
		}
	}
	return w.resolvePolicy(history, trigger), nil
}

func (w *tableWorker) runDueTasks(ctx context.Context, trigger maintenanceTrigger) error {
	version, err := w.getCurrentVersion()
	if err != nil {
		return err
	}
	if trigger.isFullPass {
		version.ScheduleHintCheck() // version can be cached, and as outdated as the hint.
	}
	policy, err := w.loadPolicy(ctx, version.Table, trigger)
	if err != nil {
		return err
	}
	mode := trigger.getMergeMode()
	// A full pass does not merge, because a table without commits gains no extents.
	needsMerge := trigger.commitCount > 0 && planMerge(version.LiveExtents, w.weights, mode) != nil
	needsOrphanRemoval := trigger.isFullPass || w.isOrphanRemovalDue(version.Table, version, policy)
	// A table is purged only if both its stored policy and this pipeline have a retention.
	needsPurge := policy.Retention > 0 && w.Policy.Retention > 0 && version.Sequence() != w.fullyPurgedSequence &&
		!trigger.isCatchingUp
	if !needsMerge && !needsOrphanRemoval && !needsPurge && !w.orphanQueue.hasExpiredFile(policy) {
		w.isSettled = !trigger.isCatchingUp && !w.expectsOrphans(version.Table)
		w.awaitsIdleMerge = planMerge(version.LiveExtents, w.weights, idleMerge) != nil
		return nil
	}
	if !trigger.hasSlot {
		return errSlotRequired
	}
	if isLeased, err := w.checkLease(ctx, trigger); isLeased || err != nil {
		return err
	}
	var mergeErr, purgeErr, orphanErr error
	if needsPurge {
		var hasPurgedRows bool
		hasPurgedRows, purgeErr = w.purgeIfDue(ctx, Policy{Retention: max(policy.Retention, w.Policy.Retention)})
		needsOrphanRemoval = needsOrphanRemoval || hasPurgedRows
	}
	if needsMerge {
		mergeErr = errors.Join(w.mergeExtents(ctx, mode), w.dropUnusedSchemas(ctx))
	}
	if needsOrphanRemoval {
		var counts OrphanCounts
		counts, orphanErr = w.removeOrphans(ctx, policy.getGracePeriod())
		w.recordOrphanRemoval(counts, version, policy)
	}
	expiryErr := w.orphanQueue.removeExpiredFiles(ctx, policy, w.head.Name, w.store.LoadTable)
	return errors.Join(purgeErr, mergeErr, orphanErr, expiryErr)
}

// resolvePolicy returns the policy of history, which also applies to its current-state table.
func (c *Config) resolvePolicy(history *warehouse.Table, trigger maintenanceTrigger) Policy {
	policy := readPolicy(history)
	if trigger.hasLocalWriter { // Another writer, such as a backfill, may have stored its policy last.
		policy.Retention = max(policy.Retention, c.Policy.Retention)
		policy.GracePeriod = max(policy.GracePeriod, c.Policy.GracePeriod)
	}
	return policy
}

func (w *workerState) recordOrphanRemoval(counts OrphanCounts, history *warehouse.Version, policy Policy) {
	w.orphansRemovedAt = time.Now()
	w.hasPendingOrphans = counts.PendingCount > 0
	w.orphanQueue = newOrphanQueue(counts.pending, policy, sumExtentSizes(history.LiveExtents))
}

// expectsOrphans reports whether table has, or may have, orphan files that a later run deletes.
func (w *workerState) expectsOrphans(table *warehouse.Table) bool {
	return w.hasPendingOrphans || len(w.orphanQueue.entries) > 0 || isBusySinceFence(table)
}

func isBusySinceFence(table *warehouse.Table) bool {
	sequence, _ := table.LastFence()
	return table.Sequence()-sequence >= orphanRemovalCommits
}

// isOrphanRemovalDue applies to table, which is that of history or its current-state table.
func (w *workerState) isOrphanRemovalDue(table *warehouse.Table, history *warehouse.Version, policy Policy) bool {
	_, fencedAt := table.LastFence()
	isBusy := isBusySinceFence(table)
	interval := min(policy.getGracePeriod(), metadataGracePeriod)
	if isBusy && policy.GracePeriod == 0 { // The grace period of a file starts only when a removal finds it.
		gracePeriod := policy.scaleGracePeriod(sumExtentSizes(history.LiveExtents))
		interval = min(interval, max(gracePeriod, minScaledGracePeriod)/2)
	}
	return (w.hasPendingOrphans || isBusy) &&
		time.Since(fencedAt) >= interval && time.Since(w.orphansRemovedAt) >= interval
}

func (w *tableWorker) purgeIfDue(ctx context.Context, policy Policy) (hasPurgedRows bool, err error) {
	start := time.Now()
	// The key expires when the next purge is due. Its prefix is a stored name.
	key := "upkeep.purged." + policy.Retention.String() + "." + w.head.Name.String()
	if _, isRecentlyPurged, err := w.state.Get(ctx, key); isRecentlyPurged || err != nil {
		return false, err
	}
	initialVersion, err := w.getCurrentVersion()
	if err != nil {
		return false, err
	}
	var plan *purgePlan
	err = w.runWithLease(ctx, func() (err error) {
		plan, err = w.purgeRows(ctx, policy.Retention, w.LoadLowWatermarks, w.catchUp)
		return err
	})
	if errors.Is(err, errMaterializerBusy) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if plan.RowCount() > 0 {
		w.onPurge()
	}
	if !plan.hasUnexpiredRows && plan.RetainedTombstoneCount == 0 {
		w.fullyPurgedSequence = initialVersion.Sequence()
	}
	nextPurgeDelay := max(policy.getPurgeInterval(), purgeIdleFactor*time.Since(start))
	_, err = w.state.Put(ctx, key, []byte("1"), &nextPurgeDelay, true)
	return plan.RowCount() > 0, err
}
