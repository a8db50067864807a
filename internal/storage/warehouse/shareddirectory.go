package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// OtherMetadata is a metadata file in a table's directory that belongs to another table with snapshots. That table was
// renamed or dropped, or is in another catalog that uses the same directory.
type OtherMetadata struct {
	Location string `json:"-"`

	UUID       string            `json:"table-uuid"`
	Properties map[string]string `json:"properties"`
	Snapshots  []table.Snapshot  `json:"snapshots"`
}

// IsCurrentState reports whether m belongs to a current-state table.
func (m OtherMetadata) IsCurrentState() bool { return m.Properties[CurrentStateProperty] != "" }

// ReadOtherMetadata returns the metadata files among files that belong to other tables.
func (t *Table) ReadOtherMetadata(files []File) (otherMetadata []OtherMetadata, _ error) {
	for _, file := range files {
		if !file.IsMetadata() {
			continue
		}
		metadataJSON, err := t.ReadFile(file.Location)
		if objectstore.IgnoreNotExist(err) != nil {
			return nil, err
		}
		metadata := OtherMetadata{Location: file.Location}
		if !json.Valid(metadataJSON) { // A killed process can leave a truncated file.
			continue
		}
		if err := json.Unmarshal(metadataJSON, &metadata); err != nil {
			return nil, fmt.Errorf("cannot decode the metadata file %s: %w", file.Location, err)
		}
		if len(metadata.Snapshots) > 0 && metadata.UUID != t.GetUUID() {
			otherMetadata = append(otherMetadata, metadata)
		}
	}
	return otherMetadata, nil
}

// ListDroppedTableFiles returns the names of the files that the snapshots of otherMetadata reference. It returns an
// error if the catalog has another table in the directory of the current-state table t.
func (t *Table) ListDroppedTableFiles(otherMetadata []OtherMetadata) (map[string]bool, error) {
	if err := t.warehouse.checkDirectoryUnshared(t.ctx, t.Name, t.icebergTable.Location()); err != nil {
		return nil, err
	}
	return t.listMetadataFiles(otherMetadata)
}

// listMetadataFiles returns the names of the files that the snapshots of allMetadata reference, except those that only
// a missing or corrupt manifest does.
func (t *Table) listMetadataFiles(allMetadata []OtherMetadata) (map[string]bool, error) {
	var snapshots []table.Snapshot
	for _, metadata := range allMetadata {
		snapshots = append(snapshots, metadata.Snapshots...)
	}
	return new(ReferenceReader).listSnapshotFiles(t, snapshots, func(err error) error {
		if fatal.HasReason(err, fatal.TableIncompatible) { // The table may have been dropped because it was corrupt.
			return nil
		}
		return objectstore.IgnoreNotExist(err)
	})
}

// checkDirectoryUnshared returns an error if a table other than the current-state table name is in directory.
func (w *Warehouse) checkDirectoryUnshared(ctx context.Context, name TableName, directory string) error {
	index, err := w.catalog.ReadDirectoryIndex(ctx)
	if otherNames := index.ListOtherTables(directory, name.CurrentIdentifier()); len(otherNames) > 0 {
		return fmt.Errorf("the directory of the current-state table also contains table %s, so no file was removed. "+
			"Drop that table from the catalog, without deleting its files", otherNames[0])
	}
	return fatal.PrefixCause("cannot determine whether another table uses "+directory, cmp.Or(err, index.IncompleteErr))
}

// RemoveDroppedCurrentTable deletes the files of the current-state tables name that are not in the catalog, except in
// the directory of one that is, and returns their number. It first calls checkRemoval, unless there is no such file.
func (w *Warehouse) RemoveDroppedCurrentTable(
	ctx context.Context, name TableName, checkRemoval func() error,
) (removedCount int, err error) {
	directories, err := w.listCurrentDirectories(ctx, name)
	for _, directory := range directories {
		fileCount, err := w.removeDroppedDirectory(ctx, name, directory, checkRemoval)
		removedCount += fileCount
		if err != nil {
			return removedCount, err
		}
	}
	return removedCount, err
}

func (w *Warehouse) removeDroppedDirectory(
	ctx context.Context, name TableName, directory string, checkRemoval func() error,
) (int, error) {
	store := w.NewStore(directory)
	files, err := store.ListFiles(ctx, directory)
	if objectstore.IsDenied(err) { // The credentials of a REST catalog cover only the tables that it has.
		return 0, nil
	}
	files = slices.DeleteFunc(files, func(info objectstore.FileInfo) bool {
		// The first metadata file precedes the catalog entry of a table that is being created. It has no snapshot.
		isFirstMetadata := File(info).IsMetadata() && strings.HasPrefix(File(info).Name(), "00000-")
		return !File(info).IsTableFile() || isFirstMetadata || !isInTableLayout(directory, File(info))
	})
	if err != nil || len(files) == 0 {
		return 0, err
	}
	// A table that is created after this check references none of files.
	currentTable, err := w.LoadCurrentTable(ctx, name)
	hasMoved := err == nil && !isSameDirectory(currentTable.icebergTable.Location(), directory)
	if !hasMoved && !errors.Is(err, ErrNoTable) {
		return 0, err
	}
	if err := errors.Join(checkRemoval(), w.checkDirectoryUnshared(ctx, name, directory)); err != nil {
		return 0, err
	}
	for i, file := range files {
		if err := store.Remove(ctx, file.Location); err != nil {
			return i, err
		}
	}
	return len(files), nil
}
