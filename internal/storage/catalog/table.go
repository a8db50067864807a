package catalog

import (
	"context"
	"errors"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// Table is the state of a table at the time when it was loaded from the catalog.
type Table struct {
	metadataLocation string
	metadata         table.Metadata
	bucket           *objectstore.Bucket
	sendCommit       commitFunc

	catalog    *Catalog
	identifier table.Identifier
}

// commitFunc applies updates if requirements hold. It returns the new metadata and its location.
type commitFunc func(context.Context, []table.Requirement, []table.Update) (table.Metadata, string, error)

// LoadTable returns the latest state of a table, or ErrNoTable. It returns a fatal.Error if the catalog references a
// metadata file that does not exist. It first loads the table a second time, because a concurrent purge deletes
// superseded metadata files.
func (c *Catalog) LoadTable(ctx context.Context, identifier table.Identifier) (*Table, error) {
	identifier = c.normalizeIdentifier(identifier)
	for lastMissingLocation := ""; ; {
		var loadedTable *Table
		err := c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
			if loadedTable, err = c.backend.loadTable(ctx, identifier); err == nil {
				loadedTable.metadata, err = omitRetryProperties(loadedTable.metadata)
			}
			return err
		})
		if err == nil {
			loadedTable.catalog = c
			loadedTable.identifier = identifier
			return loadedTable, nil
		}
		missingLocation := GetMissingLocation(err)
		if missingLocation == "" {
			return nil, c.ClassifyLoadError(ctx, identifier, err)
		}
		if missingLocation == lastMissingLocation {
			return nil, c.NewMissingFileError(identifier, missingLocation)
		}
		lastMissingLocation = missingLocation
	}
}

// CreateTable creates an empty table, and its namespace if necessary. It returns ErrTableExists if the table exists.
func (c *Catalog) CreateTable(
	ctx context.Context, identifier table.Identifier, definition TableDefinition,
) (*Table, error) {
	identifier = c.normalizeIdentifier(identifier)
	err := c.client.RunRequest(ctx, func(ctx context.Context) error { return c.ensureNamespace(ctx, identifier[:1]) })
	if err != nil {
		return nil, err
	}
	createTable := c.sendCreateTable
	if c.kind == REST {
		createTable = c.createRESTTable
	}
	newTable, err := createTable(ctx, identifier, definition)
	if err != nil && !errors.Is(err, ErrTableExists) {
		c.knownNamespaces.Delete(identifier[0]) // The namespace may have been dropped.
	}
	return newTable, err
}

func (c *Catalog) sendCreateTable(
	ctx context.Context, identifier table.Identifier, definition TableDefinition,
) (newTable *Table, err error) {
	err = c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		newTable, err = c.backend.createTable(ctx, identifier, definition)
		return err
	})
	if err != nil {
		return nil, err
	}
	newTable.catalog = c
	newTable.identifier = identifier
	return newTable, nil
}

// omitRetryProperties hides another engine's commit.retry properties from iceberg-go's transactions, which apply their
// timeout to the first attempt and fail on a value that they consider invalid. The stored table keeps them.
func omitRetryProperties(metadata table.Metadata) (table.Metadata, error) {
	var keys []string
	for key := range metadata.Properties() {
		if strings.HasPrefix(key, "commit.retry.") {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return metadata, nil
	}
	return table.UpdateTableMetadata(metadata, []table.Update{table.NewRemovePropertiesUpdate(keys)}, "")
}

// Metadata returns the Iceberg metadata of the table.
func (t *Table) Metadata() table.Metadata { return t.metadata }

// MetadataLocation returns the location of the metadata file of this state.
func (t *Table) MetadataLocation() string { return t.metadataLocation }

// Store returns the store that contains the files of the table.
func (t *Table) Store() objectstore.Store { return t.bucket.SelectStore(t.metadataLocation) }

// NewIcebergTable returns an iceberg-go table whose transactions write to Store and commit to the catalog.
func (t *Table) NewIcebergTable() *table.Table {
	return table.New(t.identifier, t.metadata, t.metadataLocation, newIOLoader(t.Store()), tableCommitter{table: t})
}

func newIOLoader(store objectstore.Store) table.FSysF {
	return func(context.Context) (iceio.IO, error) { return store, nil }
}
