package materializer

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// The time between two commits of a table is at least one file interval for each file that the first one wrote.
	// Random updates touch nearly every data file, and an object store charges for each request.
	localFileInterval  = time.Second / 100
	remoteFileInterval = time.Second / 20
	// maxPacingDelay limits that time after a commit of many files.
	maxPacingDelay = time.Minute
	// leaseTimeout is how long a process waits for the one that holds the lease to advance the watermark.
	leaseTimeout = 2 * time.Second
)

// request asks a worker to apply history or, if that is nil, to reload both tables first.
type request struct{ history *warehouse.Version }

// worker runs the Table of one history, in a goroutine that exits when no request is pending.
//
// The process that advanced the watermark last holds the table's lease. The lease is not stored: a process that loses
// a commit to another one stands by, and takes over once the watermark stops moving. It only prevents duplicate work.
type worker struct {
	service *Service
	name    warehouse.TableName
	table   *Table
	status  statusTracker
	// Service.mu guards these fields.
	nextRequest *request
	scheduledAt time.Time
	isRunning   bool

	// historyHead is nil until the history has to be loaded.
	historyHead    *warehouse.Head
	failureBackOff backoff.BackOff
	isStandby      bool
	nextCommitAt   time.Time
	// isWaiting is Result.IsWaiting of the last attempt that succeeded.
	isWaiting bool
	// hasUnappliedCommit is true while the worker serves a request that a commit of the pipeline has caused.
	hasUnappliedCommit bool
	// configuredHistoryUUID identifies the history that has had the pipeline's options.
	configuredHistoryUUID string
	// ignoredTerms are the last that were reported.
	ignoredTerms []layout.IgnoredTerm
}

func (w *worker) serveRequests() {
	for {
		if delay := time.Until(w.nextCommitAt); delay > 0 {
			w.service.sleep(delay)
		}
		nextRequest := w.service.takeRequest(w, true)
		if nextRequest == nil {
			return
		}
		w.serveRequest(nextRequest.history)
	}
}

// serveRequest retries until the table has applied history or a later version, or the error is permanent.
func (w *worker) serveRequest(history *warehouse.Version) {
	ctx := w.service.ctx
	w.hasUnappliedCommit = history != nil
	conflictBackOff := retry.NewConflictBackOff()
	for isFirstAttempt := true; ctx.Err() == nil; isFirstAttempt = false {
		if w.isStandby && history != nil && w.waitForLeaseHolder(history) {
			w.reportResult(history, Result{})
			return
		}
		w.service.tableSlots <- struct{}{}
		// With thousands of tables the wait for a slot is long, and a commit during it makes the request obsolete.
		if nextRequest := w.service.takeRequest(w, false); nextRequest != nil && (isFirstAttempt || history != nil) {
			history = nextRequest.history
			w.hasUnappliedCommit = true
		}
		err := w.applyHistory(history)
		<-w.service.tableSlots
		switch {
		case err == nil || ctx.Err() != nil:
			w.failureBackOff.Reset()
			return
		case errors.Is(err, warehouse.ErrConflict):
			_ = retry.Wait(ctx, conflictBackOff)
		case fatal.IsFatal(err):
			w.reportError(err)
			return
		default:
			// A purge can delete the extents of a version, so that error is reported only for the latest one.
			if history == nil || !warehouse.IsFileDamaged(err) {
				w.reportError(err)
				_ = retry.Wait(ctx, w.failureBackOff)
			}
			history = nil
		}
	}
}

func (w *worker) reportResult(history *warehouse.Version, result Result) {
	w.isWaiting = result.IsWaiting
	result.IgnoredTerms = w.takeNewIgnoredTerms()
	w.status.recordResult(history.Sequence(), result, w.table.GetState())
	w.service.Observer.OnApply(history, result)
}

func (w *worker) reportError(err error) {
	w.status.recordError(err)
	w.service.Observer.OnError(w.name, err)
}

// reportBacklog records the pending commits of history, which another process or an earlier run may have made.
func (w *worker) reportBacklog(history *warehouse.Version) {
	historySchema, err := history.Schema()
	if err != nil {
		return // Apply returns the same error.
	}
	state := cmp.Or(w.table.state.Load(), &State{})
	if pendingSince, _ := state.findPendingSince(history, historySchema); !pendingSince.IsZero() {
		w.status.recordBacklog(history.Sequence(), pendingSince)
	}
}

