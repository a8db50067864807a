package live

import (
	"cmp"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
)

// The methods in this file accept nil vectors. They then only detect mismatches.

func getVector(vectors []*duckdb.Vector, index int) *duckdb.Vector {
	if vectors == nil {
		return nil
	}
	return vectors[index]
}

// writeField writes value, which is not null, to the column of field that it belongs to. vectors has the columns of the
// enclosing table or struct.
func (c *rowConverter) writeField(
	field *fieldLayout, value *flatten.Value, vectors []*duckdb.Vector, row int,
) (isPrimary bool, err error) {
	logical := &field.Logical
	raw := value.Raw
	primaryVector := getVector(vectors, field.primaryIndex)
	if isLossy, ok := logical.ConvertToPrimary(value); ok {
		if isLossy && field.literal != nil {
			literalVector := getVector(vectors, field.literal.primaryIndex)
			err = c.writeScalar(literalVector, row, &flatten.Value{Raw: raw}, flatten.String)
		} else if isLossy {
			c.reportMissingColumn(field, flatten.Class{Kind: flatten.String})
		}
		return true, cmp.Or(err, c.writeScalar(primaryVector, row, value, cmp.Or(logical.Kind, flatten.String)))
	}
	class := c.classifyValue(field, value)
	if (logical.ListDepth > 0 || logical.Kind == flatten.Struct) && logical.Represents(class) {
		return true, c.writeNested(field, primaryVector, row, raw, logical.ListDepth)
	}
	if logical.CanChangeFor(class) && !slices.Contains(field.Classes, class) {
		c.reportMismatch(&typeMismatch{field: field, class: class})
	}
	kind := schema.GetSiblingKind(class)
	siblingIndex, hasSibling := field.siblingIndexes[kind]
	if !hasSibling {
		c.reportMissingColumn(field, class)
		return false, nil
	}
	value.ConvertExactly(kind)
	return false, c.writeScalar(getVector(vectors, siblingIndex), row, value, kind)
}

func (c *rowConverter) classifyValue(field *fieldLayout, value *flatten.Value) flatten.Class {
	switch {
	case value.Kind == flatten.List:
		return c.shape.ClassifyList(value.Raw.Data, field.nesting)
	case field.members != nil && field.IsMember() && value.Raw.Type == rawbson.Document &&
		!c.shape.IsIDMap(value.Raw.Data):
		return flatten.Class{Kind: flatten.Struct}
	case field.parsesStrings && value.Kind == flatten.String:
		if parsed := value.ParseString(); parsed.Kind != flatten.String {
			return flatten.Class{Kind: parsed.Classify(), IsParsed: true}
		}
	}
	return flatten.Class{Kind: value.Classify()}
}

func (c *rowConverter) reportMismatch(mismatch *typeMismatch) {
	c.mismatch = cmp.Or(c.mismatch, mismatch)
}

// reportMissingColumn reports that no column has a value of field, if the statement would read a new column.
func (c *rowConverter) reportMissingColumn(field *fieldLayout, class flatten.Class) {
	if field.IsMember() || !c.plan.NamesAllColumns {
		c.reportMismatch(&typeMismatch{field: field, class: class})
	}
}

func (c *rowConverter) writeScalar(
	vector *duckdb.Vector, row int, value *flatten.Value, kind flatten.Kind,
) (err error) {
	if vector == nil {
		return nil
	}
	switch kind {
	case flatten.String:
		if value.Raw.Type == rawbson.String {
			vector.SetVarchar(row, value.Raw.Text())
		} else {
			c.scratch = value.AppendText(c.scratch[:0])
			vector.SetVarchar(row, c.scratch)
		}
	case flatten.Dynamic:
		c.scratch, err = value.AppendJSON(c.scratch[:0])
		vector.SetVarchar(row, c.scratch)
	case flatten.Decimal:
		c.scratch = value.AppendUnscaled(c.scratch[:0])
		vector.SetInt128(row, c.scratch)
	case flatten.Bool:
		vector.SetBool(row, value.Number != 0)
	case flatten.Int, flatten.Date:
		vector.SetInt32(row, int32(value.Number))
	default:
		vector.SetInt64(row, value.Number)
	}
	return err
}

