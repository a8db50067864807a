package materializer

import (
	"errors"
	"path"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// loadState returns the state of the version that Head has cached, or of the latest one. Head must be locked.
func (t *Table) loadState(createIfMissing bool) (*State, error) {
	state, err := t.loadStateOnce(createIfMissing)
	if err != nil || t.hasListedFiles {
		return state, err
	}
	files, err := listDirectory(state)
	if err == nil {
		err = t.checkDataFiles(state, files)
	}
	if err != nil {
		return nil, err
	}
	t.hasListedFiles = true
	return t.state.Load(), nil
}

func (t *Table) loadStateOnce(createIfMissing bool) (*State, error) {
	for hasSeenDamage := false; ; hasSeenDamage = true {
		version, err := t.loadVersion(createIfMissing)
		if errors.Is(err, warehouse.ErrNoTable) {
			t.state.Store(nil)
		}
		if err != nil {
			return nil, err
		}
		previous := t.state.Load()
		if previous != nil && previous.GetMetadataFile() == version.GetMetadataFile() {
			return previous, nil
		}
		state, err := readState(version.Table, previous)
		if err != nil {
			return nil, err
		}
		// A concurrent purge can delete the files of a version before they are read.
		if !state.hasDamagedFile || hasSeenDamage {
			t.state.Store(state)
			return state, nil
		}
		t.Head.InvalidateVersion()
	}
}

// loadVersion drops the table if its metadata file is lost, because nothing can be committed to it.
func (t *Table) loadVersion(createIfMissing bool) (*warehouse.Version, error) {
	version, err := t.Head.GetVersion(createIfMissing)
	if err == nil || errors.Is(err, warehouse.ErrNoTable) || warehouse.IsForeignTable(err) {
		return version, err
	}
	if isDropped, _ := t.warehouse.DropDamagedCurrentTable(t.ctx, t.Head.Name); !isDropped {
		return nil, err
	}
	return t.Head.GetVersion(createIfMissing)
}

// checkStateIsLatest reloads the table, and returns warehouse.ErrConflict if it has changed since state. Head must be
// locked.
func (t *Table) checkStateIsLatest(state *State) error {
	t.Head.InvalidateVersion()
	latestState, err := t.loadState(true)
	if err == nil && latestState.GetMetadataFile() != state.GetMetadataFile() {
		return warehouse.ErrConflict
	}
	return err
}

// CheckFiles reads the table's manifests and delete files again, and lists its directory. If a file is missing or has
// the wrong size, the next Apply rebuilds the table.
func (t *Table) CheckFiles() error {
	// The directory of a busy table has many replaced files, so it is listed without blocking commits.
	files, err := listDirectory(t.GetState())
	if err != nil {
		return err
	}
	t.Head.Lock()
	defer t.Head.Unlock()
	t.Head.InvalidateVersion()
	t.state.Store(nil)
	t.hasListedFiles = files != nil
	state, err := t.loadState(false)
	if err == nil && files != nil {
		err = t.checkDataFiles(state, files)
	}
	if errors.Is(err, warehouse.ErrNoTable) {
		return nil
	}
	return err
}

// listDirectory returns nil if state is nil or has no data file.
func listDirectory(state *State) ([]warehouse.File, error) {
	if state == nil || len(state.Files) == 0 {
		return nil, nil
	}
	return state.ListFiles()
}

// checkDataFiles opens each data file of state that is not in files with its size. files may be an earlier listing.
func (t *Table) checkDataFiles(state *State, files []warehouse.File) error {
	sizesByName := map[string]int64{}
	for _, file := range files {
		sizesByName[file.Name()] = file.Size
	}
	for _, file := range state.Files {
		// Another engine can put a file outside the directory.
		isListed := sizesByName[path.Base(file.Location)] == file.Size
		if !isListed && warehouse.IsFileDamaged(state.CheckExtent(file.Extent)) {
			return t.markDamaged(file.Location)
		}
	}
	return nil
}

// markDamaged makes the next Apply rebuild the table, if its latest state has the data file at location.
func (t *Table) markDamaged(location string) error {
	t.Head.InvalidateVersion()
	state, err := t.loadStateOnce(false)
	if err != nil {
		return err
	}
	if indexFiles(state.Files)[location] != nil {
		t.state.Store(newDamagedState(state.Table))
	}
	return nil
}

// reloadWatermark loads the latest state, and returns its watermark or 0.
func (t *Table) reloadWatermark() (watermark int64, err error) {
	t.Head.Lock()
	defer t.Head.Unlock()
	t.Head.InvalidateVersion()
	state, err := t.loadState(false)
	if errors.Is(err, warehouse.ErrNoTable) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return state.Watermark, state.RepairVersionHint()
}
