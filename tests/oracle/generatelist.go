package oracle

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// listFields lists the fields whose values are mostly arrays of one type, so that they are stored as lists.
var listFields = []struct {
	key       string
	listDepth int
	types     []bsoncore.Type
}{
	{"numbers", 1, []bsoncore.Type{bsoncore.TypeInt32}},
	{"labels", 1, []bsoncore.Type{bsoncore.TypeString, bsoncore.TypeObjectID}},
	{"matrix", 2, []bsoncore.Type{bsoncore.TypeInt32, bsoncore.TypeDouble}},
	{"items", 1, []bsoncore.Type{bsoncore.TypeEmbeddedDocument}},
}

// elementTypes lists groups of types whose values often share a list type.
var elementTypes = [][]bsoncore.Type{
	{bsoncore.TypeInt32},
	{bsoncore.TypeInt32, bsoncore.TypeInt64},
	{bsoncore.TypeInt32, bsoncore.TypeDouble},
	{bsoncore.TypeDecimal128},
	{bsoncore.TypeBoolean},
	{bsoncore.TypeString, bsoncore.TypeObjectID, bsoncore.TypeBinary},
	{bsoncore.TypeDateTime, bsoncore.TypeTimestamp},
	{bsoncore.TypeEmbeddedDocument},
}

// appendListFields appends some of listFields to doc. A few of the values have another type than the field's.
func (g Generator) appendListFields(doc []byte) []byte {
	for _, field := range listFields {
		switch selector := g.IntN(50); {
		case selector == 0:
			doc = bsoncore.AppendValueElement(doc, field.key, g.Value(2))
		case selector == 1:
			doc = bsoncore.AppendValueElement(doc, field.key, g.generateAnyList(2))
		case selector < 25:
			doc = bsoncore.AppendValueElement(doc, field.key, g.generateList(field.types, field.listDepth, 1))
		}
	}
	return doc
}

func (g Generator) generateAnyList(depth int) bsoncore.Value {
	return g.generateList(chooseRandom(g, elementTypes...), chooseRandom(g, 1, 1, 1, 2), depth)
}

// generateList returns listDepth nested arrays, some of them empty, whose innermost elements have one of types. Any
// element can be null.
func (g Generator) generateList(types []bsoncore.Type, listDepth, depth int) bsoncore.Value {
	start, array := bsoncore.AppendArrayStart(nil)
	for i := range g.IntN(max(2, 5-depth)) {
		var element bsoncore.Value
		switch elementType := chooseRandom(g, types...); {
		case g.IntN(10) == 0:
			element.Type = bsoncore.TypeNull
		case listDepth > 1:
			element = g.generateList(types, listDepth-1, depth)
		case elementType == bsoncore.TypeEmbeddedDocument:
			element = g.generateStruct(depth + 1)
		default:
			element = g.generateValue(elementType, depth+1)
		}
		array = bsoncore.AppendValueElement(array, strconv.Itoa(i), element)
	}
	array, _ = bsoncore.AppendArrayEnd(array, start)
	return bsoncore.Value{Type: bsoncore.TypeArray, Data: array}
}

// generateStruct returns an object for a list. Its members are optional, and change type rarely. Some of its keys are
// duplicates or need escaping.
func (g Generator) generateStruct(depth int) bsoncore.Value {
	start, object := bsoncore.AppendDocumentStart(nil)
	for _, key := range []string{"qty", "price", "codes", "part", "qty", chooseRandom(g, sampleKeys...)} {
		var value bsoncore.Value
		switch {
		case g.IntN(depth+1) > 0:
			continue
		case g.IntN(25) == 0:
			value = g.Value(depth + 1)
		case key == "price":
			value = g.generateValue(bsoncore.TypeDecimal128, depth)
		case key == "codes":
			value = g.generateList([]bsoncore.Type{bsoncore.TypeString}, 1, depth)
		case key == "part":
			value = g.generateStruct(depth + 1)
		default:
			value = g.generateValue(bsoncore.TypeInt32, depth)
		}
		object = bsoncore.AppendValueElement(object, key, value)
	}
	object, _ = bsoncore.AppendDocumentEnd(object, start)
	return bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: object}
}
