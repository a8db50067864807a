package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// changeMetadataKeys are the metadata keys that are always written as headers, in this order.
var changeMetadataKeys = []string{
	message.MetaDatabase, message.MetaCollection, message.MetaOp, message.MetaKey, message.MetaKeyType,
	message.MetaLSN, message.MetaEventAt, message.MetaObservedAt, message.MetaSnapshotSize, message.MetaFlatten,
}

// RecordEncoder converts messages to Kafka records.
type RecordEncoder struct {
	// Key may be nil.
	Topic, Key     *service.InterpolatedString
	MetadataFilter *service.MetadataExcludeFilter
	// JSONMode is the Extended JSON mode for the changes of a BSON batch.
	JSONMode extjson.Mode
	// WritesTombstones is true if the record of a delete has a null value.
	WritesTombstones bool
}

// EncodeBatch returns the records for the messages of batch. A message that has an error flag produces no record, and
// is listed in batchErr. err is always a *fatal.Error.
func (e RecordEncoder) EncodeBatch(
	batch service.MessageBatch,
) (records []*kgo.Record, batchErr *service.BatchError, err error) {
	changes := make(service.MessageBatch, 0, len(batch))
	for i, msg := range batch {
		if err := message.CheckError(msg); err != nil {
			err = message.NewFatalError(msg, err)
			if batchErr == nil {
				batchErr = service.NewBatchError(batch, err)
			}
			batchErr = batchErr.Failed(i, err)
		} else if changes, err = e.appendChangeMessages(changes, msg); err != nil {
			return nil, nil, message.NewFatalError(msg, err)
		}
	}
	builder := recordBuilder{RecordEncoder: e, topicExecutor: changes.InterpolationExecutor(e.Topic)}
	if e.Key != nil {
		builder.keyExecutor = changes.InterpolationExecutor(e.Key)
	}
	records = make([]*kgo.Record, len(changes))
	for i, msg := range changes {
		if records[i], err = builder.buildRecord(i, msg); err != nil {
			return nil, nil, message.NewFatalError(msg, err)
		}
	}
	return records, batchErr, nil
}

// appendChangeMessages appends msg to changes or, if msg is a BSON batch, one JSON message for each of its changes.
func (e RecordEncoder) appendChangeMessages(
	changes service.MessageBatch, msg *service.Message,
) (service.MessageBatch, error) {
	if payload, _ := msg.AsBytes(); !change.IsBatch(payload) {
		return append(changes, msg), nil
	}
	content, err := new(message.Decoder).Decode(msg)
	if err != nil {
		return nil, err
	}
	startIndex := len(changes)
	changes, err = message.Encoder{Mode: e.JSONMode}.AppendMessages(changes, content.Batch, int64(content.SnapshotSize))
	if err != nil {
		return nil, err
	}
	return changes, msg.MetaWalkMut(func(key string, value any) error {
		// The changes are unflattened documents, so the batch's kyma_flatten and kyma_schema metadata does not apply.
		if !strings.HasPrefix(key, "kyma_") {
			for _, changeMessage := range changes[startIndex:] {
				changeMessage.MetaSetMut(key, value)
			}
		}
		return nil
	})
}

type recordBuilder struct {
	RecordEncoder
	topicExecutor, keyExecutor *service.MessageBatchInterpolationExecutor
	validator                  message.PassthroughValidator
	buf                        []byte
}

func (b *recordBuilder) buildRecord(index int, msg *service.Message) (*kgo.Record, error) {
	content, err := b.validator.Validate(msg)
	if err != nil {
		return nil, err
	}
	record := &kgo.Record{Headers: make([]kgo.RecordHeader, 0, len(changeMetadataKeys)-1)}
	if record.Topic, err = b.topicExecutor.TryString(index); err != nil {
		return nil, fmt.Errorf("topic: %w", redact.Error(err))
	} else if record.Topic == "" {
		return nil, errors.New("the topic field evaluates to an empty string")
	}
	b.buf = arena.Reserve(b.buf, 1<<10)
	switch isTruncate := !content.IsPlainJSON && content.Change.Op == change.Truncate; {
	case isTruncate:
		record.Key = b.buildDefaultKey(&content)
		record.Context = newBroadcastContext()
	case b.keyExecutor != nil:
		if record.Key, err = b.keyExecutor.TryBytes(index); err != nil {
			return nil, fmt.Errorf("key: %w", redact.Error(err))
		}
	case !content.IsPlainJSON:
		record.Key = b.buildDefaultKey(&content)
	}
	if !b.WritesTombstones || content.IsPlainJSON || content.Change.Op != change.Delete {
		wasTombstone, _ := msg.MetaGetMut(metaTombstone)
		record.Value, _ = msg.AsBytes()
		if len(record.Value) == 0 && wasTombstone != true {
			record.Value = []byte{}
		}
	}
	for _, name := range changeMetadataKeys {
		if value, ok := msg.MetaGet(name); ok {
			record.Headers = append(record.Headers, b.newHeader(name, value))
		}
	}
	return record, b.MetadataFilter.WalkMut(msg, func(name string, _ any) error {
		// kyma_schema is omitted, because each consumer of the topic infers the schema of its own table.
		if !slices.Contains(changeMetadataKeys, name) && name != message.MetaSchema &&
			!strings.HasPrefix(name, metaPrefix) {
			value, _ := msg.MetaGet(name)
			record.Headers = append(record.Headers, b.newHeader(name, value))
		}
		return nil
	})
}

func (b *recordBuilder) newHeader(name, value string) kgo.RecordHeader {
	start := len(b.buf)
	b.buf = append(b.buf, value...)
	return kgo.RecordHeader{Key: name, Value: arena.SliceFrom(b.buf, start)}
}

// buildDefaultKey returns a record key that is equal only for changes to the same document. Each truncate record has
// a unique key, so that log compaction never removes it.
func (b *recordBuilder) buildDefaultKey(content *message.Content) []byte {
	start := len(b.buf)
	rowChange := &content.Change
	b.buf = extjson.AppendString(append(b.buf, `{"ns":`...), []byte(content.Namespace.String()))
	if rowChange.Op == change.Truncate {
		b.buf = extjson.AppendString(append(b.buf, `,"truncate":`...), rowChange.LSN)
	} else {
		b.buf = extjson.AppendString(append(b.buf, `,"pk_type":`...), []byte(rowChange.Key.Type))
		b.buf = extjson.AppendString(append(b.buf, `,"pk":`...), rowChange.Key.Text)
	}
	b.buf = append(b.buf, '}')
	return arena.SliceFrom(b.buf, start)
}
