package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/parallel"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resolveRoot returns the location of a warehouse without symbolic links, and with one trailing slash.
func resolveRoot(config warehouse.Config) (root string, err error) {
	root = config.Location
	if config.IsLocal() {
		root, err = resolvePath(config.Location)
	}
	return strings.TrimRight(root, "/") + "/", err
}

// resolvePath returns an absolute path without symbolic links. The file need not exist.
func resolvePath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolvedPath, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolvedPath, err
	}
	parent, err := resolvePath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// HasUploadedCatalog reports whether the catalog of a backup is the object catalog.db in its root.
func HasUploadedCatalog(config warehouse.Config) bool {
	return !config.IsLocal() && config.Catalog == ""
}

// catalogCopy is a temporary copy of the SQLite catalog in the root of a warehouse.
type catalogCopy struct {
	path string
	// exists is false if the root has no such catalog.
	exists          bool
	removeDirectory func()
}

// downloadCatalog copies the catalog in root to a temporary directory. The caller must call removeDirectory.
func downloadCatalog(ctx context.Context, store objectstore.Store, root string) (*catalogCopy, error) {
	directory, removeDirectory, err := objectstore.NewDownloadDirectory()
	if err != nil {
		return nil, err
	}
	download := &catalogCopy{path: filepath.Join(directory, catalog.FileName), removeDirectory: removeDirectory}
	for _, suffix := range []string{"", "-wal"} { // A copy of a local warehouse can have a write-ahead log.
		content, err := objectstore.ReadFile(ctx, store, root+"/"+catalog.FileName+suffix)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err == nil {
			err = os.WriteFile(download.path+suffix, content, 0o600)
		}
		if err != nil {
			removeDirectory()
			return nil, err
		}
		download.exists = true
	}
	return download, nil
}

func (c *catalogCopy) getAddress() string { return "sqlite:" + c.path }

// runConcurrently calls process on each of items, and cancels its context after the first error.
func runConcurrently[T any](ctx context.Context, items []T, process func(context.Context, T) error) error {
	return parallel.ForEach(ctx, maxConcurrentTables, items, process)
}

// formatEntryKey returns a key that is equal for the entries that have one name in the catalog of store.
func formatEntryKey(store *warehouse.Warehouse, entry warehouse.CatalogEntry) string {
	key := strings.Join(entry.Identifier(), "/")
	if store != nil && store.Catalog().Kind() == catalog.Glue {
		return strings.ToLower(key)
	}
	return key
}

// trimFileScheme returns a location as it is printed.
func trimFileScheme(location string) string { return strings.TrimPrefix(location, "file://") }
