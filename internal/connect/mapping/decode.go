// Package mapping runs a Bloblang mapping on BSON documents. It converts a document to Go values, and converts the
// mapping's result back to BSON.
//
// Each BSON type has a distinct Go representation, so a value keeps its type wherever the mapping moves it. The source
// document supplies what a Go map cannot represent: the order of keys, and duplicate keys.
package mapping

import (
	"encoding/hex"
	"encoding/json"
	"time"
	"unsafe"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Document converts one document to and from the values of a mapping. It can be reused for the next document.
type Document struct {
	Script *Script

	source []byte
	id     any
	// originalValues holds the BSON values that the mapping receives as a string, a number or bytes, although their
	// type is more specific: ObjectIds, binary values and decimals.
	originalValues map[memoryIdentity]rawbson.Value
	// hasDuplicateKeys is true if an object in source has the same key twice.
	hasDuplicateKeys bool
	// hasWrapperKeys is true if an object in source has a key that Extended JSON reserves, such as $oid.
	hasWrapperKeys bool
	// keyRanks orders the keys of source by first occurrence. It is built on first use.
	keyRanks map[string]int
	// accessibleKeys caches the results of Script.canAccessKey.
	accessibleKeys map[string]bool
}

func (d *Document) canAccessKey(key string) bool {
	const maxCachedKeys = 1000
	isAccessible, isCached := d.accessibleKeys[key]
	if !isCached {
		isAccessible = d.Script.canAccessKey(key)
		if len(d.accessibleKeys) < maxCachedKeys {
			d.accessibleKeys[key] = isAccessible
		}
	}
	return isAccessible
}

// skippedFieldsKey is a placeholder for the top-level fields that the mapping cannot access, which are not decoded. If
// the result of the mapping has this key, Encode copies those fields. No BSON key can equal it.
const skippedFieldsKey = "\x00"

// memoryIdentity distinguishes equal strings by the address of their bytes. An ObjectId that the mapping moves
// therefore stays an ObjectId, and a string field with the same hex digits stays a string.
type memoryIdentity struct {
	data   *byte
	length int
}

// opaqueValue is a value that Bloblang has no type for. It can be kept, moved or deleted.
type opaqueValue struct{ value rawbson.Value }

func (o opaqueValue) MarshalJSON() ([]byte, error) { return extjson.Relaxed.AppendValue(nil, o.value) }

// Decode returns the fields of doc. They alias the memory of doc, which must not be modified.
func (d *Document) Decode(doc []byte) (map[string]any, error) {
	if d.originalValues == nil {
		d.originalValues = map[memoryIdentity]rawbson.Value{}
		d.accessibleKeys = map[string]bool{}
	}
	clear(d.originalValues)
	d.source = doc
	d.hasDuplicateKeys = false
	d.hasWrapperKeys = false
	d.keyRanks = nil
	fields, err := d.decodeObject(doc, 1)
	d.id = fields["_id"]
	return fields, err
}

func (d *Document) decodeObject(doc []byte, depth int) (map[string]any, error) {
	if depth > rawbson.MaxDepth {
		return nil, rawbson.ErrTooDeep
	}
	fields := map[string]any{}
	skipsFields := depth == 1 && d.Script.accessesOnlyByName
	if skipsFields {
		fields[skippedFieldsKey] = true
	}
	iterator := rawbson.NewIterator(doc)
	for iterator.Next() {
		key := toUnsafeString(iterator.Key())
		if skipsFields && !d.canAccessKey(key) {
			continue
		}
		if _, isDuplicate := fields[key]; isDuplicate {
			d.hasDuplicateKeys = true
			continue
		}
		d.hasWrapperKeys = d.hasWrapperKeys || extjson.IsReservedKey(iterator.Key())
		value, err := d.decodeValue(iterator.Value(), depth)
		if err != nil {
			return nil, err
		}
		fields[key] = value
	}
	return fields, iterator.Err()
}

func (d *Document) decodeArray(doc []byte, depth int) ([]any, error) {
	if depth > rawbson.MaxDepth {
		return nil, rawbson.ErrTooDeep
	}
	items := make([]any, 0, 4)
	iterator := rawbson.NewIterator(doc)
	for iterator.Next() {
		item, err := d.decodeValue(iterator.Value(), depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, iterator.Err()
}

func (d *Document) decodeValue(value rawbson.Value, depth int) (any, error) {
	switch value.Type {
	case rawbson.String:
		return toUnsafeString(value.Text()), nil
	case rawbson.Int32:
		return value.Int(), nil // Like the integers that Bloblang creates, an int64 is encoded as the narrowest type.
	case rawbson.Int64:
		return int(value.Int()), nil
	case rawbson.Double:
		return value.Float(), nil
	case rawbson.Bool:
		return value.Data[0] != 0, nil
	case rawbson.Null, rawbson.Undefined:
		return nil, nil
	case rawbson.Date:
		return time.UnixMilli(value.Int()).UTC(), nil
	case rawbson.Document:
		return d.decodeObject(value.Data, depth+1)
	case rawbson.Array:
		return d.decodeArray(value.Data, depth+1)
	case rawbson.ObjectID:
		return toUnsafeString(d.registerOriginal(hex.AppendEncode(nil, value.Data), value)), nil
	case rawbson.Binary:
		if value.IsUUID() {
			return toUnsafeString(d.registerOriginal(rawbson.AppendUUIDText(nil, value), value)), nil
		}
		_, payload := value.Binary()
		// The extra byte of capacity gives an empty payload a unique address.
		return d.registerOriginal(append(make([]byte, 0, len(payload)+1), payload...), value), nil
	case rawbson.Decimal128:
		if decimal := value.Decimal(); !decimal.IsNaN() && decimal.IsInf() == 0 {
			return json.Number(toUnsafeString(d.registerOriginal([]byte(decimal.String()), value))), nil
		}
	}
	return opaqueValue{value}, nil
}

func (d *Document) registerOriginal(representation []byte, original rawbson.Value) []byte {
	d.originalValues[getBytesIdentity(representation)] = original
	return representation
}

func getBytesIdentity(data []byte) memoryIdentity {
	return memoryIdentity{unsafe.SliceData(data), len(data)}
}

func getStringIdentity(value string) memoryIdentity {
	return memoryIdentity{unsafe.StringData(value), len(value)}
}

func toUnsafeString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
