package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// These are the table properties of kyma-connect, and the value of formatProperty.
const (
	formatProperty     = "kyma.format-version"
	nameProperty       = "kyma.name"
	schemaProperty     = "kyma.schema"
	countsProperty     = "kyma.value-counts"
	tableFormatVersion = "2"
)

// icebergFormatVersion is the Iceberg format version of a new table.
const icebergFormatVersion = 2

// foreignTableError is the cause of a fatal.Error for a table that another program or warehouse owns.
type foreignTableError struct{ error }

// IsForeignTable reports whether err rejects a table that another program or warehouse owns.
func IsForeignTable(err error) bool {
	_, ok := errors.AsType[foreignTableError](err)
	return ok
}

// IsFileDamaged reports whether err is caused by a missing or corrupt file, and so recurs until that file is replaced.
func IsFileDamaged(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || fatal.HasReason(err, fatal.TableFilesMissing) ||
		fatal.HasReason(err, fatal.TableIncompatible)
}

// Table is an immutable state of a table. A commit returns a new Table.
type Table struct {
	Name         TableName
	icebergTable icebergState
	store        objectstore.Store
	// catalogTable is the state that the next Delta commits on. It is not maintained for a history.
	catalogTable   *catalog.Table
	isCurrentState bool

	warehouse *Warehouse
	// ctx is the context of LoadTable. It applies to every file operation.
	ctx context.Context
}

// LoadTable returns the latest state of a table. ctx applies to the file operations of that state, and of the states
// that its commits return.
func (w *Warehouse) LoadTable(ctx context.Context, name TableName) (*Table, error) {
	catalogTable, err := w.catalog.LoadTable(ctx, name.Identifier())
	if errors.Is(err, catalog.ErrNotIceberg) {
		return nil, fatal.New(fatal.TableIncompatible,
			foreignTableError{fmt.Errorf("table %s needs the name %s, which belongs to %s",
				name, strings.Join(name.Identifier(), "."), notIcebergOwner)},
			"Rename or drop that one, or set another name with the table field of kyma_extent.")
	}
	if err != nil {
		return nil, fatal.PrefixCause("cannot load table "+name.String(), err)
	}
	return w.newTable(ctx, name, catalogTable, false)
}

func (w *Warehouse) newTable(
	ctx context.Context, name TableName, catalogTable *catalog.Table, isCurrentState bool,
) (*Table, error) {
	loadedTable := &Table{
		warehouse: w, Name: name, ctx: ctx, icebergTable: newIcebergState(catalogTable.NewIcebergTable()),
		store: catalogTable.Store(), catalogTable: catalogTable, isCurrentState: isCurrentState,
	}
	if fatalErr := w.checkOwnership(loadedTable); fatalErr != nil {
		fatalErr.Cause = foreignTableError{fatalErr.Cause}
		return nil, fatalErr
	}
	return loadedTable, nil
}

// copyWithCatalogTable returns the state of t that a commit has returned as catalogTable.
func (t *Table) copyWithCatalogTable(catalogTable *catalog.Table) *Table {
	committedTable := *t
	committedTable.catalogTable = catalogTable
	committedTable.icebergTable = newIcebergState(catalogTable.NewIcebergTable())
	return &committedTable
}

func (w *Warehouse) checkOwnership(loadedTable *Table) *fatal.Error {
	properties := loadedTable.icebergTable.Properties()
	location := loadedTable.icebergTable.Location()
	switch {
	case properties[formatProperty] != tableFormatVersion && !loadedTable.isFormat1():
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("table %s has format %q, and this kyma-connect supports formats 1 to %s",
				loadedTable.Name, properties[formatProperty], tableFormatVersion),
			"Upgrade kyma-connect or, if another program created the table, choose another name.")
	case w.catalog.Kind() == catalog.Glue && properties[nameProperty] != loadedTable.Name.String():
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("the catalog ignores case, so table %s collides with table %s",
				loadedTable.Name, properties[nameProperty]),
			"Set another name for one of them, with the table field of kyma_extent.")
	case !w.OwnsDirectory(location) || w.hasCopyInRoot(loadedTable):
		return newOutsideWarehouseError(loadedTable.Name, location)
	}
	return nil
}

func newOutsideWarehouseError(name TableName, location string) *fatal.Error {
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("the files of table %s are in %s, outside this warehouse",
			name, strings.TrimPrefix(location, "file://")),
		catalog.MovedWarehouseRemedy)
}

// OwnsDirectory reports whether a table of this warehouse can have location, which is two levels below the root.
// Iceberg locations are absolute, so a copied warehouse would otherwise write into the original. A REST catalog can
// assign any location, and is not copied with the files.
func (w *Warehouse) OwnsDirectory(location string) bool {
	return w.catalog.Kind() == catalog.REST || objectstore.IsTableInRoot(location, w.root)
}

