package extent

import (
	"context"
	"fmt"
	"math"
)

// CopyRows appends the rows of source, except omittedRows. Values are not parsed, and the only conversion is from int
// to long for a widened column. A Writer accepts rows from either CopyRows or EndRow, but not from both.
//
// It decodes every value, so it fails for a corrupt source. A large row group without an omitted row is then spliced.
func (w *Writer) CopyRows(ctx context.Context, source *Reader, omittedRows RowSet) error {
	if err := w.checkColumns(source); err != nil {
		return err
	}
	return source.ForEachRowGroup(omittedRows, func(rowGroup *RowGroup) error {
		if !w.shouldSplice(rowGroup) {
			if err := w.copyChunks(ctx, rowGroup, rowGroup.selection); err != nil {
				return err
			}
			return w.finishRows(rowGroup.selection.selectedCount)
		}
		if err := w.endRowGroup(); err != nil {
			return err
		}
		validation := rowGroup.selection
		validation.isDecodeOnly = true
		if err := w.copyChunks(ctx, rowGroup, validation); err != nil {
			return err
		}
		return w.spliceRowGroup(ctx, rowGroup, source.findColumn)
	})
}

// A row group that has minSplicedGroupRows, or minSplicedChunkBytes for each leaf, would gain little from a merge.
const (
	minSplicedGroupRows  = maxRowGroupRows / 4
	minSplicedChunkBytes = 32 << 10
)

func (w *Writer) shouldSplice(rowGroup *RowGroup) bool {
	return rowGroup.hasReusablePages() && (rowGroup.selection.rowCount >= minSplicedGroupRows ||
		len(rowGroup.input.content) >= minSplicedChunkBytes*len(w.leaves))
}

// minReservedFieldID is the first of the IDs that Iceberg reserves for metadata columns, such as _row_id.
const minReservedFieldID = math.MaxInt32 - 200

// checkColumns returns an error if source has a column that w must not drop.
func (w *Writer) checkColumns(source *Reader) error {
	unknownCount := source.fileReader.MetaData().Schema.NumColumns()
	for fieldID := range source.indexByFieldID {
		if fieldID >= minReservedFieldID {
			unknownCount--
		}
	}
	for _, leaf := range w.leaves {
		if _, ok := source.indexByFieldID[leaf.id]; ok {
			unknownCount--
		}
	}
	if unknownCount != 0 && !w.IgnoresUnknownColumns {
		return fmt.Errorf("the extent has %d columns that kyma-connect did not create", unknownCount)
	}
	return nil
}

// rowSelection identifies the rows to copy from a row group. firstRowIndex is the group's offset in the extent.
type rowSelection struct {
	omittedRows                            RowSet
	firstRowIndex, rowCount, selectedCount int64
	// isDecodeOnly makes copyChunks decode every value and append none.
	isDecodeOnly bool
}

func selectRows(omittedRows RowSet, firstRowIndex, rowCount int64) rowSelection {
	selection := rowSelection{
		omittedRows: omittedRows, firstRowIndex: firstRowIndex, rowCount: rowCount, selectedCount: rowCount,
	}
	for i := firstRowIndex; i < min(firstRowIndex+rowCount, 64*int64(len(omittedRows))); i++ {
		if omittedRows.Contains(i) {
			selection.selectedCount--
		}
	}
	return selection
}

// copyChunks decodes each leaf of source, and appends the rows of selection to the current row group.
func (w *Writer) copyChunks(ctx context.Context, source *RowGroup, selection rowSelection) error {
	for i, leaf := range w.leaves {
		if err := ctx.Err(); err != nil {
			return err
		}
		origin, sourceIndex := w.findOrigin(leaf, source.reader.findColumn)
		if origin == nil {
			continue
		}
		err := w.beginValue(i).copyChunk(source.rowGroupReader, sourceIndex, leaf.node, origin, selection)
		if err != nil {
			return fmt.Errorf("column %q: %w", leaf.path, err)
		}
	}
	return nil
}
