package message

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
)

// MetadataLookup returns the value of a key in a message's metadata or in a Kafka record's headers.
type MetadataLookup func(key string) (value string, found bool)

func (l MetadataLookup) getOrEmpty(key string) string {
	value, _ := l(key)
	return value
}

// DecodeWithMetadata decodes into rowChange a JSON payload and the change metadata that lookup returns.
func (d *Decoder) DecodeWithMetadata(lookup MetadataLookup, payload []byte, rowChange *change.Change) error {
	return d.decodeChange(lookup, jsonPayload{serialized: payload}, rowChange)
}

func (d *Decoder) decodeChange(lookup MetadataLookup, payload jsonPayload, rowChange *change.Change) (err error) {
	if err := d.decodeMetadata(lookup, payload.estimateDocumentSize(), rowChange); err != nil {
		return err
	}
	if rowChange.Op.HasFields() {
		rowChange.Doc, err = d.parseDocument(payload)
	}
	return err
}

// decodeMetadata sets all fields of rowChange except its document, for which it reserves documentSize bytes.
func (d *Decoder) decodeMetadata(lookup MetadataLookup, documentSize int, rowChange *change.Change) (err error) {
	if rowChange.Op, err = change.ParseOp(lookup.getOrEmpty(MetaOp)); err != nil {
		return fmt.Errorf("the metadata %s is invalid: %w", MetaOp, err)
	}
	key, hasKey := lookup(MetaKey)
	lsn := lookup.getOrEmpty(MetaLSN)
	if err := d.decodeTimes(lookup, rowChange); err != nil {
		return err
	}
	d.buffer = arena.Reserve(d.buffer, len(key)+len(lsn)+documentSize)
	rowChange.LSN = d.copyString(lsn)
	rowChange.Doc = change.EmptyDoc
	rowChange.Key = change.Key{}
	requiresKey := rowChange.Op != change.Truncate
	if requiresKey {
		rowChange.Key = change.Key{Type: lookup.getOrEmpty(MetaKeyType), Text: d.copyString(key)}
	}
	if lsn == "" || (requiresKey && (!hasKey || rowChange.Key.Type == "")) || !utf8.ValidString(key) {
		return errMissingMetadata
	}
	return nil
}

// decodeTimes sets the event time and the observation time of rowChange, whose Op must be set.
func (d *Decoder) decodeTimes(lookup MetadataLookup, rowChange *change.Change) error {
	var isValid bool
	eventTimestamp := lookup.getOrEmpty(MetaEventAt)
	if rowChange.EventTimeMillis, isValid = d.eventTime.parseMillis(eventTimestamp); !isValid {
		return errMissingMetadata
	}
	switch observedTimestamp := lookup.getOrEmpty(MetaObservedAt); observedTimestamp {
	case "":
		rowChange.InferObservedTime()
	case eventTimestamp:
		rowChange.ObservedTimeMillis = rowChange.EventTimeMillis
	default:
		if rowChange.ObservedTimeMillis, isValid = d.observedTime.parseMillis(observedTimestamp); !isValid {
			return fmt.Errorf("the metadata %s is invalid: expected an RFC 3339 time", MetaObservedAt)
		}
	}
	return nil
}

// timestampParser parses RFC 3339 times. It caches the latest result, because consecutive changes share most times.
type timestampParser struct {
	timestamp  string
	unixMillis int64
}

func (p *timestampParser) parseMillis(timestamp string) (unixMillis int64, isValid bool) {
	if timestamp != p.timestamp || timestamp == "" {
		parsedTime, err := time.Parse(time.RFC3339Nano, timestamp)
		if err != nil {
			return 0, false
		}
		p.timestamp = timestamp
		p.unixMillis = parsedTime.UnixMilli()
	}
	return p.unixMillis, true
}

func formatTimestamp(unixMillis int64) string {
	return time.UnixMilli(unixMillis).UTC().Format(time.RFC3339Nano)
}

