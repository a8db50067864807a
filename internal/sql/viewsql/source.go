package viewsql

import (
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// typedValue is an SQL expression and its type.
type typedValue struct {
	sql string
	// kind is the type of the value or, in a list, of the innermost elements. Dynamic is JSON text. The elements of a
	// list of the kind Null stand for NULL, whatever their values.
	kind      flatten.Kind
	listDepth uint8
	// structColumn describes the members of a Struct.
	structColumn *schema.StoredColumn
	// isUnparsable is true for the text form of a value that is not a string, such as an ObjectId.
	isUnparsable bool
}

// getElement returns the element, with the given name, of a list.
func (v typedValue) getElement(name string) typedValue {
	v.sql = name
	v.listDepth--
	return v
}

// getSiblingKind returns the type of the column for a value that the primary column does not represent.
func (v typedValue) getSiblingKind() flatten.Kind {
	return schema.GetSiblingKind(flatten.Class{Kind: v.kind, ListDepth: v.listDepth})
}

// source is a location that stores values of a field. In each row, at most one source of a field is not NULL.
type source struct {
	stored typedValue
	// readings has the stored value under each type that it can have. At most one of them is not NULL. For JSON, all
	// are NULL if the value is neither a scalar nor an empty list.
	readings []typedValue
	// hasUnlistedKinds is true for JSON that can have a scalar for which the field has no column.
	hasUnlistedKinds bool
	// isScalar is true for JSON that always has a reading.
	isScalar bool
}

func newTypedSource(stored typedValue) source {
	return source{stored: stored, readings: []typedValue{stored}}
}

// allKinds is the set of the kinds that a value in JSON can have.
const allKinds = flatten.Kinds(1<<flatten.NumKinds - 1)

// listFieldSources returns the sources of a top-level field.
func (b *selectBuilder) listFieldSources(field *schema.Field) []source {
	if b.isEmpty {
		return nil
	}
	if field == b.schema.Key {
		return b.listKeySources()
	}
	sources, ok := b.sourcesByField[field]
	if ok {
		return sources
	}
	switch {
	case field.Type == flatten.Dynamic && field.Coerces: // A pin has stored scalars in the column.
		sources = append(sources, b.newJSONSource(field, b.readColumn(field.Column()), allKinds))
	case field.Type != flatten.Null:
		column := &schema.StoredColumn{Name: field.Column(), Kind: field.Type}
		sources = append(sources, b.newStoredSource(field, column, b.readColumn(column.Name)))
	case b.persistent != nil && isPromotable(field):
		sources = append(sources, b.newPromotedSource(field))
	}
	for _, column := range field.Stored {
		sources = append(sources, b.newStoredSource(field, column, b.readColumn(column.Name)))
	}
	if field.DynamicKinds != 0 || b.persistent != nil {
		sources = append(sources, b.newDynamicSource(field))
	}
	b.sourcesByField[field] = sources
	return sources
}

// listMemberSources returns the sources of member in the struct structValue.
func (b *selectBuilder) listMemberSources(member *schema.Field, structValue string) (sources []source) {
	for _, column := range member.Stored {
		sources = append(sources, b.newStoredSource(member, column, b.accessMember(structValue, column.Name)))
	}
	return sources
}

func (b *selectBuilder) newStoredSource(field *schema.Field, column *schema.StoredColumn, sql string) source {
	if column.Kind != flatten.Dynamic {
		stored := typedValue{sql: sql, kind: column.Kind, listDepth: column.ListDepth, structColumn: column}
		return newTypedSource(stored)
	}
	kinds := flatten.Kinds(0).With(flatten.Dynamic)
	if field.IsMember() && isPinnedAsDecimal(field) { // An outlier in another decimal mode can be a decimal.
		kinds = kinds.With(flatten.Decimal)
	}
	return b.newJSONSource(field, sql, kinds)
}

func isPinnedAsDecimal(field *schema.Field) bool {
	return field.Logical.Coerces && field.Logical.Kind == flatten.Decimal
}

// newDynamicSource returns the source for the field's member of _kyma_dynamic.
func (b *selectBuilder) newDynamicSource(field *schema.Field) source {
	extractJSON := b.extractJSON
	if slices.Contains(b.singlyExtractedFields, field) {
		extractJSON = extractSingleMember
	}
	column := fmt.Sprint("_kyma_json", len(b.jsonColumns)+1)
	b.jsonColumns = append(b.jsonColumns, extractJSON(field.DynamicKey())+" AS "+column)
	kinds := field.DynamicKinds
	if b.persistent != nil || kinds.Has(flatten.Outlier) {
		kinds = allKinds
	}
	jsonSource := b.newJSONSource(field, column, kinds)
	jsonSource.hasUnlistedKinds = field.DynamicKinds.Has(flatten.Outlier)
	return jsonSource
}

// newJSONSource returns the source for text, which is JSON whose values have kinds.
func (b *selectBuilder) newJSONSource(field *schema.Field, text string, kinds flatten.Kinds) source {
	jsonSource := source{
		stored:           typedValue{sql: text, kind: flatten.Dynamic},
		hasUnlistedKinds: kinds.Has(flatten.Outlier),
		isScalar:         !kinds.Has(flatten.Dynamic),
	}
	if kinds.Has(flatten.Long) || kinds.Has(flatten.WideLong) {
		kinds = kinds.Without(flatten.Int).Without(flatten.WideLong).With(flatten.Long)
	}
	settings := b.schema.GetSettings()
	if settings.DecimalMode != flatten.DecimalDecimal && kinds.Has(flatten.Outlier) && !isPinnedAsDecimal(field) {
		kinds = kinds.Without(flatten.Decimal)
	}
	for _, kind := range jsonScalarKinds {
		if kinds.Has(kind) {
			isOnlyKind := kinds.Without(kind) == 0
			reading := typedValue{sql: b.readJSON(text, kind, isOnlyKind), kind: kind}
			jsonSource.readings = append(jsonSource.readings, reading)
		}
	}
	if kinds.Has(flatten.Dynamic) && field.Logical.ListDepth > 0 && settings.Arrays == flatten.ArraysTyped {
		jsonSource.readings = append(jsonSource.readings, typedValue{sql: b.readEmptyList(text), listDepth: 1})
	}
	return jsonSource
}
