package mapping

import (
	"bytes"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Mapper runs a Bloblang mapping on the documents of JSON and BSON messages. If the mapping fails on a change, its
// payload is replaced with a failure record, so that an output for errored messages cannot leak the unmasked document.
type Mapper struct {
	Executor *bloblang.Executor
	Script   *Script
	// AppliesTo reports whether the mapping applies to a collection.
	AppliesTo func(change.Namespace) (bool, error)
}

// batchMapper is the state of one call of MapBatch.
type batchMapper struct {
	*Mapper
	outputBatch service.MessageBatch
	decoder     message.Decoder
	document    Document
	bsonBuffer  []byte
}

// MapBatch returns the messages that replace batch.
func (m *Mapper) MapBatch(batch service.MessageBatch) service.MessageBatch {
	mapper := batchMapper{
		Mapper:      m,
		outputBatch: make(service.MessageBatch, 0, len(batch)),
		document:    Document{Script: m.Script},
	}
	for _, msg := range batch {
		previousLength := len(mapper.outputBatch)
		if err := mapper.mapMessage(msg); err != nil && !errors.Is(err, message.ErrBlank) {
			mapper.outputBatch = append(mapper.outputBatch[:previousLength], message.ReplaceWithFailureRecord(msg, err))
		}
	}
	return mapper.outputBatch
}

func (b *batchMapper) mapMessage(msg *service.Message) error {
	// Most messages have their namespace in the metadata, so those of other collections need no parsing.
	if namespace := message.GetNamespace(msg); namespace.Database != "" && namespace.Collection != "" {
		if isSelected, err := b.AppliesTo(namespace); !isSelected {
			b.outputBatch = append(b.outputBatch, msg)
			return err
		}
	}
	content, err := b.decoder.Decode(msg)
	if err != nil {
		return err
	}
	isSelected, err := b.AppliesTo(content.Namespace)
	if isSelected && content.IsBatch() {
		return b.mapBSONBatch(msg, &content)
	}
	if isSelected && content.Change.Op.HasFields() {
		err = b.mapJSONMessage(msg, &content)
	}
	b.outputBatch = append(b.outputBatch, msg)
	return err
}

func (b *batchMapper) mapJSONMessage(msg *service.Message, content *message.Content) error {
	if content.IsFlat {
		return errors.New("the message is a flat row, in which a mapping would miss nested fields: " +
			"put kyma_map before kyma_flatten")
	}
	originalChange := &content.Change
	mappedChange := content.Change
	if content.IsPlainJSON {
		new(message.MetadataWriter).Write(msg, originalChange)
	}
	originalJSON, _ := msg.AsBytes()
	if err := b.mapChange(msg.Copy(), &mappedChange); err != nil {
		return err
	}
	if mappedChange.Op == originalChange.Op && bytes.Equal(mappedChange.Doc, originalChange.Doc) {
		return nil
	}
	buffer := make([]byte, 0, len(originalJSON)+len(originalJSON)/8)
	mappedJSON, err := AppendJSON(buffer, mappedChange.Doc, originalChange.Doc, originalJSON)
	msg.SetBytes(mappedJSON)
	if mappedChange.Op != originalChange.Op {
		msg.MetaSetMut(message.MetaOp, mappedChange.Op.String())
	}
	return err
}

// mapBSONBatch maps each change of a BSON batch. A change that fails becomes a separate message between the batches of
// the preceding and the following changes, so that a fallback output receives only that change.
func (b *batchMapper) mapBSONBatch(msg *service.Message, content *message.Content) error {
	changes, err := content.Batch.DecodeChanges()
	if err != nil {
		return err
	}
	var builder *change.BatchBuilder
	flushBuilder := func() {
		if builder == nil {
			return
		}
		batchMessage := msg.Copy()
		batchMessage.SetBytes(builder.Finish().Payload)
		b.outputBatch = append(b.outputBatch, batchMessage)
		builder = nil
	}
	var metadataWriter message.MetadataWriter
	queryMessage := message.NewChangeMessage(msg, content.Namespace)
	sizeHint := len(content.Batch.Payload) * 9 / 8
	for rowChange := range changes.All() {
		if rowChange.Op.HasFields() {
			if b.Script.readsMetadata {
				metadataWriter.Write(queryMessage, rowChange)
			}
			if err := b.mapChange(queryMessage, rowChange); err != nil {
				flushBuilder()
				failedMessage := message.NewChangeMessage(msg, content.Namespace)
				new(message.MetadataWriter).Write(failedMessage, rowChange)
				b.outputBatch = append(b.outputBatch, message.ReplaceWithFailureRecord(failedMessage, err))
				continue
			}
		}
		if builder == nil {
			builder = change.NewBatchBuilder(content.Namespace, sizeHint)
			sizeHint = 0
		}
		builder.AddChange(rowChange)
	}
	flushBuilder()
	return nil
}

// mapChange runs the mapping on rowChange, whose new Doc is valid until the next call. queryMessage supplies the
// metadata, and its payload is overwritten.
func (b *batchMapper) mapChange(queryMessage *service.Message, rowChange *change.Change) error {
	fields, err := b.document.Decode(rowChange.Doc)
	if err != nil {
		return err
	}
	queryMessage.SetStructured(fields)
	result, err := queryMessage.BloblangQuery(b.Executor)
	if err != nil {
		return b.Script.RedactError(err)
	}
	if result == nil {
		b.bsonBuffer = rawbson.AppendIDDocument(b.bsonBuffer[:0], rawbson.Lookup(rowChange.Doc, "_id"))
		rowChange.Op = change.Delete
		rowChange.Doc = b.bsonBuffer
		return nil
	}
	var value any
	if result.HasStructured() {
		value, _ = result.AsStructured()
	}
	fields, isObject := value.(map[string]any)
	if !isObject {
		return errors.New("the mapping did not return an object: root must be an object, or deleted()")
	}
	if b.bsonBuffer, err = b.document.Encode(b.bsonBuffer[:0], fields); err == nil {
		rowChange.Doc = b.bsonBuffer
	}
	return err
}
