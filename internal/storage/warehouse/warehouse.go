// Package warehouse reads and commits the Iceberg tables that contain extents. It combines a catalog, an object store
// and a key-value store, and implements appends, rewrites, fences and the detection of row loss.
package warehouse

import (
	"context"
	"sync"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var (
	// ErrConflict means that another writer committed first.
	ErrConflict = catalog.ErrConflict
	// ErrNoTable is returned for a table that is not in the catalog.
	ErrNoTable = catalog.ErrNoTable
)

// Warehouse is an open warehouse. Several processes may open the same warehouse concurrently.
type Warehouse struct {
	// root is the location that contains the directories of the tables.
	root    string
	client  *objectstore.Client
	catalog *catalog.Catalog
	// pendingHintChecks is the set of hintCheck keys that the next CheckVersionHints checks.
	pendingHintChecks sync.Map
	// copiedDirectories caches the result of hasCopyInRoot for each table location.
	copiedDirectories sync.Map
}

// Create opens the warehouse in a local directory for writing, and creates it if necessary.
func Create(directory string) (*Warehouse, error) {
	return Config{Location: directory}.Create(context.Background())
}

// Open opens the warehouse in a local directory for reading.
func Open(directory string) (*Warehouse, error) {
	return Config{Location: directory}.Open(context.Background())
}

// Create opens the warehouse for writing, and creates it if necessary.
func (c Config) Create(ctx context.Context) (*Warehouse, error) { return c.openWarehouse(ctx, true) }

// Open opens an existing warehouse for reading.
func (c Config) Open(ctx context.Context) (*Warehouse, error) { return c.openWarehouse(ctx, false) }

// OpenExisting opens a warehouse, for writing unless isReadOnly is true. It does not create a mistyped location.
func (c Config) OpenExisting(ctx context.Context, isReadOnly bool) (*Warehouse, error) {
	store, err := c.Open(ctx)
	if err != nil || isReadOnly {
		return store, err
	}
	_ = store.Close() // It has written nothing.
	return c.Create(ctx)
}

func (c Config) openWarehouse(ctx context.Context, createIfMissing bool) (*Warehouse, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	root, _ := c.resolveRoot()
	redactor := objectstore.NewRedactor(c.Properties, c.Catalog)
	wrapError := func(err error) error {
		err = objectstore.ClassifyStartupError(err)
		return redactor.RedactError(fatal.PrefixCause("cannot open the warehouse "+c.Location, err))
	}
	client, err := objectstore.NewClient(ctx, c.Location, c.Properties, redactor)
	if err != nil {
		return nil, wrapError(err)
	}
	if !c.IsLocal() {
		objectstore.RemoveStaleDownloads()
	}
	tableCatalog, err := catalog.Open(ctx, client, catalog.Options{
		Address: c.Catalog, Root: root, Directory: c.Location,
		CreateIfMissing: createIfMissing, AllowsMovedTables: c.AllowsMovedTables,
	})
	if err != nil {
		return nil, wrapError(err)
	}
	openedWarehouse := &Warehouse{root: root, client: client, catalog: tableCatalog}
	if createIfMissing && !c.AllowsMovedTables {
		if err := openedWarehouse.checkCatalogImported(ctx); err != nil {
			_ = openedWarehouse.Close()
			return nil, wrapError(err)
		}
	}
	return openedWarehouse, nil
}

// IsLocal reports whether the tables are in a local directory.
func (w *Warehouse) IsLocal() bool { return objectstore.IsLocal(w.root) }

// Root returns the location that contains the directories of the tables, except those that a REST catalog assigns.
func (w *Warehouse) Root() string { return w.root }

// Catalog returns the catalog, for an operation that does not depend on the content of a table.
func (w *Warehouse) Catalog() *catalog.Catalog { return w.catalog }

// NewStore returns the store that contains location, with the credentials of the config.
func (w *Warehouse) NewStore(location string) objectstore.Store {
	return w.client.NewBucket(location).SelectStore(location)
}

// StateStore returns the key-value store for the state of pipelines.
func (w *Warehouse) StateStore() kvstore.Store { return w.catalog.StateStore() }

// VacuumState removes overwritten state values, which may contain the keys of purged documents, from the database
// files.
func (w *Warehouse) VacuumState(ctx context.Context) error { return w.catalog.VacuumState(ctx) }

// CheckWriteAccess writes a small file in the root of the warehouse, and removes it.
func (w *Warehouse) CheckWriteAccess(ctx context.Context) error {
	location := w.root + "/kyma-trial-" + uuid.New().String()
	store := w.NewStore(location)
	if err := store.WriteFile(ctx, location, []byte("This file can be deleted.\n")); err != nil {
		return err
	}
	return store.Remove(ctx, location)
}

// Close releases the connections of the catalog.
func (w *Warehouse) Close() error { return w.catalog.Close() }
