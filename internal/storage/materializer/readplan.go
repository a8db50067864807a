package materializer

import (
	"context"
	"errors"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// ReadPlan lists the rows that are current at the latest commit of a history, including the rows of incomplete
// snapshots. They are the rows of Files and of Tail that are not deleted. No key occurs twice.
type ReadPlan struct {
	// History has the current state. LatestHistory receives the changes, and differs from it only during a reset.
	History, LatestHistory *warehouse.Table
	// Current is nil, and the following fields are empty, if the current-state table is absent or needs a rebuild.
	Current *warehouse.Table
	// Columns are the columns of Current, except extent.SystemColumns. The schema of History can have further columns,
	// or long for int. They omit a field that has had no value, because History can give it any type.
	Columns []extent.Column
	// Files are data files of Current, and Tail are extents of History.
	Files, Tail []*warehouse.DataFile
}

// PlanRead returns the ReadPlan for the history name. It writes nothing to the warehouse.
func PlanRead(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (*ReadPlan, error) {
	// The history is loaded last, so that it is not older than the watermark.
	currentTable, currentErr := store.LoadCurrentTable(ctx, name)
	plan, err := PlanHistoryRead(ctx, store, name)
	if err != nil {
		return nil, err
	}
	if currentErr == nil {
		currentErr = plan.addFiles(ctx, currentTable)
	}
	_, isDamaged := errors.AsType[*damagedFileError](currentErr)
	// A query on the history reports a permanent error again, if it concerns the history.
	if isDamaged || errors.Is(currentErr, warehouse.ErrNoTable) || fatal.IsFatal(currentErr) ||
		objectstore.IsDenied(currentErr) {
		return plan, nil
	}
	return plan, currentErr
}

// PlanHistoryRead is PlanRead without the current-state table.
func PlanHistoryRead(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (*ReadPlan, error) {
	latestHistory, effectiveHistory, err := store.LoadHistories(ctx, name)
	if err != nil {
		return nil, err
	}
	return &ReadPlan{History: effectiveHistory, LatestHistory: latestHistory}, nil
}

func (p *ReadPlan) addFiles(ctx context.Context, currentTable *warehouse.Table) error {
	state, err := readState(currentTable, nil)
	if err != nil {
		return err
	}
	history, err := p.History.ReadVersion()
	if err != nil {
		return err
	}
	historySchema, err := history.Schema()
	// The table has the state from before the loss, until a snapshot supersedes the gap in the history.
	if err == nil && history.IsRepairIncomplete() && state.rebuildReason == "" &&
		state.HistoryUUID == history.GetUUID() && historySchema.PreservesValues(state.schema) {
		p.Current = currentTable
		p.Columns = listFileColumns(state.schema, state.columns)
		p.Files = state.Files
		return nil
	}
	if err != nil || history.RowLoss.IsUnrecorded || state.findRebuildReason(history, historySchema) != "" {
		return err
	}
	var index rowIndex
	defer index.clear()
	changes, err := computeChanges(ctx, history, state, &index, true)
	if err != nil {
		return err
	}
	p.Current = currentTable
	p.Columns = listFileColumns(state.schema, state.columns)
	p.Files = changes.files
	p.Tail = changes.extents
	return nil
}
