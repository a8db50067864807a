package tablecheck

import (
	"context"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// listFlattenConfigs returns the flatten configs with which the changes of collections reach tableName. collections is
// nil if they are unknown.
func (c tableChecker) listFlattenConfigs(
	ctx context.Context, tableName warehouse.TableName, collections []change.Namespace,
) []flatten.Config {
	configs := c.config.ListFlattenConfigs(tableName, collections)
	if collections == nil && len(configs) > 1 { // Which of them applies to the table is unknown.
		return nil
	}
	switch c.config.FindRowFlattener() {
	case "kyma_flatten":
		collection := change.Namespace{Database: "a", Collection: "a"}
		if len(collections) > 0 {
			collection = collections[0]
		}
		tables := c.config.FindDeterminedTables(collection)
		if len(tables) == 1 && (collections == nil || tables[0].Name == tableName) {
			return configs // The only table of each collection provides the unset fields.
		}
		for i, config := range configs {
			settings, _ := c.tableReader.ResolveRowSettings(ctx, config, tables) // checkTable reports the error.
			configs[i] = config.FixRowFields(settings)
		}
	case "schema_evolve":
		return []flatten.Config{flatten.Config{}.FixRowFields(flatten.Defaults)}
	}
	return configs
}
