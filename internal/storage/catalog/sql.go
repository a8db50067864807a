package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"uuid"

	"github.com/apache/iceberg-go"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/sqlbatch"
)

// Both statements that write are idempotent: a repeated execution also reports one affected row.
const (
	entryPredicate = `catalog_name = $1 AND table_namespace = $2 AND table_name = $3
		AND coalesce(iceberg_type, 'TABLE') = $4`
	selectPointerStatement = `SELECT metadata_location FROM iceberg_tables WHERE ` + entryPredicate
	updatePointerStatement = `UPDATE iceberg_tables SET metadata_location = $5, previous_metadata_location = $6
		WHERE ` + entryPredicate + ` AND metadata_location IN ($5, $6)`
	insertPointerStatement = `INSERT INTO iceberg_tables
		(catalog_name, table_namespace, table_name, iceberg_type, metadata_location, previous_metadata_location)
		VALUES ($1, $2, $3, $4, $5, nullif($6, '')) ON CONFLICT (catalog_name, table_namespace, table_name)
		DO UPDATE SET metadata_location = excluded.metadata_location
		WHERE iceberg_tables.metadata_location = excluded.metadata_location`
)

// sqlBackend reads and writes the rows of iceberg_tables, each of which points to a metadata file.
//
// iceberg-go's SQL catalog creates that table and lists it, but is not used for commits. It deletes the metadata of a
// new table if the outcome of the insert is unknown, rereads the metadata for each commit, percent-encodes locations,
// and cannot replace a view.
type sqlBackend struct {
	db     *sqlbatch.DB
	bucket *objectstore.Bucket
	cache  *metadataCache
}

func (c *Catalog) connectSQL(ctx context.Context, options Options, bucket *objectstore.Bucket) (err error) {
	dialect := sqlcatalog.SQLite
	if c.kind == Postgres {
		dialect = sqlcatalog.Postgres
		c.db, err = openPostgres(ctx, options.Address, options.CreateIfMissing)
	} else {
		c.db, err = openUnmovedSQLite(ctx, options)
	}
	if err == nil && !options.AllowsMovedTables {
		err = checkNotMoved(ctx, c.db, options.Root)
	}
	if err != nil {
		return err
	}
	icebergCatalog, err := sqlcatalog.NewCatalog(ctx, Name, c.db, dialect,
		iceberg.Properties{"init_catalog_tables": "false"}, sqlcatalog.WithIORegistry(objectstore.NewIORegistry()))
	if err != nil {
		return err
	}
	c.icebergCatalog = icebergCatalog
	c.backend = sqlBackend{db: sqlbatch.New(c.db), bucket: bucket, cache: &metadataCache{}}
	c.stateStore = kvstore.NewSQLStore(c.client, c.db)
	return nil
}

// createCatalogTables is idempotent.
func createCatalogTables(ctx context.Context, db *sql.DB, dialect sqlcatalog.SupportedDialect) error {
	icebergCatalog, err := sqlcatalog.NewCatalog(ctx, Name, db, dialect, nil)
	if err != nil {
		return err
	}
	return icebergCatalog.Close()
}

// readPointer returns the metadata location of a table or a view, or notFoundErr.
func (b sqlBackend) readPointer(
	ctx context.Context, identifier table.Identifier, entryType string, notFoundErr error,
) (location string, err error) {
	err = b.db.QueryRowContext(ctx, selectPointerStatement, Name, identifier[0], identifier[1],
		entryType).Scan(&location)
	if errors.Is(err, sql.ErrNoRows) {
		err = notFoundErr
	}
	return location, err
}

// pointerSwap is a compare-and-swap of the metadata location of a table or a view.
type pointerSwap struct {
	identifier table.Identifier
	entryType  string
	// directory is the location of the table or the view.
	directory string
	// previousLocation is the expected metadata location, or "" for a new entry.
	previousLocation string
	metadataJSON     []byte
}

