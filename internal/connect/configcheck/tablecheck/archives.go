package tablecheck

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CheckArchives returns the errors of the damaged archived histories of the tables that config writes for collections.
// If those do not determine the tables, it checks every archived history.
func CheckArchives(ctx context.Context, config pipelineconfig.Config, collections []change.Namespace) error {
	isDetermined := areTablesDetermined(config, collections)
	if len(collections) == 0 { // Any namespace resolves to the constant tables.
		collections = []change.Namespace{{Database: "a", Collection: "a"}}
	}
	groups, _ := groupTargets(config, collections) // CheckForCollections reports an invalid name.
	warehouseConfigs, _ := config.ListDistinctWarehouses()
	var errs []error
	for _, warehouseConfig := range warehouseConfigs {
		errs = append(errs, withExistingWarehouse(ctx, warehouseConfig, func(store *warehouse.Warehouse) error {
			if !isDetermined {
				return checkAllArchives(ctx, store)
			}
			var names []warehouse.TableName
			for _, group := range groups {
				if group.warehouseConfig.Equal(warehouseConfig) {
					names = slices.AppendSeq(names, maps.Keys(group.collections))
				}
			}
			return joinDamageErrors(store.FindDamagedArchives(ctx, names, warehouse.CheckLargeContent))
		}))
	}
	return errors.Join(errs...)
}

func checkAllArchives(ctx context.Context, store *warehouse.Warehouse) error {
	names, err := store.ListTableNames(ctx)
	if err != nil && !objectstore.IsDenied(err) {
		return err
	}
	names = slices.DeleteFunc(names, func(name warehouse.TableName) bool { return !name.HasArchiveSuffix() })
	return joinDamageErrors(store.FindDamagedTables(ctx, names, warehouse.CheckLargeContent))
}

func joinDamageErrors(tables []warehouse.DamagedTable, checkErr error) error {
	var errs []error
	for _, table := range tables {
		errs = append(errs, table.Err)
	}
	return errors.Join(append(errs, checkErr)...)
}
