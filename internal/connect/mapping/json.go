package mapping

import (
	"bytes"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// AppendJSON appends doc in the Extended JSON mode of originalJSON, from which the document original was parsed.
func AppendJSON(dst, doc, original, originalJSON []byte) ([]byte, error) {
	if !bytes.Contains(originalJSON, []byte(`"$number`)) {
		return extjson.Relaxed.AppendDocument(dst, doc)
	}
	canonicalJSON, err := extjson.Canonical.AppendDocument(nil, original)
	if err != nil || bytes.Equal(canonicalJSON, originalJSON) || bytes.Contains(originalJSON, []byte(`"$numberInt"`)) {
		return extjson.Canonical.AppendDocument(dst, doc)
	}
	return appendRelaxedWithLongs(dst, rawbson.Value{Type: rawbson.Document, Data: doc})
}

// appendRelaxedWithLongs appends value as relaxed Extended JSON, but uses $numberLong for an Int64 that would otherwise
// be parsed as an Int32.
func appendRelaxedWithLongs(dst []byte, value rawbson.Value) (_ []byte, err error) {
	brackets := "[]"
	switch {
	case value.Type == rawbson.Int64 && value.Int() == int64(int32(value.Int())):
		return extjson.Canonical.AppendInt64(dst, value.Int()), nil
	case value.Type == rawbson.Document:
		brackets = "{}"
	case value.Type != rawbson.Array:
		return extjson.Relaxed.AppendValue(dst, value)
	}
	dst = append(dst, brackets[0])
	iterator := rawbson.NewIterator(value.Data)
	for isFirst := true; err == nil && iterator.Next(); isFirst = false {
		if !isFirst {
			dst = append(dst, ',')
		}
		if value.Type == rawbson.Document {
			dst = extjson.AppendKey(dst, iterator.Key())
		}
		dst, err = appendRelaxedWithLongs(dst, iterator.Value())
	}
	return append(dst, brackets[1]), err
}
