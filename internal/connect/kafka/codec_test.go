package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

var ordersNamespace = change.Namespace{Database: "shop", Collection: "orders"}

// newTestEncoder returns the RecordEncoder of an output with the given topic, key and metadata fields.
func newTestEncoder(t *testing.T, configYAML string) RecordEncoder {
	config, err := service.NewConfigSpec().Fields(
		service.NewInterpolatedStringField("topic").Default("${! @database }.${! @collection }"),
		service.NewInterpolatedStringField("key").Optional(),
		service.NewMetadataExcludeFilterField("metadata"),
	).ParseYAML(configYAML, nil)
	require.NoError(t, err)
	reader := fields.Reader{Config: config}
	encoder := RecordEncoder{
		Topic:          fields.Read(&reader, config.FieldInterpolatedString, "topic"),
		Key:            fields.Read(&reader, config.FieldInterpolatedString, "key"),
		MetadataFilter: fields.Read(&reader, config.FieldMetadataExcludeFilter, "metadata"),
		JSONMode:       extjson.Canonical,
	}
	require.NoError(t, reader.Err)
	return encoder
}

// newChangeMessages returns the messages that an input emits for changes, as JSON or as one BSON batch.
func newChangeMessages(t *testing.T, isBSON bool, changes ...change.Change) service.MessageBatch {
	builder := change.NewBatchBuilder(ordersNamespace, 0)
	for _, rowChange := range changes {
		builder.AddChange(&rowChange)
	}
	messages, err := message.Encoder{BSON: isBSON, Mode: extjson.Canonical}.AppendMessages(nil, builder.Finish(), 0)
	require.NoError(t, err)
	return messages
}

func newTestChange(t *testing.T, op change.Op, documentJSON string) change.Change {
	doc, err := extjson.Parse(nil, []byte(documentJSON))
	require.NoError(t, err)
	return change.Change{
		Op: op, LSN: []byte("8201"), EventTimeMillis: 1700000000123, ObservedTimeMillis: 1700000000456, Doc: doc,
	}
}

func generateChanges(t *testing.T, seed uint64) []change.Change {
	generator := oracle.NewGenerator(seed)
	changes := make([]change.Change, 30)
	for i := range changes {
		rowChange := change.Change{
			Op:                 change.Op(generator.IntN(4)),
			LSN:                fmt.Appendf(nil, "82%04X", i),
			EventTimeMillis:    1700000000000 + int64(i),
			ObservedTimeMillis: 1700000000000 + int64(i+generator.IntN(2)),
			Doc:                change.EmptyDoc,
		}
		if rowChange.Op != change.Truncate {
			rowChange.Doc = generator.Document(generator.ID(i))
			id := rawbson.Lookup(rowChange.Doc, "_id")
			if rowChange.Op == change.Delete {
				rowChange.Doc = rawbson.AppendIDDocument(nil, id)
			}
			var err error
			rowChange.Key, _, err = change.AppendKey(nil, id)
			require.NoError(t, err)
		}
		changes[i] = rowChange
	}
	return changes
}

func encodeMessages(t *testing.T, encoder RecordEncoder, messages service.MessageBatch) []*kgo.Record {
	records, batchErr, err := encoder.EncodeBatch(messages)
	require.NoError(t, err)
	require.Nil(t, batchErr)
	return records
}

// decodeRecords returns the messages that the input emits for records, as offsets 0, 1, … of one partition.
func decodeRecords(format Format, records ...*kgo.Record) service.MessageBatch {
	decoder := recordDecoder{format: format}
	cursor := newPartitionCursor(firstPartition)
	decoder.beginPartition(0)
	for i, record := range records {
		record.Offset = int64(i)
		cursor.advancePastRecord(record)
		decoder.addRecord(record, cursor.getPosition(record))
	}
	messages, _ := decoder.finishBatch()
	return messages
}

// describeChange omits the document of a delete, which is only its _id and is implied by the key.
func describeChange(rowChange *change.Change) string {
	description := fmt.Sprintf("%s %s:%s %s %d %d", rowChange.Op, rowChange.Key.Type, rowChange.Key.Text,
		rowChange.LSN, rowChange.EventTimeMillis, rowChange.ObservedTimeMillis)
	if rowChange.Op.HasFields() {
		description += fmt.Sprintf(" %x", rowChange.Doc)
	}
	return description
}

func describeMessages(t *testing.T, messages service.MessageBatch) (descriptions []string) {
	for _, msg := range messages {
		content, err := new(message.Decoder).Decode(msg)
		require.NoError(t, err)
		require.Equal(t, ordersNamespace, content.Namespace)
		changes := change.NewList(content.Change)
		if content.IsBatch() {
			changes, err = content.Batch.DecodeChanges()
			require.NoError(t, err)
		}
		for rowChange := range changes.All() {
			descriptions = append(descriptions, describeChange(rowChange))
		}
	}
	return descriptions
}

