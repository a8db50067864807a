package changeevent

import (
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// DocumentKeyField is the event field that contains the document's _id. The event's own _id is its resume token.
const DocumentKeyField = "documentKey"

func appendField(dst []byte, key []byte, value rawbson.Value) []byte {
	return append(rawbson.AppendKey(dst, value.Type, key), value.Data...)
}

func appendStringField[S string | []byte](dst []byte, key string, value S) []byte {
	return rawbson.AppendString(rawbson.AppendKey(dst, rawbson.String, key), value)
}

// BuildEvent returns a copy of event whose fullDocument is document, which may be nil. A delete event whose document
// still exists means that the document moved to another shard, so it becomes a replace event.
func (o *Options) BuildEvent(event, document []byte) []byte {
	result, start := rawbson.BeginDocument(make([]byte, 0, len(event)+len(document)))
	isDelete := false
	for elements := rawbson.NewIterator(event); elements.Next(); {
		value := elements.Value()
		switch string(elements.Key()) {
		case "fullDocument":
		case DocumentKeyField:
			result = o.appendDocumentKey(result, value.Data)
		case "operationType":
			isDelete = string(value.Text()) == "delete"
			if isDelete && document != nil {
				result = appendStringField(result, "operationType", "replace")
				break
			}
			fallthrough
		default:
			result = appendField(result, elements.Key(), value)
		}
	}
	if document != nil {
		result = append(rawbson.AppendKey(result, rawbson.Document, "fullDocument"), document...)
	} else if !isDelete {
		result = rawbson.AppendKey(result, rawbson.Null, "fullDocument")
	}
	return rawbson.EndDocument(result, start)
}

// appendDocumentKey appends the documentKey field, without the shard key fields that are excluded.
func (o *Options) appendDocumentKey(dst, documentKey []byte) []byte {
	dst, start := rawbson.BeginDocument(rawbson.AppendKey(dst, rawbson.Document, DocumentKeyField))
	for elements := rawbson.NewIterator(documentKey); elements.Next(); {
		fieldPrefix := string(elements.Key()) + "."
		overlapsField := func(path string) bool {
			return strings.HasPrefix(fieldPrefix, path+".") || strings.HasPrefix(path, fieldPrefix)
		}
		if !slices.ContainsFunc(o.ExcludedFields, overlapsField) {
			dst = appendField(dst, elements.Key(), elements.Value())
		}
	}
	return rawbson.EndDocument(dst, start)
}

// AppendSyntheticEvent appends an event for a change that does not come from the change stream: a snapshot row or a
// snapshot's truncate record.
func AppendSyntheticEvent(dst []byte, namespace change.Namespace, row change.Change) []byte {
	dst, start := rawbson.BeginDocument(dst)
	dst, nestedStart := rawbson.BeginDocument(rawbson.AppendKey(dst, rawbson.Document, "_id"))
	dst = rawbson.EndDocument(appendStringField(dst, "_data", row.LSN), nestedStart)
	dst = appendStringField(dst, "operationType", row.Op.String())
	dst = rawbson.AppendInt64(rawbson.AppendKey(dst, rawbson.Date, "wallTime"), row.EventTimeMillis)
	dst, nestedStart = rawbson.BeginDocument(rawbson.AppendKey(dst, rawbson.Document, "ns"))
	dst = appendStringField(dst, "db", namespace.Database)
	dst = appendStringField(dst, "coll", namespace.Collection)
	dst = rawbson.EndDocument(dst, nestedStart)
	if row.Op.HasFields() {
		dst, nestedStart = rawbson.BeginDocument(rawbson.AppendKey(dst, rawbson.Document, DocumentKeyField))
		dst = rawbson.EndDocument(appendField(dst, []byte("_id"), rawbson.Lookup(row.Doc, "_id")), nestedStart)
		dst = append(rawbson.AppendKey(dst, rawbson.Document, "fullDocument"), row.Doc...)
	}
	return rawbson.EndDocument(dst, start)
}

const splitEventField = "splitEvent"

// IsPartialEvent reports whether event is a fragment of a split event, other than the last fragment.
func IsPartialEvent(event []byte) bool {
	splitEvent := rawbson.Lookup(event, splitEventField)
	return splitEvent.Type == rawbson.Document &&
		rawbson.Lookup(splitEvent.Data, "fragment").Int() < rawbson.Lookup(splitEvent.Data, "of").Int()
}

// MergeFragments returns the partial event with the fields and the resume token of nextFragment.
func MergeFragments(event, nextFragment []byte) []byte {
	result, start := rawbson.BeginDocument(make([]byte, 0, len(event)+len(nextFragment)))
	result = appendField(result, []byte("_id"), rawbson.Lookup(nextFragment, "_id"))
	if IsPartialEvent(nextFragment) {
		result = appendField(result, []byte(splitEventField), rawbson.Lookup(nextFragment, splitEventField))
	}
	for _, fragment := range [][]byte{event, nextFragment} {
		for elements := rawbson.NewIterator(fragment); elements.Next(); {
			if key := string(elements.Key()); key != "_id" && key != splitEventField {
				result = appendField(result, elements.Key(), elements.Value())
			}
		}
	}
	return rawbson.EndDocument(result, start)
}