// waitForLeaseHolder reports whether another process applies history. Otherwise it ends the standby.
func (w *worker) waitForLeaseHolder(history *warehouse.Version) bool {
	const pollInterval = leaseTimeout / 4
	var lastWatermark int64
	for advancedAt := time.Now(); time.Since(advancedAt) < leaseTimeout && w.service.sleep(pollInterval); {
		watermark, err := w.table.reloadWatermark()
		if err != nil {
			break
		}
		if watermark >= history.Sequence() && w.table.GetState() != nil {
			return true
		}
		if watermark > lastWatermark && lastWatermark > 0 {
			advancedAt = time.Now()
		}
		lastWatermark = watermark
	}
	w.isStandby = false
	return false
}

// applyHistory makes one attempt. If history is nil, it loads the latest version of both tables.
func (w *worker) applyHistory(history *warehouse.Version) (err error) {
	service := w.service
	isPoll := history == nil
	if isPoll {
		if history, err = w.reloadTables(); history == nil {
			return err
		}
		defer w.historyHead.InvalidateVersion() // The next poll reloads it.
		w.reportBacklog(history)
	}
	if err := w.table.RestoreState(); err != nil {
		return err
	}
	start := time.Now()
	result := Result{IsWaiting: true}
	if !w.isFirstSnapshotStarting(history) {
		if history, err = w.storeOptions(history); err != nil {
			return err
		}
		err = w.table.runLocked(func() (err error) {
			result, err = w.table.applyOnce(service.ctx, history, service.IcebergVersion)
			if isPoll && !result.IsCommitted && w.table.index.keys.IsInMemory() {
				w.table.index.clear() // Thousands of idle tables would otherwise each retain a few MiB.
			}
			return err
		})
	}
	if errors.Is(err, warehouse.ErrConflict) {
		return cmp.Or(w.detectLeaseHolder(), err)
	}
	if err != nil && isPoll {
		return w.historyHead.ClassifyMissingFile(err)
	}
	if err != nil {
		return err
	}
	fileInterval := remoteFileInterval
	if service.Warehouse.IsLocal() {
		fileInterval = localFileInterval
	}
	w.nextCommitAt = start.Add(min(time.Duration(result.WrittenFileCount)*fileInterval, maxPacingDelay))
	w.reportResult(history, result)
	if isPoll && !result.IsWaiting && history.GetCurrentTableVersion() == 0 { // The history may get no commit of rows.
		return w.historyHead.SetCurrentTableVersion(service.ctx, service.IcebergVersion)
	}
	return nil
}

// detectLeaseHolder starts a standby if a conflict was with another process that advanced the watermark.
func (w *worker) detectLeaseHolder() error {
	var knownWatermark int64
	if state := w.table.state.Load(); state != nil {
		knownWatermark = state.Watermark
	}
	watermark, err := w.table.reloadWatermark()
	w.isStandby = watermark > knownWatermark
	return err
}

// reloadTables returns the latest history, or nil if it does not exist or has a permanent error. That is an error only
// if a commit waits to be applied, because the pipeline may no longer need the table.
func (w *worker) reloadTables() (*warehouse.Version, error) {
	if w.historyHead == nil {
		w.historyHead = w.service.Warehouse.NewHead(w.service.ctx, w.name)
	}
	if _, err := w.table.reloadWatermark(); err != nil && !fatal.IsFatal(err) {
		return nil, err
	}
	history, err := w.historyHead.ReloadVersion()
	if err = w.historyHead.ClassifyMissingFile(err); errors.Is(err, warehouse.ErrNoTable) || fatal.IsFatal(err) {
		w.historyHead = nil
		if !w.hasUnappliedCommit {
			return nil, nil
		}
		if !fatal.IsFatal(err) {
			err = warehouse.NewDroppedTableError(w.name)
		}
	}
	return history, err
}

// isFirstSnapshotStarting reports whether history has only the changes that were streamed before the first rows of its
// first snapshot. The history itself cannot show that a snapshot will follow.
func (w *worker) isFirstSnapshotStarting(history *warehouse.Version) bool {
	if w.table.GetState() != nil || w.service.IsSnapshotRunning == nil {
		return false
	}
	historySchema, err := history.StoredSchema()
	return err == nil && len(historySchema.SampledNamespaces) == 0 &&
		slices.ContainsFunc(historySchema.Namespaces, w.service.IsSnapshotRunning)
}