// writeNested writes raw, a value that the primary column of field represents or an element of such a value. It is
// listDepth lists above the innermost elements.
func (c *rowConverter) writeNested(
	field *fieldLayout, vector *duckdb.Vector, row int, raw rawbson.Value, listDepth uint8,
) error {
	switch {
	case raw.Type == rawbson.Null || raw.Type == rawbson.Undefined || (vector == nil && field.members == nil):
		return nil
	case listDepth > 0:
		return c.writeList(field, vector, row, raw.Data, listDepth)
	case field.members != nil:
		return c.writeStruct(field, vector, row, raw.Data)
	default:
		var element flatten.Value
		element.SetRaw(raw, &c.shape.Settings)
		element.ConvertExactly(field.Logical.Kind) // The class of the list guarantees that this succeeds.
		return c.writeScalar(vector, row, &element, field.Logical.Kind)
	}
}

func (c *rowConverter) writeList(
	field *fieldLayout, vector *duckdb.Vector, row int, array []byte, listDepth uint8,
) (err error) {
	var elementVector *duckdb.Vector
	var elementRow int
	if vector != nil {
		length := 0
		for elements := rawbson.NewIterator(array); elements.Next(); {
			length++
		}
		elementVector, elementRow, err = vector.SetList(row, length)
	}
	elements := rawbson.NewIterator(array)
	for ; err == nil && elements.Next(); elementRow++ {
		err = c.writeNested(field, elementVector, elementRow, elements.Value(), listDepth-1)
	}
	return cmp.Or(err, elements.Err())
}

func (c *rowConverter) writeStruct(field *fieldLayout, vector *duckdb.Vector, row int, object []byte) (err error) {
	var vectors []*duckdb.Vector
	if vector != nil {
		vectors = vector.SetStruct(row)
	}
	layout := field.members
	seenOffset := len(c.seenMembers)
	c.seenMembers = append(c.seenMembers, make([]bool, len(layout.fields))...)
	var dynamicJSON []byte
	var value flatten.Value
	members := rawbson.NewIterator(object)
	for err == nil && members.Next() {
		member, unlistedName := layout.resolveMember(members.Key(), c.seenMembers[seenOffset:])
		value.SetRaw(members.Value(), &c.shape.Settings)
		switch {
		case value.Kind == flatten.Null:
		case member != nil:
			_, err = c.writeField(member, &value, vectors, row)
		case layout.hasDynamicMember && (field.FindPrimaryStruct().IsFull || len(unlistedName) > flatten.MaxNameBytes):
			dynamicJSON, err = value.AppendJSON(extjson.AppendKey(append(dynamicJSON, ','), []byte(unlistedName)))
		default:
			c.reportMismatch(&typeMismatch{field: field, isNewMember: true})
		}
	}
	c.seenMembers = c.seenMembers[:seenOffset]
	if dynamicJSON != nil && vectors != nil {
		dynamicJSON[0] = '{'
		vectors[len(vectors)-1].SetVarchar(row, append(dynamicJSON, '}'))
	}
	return cmp.Or(err, members.Err())
}

// resolveMember returns the member for the next occurrence of key in a struct, and marks it in isSeen. If there is no
// such member, it returns the name that the member would have.
func (l *structLayout) resolveMember(key []byte, isSeen []bool) (member *fieldLayout, unlistedName string) {
	member = l.fieldsByKey[string(key)]
	occurrence := 1
	for member != nil && isSeen[member.fieldIndex] {
		occurrence++
		member = l.fieldsByName[flatten.GetMemberName(string(key), occurrence)]
	}
	if member == nil {
		return nil, flatten.GetMemberName(string(key), occurrence)
	}
	isSeen[member.fieldIndex] = true
	return member, ""
}
