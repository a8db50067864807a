package materializer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/convert"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxCommitAttempts is the number of conflicts after which Apply and Rewrite fail with warehouse.ErrConflict.
const maxCommitAttempts = 50

// Table is the materializer of one current-state table. It is safe for concurrent use.
type Table struct {
	// Head is locked during a commit and its computation. It guards the fields that are not atomic.
	Head *warehouse.Head
	// OnRebuild, which may be nil, is called before the table is built from the entire history.
	OnRebuild func(reason string)

	ctx       context.Context
	warehouse *warehouse.Warehouse
	state     atomic.Pointer[State]
	isEvicted atomic.Bool
	index     rowIndex
	// hasListedFiles is true once the files of the table have been checked against its directory.
	hasListedFiles bool
}

// Result describes the outcome of Apply.
type Result struct {
	// IsCommitted is false if the table needed no commit, or if IsWaiting is true.
	IsCommitted bool
	// IsWaiting is true if the table cannot be built until a snapshot of the source is complete.
	IsWaiting bool
	// RebuildReason is not empty if the commit replaced all files.
	RebuildReason string
	// WrittenFileCount counts the data, delete and metadata files.
	WrittenFileCount int
	// IgnoredTerms is set only by a Service, when the terms of table_options that do not apply have changed.
	IgnoredTerms []layout.IgnoredTerm
}

// NewTable returns the materializer for the history name. ctx applies to all its file operations. The caller must call
// Close.
func NewTable(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) *Table {
	return &Table{Head: store.NewCurrentHead(ctx, name), ctx: ctx, warehouse: store}
}

// Close releases the key index. The next Apply builds it again.
func (t *Table) Close() {
	t.Head.Lock()
	defer t.Head.Unlock()
	t.index.clear()
}

// Unload releases the key index and the cached state.
func (t *Table) Unload() {
	t.Head.Lock()
	defer t.Head.Unlock()
	t.index.clear()
	t.state.Store(nil)
	t.hasListedFiles = false
	t.Head.InvalidateVersion()
}

// LoadState is GetState for the version that Head has cached, or for the latest one. It waits for a commit in progress.
func (t *Table) LoadState() (*State, error) {
	t.Head.Lock()
	defer t.Head.Unlock()
	if _, err := t.loadState(false); err != nil && !errors.Is(err, warehouse.ErrNoTable) {
		return nil, err
	}
	return t.GetState(), nil
}

// GetState returns the last state that was loaded or committed. It is nil if there is none, or if it needs a rebuild.
func (t *Table) GetState() *State {
	if state := t.state.Load(); state != nil && state.rebuildReason == "" {
		return state
	}
	return nil
}

// Apply brings the table up to history in one commit, and creates or rebuilds it if necessary. It upgrades a table
// whose Iceberg format version is less than icebergVersion.
func (t *Table) Apply(ctx context.Context, history *warehouse.Version, icebergVersion int) (result Result, err error) {
	err = t.retryConflicts(ctx, func() (err error) {
		result, err = t.applyOnce(ctx, history, icebergVersion)
		return err
	})
	return result, err
}

// retryConflicts calls attempt with Head locked, until it returns anything but a conflict or a damaged file.
func (t *Table) retryConflicts(ctx context.Context, attempt func() error) error {
	backOff := retry.NewConflictBackOff()
	for attemptCount := 1; ; attemptCount++ {
		err := t.runLocked(attempt)
		if !errors.Is(err, warehouse.ErrConflict) || attemptCount == maxCommitAttempts {
			return err
		}
		if err := retry.Wait(ctx, backOff); err != nil {
			return err
		}
	}
}

// runLocked calls operation with Head locked, and passes its error to handleError.
func (t *Table) runLocked(operation func() error) error {
	t.Head.Lock()
	defer t.Head.Unlock()
	return t.handleError(operation())
}

// handleError reports a damaged file as a conflict, because the next attempt rebuilds the table. Head must be locked.
func (t *Table) handleError(err error) error {
	if err != nil {
		t.Head.InvalidateVersion()
	}
	if damage, ok := errors.AsType[*damagedFileError](err); ok {
		return errors.Join(warehouse.ErrConflict, t.markDamaged(damage.location))
	}
	if errors.Is(err, warehouse.ErrManifestUnreadable) && warehouse.IsFileDamaged(err) {
		t.state.Store(nil) // The next attempt reads every manifest.
		return warehouse.ErrConflict
	}
	return err
}

func (t *Table) applyOnce(ctx context.Context, history *warehouse.Version, icebergVersion int) (Result, error) {
	state, err := t.loadState(false)
	if err != nil && !errors.Is(err, warehouse.ErrNoTable) {
		return Result{}, err
	}
	if state != nil && state.isAheadOf(history.Table) {
		if history, err = t.reloadHistoryForRebuild(state); err != nil || history == nil {
			return Result{}, err
		}
	}
	// A version with other options can be stale, because they are committed without a sequence number.
	if state != nil && state.Options != getStoredOptions(history) {
		if history, err = t.warehouse.NewHead(t.ctx, t.Head.Name).GetVersion(false); err != nil {
			return Result{}, err
		}
	}
	historySchema, err := history.Schema()
	if err != nil {
		return Result{}, err
	}
	// A table that would be incomplete keeps its earlier rows, or is not created.
	if state.isWaitingForSnapshot(history, historySchema) {
		return Result{IsWaiting: true}, nil
	}
	if state == nil {
		if state, err = t.loadState(true); err != nil {
			return Result{}, err
		}
	}
	result := Result{RebuildReason: state.findRebuildReason(history, historySchema)}
	if result.RebuildReason == reasonPurged { // The process that purged the history has normally applied it first.
		if err := t.checkStateIsLatest(state); err != nil {
			return Result{}, err
		}
	}
	base := state
	if result.RebuildReason != "" {
		if t.OnRebuild != nil {
			t.OnRebuild(result.RebuildReason)
		}
		t.index.clear()
		base = &State{FileSet: &warehouse.FileSet{Table: state.Table}}
	} else if !state.needsCommit(history, historySchema, icebergVersion) {
		return result, nil
	}
	changes, err := computeChanges(ctx, history, base, &t.index, false)
	if err != nil {
		return Result{}, err
	}
	result.WrittenFileCount, err = t.commitChanges(ctx, state, history, historySchema, changes, icebergVersion)
	result.IsCommitted = err == nil
	return result, err
}

