package message

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// Expand appends to batch one JSON message for each change of msg, if msg is a BSON batch. Otherwise it appends msg.
func Expand(batch service.MessageBatch, msg *service.Message, mode extjson.Mode) service.MessageBatch {
	payload, _ := msg.AsBytes()
	if !change.IsBatch(payload) || msg.GetError() != nil {
		return append(batch, msg)
	}
	expandedBatch, err := expandBatch(batch, msg, payload, mode)
	if err != nil {
		SetError(msg, "kyma_expand", err)
		return append(batch, msg)
	}
	return expandedBatch
}

func expandBatch(
	batch service.MessageBatch, msg *service.Message, payload []byte, mode extjson.Mode,
) (service.MessageBatch, error) {
	content, err := new(Decoder).Decode(msg)
	if err != nil {
		return nil, err
	}
	changes, err := content.Batch.DecodeChanges()
	if err != nil {
		return nil, err
	}
	var metadataWriter MetadataWriter
	templateMessage := NewChangeMessage(msg, content.Namespace)
	jsonBuffer := make([]byte, 0, len(payload)*5/4)
	for rowChange := range changes.All() {
		start := len(jsonBuffer)
		if jsonBuffer, err = mode.AppendDocument(jsonBuffer, rowChange.Doc); err != nil {
			return nil, rowChange.NewMessageError(content.Namespace.String(), err)
		}
		changeMessage := templateMessage.Copy()
		changeMessage.SetBytes(arena.SliceFrom(jsonBuffer, start))
		metadataWriter.Write(changeMessage, rowChange)
		batch = append(batch, changeMessage)
	}
	return batch, nil
}

// NewChangeMessage returns an empty message for one change of a BSON batch. It is a copy of batchMessage, so that
// Benthos can attribute its nack to batchMessage.
func NewChangeMessage(batchMessage *service.Message, namespace change.Namespace) *service.Message {
	msg := batchMessage.Copy()
	msg.SetBytes(nil)
	msg.MetaSetMut(MetaDatabase, namespace.Database)
	msg.MetaSetMut(MetaCollection, namespace.Collection)
	// On a JSON message, MetaFlatten and MetaSchema would indicate that the payload is a flat row.
	for _, key := range [...]string{MetaFormat, MetaFlatten, MetaSchema} {
		msg.MetaDelete(key)
	}
	return msg
}
