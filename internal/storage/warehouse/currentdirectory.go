package warehouse

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// buildDirectoryKeyPrefix returns the prefix of the state keys that record the directories of the current-state table
// name in a REST catalog. The name does not determine them, and the catalog forgets them when the table is dropped.
func buildDirectoryKeyPrefix(name TableName) string {
	return "current-directory." + url.QueryEscape(name.String()) + ":"
}

// createCurrentEntry creates the catalog entry of the current-state table name. It returns ErrNoTable, and leaves no
// entry, if the history has been dropped. Drop removes the history first, so one of the two sees the other's change.
func (w *Warehouse) createCurrentEntry(
	ctx context.Context, name TableName, definition catalog.TableDefinition,
) (*catalog.Table, error) {
	isREST := w.catalog.Kind() == catalog.REST
	if isREST {
		// A catalog that derives locations from names would assign the default directory of a history.
		directory := w.ProposeDirectory(name, "") + "/metadata"
		files, err := w.NewStore(directory).ListFiles(ctx, directory)
		if err != nil && !objectstore.IsDenied(err) {
			return nil, err
		}
		definition.PrefersLocation = len(files) > 0
	}
	catalogTable, err := w.catalog.CreateTable(ctx, name.CurrentIdentifier(), definition)
	if err != nil {
		return nil, err
	}
	if w.IsDropped(ctx, name) {
		if err := w.catalog.DropOrPurgeTable(ctx, name.CurrentIdentifier()); err != nil {
			return nil, err
		}
		return nil, cmp.Or(catalogTable.Store().Remove(ctx, catalogTable.MetadataLocation()), ErrNoTable)
	}
	if isREST {
		key := buildDirectoryKeyPrefix(name) + catalogTable.Metadata().Location()
		if _, err := w.StateStore().Put(ctx, key, []byte(w.root), nil, true); err != nil {
			return nil, err
		}
		w.removeEarlierDirectories(ctx, name)
	}
	return catalogTable, nil
}

// removeEarlierDirectories deletes the files of dropped current-state tables in assigned directories, which the orphan
// file removal of the new table does not visit. After an error, a purge with compact deletes them or reports it.
func (w *Warehouse) removeEarlierDirectories(ctx context.Context, name TableName) {
	directories, _ := w.listCurrentDirectories(ctx, name)
	for _, directory := range directories {
		if directory != w.root+"/"+name.getCurrentPath() { // A table of another catalog can share that one.
			_, _ = w.removeDroppedDirectory(ctx, name, directory, func() error { return nil })
		}
	}
}

// IsDropped reports whether the catalog is known to have no history name.
func (w *Warehouse) IsDropped(ctx context.Context, name TableName) bool {
	_, err := w.catalog.LoadTable(ctx, name.Identifier())
	return errors.Is(err, ErrNoTable)
}

// listCurrentDirectories returns the directories that the current-state table name has had in this catalog.
func (w *Warehouse) listCurrentDirectories(ctx context.Context, name TableName) ([]string, error) {
	defaultDirectory := w.root + "/" + name.getCurrentPath()
	if w.catalog.Kind() != catalog.REST {
		return []string{defaultDirectory}, nil
	}
	keyPrefix := buildDirectoryKeyPrefix(name)
	entries, err := w.StateStore().List(ctx, keyPrefix)
	if err != nil && !objectstore.IsDenied(err) {
		return nil, err
	}
	directories := map[string]bool{}
	for key, root := range entries {
		if isSameDirectory(string(root), w.root) { // A copy of the state describes the tables of the original.
			directories[strings.TrimPrefix(key, keyPrefix)] = true
		}
	}
	// Beside a history with an assigned location, defaultDirectory can belong to a table of another catalog.
	history, err := w.catalog.LoadTable(ctx, name.Identifier())
	if err == nil && history.Metadata().Location() == w.ProposeDirectory(name, "") {
		directories[defaultDirectory] = true
	}
	if err != nil && !errors.Is(err, ErrNoTable) && !IsFileDamaged(err) {
		return nil, err
	}
	return slices.Sorted(maps.Keys(directories)), nil
}
