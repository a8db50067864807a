package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const dropRecordVersion = 1

// Drop removes a history, its current-state table, its archived histories and their files.
//
// The catalog entries are removed before the files, so that no reader sees a damaged table. Their directories are first
// saved in the state store, from which the next Drop of the same name continues. The JSON tags are stored names.
type Drop struct {
	Version int `json:"version"`
	// Root is that of the warehouse. The record in a copy of the state does not apply to the copy.
	Root   string          `json:"root"`
	Tables []*DroppedTable `json:"tables"`
	// Namespaces lists the collections whose rows the history has. It is empty for an archived history.
	Namespaces []string `json:"namespaces"`

	Name TableName `json:"-"`
	// HasView is true if a view of kyma-connect has the name of the current-state table.
	HasView   bool `json:"-"`
	warehouse *Warehouse
}

// DroppedTable is one Iceberg table of a Drop.
type DroppedTable struct {
	Identifier     table.Identifier `json:"identifier"`
	IsCurrentState bool             `json:"current_state"`
	Directory      string           `json:"directory"`
	// IsDirectoryAssumed is true if the table's metadata is lost, and the catalog does not reveal its location.
	// Directory is then the default one.
	IsDirectoryAssumed bool `json:"assumed"`
	// UUID is "" if the table's metadata is lost.
	UUID string `json:"uuid"`
	// IsLeftover is true for the directory of a current-state table that was not in the catalog.
	IsLeftover bool `json:"leftover"`
	// IsPurged is true if the catalog drops the table only together with its files, as S3 Tables does.
	IsPurged bool `json:"purged"`

	isInCatalog bool
	// store has the credentials that the catalog has vended. It is nil unless this process has loaded the table.
	store objectstore.Store
}

func (t *DroppedTable) String() string { return strings.Join(t.Identifier, ".") }

func buildDropKey(name TableName) string { return "drop." + url.QueryEscape(name.String()) }

// PlanDrop finds the tables of name, including those of an interrupted Drop. It changes nothing.
func (w *Warehouse) PlanDrop(ctx context.Context, name TableName) (*Drop, error) {
	drop := &Drop{Version: dropRecordVersion, Root: w.root, Name: name, warehouse: w}
	if err := drop.readRecord(ctx); err != nil {
		return nil, err
	}
	hasHistory, err := drop.addHistory(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := drop.addCurrentTable(ctx); err != nil {
		return nil, err
	}
	if hasHistory {
		if err := drop.addLeftoverDirectories(ctx); err != nil {
			return nil, err
		}
	}
	archiveNames, err := w.listArchiveNames(ctx, name)
	if err != nil && !objectstore.IsDenied(err) {
		return nil, err
	}
	for _, archiveName := range archiveNames {
		if _, err := drop.addHistory(ctx, archiveName); err != nil {
			return nil, err
		}
	}
	if drop.HasView, err = w.findOwnView(ctx, name); err != nil && !IsForeignTable(err) && !IsFileDamaged(err) {
		return nil, err
	}
	return drop, nil
}

// Exists reports whether there is a table or a view to drop, or an interrupted Drop to finish.
func (d *Drop) Exists() bool { return len(d.Tables) > 0 || len(d.Namespaces) > 0 || d.HasView }

func (d *Drop) readRecord(ctx context.Context) error {
	key := buildDropKey(d.Name)
	encoded, found, err := d.warehouse.StateStore().Get(ctx, key)
	if !found {
		return err
	}
	var record Drop
	if json.Unmarshal(encoded, &record) != nil || record.Version != dropRecordVersion {
		return fatal.New(fatal.CheckpointCorrupt,
			fmt.Errorf("the state entry %s is corrupt, or has a later format", key),
			"Upgrade kyma-connect, or delete that entry: it lists the directories of an interrupted drop.")
	}
	if isSameDirectory(record.Root, d.Root) {
		d.Tables = record.Tables
		d.Namespaces = record.Namespaces
	}
	return nil
}

// addHistory adds the history name, which is d.Name or is named like an archive of it, and reports whether it did.
func (d *Drop) addHistory(ctx context.Context, name TableName) (isAdded bool, _ error) {
	history, err := d.warehouse.LoadTable(ctx, name)
	if IsForeignTable(err) {
		return false, err
	}
	if err != nil {
		damagedTable, err := d.findDamagedTable(ctx, name.Identifier(), err)
		if damagedTable == nil {
			return false, err
		}
		if !d.warehouse.OwnsDirectory(damagedTable.Directory) {
			return false, newOutsideWarehouseError(name, damagedTable.Directory)
		}
		damagedTable.Directory = cmp.Or(damagedTable.Directory, d.warehouse.ProposeDirectory(name, ""))
		d.addTable(damagedTable)
		if !name.HasArchiveSuffix() {
			d.AddNamespaces(name.String())
		}
		return true, nil
	}
	origin, isArchived := history.GetArchiveOrigin()
	if name != d.Name && (!isArchived || origin != d.Name) {
		return false, nil
	}
	if isArchived && name == d.Name {
		// A damaged successor does not prevent the drop.
		if _, effective, err := d.warehouse.LoadHistories(ctx, origin); err == nil && effective.Name == name {
			return false, fmt.Errorf("table %s still has the current state of %s, whose reset awaits a snapshot: "+
				"finish the reset first, or drop %[2]s", name, origin)
		}
	}
	if !isArchived {
		namespaces := []string{name.String()}
		if tableSchema, err := history.StoredSchema(); err == nil && len(tableSchema.ListSourceNamespaces()) > 0 {
			namespaces = tableSchema.ListSourceNamespaces()
		}
		d.AddNamespaces(namespaces...)
	}
	return true, d.addLoadedTable(name.Identifier(), history)
}

// AddNamespaces adds to d.Namespaces.
func (d *Drop) AddNamespaces(namespaces ...string) {
	d.Namespaces = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Namespaces, namespaces))))
}