func formatHeaders(record *kgo.Record) (headers []string) {
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	return headers
}

func TestChangesRoundTripThroughRecords(t *testing.T) {
	for name, testCase := range map[string]struct {
		isSourceBSON     bool
		writesTombstones bool
		inputFormat      Format
	}{
		"JSON to JSON":       {false, false, FormatJSON},
		"JSON to BSON":       {false, false, FormatBSON},
		"BSON to JSON":       {true, false, FormatJSON},
		"BSON to BSON":       {true, false, FormatBSON},
		"tombstones to JSON": {true, true, FormatJSON},
		"tombstones to BSON": {true, true, FormatBSON},
	} {
		t.Run(name, func(t *testing.T) {
			encoder := newTestEncoder(t, "{}")
			encoder.WritesTombstones = testCase.writesTombstones
			for seed := range uint64(20) {
				changes := generateChanges(t, seed)
				records := encodeMessages(t, encoder, newChangeMessages(t, testCase.isSourceBSON, changes...))
				require.Len(t, records, len(changes))
				var expected []string
				for i, rowChange := range changes {
					expected = append(expected, describeChange(&rowChange))
					isTombstone := testCase.writesTombstones && rowChange.Op == change.Delete
					require.Equal(t, isTombstone, records[i].Value == nil, "seed %d, change %d", seed, i)
				}
				messages := decodeRecords(testCase.inputFormat, records...)
				require.Equal(t, expected, describeMessages(t, messages), "seed %d", seed)
				if testCase.inputFormat == FormatBSON && !testCase.writesTombstones {
					require.Len(t, messages, 1, "seed %d: all changes must be in one BSON batch", seed)
				}
			}
		})
	}
}

func TestRecordKeepsStoredFormat(t *testing.T) {
	records := encodeMessages(t, newTestEncoder(t, "{}"), newChangeMessages(t, true,
		newTestChange(t, change.Update, `{"_id":7,"name":"a"}`), newTestChange(t, change.Truncate, `{}`)))
	require.Len(t, records, 2)
	assert.Equal(t, "shop.orders", records[0].Topic)
	assert.Equal(t, []byte(`{"ns":"shop.orders","pk_type":"number","pk":"7"}`), records[0].Key)
	assert.Equal(t, []byte(`{"_id":{"$numberInt":"7"},"name":"a"}`), records[0].Value)
	assert.Equal(t, []string{
		"database=shop", "collection=orders", "kyma_op=update", "kyma_pk=7", "kyma_pk_type=number", "kyma_lsn=8201",
		"kyma_event_at=2023-11-14T22:13:20.123Z", "kyma_observed_at=2023-11-14T22:13:20.456Z",
	}, formatHeaders(records[0]))
	assert.Nil(t, getPartitionContext(records[0]))

	assert.Equal(t, []byte(`{"ns":"shop.orders","truncate":"8201"}`), records[1].Key)
	assert.NotNil(t, getPartitionContext(records[1]), "a truncate record must be broadcast")
}

func TestConfiguredKeyDoesNotApplyToTruncateRecord(t *testing.T) {
	records := encodeMessages(t, newTestEncoder(t, `key: "${! @kyma_op }"`), newChangeMessages(t, false,
		newTestChange(t, change.Insert, `{"_id":7}`), newTestChange(t, change.Truncate, `{}`)))
	assert.Equal(t, "insert", string(records[0].Key))
	assert.Contains(t, string(records[1].Key), `"truncate"`)
}

func TestMetadataFilterNeverRemovesChangeMetadata(t *testing.T) {
	messages := newChangeMessages(t, false, newTestChange(t, change.Insert, `{"_id":7}`))
	defaultHeaders := formatHeaders(encodeMessages(t, newTestEncoder(t, "{}"), messages)[0])
	for _, key := range []string{"tenant", "trace_id", message.MetaKafkaTopic, message.MetaSchema} {
		messages[0].MetaSetMut(key, "x")
	}
	encoder := newTestEncoder(t, "metadata: {exclude_prefixes: [trace_, kyma_lsn]}")
	assert.Equal(t, append(defaultHeaders, "tenant=x"), formatHeaders(encodeMessages(t, encoder, messages)[0]))
}

func TestErroredMessageProducesNoRecord(t *testing.T) {
	messages := newChangeMessages(t, false,
		newTestChange(t, change.Insert, `{"_id":1}`), newTestChange(t, change.Insert, `{"_id":2}`))
	messages[0].SetError(errors.New("mapping failed"))
	records, batchErr, err := newTestEncoder(t, "{}").EncodeBatch(messages)
	require.NoError(t, err)
	require.NotNil(t, batchErr)
	assert.Equal(t, 1, batchErr.IndexedErrors())
	require.Len(t, records, 1)
	assert.Contains(t, formatHeaders(records[0]), "kyma_pk=2")
}

