package kafka

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// The metadata keys that describe the source record of a message.
const (
	metaPrefix    = "kafka_"
	metaPartition = metaPrefix + "partition"
	metaOffset    = metaPrefix + "offset"
	metaTimestamp = metaPrefix + "timestamp_ms"
	metaTombstone = metaPrefix + "tombstone_message"
)

// The estimated memory of an in-flight change in addition to its record size.
const (
	// batchedChangeOverheadBytes applies to a change in a BSON batch or a bundle.
	batchedChangeOverheadBytes = 160
	// messageOverheadBytes applies to a change in its own message, whose metadata the processors copy.
	messageOverheadBytes = 1536
)

// Format is the value of the input's format field.
type Format string

// FormatJSON produces one message per record. FormatBSON combines the changes written by the kafka output into BSON
// batches. FormatDebezium combines records into bundles for debezium_mongo. FormatAuto must be replaced with one of
// those before Consumer.Run is called.
const (
	FormatAuto     Format = "auto"
	FormatJSON     Format = "json"
	FormatBSON     Format = "bson"
	FormatDebezium Format = message.FormatBundle
)

// recordDecoder converts Kafka records to message batches.
type recordDecoder struct {
	format        Format
	bundleBuilder *message.BundleBuilder
	batchBuilder  message.BatchBuilder
	changeDecoder message.Decoder
	// recordBytes is the total size of the current batch's records, and memoryBytes is its estimated memory use.
	recordBytes, memoryBytes int

	// headers holds the headers of the last record. Consecutive records usually have equal values, so each value is
	// converted to an interface, which allocates, only when it changes. Converting every value makes a backlog of
	// 500-byte documents with format: bson take 4% more CPU time.
	headers    []boxedHeader
	boxedTopic any
	keyBuffer  []byte
}

type boxedHeader struct {
	key   string
	value any
}

func estimateRecordSize(record *kgo.Record) int {
	const recordOverheadBytes, headerOverheadBytes = 64, 10
	size := recordOverheadBytes + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerOverheadBytes + len(header.Key) + len(header.Value)
	}
	return size
}

// beginPartition must be called before adding consecutive records of one partition, whose total size is size bytes.
func (d *recordDecoder) beginPartition(size int) {
	d.closeBundle()
	d.batchBuilder.SizeHint = size
}

func (d *recordDecoder) closeBundle() {
	if d.bundleBuilder != nil {
		msg, size := d.bundleBuilder.Finish()
		d.batchBuilder.AddMessage(msg)
		d.bundleBuilder = nil
		d.memoryBytes += size
	}
}

func (d *recordDecoder) finishBatch() (batch service.MessageBatch, memoryBytes int) {
	d.closeBundle()
	batch = d.batchBuilder.Build()
	memoryBytes = d.memoryBytes
	d.batchBuilder = message.BatchBuilder{}
	d.recordBytes = 0
	d.memoryBytes = 0
	return batch, memoryBytes
}

func (d *recordDecoder) addRecord(record *kgo.Record, position message.KafkaPosition) {
	size := estimateRecordSize(record)
	d.recordBytes += size
	if d.format == FormatDebezium {
		if d.bundleBuilder == nil {
			d.bundleBuilder = message.NewBundleBuilder(position, d.batchBuilder.SizeHint)
		}
		d.bundleBuilder.AddRecord(position, record.Key, record.Value)
		for _, header := range record.Headers {
			d.bundleBuilder.AddHeader(header.Key, header.Value)
		}
		// The decoded document is only a fraction of the envelope's size.
		d.memoryBytes += min(size, size/4+512) + batchedChangeOverheadBytes
		return
	}
	d.readHeaders(record)
	position.HasChangeMetadata = d.getHeader(message.MetaOp) != "" &&
		d.getHeader(message.MetaDatabase) != "" && d.getHeader(message.MetaCollection) != ""
	if position.HasChangeMetadata && d.format == FormatBSON && d.addToBSONBatch(record) {
		d.memoryBytes += size + batchedChangeOverheadBytes
		return
	}
	msg := position.NewMessage(record.Value)
	for _, header := range d.headers {
		msg.MetaSetMut(header.key, header.value)
	}
	if d.boxedTopic != record.Topic {
		d.boxedTopic = record.Topic
	}
	msg.MetaSetMut(message.MetaKafkaKey, string(record.Key))
	msg.MetaSetMut(message.MetaKafkaTopic, d.boxedTopic)
	msg.MetaSetMut(metaPartition, int(record.Partition))
	msg.MetaSetMut(metaOffset, record.Offset)
	msg.MetaSetMut(metaTimestamp, record.Timestamp.UnixMilli())
	msg.MetaSetMut(metaTombstone, record.Value == nil)
	d.batchBuilder.AddMessage(msg)
	d.memoryBytes += 2*size + messageOverheadBytes
}

func (d *recordDecoder) readHeaders(record *kgo.Record) {
	for i, header := range record.Headers {
		if i == len(d.headers) {
			d.headers = append(d.headers, boxedHeader{value: ""})
		}
		d.headers[i].key = header.Key
		if d.headers[i].value.(string) != string(header.Value) {
			d.headers[i].value = string(header.Value)
		}
	}
	d.headers = d.headers[:len(record.Headers)]
}

// lookupHeader returns the last header with the given key, because the last duplicate also wins in message metadata.
func (d *recordDecoder) lookupHeader(key string) (string, bool) {
	for i := len(d.headers) - 1; i >= 0; i-- {
		if d.headers[i].key == key {
			return d.headers[i].value.(string), true
		}
	}
	return "", false
}

func (d *recordDecoder) getHeader(key string) string {
	value, _ := d.lookupHeader(key)
	return value
}

// addToBSONBatch adds record to the BSON batch of its collection. It returns false if the value is a flattened row,
// is invalid, or has no _id that matches kyma_pk. The caller then emits a message, as with FormatJSON.
func (d *recordDecoder) addToBSONBatch(record *kgo.Record) bool {
	var decodedChange change.Change
	namespace := change.Namespace{
		Database:   d.getHeader(message.MetaDatabase),
		Collection: d.getHeader(message.MetaCollection),
	}
	if d.getHeader(message.MetaFlatten)+d.getHeader(message.MetaFormat) != "" ||
		!utf8.ValidString(namespace.Database) || !utf8.ValidString(namespace.Collection) ||
		d.changeDecoder.DecodeWithMetadata(d.lookupHeader, record.Value, &decodedChange) != nil {
		return false
	}
	var err error
	if decodedChange.Op == change.Delete {
		if decodedChange.Doc, err = extjson.Parse(nil, record.Value); err != nil {
			return false
		}
	}
	if decodedChange.Op != change.Truncate {
		var key change.Key
		key, d.keyBuffer, err = change.AppendKey(d.keyBuffer[:0], rawbson.Lookup(decodedChange.Doc, "_id"))
		if err != nil || key.Type != decodedChange.Key.Type || !bytes.Equal(key.Text, decodedChange.Key.Text) {
			return false
		}
	}
	var snapshotSize int64
	if sizeText := d.getHeader(message.MetaSnapshotSize); sizeText != "" {
		snapshotSize, _ = strconv.ParseInt(sizeText, 10, 64) // The size is only a hint, so an error is ignored.
	}
	d.batchBuilder.AddChange(namespace, &decodedChange, snapshotSize)
	return true
}
