package tablecheck

import (
	"cmp"
	"context"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// targetGroup holds the tables that a config writes in one warehouse.
type targetGroup struct {
	warehouseConfig warehouse.Config
	// collections maps each table to the collections that it receives.
	collections map[warehouse.TableName][]change.Namespace
	// hasCurrentTable is the set of the tables for which the config maintains a current-state table.
	hasCurrentTable map[warehouse.TableName]bool
}

func newTargetGroup(warehouseConfig warehouse.Config) targetGroup {
	return targetGroup{
		warehouseConfig: warehouseConfig,
		collections:     map[warehouse.TableName][]change.Namespace{},
		hasCurrentTable: map[warehouse.TableName]bool{},
	}
}

// checkCurrentTableName returns an error if the current-state table of tableName is enabled, and another program's
// table or view has its name.
func (g targetGroup) checkCurrentTableName(
	ctx context.Context, openedWarehouse *warehouse.Warehouse, tableName warehouse.TableName,
) error {
	if !g.hasCurrentTable[tableName] {
		return nil
	}
	return openedWarehouse.CheckCurrentTableName(ctx, tableName)
}

// groupTargets omits a table whose name is invalid, and returns the last such error.
func groupTargets(config pipelineconfig.Config, collections []change.Namespace) (groups []targetGroup, nameErr error) {
	for _, collection := range collections {
		for _, target := range config.FindTargets(collection) {
			tableName, err := warehouse.ParseTableName(cmp.Or(target.Table, collection.String()))
			if err != nil {
				nameErr = err
				continue
			}
			groupIndex := slices.IndexFunc(groups, func(group targetGroup) bool {
				return group.warehouseConfig.Equal(target.Warehouse)
			})
			if groupIndex < 0 {
				groupIndex = len(groups)
				groups = append(groups, newTargetGroup(target.Warehouse))
			}
			groups[groupIndex].collections[tableName] = append(groups[groupIndex].collections[tableName], collection)
			if target.HasCurrentTable {
				groups[groupIndex].hasCurrentTable[tableName] = true
			}
		}
	}
	return groups, nameErr
}
