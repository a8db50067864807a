package message

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

var ordersNamespace = change.Namespace{Database: "shop", Collection: "orders"}

// changeFields is a change.Change in a form that testify compares by value and prints legibly.
type changeFields struct {
	op                change.Op
	keyType, key, lsn string
	eventTimeMillis   int64
	observedMillis    int64
	documentJSON      string
}

func newChangeFields(t *testing.T, rowChange *change.Change) changeFields {
	t.Helper()
	fields := changeFields{
		op:              rowChange.Op,
		keyType:         rowChange.Key.Type,
		key:             string(rowChange.Key.Text),
		lsn:             string(rowChange.LSN),
		eventTimeMillis: rowChange.EventTimeMillis,
		observedMillis:  rowChange.ObservedTimeMillis,
	}
	if rowChange.Op.HasFields() {
		documentJSON, err := extjson.Canonical.AppendDocument(nil, rowChange.Doc)
		require.NoError(t, err)
		fields.documentJSON = string(documentJSON)
	}
	return fields
}

// generateBatch returns a batch with random operations and documents, and the changes that it contains.
func generateBatch(t *testing.T, seed uint64) (change.Batch, []changeFields) {
	t.Helper()
	generator := oracle.NewGenerator(seed)
	builder := change.NewBatchBuilder(ordersNamespace, 0)
	var expected []changeFields
	for i := range 1 + generator.IntN(20) {
		rowChange := change.Change{
			Op:              change.Op(generator.IntN(4)),
			LSN:             fmt.Appendf(nil, "82%02d", i/2),
			EventTimeMillis: 1_700_000_000_000 + int64(i/3),
			Doc:             change.EmptyDoc,
		}
		if rowChange.Op != change.Truncate {
			rowChange.Doc = generator.Document(generator.ID(i))
			var err error
			rowChange.Key, _, err = change.AppendKey(nil, rawbson.Lookup(rowChange.Doc, "_id"))
			require.NoError(t, err)
		}
		rowChange.ObservedTimeMillis = rowChange.EventTimeMillis + int64(generator.IntN(3))
		if rowChange.Op.HasFields() && generator.IntN(4) == 0 {
			rowChange.ObservedTimeMillis = 0
		}
		builder.AddChange(&rowChange)
		expected = append(expected, newChangeFields(t, &rowChange))
	}
	return builder.Finish(), expected
}

// newBatch returns a batch with one change of type op for each of documentsJSON. All changes have the same LSN.
func newBatch(t *testing.T, op change.Op, documentsJSON ...string) change.Batch {
	t.Helper()
	builder := change.NewBatchBuilder(ordersNamespace, 0)
	for _, documentJSON := range documentsJSON {
		doc, err := extjson.Parse(nil, []byte(documentJSON))
		require.NoError(t, err)
		builder.Add(op, []byte("8201"), 1500, doc)
	}
	return builder.Finish()
}

func encodeBatch(t *testing.T, encoder Encoder, changeBatch change.Batch) service.MessageBatch {
	t.Helper()
	messages, err := encoder.AppendMessages(nil, changeBatch, 0)
	require.NoError(t, err)
	return messages
}

func newInsertMessage(t *testing.T, encoder Encoder) *service.Message {
	t.Helper()
	return encodeBatch(t, encoder, newBatch(t, change.Insert, `{"_id":7,"card":"secret"}`))[0]
}

// decodeMessages decodes all messages before it reads any result, which checks that results stay valid until Reset.
func decodeMessages(t *testing.T, messages service.MessageBatch) (actual []changeFields) {
	t.Helper()
	var decoder Decoder
	var contents []Content
	for _, msg := range messages {
		content, err := decoder.Decode(msg)
		require.NoError(t, err)
		require.Equal(t, ordersNamespace, content.Namespace)
		contents = append(contents, content)
	}
	for _, content := range contents {
		if !content.IsBatch() {
			actual = append(actual, newChangeFields(t, &content.Change))
			continue
		}
		changes, err := content.Batch.DecodeChanges()
		require.NoError(t, err)
		for rowChange := range changes.All() {
			actual = append(actual, newChangeFields(t, rowChange))
		}
	}
	return actual
}

func collectMetadata(t *testing.T, msg *service.Message) map[string]string {
	t.Helper()
	metadata := map[string]string{}
	require.NoError(t, msg.MetaWalk(func(key, value string) error {
		metadata[key] = value
		return nil
	}))
	return metadata
}

