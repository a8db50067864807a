package materializer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// StoredStatus is the status of a current-state table according to its metadata and its history's.
type StoredStatus struct {
	status.CurrentTable
	// IsTimeEstimated is true if PendingSince is not the time of a commit, because the history has expired it.
	IsTimeEstimated bool
	// NeedsRebuild is true if the table is absent, or if the history cannot be applied to it.
	NeedsRebuild               bool
	Watermark, HistorySequence int64
}

// ReadStatus returns the status of the current-state table of the history name. It returns nil if that table neither
// exists nor is enabled. It reads no manifest or data file of that table, and so does not detect their loss.
func ReadStatus(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (*StoredStatus, error) {
	// The history is loaded last, so that it is not older than the watermark.
	currentTable, loadErr := store.LoadCurrentTable(ctx, name)
	historyTable, err := store.LoadTable(ctx, name)
	if err != nil {
		return nil, err
	}
	isEnabled := historyTable.GetCurrentTableVersion() != 0
	if isEnabled && errors.Is(loadErr, warehouse.ErrNoTable) {
		loadErr = cmp.Or(store.CheckCurrentTableAbsent(ctx, name), loadErr)
	}
	isDamaged := fatal.HasReason(loadErr, fatal.TableFilesMissing)
	isAbsent := errors.Is(loadErr, warehouse.ErrNoTable) || isDamaged
	if loadErr != nil && !isEnabled {
		return nil, nil
	}
	if loadErr != nil && !isAbsent && !fatal.IsFatal(loadErr) {
		return nil, loadErr
	}
	history, err := historyTable.ReadVersion()
	if err != nil {
		return nil, err
	}
	historySchema, err := history.Schema()
	if err != nil {
		return nil, err
	}
	state := &State{rebuildReason: ReasonNew}
	if loadErr == nil {
		state = newState(&warehouse.FileSet{Table: currentTable})
	} else if isDamaged {
		state.rebuildReason = ReasonDamaged
	}
	result := state.describeStatus(history, historySchema)
	switch {
	case loadErr != nil && !isAbsent:
		result.State = status.TableFailing
		result.LastError = status.FormatError(loadErr)
		result.RebuildReason = nil
	case !isEnabled:
		result.State = status.TableDisabled
	}
	return result, nil
}

// describeStatus compares s with history. s.FileSet is nil if the table is absent.
func (s *State) describeStatus(history *warehouse.Version, historySchema *schema.Schema) *StoredStatus {
	rebuildReason := s.findRebuildReason(history, historySchema)
	result := &StoredStatus{
		CurrentTable: status.CurrentTable{Table: history.Name.String(), State: status.TableCurrent},
		NeedsRebuild: rebuildReason != "", Watermark: s.Watermark, HistorySequence: history.Sequence(),
	}
	if pendingSince, isExact := s.findPendingSince(history, historySchema); !pendingSince.IsZero() {
		result.State = status.TableLagging
		result.PendingSince = &pendingSince
		result.IsTimeEstimated = !isExact
		result.UpdateLag()
	}
	switch {
	case s.isWaitingForSnapshot(history, historySchema) || (rebuildReason == "" && len(s.IncompleteSnapshots) > 0):
		result.State = status.TableWaiting
	case rebuildReason != "":
		result.State = status.TableRebuilding
		result.RebuildReason = &rebuildReason
	}
	return result
}

// findPendingSince returns the time of the oldest commit of history that s has not applied, or zero if there is none.
// If that commit has expired, isExact is false and the result is the table's last update, provided that is earlier.
func (s *State) findPendingSince(
	history *warehouse.Version, historySchema *schema.Schema,
) (pendingSince time.Time, isExact bool) {
	hasWatermark := s.FileSet != nil && s.HistoryUUID == history.GetUUID()
	var watermark int64
	if hasWatermark {
		watermark = s.Watermark
	}
	if hasWatermark && !s.hasPendingChanges(history, historySchema) {
		return time.Time{}, true
	}
	pendingSince, isExact = history.FindAppendTimeAfter(watermark)
	if !isExact && hasWatermark && s.GetUpdateTime().Before(pendingSince) {
		pendingSince = s.GetUpdateTime()
	}
	return pendingSince, isExact
}
