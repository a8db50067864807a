package live

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/sql/pushdown"
)

// fieldTarget caches the destination of a field's values.
type fieldTarget struct {
	isResolved bool
	// field is nil if the field has no column. isRead is true if the scan needs its values.
	field  *fieldLayout
	isRead bool
	// comparedTypes is set if a pushed limit depends on the field. See pushdown.Scan.GetUncheckedTypes.
	comparedTypes, uncheckedTypes []rawbson.Type
}

// rowConverter converts documents to rows. It is not safe for concurrent use.
type rowConverter struct {
	*collectionScan
	flattener flatten.Flattener[fieldTarget]
	keyTarget fieldTarget
	// columnVectors has the vector of each column of the table, or nil for a column that is not written.
	columnVectors                 []*duckdb.Vector
	keyText, scratch, dynamicJSON []byte
	groups                        flatten.GroupWriter
	// seenMembers is a stack that has a flag for each member of the structs that are being written.
	seenMembers []bool
	// change holds the last converted document and its key.
	change change.Change
	// mismatch is a value of that document that needs other columns. Such a value is left NULL.
	mismatch *typeMismatch
	// uncheckedColumn is a column whose value in that document the server did not filter or sort as SQL does.
	uncheckedColumn *pushdown.Column
}

func (s *collectionScan) newConverter() *rowConverter {
	converter := &rowConverter{collectionScan: s, columnVectors: make([]*duckdb.Vector, len(s.columns))}
	converter.flattener.SetExtractedFields(s.policy.ListExtractedFields(s.schemaState.schema))
	converter.keyTarget = s.resolveTarget(s.key)
	return converter
}

func (s *collectionScan) resolveTarget(field *fieldLayout) fieldTarget {
	target := fieldTarget{isResolved: true, field: field, isRead: field != nil && s.readFieldNames[field.Name]}
	if target.isRead {
		if uncheckedTypes, isChecked := s.uncheckedTypes[field.plannerColumn]; isChecked {
			target.comparedTypes = s.plannerTable.ListComparedTypes(field.plannerColumn.Kind)
			target.uncheckedTypes = uncheckedTypes
		}
	}
	return target
}

// setVectors sets the chunk to which convertDocument writes.
func (c *rowConverter) setVectors(vectors []duckdb.Vector) {
	for i, columnIndex := range c.columnIndexes {
		c.columnVectors[columnIndex] = &vectors[i]
	}
}

// convertDocument writes document at row of vectors, which must have been passed to setVectors. In a converter that
// has had no vectors, it only sets c.mismatch and c.uncheckedColumn.
func (c *rowConverter) convertDocument(document []byte, vectors []duckdb.Vector, row int) (err error) {
	c.change.Doc = document
	c.mismatch = nil
	c.uncheckedColumn = nil
	c.dynamicJSON = c.dynamicJSON[:0]
	if c.needsKey || c.keyTarget.isRead {
		err = c.convertKey(rawbson.Lookup(document, schema.KeyName), row)
	}
	if err == nil {
		err = c.flattener.Flatten(c.shape, &c.change, func(cells []flatten.Cell[fieldTarget]) error {
			return c.convertCells(cells, row)
		})
	}
	c.dynamicJSON = c.groups.Flush(c.dynamicJSON)
	if err != nil {
		return c.wrapDocumentError(document, err)
	}
	if vectors != nil {
		c.writeSystemColumns(vectors, row)
	}
	return nil
}

// convertKey sets c.change.Key, and writes the columns of _id.
func (c *rowConverter) convertKey(id rawbson.Value, row int) (err error) {
	c.change.Key, c.keyText = extractKey(c.keyText[:0], id)
	if !c.keyTarget.isRead || c.change.Key.Type == "" {
		return nil
	}
	var value flatten.Value
	switch id.Type {
	case rawbson.ObjectID, rawbson.String, rawbson.Int32, rawbson.Binary: // Decoding the key would give id itself.
		value.SetRaw(id, &c.shape.Settings)
	default:
		if value, err = c.shape.NewKeyValue(c.change.Key); err != nil {
			return err
		}
	}
	if value.Kind == flatten.Null {
		return nil
	}
	return c.convertValue(&c.keyTarget, &value, id.Type, row)
}

