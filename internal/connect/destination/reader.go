// Package destination gives inputs and processors access to the warehouses that their pipeline writes to.
package destination

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// OpenFunc opens a warehouse. It may return nil if the warehouse does not exist.
type OpenFunc func(context.Context, warehouse.Config) (*warehouse.Warehouse, error)

// OpenOrCreate is the OpenFunc of a running pipeline, whose output may be creating the warehouse concurrently.
func OpenOrCreate(ctx context.Context, config warehouse.Config) (*warehouse.Warehouse, error) {
	return config.Create(ctx)
}

// OpenIfExists opens a warehouse for reading. It returns nil if the warehouse has not been created.
func OpenIfExists(ctx context.Context, config warehouse.Config) (*warehouse.Warehouse, error) {
	store, err := config.Open(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return store, err
}

// Reader finds a pipeline's tables. It opens each warehouse on first use, and is not safe for concurrent use.
type Reader struct {
	pipeline         *streamstate.Pipeline
	openFunc         OpenFunc
	openedWarehouses []openedWarehouse
	// listing caches listTables.
	listing *tableListing
}

type openedWarehouse struct {
	config warehouse.Config
	// warehouse is nil if it does not exist.
	warehouse *warehouse.Warehouse
}

// NewReader returns a Reader, which must be closed.
func NewReader(pipeline *streamstate.Pipeline, openFunc OpenFunc) *Reader {
	return &Reader{pipeline: pipeline, openFunc: openFunc}
}

// Close closes the warehouses, after which the tables cannot be read.
func (r *Reader) Close() {
	for _, entry := range r.openedWarehouses {
		if entry.warehouse != nil {
			_ = entry.warehouse.Close() // Nothing was written.
		}
	}
}

func (r *Reader) openWarehouse(ctx context.Context, config warehouse.Config) (*warehouse.Warehouse, error) {
	hasConfig := func(entry openedWarehouse) bool { return entry.config.Equal(config) }
	if i := slices.IndexFunc(r.openedWarehouses, hasConfig); i >= 0 {
		return r.openedWarehouses[i].warehouse, nil
	}
	store, err := r.openFunc(ctx, config)
	if err == nil {
		r.openedWarehouses = append(r.openedWarehouses, openedWarehouse{config: config, warehouse: store})
	}
	return store, err
}

// FindTables returns the existing tables of a collection. If the config does not route the collection by its name,
// they are all tables that have a row of it, except archived histories, and isKnown is false if there are none.
func (r *Reader) FindTables(ctx context.Context, namespace change.Namespace) (tables []Table, isKnown bool, err error) {
	destinations := r.findDestinations(namespace)
	if len(destinations) == 0 {
		listing, err := r.listTables(ctx)
		if err != nil {
			return nil, false, err
		}
		isArchived := func(table Table) bool { return table.isArchived }
		tables = slices.DeleteFunc(slices.Clone(listing.tablesByNamespace[namespace]), isArchived)
		return tables, len(tables) > 0, listing.checkFailures(nil)
	}
	for _, destination := range destinations {
		store, err := r.openWarehouse(ctx, destination.Warehouse)
		if err != nil {
			return nil, false, err
		}
		name, err := warehouse.ParseTableName(cmp.Or(destination.Table, namespace.String()))
		if store == nil || err != nil { // kyma_extent reports an invalid name.
			continue
		}
		table, err := loadHistory(ctx, store, name)
		if errors.Is(err, warehouse.ErrNoTable) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		tables = append(tables, Table{warehouse: store, table: table, namespace: namespace.String()})
	}
	return tables, true, nil
}

// findDestinations returns nil if the collection's name does not determine its tables.
func (r *Reader) findDestinations(namespace change.Namespace) []streamstate.Destination {
	if r.pipeline.FindDestinations == nil {
		return nil
	}
	return r.pipeline.FindDestinations(namespace)
}
