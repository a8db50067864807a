package message

import (
	"errors"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// FormatBundle is the MetaFormat of a bundle, which is one message with unparsed records of one Kafka partition.
// Bundles reduce the CPU time for Debezium topics by a third.
//
// The payload is a BSON document with one {o: offset, c: max timestamp, k: key, v: value, HEADER: value…} per record.
const FormatBundle = "debezium"

var (
	errUnexpectedBundle = errors.New("the message is a bundle of Kafka records, which only debezium_mongo reads: " +
		"add that processor, or change the kafka input's format")
	errMalformedBundle = errors.New("a processor altered a bundle of Kafka records: " +
		"put debezium_mongo first, or set format: json on the kafka input")
)

// BundleBuilder encodes a bundle.
type BundleBuilder struct {
	firstPosition KafkaPosition
	payload       []byte
	// recordOffset is the byte offset in payload of the record that is not closed yet, or 0.
	recordOffset int
}

// NewBundleBuilder starts a bundle at firstPosition, with a capacity of sizeHint bytes.
func NewBundleBuilder(firstPosition KafkaPosition, sizeHint int) *BundleBuilder {
	payload, _ := rawbson.BeginDocument(make([]byte, 0, sizeHint))
	return &BundleBuilder{firstPosition: firstPosition, payload: payload}
}

// AddRecord appends a record, which must be of the same partition as the first.
func (b *BundleBuilder) AddRecord(position KafkaPosition, key, value []byte) {
	b.closeRecord()
	b.payload, b.recordOffset = rawbson.BeginDocument(rawbson.AppendKey(b.payload, rawbson.Document, ""))
	b.payload = rawbson.AppendInt64(rawbson.AppendKey(b.payload, rawbson.Int64, "o"), position.Offset)
	b.payload = rawbson.AppendInt64(rawbson.AppendKey(b.payload, rawbson.Int64, "c"), position.MaxTimestamp)
	b.payload = rawbson.AppendString(rawbson.AppendKey(b.payload, rawbson.String, "k"), key)
	b.payload = rawbson.AppendString(rawbson.AppendKey(b.payload, rawbson.String, "v"), value)
}

// AddHeader adds a header to the last record. It ignores a name that ExtractNewDocumentState cannot have added.
func (b *BundleBuilder) AddHeader(name string, value []byte) {
	if strings.HasPrefix(name, "__") && !strings.ContainsAny(name, ".\x00") {
		b.payload = rawbson.AppendString(rawbson.AppendKey(b.payload, rawbson.String, name), value)
	}
}

func (b *BundleBuilder) closeRecord() {
	if b.recordOffset > 0 {
		b.payload = rawbson.EndDocument(b.payload, b.recordOffset)
	}
}

// Finish returns the bundle and the number of bytes that it retains.
func (b *BundleBuilder) Finish() (msg *service.Message, retainedBytes int) {
	b.closeRecord()
	msg = b.firstPosition.NewMessage(rawbson.EndDocument(b.payload, 0))
	msg.MetaSetMut(MetaFormat, FormatBundle)
	msg.MetaSetMut(MetaKafkaTopic, b.firstPosition.Topic)
	return msg, cap(b.payload)
}

// BundleRecord is one Kafka record of a bundle.
type BundleRecord struct {
	KafkaPosition KafkaPosition
	Key, Value    []byte
	// Headers is nil if the record has no headers.
	Headers MetadataLookup
}

// IsBundle reports whether the input created msg as a bundle.
func IsBundle(msg *service.Message) bool { return GetMetadata(msg, MetaFormat) == FormatBundle }

// DecodeBundle returns the records of the bundle msg.
func DecodeBundle(msg *service.Message) (records []BundleRecord, err error) {
	payload, _ := msg.AsBytes() // AsBytes never fails.
	firstPosition := getKafkaPosition(msg)
	entries := rawbson.NewIterator(payload)
	records = make([]BundleRecord, 0, len(payload)/1024)
	for firstPosition != nil && entries.Next() {
		var values [4]rawbson.Value
		entry := entries.Value()
		elements := rawbson.NewIterator(entry.Data)
		for i, expectedType := range [...]rawbson.Type{rawbson.Int64, rawbson.Int64, rawbson.String, rawbson.String} {
			if entry.Type != rawbson.Document || !elements.Next() || elements.Value().Type != expectedType {
				return nil, errMalformedBundle
			}
			values[i] = elements.Value()
		}
		record := BundleRecord{KafkaPosition: *firstPosition, Key: values[2].Text(), Value: values[3].Text()}
		record.KafkaPosition.Offset = values[0].Int()
		record.KafkaPosition.MaxTimestamp = values[1].Int()
		if elements.Next() {
			record.Headers = newHeaderLookup(entry.Data)
		}
		records = append(records, record)
	}
	if len(records) == 0 || entries.Err() != nil {
		return nil, errMalformedBundle
	}
	return records, nil
}

func newHeaderLookup(entry []byte) MetadataLookup {
	return func(name string) (string, bool) {
		if value := rawbson.Lookup(entry, name); value.Type == rawbson.String {
			return string(value.Text()), true
		}
		return "", false
	}
}

// NewMessage returns the record as a separate message.
func (r *BundleRecord) NewMessage() *service.Message {
	msg := r.KafkaPosition.NewMessage(r.Value)
	msg.MetaSetMut(MetaKafkaTopic, r.KafkaPosition.Topic)
	msg.MetaSetMut(MetaKafkaKey, string(r.Key))
	return msg
}

// AppendSyntheticLSN is equivalent to the function AppendSyntheticLSN on the result of NewMessage.
func (r *BundleRecord) AppendSyntheticLSN(dst []byte) (lsn []byte, eventTimeMillis int64) {
	return r.KafkaPosition.appendLSN(dst, 1), r.KafkaPosition.MaxTimestamp
}