func TestEmptyTopicIsFatal(t *testing.T) {
	_, _, err := newTestEncoder(t, `topic: ""`).EncodeBatch(service.MessageBatch{service.NewMessage([]byte("{}"))})
	require.ErrorContains(t, err, "the topic field evaluates to an empty string")
	assert.True(t, fatal.IsFatal(err))
}

func TestPlainRecordKeepsNullAndEmptyValuesDistinct(t *testing.T) {
	messages := decodeRecords(FormatJSON, &kgo.Record{Value: nil}, &kgo.Record{Value: []byte{}})
	records := encodeMessages(t, newTestEncoder(t, "topic: copy"), messages)
	assert.Nil(t, records[0].Value)
	assert.Equal(t, []byte{}, records[1].Value)
}

func TestHeadersDoNotCarryOverBetweenRecords(t *testing.T) {
	newHeader := func(key, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: key, Value: []byte(value)} }
	messages := decodeRecords(FormatJSON,
		&kgo.Record{Headers: []kgo.RecordHeader{newHeader("a", "1"), newHeader("b", "2"), newHeader("a", "3")}},
		&kgo.Record{Headers: []kgo.RecordHeader{newHeader("b", "1")}},
		&kgo.Record{})
	var actual []string
	for _, msg := range messages {
		actual = append(actual, "a="+message.GetMetadata(msg, "a")+" b="+message.GetMetadata(msg, "b"))
	}
	assert.Equal(t, []string{"a=3 b=2", "a= b=1", "a= b="}, actual)
}

func TestBSONFormatFallsBackToMessage(t *testing.T) {
	for name, modifyRecord := range map[string]func(*kgo.Record){
		"no change metadata": func(record *kgo.Record) { record.Headers = nil },
		"invalid JSON":       func(record *kgo.Record) { record.Value = []byte(`{"_id":`) },
		"missing _id":        func(record *kgo.Record) { record.Value = []byte(`{"name":"a"}`) },
		"_id is not kyma_pk": func(record *kgo.Record) { record.Value = []byte(`{"_id":8}`) },
		"flattened row": func(record *kgo.Record) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: message.MetaFlatten, Value: []byte("{}")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			changes := slices.Repeat([]change.Change{newTestChange(t, change.Insert, `{"_id":7}`)}, 3)
			for i := range changes {
				changes[i].LSN = fmt.Appendf(nil, "82%02X", i)
			}
			records := encodeMessages(t, newTestEncoder(t, "{}"), newChangeMessages(t, false, changes...))
			modifyRecord(records[1])
			messages := decodeRecords(FormatBSON, records...)
			require.Len(t, messages, 3, "the message must remain between the two batches")
			for i, msg := range messages {
				payload, err := msg.AsBytes()
				require.NoError(t, err)
				assert.Equal(t, i != 1, change.IsBatch(payload), "message %d", i)
				assert.Equal(t, i == 1, bytes.Equal(records[1].Value, payload), "message %d", i)
			}
		})
	}
}

func TestDebeziumBundleMatchesIndividualMessages(t *testing.T) {
	generator := oracle.NewGenerator(1)
	var records []*kgo.Record
	for offset := range int64(100) {
		record := newTestRecord(0, offset, 1000+generator.Int64N(1000))
		record.Key = fmt.Appendf(nil, `{"id":"%d"}`, generator.IntN(10))
		record.Headers = []kgo.RecordHeader{{Key: "__db", Value: fmt.Append(nil, generator.IntN(3))}}
		if generator.IntN(4) == 0 {
			record.Value = nil
		}
		records = append(records, record)
	}
	bundles := decodeRecords(FormatDebezium, records...)
	require.Len(t, bundles, 1)
	bundleRecords, err := message.DecodeBundle(bundles[0])
	require.NoError(t, err)
	require.Len(t, bundleRecords, len(records))
	for i, msg := range decodeRecords(FormatJSON, records...) {
		assert.Equal(t, records[i].Key, bundleRecords[i].Key)
		assert.Equal(t, string(records[i].Value), string(bundleRecords[i].Value))
		database, _ := bundleRecords[i].Headers("__db")
		assert.Equal(t, message.GetMetadata(msg, "__db"), database)
		expectedLSN, _ := message.AppendSyntheticLSN(nil, msg)
		actualLSN, _ := bundleRecords[i].AppendSyntheticLSN(nil)
		assert.Equal(t, string(expectedLSN), string(actualLSN))
	}
}