// MetadataWriter sets the change metadata of messages. Consecutive changes share most values, so it reuses the boxed
// values of the previous change. The zero value is ready to use. Without the reuse, loading 500-byte documents with
// format: json takes 3% more CPU time.
type MetadataWriter struct {
	previousChange                            change.Change
	op, keyType, lsn, eventTime, observedTime any
}

// Write sets the operation, key, LSN and times of rowChange in the metadata of msg.
func (w *MetadataWriter) Write(msg *service.Message, rowChange *change.Change) {
	if w.op == nil || rowChange.Op != w.previousChange.Op || rowChange.Key.Type != w.previousChange.Key.Type {
		w.op = rowChange.Op.String()
		w.keyType = rowChange.Key.Type
	}
	if w.lsn == nil || string(rowChange.LSN) != string(w.previousChange.LSN) {
		w.lsn = string(rowChange.LSN)
	}
	if w.eventTime == nil || rowChange.EventTimeMillis != w.previousChange.EventTimeMillis {
		w.eventTime = formatTimestamp(rowChange.EventTimeMillis)
	}
	if rowChange.ObservedTimeMillis == rowChange.EventTimeMillis {
		w.observedTime = w.eventTime
	} else if w.observedTime == nil || rowChange.ObservedTimeMillis != w.previousChange.ObservedTimeMillis {
		w.observedTime = formatTimestamp(rowChange.ObservedTimeMillis)
	}
	w.previousChange = *rowChange
	msg.MetaSetMut(MetaOp, w.op)
	msg.MetaSetMut(MetaKey, string(rowChange.Key.Text))
	msg.MetaSetMut(MetaKeyType, w.keyType)
	msg.MetaSetMut(MetaLSN, w.lsn)
	msg.MetaSetMut(MetaEventAt, w.eventTime)
	if rowChange.ObservedTimeMillis == 0 {
		msg.MetaDelete(MetaObservedAt)
	} else {
		msg.MetaSetMut(MetaObservedAt, w.observedTime)
	}
}

// PassthroughValidator validates the JSON messages of one batch for an output that writes their payloads without
// parsing them, so that the output writes nothing that a downstream table would reject.
type PassthroughValidator struct {
	decoder         Decoder
	previousContent Content
	previousMessage *service.Message
}

// Validate returns the namespace and the change metadata of msg. It sets IsPlainJSON if msg has no change metadata.
func (v *PassthroughValidator) Validate(msg *service.Message) (content Content, err error) {
	isStructured := msg.HasStructured()
	payload, _ := msg.AsBytes() // AsBytes never fails.
	content.Namespace = GetNamespace(msg)
	content.IsPlainJSON = GetMetadata(msg, MetaOp) == ""
	switch {
	case GetMetadata(msg, MetaFormat) == formatDeadLetter:
		return Content{IsPlainJSON: true}, nil
	case isFailureRecord(msg, payload):
		return content, errFailureRecord
	case RequiresChangeMetadata(msg) && (content.IsPlainJSON || !isCompleteNamespace(content.Namespace)):
		return content, errMissingMetadata
	case isStructured && len(payload) == 0:
		return content, errEmptyPayload
	case content.IsPlainJSON && IsBundle(msg):
		return content, errUnexpectedBundle
	case content.IsPlainJSON:
		return content, nil
	}
	if err := v.decoder.decodeMetadata(msg.MetaGet, 0, &content.Change); err != nil {
		return content, err
	}
	if content.Change.Op.HasFields() && len(payload) == 0 {
		return content, errEmptyPayload
	}
	if v.previousMessage != nil && v.previousContent.Namespace == content.Namespace {
		if err := CheckDuplicate(v.previousMessage, msg, &v.previousContent.Change, &content.Change); err != nil {
			return content, err
		}
	}
	v.previousContent = content
	v.previousMessage = msg
	return content, nil
}
