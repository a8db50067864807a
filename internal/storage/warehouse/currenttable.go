package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const (
	// CurrentStateProperty marks a current-state table, and holds the state of its materializer as JSON.
	CurrentStateProperty = "kyma.current-state"
	// CurrentTableProperty is the Iceberg format version of a history's current-state table. It is empty if the
	// last pipeline that wrote the history did not maintain one.
	CurrentTableProperty = "kyma.current-table"
	// PurgedSequenceProperty is the maximum Extent.Sequence of a history's extents that have lost rows to a purge.
	PurgedSequenceProperty = "kyma.purged-sequence"
	// viewSignature is in the SQL of each view that kyma-connect has registered or printed.
	viewSignature = "_kyma_marker_lsn"
	// unloadableOwner is for newNameTakenError if a REST catalog has the name, but a load returns ErrNoTable.
	unloadableOwner = "a table or a view that the catalog cannot load"
	// notIcebergOwner describes an entry for which the catalog returns catalog.ErrNotIceberg.
	notIcebergOwner = "a Hive table or a view"
)

// CurrentIdentifier returns the catalog identifier of the current-state table. If the name ends in HistorySuffix, an
// underscore is percent-encoded, so that it differs from the identifier of every history.
func (n TableName) CurrentIdentifier() table.Identifier {
	identifier := n.escapeIdentifier()
	name := identifier[1]
	if suffixIndex := len(name) - len(HistorySuffix); suffixIndex >= 0 &&
		strings.EqualFold(name[suffixIndex:], HistorySuffix) {
		identifier[1] = name[:suffixIndex] + "%5F" + name[suffixIndex+1:]
	}
	return identifier
}

// getCurrentPath returns the path of the current-state table inside the warehouse. The directory of a history has no
// dot in its name.
func (n TableName) getCurrentPath() string {
	parent, name := path.Split(n.getRelativePath())
	return parent + "current." + name
}

// IsCurrentState reports whether t is a current-state table, and not a history.
func (t *Table) IsCurrentState() bool { return t.isCurrentState }

// GetCurrentTableVersion returns the CurrentTableProperty of a history, or 0. An archived history has none.
func (t *Table) GetCurrentTableVersion() int {
	if _, isArchived := t.GetArchiveOrigin(); isArchived {
		return 0
	}
	version, _ := strconv.Atoi(t.Property(CurrentTableProperty))
	return version
}

// RaisePurgedSequence sets the PurgedSequenceProperty of a purge to cover the extents that it replaces.
func (c *Commit) RaisePurgedSequence() {
	sequence := c.baseTable.GetPurgedSequence()
	for _, replacedExtent := range c.replacedExtents {
		sequence = max(sequence, replacedExtent.Sequence)
	}
	c.Properties[PurgedSequenceProperty] = strconv.FormatInt(sequence, 10)
}

// SetCurrentTableVersion commits the CurrentTableProperty of a history. It does not migrate the history.
func (h *Head) SetCurrentTableVersion(ctx context.Context, version int) error {
	properties := map[string]string{CurrentTableProperty: strconv.Itoa(version)}
	_, err := h.commitUpdates(ctx, func(*Version) ([]table.Update, error) {
		return []table.Update{table.NewSetPropertiesUpdate(properties)}, nil
	})
	return err
}

// GetPurgedSequence returns the PurgedSequenceProperty of a history, or 0.
func (t *Table) GetPurgedSequence() int64 {
	sequence, _ := strconv.ParseInt(t.Property(PurgedSequenceProperty), 10, 64)
	return sequence
}

// LoadCurrentTable is LoadTable for the current-state table of the history name.
func (w *Warehouse) LoadCurrentTable(ctx context.Context, name TableName) (*Table, error) {
	catalogTable, err := w.catalog.LoadTable(ctx, name.CurrentIdentifier())
	if errors.Is(err, catalog.ErrNotIceberg) {
		return nil, newNameTakenError(name, notIcebergOwner)
	}
	if err != nil {
		return nil, fatal.PrefixCause("cannot load the current-state table "+name.String(), err)
	}
	if catalogTable.Metadata().Properties()[CurrentStateProperty] == "" {
		return nil, newNameTakenError(name, "another program's table")
	}
	return w.newTable(ctx, name, catalogTable, true)
}

