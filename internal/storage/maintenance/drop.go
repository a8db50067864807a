package maintenance

import (
	"context"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// RunDrop runs dropTables while it holds the leases of a history and of its current-state table, so that no process
// starts to maintain them. It then deletes the state entries of their maintenance.
func RunDrop(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, dropTables func() error) error {
	table := materializer.NewTable(ctx, store, name)
	defer table.Close()
	history := newTableMaintainer(ctx, store, table)
	err := history.runWithLease(ctx, func() error { return history.current.runWithLease(ctx, dropTables) })
	if err != nil {
		return err
	}
	// The release of a lease ignores errors.
	keys := []string{history.getLeaseKey(), history.current.getLeaseKey()}
	purgeEntries, err := history.state.List(ctx, "upkeep.purged.")
	if err != nil {
		return err
	}
	for key := range purgeEntries {
		if strings.HasSuffix(key, "s."+name.String()) { // The name follows a duration.
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if err := history.state.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
