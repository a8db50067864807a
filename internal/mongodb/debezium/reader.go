// Package debezium decodes the records of Debezium's MongoDB connector, in the format of Kafka Connect's JsonConverter.
//
// reader.go decodes a batch of records, payload.go removes the schema wrapper, envelope.go and unwrapped.go decode the
// two record forms, topics.go resolves a record's namespace, and move.go detects shard key changes, with
// inserts.go and summary.go.
//
// The package does not assign LSNs, because a record's source block cannot order changes: it has no resume token, its
// timestamp is a wall-clock time that all writes of a transaction share, and a snapshot record has its send time, which
// may be later than a change that the record does not include. The connector sends each key's records in order, and a
// replay continues to the latest change, so the caller derives the LSN from the record's position in the topic.
package debezium

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Form is the structure of a topic's record values.
type Form string

// The record forms. FormUnwrapped is the output of the ExtractNewDocumentState transform. FormAuto detects the form.
const (
	FormAuto      Form = "auto"
	FormEnvelope  Form = "envelope"
	FormUnwrapped Form = "unwrapped"
)

// Record is a Kafka record. Topic and Key are empty if the message did not come from a Kafka input.
type Record struct {
	Topic      string
	Key, Value []byte
	// LookupHeader may be nil.
	LookupHeader func(name string) (value string, found bool)
	// Namespace, if set, is used for a record whose value does not specify a namespace.
	Namespace change.Namespace
}

// Event is a decoded record. If Err is nil and IsSkipped is false, Change is valid after CompleteTimes.
type Event struct {
	Namespace change.Namespace
	Change    change.Change
	IsSkipped bool
	Err       error
	// isTombstone is true if the record's value is null.
	isTombstone bool
	// isPartialUpdate is true for an update whose after field is null.
	isPartialUpdate bool
	// isExactVersion is true if the record is known to have the document of its event, and not that of a later read.
	isExactVersion bool
	// processedTimeMillis is the time at which the connector built the record, after any lookup, or 0.
	processedTimeMillis int64
}

// CompleteTimes sets the event time and the observation time of Change. arrivalMillis, which is the time at which the
// record reached Kafka or this process, replaces a time that the record lacks.
//
// A record does not state whether its update is a post-image or a lookup, so every update counts as a lookup.
func (e *Event) CompleteTimes(arrivalMillis int64) {
	e.Change.EventTimeMillis = cmp.Or(e.Change.EventTimeMillis, arrivalMillis)
	e.Change.ObservedTimeMillis = e.Change.EventTimeMillis
	if e.Change.Op.HasFields() && !e.isExactVersion {
		e.Change.ObservedTimeMillis = max(e.Change.EventTimeMillis, cmp.Or(e.processedTimeMillis, arrivalMillis))
	}
}

// Reader decodes records, and caches the form and namespace of each topic. It is safe for concurrent use.
type Reader struct {
	Form Form
	// SkipPartialUpdates must be true only if the connector looks up full documents. An update then has no document
	// only if the document was deleted before the lookup.
	SkipPartialUpdates bool
	topics             topicRegistry
}

var errPartialUpdate = errors.New("has no full document: set the connector's capture.mode to " +
	"change_streams_update_full, and trigger a new snapshot. If the connector already uses that mode with lookups, " +
	"the document was deleted before the lookup and its delete follows: set missing_document: skip on debezium_mongo")

// batchReader is the state of one call to Reader.Read.
type batchReader struct {
	*Reader
	// buf holds the documents and keys of the events.
	buf []byte
	// These buffers are reused for each record.
	valueBuffer, keyBuffer, idBuffer []byte
	schemaCache                      schemaCache
	lastNamespace                    change.Namespace
	lastObservation                  topicObservation
	listNamespaces                   NamespaceLister
	// listedTopics are those for which listNamespaces has been called.
	listedTopics []string
}

// Read returns an event for each of the records, which are in the order of their partitions.
// listNamespaces is nil if the pipeline's tables are unknown.
func (r *Reader) Read(records []Record, listNamespaces NamespaceLister) []Event {
	batch := batchReader{Reader: r, listNamespaces: listNamespaces}
	events := make([]Event, len(records))
	hasPartialUpdates := false
	for i := range records {
		events[i].Err = batch.readRecord(&records[i], &events[i])
		if event := &events[i]; (event.isTombstone || event.isDelete()) && records[i].isMoved() {
			*event = Event{IsSkipped: true}
		}
		hasPartialUpdates = hasPartialUpdates || events[i].isPartialUpdate
	}
	// Tombstones are decoded last, because the topic's form and namespace are inferred from the other records.
	for i := range events {
		switch event := &events[i]; {
		case !event.isTombstone:
		case i > 0 && events[i-1].isDelete() &&
			bytes.Equal(records[i-1].Key, records[i].Key) && records[i-1].Topic == records[i].Topic:
			event.IsSkipped = true
		default:
			event.Err = batch.readTombstone(&records[i], event)
		}
	}
	if hasPartialUpdates {
		r.resolvePartialUpdates(events)
	}
	return events
}