func getPayload(t *testing.T, msg *service.Message) string {
	t.Helper()
	payload, err := msg.AsBytes()
	require.NoError(t, err)
	return string(payload)
}

func TestDecodeInvertsEncode(t *testing.T) {
	for name, encoder := range map[string]Encoder{"BSON": {BSON: true}, "canonical JSON": {Mode: extjson.Canonical}} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(200) {
				changeBatch, expected := generateBatch(t, seed)
				require.Equal(t, expected, decodeMessages(t, encodeBatch(t, encoder, changeBatch)), "seed %d", seed)
			}
		})
	}
}

func TestExpandEqualsJSONEncoding(t *testing.T) {
	for seed := range uint64(100) {
		changeBatch, _ := generateBatch(t, seed)
		mode := extjson.Mode(seed % 2)
		batchMessage := encodeBatch(t, Encoder{BSON: true}, changeBatch)[0]
		batchMessage.MetaSetMut(MetaFlatten, flatten.Config{}.String())
		expected := encodeBatch(t, Encoder{Mode: mode}, changeBatch)
		actual := Expand(nil, batchMessage, mode)
		require.Len(t, actual, len(expected), "seed %d", seed)
		for i := range expected {
			require.Equal(t, getPayload(t, expected[i]), getPayload(t, actual[i]), "seed %d", seed)
			require.Equal(t, collectMetadata(t, expected[i]), collectMetadata(t, actual[i]), "seed %d", seed)
		}
	}
}

func TestEncoderSetsDocumentedMetadata(t *testing.T) {
	changeBatch := newBatch(t, change.Update, `{"_id":7,"total":{"$numberLong":"5"}}`)
	t.Run("JSON", func(t *testing.T) {
		messages, err := Encoder{}.AppendMessages(nil, changeBatch, 0)
		require.NoError(t, err)
		assert.JSONEq(t, `{"_id":7,"total":5}`, getPayload(t, messages[0]))
		assert.Equal(t, map[string]string{
			"database": "shop", "collection": "orders", "kyma_op": "update", "kyma_pk": "7", "kyma_pk_type": "number",
			"kyma_lsn": "8201", "kyma_event_at": "1970-01-01T00:00:01.5Z", "kyma_observed_at": "1970-01-01T00:00:01.5Z",
		}, collectMetadata(t, messages[0]))
	})
	t.Run("BSON snapshot", func(t *testing.T) {
		messages, err := Encoder{BSON: true}.AppendMessages(nil, changeBatch, 900)
		require.NoError(t, err)
		assert.Equal(t, map[string]string{
			"database": "shop", "collection": "orders", "kyma_format": "bson", "kyma_snapshot_size": "900",
		}, collectMetadata(t, messages[0]))
		content, err := new(Decoder).Decode(messages[0])
		require.NoError(t, err)
		assert.Equal(t, 900, content.SnapshotSize)
	})
}

func TestRemovedMetadataIsAnError(t *testing.T) {
	for _, key := range []string{MetaDatabase, MetaCollection, MetaOp, MetaKey, MetaKeyType, MetaLSN, MetaEventAt} {
		t.Run(key, func(t *testing.T) {
			msg := newInsertMessage(t, Encoder{})
			msg.MetaDelete(key)
			_, err := new(Decoder).Decode(msg)
			require.ErrorIs(t, err, errMissingMetadata)
			_, err = new(PassthroughValidator).Validate(msg)
			require.ErrorIs(t, err, errMissingMetadata)
		})
	}
}

func TestMessageWithoutObservationTime(t *testing.T) {
	expectedByOp := map[change.Op]int64{change.Insert: 0, change.Update: 0, change.Delete: 1500, change.Truncate: 1500}
	for op, expectedMillis := range expectedByOp {
		messages := encodeBatch(t, Encoder{}, newBatch(t, op, `{"_id":7}`))
		messages[0].MetaDelete(MetaObservedAt)
		assert.Equal(t, expectedMillis, decodeMessages(t, messages)[0].observedMillis, op.String())
	}
}

func TestInvalidObservationTimeIsAnError(t *testing.T) {
	msg := newInsertMessage(t, Encoder{})
	msg.MetaSetMut(MetaObservedAt, "yesterday")
	_, err := new(Decoder).Decode(msg)
	require.ErrorContains(t, err, "kyma_observed_at is invalid")
}

func TestPlainJSONIsObservedAtItsEventTime(t *testing.T) {
	content, err := new(Decoder).Decode(KafkaPosition{MaxTimestamp: 1500}.NewMessage([]byte(`{"_id":7}`)))
	require.NoError(t, err)
	assert.EqualValues(t, 1500, content.Change.ObservedTimeMillis)
}

