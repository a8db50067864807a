package cdcstatus

import (
	"context"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
)

// forgetDroppedCollections removes the totals of each unselected collection that the drop command has removed from the
// inventory. It reads the store only while there is an unselected collection, and the next call retries an error.
func (r *Reporter) forgetDroppedCollections(ctx context.Context) {
	r.sourceMu.Lock()
	databases := r.databases
	r.sourceMu.Unlock()
	var inventory *checkpoint.InventoryContent
	for _, database := range databases {
		for _, name := range database.listUnselectedCollections() {
			if inventory == nil {
				var err error
				inventory, err = checkpoint.NewInventory(r.config.Store, r.config.CheckpointKey).Read(ctx)
				if err != nil {
					return
				}
			}
			if inventory.IsRemoved(change.Namespace{Database: database.name, Collection: name}) {
				database.tracker.ForgetCollection(name)
			}
		}
	}
}

// listUnselectedCollections returns the collections that have a row total, and are neither selected nor tracked.
func (d *Database) listUnselectedCollections() (names []string) {
	d.tracker.ReadAcked(func(acked *checkpoint.Checkpoint) {
		for name := range acked.RowTotals {
			if acked.Collections[name] == nil && !d.filter.Matches(name) {
				names = append(names, name)
			}
		}
	})
	return names
}
