//go:build interop

package query

import (
	"bytes"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// specialCollection has a name that needs quoting.
const specialCollection = "it's `odd`; \"very\""

// newSpecialFields returns fields whose keys contain characters that are special in at least one SQL dialect.
func newSpecialFields(value any) (fields bson.D) {
	for _, key := range []string{
		"a`b", `a\b`, `a"b'c`, "x${env:HOME}", "a;b -- c", "a?b[0]*", "@", "select", "a b", "größe",
	} {
		fields = append(fields, bson.E{Key: key, Value: value})
	}
	return fields
}

func newSpecialDocuments(firstID, count int, widenedValue, promotedValue any) []any {
	return fixture.NewDocuments(firstID, count, func(i int) bson.D {
		return append(newSpecialFields(i), bson.E{Key: "items", Value: bson.A{newSpecialFields(widenedValue)}},
			bson.E{Key: "widened", Value: widenedValue}, bson.E{Key: "promoted", Value: promotedValue})
	})
}

// newPinnedDocuments returns documents whose fields are named after types. Each has the same value in every field.
func newPinnedDocuments() (documents []any) {
	for i, value := range []string{
		`"12"`, `"-0"`, `"007"`, `"1.10"`, `"5.0"`, `"0.30000000000000004"`, `"0.1234567890123456789"`, `"12\n"`,
		`"9007199254740993"`, `"2026-01-02"`, `"2026-02-30"`, `"2026-01-02T03:04:05.120Z"`, `"2026-01-02 03:04-15:30"`,
		`"2026-01-02T03:04:05.000001+01:00[Europe/Berlin]"`, `9.99`, `2.0`, `1e-19`, `1.5e-7`, `1e17`, `-0.0`, `7`,
		`9007199254740993`, `{"$numberDouble": "NaN"}`, `{"$numberDecimal": "1.5E+3"}`, `{"$numberDecimal": "0E-30"}`,
		`{"$numberDecimal": "1E-19"}`, `{"$date": "2026-01-02T00:00:00Z"}`, `{"$date": "2026-01-02T00:00:00.001Z"}`,
		`true`, `[]`, `[null, 1]`, `[{"a": [true], "b": {"c": "d"}}, null]`,
		`[{"$timestamp": {"t": 1767323045, "i": 999999}}, {"$timestamp": {"t": 1, "i": 1}}, {"$date": -1}]`,
	} {
		documents = append(documents, fmt.Sprintf(`{"_id": %d, "as_long": %[2]s, "as_real": %[2]s,
			"as_decimal": %[2]s, "as_date": %[2]s, "as_timestamp": %[2]s, "as_dynamic": %[2]s}`, i, value))
	}
	return documents
}

// newRandomDocuments omits documents with timestamps outside Trino's range, which ends near the year 73,000. It keeps
// only 1 in 20 documents with nested objects, which would otherwise produce hundreds of columns.
func newRandomDocuments(generator oracle.Generator, firstID, count int) (documents []any) {
	for len(documents) < count {
		document := generator.Document(generator.ID(firstID + len(documents)))
		values, _ := document.Values()
		hasNestedObject := slices.ContainsFunc(values[1:], func(value bson.RawValue) bool {
			return value.Type == bson.TypeEmbeddedDocument
		})
		hasOutOfRangeDate := bytes.Contains(document, oracle.EncodeValue(int64(9e15)).Data) ||
			bytes.Contains(document, oracle.EncodeValue(int64(-9e15)).Data)
		if !hasOutOfRangeDate && (!hasNestedObject || generator.IntN(20) == 0) {
			documents = append(documents, document)
		}
	}
	return documents
}

// typePins pins each field of newPinnedDocuments to the type that it is named after.
var typePins = map[string]string{
	"as_long": "long", "as_real": "real", "as_decimal": "decimal", "as_date": "date", "as_timestamp": "timestamp",
	"as_dynamic": "dynamic",
}

// newReservedFields returns fields that are named after the engines' metadata columns and functions, and after the
// columns of a position delete file.
func newReservedFields(id int) (fields bson.D) {
	for _, key := range []string{
		"filename", "file_row_number", "file_path", "pos", "_file", "_pos", "_path", "_deleted", "_partition", "user",
		"current_date",
	} {
		fields = append(fields, bson.E{Key: key, Value: 1000 - id})
	}
	return fields
}

// newOrderFields returns the fields of an order. Every tenth order lacks its lists.
func newOrderFields(id int) bson.D {
	fields := bson.D{
		{Key: "n", Value: id},
		{Key: "quantity", Value: id},
		{Key: "weight", Value: id},
		{Key: "price", Value: float64(id) / 4},
		{Key: "total", Value: oracle.MustParseDecimal(fmt.Sprint(id, ".10"))},
		{Key: "paid", Value: id%2 == 0},
		{Key: "at", Value: bson.DateTime(1_700_000_000_000 + id)},
		{Key: "customer", Value: fixture.NewSingleFieldDocument("name", fmt.Sprint("customer ", id))},
	}
	if id%10 == 0 {
		return fields
	}
	item := bson.D{{Key: "sku", Value: fmt.Sprint("sku", id)}, {Key: "count", Value: id}}
	return append(fields,
		bson.E{Key: "sizes", Value: bson.A{id, nil, 7}[:id%4]},
		bson.E{Key: "items", Value: bson.A{item, item, nil}[:id%4]})
}
