package convert

import (
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// valueWriter writes each value of a field to the primary column if that represents it, or else to the sibling column
// of its type, or else to the field's JSON column.
type valueWriter struct {
	splicer *extent.Splicer
	// These buffers hold one value at a time.
	parsedBytes, convertedBytes, rawBytes, jsonBytes []byte
}

// location is the row or the struct to which a value belongs.
type location struct {
	rowIndex int64
	// parent is the column of the struct, and parentNode is the struct. Both are nil for a row.
	parent          *target
	parentNode      *extent.Node
	repetitionLevel int16
}

// beginValue returns the node of column at the given location, or nil if it has no node or already has a value.
func (w *valueWriter) beginValue(at location, column *target) *extent.Node {
	switch {
	case column == nil || column.column == nil:
		return nil
	case at.parent == nil:
		return w.splicer.BeginValue(column.index, at.rowIndex)
	case at.parent.hasValue[column.index]:
		return nil
	default:
		at.parent.hasValue[column.index] = true
		return at.parentNode.Members[column.index]
	}
}

func newNoColumnError(field *fieldPlan, kind flatten.Kind) error {
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("field %q has no column for a value of type %s", field.field.Path(), kind),
		"The history has the value. This is a bug in kyma-connect: report it, and pin the field as dynamic "+
			"or set current_table: false.")
}

// writeCell writes a value of field that has the type of column.
func (w *valueWriter) writeCell(at location, field *fieldPlan, column *target, cell *extent.Cell) error {
	if node := w.beginValue(at, column); node != nil {
		w.splicer.WriteCell(node, at.repetitionLevel, cell)
	} else if column == nil || column.column == nil || !column.isLiteral {
		return newNoColumnError(field, cell.Kind)
	}
	return nil
}

// writeJSON writes json to the JSON column of field.
func (w *valueWriter) writeJSON(at location, field *fieldPlan, json []byte) error {
	return w.writeCell(at, field, field.jsonTarget, &extent.Cell{Kind: flatten.Dynamic, Bytes: json})
}

// writeStoredValue writes a value from the column of valueSource.
func (w *valueWriter) writeStoredValue(at location, valueSource *source, cells []extent.Cell) error {
	field := valueSource.field
	switch kind := cells[0].Kind; {
	case kind == flatten.Dynamic:
		return w.writeJSONValue(at, valueSource, cells[0].Bytes)
	case kind != flatten.List && kind != flatten.Struct:
		return w.writeScalar(at, field, &scalar{Cell: cells[0]})
	case !w.isConvertible(cells, field.primary, field.primary.listDepth):
		w.jsonBytes = appendJSON(w.jsonBytes[:0], valueSource, cells)
		return w.writeJSON(at, field, w.jsonBytes)
	}
	node := w.beginValue(at, field.primary)
	if node == nil {
		return newNoColumnError(field, cells[0].Kind)
	}
	return w.writeNested(node, at.repetitionLevel, valueSource, cells)
}

// writeJSONValue writes a value that valueSource stores as JSON.
func (w *valueWriter) writeJSONValue(at location, valueSource *source, json []byte) error {
	field := valueSource.field
	if field.primary.acceptsAnyValue() {
		return w.writeJSON(at, field, json)
	}
	value := scalar{json: json}
	w.parseJSON(&value)
	switch {
	case value.Kind == flatten.Null:
		return nil
	case !valueSource.jsonKinds.Has(value.Kind):
		return w.writeJSON(at, field, json)
	case value.Kind != flatten.EmptyList:
		return w.writeScalar(at, field, &value)
	}
	node := w.beginValue(at, field.primary)
	if node == nil {
		return newNoColumnError(field, flatten.List)
	}
	if value.Number == 0 {
		w.splicer.WriteEmptyList(node, at.repetitionLevel)
	}
	for range value.Number {
		w.splicer.WriteNull(node.Element, at.repetitionLevel)
		at.repetitionLevel = node.ElementRepetitionLevel
	}
	return nil
}