// ProposeDirectory returns the location of a new history, for a catalog that assigns none. A variant other than "",
// of lowercase letters and digits, gives a directory that no other name or variant has.
func (w *Warehouse) ProposeDirectory(name TableName, variant string) string {
	directory := w.root + "/" + name.getRelativePath()
	if variant != "" {
		directory += "--" + variant
	}
	return directory
}

// CheckWritable returns a fatal.Error if another engine has upgraded the table to an Iceberg format version that is
// readable but not writable.
func (t *Table) CheckWritable() error {
	if version := t.icebergTable.Metadata().FormatVersion(); version > rowLineageVersion {
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("table %s has Iceberg format version %d, and kyma-connect writes versions up to %d",
				t.Name, version, rowLineageVersion), objectstore.UnsupportedVersionRemedy)
	}
	return nil
}

func isSameDirectory(a, b string) bool { return objectstore.IsSameLocation(a, b) }

// LoadOrCreateTable returns the latest state of a table, and creates the table if it does not exist.
func (w *Warehouse) LoadOrCreateTable(ctx context.Context, name TableName) (*Table, error) {
	if existingTable, err := w.LoadTable(ctx, name); !errors.Is(err, ErrNoTable) {
		return existingTable, err
	}
	definition := buildTableDefinition(name, w.ProposeDirectory(name, ""))
	catalogTable, err := w.catalog.CreateTable(ctx, name.Identifier(), definition)
	if errors.Is(err, catalog.ErrTableExists) {
		existingTable, err := w.LoadTable(ctx, name)
		if errors.Is(err, ErrNoTable) && w.catalog.Kind() == catalog.REST {
			// A REST catalog also responds with 404 for a table whose metadata file is missing.
			err = w.NewUnloadableHistoryError(name)
		}
		return existingTable, err
	}
	if err != nil {
		return nil, fatal.PrefixCause("cannot create table "+name.String(), err)
	}
	return w.newTable(ctx, name, catalogTable, false)
}

// buildTableDefinition describes an empty table that has only the system columns.
func buildTableDefinition(name TableName, location string) catalog.TableDefinition {
	return catalog.TableDefinition{
		Schema:     iceberg.NewSchema(0, buildFields(extent.SystemColumns[:])...),
		Location:   location,
		Properties: buildTableProperties(name),
	}
}

func buildTableProperties(name TableName) iceberg.Properties {
	const metricsPrefix = table.MetricsModeColumnConfPrefix + "."
	return iceberg.Properties{
		table.PropertyFormatVersion: strconv.Itoa(icebergFormatVersion),
		formatProperty:              tableFormatVersion,
		nameProperty:                name.String(),
		// The check for replayed rows needs untruncated bounds, and longer key bounds speed up lookups by key.
		metricsPrefix + change.ColumnLSN: "full",
		metricsPrefix + change.ColumnKey: "truncate(64)",
		metricsPrefix + change.ColumnNS:  "full",

		table.ManifestMergeEnabledKey:             "true",
		table.ManifestMinMergeCountKey:            "32",
		table.ManifestTargetSizeBytesKey:          "262144",
		table.MetadataDeleteAfterCommitEnabledKey: "true",
		table.MetadataPreviousVersionsMaxKey:      "12",
	}
}

// SchemaJSON returns the stored form of Schema.
func (t *Table) SchemaJSON() string { return t.Property(schemaProperty) }

// Schema returns a copy of the committed schema. For a table of format 1, the first call on a state can read extents.
func (t *Table) Schema() (*schema.Schema, error) {
	tableSchema, err := t.StoredSchema()
	if err == nil && tableSchema.IsFormat1() {
		err = t.inferFormat1Types(tableSchema)
	}
	return tableSchema, err
}

// StoredSchema is Schema for a caller that needs only the settings, the namespaces or the stored columns. It reads no
// file, so a table of format 1 lacks its logical types.
func (t *Table) StoredSchema() (*schema.Schema, error) {
	tableSchema, err := schema.Parse(t.SchemaJSON())
	if err != nil {
		return nil, fatal.New(fatal.TableIncompatible,
			fmt.Errorf("the property %s of table %s is unreadable: %w", schemaProperty, t.Name, err),
			"Restore it from the table's previous metadata file.")
	}
	return tableSchema, nil
}

// ValueCounts returns a copy of the counts of the values that were written to the table. For a table of format 1, the
// first call on a state can read extents.
func (t *Table) ValueCounts() (schema.Counts, error) {
	if t.isFormat1() {
		storedSchema, err := t.StoredSchema()
		if err != nil {
			return nil, err
		}
		if storedSchema.IsFormat1() { // It is false if the table has had no document.
			return t.countFormat1Values(storedSchema)
		}
	}
	return schema.ParseCounts(t.Property(countsProperty)), nil
}

func (t *Table) isFormat1() bool { return t.Property(formatProperty) == "1" }