// reloadHistoryForRebuild returns the latest version of the history if state needs a rebuild or is ahead of it too,
// and otherwise nil. A rebuild from a stale version would restore deleted rows.
func (t *Table) reloadHistoryForRebuild(state *State) (*warehouse.Version, error) {
	historyTable, err := t.warehouse.LoadTable(t.ctx, t.Head.Name)
	if err != nil || (state.rebuildReason == "" && !state.isAheadOf(historyTable)) {
		return nil, err
	}
	return historyTable.ReadVersion()
}

// needsCommit reports whether history has anything that s lacks. Another engine's rewrite also needs a commit, which
// vouches for it before the snapshots that prove it harmless expire.
func (s *State) needsCommit(history *warehouse.Version, historySchema *schema.Schema, icebergVersion int) bool {
	return s.hasPendingChanges(history, historySchema) || s.hasForeignSnapshot ||
		s.GetFormatVersion() < icebergVersion || s.Options != getStoredOptions(history)
}

// hasPendingChanges reports whether history has rows above the watermark, or another schema.
func (s *State) hasPendingChanges(history *warehouse.Version, historySchema *schema.Schema) bool {
	isPending := func(file warehouse.Extent) bool { return file.Sequence > s.Watermark }
	return slices.ContainsFunc(history.LiveExtents, isPending) || historySchema.String() != s.SchemaJSON()
}

// IsBehind reports whether Apply would commit for history. It is false if the schema of history is unreadable.
func (s *State) IsBehind(history *warehouse.Version) bool {
	historySchema, err := history.Schema()
	return err == nil && !s.isAheadOf(history.Table) &&
		(s.needsCommit(history, historySchema, 0) || s.findRebuildReason(history, historySchema) != "")
}

func (t *Table) commitChanges(
	ctx context.Context, state *State, history *warehouse.Version, historySchema *schema.Schema, changes changeSet,
	icebergVersion int,
) (writtenFileCount int, _ error) {
	storedColumns, err := history.ResolveColumns(historySchema)
	if err != nil {
		return 0, err
	}
	columns := state.AllocateCurrentColumns(historySchema)
	options := getStoredOptions(history)
	rowLayout := resolveLayout(options, historySchema, columns)
	delta := state.BeginDelta(columns, icebergVersion)
	if options != "" || state.Options != "" {
		if err := delta.SetLayout(&rowLayout); err != nil {
			return 0, err
		}
	}
	delta.ExpiresAllSnapshots = state.hasDamagedFile
	delta.SetSchemaJSON(historySchema.String())
	converter := &convert.Converter{
		Schema: historySchema, StoredColumns: storedColumns, Columns: listFileColumns(historySchema, columns),
	}
	var newFiles []*warehouse.DataFile
	if rowLayout.IsEmpty() {
		newFiles, err = writeDataFiles(ctx, history, changes.extents, converter, delta)
	} else {
		newFiles, err = writeSortedFiles(ctx, history, changes.extents, converter, delta, &rowLayout)
	}
	if err != nil {
		delta.Abort()
		return 0, err
	}
	next := &State{schema: historySchema, columns: columns, layout: rowLayout, Progress: Progress{
		HistoryUUID: history.GetUUID(), RowLossSequence: history.RowLoss.Sequence, Watermark: history.Sequence(),
		WatermarkSnapshotID: history.FindSnapshotID(history.Sequence()),
		TruncateLSNs:        changes.visibility.truncateLSNs,
		IncompleteSnapshots: changes.visibility.incompleteSnapshots,
		Options:             options,
	}}
	if !state.hasForeignSnapshot && state.findRebuildReason(history, historySchema) == "" {
		next.LayoutID = state.LayoutID
	}
	err = t.commitState(ctx, delta, next, append(changes.files, newFiles...))
	return delta.CountWrittenFiles(), err
}

// commitState commits files with the progress of next, and then completes and publishes next.
func (t *Table) commitState(
	ctx context.Context, delta *warehouse.Delta, next *State, files []*warehouse.DataFile,
) (err error) {
	next.CommitID = uuid.New().String()
	next.LayoutID = cmp.Or(next.LayoutID, next.CommitID)
	next.LastFieldID = delta.GetLastFieldID()
	next.SpecID = delta.GetSpecID()
	progressJSON, _ := json.Marshal(next.Progress) // Every member is serializable.
	delta.Properties[warehouse.CurrentStateProperty] = string(progressJSON)
	delta.Summary[warehouse.CommitIDKey] = next.CommitID
	delta.Summary[warehouse.WatermarkKey] = strconv.FormatInt(next.Watermark, 10)
	if next.FileSet, err = t.Head.CommitDelta(ctx, delta, files); err != nil {
		return err
	}
	if commitID, hasForeignSnapshot := next.FindCommitID(); commitID != next.CommitID || hasForeignSnapshot {
		next = newState(next.FileSet) // The catalog's response includes a later commit.
	}
	t.state.Store(next)
	return nil
}
