package tablecheck

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// maxParallelLoads is the number of tables that are loaded concurrently, to overlap the latency of a remote catalog.
const maxParallelLoads = 16

// NewIncompleteFinder returns a function that finds the collections which need a new snapshot, because their table is
// missing or has lost rows. It returns nil if the config does not determine the tables.
func NewIncompleteFinder(
	config pipelineconfig.Config,
) func(context.Context, []change.Namespace) ([]change.Namespace, error) {
	if !config.HasStaticTables() {
		return nil
	}
	return func(
		ctx context.Context, collections []change.Namespace,
	) (incompleteCollections []change.Namespace, err error) {
		groups, _ := groupTargets(config, collections) // kyma_extent reports an invalid name.
		for _, group := range groups {
			groupCollections, err := group.findIncomplete(ctx)
			if err != nil {
				return nil, fatal.PrefixCause("kyma_extent", err)
			}
			incompleteCollections = append(incompleteCollections, groupCollections...)
		}
		return incompleteCollections, nil
	}
}

func (g targetGroup) findIncomplete(ctx context.Context) ([]change.Namespace, error) {
	openedWarehouse, err := g.warehouseConfig.Create(ctx)
	if err != nil {
		return nil, err
	}
	defer openedWarehouse.Close()
	collectionsByTable := make([][]change.Namespace, len(g.collections))
	var loadGroup errgroup.Group
	loadGroup.SetLimit(maxParallelLoads)
	for i, tableName := range slices.Collect(maps.Keys(g.collections)) {
		loadGroup.Go(func() (err error) {
			if err := g.checkCurrentTableName(ctx, openedWarehouse, tableName); err != nil {
				return err
			}
			collectionsByTable[i], err = findIncompleteInTable(ctx, openedWarehouse, tableName,
				g.collections[tableName])
			return err
		})
	}
	err = loadGroup.Wait()
	return slices.Concat(collectionsByTable...), err
}

// findIncompleteInTable returns the elements of collections that need a new snapshot into one table. That includes a
// collection with no rows in a shared table, because another collection may have recreated the table after it was
// dropped.
func findIncompleteInTable(
	ctx context.Context, openedWarehouse *warehouse.Warehouse, tableName warehouse.TableName,
	collections []change.Namespace,
) ([]change.Namespace, error) {
	table, err := openedWarehouse.ResumeReset(ctx, tableName)
	if errors.Is(err, warehouse.ErrNoTable) {
		return collections, nil
	}
	if err != nil {
		return nil, err
	}
	if err := table.CheckWritable(); err != nil {
		return nil, err
	}
	schema, err := table.StoredSchema()
	if err != nil {
		return nil, err
	}
	rowLoss, err := table.GetRowLoss()
	if errors.Is(err, fs.ErrNotExist) { // CheckTable distinguishes a concurrent purge from a deleted manifest.
		rowLoss, err = writer.CheckTable(ctx, openedWarehouse, tableName)
	}
	sourceNamespaces := schema.ListSourceNamespaces()
	return slices.DeleteFunc(slices.Clone(collections), func(collection change.Namespace) bool {
		namespace := collection.String()
		// The reset has requested the awaited snapshots, and one that is in progress must resume.
		return slices.Contains(sourceNamespaces, namespace) && !slices.Contains(rowLoss.Namespaces, namespace)
	}), err
}
