package live

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// getFieldPath returns the dotted path of the field name. It is empty if no dotted path selects exactly that field on
// the server.
func (t *collectionTable) getFieldPath(name, separator string) string {
	mayBeTruncated := len(name)+len(separator) >= flatten.MaxNameBytes
	if t.shape.Mode != flatten.Columns || strings.Contains(name, "%") || mayBeTruncated {
		return ""
	}
	keys := flatten.ParsePath(name, separator)
	for i, key := range keys {
		if !isPathKey(key) || (i > 0 && (isArrayIndex(key) || t.isIDKey(key))) {
			return ""
		}
	}
	return strings.Join(keys, ".")
}

// getMemberPath returns the dotted path of key in the structs at parentPath, or "" if it has none.
func getMemberPath(parentPath, key string) string {
	if parentPath == "" || !isPathKey(key) || isArrayIndex(key) {
		return ""
	}
	return parentPath + "." + key
}

func isPathKey(key string) bool {
	return key != "" && key[0] != '$' && !strings.ContainsAny(key, ".\x00")
}

func isArrayIndex(key string) bool { return strings.Trim(key, "0123456789") == "" }

// isIDKey reports whether an object that has only key is not flattened. Whether such a key is a field depends on the
// other keys of its object, which a filter does not see and a projection removes.
func (t *collectionTable) isIDKey(key string) bool {
	object, err := bson.Marshal(newDocument(key, nil))
	return err != nil || t.shape.IsIDMap(object)
}
