package change

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// DecodeID returns an _id that has this key. It is the inverse of AppendKey, except that the BSON type of a number is
// not preserved.
func (k Key) DecodeID() (rawbson.Value, error) {
	wrapKeyText := func(wrapper string) []byte {
		return append(extjson.AppendString([]byte(`{"`+wrapper+`":`), k.Text), '}')
	}
	idJSON := k.Text
	switch k.Type {
	case "string":
		return rawbson.Value{Type: rawbson.String, Data: rawbson.AppendString(nil, idJSON)}, nil
	case "binary":
		if len(idJSON) >= len("00:") {
			subtype, subtypeErr := hex.DecodeString(string(idJSON[:2]))
			if payload, err := base64.StdEncoding.DecodeString(string(idJSON[3:])); err == nil && subtypeErr == nil {
				data := append(rawbson.AppendInt32(nil, int32(len(payload))), subtype...)
				return rawbson.Value{Type: rawbson.Binary, Data: append(data, payload...)}, nil
			}
		}
	case "objectId":
		idJSON = wrapKeyText("$oid")
	case "stringBytes":
		idJSON = wrapKeyText("$stringBytes")
	case "uuid":
		idJSON = wrapKeyText("$uuid")
	case "decimal":
		idJSON = wrapKeyText("$numberDecimal")
	case "date":
		idJSON = fmt.Appendf(nil, `{"$date":%s}`, wrapKeyText("$numberLong"))
	case "number":
		if lastIndex := len(idJSON) - 1; lastIndex >= 0 && idJSON[lastIndex] > '9' { // The text is NaN or an infinity.
			idJSON = wrapKeyText("$numberDouble")
		}
	}
	doc, err := extjson.Parse(nil, fmt.Appendf(nil, `{"_id":%s}`, idJSON))
	if err != nil {
		return rawbson.Value{}, fmt.Errorf("%.200q is not a key of type %q: %w", k.Text, k.Type, err)
	}
	return rawbson.Lookup(doc, "_id"), nil
}
