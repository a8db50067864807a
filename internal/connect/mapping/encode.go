package mapping

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

var errChangedID = errors.New("the mapping changed _id, which is the key: " +
	"leave _id unchanged, and put the new value in another field")

// Encode appends fields as BSON. fields is the result of the mapping for the document of the last Decode, whose _id is
// added to fields if it has none.
func (d *Document) Encode(dst []byte, fields map[string]any) ([]byte, error) {
	id := rawbson.Lookup(d.source, "_id")
	start := len(dst)
	if _, exists := fields["_id"]; !exists {
		fields["_id"] = d.id
	}
	dst, err := d.appendObject(dst, fields, d.source, 1)
	switch {
	case err != nil:
		return nil, err
	case len(dst)-start > rawbson.MaxDocumentBytes:
		return nil, rawbson.ErrTooLarge
	case !isSameValue(rawbson.Lookup(dst[start:], "_id"), id):
		return nil, errChangedID
	}
	return dst, nil
}

func isSameValue(a, b rawbson.Value) bool { return a.Type == b.Type && bytes.Equal(a.Data, b.Data) }

// appendObject appends fields as a document: first the keys that original has, in the same order, then the new keys.
func (d *Document) appendObject(dst []byte, fields map[string]any, original []byte, depth int) (_ []byte, err error) {
	dst, start := rawbson.BeginDocument(dst)
	// isUnchangedByKey is nil unless there are duplicate keys. The mapping received only the first value of each key.
	var isUnchangedByKey map[string]bool
	if d.hasDuplicateKeys {
		isUnchangedByKey = map[string]bool{}
	}
	writtenCount := 0
	keepsSkippedFields := depth == 1 && d.Script.accessesOnlyByName && fields[skippedFieldsKey] != nil
	if keepsSkippedFields {
		delete(fields, skippedFieldsKey)
	}
	for iterator := rawbson.NewIterator(original); iterator.Next(); {
		key := toUnsafeString(iterator.Key())
		if keepsSkippedFields && !d.canAccessKey(key) {
			dst = appendRaw(dst, key, iterator.Value())
			continue
		}
		value, exists := fields[key]
		if !exists {
			continue
		}
		if isUnchanged, isDuplicate := isUnchangedByKey[key]; isDuplicate {
			if dst, err = d.appendDuplicate(dst, key, iterator.Value(), isUnchanged); err != nil {
				return nil, err
			}
			continue
		}
		elementOffset := len(dst)
		if dst, err = d.appendElement(dst, key, value, iterator.Value(), depth); err != nil {
			return nil, err
		}
		writtenCount++
		if d.hasDuplicateKeys {
			element := dst[elementOffset:]
			writtenValue := rawbson.Value{Type: rawbson.Type(element[0]), Data: element[len(key)+2:]}
			isUnchangedByKey[key] = isSameValue(writtenValue, iterator.Value())
		}
	}
	if writtenCount < len(fields) {
		for _, key := range d.listNewKeys(fields, original) {
			if strings.ContainsRune(key, 0) {
				return nil, errors.New("the mapping produced a key that contains a NUL character")
			}
			if dst, err = d.appendElement(dst, key, fields[key], rawbson.Value{}, depth); err != nil {
				return nil, err
			}
		}
	}
	return rawbson.EndDocument(dst, start), nil
}

// appendDuplicate appends a later value of a duplicate key, unless the mapping replaced the first value.
func (d *Document) appendDuplicate(dst []byte, key string, value rawbson.Value, isFirstUnchanged bool) ([]byte, error) {
	switch {
	case !isFirstUnchanged:
		return dst, nil
	case d.Script.mentionsKey(key): // Keeping the value could leak it, and dropping it could lose data.
		return nil, fmt.Errorf("the document has the key %q twice, and the mapping can access only the first: "+
			"assign or delete that field", key)
	}
	return appendRaw(dst, key, value), nil
}

// listNewKeys returns the keys of fields that original lacks. They are sorted by their first occurrence anywhere in
// d.source, so that an object that the mapping moved keeps its key order.
func (d *Document) listNewKeys(fields map[string]any, original []byte) []string {
	newFields := maps.Clone(fields)
	for iterator := rawbson.NewIterator(original); iterator.Next(); {
		delete(newFields, toUnsafeString(iterator.Key()))
	}
	if len(newFields) > 1 && d.keyRanks == nil {
		d.keyRanks = map[string]int{}
		d.rankKeys(d.source, 1)
	}
	return slices.SortedFunc(maps.Keys(newFields), func(a, b string) int {
		return cmp.Or(cmp.Compare(d.keyRanks[a], d.keyRanks[b]), strings.Compare(a, b))
	})
}

// rankKeys adds the keys of doc to d.keyRanks. Ranks are negative, so that a key without a rank sorts last.
func (d *Document) rankKeys(doc []byte, depth int) {
	for iterator := rawbson.NewIterator(doc); iterator.Next(); {
		if key := toUnsafeString(iterator.Key()); d.keyRanks[key] == 0 {
			d.keyRanks[key] = len(d.keyRanks) - len(d.source)
		}
		value := iterator.Value()
		if depth < rawbson.MaxDepth && (value.Type == rawbson.Document || value.Type == rawbson.Array) {
			d.rankKeys(value.Data, depth+1)
		}
	}
}

func (d *Document) appendArray(dst []byte, items []any, original []byte, depth int) (_ []byte, err error) {
	dst, start := rawbson.BeginDocument(dst)
	iterator := rawbson.NewIterator(original)
	for i, item := range items {
		var originalItem rawbson.Value
		if iterator.Next() {
			originalItem = iterator.Value()
		}
		if dst, err = d.appendElement(dst, strconv.Itoa(i), item, originalItem, depth); err != nil {
			return nil, err
		}
	}
	return rawbson.EndDocument(dst, start), nil
}

// appendElement appends key and value. original is the value at the same path in d.source, if there is one.
func (d *Document) appendElement(dst []byte, key string, value any, original rawbson.Value, depth int) ([]byte, error) {
	getOriginalData := func(containerType rawbson.Type) []byte {
		if original.Type != containerType {
			return nil
		}
		return original.Data
	}
	if depth > rawbson.MaxDepth {
		return nil, rawbson.ErrTooDeep
	}
	switch typedValue := value.(type) {
	case map[string]any:
		if !d.hasWrapperKeys && isWrapper(typedValue) {
			wrapperJSON, err := json.Marshal(typedValue)
			return appendParsed(dst, key, wrapperJSON, err)
		}
		dst = rawbson.AppendKey(dst, rawbson.Document, key)
		return d.appendObject(dst, typedValue, getOriginalData(rawbson.Document), depth+1)
	case []any:
		dst = rawbson.AppendKey(dst, rawbson.Array, key)
		return d.appendArray(dst, typedValue, getOriginalData(rawbson.Array), depth+1)
	case nil:
		if original.Type == rawbson.Undefined {
			return appendRaw(dst, key, original), nil
		}
		return rawbson.AppendKey(dst, rawbson.Null, key), nil
	}
	return d.appendScalar(dst, key, value)
}
