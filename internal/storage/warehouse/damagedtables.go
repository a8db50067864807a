package warehouse

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// DamagedTable is a history that has a missing or corrupt file.
type DamagedTable struct {
	Name      TableName
	FileCount int
	// Err has the reason fatal.TableFilesMissing.
	Err *fatal.Error
}

// FindDamagedTables returns the damaged histories among names, which share totalDepth, sorted by name. It skips a table
// that is absent, foreign or denied. After any other error it continues, and also returns the first such error.
func (w *Warehouse) FindDamagedTables(
	ctx context.Context, names []TableName, totalDepth CheckDepth,
) ([]DamagedTable, error) {
	names = slices.Compact(slices.SortedFunc(slices.Values(names), compareNames))
	tables := make([]DamagedTable, len(names))
	var checks errgroup.Group
	checks.SetLimit(objectstore.MaxParallelReads)
	for i, name := range names {
		checks.Go(func() error {
			files, err := w.FindDamagedFiles(ctx, name, min(totalDepth, totalDepth/CheckDepth(len(names))))
			fatalErr, isFatal := errors.AsType[*fatal.Error](err)
			switch {
			case len(files) > 0:
				tables[i] = DamagedTable{Name: name, FileCount: len(files), Err: NewDamageError(name, files)}
			case isFatal && fatalErr.Reason == fatal.TableFilesMissing:
				tables[i] = DamagedTable{Name: name, FileCount: 1, Err: fatalErr}
			case !errors.Is(err, ErrNoTable) && !IsForeignTable(err) && !objectstore.IsDenied(err):
				return err
			}
			return nil
		})
	}
	err := checks.Wait()
	return slices.DeleteFunc(tables, func(table DamagedTable) bool { return table.Err == nil }), err
}

// FindDamagedArchives is FindDamagedTables for the archived histories of names. It skips a namespace whose listing is
// denied.
func (w *Warehouse) FindDamagedArchives(
	ctx context.Context, names []TableName, totalDepth CheckDepth,
) ([]DamagedTable, error) {
	namesBySchema := map[string][]TableName{}
	for _, name := range names {
		namesBySchema[name.Schema] = append(namesBySchema[name.Schema], name)
	}
	var archiveNames []TableName
	var errs []error
	for _, schemaNames := range namesBySchema {
		listedNames, err := w.listArchiveNames(ctx, schemaNames...)
		archiveNames = append(archiveNames, listedNames...)
		if !objectstore.IsDenied(err) {
			errs = append(errs, err)
		}
	}
	tables, err := w.FindDamagedTables(ctx, archiveNames, totalDepth)
	return tables, errors.Join(append(errs, err)...)
}
