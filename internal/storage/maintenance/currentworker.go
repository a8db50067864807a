package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// currentWorker determines which maintenance tasks of one current-state table are due, and runs them. It can wait for
// the materializer, so it runs independently of the history's tableWorker.
type currentWorker struct {
	*currentMaintainer
	*Config
	workerState
}

func (w *currentWorker) runMaintenance(ctx context.Context, trigger maintenanceTrigger) (needsSlot bool) {
	w.isSettled = false
	if time.Now().Before(w.pausedUntil) {
		return false
	}
	if w.Materializer == nil || (trigger.isFullPass && !trigger.hasLocalWriter && trigger.commitCount == 0) {
		defer w.table.Unload()
	}
	err := w.runDueTasks(ctx, trigger)
	if errors.Is(err, errSlotRequired) {
		return true
	}
	if w.shouldReport(ctx, err) {
		w.reportError(err)
	}
	return false
}

func (w *currentWorker) reportError(err error) {
	name := w.head.Name.String()
	if !fatal.IsFatal(err) {
		w.pausedUntil = time.Now().Add(retryDelay)
		w.Warnf("Maintenance of the current-state table %s failed, and will be retried. Nothing is lost. Cause: %v.",
			name, err)
		return
	}
	w.pausedUntil = time.Now().Add(fullPassInterval)
	if _, isErasureError := errors.AsType[erasureError](err); isErasureError && w.OnFatalError != nil &&
		w.Policy.Retention > 0 {
		w.OnFatalError(fatal.PrefixCause("cannot apply history_retention to the current-state table "+name, err))
	} else {
		w.Warnf("Maintenance of the current-state table %s is suspended for %s: %v", name, fullPassInterval, err)
	}
}

// shouldReport is false for a conflict with another process, for a dropped table, and for the errors that the
// materializer handles.
func (w *currentWorker) shouldReport(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, warehouse.ErrConflict) &&
		!errors.Is(err, warehouse.ErrNoTable) && !warehouse.IsForeignTable(err) &&
		!w.Warehouse.IsDropped(ctx, w.head.Name)
}

// erasureError is an error that leaves purged values in the table.
type erasureError struct{ error }

func (e erasureError) Unwrap() error { return e.error }

func (w *currentWorker) runDueTasks(ctx context.Context, trigger maintenanceTrigger) error {
	needsLoad := trigger.isFullPass || trigger.followsPurge
	if err := w.table.RestoreState(); err != nil && !needsLoad {
		return err
	}
	if !needsLoad && w.table.GetState() == nil {
		return nil
	}
	history, err := w.history.getCurrentVersion()
	if err != nil {
		return nil //nolint:nilerr // The worker of the history reports it.
	}
	isPresent := true
	if needsLoad {
		if isPresent, err = w.loadTable(ctx, history, trigger); err != nil {
			return err
		}
	}
	state := w.table.GetState()
	policy := w.resolvePolicy(history.Table, trigger)
	mode := trigger.getMergeMode()
	needsErasure := trigger.followsPurge && isPresent
	if state != nil {
		needsErasure = isErasureDue(history.Table, state.Table)
	}
	needsRewrite := state != nil && w.Materializer != nil && planRewrite(state.Files, w.weights, mode) != nil
	needsOrphanRemoval := state != nil && (needsLoad || w.isOrphanRemovalDue(state.Table, history, policy))
	if needsOrphanRemoval && w.Materializer == nil && history.GetCurrentTableVersion() > 0 {
		// Another pipeline may be applying history. A fence in each full pass would restart a long commit indefinitely.
		needsOrphanRemoval = !state.IsBehind(history)
	}
	needsOrphanRemoval = needsOrphanRemoval || needsErasure
	if !needsRewrite && !needsOrphanRemoval && !w.orphanQueue.hasExpiredFile(policy) {
		w.isSettled = state != nil && !w.expectsOrphans(state.Table)
		w.awaitsIdleMerge = w.isSettled && planRewrite(state.Files, w.weights, idleMerge) != nil
		return nil
	}
	if !trigger.hasSlot {
		return errSlotRequired
	}
	if isLeased, err := w.checkLease(ctx, trigger); isLeased || err != nil {
		return err
	}
	var erasureErr, rewriteErr error
	if needsErasure {
		erasureErr = w.runWithLease(ctx, func() error { return w.eraseDeletedRows(ctx) })
		if errors.Is(erasureErr, errErasurePostponed) {
			erasureErr = nil
		} else if erasureErr != nil {
			erasureErr = erasureError{erasureErr}
		}
	}
	if needsRewrite {
		rewriteErr = w.rewriteFiles(ctx, mode)
	}
	var orphanErr error
	if needsOrphanRemoval {
		var counts OrphanCounts
		counts, orphanErr = w.removeUnusedFiles(ctx, policy.getGracePeriod())
		w.recordOrphanRemoval(counts, history, policy)
	}
	if orphanErr == nil {
		orphanErr = w.orphanQueue.removeExpiredFiles(ctx, policy, w.head.Name, w.store.LoadCurrentTable)
	}
	if w.shouldReport(ctx, orphanErr) { // A pause would also stop the rewrites, on which the commit rate depends.
		w.Warnf("Orphan file removal of the current-state table %s failed, and will be retried. Nothing is lost. "+
			"Cause: %v.", w.head.Name, orphanErr)
	}
	return errors.Join(erasureErr, rewriteErr)
}

// loadTable loads the table's latest state, and reports whether the table is present. A full pass also repairs it.
func (w *currentWorker) loadTable(
	ctx context.Context, history *warehouse.Version, trigger maintenanceTrigger,
) (isPresent bool, err error) {
	// The materializer applies the history of a local writer itself, with the knowledge of its input.
	shouldApply := trigger.isFullPass && !trigger.hasLocalWriter && w.Materializer != nil &&
		history.GetCurrentTableVersion() > 0
	isPresent, err = w.isPresent(ctx, history)
	if err == nil && !isPresent && trigger.followsPurge {
		_, err = w.removeDroppedTable(ctx)
	}
	if err != nil || (!isPresent && !shouldApply) {
		return false, err
	}
	if shouldApply {
		_, err = w.repairTable(ctx, history)
	} else {
		err = w.table.CheckFiles()
	}
	if state := w.table.GetState(); state != nil {
		state.ScheduleHintCheck()
	}
	return isPresent, err
}
