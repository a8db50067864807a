package message

import (
	"bytes"
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// BatchBuilder builds a Benthos batch from individual changes and from messages that pass through unchanged. It
// preserves the order of the changes of each collection.
type BatchBuilder struct {
	Encoder Encoder
	// SizeHint is the expected total size of the documents, in bytes.
	SizeHint int

	messages           service.MessageBatch
	pendingByNamespace map[change.Namespace]*pendingBatch
	pendingBatches     []*pendingBatch
	metadataWriter     MetadataWriter
	jsonBuffer         []byte
	bsonBuffer         []byte
}

// pendingBatch is an unfinished BSON batch, and the context that its message will have.
type pendingBatch struct {
	*change.BatchBuilder
	snapshotSize int64
	ctx          context.Context
}

// AddChange adds rowChange to the BSON batch of its namespace. It is for inputs; processors use AddConvertedChange.
func (b *BatchBuilder) AddChange(namespace change.Namespace, rowChange *change.Change, snapshotSize int64) {
	pending := b.pendingByNamespace[namespace]
	if pending == nil {
		pending = &pendingBatch{BatchBuilder: change.NewBatchBuilder(namespace, b.SizeHint), ctx: inputContext}
		if b.pendingByNamespace == nil {
			b.pendingByNamespace = map[change.Namespace]*pendingBatch{}
		}
		b.pendingByNamespace[namespace] = pending
		b.pendingBatches = append(b.pendingBatches, pending)
		b.SizeHint = 0 // Most batches have one collection, so only the first is preallocated.
	}
	pending.AddChange(rowChange)
	pending.snapshotSize = max(pending.snapshotSize, snapshotSize)
}

// UsesBSON reports whether the changes of namespace go into BSON batches.
func (b *BatchBuilder) UsesBSON(namespace change.Namespace) bool {
	return b.Encoder.BSON && namespace != change.Namespace{}
}

// AddConvertedChange adds rowChange, which a processor converted from msg. namespace may be zero if the output sets
// the table.
func (b *BatchBuilder) AddConvertedChange(
	msg *service.Message, namespace change.Namespace, rowChange *change.Change,
) (err error) {
	if b.UsesBSON(namespace) {
		batchedChange := *rowChange
		if b.Encoder.narrowsLongs() {
			batchedChange.Doc = narrowDocument(&b.bsonBuffer, rowChange.Doc)
		}
		b.AddChange(namespace, &batchedChange, 0)
		if !SignalsFlush(msg) {
			b.pendingByNamespace[namespace].ctx = convertedContext
		}
		return nil
	}
	if b.jsonBuffer, err = b.Encoder.Mode.AppendDocument(b.jsonBuffer[:0], rowChange.Doc); err != nil {
		return err
	}
	msg.SetBytes(bytes.Clone(b.jsonBuffer))
	b.metadataWriter.Write(msg, rowChange)
	if namespace != (change.Namespace{}) {
		msg.MetaSetMut(MetaDatabase, namespace.Database)
		msg.MetaSetMut(MetaCollection, namespace.Collection)
		msg = msg.WithContext(context.WithValue(msg.Context(), requiresMetadataKey{}, true))
	}
	b.AddMessage(msg)
	return nil
}

// AddMessage finishes the pending BSON batches and adds msg after them.
func (b *BatchBuilder) AddMessage(msg *service.Message) { b.messages = append(b.Build(), msg) }

// Build finishes the pending BSON batches and returns all messages.
func (b *BatchBuilder) Build() service.MessageBatch {
	for _, pending := range b.pendingBatches {
		// Only the JSON encoding can fail.
		b.messages, _ = Encoder{BSON: true}.AppendMessages(b.messages, pending.Finish(), pending.snapshotSize)
		b.messages[len(b.messages)-1] = b.messages[len(b.messages)-1].WithContext(pending.ctx)
	}
	b.pendingByNamespace = nil
	b.pendingBatches = nil
	return b.messages
}
