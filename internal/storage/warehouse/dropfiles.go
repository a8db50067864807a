package warehouse

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// DroppedDirectory is the directory of a DroppedTable.
type DroppedDirectory struct {
	Table *DroppedTable
	// Files belong to the Drop. RetainedCount counts the others, which may belong to another table.
	Files         []File
	RetainedCount int

	// reader reads files and manifests. It has no Iceberg metadata.
	reader *Table
	// hasOtherTable is true if the directory has the metadata of a table with snapshots that is not being dropped.
	hasOtherTable bool
}

// ListDirectories returns the files of the tables, with one entry for each directory. It changes nothing.
func (d *Drop) ListDirectories(ctx context.Context) (directories []*DroppedDirectory, _ error) {
	// The histories come first, because they show whether a table of another catalog shares the warehouse.
	tables := slices.Clone(d.Tables)
	slices.SortStableFunc(tables, func(a, b *DroppedTable) int { return a.getRank() - b.getRank() })
	for _, droppedTable := range tables {
		isListed := slices.ContainsFunc(directories, func(directory *DroppedDirectory) bool {
			return directory.Table.Directory == droppedTable.Directory
		})
		if isListed {
			continue
		}
		store := cmp.Or(droppedTable.store, d.warehouse.NewStore(droppedTable.Directory))
		fileInfos, err := store.ListFiles(ctx, droppedTable.Directory)
		mayBeDenied := droppedTable.IsPurged || droppedTable.IsLeftover || droppedTable.IsDirectoryAssumed
		if err != nil && (!objectstore.IsDenied(err) || !mayBeDenied) {
			return nil, fatal.PrefixCause("cannot list the files of table "+droppedTable.String(), err)
		}
		directory := &DroppedDirectory{
			Table: droppedTable, reader: &Table{Name: d.Name, ctx: ctx, store: store, warehouse: d.warehouse},
		}
		for _, info := range fileInfos {
			directory.Files = append(directory.Files, File(info))
		}
		directories = append(directories, directory)
	}
	// A table that is created after the catalog is read has none of the listed files, except its first metadata file.
	index, err := d.warehouse.catalog.ReadDirectoryIndex(ctx)
	if err != nil {
		return nil, fatal.PrefixCause("cannot determine whether another table uses the same directory", err)
	}
	isWarehouseShared := false
	for _, directory := range directories {
		fileCount := len(directory.Files)
		if err := d.selectOwnFiles(directory, index, isWarehouseShared); err != nil {
			return nil, err
		}
		directory.RetainedCount = fileCount - len(directory.Files)
		isWarehouseShared = isWarehouseShared || directory.hasOtherTable
	}
	return directories, nil
}

func (t *DroppedTable) getRank() int {
	switch {
	case !t.IsCurrentState:
		return 0
	case !t.IsLeftover:
		return 1
	}
	return 2
}

// selectOwnFiles removes from directory.Files each file that may belong to another table.
func (d *Drop) selectOwnFiles(
	directory *DroppedDirectory, index *catalog.DirectoryIndex, isWarehouseShared bool,
) error {
	var ownIdentifiers []table.Identifier
	ownUUIDs := map[string]bool{}
	for _, droppedTable := range d.Tables {
		ownUUIDs[droppedTable.UUID] = true
		if droppedTable.isInCatalog {
			ownIdentifiers = append(ownIdentifiers, droppedTable.Identifier)
		}
	}
	otherTables := index.ListOtherTables(directory.Table.Directory, ownIdentifiers...)
	directory.Files = slices.DeleteFunc(directory.Files, func(file File) bool {
		return !isInTableLayout(directory.Table.Directory, file)
	})
	allMetadata, err := directory.readMetadata()
	if err != nil {
		return err
	}
	otherMetadata := slices.DeleteFunc(slices.Clone(allMetadata), func(metadata OtherMetadata) bool {
		return ownUUIDs[metadata.UUID]
	})
	hasIntactTable := directory.Table.IsDirectoryAssumed && directory.hasHintedMetadata(allMetadata)
	if len(otherTables) == 0 && !hasIntactTable {
		otherMetadata = d.omitPredecessors(directory.Table, otherMetadata, isWarehouseShared)
	}
	if len(otherTables) > countUUIDs(otherMetadata) { // One of them is the dropped table under another name.
		directory.hasOtherTable = true
		directory.Files = nil
		return nil
	}
	otherLocations := map[string]bool{}
	for _, metadata := range otherMetadata {
		otherLocations[metadata.Location] = true
		directory.hasOtherTable = directory.hasOtherTable || len(metadata.Snapshots) > 0
	}
	directory.Files = slices.DeleteFunc(directory.Files, func(file File) bool { return otherLocations[file.Location] })
	if !directory.hasOtherTable && len(otherTables) == 0 {
		return nil
	}
	ownMetadata := slices.DeleteFunc(allMetadata, func(metadata OtherMetadata) bool {
		return otherLocations[metadata.Location]
	})
	return directory.selectReferencedFiles(ownMetadata, otherMetadata)
}

