package warehouse

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"uuid"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// VersionHintFile is in the metadata directory of a table, and contains the name of the latest metadata file. DuckDB
// reads it because it cannot open a SQL catalog.
const VersionHintFile = "version-hint.text"

// WriteVersionHint writes the name of this state's metadata file to VersionHintFile. The file is not synced, because
// it is not part of the commit and the next commit rewrites it. The write can fail, or overwrite the hint of a later
// commit by another process, so it schedules a check.
func (t *Table) WriteVersionHint() error {
	defer t.ScheduleHintCheck()
	return writeVersionHint(t.ctx, t.store, t.icebergTable.Location(), t.icebergTable.MetadataLocation())
}

// GetHintLocation returns the location of the VersionHintFile of the table in directory.
func GetHintLocation(directory string) string { return directory + "/metadata/" + VersionHintFile }

func formatVersionHint(metadataLocation string) string {
	return strings.TrimSuffix(path.Base(metadataLocation), ".metadata.json")
}

// isHintCurrent reports whether the hint in the directory of metadataLocation names that file.
func isHintCurrent(ctx context.Context, store objectstore.Store, metadataLocation string) (bool, error) {
	hint, err := objectstore.ReadFile(ctx, store, GetHintLocation(catalog.GetTableDirectory(metadataLocation)))
	return err == nil && string(hint) == formatVersionHint(metadataLocation), objectstore.IgnoreNotExist(err)
}

// ReplaceVersionHint durably points the hint of a table to metadataLocation. It writes nothing if the hint is correct.
func ReplaceVersionHint(ctx context.Context, store objectstore.Store, metadataLocation string) error {
	directory := catalog.GetTableDirectory(metadataLocation)
	location := GetHintLocation(directory)
	isCurrent, err := isHintCurrent(ctx, store, metadataLocation)
	if err != nil {
		return err
	}
	if !isCurrent {
		if err := writeVersionHint(ctx, store, directory, metadataLocation); err != nil {
			return err
		}
	}
	if !objectstore.IsLocal(location) {
		return nil
	}
	hintPath, _ := objectstore.ParseLocalPath(location) // isHintCurrent has parsed it.
	return errors.Join(objectstore.SyncPath(hintPath), objectstore.SyncPath(filepath.Dir(hintPath)))
}

// ReadHintedMetadata returns the content and the location of the file that the hint in directory names. The content is
// nil if the hint or that file is absent or invalid.
func ReadHintedMetadata(
	ctx context.Context, store objectstore.Store, directory string,
) (_ table.Metadata, location string, _ error) {
	hint, err := objectstore.ReadFile(ctx, store, GetHintLocation(directory))
	if err != nil {
		return nil, "", objectstore.IgnoreNotExist(err)
	}
	location = directory + "/metadata/" + path.Base(string(hint)) + ".metadata.json"
	metadataJSON, err := objectstore.ReadFile(ctx, store, location)
	if err != nil {
		return nil, "", objectstore.IgnoreNotExist(err)
	}
	metadata, err := table.ParseMetadataBytes(metadataJSON)
	if err != nil {
		return nil, "", nil //nolint:nilerr // A copy can contain a truncated file.
	}
	return metadata, location, nil
}

func writeVersionHint(ctx context.Context, store objectstore.Store, directory, metadataLocation string) error {
	location := GetHintLocation(directory)
	version := []byte(formatVersionHint(metadataLocation))
	if !objectstore.IsLocal(location) {
		return store.WriteFile(ctx, location, version)
	}
	hintPath, err := objectstore.ParseLocalPath(location)
	if err != nil {
		return err
	}
	temporaryPath := hintPath + "." + uuid.New().String() // The rename prevents a reader from seeing a partial file.
	if err = os.WriteFile(temporaryPath, version, 0o666); err == nil {
		err = os.Rename(temporaryPath, hintPath)
	}
	if err != nil {
		_ = os.Remove(temporaryPath)
	}
	return err
}