func TestBSONBatchFromTransportWithoutMetadataKeepsNamespace(t *testing.T) {
	changeBatch, expected := generateBatch(t, 1)
	assert.Equal(t, expected, decodeMessages(t, service.MessageBatch{service.NewMessage(changeBatch.Payload)}))
}

func TestDecodeRejectsModifiedMessage(t *testing.T) {
	setMetadata := func(key, value string) func(*service.Message) {
		return func(msg *service.Message) { msg.MetaSetMut(key, value) }
	}
	setPayload := func(payload string) func(*service.Message) {
		return func(msg *service.Message) { msg.SetBytes([]byte(payload)) }
	}
	for _, testCase := range []struct {
		name          string
		encoder       Encoder
		modify        func(*service.Message)
		expectedError string
	}{
		{"unknown operation", Encoder{}, setMetadata(MetaOp, "upsert"), "the metadata kyma_op is invalid"},
		{"malformed settings", Encoder{}, setMetadata(MetaFlatten, "{"), "the metadata kyma_flatten is invalid"},
		{"invalid UTF-8 in namespace", Encoder{}, setMetadata(MetaCollection, "\xff"), "name is not UTF-8"},
		{"change event", Encoder{}, setMetadata(MetaFormat, formatChangeEvent), errChangeEvent.Error()},
		{"dead letter", Encoder{}, setMetadata(MetaFormat, formatDeadLetter), errDeadLetter.Error()},
		{"empty payload", Encoder{}, setPayload(""), errEmptyPayload.Error()},
		{"replaced BSON batch", Encoder{BSON: true}, setPayload("{}"), errBatchReplaced.Error()},
		{
			"error of a built-in processor", Encoder{},
			func(msg *service.Message) { msg.SetError(errors.New("cannot parse secret")) },
			redact.Placeholder,
		},
		{
			"failure record after catch", Encoder{},
			func(msg *service.Message) { ReplaceWithFailureRecord(msg, errors.New("failed")).SetError(nil) },
			errFailureRecord.Error(),
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			msg := newInsertMessage(t, testCase.encoder)
			testCase.modify(msg)
			_, err := new(Decoder).Decode(msg)
			require.ErrorContains(t, err, testCase.expectedError)
			assert.NotContains(t, err.Error(), "secret")
		})
	}
}

func TestDecodePlainJSON(t *testing.T) {
	for _, testCase := range []struct{ name, payload, expectedKey, expectedError string }{
		{name: "object", payload: `{"_id":"a"}`, expectedKey: "a"},
		{name: "byte order mark", payload: "\uFEFF" + `{"_id":1}`, expectedKey: "1"},
		{name: "blank line", payload: " \r", expectedError: ErrBlank.Error()},
		{name: "array", payload: `[{"_id":1}]`, expectedError: "must be one JSON object"},
		{name: "missing _id", payload: `{"id":1}`, expectedError: "root._id = this.id"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			content, err := new(Decoder).Decode(service.NewMessage([]byte(testCase.payload)))
			if testCase.expectedError != "" {
				require.ErrorContains(t, err, testCase.expectedError)
				return
			}
			require.NoError(t, err)
			assert.True(t, content.IsPlainJSON)
			assert.Equal(t, change.Insert, content.Change.Op)
			assert.Equal(t, testCase.expectedKey, string(content.Change.Key.Text))
		})
	}
}

func TestPlainJSONIsOrderedByArrivalAndNotByDecoding(t *testing.T) {
	var recorder ArrivalRecorder
	earlierMessage := service.NewMessage([]byte(`{"_id":1}`)).WithContext(recorder.Record(t.Context()))
	laterMessage := service.NewMessage([]byte(`{"_id":1}`)).WithContext(recorder.Record(t.Context()))
	var decoder Decoder
	laterContent, err := decoder.Decode(laterMessage)
	require.NoError(t, err)
	earlierContent, err := decoder.Decode(earlierMessage)
	require.NoError(t, err)
	assert.Less(t, string(earlierContent.Change.LSN), string(laterContent.Change.LSN))
}

func TestSetRowPreservesIdentityOfPlainJSON(t *testing.T) {
	msg := service.NewMessage([]byte(`{"_id":1}`))
	var decoder Decoder
	original, err := decoder.Decode(msg)
	require.NoError(t, err)
	original.SetRow(msg, []byte(`{"_id":1}`))
	flatRow, err := decoder.Decode(msg)
	require.NoError(t, err)
	assert.True(t, flatRow.IsFlat)
	assert.Equal(t, newChangeFields(t, &original.Change), newChangeFields(t, &flatRow.Change))
}

