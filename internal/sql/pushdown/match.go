package pushdown

import (
	"bytes"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func newNonArrayQuery(path string) bson.D {
	return newFieldQuery(path, "$not", newTypeQuery(rawbson.Array))
}

// excludeArrayParents restricts query to the documents without an array at a parent path of column. The server
// traverses such arrays, but the column is NULL for those documents.
func excludeArrayParents(column *Column, query bson.D) bson.D {
	for _, parent := range column.getParentPaths() {
		query = joinQueries("$and", query, newNonArrayQuery(parent))
	}
	return query
}

// newScalarQuery restricts query to the documents in which the server compares one value for column, and not the
// elements of an array.
func newScalarQuery(column *Column, query bson.D) bson.D {
	return excludeArrayParents(column, joinQueries("$and", query, newNonArrayQuery(column.Path)))
}

// newColumnCondition returns the condition for query, which compares the value of column. An array is NULL in the
// column, but matches if one of its elements does. It is not excluded, so that an index can cover the query.
func newColumnCondition(column *Column, query bson.D, uncheckedTypes ...rawbson.Type) condition {
	uncheckedTypes = append(slices.Clip(uncheckedTypes), rawbson.Array)
	return condition{
		match:          excludeArrayParents(column, query),
		isExact:        !column.hasSampledType(uncheckedTypes...),
		uncheckedTypes: map[*Column][]rawbson.Type{column: uncheckedTypes},
	}
}

// translateMembership returns the condition for column IN (values), or for NOT IN if isNegated is set.
func (s *scanPlanner) translateMembership(column *Column, values []any, isNegated bool) condition {
	equivalents := bson.A{}
	var uncheckedTypes []rawbson.Type
	for _, value := range values {
		if value == nil && isNegated {
			return falseCondition
		}
		valueEquivalents, candidateTypes := s.findBSONEquivalents(column, value)
		equivalents = append(equivalents, valueEquivalents...)
		uncheckedTypes = append(uncheckedTypes, candidateTypes...)
	}
	slices.Sort(uncheckedTypes)
	uncheckedTypes = slices.Compact(uncheckedTypes)
	// Under a collation, the server treats some strings as equal that differ in SQL.
	usesCollation := s.HasCollation && column.Kind == flatten.String
	switch {
	case isNegated && (usesCollation || column.IsKey):
		return unpushableCondition
	case isNegated:
		// $nin alone would match a missing field, and values of other types.
		query := append(newTypeQuery(s.ListComparedTypes(column.Kind)...), bson.E{Key: "$nin", Value: equivalents})
		return newColumnCondition(column, newDocument(column.Path, query), uncheckedTypes...)
	}
	query := newFieldQuery(column.Path, "$in", equivalents)
	if len(uncheckedTypes) > 0 {
		query = joinQueries("$or", query, newDocument(column.Path, newTypeQuery(uncheckedTypes...)))
	}
	result := newColumnCondition(column, query, uncheckedTypes...)
	result.isExact = result.isExact && !usesCollation
	return result
}

// translateInequality returns the condition that compares column with value. operator is $lt, $lte, $gt or $gte.
func (s *scanPlanner) translateInequality(column *Column, operator string, value any) condition {
	// value may fall between two BSON dates, or correspond to both a double and a decimal. $gt and $lte then compare
	// with the earlier date and with the greater number; $gte and $lt with the later date and the smaller number.
	splitsAboveValue := operator == "$gt" || operator == "$lte"
	var comparableTypes, uncheckedTypes []rawbson.Type
	var objectIDQuery bson.D
	switch typedValue := value.(type) {
	case nil:
		return falseCondition
	case string:
		if s.HasCollation || column.IsKey {
			return unpushableCondition
		}
		comparableTypes = []rawbson.Type{rawbson.String}
		if column.Path == "_id" { // A symbol is a string in a key.
			comparableTypes = append(comparableTypes, rawbson.Symbol)
		}
		if column.hasSampledType(rawbson.ObjectID) {
			comparableTypes = append(comparableTypes, rawbson.ObjectID)
			objectIDQuery = newObjectIDBound(column, operator, typedValue)
		} else {
			uncheckedTypes = []rawbson.Type{rawbson.ObjectID}
		}
		uncheckedTypes = append(uncheckedTypes, rawbson.Binary)
		if s.Flatten.DecimalMode == flatten.DecimalString {
			uncheckedTypes = append(uncheckedTypes, rawbson.Decimal128)
		}
	case epochMicros:
		value = typedValue.toDateTime(!splitsAboveValue)
		if !column.HasUniformType {
			comparableTypes = []rawbson.Type{rawbson.Date}
			uncheckedTypes = []rawbson.Type{rawbson.Timestamp}
		}
	case float64:
		if column.Kind != flatten.Real {
			break
		}
		if decimal, ordering := toShortestDecimal(typedValue); ordering != 0 && (ordering > 0) == splitsAboveValue {
			value = decimal
		}
		if operator == "$gt" || operator == "$gte" { // In SQL, NaN is greater than every other number.
			comparableTypes = s.ListComparedTypes(column.Kind)
		}
	}
	if comparableTypes == nil {
		return newColumnCondition(column, newFieldQuery(column.Path, operator, value))
	}
	// The query uses $type and $not instead of $or, because the server intersects the index bounds of several such
	// queries but uses the bounds of only one $or.
	query := newTypeQuery(append(comparableTypes, uncheckedTypes...)...)
	query = append(query, bson.E{Key: "$not", Value: newDocument(negatedOperators[operator], value)})
	query = joinQueries("$and", newDocument(column.Path, query), objectIDQuery)
	return newColumnCondition(column, query, uncheckedTypes...)
}

// newObjectIDBound returns a query that rejects exactly those ObjectIds whose hexadecimal text fails the comparison
// with bound. It does not reject a value of any other type.
func newObjectIDBound(column *Column, operator, bound string) bson.D {
	isAboveBound := func(id bson.ObjectID) bool {
		return id.Hex() > bound || (id.Hex() == bound && (operator == "$gte" || operator == "$lt"))
	}
	// The text has the order of the bytes, so a binary search over the bits finds the first ObjectId above bound.
	firstID := bson.ObjectID(bytes.Repeat([]byte{0xff}, len(bson.ObjectID{})))
	for bit := range 8 * len(firstID) {
		lowerID := firstID
		lowerID[bit/8] &^= 0x80 >> (bit % 8)
		if isAboveBound(lowerID) {
			firstID = lowerID
		}
	}
	belowOperator := "$lt"
	if !isAboveBound(firstID) { // No ObjectId is above bound, and firstID is the maximum.
		belowOperator = "$lte"
	}
	rejectedOperator := belowOperator
	if operator == "$lt" || operator == "$lte" {
		rejectedOperator = negatedOperators[belowOperator]
	}
	return newFieldQuery(column.Path, "$not", newDocument(rejectedOperator, firstID))
}
