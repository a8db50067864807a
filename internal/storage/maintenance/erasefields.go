package maintenance

import (
	"context"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/base/parallel"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxParallelMasks limits the memory of an erasure of fields. Each file needs two row groups.
const maxParallelMasks = 4

// maskedExtent is an extent with the rows that lose a value.
type maskedExtent struct {
	warehouse.Extent
	rows extent.RowSet
}

// eraseFields removes the values of e.Paths from the selected rows of the history, in one commit.
//
// Those rows are committed with a new sequence number. The materializer of any process therefore applies them again,
// which replaces them in the current-state table, and moves them to their new partitions. They keep their LSNs, so the
// deduplicator drops a replay of their changes.
func (e *eraser) eraseFields(ctx context.Context) error {
	version, err := e.loadLatestVersion()
	if err != nil {
		return err
	}
	tableSchema, err := version.StoredSchema()
	if err != nil {
		return err
	}
	columns, err := version.ResolveColumns(tableSchema)
	if err != nil {
		return err
	}
	mask := fieldmask.NewForHistory(tableSchema, columns, e.Paths)
	maskedExtents, err := e.findMaskedExtents(ctx, version, mask)
	if err != nil {
		return err
	}
	if shouldCommit, err := e.finishPlanning(ctx, version); !shouldCommit {
		return err
	}
	replacedExtents := make([]warehouse.Extent, len(maskedExtents))
	for i, file := range maskedExtents {
		replacedExtents[i] = file.Extent
	}
	commit, err := version.BeginRewrite(replacedExtents, false)
	if err != nil {
		return err
	}
	err = forEachFile(ctx, maskedExtents, func(ctx context.Context, file maskedExtent) error {
		return e.rewriteMaskedExtent(ctx, version, commit, mask, file)
	})
	if err != nil {
		commit.Abort()
		return err
	}
	commit.Properties[purgeIDProperty] = e.purgeID
	commit.RecordRemovals(warehouse.Removals{ErasedAt: time.Now()})
	return e.runWithHeadLock(func() error { return e.head.CommitRewrite(ctx, commit, nil) })
}

// forEachFile calls process on each of files concurrently, until one call fails.
func forEachFile[F any](ctx context.Context, files []F, process func(context.Context, F) error) error {
	return parallel.ForEach(ctx, min(runtime.GOMAXPROCS(0), maxParallelMasks), files, process)
}

// findMaskedExtents returns the extents in which a selected row has a value of mask, and adds them to the report.
func (e *eraser) findMaskedExtents(
	ctx context.Context, version *warehouse.Version, mask *fieldmask.Mask,
) (maskedExtents []maskedExtent, _ error) {
	var mu sync.Mutex
	err := forEachFile(ctx, version.LiveExtents, func(ctx context.Context, file warehouse.Extent) error {
		if !e.selector.mayHaveRows(file) {
			return nil
		}
		return version.ReadExtent(file, func(reader *extent.Reader) error {
			rows, err := mask.FindRows(ctx, reader)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if !e.selector.selectsAllRows(file) {
				rows, err = e.selectMaskedRows(reader, rows)
			}
			if rows != nil {
				maskedExtents = append(maskedExtents, maskedExtent{file, rows})
				e.report.RowCount += rows.Count()
				e.report.ExtentCount++
			}
			return err
		})
	})
	return maskedExtents, err
}

// selectMaskedRows returns the selected rows among valueRows, and adds the selected documents to the report.
func (e *eraser) selectMaskedRows(reader *extent.Reader, valueRows extent.RowSet) (rows extent.RowSet, _ error) {
	err := reader.ScanFromLSN("", func(row *extent.Row, rowIndex int64) {
		keyIndex, isSelected := e.report.matchRow(e.selector, row)
		if !isSelected {
			return
		}
		document := &DocumentReport{}
		if len(e.Keys) > 0 {
			document = e.report.trackDocument(row.Namespace, keyIndex)
		}
		if valueRows.Contains(rowIndex) {
			rows.Add(rowIndex)
			document.RowCount++
		}
	})
	return rows, err
}

// rewriteMaskedExtent adds to commit an extent with the rows of file that lose a value, and one with its other rows.
func (e *eraser) rewriteMaskedExtent(
	ctx context.Context, version *warehouse.Version, commit *warehouse.Commit, mask *fieldmask.Mask, file maskedExtent,
) error {
	// An extent whose rows mostly change is not divided, so that its other columns are copied without decoding.
	isDivided := !e.selector.selectsAllRows(file.Extent) || 2*file.rows.Count() < file.RowCount
	var otherRows extent.RowSet
	if isDivided {
		otherRows = invertRows(file.rows, file.RowCount)
	}
	if otherRows != nil {
		if err := rewriteExtents(ctx, version, commit, file.rows, file.Extent); err != nil {
			return err
		}
	}
	return commit.AddPendingExtent(func(output io.Writer) (footer *metadata.FileMetaData, size int64, err error) {
		err = version.ReadExtent(file.Extent, func(reader *extent.Reader) (err error) {
			// A copy of no rows rejects an extent with columns of another engine, which the mask would drop.
			allRows := invertRows(nil, file.RowCount)
			if err := extent.NewWriter(io.Discard, commit.Columns).CopyRows(ctx, reader, allRows); err != nil {
				return err
			}
			footer, size, err = mask.WriteFile(ctx, output, reader, otherRows)
			return err
		})
		return footer, size, err
	})
}
