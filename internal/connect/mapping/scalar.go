package mapping

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

func (d *Document) appendScalar(dst []byte, key string, value any) ([]byte, error) {
	switch typedValue := value.(type) {
	case string:
		original, ok := d.originalValues[getStringIdentity(typedValue)]
		if ok && (original.Type == rawbson.ObjectID || original.IsUUID()) {
			return appendRaw(dst, key, original), nil
		}
		return rawbson.AppendString(rawbson.AppendKey(dst, rawbson.String, key), typedValue), nil
	case int64:
		if typedValue == int64(int32(typedValue)) {
			return rawbson.AppendInt32(rawbson.AppendKey(dst, rawbson.Int32, key), int32(typedValue)), nil
		}
		return rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Int64, key), typedValue), nil
	case int:
		return rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Int64, key), int64(typedValue)), nil
	case float64:
		return rawbson.AppendDouble(rawbson.AppendKey(dst, rawbson.Double, key), typedValue), nil
	case bool:
		dst = append(rawbson.AppendKey(dst, rawbson.Bool, key), 0)
		if typedValue {
			dst[len(dst)-1] = 1
		}
		return dst, nil
	case time.Time:
		return rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Date, key), typedValue.UnixMilli()), nil
	case []byte:
		if original, ok := d.originalValues[getBytesIdentity(typedValue)]; ok {
			return appendRaw(dst, key, original), nil
		}
		const genericSubtype = 0
		dst = rawbson.AppendInt32(rawbson.AppendKey(dst, rawbson.Binary, key), int32(len(typedValue)))
		return append(append(dst, genericSubtype), typedValue...), nil
	case json.Number:
		if original, ok := d.originalValues[getStringIdentity(string(typedValue))]; ok {
			return appendRaw(dst, key, original), nil
		}
	case opaqueValue:
		return appendRaw(dst, key, typedValue.value), nil
	}
	valueJSON, err := json.Marshal(value) // This handles the other numeric types that Bloblang methods return.
	return appendParsed(dst, key, valueJSON, err)
}

func appendRaw(dst []byte, key string, value rawbson.Value) []byte {
	return append(rawbson.AppendKey(dst, value.Type, key), value.Data...)
}

// isWrapper reports whether fields is an Extended JSON type wrapper, such as {"$oid": …}.
func isWrapper(fields map[string]any) bool {
	if len(fields) != 1 {
		return false
	}
	for key := range fields {
		if !extjson.IsReservedKey([]byte(key)) {
			return false
		}
	}
	return true
}

// appendParsed appends the value of the Extended JSON valueJSON. err is the error of marshaling valueJSON. The returned
// error omits the cause and key, since either may quote the document.
func appendParsed(dst []byte, key string, valueJSON []byte, err error) ([]byte, error) {
	var doc []byte
	if err == nil {
		doc, err = extjson.Parse(nil, fmt.Appendf(nil, `{"v":%s}`, valueJSON))
	}
	if err != nil {
		return nil, errUnrepresentableValue
	}
	return appendRaw(dst, key, rawbson.Lookup(doc, "v")), nil
}

var errUnrepresentableValue = errors.New("the mapping produced a value that BSON cannot represent, " +
	`such as a wrapper {"$oid": …} with the wrong content`)
