// Package materializer derives the current-state table from the history.
//
// table.go commits the rows that are above the table's watermark, and state.go decides whether it must rebuild the
// table instead. visibility.go and resolve.go find the rows of the history that are current, supersede.go and
// rowindex.go find the rows of the table that they replace, and datafiles.go writes them. rewrite.go compacts files.
// options.go resolves table_options, and sortedfiles.go writes the files of a table that has any.
// statustracker.go and status.go report the lag of a table, from memory and from the warehouse.
// service.go runs the materializers of a pipeline, and readplan.go reads a table together with its pending rows.
//
// A commit stores the watermark with the rows, and succeeds only on the snapshot from which it was computed. Nothing
// else is stored, so a process can be killed at any point, and any number of processes can work on one table.
package materializer

import (
	"encoding/json"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Progress is the value of warehouse.CurrentStateProperty. Its JSON tags are stored names.
type Progress struct {
	// HistoryUUID and RowLossSequence identify the history whose rows the table has.
	HistoryUUID     string `json:"history"`
	RowLossSequence int64  `json:"row_loss,omitempty"`
	// Watermark is the sequence number of that history at which the table equals its current state.
	Watermark int64 `json:"watermark"`
	// WatermarkSnapshotID is the ID of the history's snapshot at Watermark, or 0. A history that is restored from a
	// backup assigns the same sequence numbers to other snapshots.
	WatermarkSnapshotID int64 `json:"watermark_snapshot,string,omitempty"`
	// TruncateLSNs maps a namespace to the LSN of its latest truncate record.
	TruncateLSNs map[string]string `json:"truncates,omitempty"`
	// IncompleteSnapshots maps a namespace to the LSNs of the snapshots whose rows wait for their truncate record.
	IncompleteSnapshots map[string][]string `json:"incomplete_snapshots,omitempty"`
	// CommitID and LastFieldID reveal that another engine has changed rows or columns. A table property survives a
	// rollback and a delete, so it cannot show that by itself.
	CommitID    string `json:"commit_id"`
	LastFieldID int    `json:"last_field_id"`
	// LayoutID is the CommitID of the last commit that moved rows to other files, or that followed such a commit of
	// another engine. While it is unchanged, a file leaves the table only when all its rows are deleted.
	LayoutID string `json:"layout_id"`
	// Options is the history's warehouse.TableOptionsProperty at the commit, and SpecID is the
	// warehouse.Partition.SpecID of every file.
	Options string `json:"options,omitempty"`
	SpecID  int    `json:"spec_id,omitempty"`
}

// State is an immutable state of a current-state table.
type State struct {
	*warehouse.FileSet
	Progress

	// schema is the history's schema at the watermark, and columns are its columns in the table.
	schema  *schema.Schema
	columns []extent.Column
	// layout is the part of Options that applies to columns.
	layout layout.Layout
	// rebuildReason is the reason why the files are not the history's current state at the watermark, or "".
	rebuildReason string
	// hasDamagedFile is true if a file is missing or corrupt.
	hasDamagedFile bool
	// hasForeignSnapshot is true if another engine has rewritten files since the last commit.
	hasForeignSnapshot bool
}

// These are values of State.rebuildReason and of Result.RebuildReason.
const (
	ReasonNew            = "it is new"
	ReasonDamaged        = "one of its files is missing or unreadable"
	reasonForeignRows    = "another program may have changed its rows"
	reasonForeignColumns = "another program has changed its columns"
	reasonNewHistory     = "its history was replaced or has lost rows"
	reasonPurged         = "its history was purged before it was applied"
	reasonColumnTypes    = "a column has changed type"
	reasonLayout         = "its partitioning or sort order has changed"
)

// ParseProgress returns the Progress of a current-state table. It is zero if the table has had no commit.
func ParseProgress(table *warehouse.Table) (progress Progress) {
	if json.Unmarshal([]byte(table.Property(warehouse.CurrentStateProperty)), &progress) != nil {
		return Progress{}
	}
	return progress
}

// readState reads the manifests and the delete files of table, except those of previous, which may be nil.
func readState(table *warehouse.Table, previous *State) (*State, error) {
	var previousFiles *warehouse.FileSet
	if previous != nil {
		previousFiles = previous.FileSet
	}
	files, err := table.ReadFileSet(previousFiles)
	if warehouse.IsFileDamaged(err) {
		return newDamagedState(table), nil
	}
	if err != nil {
		return nil, err
	}
	return newState(files), nil
}

// newState returns the State that the metadata of files describes. It reads no file.
func newState(files *warehouse.FileSet) *State {
	table := files.Table
	state := &State{FileSet: files, Progress: ParseProgress(table)}
	var commitID string
	commitID, state.hasForeignSnapshot = table.FindCommitID()
	hasColumns := false
	if storedSchema, err := table.StoredSchema(); err == nil {
		state.schema = storedSchema
		state.columns, hasColumns = table.ResolveCurrentColumns(storedSchema)
		state.layout = resolveLayout(state.Options, storedSchema, state.columns)
	}
	hasOtherSpec := func(file *warehouse.DataFile) bool { return file.Partition.SpecID != state.SpecID }
	switch {
	case state.CommitID == "":
		state.rebuildReason = ReasonNew
	case commitID != state.CommitID || slices.ContainsFunc(files.Files, hasOtherSpec):
		state.rebuildReason = reasonForeignRows
	case !hasColumns || table.GetLastFieldID() != state.LastFieldID:
		state.rebuildReason = reasonForeignColumns
	}
	return state
}

func newDamagedState(table *warehouse.Table) *State {
	return &State{
		FileSet: &warehouse.FileSet{Table: table}, Progress: ParseProgress(table),
		rebuildReason: ReasonDamaged, hasDamagedFile: true,
	}
}

// findRebuildReason returns why the rows of history above the watermark cannot be applied to s, or "" if they can.
// historySchema is the schema of history.
func (s *State) findRebuildReason(history *warehouse.Version, historySchema *schema.Schema) string {
	switch {
	case s.rebuildReason != "":
		return s.rebuildReason
	case s.HistoryUUID != history.GetUUID() || s.RowLossSequence != history.RowLoss.Sequence ||
		s.Watermark > history.Sequence() || s.hasDivergedFrom(history):
		return reasonNewHistory
	case s.Watermark < history.GetPurgedSequence():
		return reasonPurged
	case !historySchema.PreservesValues(s.schema):
		return reasonColumnTypes
	case !s.layout.Equals(new(resolveLayout(getStoredOptions(history), historySchema, nil))):
		return reasonLayout
	}
	return ""
}

// isWaitingForSnapshot reports whether a table built from history would be incomplete. s is nil if there is no table.
func (s *State) isWaitingForSnapshot(history *warehouse.Version, historySchema *schema.Schema) bool {
	isNewHistory := s == nil || s.HistoryUUID != history.GetUUID()
	return len(history.RowLoss.Namespaces) > 0 ||
		(isNewHistory && (len(historySchema.FirstSnapshots) > 0 || history.Sequence() == 0))
}

// hasDivergedFrom reports whether history has a snapshot at s.Watermark other than the one that was applied.
func (s *State) hasDivergedFrom(history *warehouse.Version) bool {
	snapshotID := history.FindSnapshotID(s.Watermark)
	return snapshotID != 0 && s.WatermarkSnapshotID != 0 && snapshotID != s.WatermarkSnapshotID
}

// isAheadOf reports whether s.Watermark is above the sequence number of history. Either that version is stale, or the
// history was restored from a backup.
func (s *State) isAheadOf(history *warehouse.Table) bool {
	return s.HistoryUUID == history.GetUUID() && s.Watermark > history.Sequence()
}
