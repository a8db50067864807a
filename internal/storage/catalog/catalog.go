// Package catalog loads and commits the metadata of Iceberg tables and views in a SQLite, PostgreSQL, REST or Glue
// catalog. It does not depend on the content of a table.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// Name is the catalog name under which the tables are stored.
const Name = "kyma"

// stateFileName is the SQLite database for the state of a local warehouse that has a REST or Glue catalog.
const stateFileName = "state.db"

var (
	// ErrConflict means that another writer committed first. It is distinct from table.ErrCommitFailed, which makes
	// iceberg-go retry the commit.
	ErrConflict = errors.New("another writer committed first")
	// ErrNoTable is returned for a table that is not in the catalog.
	ErrNoTable = icebergcatalog.ErrNoSuchTable
	// ErrNotIceberg is returned for an entry of a Glue catalog that is a Hive table or a view.
	ErrNotIceberg = errors.New("the catalog's entry is not an Iceberg table")
	// ErrNoNamespace is returned for a namespace that is not in the catalog.
	ErrNoNamespace = icebergcatalog.ErrNoSuchNamespace
	// ErrTableExists is returned by CreateTable if another writer created the table first.
	ErrTableExists = icebergcatalog.ErrTableAlreadyExists
)

// Options are the parameters of Open.
type Options struct {
	// Address is the catalog field of the config. See ParseKind.
	Address string
	// Root is the location that contains the directories of the tables.
	Root string
	// Directory is the path of Root, if Root is local.
	Directory string
	// CreateIfMissing opens the catalog for writing, and initializes its database if necessary.
	CreateIfMissing bool
	// AllowsMovedTables opens a SQL catalog even if none of its tables is in Root.
	AllowsMovedTables bool
}

// Catalog is an open catalog. It is safe for concurrent use.
type Catalog struct {
	kind   Kind
	root   string
	client *objectstore.Client
	// icebergCatalog creates and lists namespaces, and lists tables. All other operations use backend.
	icebergCatalog icebergcatalog.Catalog
	backend        catalogBackend
	stateStore     kvstore.Store
	// db contains the catalog, the state, or both. It is nil if neither is in a SQL database.
	db *sql.DB
	// knownNamespaces is the set of namespace names that are known to exist.
	knownNamespaces sync.Map
	listings        listingCache

	probeMutex sync.Mutex
	// assignsLocations is nil until a REST catalog has been probed. See probeAssignedLocation.
	assignsLocations *bool
}

// catalogBackend is a sqlBackend or a serviceBackend.
type catalogBackend interface {
	// createTable returns ErrTableExists if another writer created the table first.
	createTable(ctx context.Context, identifier table.Identifier, definition TableDefinition) (*Table, error)
	loadTable(ctx context.Context, identifier table.Identifier) (*Table, error)
	loadView(ctx context.Context, identifier table.Identifier) (*view.View, error)
	// dropTable returns nil if the table does not exist.
	dropTable(ctx context.Context, identifier table.Identifier) error
	renameTable(ctx context.Context, source, target table.Identifier) error
	dropView(ctx context.Context, identifier table.Identifier) error
	dropDamagedTable(ctx context.Context, identifier table.Identifier, directory string) (isDropped bool, _ error)
}

// TableDefinition describes a new table.
type TableDefinition struct {
	Schema *iceberg.Schema
	// Location is the directory of the table, unless a REST catalog assigns one.
	Location string
	// PrefersLocation sends Location to a REST catalog that assigns locations, unless the catalog rejects it.
	PrefersLocation bool
	Properties      iceberg.Properties
}

// Open connects to a catalog, and to the state store that belongs to it.
func Open(ctx context.Context, client *objectstore.Client, options Options) (*Catalog, error) {
	kind, err := ParseKind(options.Address)
	if err != nil {
		return nil, err
	}
	catalog := &Catalog{kind: kind, root: options.Root, client: client}
	catalog.listings.byNamespace = map[string]cachedListing{}
	if err := client.RunRequest(ctx,
		func(ctx context.Context) error { return catalog.connectBackend(ctx, options) }); err != nil {
		_ = catalog.Close()
		return nil, err
	}
	return catalog, nil
}

