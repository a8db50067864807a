package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// addedFieldPrefix starts the names of the fields and headers that ExtractNewDocumentState adds. Document fields may
// have the same prefix, such as Mongoose's __v.
const addedFieldPrefix = "__"

// addedFields holds the values of the fields that ExtractNewDocumentState adds to a record.
type addedFields struct {
	op                         string
	namespace                  change.Namespace
	eventTimeMillis            int64
	processedTimeMillis        int64
	isDeleted, hasDeletedField bool
}

// consumeField reports whether the transform added the field named key, and if so stores its value.
func (a *addedFields) consumeField(key []byte, value rawbson.Value) bool {
	if len(key) <= len(addedFieldPrefix) || string(key[:len(addedFieldPrefix)]) != addedFieldPrefix {
		return false
	}
	name, isSourceField := strings.CutPrefix(string(key[len(addedFieldPrefix):]), "source_")
	switch name {
	case "deleted":
		a.hasDeletedField = true
		a.isDeleted = equalsString(value, "true") || (value.Type == rawbson.Bool && value.Data[0] != 0)
	case "op":
		a.op = string(getString(value))
	case "db":
		a.namespace.Database = string(getString(value))
	case "collection":
		a.namespace.Collection = string(getString(value))
	case "ts_ms", "wallTime":
		if isSourceField || a.eventTimeMillis == 0 {
			a.eventTimeMillis = getInteger(value)
		}
		if name == "ts_ms" && !isSourceField {
			a.processedTimeMillis = getInteger(value)
		}
	case "ts_us", "ts_ns", "ord", "rs", "lsid", "txnNumber", "snapshot", "connector",
		"transaction_id", "transaction_total_order", "transaction_data_collection_order":
	case "name", "version", "sequence":
		return isSourceField
	default:
		return false
	}
	return true
}

// getAddedHeader returns the header that the transform's add.headers option wrote for field, or "".
func getAddedHeader(record *Record, field string) string {
	if record.LookupHeader == nil {
		return ""
	}
	value, found := record.LookupHeader(addedFieldPrefix + field)
	if !found {
		value, _ = record.LookupHeader(addedFieldPrefix + "source_" + field)
	}
	return value
}

func (b *batchReader) readUnwrapped(record *Record, value []byte, ref schemaRef, event *Event) error {
	schema, err := b.schemaCache.resolveSchema(ref)
	if err != nil {
		return err
	}
	b.buf = arena.Reserve(b.buf, 2*len(value)+64)
	var transformFields addedFields
	start := len(b.buf)
	b.buf = appendTypedDocument(b.buf, value, schema, transformFields.consumeField)
	if event.Namespace, err = b.resolveUnwrappedNamespace(record, &transformFields); err != nil {
		return err
	}
	b.recordObservation(record.Topic, FormUnwrapped, event.Namespace)
	opCode := cmp.Or(transformFields.op, getAddedHeader(record, "op"))
	op, err := parseOpCode(cmp.Or(opCode, createOpCode))
	if err != nil {
		return err
	}
	event.Change.EventTimeMillis = transformFields.eventTimeMillis
	event.isExactVersion = opCode == createOpCode
	event.processedTimeMillis = transformFields.processedTimeMillis
	id := rawbson.Lookup(b.buf[start:], "_id")
	switch {
	case !transformFields.isDeleted && op != change.Delete && id.Type == rawbson.Missing:
		return errors.New("the record is neither a Debezium envelope nor a document with an _id: " +
			"remove its topic from topics")
	case !transformFields.isDeleted && op != change.Delete:
		return b.finishChange(op, start, event)
	case id.Type == rawbson.Missing || (id.Type == rawbson.Null && len(record.Key) > 0):
		if id, err = b.readKeyID(record.Key); err != nil {
			return err
		}
	}
	return b.buildIDOnlyChange(change.Delete, id, event)
}

func (b *batchReader) resolveUnwrappedNamespace(
	record *Record, transformFields *addedFields,
) (change.Namespace, error) {
	namespace, err := resolveNamespace(record)
	if getExplicitNamespace(record) != (change.Namespace{}) || transformFields.namespace.Database == "" ||
		transformFields.namespace.Collection == "" {
		return namespace, err
	}
	if record.Topic != "" && !transformFields.hasDeletedField &&
		!IsDefaultTopic(record.Topic, transformFields.namespace) {
		return namespace, fmt.Errorf("topic %s is not named after %s, so the collection of a tombstone cannot be "+
			"determined: set the transform's add.headers to db,collection", record.Topic, transformFields.namespace)
	}
	return transformFields.namespace, nil
}

// appendTypedDocument copies a document or an array, except the fields for which skipField returns true. It restores
// the BSON types that only the Kafka Connect schema specifies. schema and skipField may be nil.
func appendTypedDocument(dst, doc, schema []byte, skipField func(key []byte, value rawbson.Value) bool) []byte {
	dst, start := rawbson.BeginDocument(dst)
	itemSchema := lookupContainer(schema, "items")
	fieldSchemas := rawbson.NewIterator(lookupContainer(schema, "fields"))
	for elements := rawbson.NewIterator(doc); elements.Next(); {
		key, value := elements.Key(), elements.Value()
		valueSchema := itemSchema
		if schema != nil && fieldSchemas.Next() && fieldSchemas.Value().Type == rawbson.Document &&
			equalsString(rawbson.Lookup(fieldSchemas.Value().Data, "field"), string(key)) {
			valueSchema = fieldSchemas.Value().Data
		}
		if skipField != nil && skipField(key, value) {
			continue
		} else if skipField != nil && string(key) == "_id" {
			// The _id must match that in the Kafka key of a delete, which may have no schema.
			valueSchema = nil
		}
		if valueSchema != nil {
			dst = appendTypedValue(dst, key, value, valueSchema)
		} else {
			dst = append(rawbson.AppendKey(dst, value.Type, key), value.Data...)
		}
	}
	return rawbson.EndDocument(dst, start)
}

func lookupContainer(schema []byte, key string) []byte {
	if value := rawbson.Lookup(schema, key); value.Type == rawbson.Document || value.Type == rawbson.Array {
		return value.Data
	}
	return nil
}

// nonFiniteDoubles maps the strings that JsonConverter writes for non-finite doubles to their values.
var nonFiniteDoubles = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func appendTypedValue(dst, key []byte, value rawbson.Value, schema []byte) []byte {
	schemaType := rawbson.Lookup(schema, "type")
	switch isInteger := value.Type == rawbson.Int32 || value.Type == rawbson.Int64; {
	case value.Type == rawbson.Document || value.Type == rawbson.Array:
		return appendTypedDocument(rawbson.AppendKey(dst, value.Type, key), value.Data, schema, nil)
	case isInteger && equalsString(rawbson.Lookup(schema, "name"), "org.apache.kafka.connect.data.Timestamp"):
		return rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Date, key), value.Int())
	case isInteger && equalsString(schemaType, "int64"):
		return rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Int64, key), value.Int())
	case equalsString(schemaType, "double"):
		if float, ok := nonFiniteDoubles[string(getString(value))]; ok {
			return rawbson.AppendDouble(rawbson.AppendKey(dst, rawbson.Double, key), float)
		}
	}
	return append(rawbson.AppendKey(dst, value.Type, key), value.Data...)
}