func TestValidatorRejectsSplitChangeAndAcceptsKafkaReplay(t *testing.T) {
	msg := newInsertMessage(t, Encoder{})
	newKafkaMessage := func(offset int64) *service.Message {
		position := KafkaPosition{Topic: "orders", Offset: offset, HasChangeMetadata: true}
		return msg.Copy().WithContext(position.NewMessage(nil).Context())
	}
	for _, testCase := range []struct {
		name              string
		previous, current *service.Message
		expectedErr       error
	}{
		{"split by a processor", msg, msg.Copy(), errDuplicateRow},
		{"replay at a later offset", newKafkaMessage(1), newKafkaMessage(2), nil},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			var validator PassthroughValidator
			_, err := validator.Validate(testCase.previous)
			require.NoError(t, err)
			_, err = validator.Validate(testCase.current)
			assert.Equal(t, testCase.expectedErr, err)
		})
	}
}

func TestBatchBuilderPreservesOrderAroundPassedMessages(t *testing.T) {
	for seed := range uint64(50) {
		changeBatch, expected := generateBatch(t, seed)
		jsonMessages := encodeBatch(t, Encoder{Mode: extjson.Canonical}, changeBatch)
		changes, err := changeBatch.DecodeChanges()
		require.NoError(t, err)
		random := rand.New(rand.NewPCG(seed, 1))
		builder := BatchBuilder{Encoder: Encoder{BSON: true}}
		index := 0
		for rowChange := range changes.All() {
			if random.IntN(4) == 0 {
				builder.AddMessage(jsonMessages[index])
			} else {
				builder.AddChange(ordersNamespace, rowChange, 0)
			}
			index++
		}
		require.Equal(t, expected, decodeMessages(t, builder.Build()), "seed %d", seed)
	}
}

func TestFatalErrorIdentifiesMessageWithoutPayload(t *testing.T) {
	kafkaMessage := KafkaPosition{Topic: "orders", Partition: 2, Offset: 9}.NewMessage([]byte("secret"))
	deleteMessage := encodeBatch(t, Encoder{}, newBatch(t, change.Delete, `{"_id":7}`))[0]
	for _, testCase := range []struct {
		name          string
		msg           *service.Message
		expectedError string
	}{
		{"JSON", newInsertMessage(t, Encoder{}), `shop.orders with key "7" failed in the processor kyma_map: cause`},
		{"BSON", newInsertMessage(t, Encoder{BSON: true}), "cause (the message is a BSON batch"},
		{"Kafka record", kafkaMessage, "a message (topic orders, partition 2, offset 9) failed"},
		{"delete", deleteMessage, "The message is a delete, which has no fields"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			SetError(testCase.msg, "kyma_map", errors.New("cause"))
			err := NewFatalError(testCase.msg, CheckError(testCase.msg))
			assert.True(t, fatal.IsFatal(err))
			require.ErrorContains(t, err, testCase.expectedError)
			assert.NotContains(t, err.Error(), "secret")
		})
	}
}

func TestFailureSetCountsEachRowOnce(t *testing.T) {
	changeBatch := newBatch(t, change.Insert, `{"_id":1}`, `{"_id":2}`, `{"_id":3}`)
	for _, testCase := range []struct {
		name             string
		encoder          Encoder
		expectedRowCount int
	}{
		{"one JSON message", Encoder{}, 1},
		{"entire BSON batch", Encoder{BSON: true}, 3},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			var failures FailureSet
			messages, err := testCase.encoder.AppendTrackedMessages(nil, changeBatch, 0, &failures)
			require.NoError(t, err)
			require.Zero(t, failures.CountRows(changeBatch))
			SetError(messages[0], "kyma_map", errors.New("cause"))
			require.Error(t, CheckError(messages[0]))
			assert.Equal(t, testCase.expectedRowCount, failures.CountRows(changeBatch))
		})
	}
}

func TestArenaPayloadsDoNotOverlap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var payloadArena Arena
	var expected, actual [][]byte
	for i := range 2000 {
		payload := bytes.Repeat([]byte{byte(i)}, 1+random.IntN(300))
		buffer := payloadArena.Reserve(random.IntN(400)) // The reserved size is sometimes too small.
		expected = append(expected, payload)
		actual = append(actual, payloadArena.Commit(append(buffer, payload...)))
	}
	assert.Equal(t, expected, actual)
}
