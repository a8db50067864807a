package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

const upsertPointerStatement = `INSERT INTO iceberg_tables
	(catalog_name, table_namespace, table_name, iceberg_type, metadata_location) VALUES ($1, $2, $3, $4, $5)
	ON CONFLICT (catalog_name, table_namespace, table_name)
	DO UPDATE SET metadata_location = excluded.metadata_location, previous_metadata_location = NULL,
		iceberg_type = excluded.iceberg_type`

// tableRegistrar is implemented by iceberg-go's REST and Glue clients.
type tableRegistrar interface {
	RegisterTable(ctx context.Context, identifier table.Identifier, metadataLocation string) (*table.Table, error)
}

// RegisterTable points identifier to the existing file metadataLocation, and creates the namespace if necessary. It
// returns the location that the catalog has stored, which differs only if a REST catalog cannot register tables. See
// recreateTable.
//
// An existing entry is replaced unconditionally. In a SQL catalog that is atomic. A REST or Glue catalog drops the
// entry first, so the table is absent after a failure until the call is repeated.
func (c *Catalog) RegisterTable(
	ctx context.Context, identifier table.Identifier, metadataLocation string,
) (storedLocation string, err error) {
	identifier = c.normalizeIdentifier(identifier)
	storedLocation = metadataLocation
	err = c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		if err := c.ensureNamespace(ctx, identifier[:1]); err != nil {
			return err
		}
		registrar, isService := c.icebergCatalog.(tableRegistrar)
		if !isService {
			_, err := c.db.ExecContext(ctx, upsertPointerStatement,
				Name, identifier[0], identifier[1], sqlcatalog.TableType, metadataLocation)
			return err
		}
		if err := c.backend.dropTable(ctx, identifier); err != nil {
			return err
		}
		_, err = registrar.RegisterTable(ctx, identifier, metadataLocation)
		// The namespace exists, so a 404 response means that the catalog lacks the endpoint.
		lacksEndpoint := errors.Is(err, rest.ErrEndpointNotSupported) || errors.Is(err, ErrNoNamespace)
		if c.kind == REST && lacksEndpoint {
			storedLocation, err = c.recreateTable(ctx, identifier, metadataLocation)
		}
		return err
	})
	if err != nil {
		return "", fatal.PrefixCause("cannot register table "+strings.Join(identifier, "."), err)
	}
	return storedLocation, nil
}
