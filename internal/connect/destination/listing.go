package destination

import (
	"context"
	"errors"
	"slices"

	icebergtable "github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// tableListing holds the tables of a pipeline's warehouses, which other pipelines and programs may share.
type tableListing struct {
	// tablesByNamespace maps each collection to the tables that contain a row of it, or await its snapshot.
	tablesByNamespace map[change.Namespace][]Table
	failures          []loadFailure
}

// loadFailure is the permanent error of one table, whose collections are therefore unknown.
type loadFailure struct {
	warehouse warehouse.Config
	name      warehouse.TableName
	err       error
	// isCorrupt is false if access is denied, or if the table belongs to another program or warehouse.
	isCorrupt bool
}

func (r *Reader) listTables(ctx context.Context) (*tableListing, error) {
	if r.listing != nil {
		return r.listing, nil
	}
	listing := &tableListing{tablesByNamespace: map[change.Namespace][]Table{}}
	for i, config := range r.pipeline.OutputWarehouses {
		if slices.ContainsFunc(r.pipeline.OutputWarehouses[:i], config.Equal) {
			continue
		}
		store, err := r.openWarehouse(ctx, config)
		if err == nil && store != nil {
			err = listing.addTables(ctx, config, store)
		}
		if err != nil {
			return nil, err
		}
	}
	r.listing = listing
	return listing, nil
}

func (l *tableListing) addTables(ctx context.Context, config warehouse.Config, store *warehouse.Warehouse) error {
	names, err := store.ListTableNames(ctx)
	if err != nil {
		return err
	}
	for _, name := range store.AppendResetTables(ctx, names) {
		isCorrupt, err := l.addTable(ctx, store, name)
		if fatal.IsFatal(err) {
			l.failures = append(l.failures, loadFailure{warehouse: config, name: name, err: err, isCorrupt: isCorrupt})
		} else if err != nil && !errors.Is(err, warehouse.ErrNoTable) {
			return err
		}
	}
	return nil
}

func (l *tableListing) addTable(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName,
) (isCorrupt bool, err error) {
	table, err := loadHistory(ctx, store, name)
	if err != nil {
		return fatal.HasReason(err, fatal.TableFilesMissing) || errors.Is(err, icebergtable.ErrInvalidMetadata), err
	}
	schema, err := table.StoredSchema()
	if err != nil {
		return true, err
	}
	origin, isArchived := table.GetArchiveOrigin()
	for _, namespace := range schema.ListSourceNamespaces() {
		parsedNamespace := change.ParseNamespace(namespace)
		namespaceTable := Table{
			warehouse: store, table: table, namespace: namespace, isArchived: isArchived && origin != name,
		}
		l.tablesByNamespace[parsedNamespace] = append(l.tablesByNamespace[parsedNamespace], namespaceTable)
	}
	return false, nil
}

// checkFailures returns the error of a table in destinations, whose names may be sanitized as in a topic's name.
// If destinations is empty, every table is a possible destination, and it returns the error of a corrupt one.
func (l *tableListing) checkFailures(destinations []streamstate.Destination) error {
	for _, failure := range l.failures {
		isDestination := slices.ContainsFunc(destinations, failure.matchesDestination)
		if isDestination || (len(destinations) == 0 && failure.isCorrupt) {
			return failure.err
		}
	}
	return nil
}

func (f loadFailure) matchesDestination(destination streamstate.Destination) bool {
	name, err := warehouse.ParseTableName(destination.Table)
	return err == nil && destination.Warehouse.Equal(f.warehouse) &&
		debezium.SanitizeName(name.String()) == debezium.SanitizeName(f.name.String())
}
