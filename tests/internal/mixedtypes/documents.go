// Package mixedtypes generates random collections with values that MongoDB and SQL compare differently, and random
// queries over those collections.
package mixedtypes

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Generator is a seeded source of documents and queries.
type Generator struct{ *rand.Rand }

// New returns a Generator whose output is determined by seed.
func New(seed uint64) Generator { return Generator{rand.New(rand.NewPCG(seed, 6))} }

func pickRandom[T any](generator Generator, choices ...T) T {
	return choices[generator.IntN(len(choices))]
}

// Irregularity is the level of type variation in a collection. Each level includes the lower levels.
type Irregularity int

const (
	// MissingValues adds missing fields and nulls.
	MissingValues Irregularity = iota
	// AlternateTypes adds values of other BSON types that fit the column, and objects and arrays for which it is NULL.
	AlternateTypes
	// TypeMismatches adds values that widen the column or need a sibling column.
	TypeMismatches
)

// driftingPath is a numeric field that has a string in every collection, and therefore a sibling column.
const driftingPath = "v"

// fieldSpec describes a field: its path, its typical values, values of alternate BSON types, and SQL literals to
// compare it with.
type fieldSpec struct {
	path                           string
	typicalValues, alternateValues []any
	literals                       []string
	// hasExactSum is true if the sum of the values is exact in any order.
	hasExactSum bool
	// isDerived is true for a column whose values GenerateDocuments does not take from this spec.
	isDerived bool
}

func parseDecimal(text string) bson.Decimal128 {
	value, _ := bson.ParseDecimal128(text)
	return value
}

