package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const dynamicColumn = "_kyma_dynamic"

// recoverStoredValues returns the values of a stored row or struct by field name. It fails if a field has two values.
// A struct's _kyma_dynamic is returned as a value, and a row's is not read.
func recoverStoredValues(fields []*schema.Field, stored Row) (Row, error) {
	values := Row{}
	for _, field := range fields {
		columns := field.Stored
		if field.Type != flatten.Null {
			columns = append(slices.Clip(columns), &schema.StoredColumn{Name: field.Column(), Kind: field.Type})
		}
		for _, column := range columns {
			if stored[column.Name] == nil {
				continue
			}
			value, err := recoverStoredValue(column, stored[column.Name])
			if err == nil {
				err = values.addValue(field.Name, value)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

func recoverStoredValue(column *schema.StoredColumn, stored any) (_ any, err error) {
	switch stored := stored.(type) {
	case List:
		elements := make(List, len(stored))
		for i := 0; i < len(stored) && err == nil; i++ {
			elements[i], err = recoverStoredValue(column, stored[i])
		}
		return elements, err
	case Row:
		members, err := recoverStoredValues(column.Members, stored)
		if err == nil && stored[dynamicColumn] != nil {
			members[dynamicColumn], err = parseDynamic(stored.Text(dynamicColumn))
		}
		return members, err
	case string:
		if column.Kind == flatten.Dynamic {
			return ParseJSON(stored)
		}
	}
	return stored, nil
}

// recoverFields returns the values of a history row by field name.
func (t *Table) recoverFields(row Row) (Row, error) {
	values, err := recoverStoredValues(t.Schema.Fields, row)
	if err != nil || row[dynamicColumn] == nil {
		return values, err
	}
	dynamic, err := parseDynamic(row.Text(dynamicColumn))
	for i := 0; i < len(dynamic) && err == nil; i++ {
		err = values.addValue(caseSuffix.ReplaceAllString(dynamic[i].Key, ""), dynamic[i].Value)
	}
	return values, err
}

func parseDynamic(dynamicJSON string) (Object, error) {
	parsed, err := ParseJSON(dynamicJSON)
	dynamic, _ := parsed.(Object)
	if err != nil || len(dynamic) == 0 {
		return nil, fmt.Errorf("_kyma_dynamic is %q, not an object with members: %w", dynamicJSON, err)
	}
	return dynamic, nil
}

func (r Row) addValue(fieldName string, value any) error {
	if r[fieldName] != nil {
		return fmt.Errorf("the field %q has two values: %.200s and %.200s",
			fieldName, fmt.Sprint(r[fieldName]), fmt.Sprint(value))
	}
	r[fieldName] = value
	return nil
}

// RecoverViewFields renames the columns of rows, which ParseQueryRows returned for the table's view, to the names of
// their fields. It adds the values in _kyma_dynamic whose fields exceed max_columns. It fails if a field has a value in
// two of its primary and sibling columns.
func (t *Table) RecoverViewFields(rows map[string]Row) error {
	fields := t.Schema.Fields
	if t.Schema.Key != nil {
		fields = append(slices.Clip(fields), t.Schema.Key)
	}
	for key, row := range rows {
		values, err := recoverLogicalValues(fields, row)
		if err != nil {
			return fmt.Errorf("key %s: %w", key, err)
		}
		dynamic, _ := row[dynamicColumn].(Object)
		for _, member := range dynamic {
			if t.Schema.FindField(member.Key) == nil && !caseSuffix.MatchString(member.Key) {
				values[member.Key] = member.Value
			}
		}
		rows[key] = values
	}
	return nil
}

// recoverLogicalValues returns the values of a view's row, or of one of its structs, by field name.
func recoverLogicalValues(fields []*schema.Field, columns Row) (Row, error) {
	unlistedColumns := maps.Clone(columns)
	values := Row{}
	for _, field := range fields {
		if columns[field.Column()] != nil {
			value, err := recoverPrimaryValue(field, columns[field.Column()])
			if err != nil {
				return nil, err
			}
			values[field.Name] = value
			delete(unlistedColumns, field.Column())
		}
		for suffix, name := range field.SuffixedNames {
			if columns[name] == nil || strings.HasSuffix(suffix, "_list") {
				continue
			}
			if err := values.addValue(field.Name, columns[name]); err != nil {
				return nil, err
			}
			delete(unlistedColumns, name)
		}
	}
	for name, value := range unlistedColumns {
		if name != dynamicColumn {
			return nil, fmt.Errorf("the column %q belongs to no field", name)
		}
		values[name] = value
	}
	return values, nil
}

// recoverPrimaryValue converts the structs in value, which is in the primary column of field, to rows.
func recoverPrimaryValue(field *schema.Field, value any) (_ any, err error) {
	structIndex := slices.IndexFunc(field.Stored, func(column *schema.StoredColumn) bool {
		return column.Kind == flatten.Struct && column.ListDepth == field.Logical.ListDepth
	})
	if field.Logical.Kind != flatten.Struct || structIndex < 0 {
		return value, nil
	}
	switch value := value.(type) {
	case []any:
		elements := make(List, len(value))
		for i := 0; i < len(value) && err == nil; i++ {
			elements[i], err = recoverPrimaryValue(field, value[i])
		}
		return elements, err
	case Object:
		return recoverLogicalValues(field.Stored[structIndex].Members, value.toRow())
	default:
		return value, nil
	}
}