func (w *valueWriter) writeScalar(at location, field *fieldPlan, value *scalar) error {
	primary := field.primary
	if primary.hasType(value.Kind, 0) {
		return w.writeCell(at, field, primary, &value.Cell)
	}
	if primary.listDepth == 0 && primary.logical.Kind != flatten.Dynamic {
		if converted, isLossy, ok := w.convertScalar(value, primary.logical); ok {
			err := w.writeCell(at, field, primary, &converted)
			if err == nil && isLossy && field.literalTarget != nil {
				err = w.writeCell(at, field, field.literalTarget, &value.Cell)
			}
			return err
		}
	}
	if sibling := field.siblings[schema.GetSiblingKind(flatten.Class{Kind: value.Kind})]; sibling != nil {
		converted, _, _ := w.convertScalar(value, sibling.logical)
		return w.writeCell(at, field, sibling, &converted)
	}
	if field.jsonTarget == nil {
		return newNoColumnError(field, value.Kind)
	}
	if value.json != nil {
		return w.writeJSON(at, field, value.json)
	}
	w.jsonBytes = appendScalarJSON(w.jsonBytes[:0], &value.Cell)
	return w.writeJSON(at, field, w.jsonBytes)
}

// isConvertible reports whether the innermost type of column, inside listDepth lists, represents a value. The members
// of a struct do not matter, because they have their own sibling members.
func (w *valueWriter) isConvertible(cells []extent.Cell, column *target, listDepth int) bool {
	switch kind := cells[0].Kind; {
	case kind == flatten.Null:
		return true
	case (kind == flatten.List) != (listDepth > 0):
		return false
	case kind == flatten.List:
		for element := range extent.IterateChildren(cells) {
			if !w.isConvertible(element, column, listDepth-1) {
				return false
			}
		}
		return true
	case kind == column.logical.Kind || kind == flatten.Struct:
		return kind == column.logical.Kind
	default:
		_, _, ok := w.convertScalar(&scalar{Cell: cells[0]}, column.logical)
		return ok
	}
}

// writeNested writes a value for which isConvertible is true as the value of node, which is in the primary column.
func (w *valueWriter) writeNested(
	node *extent.Node, repetitionLevel int16, valueSource *source, cells []extent.Cell,
) error {
	switch cells[0].Kind {
	case flatten.Null:
		w.splicer.WriteNull(node, repetitionLevel)
	case flatten.List:
		if len(cells) == 1 {
			w.splicer.WriteEmptyList(node, repetitionLevel)
		}
		for element := range extent.IterateChildren(cells) {
			if err := w.writeNested(node.Element, repetitionLevel, valueSource, element); err != nil {
				return err
			}
			repetitionLevel = node.ElementRepetitionLevel
		}
	case flatten.Struct:
		return w.writeStruct(node, repetitionLevel, valueSource, cells)
	default:
		converted, _, _ := w.convertScalar(&scalar{Cell: cells[0]}, valueSource.field.primary.logical)
		w.splicer.WriteCell(node, repetitionLevel, &converted)
	}
	return nil
}

func (w *valueWriter) writeStruct(
	node *extent.Node, repetitionLevel int16, structSource *source, cells []extent.Cell,
) (err error) {
	column := structSource.field.primary
	clear(column.hasValue)
	at := location{parent: column, parentNode: node, repetitionLevel: repetitionLevel}
	for member := range extent.IterateChildren(cells) {
		if memberSource := structSource.members[member[0].MemberIndex]; memberSource.field != nil {
			err = w.writeStoredValue(at, memberSource, member)
		} else {
			err = w.writeCell(at, structSource.field, column.dynamicMember, &member[0])
		}
		if err != nil {
			return err
		}
	}
	for i, hasValue := range column.hasValue {
		if !hasValue {
			w.splicer.WriteNull(node.Members[i], repetitionLevel)
		}
	}
	return nil
}