// newObject returns the document that has the given keys and values, which alternate.
func newObject(keysAndValues ...any) bson.D {
	object := bson.D{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		object = append(object, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	return object
}

var (
	baseTime   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	objectID   = bson.ObjectID{0xab, 11: 1}
	uuidBinary = bson.Binary{Subtype: 4, Data: []byte("0123456789abcdef")}
	legacyUUID = bson.Binary{Subtype: 3, Data: []byte("76543210fedcba98")}  // It is uuidBinary in Java's byte order.
	paidBinary = bson.Binary{Subtype: 0x80, Data: []byte{0xa5, 0xa8, 0x9d}} // Its base64 encoding is "paid".

	integerValues   = []any{-3, 0, 1, 2, 2, 3, 5, 7, math.MaxInt32}
	integerLiterals = []string{
		"0", "1", "2", "3", "-3", "5", "2.5", "2.0", "1e0", "'2'", "3000000000", "1 + 1", "2.0000000000000000001",
	}
	stringValues = []any{
		"", "a", "A", "ab", "abc", "b", "paid", "Paid", "$x", "a.c", "a%", "é", "e", "a\nb", "a\x00b", "\U0010FFFF",
		"10.5", objectID.Hex(),
	}
	stringLiterals = []string{
		"''", "'a'", "'A'", "'ab'", "'b'", "'paid'", "'$x'", "'$s'", "'a.c'", "'é'", "'10.5'", "lower('B')",
		"'" + objectID.Hex() + "'", "'30313233-3435-3637-3839-616263646566'",
	}

	fieldSpecs = []fieldSpec{{
		path:            "i",
		typicalValues:   integerValues,
		alternateValues: []any{int64(2), 3.0, parseDecimal("5"), bson.D{{Key: "x", Value: 1}}},
		literals:        integerLiterals,
		hasExactSum:     true,
	}, {
		path:            "l",
		typicalValues:   []any{int64(1), int64(2), int64(1<<53 + 1), int64(1 << 53), int64(math.MaxInt64), int64(-7)},
		alternateValues: []any{2},
		literals: []string{
			"2", "9007199254740993", "9007199254740992", "9007199254740992e0", "9223372036854775807", "1.5",
			"99999999999999999999",
		},
	}, {
		path:          "d",
		typicalValues: []any{-1.5, 0.0, 0.25, 1.0, 2.5, 2.5, 100.0},
		alternateValues: []any{
			math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1, int64(100), parseDecimal("2.50"),
		},
		literals: []string{
			"0", "-0.0", "0.25", "1", "2.5", "25e-1", "-1.5", "'nan'::DOUBLE", "'inf'::DOUBLE", "2.5::FLOAT",
		},
		hasExactSum: true,
	}, {
		path:          "price",
		typicalValues: []any{0.1, 0.3, 99.99, 0.7, 10.5},
		alternateValues: []any{
			parseDecimal("0.1"), parseDecimal("0.30"), parseDecimal("99.99"), parseDecimal("0.7"), math.NaN(),
		},
		literals: []string{"0.1", "0.3", "99.99", "0.7", "0.1::FLOAT", "0.1e0 + 0.2e0"},
	}, {
		path:            "s",
		typicalValues:   stringValues,
		alternateValues: []any{objectID, uuidBinary, paidBinary, bson.D{{Key: "x", Value: "a"}}},
		literals:        stringLiterals,
	}, {
		path:            "ref",
		typicalValues:   []any{objectID, bson.ObjectID{1}, bson.ObjectID{0xff}},
		alternateValues: []any{objectID.Hex(), "a", uuidBinary, legacyUUID},
		literals:        stringLiterals[10:],
	}, {
		path:          "b",
		typicalValues: []any{true, false},
		literals:      []string{"true", "false", "'true'", "1"},
	}, {
		path: "t",
		typicalValues: []any{
			baseTime, baseTime.Add(time.Millisecond), baseTime.Add(time.Hour), time.UnixMilli(-1),
			baseTime.AddDate(-1, 0, 0),
		},
		alternateValues: []any{
			bson.Timestamp{T: uint32(baseTime.Unix())}, bson.Timestamp{T: uint32(baseTime.Unix()), I: 500},
			bson.Timestamp{T: 1},
		},
		literals: []string{
			"'2026-01-01'", "DATE '2026-01-01'", "TIMESTAMP '2026-01-01 00:00:00.0005'", "'2026-01-01 02:00:00+01'",
			"'1969-12-31 23:59:59.9995'", "'infinity'", "now() - INTERVAL 500 YEAR", "current_date + 40000",
		},
	}, {
		path:            "o.n",
		typicalValues:   integerValues,
		alternateValues: []any{3.0},
		literals:        integerLiterals,
		hasExactSum:     true,
	}, {
		path:            "o.s",
		typicalValues:   stringValues,
		alternateValues: []any{objectID},
		literals:        stringLiterals,
	}, {
		path: "amount",
		typicalValues: []any{
			parseDecimal("0.25"), parseDecimal("10.50"), parseDecimal("10.5"), parseDecimal("-1.5"),
			parseDecimal("0.00"),
		},
		alternateValues: []any{2, int64(100), 3.0, 0.25, parseDecimal("-0"), parseDecimal("1E+2")},
		literals:        []string{"0", "0.25", "10.5", "-1.50", "'100'", "1e1", "10.5000000000000000001"},
		hasExactSum:     true,
	}, {
		path:            driftingPath,
		typicalValues:   integerValues,
		alternateValues: []any{"many", "", "2", false, bson.A{2}, bson.A{}},
		literals:        integerLiterals,
		hasExactSum:     true,
	}, {
		path:      driftingPath + "__string",
		literals:  []string{"'many'", "''", "'2'"},
		isDerived: true,
	}, {
		path:      "_id",
		literals:  []string{"'2'", "'40'", "'41.5'", "'000000000000000000000007'", "'000000000000000000000028'"},
		isDerived: true,
	}, {
		path:            "tags",
		typicalValues:   []any{bson.A{"a"}, bson.A{"a", "paid"}, bson.A{"b", nil}, bson.A{}},
		alternateValues: []any{bson.A{objectID, "a"}, "a", bson.A{"a", 1}},
		literals:        []string{"['a']", "['a', 'paid']", "[]"},
	}}

	// nestedSpecs are the fields that queries read only with unnest or a star.
	nestedSpecs = []fieldSpec{{
		path:            "grid",
		typicalValues:   []any{bson.A{bson.A{1, 2}, bson.A{}}, bson.A{nil, bson.A{3}}, bson.A{}},
		alternateValues: []any{bson.A{bson.A{2.5}}, bson.A{1}, bson.A{bson.A{1}, 2}},
	}, {
		path: "items",
		typicalValues: []any{
			bson.A{newObject("n", 1, "cost", parseDecimal("0.25"), "ids", bson.A{objectID}, "size", newObject("w", 1))},
			bson.A{newObject("n", 2, "cost", parseDecimal("10.50")), nil, newObject("n", nil, "ids", bson.A{})},
			bson.A{},
		},
		alternateValues: []any{
			bson.A{newObject("n", 2.5, "cost", 3)},
			bson.A{newObject("n", "many", "size", "large", "ids", bson.A{1, "a"})},
			bson.A{newObject("gift", true, "size", newObject("w", int64(1<<40)))},
			bson.A{newObject("n", 1), 2},
			newObject("n", 1),
		},
	}}

	mismatchedValues = []any{
		"many", "2", 2.5, int64(1 << 40), true, bson.A{}, bson.A{1, 2}, bson.A{nil}, bson.A{"a", "paid"}, bson.D{},
		bson.MinKey{}, bson.MaxKey{}, bson.Regex{Pattern: "a"}, parseDecimal("NaN"),
		parseDecimal("0.1234567890123456789012345"), bson.DateTime(math.MaxInt64), baseTime,
		bson.Symbol("a"), parseDecimal("0.5"), bson.A{true}, bson.A{baseTime}, bson.A{objectID},
	}
	nonObjectValues = []any{bson.A{bson.D{{Key: "n", Value: 2}, {Key: "s", Value: "a"}}}, bson.A{}, 2, nil}
	keyLiterals     = []string{
		"'1'", "'2'", "'40'", "'41.5'", "'k42'", "'000000000000000000000007'", "'000000000000000000000028'",
		`'{"k":43}'`, "'null'",
	}
)

// GenerateConfig returns a random flatten config, in which each value is most often the default. Its Separator is the
// one in column names.
func (g Generator) GenerateConfig() flatten.Config {
	config := flatten.Config{
		Depth:       pickRandom[json.Number](g, "2", "2", "0"),
		Separator:   pickRandom(g, ".", "__"),
		DecimalMode: pickRandom(g, "", "", "", flatten.DecimalAuto, flatten.DecimalAuto, flatten.DecimalString),
		LegacyUUID:  pickRandom(g, "", flatten.UUIDJava),
	}
	if config.Separator == "__" {
		config.ColumnNames = pickRandom(g, "", flatten.NamesPortable)
	}
	return config
}

// GenerateIndexPaths returns a random subset of the field paths, on which to create indexes.
func (g Generator) GenerateIndexPaths() (paths []string) {
	for _, field := range fieldSpecs {
		if g.IntN(4) == 0 && !field.isDerived {
			paths = append(paths, field.path)
		}
	}
	return paths
}

// GenerateDocuments returns documentCount documents, each with its index in the field k. Irregular values occur only in
// the middle half of the documents, which a small sample does not read.
func (g Generator) GenerateDocuments(documentCount int, irregularity Irregularity) []any {
	documents := make([]any, documentCount)
	hasIntegerIDs := g.IntN(3) == 0
	for index := range documents {
		documentIrregularity := min(irregularity, MissingValues)
		if index > documentCount/4 && index < documentCount*3/4 {
			documentIrregularity = irregularity
		}
		var id any = bson.ObjectID{11: byte(index)}
		if hasIntegerIDs {
			id = index
		}
		if documentIrregularity > MissingValues {
			stringID := "k" + bson.ObjectID{11: byte(index)}.Hex()[22:]
			id = pickRandom[any](g, id, index, float64(index)+0.5, stringID, bson.D{{Key: "k", Value: index}})
		}
		document := bson.D{{Key: "_id", Value: id}, {Key: "k", Value: index}}
		nested := bson.D{{Key: "z", Value: 0}}
		for _, field := range slices.Concat(fieldSpecs, nestedSpecs) {
			value, isPresent := g.generateValue(field, documentIrregularity)
			if field.path == driftingPath && index == documentCount/2 {
				value, isPresent = "many", true
			}
			if key, isNested := strings.CutPrefix(field.path, "o."); isPresent && isNested {
				nested = append(nested, bson.E{Key: key, Value: value})
			} else if isPresent {
				document = append(document, bson.E{Key: field.path, Value: value})
			}
		}
		if documentIrregularity > MissingValues && g.IntN(10) == 0 {
			documents[index] = append(document, bson.E{Key: "o", Value: pickRandom(g, nonObjectValues...)})
		} else {
			documents[index] = append(document, bson.E{Key: "o", Value: nested})
		}
	}
	return documents
}

func (g Generator) generateValue(field fieldSpec, irregularity Irregularity) (value any, isPresent bool) {
	switch percentile := g.IntN(100); {
	case percentile < 8 || field.isDerived:
		return nil, false
	case percentile < 16:
		return nil, true
	case percentile < 18 && irregularity > MissingValues:
		return bson.Undefined{}, true
	case percentile < 22 && irregularity == TypeMismatches:
		return pickRandom(g, mismatchedValues...), true
	case percentile < 36 && irregularity > MissingValues && len(field.alternateValues) > 0:
		return pickRandom(g, field.alternateValues...), true
	}
	return pickRandom(g, field.typicalValues...), true
}
