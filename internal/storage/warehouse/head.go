package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
)

// Version is an immutable state of a table, with its extents.
type Version struct {
	*Table
	LiveExtents []Extent
	RowLoss     RowLoss
}

// CheckRowLossRecorded returns a fatal.Error if a commit on v would hide that rows were lost.
func (v *Version) CheckRowLossRecorded() error {
	if v.RowLoss.IsUnrecorded {
		return NewRowLossError(v.Name)
	}
	return nil
}

// Head caches the latest Version of a table that this process knows. The writer and maintenance share one Head, whose
// mutex serializes their commits so that they never conflict with each other. The caller holds it for every call.
type Head struct {
	sync.Mutex
	Name TableName

	// ctx applies to the file operations of every Version.
	ctx       context.Context
	warehouse *Warehouse
	version   *Version
	// isCurrentState is true for the Head of a current-state table.
	isCurrentState bool
	// hasWriter is true once GetVersion has returned a history for a commit of rows.
	hasWriter bool
	// These describe the last state that was loaded or committed.
	isBeingArchived  bool
	tableUUID        string
	sequence         int64
	metadataLocation string
	// hasReloaded is true if the table was loaded after lastMissingFile was found absent.
	lastMissingFile missingFile
	hasReloaded     bool
	// manifestCache has the extents of each manifest by location, so that a reload reads only new manifests.
	manifestCache map[string][]Extent
}

// NewHead returns a Head that loads the table on first use.
func (w *Warehouse) NewHead(ctx context.Context, name TableName) *Head {
	return &Head{Name: name, ctx: ctx, warehouse: w}
}

// InvalidateVersion makes the next GetVersion load the table from the catalog.
func (h *Head) InvalidateVersion() { h.version = nil }

// ClearManifestCache makes the next load read every manifest. That load reports the location of a corrupt manifest,
// which the error of a failed commit does not contain.
func (h *Head) ClearManifestCache() { h.manifestCache = nil }

// NewDroppedTableError returns the permanent error for a table that was dropped while a pipeline was running.
func NewDroppedTableError(name TableName) error {
	return fatal.New(fatal.TableIncompatible, fmt.Errorf("table %s was dropped while it was being written", name),
		"Run kyma-connect resync for mongo_cdc, or load the data again.")
}

// GetVersion returns the cached version, or loads the latest. It returns a fatal.Error if the table is not writable.
// createIfMissing is true for a commit of rows. It creates a table that this Head has never loaded.
func (h *Head) GetVersion(createIfMissing bool) (*Version, error) {
	switch {
	case createIfMissing && !h.isCurrentState:
		return h.getVersionForWriting()
	case h.version != nil:
		return h.version, nil
	case h.isCurrentState:
		return h.loadCurrentVersion(createIfMissing)
	default:
		return h.loadVersion(h.warehouse.LoadTable)
	}
}

// getVersionForWriting finishes a reset that was interrupted before its first call. A later reset is an error, because
// the pipeline has cached the settings and the rows of the archived history.
func (h *Head) getVersionForWriting() (version *Version, err error) {
	if h.isBeingArchived && !h.hasWriter { // Maintenance has loaded the table first.
		h.version = nil
		h.tableUUID = ""
		h.sequence = 0
	}
	if h.tableUUID == "" {
		version, err = h.loadVersion(h.warehouse.loadForWriting)
	} else {
		version, err = h.GetVersion(false)
	}
	if err != nil {
		return nil, err
	}
	if h.isBeingArchived {
		return nil, newResetError(h.Name)
	}
	h.hasWriter = true
	return version, nil
}

type tableLoader func(context.Context, TableName) (*Table, error)

// loadVersion loads and caches the latest version. A concurrent purge can delete the manifests of a state before they
// are read, so an absent file is an error only if the next load returns the same state.
func (h *Head) loadVersion(loadTable tableLoader) (*Version, error) {
	for {
		previousLocation := h.metadataLocation
		version, err := h.loadVersionOnce(loadTable)
		if !errors.Is(err, fs.ErrNotExist) || h.metadataLocation == previousLocation {
			return version, err
		}
	}
}

