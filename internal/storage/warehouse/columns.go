package warehouse

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// ResolveColumns returns the stored columns of tableSchema, which the table must have committed. They end with
// extent.ObservedAtColumn, unless the table has not been written since format 1.
func (t *Table) ResolveColumns(tableSchema *schema.Schema) ([]extent.Column, error) {
	return resolveColumns(t.Name, tableSchema, t.icebergTable.Schema())
}

func resolveColumns(
	name TableName, tableSchema *schema.Schema, icebergSchema *iceberg.Schema,
) ([]extent.Column, error) {
	fields := indexFieldsByName(icebergSchema.Fields())
	columns := extent.ListStoredColumns(tableSchema.Fields)
	if _, ok := fields[extent.ObservedAtColumn.Name]; ok {
		columns = append(columns, extent.ObservedAtColumn)
	}
	for i := range columns {
		if !assignFieldIDs(&columns[i], fields) {
			return nil, fatal.New(fatal.TableIncompatible,
				fmt.Errorf("another program has changed the column %q of table %s", columns[i].Name, name),
				"Undo that change, or write to a new table.")
		}
	}
	return columns, nil
}

// indexFieldsByName is used instead of iceberg.Schema.FindFieldByName, which treats a dot as a path separator.
func indexFieldsByName(fields []iceberg.NestedField) map[string]iceberg.NestedField {
	fieldsByName := make(map[string]iceberg.NestedField, len(fields))
	for _, field := range fields {
		fieldsByName[field.Name] = field
	}
	return fieldsByName
}

// assignFieldIDs copies the IDs of column from the one of fields that has its name, and reports whether that field has
// its type.
func assignFieldIDs(column *extent.Column, fields map[string]iceberg.NestedField) bool {
	field, ok := fields[column.Name]
	column.ID = field.ID
	fieldType := field.Type
	for i := range column.ElementIDs {
		listType, isList := fieldType.(*iceberg.ListType)
		if !isList {
			return false
		}
		column.ElementIDs[i] = listType.ElementID
		fieldType = listType.Element
	}
	structType, isStruct := fieldType.(*iceberg.StructType)
	if !isStruct || len(column.Members) == 0 {
		return ok && len(column.Members) == 0 && fieldType.Equals(extent.GetIcebergType(column.Kind))
	}
	members := indexFieldsByName(structType.FieldList)
	for i := range column.Members {
		if !assignFieldIDs(&column.Members[i], members) {
			return false
		}
	}
	return true
}

// stageSchemaUpdate starts a transaction that adds or widens columns to match newSchema.
func (t *Table) stageSchemaUpdate(newSchema *schema.Schema) (*table.Transaction, *iceberg.Schema, error) {
	txn := t.icebergTable.NewTransaction()
	_, hasObservedAt := t.icebergTable.Schema().FindFieldByName(extent.ObservedAtColumn.Name)
	if hasObservedAt && newSchema.String() == t.SchemaJSON() {
		return txn, t.icebergTable.Schema(), nil
	}
	oldSchema, err := t.StoredSchema()
	if err != nil {
		return nil, nil, err
	}
	oldColumns, err := t.ResolveColumns(oldSchema)
	if err != nil {
		return nil, nil, err
	}
	update := txn.UpdateSchema(true, false)
	newColumns := append([]extent.Column{extent.ObservedAtColumn}, extent.ListStoredColumns(newSchema.Fields)...)
	if !stageColumnChanges(update, nil, oldColumns, newColumns) {
		return txn, t.icebergTable.Schema(), nil
	}
	if err := update.Commit(); err != nil {
		return nil, nil, err
	}
	stagedTable, err := txn.StagedTable()
	if err != nil {
		return nil, nil, err
	}
	return txn, stagedTable.Schema(), nil
}

// stageColumnChanges adds to update the differences between the old and the new members of the struct at parentPath,
// and reports whether there are any.
func stageColumnChanges(
	update *table.UpdateSchema, parentPath []string, oldColumns, newColumns []extent.Column,
) (hasChanges bool) {
	oldColumnsByName := make(map[string]*extent.Column, len(oldColumns))
	for i := range oldColumns {
		oldColumnsByName[oldColumns[i].Name] = &oldColumns[i]
	}
	for _, column := range newColumns {
		oldColumn := oldColumnsByName[column.Name]
		path := append(slices.Clip(parentPath), column.Name)
		elementPath := slices.Concat(path, slices.Repeat([]string{"element"}, len(column.ElementIDs)))
		switch {
		case oldColumn == nil:
			update.AddColumn(path, column.BuildIcebergType(new(0)), "", false, nil)
		case oldColumn.Kind != column.Kind:
			widerType := iceberg.Optional[iceberg.Type]{Val: extent.GetIcebergType(column.Kind), Valid: true}
			update.UpdateColumn(elementPath, table.ColumnUpdate{FieldType: widerType})
		case len(column.Members) == 0 || !stageColumnChanges(update, elementPath, oldColumn.Members, column.Members):
			continue
		}
		hasChanges = true
	}
	return hasChanges
}
