package oracle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Generator generates random documents of every BSON type, with keys that need escaping and with extreme values.
// MongoDB stores all of them unchanged.
type Generator struct{ *rand.Rand }

// NewGenerator returns a generator whose output depends on seed alone.
func NewGenerator(seed uint64) Generator { return Generator{rand.New(rand.NewPCG(seed, 0))} }

func chooseRandom[T any](generator Generator, choices ...T) T {
	return choices[generator.IntN(len(choices))]
}

var (
	sampleKeys = []string{
		"a", "b", "A", "name", "Name", "NAME", "a.b", "a__b", "a_", "_b", "", "$x", "$oid", "$date", "$key:a",
		"_kyma_op", "_KYMA_pk", `a"b'c`, "a/b~c", "größe", "%2E", "50%", "a%dup2", "\xff\xfe", "tab\there", "0", "*",
	}
	sampleStrings = []string{
		"", "a", "many", "007", "null", "NaN", `{"a": 1}`, "line\nbreak", `quote " and \`, "nul\x00inside",
		"größe", "日本語", "😀", "\u2028", "\ufffd",
	}
	sampleDoubles = []float64{
		0, math.Copysign(0, -1), 1, -7, 1.1, 10.5, 0.1, 1e15, 1e21, 1e-7, 1 << 53, 1 << 63, -(1 << 63),
		math.MaxFloat64, math.SmallestNonzeroFloat64, math.NaN(), math.Inf(1), math.Inf(-1),
	}
	sampleLongs = []int64{
		0, 1, -1, math.MaxInt32 + 1, 1 << 40, 1 << 53, 1<<53 + 1, 1 << 60, math.MaxInt64, math.MinInt64,
	}
	sampleDecimals = []string{
		"0", "-0", "-0.00", "10", "10.50", "0.1", "-99.99", "1E+3", "1E-30", "9223372036854775807",
		"9223372036854775808", "1234567890123456789012345678901234", "0.1234567890123456789012345678901234",
		"1E+400", "1E-6176", "NaN", "Infinity", "-Infinity",
	}
	// These are in the years 1970, 1969, -1, 1, 9999 and 10000, and at and beyond the range of a timestamp column.
	sampleDates = []int64{
		0, -1, -62198755200000, -62135596800000, 253402300799999, 253402300800000, 9e15, -9e15, 9e15 + 1, math.MaxInt64,
		math.MinInt64,
	}
)

// stableFields lists the fields whose values stay in one family of types, so that they are promoted to columns.
var stableFields = []struct {
	key   string
	types []bsoncore.Type
}{
	{"int", []bsoncore.Type{bsoncore.TypeInt32}},
	{"long", []bsoncore.Type{bsoncore.TypeInt32, bsoncore.TypeInt64}},
	{"real", []bsoncore.Type{bsoncore.TypeInt32, bsoncore.TypeDouble}},
	{"decimal", []bsoncore.Type{bsoncore.TypeDecimal128}},
	{"bool", []bsoncore.Type{bsoncore.TypeBoolean, bsoncore.TypeNull}},
	{"text", []bsoncore.Type{bsoncore.TypeString, bsoncore.TypeObjectID, bsoncore.TypeBinary}},
	{"Text", []bsoncore.Type{bsoncore.TypeString}},
	{"time", []bsoncore.Type{bsoncore.TypeDateTime, bsoncore.TypeTimestamp}},
	{"list", []bsoncore.Type{bsoncore.TypeArray}},
}

// Document returns a document whose _id is id. Some of its fields have a stable type across documents, some change
// type rarely, and some have a random type.
func (g Generator) Document(id bsoncore.Value) bson.Raw {
	start, doc := bsoncore.AppendDocumentStart(nil)
	doc = bsoncore.AppendValueElement(doc, "_id", id)
	for _, field := range stableFields {
		if g.IntN(10) > 0 {
			doc = bsoncore.AppendValueElement(doc, field.key, g.generateValue(chooseRandom(g, field.types...), 1))
		}
		driftingValue := g.generateValue(field.types[0], 1)
		if g.IntN(400) == 0 {
			driftingValue = g.Value(1)
		}
		doc = bsoncore.AppendValueElement(doc, "drifting_"+field.key, driftingValue)
	}
	doc = g.appendListFields(doc)
	doc, _ = bsoncore.AppendDocumentEnd(g.appendElements(doc, 0, g.IntN(6), false), start)
	return doc
}

// ID returns an _id of a random type. Different values of number give different keys.
func (g Generator) ID(number int) bsoncore.Value {
	raw := fmt.Appendf(nil, "%016d", number)
	return EncodeValue(chooseRandom[any](g,
		bson.ObjectID(raw[4:]), strconv.Itoa(number), "\xff"+strconv.Itoa(number), int32(number), int64(number),
		float64(number), float64(number)+0.5,
		MustParseDecimal(fmt.Sprintf("%d.00", number)), MustParseDecimal(fmt.Sprintf("%d.1", number)),
		bson.DateTime(number),
		bson.Timestamp{T: 1, I: uint32(number)},
		bson.Binary{Subtype: chooseRandom[byte](g, 0, 3, 4), Data: raw},
		bson.D{{Key: "k", Value: float64(number)}, {Key: "s", Value: "x"}},
	))
}

// Value returns a value of any type. depth is its nesting depth, which limits the size of containers.
func (g Generator) Value(depth int) bsoncore.Value {
	bsonType := bsoncore.Type(1 + g.IntN(int(bsoncore.TypeDecimal128)))
	switch selector := g.IntN(20); {
	case selector == 0:
		bsonType = chooseRandom(g, bsoncore.TypeMinKey, bsoncore.TypeMaxKey)
	case selector < 5:
		bsonType = bsoncore.TypeEmbeddedDocument
	}
	return g.generateValue(bsonType, depth)
}

func (g Generator) appendElements(dst []byte, depth, count int, isArray bool) []byte {
	for i := range count {
		key := chooseRandom(g, sampleKeys...)
		if isArray {
			key = strconv.Itoa(i)
		}
		dst = bsoncore.AppendValueElement(dst, key, g.Value(depth+1))
	}
	return dst
}

func (g Generator) generateContainer(depth int, isArray bool) []byte {
	start, doc := bsoncore.AppendDocumentStart(nil)
	doc, _ = bsoncore.AppendDocumentEnd(g.appendElements(doc, depth, g.IntN(max(1, 5-depth)), isArray), start)
	return doc
}

func (g Generator) generateString() string {
	if g.IntN(50) == 0 {
		return "bad \xc3\x28 byte"
	}
	return chooseRandom(g, sampleStrings...)
}

func (g Generator) generateBytes(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data
}

func (g Generator) generateValue(bsonType bsoncore.Type, depth int) bsoncore.Value {
	var data []byte
	switch bsonType {
	case bsoncore.TypeDouble:
		data = bsoncore.AppendDouble(nil,
			chooseRandom(g, chooseRandom(g, sampleDoubles...), g.NormFloat64()*1e3, float64(g.IntN(1e4))/100))
	case bsoncore.TypeString, bsoncore.TypeJavaScript, bsoncore.TypeSymbol:
		data = bsoncore.AppendString(nil, g.generateString())
	case bsoncore.TypeEmbeddedDocument, bsoncore.TypeArray:
		if bsonType == bsoncore.TypeArray && g.IntN(2) == 0 {
			return g.generateAnyList(depth)
		}
		data = g.generateContainer(depth, bsonType == bsoncore.TypeArray)
	case bsoncore.TypeBinary:
		data = bsoncore.AppendBinary(nil, chooseRandom[byte](g, 0, 2, 0x80), g.generateBytes(g.IntN(20)))
		if g.IntN(2) == 0 {
			data = bsoncore.AppendBinary(nil, chooseRandom[byte](g, 3, 4), g.generateBytes(16))
		}
	case bsoncore.TypeObjectID:
		data = g.generateBytes(12)
	case bsoncore.TypeBoolean:
		data = bsoncore.AppendBoolean(nil, g.IntN(2) == 0)
	case bsoncore.TypeDateTime:
		data = bsoncore.AppendDateTime(nil, chooseRandom(g, chooseRandom(g, sampleDates...), g.Int64N(4e12)))
	case bsoncore.TypeRegex:
		data = bsoncore.AppendRegex(nil, chooseRandom(g, "", "^a.*", `\d"`), chooseRandom(g, "", "i", "imx"))
	case bsoncore.TypeDBPointer:
		data = bsoncore.AppendDBPointer(nil, "shop.orders", [12]byte(g.generateBytes(12)))
	case bsoncore.TypeCodeWithScope:
		data = bsoncore.AppendCodeWithScope(nil, "f(x)", g.generateContainer(depth, false))
	case bsoncore.TypeInt32:
		data = bsoncore.AppendInt32(nil, chooseRandom(g, 0, 7, -1, math.MaxInt32, math.MinInt32, g.Int32N(1000)))
	case bsoncore.TypeTimestamp: // The seconds are never 0, because the server replaces an empty timestamp.
		data = bsoncore.AppendTimestamp(nil, chooseRandom(g, 1, math.MaxUint32, 1+g.Uint32N(2e9)),
			chooseRandom[uint32](g, 0, 1, 1000, 999_999, 1e6, math.MaxUint32))
	case bsoncore.TypeInt64:
		data = bsoncore.AppendInt64(nil, chooseRandom(g, chooseRandom(g, sampleLongs...), g.Int64()))
	case bsoncore.TypeDecimal128:
		return EncodeValue(MustParseDecimal(chooseRandom(g, chooseRandom(g, sampleDecimals...),
			fmt.Sprintf("%d.%02d", g.IntN(1000), g.IntN(100)))))
	}
	return bsoncore.Value{Type: bsonType, Data: data}
}

// EncodeValue encodes a Go value as the driver would.
func EncodeValue(value any) bsoncore.Value {
	bsonType, data, err := bson.MarshalValue(value)
	if err != nil {
		panic(err)
	}
	return bsoncore.Value{Type: bsoncore.Type(bsonType), Data: data}
}

// MustParseDecimal parses a Decimal128 that is known to be valid.
func MustParseDecimal(literal string) bson.Decimal128 {
	decimal, err := bson.ParseDecimal128(literal)
	if err != nil {
		panic(err)
	}
	return decimal
}
