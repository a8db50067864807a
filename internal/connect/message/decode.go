package message

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// ErrBlank is returned for an empty line of plain JSON, which the caller can drop without losing data.
var ErrBlank = errors.New("blank message")

var (
	errBatchReplaced = errors.New("a processor replaced a BSON batch, so its changes are lost: " +
		"to use Bloblang on documents, set format: json on the input")
	errMissingMetadata = errors.New("a processor removed the metadata that identifies the change: " +
		"keep database, collection and every kyma_ key")
	errEmptyPayload = errors.New("the payload is empty: a mapping may have put NaN or an infinity in it, " +
		`which JSON needs as {"$numberDouble": "NaN"}`)
)

// Content is a decoded message: a BSON batch, the output of a Combiner, or one change.
type Content struct {
	Namespace change.Namespace
	// Flatten is the value of MetaFlatten. IsFlat is true if the document of Change is a flat row.
	Flatten flatten.Config
	IsFlat  bool
	// SnapshotSize is the value of MetaSnapshotSize, or 0.
	SnapshotSize int
	// Batch has a payload if the message is a BSON batch. Otherwise Change is set.
	Batch  change.Batch
	Change change.Change
	// IsPlainJSON is true for a JSON message without change metadata.
	IsPlainJSON bool

	// parsed is set instead of Batch and Change if the message is the output of a Combiner.
	parsed *parsedChanges
}

// IsBatch reports whether the message is a BSON batch or the output of a Combiner.
func (c *Content) IsBatch() bool { return c.Batch.Payload != nil || c.parsed != nil }

// DecodeChanges returns every change, with its Key, of a message for which IsBatch is true.
func (c *Content) DecodeChanges() (change.List, error) {
	if c.parsed != nil {
		return c.parsed.changes, nil
	}
	return c.Batch.DecodeChanges()
}

// ForEachChange calls visit on every change of a BSON batch or a JSON message. The changes of a batch have no Key.
func (c *Content) ForEachChange(visit func(*change.Change) error) error {
	if c.IsBatch() {
		return c.Batch.ForEachChange(visit)
	}
	return visit(&c.Change)
}

// Decoder decodes the messages of one Benthos batch. Its results stay valid until Reset. The zero value is ready to
// use.
type Decoder struct {
	buffer []byte
	// flattenConfig is the parsed form of flattenJSON, which is the most recent value of MetaFlatten.
	flattenConfig flatten.Config
	flattenJSON   string
	// eventTime and observedTime parse the values of MetaEventAt and MetaObservedAt.
	eventTime, observedTime timestampParser
	structuredEncoder       extjson.StructuredEncoder
}

// jsonPayload is the payload of a JSON message. Only one of its fields is set.
type jsonPayload struct {
	serialized []byte
	// unserialized is a message whose payload is structured, and has not been serialized.
	unserialized *service.Message
}

func getJSONPayload(msg *service.Message) jsonPayload {
	if msg.HasStructured() && !msg.HasBytes() {
		return jsonPayload{unserialized: msg}
	}
	serialized, _ := msg.AsBytes() // AsBytes never fails.
	return jsonPayload{serialized: serialized}
}

// estimateDocumentSize returns a size in bytes that exceeds the BSON of most payloads.
func (p jsonPayload) estimateDocumentSize() int {
	const unserializedBytes = 4 << 10
	if p.unserialized != nil {
		return unserializedBytes
	}
	return len(p.serialized) * 5 / 4
}

// Decode decodes a JSON or BSON message. For an errored message, it returns the redacted error.
func (d *Decoder) Decode(msg *service.Message) (content Content, err error) {
	isStructured := msg.HasStructured()
	if err := CheckError(msg); err != nil {
		return content, err
	}
	if err := checkDocumentFormat(GetMetadata(msg, MetaFormat)); err != nil {
		return content, err
	}
	payload := getJSONPayload(msg)
	if isFailureRecord(msg, payload.serialized) {
		return content, errFailureRecord
	}
	content.Namespace = GetNamespace(msg)
	if !utf8.ValidString(content.Namespace.Database) || !utf8.ValidString(content.Namespace.Collection) {
		return content, errors.New("the database or collection name is not UTF-8")
	}
	if size := GetMetadata(msg, MetaSnapshotSize); size != "" {
		content.SnapshotSize, _ = strconv.Atoi(size) // The size is only a hint, so an invalid one is ignored.
	}
	if content.Flatten, content.IsFlat, err = d.parseFlattenConfig(GetMetadata(msg, MetaFlatten)); err != nil {
		return content, err
	}
	op := GetMetadata(msg, MetaOp)
	isBatch := change.IsBatch(payload.serialized)
	content.parsed = getParsedChanges(msg)
	switch {
	case content.parsed != nil:
		content.IsFlat = false
		content.SnapshotSize = content.parsed.snapshotSize
		return content, nil
	case RequiresChangeMetadata(msg) && (!isCompleteNamespace(content.Namespace) || (op == "" && !isBatch)):
		return content, errMissingMetadata
	case isBatch:
		content.IsFlat = false
		content.Batch, err = change.ParseBatch(payload.serialized)
		if content.Namespace == (change.Namespace{}) {
			content.Namespace = content.Batch.Namespace
		}
		return content, err
	case op != "":
		return content, d.decodeChange(msg.MetaGet, payload, &content.Change)
	case IsBundle(msg):
		return content, errUnexpectedBundle
	case !isStructured && len(bytes.TrimSpace(trimByteOrderMark(payload.serialized))) == 0:
		return content, ErrBlank
	default:
		content.IsPlainJSON = true
		return content, d.decodePlainJSON(msg, payload, &content.Change)
	}
}