// swapPointer writes a new metadata file and points the entry to it. It returns the location of that file, or
// ErrConflict if the entry does not point to previousLocation.
func (b sqlBackend) swapPointer(ctx context.Context, swap pointerSwap) (string, error) {
	version := 0
	statement := insertPointerStatement
	if swap.previousLocation != "" {
		version = ParseMetadataVersion(swap.previousLocation) + 1
		statement = updatePointerStatement
	}
	location := fmt.Sprintf("%s/metadata/%05d-%s.metadata.json", swap.directory, version, uuid.New())
	store := b.bucket.SelectStore(location)
	if err := store.WriteFile(ctx, location, swap.metadataJSON); err != nil {
		return "", err
	}
	result, err := b.db.ExecContext(ctx, statement,
		Name, swap.identifier[0], swap.identifier[1], swap.entryType, location, swap.previousLocation)
	if err != nil {
		return "", err
	}
	rowCount, err := result.RowsAffected()
	if err == nil && rowCount == 0 {
		_ = store.Remove(ctx, location)
		return "", ErrConflict
	}
	return location, err
}

// ParseMetadataVersion returns the number at the start of the name of a metadata file, or 0.
func ParseMetadataVersion(location string) int {
	digits, _, _ := strings.Cut(path.Base(location), "-")
	version, _ := strconv.Atoi(digits)
	return version
}

// createTable commits an empty table. If the first data commit created the table, a crash before its swap would leave
// a metadata file with a snapshot, which orphan file removal would attribute to another table.
func (b sqlBackend) createTable(
	ctx context.Context, identifier table.Identifier, definition TableDefinition,
) (*Table, error) {
	metadata, err := table.NewMetadata(
		definition.Schema, nil, table.UnsortedSortOrder, definition.Location, definition.Properties)
	if err != nil {
		return nil, err
	}
	metadataJSON, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	location, err := b.swapPointer(ctx, pointerSwap{
		identifier: identifier, entryType: sqlcatalog.TableType, directory: definition.Location,
		metadataJSON: metadataJSON,
	})
	if errors.Is(err, ErrConflict) {
		return nil, ErrTableExists
	}
	if err != nil {
		return nil, err
	}
	return b.newTable(identifier, b.cache.addFile(location, metadataJSON, metadata)), nil
}

func (b sqlBackend) newTable(identifier table.Identifier, file *metadataFile) *Table {
	chain := &sqlCommitChain{backend: b, identifier: identifier, file: file}
	return &Table{
		metadataLocation: file.location, metadata: file.metadata, bucket: b.bucket, sendCommit: chain.commitUpdates,
	}
}

func (b sqlBackend) loadTable(ctx context.Context, identifier table.Identifier) (*Table, error) {
	location, err := b.readPointer(ctx, identifier, sqlcatalog.TableType, ErrNoTable)
	if err != nil {
		return nil, err
	}
	file, err := b.cache.readFile(ctx, b.bucket.SelectStore(location), identifier, location)
	if err != nil {
		return nil, err
	}
	return b.newTable(identifier, file), nil
}

// sqlCommitChain caches the metadata of a table between consecutive commits.
type sqlCommitChain struct {
	backend    sqlBackend
	identifier table.Identifier

	mu   sync.Mutex
	file *metadataFile
}

func (c *sqlCommitChain) commitUpdates(
	ctx context.Context, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, requirement := range requirements {
		if err := requirement.Validate(c.file.metadata); err != nil {
			return nil, "", fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	metadata, err := table.UpdateTableMetadata(c.file.metadata, updates, c.file.location)
	if err != nil {
		return nil, "", err
	}
	metadata, metadataJSON, err := unescapeManifestLocations(ctx, metadata, updates)
	if err != nil {
		return nil, "", err
	}
	location, err := c.backend.swapPointer(ctx, pointerSwap{
		identifier: c.identifier, entryType: sqlcatalog.TableType, directory: metadata.Location(),
		previousLocation: c.file.location, metadataJSON: metadataJSON,
	})
	if err != nil {
		return nil, "", err
	}
	c.file = c.backend.cache.addFile(location, metadataJSON, metadata)
	return metadata, location, nil
}

func (b sqlBackend) loadView(ctx context.Context, identifier table.Identifier) (*view.View, error) {
	location, err := b.readPointer(ctx, identifier, sqlcatalog.ViewType, ErrNoView)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(location, "/") { // Spark stores a local path without a scheme if its warehouse has none.
		location = "file://" + location
	}
	metadata, err := readViewMetadata(ctx, b.bucket.SelectStore(location), location)
	if err != nil {
		return nil, err
	}
	return view.New(identifier, metadata, location), nil
}
