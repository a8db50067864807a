package pushdown

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// condition is a MongoDB query that matches at least every document whose row satisfies an SQL predicate.
type condition struct {
	// match is the query. It is nil if every document matches.
	match bson.D
	// isExact is true if match selects no other documents, except those with a value of one of uncheckedTypes or with
	// a value of a compared type (see Table.ListComparedTypes) that its column does not represent.
	isExact bool
	// acceptsNullRow is true if the predicate may be true for a row in which every column is NULL.
	acceptsNullRow bool
	// uncheckedTypes has a key for each filtered column, and lists the BSON types that can match although the
	// predicate is not true.
	uncheckedTypes map[*Column][]rawbson.Type
}

var (
	unpushableCondition = condition{acceptsNullRow: true}
	falseCondition      = condition{match: newFieldQuery("_id", "$in", bson.A{}), isExact: true}
)

func newDocument(key string, value any) bson.D { return bson.D{{Key: key, Value: value}} }

// newFieldQuery returns the query {path: {operator: value}}.
func newFieldQuery(path, operator string, value any) bson.D {
	return newDocument(path, newDocument(operator, value))
}

// joinQueries combines queries with operator, which is $and or $or. It returns nil if every query is nil.
func joinQueries(operator string, queries ...bson.D) bson.D {
	var operands bson.A
	for _, query := range queries {
		if len(query) == 1 && query[0].Key == operator {
			operands = append(operands, query[0].Value.(bson.A)...)
		} else if query != nil {
			operands = append(operands, query)
		}
	}
	switch len(operands) {
	case 0:
		return nil
	case 1:
		return operands[0].(bson.D)
	}
	return newDocument(operator, operands)
}

func combineConditions(operator string, operands []condition) condition {
	combined := condition{isExact: true, uncheckedTypes: map[*Column][]rawbson.Type{}}
	var queries []bson.D
	for _, operand := range operands {
		queries = append(queries, operand.match)
		combined.isExact = combined.isExact && operand.isExact
		for column, types := range operand.uncheckedTypes {
			combined.uncheckedTypes[column] = append(combined.uncheckedTypes[column], types...)
		}
	}
	combined.match = joinQueries(operator, queries...)
	return combined
}

func newConjunction(operands ...condition) condition {
	combined := combineConditions("$and", operands)
	combined.acceptsNullRow = !slices.ContainsFunc(operands, func(operand condition) bool {
		return !operand.acceptsNullRow
	})
	return combined
}

func newDisjunction(operands ...condition) condition {
	if slices.ContainsFunc(operands, func(operand condition) bool { return operand.match == nil }) {
		return unpushableCondition
	}
	combined := combineConditions("$or", operands)
	combined.acceptsNullRow = slices.ContainsFunc(operands, func(operand condition) bool {
		return operand.acceptsNullRow
	})
	return combined
}

var bsonTypeAliases = map[rawbson.Type]string{
	rawbson.Double: "double", rawbson.String: "string", rawbson.Document: "object", rawbson.Array: "array",
	rawbson.Binary: "binData", rawbson.Undefined: "undefined", rawbson.ObjectID: "objectId", rawbson.Bool: "bool",
	rawbson.Date: "date", rawbson.Regex: "regex", rawbson.DBPointer: "dbPointer", rawbson.Code: "javascript",
	rawbson.Symbol: "symbol", rawbson.CodeWithScope: "javascriptWithScope", rawbson.Int32: "int", rawbson.Null: "null",
	rawbson.Timestamp: "timestamp", rawbson.Int64: "long", rawbson.Decimal128: "decimal",
	rawbson.MaxKey: "maxKey", rawbson.MinKey: "minKey",
}

func newTypeQuery(types ...rawbson.Type) bson.D {
	aliases := make(bson.A, len(types))
	for i, bsonType := range types {
		aliases[i] = bsonTypeAliases[bsonType]
	}
	return newDocument("$type", aliases)
}
