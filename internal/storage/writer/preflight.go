package writer

import (
	"context"
	"errors"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CheckCommit is CheckTable with every other step of a commit that does not depend on its rows. configs are those with
// which rows reach the table, and depth applies to its files. It leaves no file.
func CheckCommit(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, configs []flatten.Config,
	depth warehouse.CheckDepth,
) (warehouse.RowLoss, error) {
	if err := store.CheckHistoryFiles(ctx, name, depth); fatal.HasReason(err, fatal.TableFilesMissing) {
		return warehouse.RowLoss{}, err // CheckTable reports any other error.
	}
	rowLoss, err := CheckTable(ctx, store, name)
	if err != nil {
		return rowLoss, err
	}
	table, err := store.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) || (err == nil && table.IsBeingArchived()) {
		return warehouse.RowLoss{}, applyFlattenConfigs(name, schema.NewAfterReset(nil), configs)
	} else if err != nil {
		return rowLoss, err
	}
	tableSchema, err := table.StoredSchema()
	if err != nil {
		return rowLoss, err
	}
	_, purgeStateErr := maintenance.ReadPurgeState(table)
	flattenErr := applyFlattenConfigs(name, tableSchema, configs)
	return rowLoss, errors.Join(flattenErr, purgeStateErr, table.CheckWriteAccess())
}

func applyFlattenConfigs(name warehouse.TableName, tableSchema *schema.Schema, configs []flatten.Config) error {
	for _, config := range configs {
		if err := applyFlattenConfig(name, tableSchema, config); err != nil {
			return err
		}
	}
	return nil
}
