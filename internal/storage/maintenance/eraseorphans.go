package maintenance

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// eraseOrphans expires the earlier snapshots of table, and deletes each unreferenced file that may contain erased data.
// The other data files and the delete files keep gracePeriod.
func (e *eraser) eraseOrphans(ctx context.Context, table *tableMaintainer, gracePeriod time.Duration) error {
	// This lists the data files that keep their grace period. Once the manifests are deleted, only that list shows that
	// another engine's file was committed.
	counts, err := table.expireAndRemoveOrphans(ctx, gracePeriod)
	if err != nil {
		return err
	}
	e.report.RemovedCount += counts.RemovedCount
	return table.retryOnConflict(ctx, func() error {
		version, orphans, foreignCount, err := table.listFencedOrphans(ctx)
		if err != nil {
			return err
		}
		erasedFiles := e.selectErasedFiles(ctx, version, orphans)
		if err := removeFiles(ctx, version, erasedFiles); err != nil {
			return err
		}
		e.report.RemovedCount += len(erasedFiles)
		e.report.PendingCount += len(orphans) - len(erasedFiles)
		e.report.ForeignCount += foreignCount
		return nil
	})
}

// listFencedOrphans commits a fence, and returns the files that can never be referenced after it. foreignCount counts
// the files that another engine may still commit.
func (t *tableMaintainer) listFencedOrphans(
	ctx context.Context,
) (version *warehouse.Version, orphans []warehouse.File, foreignCount int, err error) {
	listedVersion, err := t.getCurrentVersion()
	if err != nil {
		return nil, nil, 0, err
	}
	files, err := listedVersion.ListFiles()
	if err != nil {
		return nil, nil, 0, err
	}
	knownOrphans, _, err := readOrphanLists(listedVersion, files)
	if err == nil {
		version, err = t.commitFence(ctx, false)
	}
	if err == nil && version.GetUUID() != listedVersion.GetUUID() { // The listed table may only have been renamed.
		err = warehouse.ErrConflict
	}
	if err == nil {
		orphans, foreignCount, err = t.findOrphans(version, &warehouse.ReferenceReader{}, files, knownOrphans)
	}
	return version, orphans, foreignCount, err
}

func (e *eraser) selectErasedFiles(
	ctx context.Context, version *warehouse.Version, orphans []warehouse.File,
) (erasedFiles []warehouse.File) {
	isErased := make([]bool, len(orphans))
	var readers errgroup.Group
	readers.SetLimit(maxConcurrentRemovals)
	for i, file := range orphans {
		readers.Go(func() error {
			isErased[i] = ctx.Err() == nil && e.mayHaveErasedData(version, file)
			return nil
		})
	}
	_ = readers.Wait() // No reader returns an error.
	for i, file := range orphans {
		if isErased[i] {
			erasedFiles = append(erasedFiles, file)
		}
	}
	return erasedFiles
}

// mayHaveErasedData is true for all metadata, which has column bounds and LSNs, and for a data file that has a selected
// row or cannot be read. It does not search for a field: an orphan's column IDs may be of another schema.
func (e *eraser) mayHaveErasedData(version *warehouse.Version, file warehouse.File) bool {
	if !file.IsContentFile() {
		return true
	}
	if strings.HasSuffix(file.Name(), "-deletes.parquet") || strings.HasSuffix(file.Name(), ".puffin") {
		return false
	}
	if len(e.Keys) == 0 {
		return true
	}
	var rows extent.RowSet
	orphan := warehouse.Extent{Location: file.Location, Size: file.Size}
	err := version.ReadExtent(orphan, func(reader *extent.Reader) (err error) {
		rows, err = e.selector.findRows(reader)
		return err
	})
	return rows != nil || err != nil
}
