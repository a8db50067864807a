package maintenance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

var errResetIncomplete = errors.New("resync --reset-schema is incomplete: let the pipeline finish its snapshot first")

// checkResetFinished returns errResetIncomplete while a reset of history, or of the table that archived it, is
// incomplete. The archived history then still has the current state.
func checkResetFinished(ctx context.Context, store *warehouse.Warehouse, history *warehouse.Table) error {
	latest := history
	if origin, isArchived := history.GetArchiveOrigin(); isArchived {
		var err error
		latest, _, err = store.LoadHistories(ctx, origin)
		if errors.Is(err, warehouse.ErrNoTable) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	_, lacksSuccessor := latest.GetArchiveOrigin()
	if lacksSuccessor || latest.IsBeingArchived() || len(latest.ListAwaitedSnapshots()) > 0 {
		return errResetIncomplete
	}
	return nil
}

// findResetTime returns the time of the finished reset that superseded every row of history, or zero.
func findResetTime(ctx context.Context, store *warehouse.Warehouse, history *warehouse.Table) (time.Time, error) {
	origin, isArchived := history.GetArchiveOrigin()
	if !isArchived {
		return time.Time{}, nil
	}
	err := checkResetFinished(ctx, store, history)
	if errors.Is(err, errResetIncomplete) {
		return time.Time{}, nil
	}
	archives, listErr := store.ListArchivedTables(ctx, origin)
	i := slices.IndexFunc(archives, func(archive warehouse.ArchivedTable) bool { return archive.Name == history.Name })
	if err != nil || i < 0 {
		return time.Time{}, errors.Join(err, listErr)
	}
	return archives[i].ResetAt, nil
}

// appendArchivedTables appends to names those of their archived histories that it lacks.
func appendArchivedTables(
	ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName,
) ([]warehouse.TableName, error) {
	for _, name := range names {
		archives, err := store.ListArchivedTables(ctx, name)
		if err != nil && !objectstore.IsDenied(err) { // A shared catalog can allow a table and deny the listing.
			return nil, err
		}
		for _, archive := range archives {
			if !slices.Contains(names, archive.Name) {
				names = append(names, archive.Name)
			}
		}
	}
	return names, nil
}
