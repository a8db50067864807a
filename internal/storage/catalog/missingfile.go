package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// MovedWarehouseRemedy is the remedy for a table whose files are outside the warehouse.
const MovedWarehouseRemedy = "If the warehouse was moved or copied, run kyma-connect relocate on it. Otherwise give " +
	"it a catalog of its own."

// DamagedFileRemedy is the remedy for a history that has lost a file.
const DamagedFileRemedy = "Restore the file from a backup. Otherwise run kyma-connect resync for mongo_cdc, or " +
	"kyma-connect compact --repair TABLE for another input or an archived history. With --dry-run, both show what " +
	"history is lost."

// DamagedFileError is the cause of the fatal.Error for a file that the catalog references.
type DamagedFileError struct {
	Location string
	// IsMissing is false if the file exists, and is invalid.
	IsMissing bool
	// decodeErr is nil if IsMissing is true.
	decodeErr error
}

func (e *DamagedFileError) Error() string {
	if e.IsMissing {
		return fmt.Sprintf("the catalog references %s, which does not exist", e.Location)
	}
	return fmt.Sprintf("the catalog references %s, which is truncated or corrupt", e.Location)
}

func (e *DamagedFileError) Unwrap() error { return e.decodeErr }

// GetMissingLocation returns the location of the file that err reports as absent, or "".
func GetMissingLocation(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) && !fatal.IsFatal(err) {
		return pathErr.Path
	}
	return ""
}

// NewMissingFileError returns the fatal.Error for an absent file that the latest state of a table references.
func (c *Catalog) NewMissingFileError(identifier table.Identifier, location string) error {
	if c.kind == REST && !strings.HasPrefix(location, "/") && !strings.Contains(location, "://") {
		// The service does not show the location of a file that it cannot load, so only its owner can confirm the loss.
		return fatal.New(fatal.TableFilesMissing,
			fmt.Errorf("the catalog references %s, which does not exist", location),
			fmt.Sprintf("Restore that file from a backup. Otherwise drop %s from the catalog and run again: mongo_cdc "+
				"then takes a new snapshot, without the history.", strings.Join(identifier, ".")))
	}
	cause := &DamagedFileError{Location: location, IsMissing: true}
	root := c.root
	if objectstore.IsLocal(root) {
		root, _ = objectstore.ParseLocalPath(root)
	}
	if c.kind != REST && !strings.HasPrefix(strings.TrimPrefix(location, "file://"), root+"/") {
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("%s and is outside this warehouse", cause.Error()), MovedWarehouseRemedy)
	}
	return fatal.New(fatal.TableFilesMissing, cause, DamagedFileRemedy)
}

// ClassifyLoadError returns a fatal.Error with a DamagedFileError if loadErr, from LoadTable, is caused by a metadata
// file that is not valid JSON. Otherwise it returns loadErr. Only a SQL catalog shows the location of such a file.
func (c *Catalog) ClassifyLoadError(ctx context.Context, identifier table.Identifier, loadErr error) error {
	backend, isSQL := c.backend.(sqlBackend)
	if !isSQL || !errors.Is(loadErr, table.ErrInvalidMetadata) {
		return loadErr
	}
	var location string
	isDamaged := false
	err := c.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		if location, err = backend.readPointer(ctx, identifier, sqlcatalog.TableType, ErrNoTable); err == nil {
			isDamaged, err = backend.isMetadataDamaged(ctx, location)
		}
		return err
	})
	if err != nil || !isDamaged {
		return loadErr
	}
	cause := &DamagedFileError{Location: location, decodeErr: table.ErrInvalidMetadata}
	return fatal.New(fatal.TableIncompatible, cause, DamagedFileRemedy)
}