// RepairVersionHint rewrites the hint if it is absent or names an earlier metadata file than this state does. Two
// concurrent commits can write their hints in the wrong order.
func (t *Table) RepairVersionHint() error {
	hint, err := t.ReadFile(t.GetMetadataLocation(VersionHintFile))
	if objectstore.IgnoreNotExist(err) != nil {
		return err
	}
	if catalog.ParseMetadataVersion(string(hint)) >= catalog.ParseMetadataVersion(t.icebergTable.MetadataLocation()) {
		return nil
	}
	return t.WriteVersionHint()
}

// repairLatestHint is RepairVersionHint for a state that was just loaded. The hint of a current-state table can also
// name a later file, of a dropped table that had the same directory.
func (t *Table) repairLatestHint() error {
	if !t.isCurrentState {
		return t.RepairVersionHint()
	}
	hint, err := t.ReadFile(t.GetMetadataLocation(VersionHintFile))
	if objectstore.IgnoreNotExist(err) != nil {
		return err
	}
	if catalog.ParseMetadataVersion(string(hint)) > catalog.ParseMetadataVersion(t.GetMetadataFile()) {
		hintedMetadata, err := t.readHintedMetadata(string(hint))
		if err != nil || hintedMetadata.UUID == t.GetUUID() {
			return err
		}
	} else if string(hint)+".metadata.json" == path.Base(t.GetMetadataFile()) {
		return nil
	}
	return t.WriteVersionHint()
}

// hintCheck identifies a history or its current-state table.
type hintCheck struct {
	name           TableName
	isCurrentState bool
}

func (c hintCheck) getIdentifier() table.Identifier {
	if c.isCurrentState {
		return c.name.CurrentIdentifier()
	}
	return c.name.Identifier()
}

// ScheduleHintCheck adds a history to the next CheckVersionHints.
func (w *Warehouse) ScheduleHintCheck(name TableName) {
	w.pendingHintChecks.Store(hintCheck{name: name}, true)
}

// ScheduleHintCheck adds the table to the next CheckVersionHints.
func (t *Table) ScheduleHintCheck() {
	t.warehouse.pendingHintChecks.Store(hintCheck{t.Name, t.isCurrentState}, true)
}

// CheckVersionHints repairs the hint of each scheduled table. A repair or a transient error schedules the table
// again. The process that writes a hint last therefore also checks it, and concurrent writers converge on the latest.
func (w *Warehouse) CheckVersionHints(ctx context.Context) {
	const maxConcurrentChecks = 16
	var pendingChecks []hintCheck
	var identifiers []table.Identifier
	for key := range w.pendingHintChecks.Range {
		w.pendingHintChecks.Delete(key)
		pendingChecks = append(pendingChecks, key.(hintCheck))
		identifiers = append(identifiers, key.(hintCheck).getIdentifier())
	}
	metadataLocations := make([]string, len(identifiers))
	if w.catalog.StoresPointersInSQL() {
		locations, _ := w.catalog.ReadMetadataLocations(ctx, identifiers) // A table without a location is loaded.
		copy(metadataLocations, locations)
	}
	var checks errgroup.Group
	checks.SetLimit(maxConcurrentChecks)
	for i, check := range pendingChecks {
		checks.Go(func() error {
			if location := metadataLocations[i]; location != "" {
				if isCurrent, _ := isHintCurrent(ctx, w.NewStore(location), location); isCurrent {
					return nil
				}
			}
			loadTable := w.LoadTable
			if check.isCurrentState {
				loadTable = w.LoadCurrentTable
			}
			table, err := loadTable(ctx, check.name)
			if err == nil {
				err = table.repairLatestHint()
			}
			if err != nil && !errors.Is(err, ErrNoTable) && !fatal.IsFatal(err) {
				w.pendingHintChecks.Store(check, true)
			}
			return nil
		})
	}
	_ = checks.Wait() // No check returns an error.
}