func (r *Record) isMoved() bool {
	if r.LookupHeader == nil {
		return false
	}
	_, found := r.LookupHeader(MovedHeader)
	return found
}

func (e *Event) isDelete() bool { return e.Err == nil && !e.IsSkipped && e.Change.Op == change.Delete }

func (b *batchReader) readRecord(record *Record, event *Event) error {
	value, schema, err := b.parsePayload(&b.valueBuffer, record.Value)
	switch {
	case err != nil:
		return err
	case value == nil:
		event.isTombstone = true
		return nil
	}
	fields := readTopLevelFields(value)
	switch {
	case fields.isControlEvent():
		event.IsSkipped = true
		return nil
	case fields.isEnvelope() && b.Form != FormUnwrapped:
		return b.readEnvelope(record, &fields, event)
	case b.Form == FormEnvelope:
		return errors.New("the record is not a Debezium envelope: if the connector uses ExtractNewDocumentState, " +
			"set form: unwrapped on debezium_mongo")
	}
	return b.readUnwrapped(record, value, schema, event)
}

// readTombstone decodes a null value as a delete, because log compaction may have removed the delete's envelope.
func (b *batchReader) readTombstone(record *Record, event *Event) error {
	if len(record.Key) == 0 { // A record with neither key nor value is a blank line of a file.
		event.IsSkipped = true
		return nil
	}
	observation := b.topics.getObservation(record.Topic)
	id, err := b.readKeyID(record.Key)
	if err != nil {
		return err
	}
	form := b.Form
	if form == FormAuto {
		form = observation.form
		if form == "" {
			if form, err = b.inferFormFromKey(id); err != nil {
				return err
			}
		}
	}
	event.Namespace, event.IsSkipped, err = b.findTombstoneNamespace(record, observation, form)
	if err != nil || event.IsSkipped {
		return err
	}
	if form == FormEnvelope {
		if id, err = b.parseEnvelopeID(id); err != nil {
			return err
		}
	}
	return b.buildIDOnlyChange(change.Delete, id, event)
}

// resolvePartialUpdates skips each partial update if SkipPartialUpdates is true or a later event deletes its document.
// Otherwise it sets the event's Err.
func (r *Reader) resolvePartialUpdates(events []Event) {
	type documentKey struct {
		change.Namespace
		keyType, key string
	}
	isDeletedLater := map[documentKey]bool{}
	for i := range slices.Backward(events) {
		event := &events[i]
		id := documentKey{event.Namespace, event.Change.Key.Type, string(event.Change.Key.Text)}
		if event.isDelete() {
			isDeletedLater[id] = true
		} else if event.isPartialUpdate && event.Err == nil {
			event.IsSkipped = r.SkipPartialUpdates || isDeletedLater[id]
			if !event.IsSkipped {
				event.Err = fmt.Errorf("the update of %s key %.200q %w", event.Namespace, id.key, errPartialUpdate)
			}
		}
	}
}

// finishChange sets the change of event to op on the document at b.buf[start:].
func (b *batchReader) finishChange(op change.Op, start int, event *Event) (err error) {
	event.Change.Op = op
	event.Change.Doc = arena.SliceFrom(b.buf, start)
	event.Change.Key, b.buf, err = change.AppendKey(b.buf, rawbson.Lookup(event.Change.Doc, "_id"))
	return err
}

// buildIDOnlyChange sets the change of event to op on the document {_id: id}.
func (b *batchReader) buildIDOnlyChange(op change.Op, id rawbson.Value, event *Event) error {
	b.buf = arena.Reserve(b.buf, 4*len(id.Data)+64)
	start := len(b.buf)
	b.buf = rawbson.AppendIDDocument(b.buf, id)
	return b.finishChange(op, start, event)
}

func getString(value rawbson.Value) []byte {
	if value.Type != rawbson.String {
		return nil
	}
	return value.Text()
}

func equalsString(value rawbson.Value, expected string) bool {
	return bytes.Equal(getString(value), []byte(expected))
}

func getInteger(value rawbson.Value) int64 {
	if value.Type != rawbson.Int32 && value.Type != rawbson.Int64 {
		return 0
	}
	return value.Int()
}

// createOpCode is the op of an insert event. That of a snapshot record is r.
const createOpCode = "c"

func parseOpCode(code string) (change.Op, error) {
	switch code {
	case createOpCode, "r":
		return change.Insert, nil
	case "u":
		return change.Update, nil
	case "d":
		return change.Delete, nil
	}
	return 0, fmt.Errorf("the record's op is %.20q, expected c, r, u or d", code)
}