// GetMetadata returns the value of key in the metadata of msg, or "" if it is absent.
func GetMetadata(msg *service.Message, key string) string {
	value, _ := msg.MetaGet(key)
	return value
}

// GetNamespace returns the namespace in the metadata of msg. Either part may be empty.
func GetNamespace(msg *service.Message) change.Namespace {
	return change.Namespace{Database: GetMetadata(msg, MetaDatabase), Collection: GetMetadata(msg, MetaCollection)}
}

func isCompleteNamespace(namespace change.Namespace) bool {
	return namespace.Database != "" && namespace.Collection != ""
}

// trimByteOrderMark removes the byte order mark that starts the first line of some files.
func trimByteOrderMark(payload []byte) []byte { return bytes.TrimPrefix(payload, []byte("\uFEFF")) }

func (d *Decoder) parseFlattenConfig(flattenJSON string) (_ flatten.Config, isSet bool, _ error) {
	if flattenJSON == "" {
		return flatten.Config{}, false, nil
	}
	if flattenJSON != d.flattenJSON {
		config, err := flatten.ParseConfig([]byte(flattenJSON))
		if err != nil {
			return config, false, fmt.Errorf("the metadata %s is invalid: %w", MetaFlatten, err)
		}
		d.flattenConfig = config
		d.flattenJSON = flattenJSON
	}
	return d.flattenConfig, true, nil
}

// decodePlainJSON decodes a JSON message without change metadata as an insert.
func (d *Decoder) decodePlainJSON(msg *service.Message, payload jsonPayload, rowChange *change.Change) (err error) {
	payload.serialized = trimByteOrderMark(payload.serialized)
	d.buffer = arena.Reserve(d.buffer, payload.estimateDocumentSize()+64)
	if rowChange.Doc, err = d.parseDocument(payload); err != nil {
		return fmt.Errorf("%w (each line or message must be one JSON object, in UTF-8: "+
			"not an array, and not spread over lines)", err)
	}
	if rowChange.Key, d.buffer, err = change.AppendKey(d.buffer, rawbson.Lookup(rowChange.Doc, "_id")); err != nil {
		return fmt.Errorf("%w: set a unique _id on each document, as with the mapping root._id = this.id", err)
	}
	rowChange.Op = change.Insert
	rowChange.LSN, rowChange.EventTimeMillis = AppendSyntheticLSN(nil, msg)
	rowChange.ObservedTimeMillis = rowChange.EventTimeMillis
	return nil
}

func (d *Decoder) copyString(value string) []byte {
	d.buffer = append(d.buffer, value...)
	return arena.SliceFrom(d.buffer, len(d.buffer)-len(value))
}

func (d *Decoder) parseDocument(payload jsonPayload) (doc []byte, err error) {
	start := len(d.buffer)
	if payload.unserialized != nil {
		value, _ := payload.unserialized.AsStructured() // The payload is already structured.
		if object, ok := value.(map[string]any); ok {
			if d.buffer, ok = d.structuredEncoder.AppendDocument(d.buffer, object); ok {
				return arena.SliceFrom(d.buffer, start), nil
			}
		}
		payload.serialized, _ = payload.unserialized.AsBytes()
	}
	if len(payload.serialized) == 0 {
		return nil, errEmptyPayload
	}
	d.buffer, err = extjson.Parse(d.buffer, payload.serialized)
	return arena.SliceFrom(d.buffer, start), err
}

// ReserveForBatch allocates one block for the decoded documents of all messages of batch.
func (d *Decoder) ReserveForBatch(batch service.MessageBatch) {
	d.buffer = arena.Reserve(d.buffer, SumJSONBytes(batch)*3/2)
}

// Reset invalidates all earlier results and reuses their memory. If the caller resets after each message, the buffer
// stays in the CPU cache.
func (d *Decoder) Reset() { d.buffer = d.buffer[:0] }
