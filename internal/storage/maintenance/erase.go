package maintenance

import (
	"cmp"
	"context"
	"errors"
	"time"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// EraseOptions configures Erase. It must have Keys or Paths.
type EraseOptions struct {
	// Namespace, unless it is "", limits the erasure to the rows of one collection.
	Namespace string
	// Keys selects documents. It has no duplicate.
	Keys []change.Key
	// HasKeyFields makes a key also select the rows whose key is an object with that member _id.
	HasKeyFields bool
	// Paths are the fields to remove from every version. If there are none, the versions that are not live are removed.
	Paths             []fieldmask.Path
	LoadLowWatermarks LowWatermarkLoader
	DryRun            bool
}

// eraser holds the state of one call of Erase.
type eraser struct {
	*tableMaintainer
	EraseOptions
	selector *rowSelector
	report   *EraseReport
	// purgeID is the purgeIDProperty of the history after the erasure.
	purgeID string
	// isEarlierErasureDue is true if the current-state table still has the rows of an earlier purge or erasure.
	isEarlierErasureDue bool
}

// Erase removes versions of documents, or values of fields, from a history and its current-state table, and deletes the
// files that contained them. Other processes may write to the tables concurrently.
//
// The history changes in one commit, which sets purgeIDProperty, so any later maintenance completes the rewrite of the
// current-state table. The files are deleted even if no row matches, so a second call completes an interrupted one.
func Erase(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, options EraseOptions,
) (*EraseReport, error) {
	selector := newRowSelector(options)
	if err := selector.indexMembers(); err != nil {
		return nil, err
	}
	table := materializer.NewTable(ctx, store, name)
	defer table.Close()
	e := &eraser{tableMaintainer: newTableMaintainer(ctx, store, table), EraseOptions: options, selector: selector}
	version, err := e.getCurrentVersion()
	if err == nil {
		err = cmp.Or(checkPurgeAllowed(version.Table), e.current.checkPurgeAllowed(ctx),
			checkResetFinished(ctx, store, version.Table))
	}
	if err != nil {
		return nil, err
	}
	if options.DryRun {
		err = e.eraseFromHistory(ctx)
		return e.report, err
	}
	err = e.current.runWithLease(ctx, func() error {
		return e.runWithLease(ctx, func() error { return e.eraseFromBothTables(ctx) })
	})
	return e.report, err
}

func (e *eraser) eraseFromBothTables(ctx context.Context) error {
	if err := e.eraseFromHistory(ctx); err != nil {
		return err
	}
	history, err := e.getCurrentVersion()
	if err != nil {
		return err
	}
	gracePeriod := CompactOptions{}.getGracePeriod(history.Table)
	if err := e.eraseOrphans(ctx, e.tableMaintainer, gracePeriod); err != nil {
		return err
	}
	removedCount, err := e.current.removeDroppedTable(ctx)
	e.report.RemovedCount += removedCount
	if err != nil {
		return err
	}
	isPresent, err := e.current.isPresent(ctx, history)
	if err != nil || !isPresent {
		return err
	}
	if err := e.eraseFromCurrentTable(ctx); err != nil {
		return err
	}
	return e.eraseOrphans(ctx, e.current.tableMaintainer, gracePeriod)
}

func (e *eraser) eraseFromHistory(ctx context.Context) error {
	return e.retryOnConflict(ctx, func() error {
		e.report = newEraseReport()
		if len(e.Paths) > 0 {
			return e.eraseFields(ctx)
		}
		return e.eraseVersions(ctx)
	})
}

// eraseVersions is a purge of the selected documents.
func (e *eraser) eraseVersions(ctx context.Context) error {
	scope := purgeScope{selector: e.selector, report: e.report}
	version, plan, err := e.planLatestPurge(ctx, scope, e.LoadLowWatermarks)
	if err != nil {
		return err
	}
	e.report.RowCount = plan.RowCount()
	e.report.ExtentCount = len(plan.listReplacedExtents(version))
	if shouldCommit, err := e.finishPlanning(ctx, version); !shouldCommit {
		return err
	}
	if err := e.current.prepareForPurge(ctx, version); err != nil {
		return err
	}
	return e.executePurge(ctx, version, plan, e.purgeID, warehouse.Removals{ErasedAt: time.Now()})
}

// finishPlanning follows the planning on version, and reports whether the history needs a commit. That commit fails if
// another purge follows version, so isEarlierErasureDue covers every earlier one.
func (e *eraser) finishPlanning(ctx context.Context, version *warehouse.Version) (shouldCommit bool, _ error) {
	if err := e.report.sampleKeyTypes(version, e.selector); err != nil || e.DryRun {
		return false, err
	}
	currentTable, err := e.store.LoadCurrentTable(ctx, e.head.Name)
	e.isEarlierErasureDue = err != nil || isErasureDue(version.Table, currentTable)
	e.purgeID = version.Property(purgeIDProperty)
	if e.report.RowCount > 0 {
		e.purgeID = uuid.New().String()
	}
	return e.report.RowCount > 0, nil
}

// eraseFromCurrentTable rewrites the files in which a deleted row has erased data.
func (e *eraser) eraseFromCurrentTable(ctx context.Context) (err error) {
	if e.isEarlierErasureDue {
		e.report.CurrentFileCount, err = e.current.eraseSelectedFiles(ctx, "", nil)
		return err
	}
	hasErasedRow := func(state *materializer.State, file *warehouse.DataFile) (bool, error) {
		rows, err := e.findCurrentRows(ctx, state, file.Extent)
		if warehouse.IsFileDamaged(err) { // Rewrite determines whether the file was replaced or needs a rebuild.
			return true, nil
		}
		return intersectRows(rows, file.DeletedRows).Count() > 0, err
	}
	e.report.CurrentFileCount, err = e.current.eraseSelectedFiles(ctx, e.purgeID, hasErasedRow)
	return err
}

// findCurrentRows returns the selected rows of a file of the current-state table that have a value of e.Paths, if any.
func (e *eraser) findCurrentRows(
	ctx context.Context, state *materializer.State, file warehouse.Extent,
) (rows extent.RowSet, _ error) {
	if !e.selector.mayHaveRows(file) {
		return nil, nil
	}
	err := state.ReadExtent(file, func(reader *extent.Reader) (err error) {
		if rows, err = e.selector.findRows(reader); err != nil || rows == nil || len(e.Paths) == 0 {
			return err
		}
		tableSchema, err := state.StoredSchema()
		if err != nil {
			return err
		}
		columns, hasColumns := state.ResolveCurrentColumns(tableSchema)
		if !hasColumns {
			return errors.New("the current-state table lacks a column of its schema")
		}
		valueRows, err := fieldmask.NewForCurrentState(tableSchema, columns, e.Paths).FindRows(ctx, reader)
		rows = intersectRows(rows, valueRows)
		return err
	})
	return rows, err
}
