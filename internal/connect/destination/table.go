package destination

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Table gives access to the rows of one collection in one Iceberg table, as of the time when the table was loaded.
type Table struct {
	warehouse *warehouse.Warehouse
	table     *warehouse.Table
	namespace string
	// isArchived is true if table is an archived history that was listed under its own name.
	isArchived bool
}

// loadHistory is LoadTable, but returns the archived history if an interrupted reset has not created the next one.
func loadHistory(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (*warehouse.Table, error) {
	table, err := store.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) {
		table, _, err = store.LoadHistories(ctx, name)
	}
	return table, err
}

// ScanChanges calls visit, in any order, on each change that may be part of current state, and on truncate records.
// A change has no Doc, and is valid only during the call. It reloads the table, because a compaction may have deleted
// the files of the loaded state. While a reset awaits a snapshot of the collection, it scans the archived history.
func (t Table) ScanChanges(ctx context.Context, visit func(*change.Change)) (err error) {
	t.table, err = loadHistory(ctx, t.warehouse, t.table.Name)
	if err == nil && slices.Contains(t.table.ListAwaitedSnapshots(), t.namespace) {
		_, t.table, err = t.warehouse.LoadHistories(ctx, t.table.Name)
	}
	if errors.Is(err, warehouse.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	return t.scanExtents(ctx, func(warehouse.Extent) bool { return true }, visit)
}

func (t Table) scanExtents(
	ctx context.Context, isRelevant func(warehouse.Extent) bool, visit func(*change.Change),
) error {
	extents, err := t.table.ListExtents()
	if err != nil {
		return t.classifyReadError(ctx, err)
	}
	// Sort by descending LSN, so that a truncate record is read before the extents that it supersedes.
	slices.SortFunc(extents, func(a, b warehouse.Extent) int { return cmp.Compare(b.MaxLSN, a.MaxLSN) })
	truncateLSN := ""
	var currentChange change.Change
	for _, extentInfo := range extents {
		if (extentInfo.MaxLSN != "" && extentInfo.MaxLSN < truncateLSN) || !isRelevant(extentInfo) {
			continue
		}
		err := t.table.ScanExtent(extentInfo, func(row *extent.Row) {
			if row.Namespace != t.namespace {
				return
			}
			if row.Op == change.Truncate {
				truncateLSN = max(truncateLSN, string(row.LSN))
			}
			currentChange = change.Change{
				Op:              row.Op,
				Key:             change.Key{Type: row.KeyType, Text: row.Key},
				LSN:             row.LSN,
				EventTimeMillis: row.EventTimeMillis,
			}
			visit(&currentChange)
		})
		if err != nil {
			return t.classifyReadError(ctx, err)
		}
	}
	return nil
}

// classifyReadError returns a fatal.Error with the remedy if the table has lost a file, and otherwise readErr.
func (t Table) classifyReadError(ctx context.Context, readErr error) error {
	if !errors.Is(readErr, fs.ErrNotExist) {
		return readErr
	}
	return cmp.Or(t.warehouse.CheckHistoryFiles(ctx, t.table.Name, warehouse.CheckSizes), readErr)
}

// hasOnlyDeletes reports whether the extents' statistics show that the table has never had a document.
func (t Table) hasOnlyDeletes() (bool, error) {
	extents, err := t.table.ListExtents()
	hasOtherOps := func(extentInfo warehouse.Extent) bool { return extentInfo.MaxOp != change.Delete.String() }
	return !slices.ContainsFunc(extents, hasOtherOps), err
}
