package materializer

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/keyindex"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// weightPerCPU is the number of small files that share a CPU, because they mostly wait for storage I/O.
const weightPerCPU = 8

// workerSlots limits the memory for reading and writing files, regardless of the number of tables.
var workerSlots = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)) * weightPerCPU)

// applyPass computes the effect that the rows of history above a watermark have on a table. It writes no file of the
// warehouse. Its memory is a few bits for each row.
type applyPass struct {
	ctx        context.Context
	history    *warehouse.Version
	visibility *visibility
	// sources has the pending extents, followed by the applied extents whose rows may supersede theirs.
	sources      []*source
	pendingCount int
	// keys has an entry for each visible row of sources.
	keys keyindex.Index

	mu sync.Mutex
	// minLSN is the minimum LSN of the visible rows of the pending extents, or nil if there are none.
	minLSN []byte
}

// source is an extent of the history.
type source struct {
	warehouse.Extent
	// excludedRows are not visible, or are superseded by a row of any source.
	excludedRows, tombstones extent.RowSet
	// duplicateKeyRows have the same key as another row of any source.
	duplicateKeyRows extent.RowSet
}

// runWorkers calls work for each index below count, concurrently. getSize returns the size of its input files.
func runWorkers(ctx context.Context, count int, getSize func(index int) int64, work func(index int) error) error {
	const bytesPerWeight = 128 << 10
	workers, workerCtx := errgroup.WithContext(ctx)
	for i := range count {
		weight := min(1+getSize(i)/bytesPerWeight, weightPerCPU)
		if workerSlots.Acquire(workerCtx, weight) != nil {
			break
		}
		workers.Go(func() error {
			defer workerSlots.Release(weight)
			return work(i)
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// readExtents calls read concurrently with a reader of each of files, which belong to table.
func (p *applyPass) readExtents(
	table *warehouse.Table, files []warehouse.Extent, read func(index int, reader *extent.Reader) error,
) error {
	return runWorkers(p.ctx, len(files), func(i int) int64 { return files[i].Size }, func(i int) error {
		err := table.ReadExtent(files[i], func(reader *extent.Reader) error { return read(i, reader) })
		if table.IsCurrentState() {
			return wrapDamageError(files[i], err)
		}
		return err
	})
}

// damagedFileError is the error for a data file of a current-state table that is missing or corrupt.
type damagedFileError struct {
	location string
	cause    error
}

func (e *damagedFileError) Error() string {
	return "cannot read " + e.location + ": " + e.cause.Error()
}

// wrapDamageError returns a damagedFileError if err, from reading file, is permanent.
func wrapDamageError(file warehouse.Extent, err error) error {
	if warehouse.IsFileDamaged(err) {
		return &damagedFileError{location: file.Location, cause: err}
	}
	return err
}

// computeChanges returns the files of state with the rows that history supersedes deleted, and the extents of history
// with all rows deleted that the table does not need. It omits files that have no remaining row.
func computeChanges(
	ctx context.Context, history *warehouse.Version, state *State, index *rowIndex, includesIncomplete bool,
) (changes changeSet, err error) {
	pass := &applyPass{ctx: ctx, history: history}
	defer pass.keys.Close()
	var completedSnapshots []string
	if pass.visibility, completedSnapshots, err = newVisibility(pass, state.Progress, includesIncomplete); err != nil {
		return changes, err
	}
	if err = pass.resolveRows(state.Watermark, completedSnapshots); err != nil {
		return changes, err
	}
	if changes.files, err = pass.deleteTruncatedRows(state); err != nil {
		return changes, err
	}
	if changes.files, err = pass.deleteSupersededRows(state, changes.files, index); err != nil {
		return changes, err
	}
	changes.files = warehouse.RemoveEmptyFiles(changes.files)
	changes.extents = pass.listPendingFiles()
	changes.visibility = pass.visibility
	return changes, nil
}

// listPendingFiles returns the pending extents that have a current row, with their other rows deleted.
func (p *applyPass) listPendingFiles() (files []*warehouse.DataFile) {
	for _, pending := range p.sources[:p.pendingCount] {
		file := &warehouse.DataFile{Extent: pending.Extent}
		files = append(files, file.WithDeletedRows(pending.excludedRows.Union(pending.tombstones)))
	}
	return warehouse.RemoveEmptyFiles(files)
}

// changeSet is the result of computeChanges.
type changeSet struct {
	files, extents []*warehouse.DataFile
	visibility     *visibility
}