// isInTableLayout reports whether file is below the data or the metadata directory of the table at directory. Any
// other subdirectory may be the location of another table.
func isInTableLayout(directory string, file File) bool {
	location := file.Location
	if objectstore.IsLocal(directory) {
		directory, _ = objectstore.ParseLocalPath(directory)
		location, _ = objectstore.ParseLocalPath(location)
		directory = path.Clean(directory)
	}
	return strings.HasPrefix(location, directory+"/data/") || strings.HasPrefix(location, directory+"/metadata/")
}

// omitPredecessors removes the metadata that belongs to droppedTable although it has none of the UUIDs of the Drop:
// that of earlier current-state tables of the same history, and that of a damaged table if there is no other candidate.
func (d *Drop) omitPredecessors(
	droppedTable *DroppedTable, otherMetadata []OtherMetadata, isWarehouseShared bool,
) []OtherMetadata {
	isOnlyCandidate := droppedTable.UUID == "" && countUUIDs(otherMetadata) == 1
	return slices.DeleteFunc(otherMetadata, func(metadata OtherMetadata) bool {
		if metadata.IsCurrentState() != droppedTable.IsCurrentState || metadata.Properties[formatProperty] == "" {
			return false
		}
		if droppedTable.IsCurrentState {
			return !isWarehouseShared && metadata.Properties[nameProperty] == d.Name.String()
		}
		return isOnlyCandidate
	})
}

// hasHintedMetadata reports whether the version hint names one of allMetadata. The directory then has an intact table,
// which can be in another catalog.
func (d *DroppedDirectory) hasHintedMetadata(allMetadata []OtherMetadata) bool {
	hint, _ := d.reader.ReadFile(d.Table.Directory + "/metadata/" + VersionHintFile)
	return slices.ContainsFunc(allMetadata, func(metadata OtherMetadata) bool {
		return path.Base(metadata.Location) == string(hint)+".metadata.json"
	})
}

func countUUIDs(allMetadata []OtherMetadata) int {
	uuids := map[string]bool{}
	for _, metadata := range allMetadata {
		uuids[metadata.UUID] = true
	}
	return len(uuids)
}

// readMetadata returns the content of the metadata files, except those that are truncated or corrupt.
func (d *DroppedDirectory) readMetadata() ([]OtherMetadata, error) {
	files := slices.DeleteFunc(slices.Clone(d.Files), func(file File) bool { return !file.IsMetadata() })
	allMetadata := make([]OtherMetadata, len(files))
	var readers errgroup.Group
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, file := range files {
		readers.Go(func() error {
			content, err := d.reader.ReadFile(file.Location)
			if decompressor, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
				content, _ = io.ReadAll(decompressor)
			}
			allMetadata[i].Location = file.Location
			_ = json.Unmarshal(content, &allMetadata[i]) // An invalid file has no UUID.
			return objectstore.IgnoreNotExist(err)
		})
	}
	err := readers.Wait()
	return slices.DeleteFunc(allMetadata, func(metadata OtherMetadata) bool { return metadata.UUID == "" }), err
}

// selectReferencedFiles keeps in d.Files only the files of ownMetadata that otherMetadata does not reference. In a
// shared directory, an unreferenced file may belong to a commit of the other table.
func (d *DroppedDirectory) selectReferencedFiles(ownMetadata, otherMetadata []OtherMetadata) error {
	ownNames, err := d.reader.listMetadataFiles(ownMetadata)
	if err != nil {
		return err
	}
	otherNames, err := d.reader.listMetadataFiles(otherMetadata)
	maps.DeleteFunc(ownNames, func(name string, _ bool) bool { return otherNames[name] })
	for _, metadata := range ownMetadata {
		ownNames[path.Base(metadata.Location)] = true
	}
	d.Files = slices.DeleteFunc(d.Files, func(file File) bool { return !ownNames[file.Name()] })
	return err
}

// RemoveFiles deletes d.Files. It deletes each file before those that reference it, so that the next Drop can attribute
// the files that remain after an interruption.
func (d *DroppedDirectory) RemoveFiles(ctx context.Context) error {
	for _, isInStep := range []func(File) bool{
		func(file File) bool { return !file.IsMetadata() && !strings.HasSuffix(file.Location, ".avro") },
		File.IsManifest,
		func(file File) bool { return strings.HasSuffix(file.Location, ".avro") && !file.IsManifest() },
		File.IsMetadata,
	} {
		removals, removalCtx := errgroup.WithContext(ctx)
		removals.SetLimit(objectstore.MaxParallelReads)
		for _, file := range d.Files {
			if removalCtx.Err() == nil && isInStep(file) {
				removals.Go(func() error { return d.reader.store.Remove(removalCtx, file.Location) })
			}
		}
		if err := cmp.Or(removals.Wait(), ctx.Err()); err != nil {
			return fatal.PrefixCause("cannot delete the files of table "+d.Table.String(), err)
		}
	}
	if d.RetainedCount == 0 {
		objectstore.RemoveEmptyDirectories(d.Table.Directory)
	}
	return nil
}
