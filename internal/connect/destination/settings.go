package destination

import (
	"context"
	"errors"

	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// ResolveRowSettings returns the settings with which a kyma_flatten that has config writes the flat rows of tables.
// An unset field takes the value that the tables have recorded, or its default if they have none or differ.
func (r *Reader) ResolveRowSettings(
	ctx context.Context, config flatten.Config, tables []streamstate.DeterminedTable,
) (flatten.Settings, error) {
	distinctSettings := map[flatten.Settings]bool{}
	settings := config.Resolve(nil)
	for _, table := range tables {
		recordedSettings, err := r.loadRecordedSettings(ctx, table)
		if err != nil {
			return config.Resolve(nil), err
		}
		if recordedSettings != nil {
			settings = config.Resolve(recordedSettings)
			settings.SkipsIDMembers = false // A table omits those members itself, and another table may need them.
			distinctSettings[settings] = true
		}
	}
	if len(distinctSettings) > 1 {
		return config.Resolve(nil), nil
	}
	return settings, nil
}

// loadRecordedSettings returns nil if the table does not exist or has had no document.
func (r *Reader) loadRecordedSettings(
	ctx context.Context, determinedTable streamstate.DeterminedTable,
) (*flatten.Settings, error) {
	store, err := r.openWarehouse(ctx, determinedTable.Warehouse)
	if err != nil || store == nil {
		return nil, err
	}
	table, err := store.LoadTable(ctx, determinedTable.Name)
	if errors.Is(err, warehouse.ErrNoTable) || (err == nil && table.IsBeingArchived()) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	tableSchema, err := table.StoredSchema()
	if err != nil {
		return nil, err
	}
	return tableSchema.Flatten, nil
}