func (h *Head) loadVersionOnce(loadTable tableLoader) (*Version, error) {
	wasLoaded := h.tableUUID != ""
	loadedTable, err := loadTable(h.ctx, h.Name)
	switch {
	case wasLoaded && errors.Is(err, ErrNoTable):
		return nil, NewDroppedTableError(h.Name)
	case err != nil:
		return nil, err
	case wasLoaded && loadedTable.icebergTable.Metadata().TableUUID().String() != h.tableUUID:
		if loadedTable.GetPredecessor().Name != "" {
			return nil, newResetError(h.Name)
		}
		return nil, NewDroppedTableError(h.Name)
	case loadedTable.Sequence() < h.sequence: // The catalog points to an earlier metadata file.
		return nil, NewRowLossError(h.Name)
	}
	if err := loadedTable.CheckWritable(); err != nil {
		return nil, err
	}
	h.recordState(loadedTable)
	h.hasReloaded = true
	liveExtents, extentsByManifest, err := loadedTable.readExtents(h.manifestCache)
	if err != nil {
		return nil, err
	}
	rowLoss, err := loadedTable.computeRowLoss(func() ([]Extent, error) { return liveExtents, nil })
	if err != nil {
		return nil, err
	}
	h.version = &Version{Table: loadedTable, LiveExtents: liveExtents, RowLoss: rowLoss}
	h.manifestCache = extentsByManifest
	return h.version, nil
}

func (h *Head) recordState(state *Table) {
	h.tableUUID = state.icebergTable.Metadata().TableUUID().String()
	h.isBeingArchived = state.IsBeingArchived()
	h.sequence = state.Sequence()
	h.metadataLocation = state.icebergTable.MetadataLocation()
}

func (h *Head) countLiveRows() int64 { return countRows(h.version.LiveExtents) }

// ReloadVersion loads the latest version from the catalog.
func (h *Head) ReloadVersion() (*Version, error) {
	h.InvalidateVersion()
	return h.GetVersion(false)
}

// CommitAppend finishes a commit that began on the cached version. commit.PrepareRetry must return the table of the
// version that is cached when it returns.
func (h *Head) CommitAppend(ctx context.Context, commit *Commit, newSchema *schema.Schema) error {
	commit.countBaseRows = h.countLiveRows
	committedTable, err := commit.Finish(ctx, newSchema, commit.BuildSummary())
	return h.applyCommitResult(commit, committedTable, err)
}

func (h *Head) applyCommitResult(commit *Commit, committedTable *Table, err error) error {
	if err != nil {
		h.InvalidateVersion()
		if !errors.Is(err, ErrConflict) {
			h.ClearManifestCache()
		}
		return err
	}
	if !commit.isLastCommitOf(committedTable) {
		_, err = h.ReloadVersion()
		return err
	}
	liveExtents := SubtractExtents(h.version.LiveExtents, commit.replacedExtents)
	for _, dataFile := range commit.dataFiles {
		liveExtents = append(liveExtents, newCommittedExtent(dataFile, committedTable.Sequence()))
	}
	h.version = &Version{Table: committedTable, LiveExtents: liveExtents, RowLoss: h.version.RowLoss}
	h.recordState(committedTable)
	return nil
}

// isLastCommitOf reports whether the snapshot of c is the only one that committedTable adds to the base of c. A REST
// catalog can respond to a commit with metadata that includes later commits of other processes.
func (c *Commit) isLastCommitOf(committedTable *Table) bool {
	sequence := c.baseTable.Sequence() + 1
	snapshot := committedTable.icebergTable.CurrentSnapshot()
	return len(c.dataFiles)+len(c.replacedExtents) > 0 && committedTable.Sequence() == sequence &&
		snapshot != nil && snapshot.SequenceNumber == sequence
}

// SubtractExtents returns a copy of extents without the elements of excludedExtents.
func SubtractExtents(extents, excludedExtents []Extent) []Extent {
	excludedLocations := make(map[string]bool, len(excludedExtents))
	for _, dataFile := range excludedExtents {
		excludedLocations[dataFile.Location] = true
	}
	return slices.DeleteFunc(slices.Clone(extents), func(dataFile Extent) bool {
		return excludedLocations[dataFile.Location]
	})
}

// ReadVersion reads the extents of a history. Unlike a Head, it does not require the table to be writable.
func (t *Table) ReadVersion() (*Version, error) {
	liveExtents, err := t.ListExtents()
	if err != nil {
		return nil, err
	}
	rowLoss, err := t.computeRowLoss(func() ([]Extent, error) { return liveExtents, nil })
	return &Version{Table: t, LiveExtents: liveExtents, RowLoss: rowLoss}, err
}