func (c *Catalog) connectBackend(ctx context.Context, options Options) error {
	bucket := c.client.NewBucket(c.root)
	isLocal := objectstore.IsLocal(c.root)
	// The client may have no access to root itself, because a REST catalog can vend credentials for each table.
	if !isLocal && c.kind != REST {
		if err := bucket.CheckListAccess(ctx, c.root); err != nil {
			return err
		}
	}
	if c.kind == SQLite || c.kind == Postgres {
		return c.connectSQL(ctx, options, bucket)
	}
	err := c.connectService(ctx, options.Address, bucket)
	if err != nil {
		return err
	}
	if !isLocal {
		c.stateStore = kvstore.NewObjectStore(c.client, bucket, c.root)
		return nil
	}
	c.db, err = openSQLite(ctx, filepath.Join(options.Directory, stateFileName), options.CreateIfMissing)
	c.stateStore = kvstore.NewSQLStore(c.client, c.db)
	return err
}

// Kind returns the implementation of the catalog.
func (c *Catalog) Kind() Kind { return c.kind }

// StateStore returns the key-value store in the catalog's database, or in the warehouse if there is no such database.
func (c *Catalog) StateStore() kvstore.Store { return c.stateStore }

// VacuumState removes overwritten values of the state store from the files of the database. They may contain the keys
// of purged documents. An object store needs no vacuum.
func (c *Catalog) VacuumState(ctx context.Context) error {
	return c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		if c.kind == Postgres {
			_, err = c.db.ExecContext(ctx, "VACUUM FULL kyma_state")
		} else if c.db != nil {
			err = vacuumSQLite(ctx, c.db)
		}
		return err
	})
}

// ListNamespaces returns the top-level namespaces.
func (c *Catalog) ListNamespaces(ctx context.Context) (namespaces []table.Identifier, err error) {
	err = c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		namespaces, err = c.icebergCatalog.ListNamespaces(ctx, nil)
		return err
	})
	return namespaces, err
}

// ListTables returns the tables in namespace. On an error, it also returns those that it has already received.
func (c *Catalog) ListTables(ctx context.Context, namespace table.Identifier) (tables []table.Identifier, err error) {
	err = c.client.RunRequest(ctx, func(ctx context.Context) error {
		for identifier, err := range c.icebergCatalog.ListTables(ctx, namespace) {
			if err != nil {
				return err
			}
			tables = append(tables, identifier)
		}
		return nil
	})
	return tables, err
}

func (c *Catalog) ensureNamespace(ctx context.Context, namespace table.Identifier) error {
	if _, isKnown := c.knownNamespaces.Load(namespace[0]); isKnown {
		return nil
	}
	// Tables create their namespace concurrently, and not every catalog reports that as ErrNamespaceAlreadyExists.
	err := c.icebergCatalog.CreateNamespace(ctx, namespace, nil)
	if err != nil && !errors.Is(err, icebergcatalog.ErrNamespaceAlreadyExists) {
		if exists, _ := c.icebergCatalog.CheckNamespaceExists(ctx, namespace); !exists {
			return err
		}
	}
	c.knownNamespaces.Store(namespace[0], true)
	return nil
}

// normalizeIdentifier returns identifier as the catalog stores it. Glue converts names to lowercase.
func (c *Catalog) normalizeIdentifier(identifier table.Identifier) table.Identifier {
	if c.kind == Glue {
		return table.Identifier{strings.ToLower(identifier[0]), strings.ToLower(identifier[1])}
	}
	return identifier
}

// Close releases the connections.
func (c *Catalog) Close() (err error) {
	if c.icebergCatalog != nil {
		err = c.icebergCatalog.Close()
	}
	if c.db != nil {
		err = errors.Join(err, c.db.Close())
	}
	return err
}