func newNameTakenError(name TableName, owner string) error {
	return fatal.New(fatal.TableIncompatible,
		foreignTableError{fmt.Errorf("the current-state table needs the name %s, which belongs to %s", name, owner)},
		"Rename or drop that one, or set current_table: false on kyma_extent.")
}

// NewCurrentHead is NewHead for the current-state table of the history name. Its versions have no LiveExtents, and it
// accepts a table that was dropped and created again.
func (w *Warehouse) NewCurrentHead(ctx context.Context, name TableName) *Head {
	return &Head{Name: name, ctx: ctx, warehouse: w, isCurrentState: true}
}

func (h *Head) loadCurrentVersion(createIfMissing bool) (*Version, error) {
	loadedTable, err := h.warehouse.LoadCurrentTable(h.ctx, h.Name)
	if createIfMissing && errors.Is(err, ErrNoTable) {
		loadedTable, err = h.warehouse.createCurrentTable(h.ctx, h.Name)
	}
	if err == nil {
		err = loadedTable.CheckWritable()
	}
	if err != nil {
		return nil, err
	}
	h.recordState(loadedTable)
	h.hasReloaded = true
	h.version = &Version{Table: loadedTable}
	return h.version, nil
}

// DropDamagedCurrentTable removes the current-state table from the catalog if its metadata file is lost, and reports
// whether it did.
func (w *Warehouse) DropDamagedCurrentTable(ctx context.Context, name TableName) (bool, error) {
	return w.catalog.DropDamagedTable(ctx, name.CurrentIdentifier(), w.root+"/"+name.getCurrentPath())
}

// CheckCurrentTableName returns a fatal.Error if another program's table or view has the name of the current-state
// table. It changes nothing, and ignores all other errors.
func (w *Warehouse) CheckCurrentTableName(ctx context.Context, name TableName) error {
	_, err := w.LoadCurrentTable(ctx, name)
	if errors.Is(err, ErrNoTable) {
		_, err = w.findOwnView(ctx, name)
	}
	if IsForeignTable(err) {
		return err
	}
	return nil
}

// CheckCurrentTableAbsent returns the fatal.Error with which the creation of the current-state table name would fail if
// the catalog lists that table, although LoadCurrentTable has returned ErrNoTable.
func (w *Warehouse) CheckCurrentTableAbsent(ctx context.Context, name TableName) error {
	if isUnloadable, err := w.catalog.IsTableUnloadable(ctx, name.CurrentIdentifier()); !isUnloadable {
		return err
	}
	return newNameTakenError(name, unloadableOwner)
}

// findOwnView reports whether a view of kyma-connect has the name of the current-state table. Any other view of that
// name is an error.
func (w *Warehouse) findOwnView(ctx context.Context, name TableName) (bool, error) {
	view, err := w.catalog.LoadView(ctx, name.CurrentIdentifier())
	hasSignature := func(sql string) bool { return strings.Contains(sql, viewSignature) }
	switch {
	case errors.Is(err, catalog.ErrNoView) || errors.Is(err, catalog.ErrViewsUnsupported) || objectstore.IsDenied(err):
		return false, nil
	case err != nil:
		return false, err
	case !slices.ContainsFunc(slices.Collect(maps.Values(view.SQL)), hasSignature):
		return false, newNameTakenError(name, "another program's view")
	}
	return true, nil
}

// createCurrentTable creates a table that has only the system columns, so a query that names a field fails until the
// first commit.
func (w *Warehouse) createCurrentTable(ctx context.Context, name TableName) (*Table, error) {
	hasOwnView, err := w.findOwnView(ctx, name)
	if hasOwnView {
		err = w.catalog.DropView(ctx, name.CurrentIdentifier())
	}
	if err != nil {
		return nil, err
	}
	definition := buildTableDefinition(name, w.root+"/"+name.getCurrentPath())
	definition.Properties[CurrentStateProperty] = "{}"
	catalogTable, err := w.createCurrentEntry(ctx, name, definition)
	if errors.Is(err, catalog.ErrTableExists) {
		existingTable, err := w.LoadCurrentTable(ctx, name)
		if errors.Is(err, ErrNoTable) {
			err = newNameTakenError(name, unloadableOwner)
		}
		return existingTable, err
	}
	if err != nil {
		return nil, fatal.PrefixCause("cannot create the current-state table "+name.String(), err)
	}
	return w.newTable(ctx, name, catalogTable, true)
}
