package backup

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// targetUpdate replaces the previous backup with content, whose files are in the target. After each step, the target
// is a usable warehouse.
type targetUpdate struct {
	*target
	previous inventory
	content  *warehouseContent
	// previousLocations maps the result of formatEntryKey to the metadata location in the previous backup.
	previousLocations map[string]string
	removedEntries    []warehouse.CatalogEntry
}

func (t *target) planUpdate(previous inventory, content *warehouseContent) (*targetUpdate, error) {
	update := &targetUpdate{target: t, previous: previous, content: content, previousLocations: map[string]string{}}
	namesByKey := map[string]warehouse.TableName{}
	for _, table := range content.tables {
		key := formatEntryKey(t.warehouse, table.CatalogEntry)
		if otherName, exists := namesByKey[key]; exists {
			return nil, fmt.Errorf("the target's catalog ignores case, so table %s collides with table %s: "+
				"choose another --to-catalog", table.Name, otherName)
		}
		namesByKey[key] = table.Name
	}
	for _, entry := range previous.foreignEntries {
		if _, isNeeded := namesByKey[formatEntryKey(t.warehouse, entry)]; isNeeded {
			return nil, newCatalogInUseError(entry)
		}
	}
	for _, entry := range previous.entries {
		key := formatEntryKey(t.warehouse, entry)
		update.previousLocations[key] = entry.MetadataLocation
		if _, isRetained := namesByKey[key]; isRetained {
			continue
		}
		if content.isPartial && !entry.IsCurrentState {
			return nil, fmt.Errorf("the backup has table %s, and the source's catalog denies access to %s, "+
				"so that table may still exist: grant the access, or %s",
				entry.Name, strings.Join(content.skippedNames, ", "), emptyTargetRemedy)
		}
		update.removedEntries = append(update.removedEntries, entry)
	}
	return update, nil
}

func (u *targetUpdate) listRemovedNames() (names []string) {
	for _, entry := range u.removedEntries {
		if !entry.IsCurrentState {
			names = append(names, entry.Name.String())
		}
	}
	slices.Sort(names)
	return names
}

// listObsoleteFiles returns the files in the directories of tables that the new backup does not reference.
func (u *targetUpdate) listObsoleteFiles() (locations []string) {
	isReferenced := map[string]bool{}
	for _, table := range u.content.tables {
		isReferenced[table.MetadataLocation] = true
		isReferenced[warehouse.GetHintLocation(table.GetDirectory())] = true
		for _, location := range table.files {
			isReferenced[location] = true
		}
	}
	for _, file := range u.previous.files {
		// The path of a table's file is SCHEMA/TABLE/DIRECTORY/NAME.
		segments := strings.Split(strings.TrimPrefix(file.Location, u.root+"/"), "/")
		isOwnType := warehouse.File(file).IsTableFile() || strings.Contains(file.Location, warehouse.VersionHintFile)
		if len(segments) >= 4 && isOwnType && !isReferenced[file.Location] {
			locations = append(locations, file.Location)
		}
	}
	return locations
}

func (u *targetUpdate) apply(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		u.registerTables, u.replaceState, u.dropTables, u.uploadCatalog, u.writeHints,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	obsoleteFiles := u.listObsoleteFiles()
	if err := runConcurrently(ctx, obsoleteFiles, u.store.Remove); err != nil {
		return err
	}
	return syncRemovals(u.root, obsoleteFiles)
}

// registerTables registers all histories, and then all current-state tables.
func (u *targetUpdate) registerTables(ctx context.Context) error {
	for _, isCurrentState := range []bool{false, true} {
		var changedTables []*copiedTable
		for i, table := range u.content.tables {
			previousLocation := u.previousLocations[formatEntryKey(u.warehouse, table.CatalogEntry)]
			if table.IsCurrentState == isCurrentState && table.MetadataLocation != previousLocation {
				changedTables = append(changedTables, &u.content.tables[i])
			}
		}
		err := runConcurrently(ctx, changedTables, func(ctx context.Context, table *copiedTable) (err error) {
			table.MetadataLocation, err = u.warehouse.Catalog().RegisterTable(
				ctx, table.Identifier(), table.MetadataLocation)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *targetUpdate) replaceState(ctx context.Context) error {
	allEntries := map[string][]byte{}
	maps.Copy(allEntries, u.previous.state)
	maps.Copy(allEntries, u.content.state)
	keys := slices.Sorted(maps.Keys(allEntries))
	err := runConcurrently(ctx, keys, func(ctx context.Context, key string) (err error) {
		value, isRetained := u.content.state[key]
		previousValue, hasPreviousValue := u.previous.state[key]
		if !isRetained {
			err = u.warehouse.StateStore().Delete(ctx, key)
		} else if !hasPreviousValue || !bytes.Equal(value, previousValue) {
			_, err = u.warehouse.StateStore().Put(ctx, key, value, nil, true)
		}
		return err
	})
	if err != nil {
		return err
	}
	return u.warehouse.VacuumState(ctx) // An overwritten checkpoint can contain the key of an erased document.
}

// dropTables drops each current-state table before its history, through which the next backup would find it.
func (u *targetUpdate) dropTables(ctx context.Context) error {
	for _, entry := range slices.Backward(u.removedEntries) {
		if err := u.warehouse.Catalog().DropTable(ctx, entry.Identifier()); err != nil {
			return err
		}
	}
	return nil
}

func (u *targetUpdate) uploadCatalog(ctx context.Context) error {
	if u.download == nil {
		return nil
	}
	err := u.warehouse.Close() // This moves the write-ahead log into the file.
	u.warehouse = nil
	if err != nil {
		return err
	}
	content, err := os.ReadFile(u.download.path)
	if err != nil {
		return err
	}
	return u.store.WriteFile(ctx, u.root+"/"+catalog.FileName, content)
}

// writeHints follows the catalog's update, because a hint that is ahead of the catalog indicates lost rows.
func (u *targetUpdate) writeHints(ctx context.Context) error {
	return runConcurrently(ctx, u.content.tables, func(ctx context.Context, table copiedTable) error {
		return warehouse.ReplaceVersionHint(ctx, u.store, table.MetadataLocation)
	})
}

// syncRemovals makes the removal of local files durable, and removes the directories below root that it has emptied.
func syncRemovals(root string, locations []string) error {
	if !objectstore.IsLocal(root) {
		return nil
	}
	rootPath, _ := objectstore.ParseLocalPath(root) // The store has parsed each of these locations.
	directories := map[string]bool{}
	for _, location := range locations {
		path, _ := objectstore.ParseLocalPath(location)
		directories[filepath.Dir(path)] = true
	}
	for directory := range directories {
		if err := objectstore.IgnoreNotExist(objectstore.SyncPath(directory)); err != nil {
			return err
		}
		for directory != rootPath && syscall.Rmdir(directory) == nil {
			directory = filepath.Dir(directory)
		}
	}
	return nil
}
