package warehouse

import (
	"context"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// RemoveCatalogEntries removes the tables and the view from the catalog.
func (d *Drop) RemoveCatalogEntries(ctx context.Context) error {
	if err := d.removeEntries(ctx, false); err != nil {
		return err
	}
	// The maintenance of another pipeline can create the current-state table until the history is dropped.
	if err := d.addCurrentTable(ctx); err != nil {
		return err
	}
	if err := d.SaveRecord(ctx); err != nil {
		return err
	}
	if err := d.removeEntries(ctx, true); err != nil || !d.HasView {
		return err
	}
	return d.warehouse.catalog.DropView(ctx, d.Name.CurrentIdentifier())
}

func (d *Drop) removeEntries(ctx context.Context, isCurrentState bool) error {
	for _, droppedTable := range d.Tables {
		if !droppedTable.isInCatalog || droppedTable.IsCurrentState != isCurrentState {
			continue
		}
		err := d.warehouse.catalog.DropTable(ctx, droppedTable.Identifier)
		if fatal.HasReason(err, fatal.StorageRejected) {
			droppedTable.IsPurged = true
			if err = d.SaveRecord(ctx); err == nil {
				err = d.warehouse.catalog.DropOrPurgeTable(ctx, droppedTable.Identifier)
			}
		}
		if err != nil {
			return fatal.PrefixCause("cannot drop table "+droppedTable.String(), err)
		}
		droppedTable.isInCatalog = false
	}
	return nil
}
