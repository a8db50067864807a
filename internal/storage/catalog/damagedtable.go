package catalog

import (
	"context"
	"strings"

	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
)

// IsTableDamaged reports whether DropDamagedTable would drop a table.
func (c *Catalog) IsTableDamaged(ctx context.Context, identifier table.Identifier, directory string) (isDamaged bool) {
	backend, isSQL := c.backend.(sqlBackend)
	if !isSQL {
		return false
	}
	_ = c.client.RunRequest(ctx, func(ctx context.Context) error { // The caller has the error of loading the table.
		location, err := backend.readPointer(ctx, identifier, sqlcatalog.TableType, ErrNoTable)
		if err == nil && strings.HasPrefix(location, directory+"/") {
			isDamaged, err = backend.isMetadataDamaged(ctx, location)
		}
		return err
	})
	return isDamaged
}
