package viewsql

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// sourceLister returns the sources of a field of a row, or of a member of a struct.
type sourceLister func(*schema.Field) []source

// buildColumn returns the expression of a logical column. It is the bare stored column if that has the logical type and
// all the values, so that an engine can push filters and projections into the scan.
func (b *selectBuilder) buildColumn(column schema.Column, listSources sourceLister) string {
	field := column.Field
	columns := field.ListColumns()
	var values, guards []string
	for _, fieldSource := range listSources(field) {
		values = append(values, b.listValues(fieldSource, column, columns)...)
		if b.persistent != nil && !column.IsSibling {
			guards = append(guards, b.listUnreadableValues(fieldSource, columns)...)
		}
	}
	parsedField := field.FindParsedField()
	if parsedField != nil && !column.IsSibling && column.Kind == flatten.String {
		values = append(values, b.listLossyStrings(parsedField, listSources(parsedField))...)
	}
	value := buildCoalesce(values...)
	switch {
	case value == "":
		value = b.buildNull(column)
	case column.Kind == flatten.Dynamic:
		value = b.buildCast(value, column.Kind)
	}
	for _, guard := range guards {
		value = buildCoalesce(value, buildCase(b.raiseTypeChanged(field), guard+" IS NOT NULL"))
	}
	return value
}

// listValues returns expressions for those values of fieldSource that belong to column. columns lists all the logical
// columns of the field.
func (b *selectBuilder) listValues(fieldSource source, column schema.Column, columns []schema.Column) []string {
	if column.Kind == flatten.Dynamic {
		return []string{b.selectJSON(fieldSource, columns)}
	}
	var values []string
	for _, reading := range fieldSource.readings {
		primary := b.convertValue(reading, columns[0])
		switch {
		case !column.IsSibling:
			values = append(values, primary.sql)
		case reading.getSiblingKind() == column.Kind && !primary.isTotal:
			value := b.convertScalar(reading, schema.LogicalType{Kind: column.Kind}).sql
			values = append(values, buildCase(value, listNullConditions(primary.sql)...))
		}
	}
	return values
}

// listNullConditions returns conditions that are true if each of values that is not empty is NULL.
func listNullConditions(values ...string) (conditions []string) {
	for _, value := range values {
		if value != "" {
			conditions = append(conditions, value+" IS NULL")
		}
	}
	return conditions
}

func hasSibling(columns []schema.Column, kind flatten.Kind) bool {
	return slices.ContainsFunc(columns[1:], func(column schema.Column) bool { return column.Kind == kind })
}

// selectJSON returns an expression for the JSON text of those values of fieldSource that belong to the field's JSON
// column, or "" if none does.
func (b *selectBuilder) selectJSON(fieldSource source, columns []schema.Column) string {
	primary := columns[0]
	stored := fieldSource.stored
	if primary.Kind == flatten.Dynamic && primary.Field.Logical.Coerces {
		return b.formatJSON(stored)
	}
	if stored.getSiblingKind() != flatten.Dynamic || fieldSource.isScalar {
		return ""
	}
	var otherValues []string
	for _, reading := range fieldSource.readings {
		converted := b.convertValue(reading, primary)
		kind := reading.getSiblingKind()
		switch {
		case converted.isTotal && reading == stored:
			return ""
		case kind != flatten.Dynamic && (!fieldSource.hasUnlistedKinds || hasSibling(columns, kind)):
			otherValues = append(otherValues, reading.sql)
		default:
			otherValues = append(otherValues, converted.sql)
		}
	}
	return buildCase(b.formatJSON(stored), listNullConditions(otherValues...)...)
}

// listLossyStrings returns expressions for the strings of field that are parsed as they are read, and that their
// parsed values do not reproduce.
func (b *selectBuilder) listLossyStrings(field *schema.Field, sources []source) (values []string) {
	for _, fieldSource := range sources {
		for _, reading := range fieldSource.readings {
			if reading.kind != flatten.String || reading.listDepth > 0 {
				continue
			}
			if parsed := b.convertValue(reading, field.ListColumns()[0]); parsed.sql != "" && !parsed.isTotal {
				isLossy := b.buildLossyCondition(reading.sql, field.Logical.Kind)
				values = append(values, buildCase(reading.sql, isLossy, parsed.sql+" IS NOT NULL"))
			}
		}
	}
	return values
}

// convertValue converts value to the type of target, which is a primary column or the elements of one. It converts
// nothing to JSON.
func (b *selectBuilder) convertValue(value typedValue, target schema.Column) conversion {
	switch {
	case value.listDepth > 0 && target.ListDepth > 0:
		return b.convertList(value, target)
	case value.listDepth == 0 && value.kind == flatten.Null:
		return conversion{b.buildNull(target), true}
	case value.listDepth > 0 || target.ListDepth > 0 || target.Kind == flatten.Dynamic:
		return conversion{}
	case value.kind == flatten.Struct && target.Kind == flatten.Struct:
		return conversion{b.convertStruct(value, target), true}
	}
	logical := target.Field.Logical
	logical.Kind = target.Kind
	// A view keeps an int column as BIGINT. Unless it is pinned, the column accepts a long by widening.
	if b.persistent != nil && logical.Kind == flatten.Int && (!logical.IsPinned || logical.ListDepth > 0) {
		logical.Kind = flatten.Long
	}
	return b.convertScalar(value, logical)
}

// convertList converts a list if each of its elements is NULL or converts.
func (b *selectBuilder) convertList(list typedValue, target schema.Column) conversion {
	element := b.enterLambda()
	defer b.leaveLambda()
	target.ListDepth--
	converted := b.convertValue(list.getElement(element), target)
	convertedList := list.sql
	if converted.sql != element {
		convertedList = fmt.Sprintf(b.transformFormat, list.sql, element, cmp.Or(converted.sql, b.buildNull(target)))
	}
	if converted.isTotal {
		return conversion{convertedList, true}
	}
	isMismatch := element + " IS NOT NULL"
	if converted.sql != "" {
		isMismatch += " AND " + converted.sql + " IS NULL"
	}
	mismatchCount := b.listLength.applyTo(fmt.Sprintf(b.filterFormat, list.sql, element, isMismatch))
	return conversion{sql: buildCase(convertedList, mismatchCount+" = 0")}
}

// convertStruct returns an expression for a struct that has the logical columns of the members of value.
func (b *selectBuilder) convertStruct(value typedValue, target schema.Column) string {
	listSources := func(member *schema.Field) []source { return b.listMemberSources(member, value.sql) }
	storedColumns := extent.ListStoredColumns(value.structColumn.Members)
	// A later commit may add members to the stored struct.
	isUnchanged := b.persistent == nil && len(storedColumns) == len(target.Members)
	members := make([]structMember, len(target.Members))
	for i, column := range target.Members {
		storedValue := b.accessMember(value.sql, column.Name)
		members[i] = structMember{name: column.Name, typeName: b.formatType(column)}
		if column.Field == nil {
			members[i].value = b.buildCast(storedValue, column.Kind)
		} else {
			members[i].value = b.buildColumn(column, listSources)
		}
		isUnchanged = isUnchanged && storedColumns[i].Name == column.Name && members[i].value == storedValue
	}
	if isUnchanged {
		return value.sql
	}
	return buildCase(b.buildStruct(members), value.sql+" IS NOT NULL")
}