func (c *rowConverter) convertCells(cells []flatten.Cell[fieldTarget], row int) (err error) {
	for i := 0; i < len(cells) && err == nil; i++ {
		cell := &cells[i]
		target := &cell.Field.State
		if !target.isResolved {
			*target = c.resolveTarget(c.fieldsByName[cell.Field.Name])
		}
		switch {
		case cell.Kind == flatten.Null:
		case target.isRead:
			err = c.convertValue(target, &cell.Value, cell.Raw.Type, row)
		case target.field == nil && c.needsDynamic:
			err = c.addDynamicValue(cell)
		default:
			// Without SkippedType, scanning _kyma_dynamic and one column of 500-byte documents takes 15% more CPU time.
			cell.Field.SkippedType = cell.Raw.Type
		}
	}
	return err
}

// convertValue writes value, which has bsonType on the server, to the columns of target.
func (c *rowConverter) convertValue(target *fieldTarget, value *flatten.Value, bsonType rawbson.Type, row int) error {
	isPrimary, err := c.writeField(target.field, value, c.columnVectors, row)
	if slices.Contains(target.uncheckedTypes, bsonType) ||
		(!isPrimary && slices.Contains(target.comparedTypes, bsonType)) {
		c.uncheckedColumn = target.field.plannerColumn
	}
	return err
}

func (c *rowConverter) addDynamicValue(cell *flatten.Cell[fieldTarget]) (err error) {
	if len(c.dynamicJSON) == 0 {
		c.dynamicJSON = append(c.dynamicJSON, '{')
	}
	if cell.Field.Group != nil {
		return cell.AddToGroup(&c.groups, extjson.Relaxed)
	}
	if len(c.dynamicJSON) > 1 {
		c.dynamicJSON = append(c.dynamicJSON, ',')
	}
	c.dynamicJSON, err = cell.AppendJSON(append(c.dynamicJSON, cell.Field.JSONKey()...))
	return err
}

// writeSystemColumns writes the projected system columns. The LSN and the times stay NULL, because a live scan reads
// documents and not change events.
func (c *rowConverter) writeSystemColumns(vectors []duckdb.Vector, row int) {
	key := c.change.Key
	for _, i := range c.systemVectorIndexes {
		switch name := c.columns[c.columnIndexes[i]].Name; {
		case name == change.ColumnKey && key.Type != "":
			vectors[i].SetVarchar(row, key.Text)
		case name == change.ColumnKeyType && key.Type != "":
			vectors[i].SetVarchar(row, append(c.scratch[:0], key.Type...))
		case name == change.ColumnNS:
			vectors[i].SetVarchar(row, c.namespaceText)
		case name == change.ColumnOp:
			vectors[i].SetVarchar(row, insertOpName)
		case name == change.ColumnDynamic && len(c.dynamicJSON) > 0:
			vectors[i].SetVarchar(row, append(c.dynamicJSON, '}'))
		}
	}
}

var insertOpName = []byte(change.Insert.String())

// convertGroup writes group, a result of the pushed $group stage, to vectors at row.
func (c *rowConverter) convertGroup(group []byte, vectors []duckdb.Vector, row int) (err error) {
	grouping := c.plan.Grouping
	var valueBuffer [16]flatten.Value
	values, mismatchedColumn := grouping.AppendGroupValues(valueBuffer[:0], group)
	if mismatchedColumn != nil {
		return c.restrictToFilter(mismatchedColumn)
	}
	for i, columnIndex := range c.columnIndexes {
		valueIndex := len(grouping.Keys) + columnIndex - len(c.plan.Table.Columns)
		if columnIndex < len(c.plan.Table.Columns) {
			valueIndex = slices.Index(grouping.Keys, c.plan.Table.Columns[columnIndex])
		}
		if valueIndex >= 0 && values[valueIndex].Kind != flatten.Null && err == nil {
			err = c.writeScalar(&vectors[i], row, &values[valueIndex], values[valueIndex].Kind)
		}
	}
	return err
}
