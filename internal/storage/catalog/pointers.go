package catalog

import (
	"context"
	"errors"

	gluecatalog "github.com/apache/iceberg-go/catalog/glue"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// pointerReader returns the metadata location of a table, or ErrNoTable.
type pointerReader func(ctx context.Context, identifier table.Identifier) (string, error)

// StoresPointersInSQL reports whether ReadMetadataLocations reads database rows, which is much faster than LoadTable.
func (c *Catalog) StoresPointersInSQL() bool {
	_, isSQL := c.backend.(sqlBackend)
	return isSQL
}

// ReadMetadataLocations returns the metadata location of each of identifiers, or "" for one that does not exist. The
// files need not exist, unless a REST catalog reads them.
func (c *Catalog) ReadMetadataLocations(ctx context.Context, identifiers []table.Identifier) ([]string, error) {
	readPointer, err := c.newPointerReader(ctx)
	if err != nil {
		return nil, err
	}
	locations := make([]string, len(identifiers))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, identifier := range identifiers {
		readers.Go(func() error {
			return c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
				locations[i], err = readPointer(ctx, c.normalizeIdentifier(identifier))
				return ignoreNoTable(err)
			})
		})
	}
	return locations, readers.Wait()
}

func (c *Catalog) newPointerReader(ctx context.Context) (pointerReader, error) {
	if c.kind == Glue {
		return newGluePointerReader(ctx, c.client.Properties())
	}
	return func(ctx context.Context, identifier table.Identifier) (string, error) {
		if backend, isSQL := c.backend.(sqlBackend); isSQL {
			return backend.readPointer(ctx, identifier, sqlcatalog.TableType, ErrNoTable)
		}
		icebergTable, err := c.icebergCatalog.LoadTable(ctx, identifier)
		if err != nil {
			return "", err
		}
		return icebergTable.MetadataLocation(), nil
	}, nil
}

// newGluePointerReader uses the AWS SDK, because iceberg-go's client shows the location only after reading the file.
func newGluePointerReader(ctx context.Context, properties map[string]string) (pointerReader, error) {
	config, err := loadGlueConfig(ctx, properties)
	if err != nil {
		return nil, err
	}
	client := glue.NewFromConfig(config)
	var catalogID *string
	if id := properties[gluecatalog.CatalogIDKey]; id != "" {
		catalogID = &id
	}
	return func(ctx context.Context, identifier table.Identifier) (string, error) {
		output, err := client.GetTable(ctx,
			&glue.GetTableInput{CatalogId: catalogID, DatabaseName: &identifier[0], Name: &identifier[1]})
		if _, isAbsent := errors.AsType[*gluetypes.EntityNotFoundException](err); isAbsent {
			return "", ErrNoTable
		}
		if err != nil {
			return "", err
		}
		return output.Table.Parameters["metadata_location"], nil
	}, nil
}
