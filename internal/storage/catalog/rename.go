package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
)

const renameEntryStatement = `UPDATE iceberg_tables SET table_namespace = $5, table_name = $6 WHERE ` + entryPredicate +
	` AND NOT EXISTS (SELECT 1 FROM iceberg_tables
		WHERE catalog_name = $1 AND table_namespace = $5 AND table_name = $6)`

// RenameTable changes the name of a table, and no file. It returns ErrNoTable if source does not exist, even if an
// earlier call has renamed it, ErrTableExists if another table is named target, and errors.ErrUnsupported if the
// catalog cannot rename.
//
// Glue copies the entry and then deletes the source. If that is interrupted, the next call finishes it.
func (c *Catalog) RenameTable(ctx context.Context, source, target table.Identifier) error {
	source = c.normalizeIdentifier(source)
	target = c.normalizeIdentifier(target)
	return c.client.RunRequest(ctx, func(ctx context.Context) error {
		if err := c.ensureNamespace(ctx, target[:1]); err != nil {
			return err
		}
		return c.backend.renameTable(ctx, source, target)
	})
}

func (b sqlBackend) renameTable(ctx context.Context, source, target table.Identifier) error {
	result, err := b.db.ExecContext(ctx, renameEntryStatement,
		Name, source[0], source[1], sqlcatalog.TableType, target[0], target[1])
	if err != nil {
		return err
	}
	if rowCount, err := result.RowsAffected(); err != nil || rowCount > 0 {
		return err
	}
	if _, err := b.readPointer(ctx, source, sqlcatalog.TableType, ErrNoTable); err != nil {
		return err
	}
	return ErrTableExists
}

func (b *serviceBackend) renameTable(ctx context.Context, source, target table.Identifier) error {
	if _, isREST := b.icebergCatalog.(*rest.Catalog); !isREST {
		return b.renameGlueTable(ctx, source, target)
	}
	_, err := b.icebergCatalog.RenameTable(ctx, source, target)
	isUnsupported := errors.Is(err, rest.ErrEndpointNotSupported)
	if errors.Is(err, ErrNoTable) { // A catalog without the endpoint also responds with 404.
		_, loadErr := b.icebergCatalog.LoadTable(ctx, source)
		if loadErr != nil {
			return loadErr
		}
		isUnsupported = true
	}
	if isUnsupported {
		return fmt.Errorf("the catalog cannot rename table %s: %w", strings.Join(source, "."), errors.ErrUnsupported)
	}
	return err
}

func (b *serviceBackend) renameGlueTable(ctx context.Context, source, target table.Identifier) error {
	sourceTable, err := b.icebergCatalog.LoadTable(ctx, source)
	isRenaming := errors.Is(err, table.ErrCommitFailed) // iceberg-go marks the source after it has copied the entry.
	if err != nil && !isRenaming {
		return err
	}
	targetTable, err := b.icebergCatalog.LoadTable(ctx, target)
	switch {
	case errors.Is(err, ErrNoTable):
	case err != nil:
		return err
	case isRenaming:
		return b.dropTable(ctx, source)
	case sourceTable.Metadata().TableUUID() != targetTable.Metadata().TableUUID():
		return ErrTableExists
	default: // The copy is stale if the source has had a commit since the interruption.
		if err := b.dropTable(ctx, target); err != nil {
			return err
		}
	}
	_, err = b.icebergCatalog.RenameTable(ctx, source, target)
	return err
}