// addCurrentTable adds the current-state table, unless it is absent or another program's table has its name.
func (d *Drop) addCurrentTable(ctx context.Context) error {
	identifier := d.Name.CurrentIdentifier()
	currentTable, err := d.warehouse.LoadCurrentTable(ctx, d.Name)
	switch {
	case err == nil:
		return d.addLoadedTable(identifier, currentTable)
	case IsForeignTable(err), objectstore.IsDenied(err): // A catalog can also deny access to an absent table.
		return nil
	}
	damagedTable, err := d.findDamagedTable(ctx, identifier, err)
	if damagedTable == nil {
		return err
	}
	// Only its directory, or a history of the same name, shows that a damaged table is not another program's.
	isOwn := len(d.Tables) > 0
	if damagedTable.IsDirectoryAssumed {
		damagedTable.Directory = d.Root + "/" + d.Name.getCurrentPath()
	} else {
		isOwn = d.warehouse.OwnsDirectory(damagedTable.Directory) &&
			strings.HasSuffix(damagedTable.Directory, "/"+d.Name.getCurrentPath())
	}
	if isOwn {
		damagedTable.IsCurrentState = true
		d.addTable(damagedTable)
	}
	return nil
}

// findDamagedTable returns the table whose load has failed with loadErr, or nil if the catalog has none.
func (d *Drop) findDamagedTable(
	ctx context.Context, identifier table.Identifier, loadErr error,
) (*DroppedTable, error) {
	if !errors.Is(loadErr, ErrNoTable) && !IsFileDamaged(loadErr) {
		return nil, loadErr
	}
	directory, exists, err := d.warehouse.catalog.FindDamagedTable(ctx, identifier)
	if err != nil || !exists {
		return nil, err
	}
	return &DroppedTable{
		Identifier: identifier, Directory: directory, IsDirectoryAssumed: directory == "", isInCatalog: true,
	}, nil
}

func (d *Drop) addLoadedTable(identifier table.Identifier, loadedTable *Table) error {
	droppedTable := &DroppedTable{
		Identifier: identifier, IsCurrentState: loadedTable.isCurrentState, UUID: loadedTable.GetUUID(),
		Directory: strings.TrimSuffix(loadedTable.icebergTable.Location(), "/"), isInCatalog: true,
		store: loadedTable.store,
	}
	if !loadedTable.IsGCEnabled() {
		return fmt.Errorf("the property gc.enabled of table %s is false, which forbids removing its files: "+
			"set it to true first", droppedTable)
	}
	d.addTable(droppedTable)
	return nil
}

// addLeftoverDirectories adds the directories of the current-state tables that another program has dropped.
func (d *Drop) addLeftoverDirectories(ctx context.Context) error {
	directories, err := d.warehouse.listCurrentDirectories(ctx, d.Name)
	for _, directory := range directories {
		isKnown := slices.ContainsFunc(d.Tables, func(knownTable *DroppedTable) bool {
			return isSameDirectory(knownTable.Directory, directory)
		})
		if !isKnown {
			d.addTable(&DroppedTable{
				Identifier: d.Name.CurrentIdentifier(), IsCurrentState: true, Directory: directory, IsLeftover: true,
			})
		}
	}
	return err
}

// addTable adds newTable, or replaces its entry from the record.
func (d *Drop) addTable(newTable *DroppedTable) {
	index := slices.IndexFunc(d.Tables, func(knownTable *DroppedTable) bool {
		return slices.Equal(knownTable.Identifier, newTable.Identifier) && knownTable.UUID == newTable.UUID &&
			knownTable.Directory == newTable.Directory
	})
	if index >= 0 {
		d.Tables[index] = newTable
	} else {
		d.Tables = append(d.Tables, newTable)
	}
}

// SaveRecord makes the Drop resumable. It precedes every other change.
func (d *Drop) SaveRecord(ctx context.Context) error {
	encoded, _ := json.Marshal(d) // Marshal cannot fail for this type.
	_, err := d.warehouse.StateStore().Put(ctx, buildDropKey(d.Name), encoded, nil, true)
	return err
}

// Finish deletes the warehouse's own state entries of the tables, vacuums the state, and deletes the record.
func (d *Drop) Finish(ctx context.Context) error {
	state := d.warehouse.StateStore()
	d.warehouse.removeStaleAnnouncements(ctx)
	entries, err := state.List(ctx, buildDirectoryKeyPrefix(d.Name))
	if err != nil {
		return err
	}
	for _, key := range append(slices.Collect(maps.Keys(entries)), BuildResetKey(d.Name)) {
		if err := state.Delete(ctx, key); err != nil {
			return err
		}
	}
	if err := d.warehouse.VacuumState(ctx); err != nil {
		return err
	}
	return state.Delete(ctx, buildDropKey(d.Name))
}
