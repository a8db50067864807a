package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
)

const deleteEntryStatement = `DELETE FROM iceberg_tables WHERE ` + entryPredicate

// DropTable removes a table from the catalog, if it exists. It deletes no file, and reads none.
func (c *Catalog) DropTable(ctx context.Context, identifier table.Identifier) error {
	identifier = c.normalizeIdentifier(identifier)
	return c.client.RunRequest(ctx, func(ctx context.Context) error { return c.backend.dropTable(ctx, identifier) })
}

func (b sqlBackend) dropTable(ctx context.Context, identifier table.Identifier) error {
	_, err := b.db.ExecContext(ctx, deleteEntryStatement, Name, identifier[0], identifier[1], sqlcatalog.TableType)
	return err
}

func (b *serviceBackend) dropTable(ctx context.Context, identifier table.Identifier) error {
	return ignoreNoTable(b.icebergCatalog.DropTable(ctx, identifier))
}

func ignoreNoTable(err error) error {
	if errors.Is(err, ErrNoTable) {
		return nil
	}
	return err
}

// DropView removes a view from the catalog, if it exists. It deletes no file.
func (c *Catalog) DropView(ctx context.Context, identifier table.Identifier) error {
	return c.client.RunRequest(ctx, func(ctx context.Context) error { return c.backend.dropView(ctx, identifier) })
}

func (b sqlBackend) dropView(ctx context.Context, identifier table.Identifier) error {
	_, err := b.db.ExecContext(ctx, deleteEntryStatement, Name, identifier[0], identifier[1], sqlcatalog.ViewType)
	return err
}

func (b *serviceBackend) dropView(ctx context.Context, identifier table.Identifier) error {
	restCatalog, ok := b.icebergCatalog.(*rest.Catalog)
	if !ok {
		return nil
	}
	if err := restCatalog.DropView(ctx, identifier); !errors.Is(err, ErrNoView) {
		return err
	}
	return nil
}

// DropDamagedTable removes a table from the catalog if its metadata file is in directory, and is absent or invalid.
// It reports whether it did.
func (c *Catalog) DropDamagedTable(
	ctx context.Context, identifier table.Identifier, directory string,
) (isDropped bool, err error) {
	err = c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		isDropped, err = c.backend.dropDamagedTable(ctx, identifier, directory)
		return err
	})
	return isDropped, err
}

// dropDamagedTable drops nothing, because the service does not show the location of a file that it cannot load.
func (*serviceBackend) dropDamagedTable(context.Context, table.Identifier, string) (bool, error) {
	return false, nil
}

func (b sqlBackend) dropDamagedTable(ctx context.Context, identifier table.Identifier, directory string) (bool, error) {
	location, err := b.readPointer(ctx, identifier, sqlcatalog.TableType, ErrNoTable)
	if err != nil || !strings.HasPrefix(location, directory+"/") {
		return false, err
	}
	if isDamaged, err := b.isMetadataDamaged(ctx, location); !isDamaged {
		return false, err
	}
	_, err = b.db.ExecContext(ctx, deleteEntryStatement+" AND metadata_location = $5",
		Name, identifier[0], identifier[1], sqlcatalog.TableType, location)
	return err == nil, err
}

func (b sqlBackend) isMetadataDamaged(ctx context.Context, location string) (bool, error) {
	file, err := b.bucket.SelectStore(location).Open(ctx, location)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist), err
	}
	defer file.Close()
	metadataJSON, err := io.ReadAll(file)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist), err
	}
	// Another engine can compress the file, and a later format version is not damage.
	return !strings.Contains(location, ".gz.") && !json.Valid(metadataJSON), nil
}
