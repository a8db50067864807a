package debezium

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// topLevelFields holds the top-level fields of a record value that determine its form.
type topLevelFields struct {
	op, source, after, before, timestamp rawbson.Value
	fieldCount                           int
	hasID, hasEventCount                 bool
}

func readTopLevelFields(value []byte) (fields topLevelFields) {
	for elements := rawbson.NewIterator(value); !fields.hasID && elements.Next(); fields.fieldCount++ {
		switch string(elements.Key()) {
		case "_id":
			fields.hasID = true
		case "op":
			fields.op = elements.Value()
		case "source":
			fields.source = elements.Value()
		case "after":
			fields.after = elements.Value()
		case "before", "filter": // Debezium 1.x writes filter instead of before.
			if elements.Value().Type == rawbson.String {
				fields.before = elements.Value()
			}
		case "ts_ms":
			fields.timestamp = elements.Value()
		case "event_count":
			fields.hasEventCount = true
		}
	}
	return fields
}

func (f *topLevelFields) isEnvelope() bool {
	return !f.hasID && f.op.Type == rawbson.String && f.source.Type == rawbson.Document
}

// isControlEvent reports whether the value is a heartbeat or a transaction boundary event.
func (f *topLevelFields) isControlEvent() bool {
	return !f.hasID && (f.hasEventCount || (f.timestamp.Type != rawbson.Missing && f.fieldCount == 1))
}

func (b *batchReader) readEnvelope(record *Record, fields *topLevelFields, event *Event) error {
	op, err := parseOpCode(string(fields.op.Text()))
	if err = cmp.Or(b.readSourceBlock(record, fields.source.Data, event), err); err != nil {
		return err
	}
	b.recordObservation(record.Topic, FormEnvelope, event.Namespace)
	event.isExactVersion = equalsString(fields.op, createOpCode)
	event.processedTimeMillis = getInteger(fields.timestamp)
	switch {
	case op != change.Delete && fields.after.Type == rawbson.String:
		afterJSON := fields.after.Text()
		b.buf = arena.Reserve(b.buf, len(afterJSON)*5/4+64)
		start := len(b.buf)
		if b.buf, err = extjson.ParseLegacy(b.buf, afterJSON); err != nil {
			return fmt.Errorf("the envelope's after field is %w", err)
		}
		return b.finishChange(op, start, event)
	case op == change.Insert || fields.after.Type == rawbson.Document:
		return errors.New("the envelope's after field is not a document in a string: " +
			"remove the transform that rewrites it")
	}
	event.isPartialUpdate = op == change.Update
	id, err := b.readEnvelopeID(record, fields)
	if errors.Is(err, errNoKey) && event.isPartialUpdate && !b.SkipPartialUpdates {
		return fmt.Errorf("an update of %s %w", event.Namespace, errPartialUpdate)
	} else if err != nil {
		return err
	}
	return b.buildIDOnlyChange(op, id, event)
}

func (b *batchReader) readEnvelopeID(record *Record, fields *topLevelFields) (rawbson.Value, error) {
	if len(record.Key) == 0 && fields.before.Type == rawbson.String {
		doc, err := extjson.ParseLegacy(nil, fields.before.Text())
		if id := rawbson.Lookup(doc, "_id"); err == nil && id.Type != rawbson.Missing {
			return id, nil
		}
	}
	id, err := b.readKeyID(record.Key)
	if err != nil {
		return id, err
	}
	return b.parseEnvelopeID(id)
}

// readSourceBlock sets the namespace and the event time of event from the envelope's source field.
func (b *batchReader) readSourceBlock(record *Record, source []byte, event *Event) error {
	var database, collection []byte
	var sourceTimeMillis, wallTimeMillis int64
	for elements := rawbson.NewIterator(source); elements.Next(); {
		switch value := elements.Value(); string(elements.Key()) {
		case "connector":
			if !equalsString(value, "mongodb") {
				return fmt.Errorf(`source.connector is %.50q, expected "mongodb": `+
					"remove the record's topic from topics", getString(value))
			}
		case "db":
			database = getString(value)
		case "collection":
			collection = getString(value)
		case "ts_ms":
			sourceTimeMillis = getInteger(value)
		case "wallTime":
			wallTimeMillis = getInteger(value)
		}
	}
	if string(database) != b.lastNamespace.Database || string(collection) != b.lastNamespace.Collection {
		b.lastNamespace = change.Namespace{Database: string(database), Collection: string(collection)}
	}
	event.Namespace = b.lastNamespace
	event.Change.EventTimeMillis = cmp.Or(wallTimeMillis, sourceTimeMillis)
	if len(database) > 0 && len(collection) > 0 {
		return nil
	}
	var err error
	event.Namespace, err = resolveNamespace(record)
	return err
}
