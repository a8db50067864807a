// Package message converts between Benthos messages and changes. It defines the two message formats, JSON and BSON,
// and their metadata.
package message

import (
	"slices"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/arena"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// These are the metadata keys. All values are strings, so that any transport preserves them.
const (
	MetaDatabase   = "database"
	MetaCollection = "collection"
	MetaOp         = "kyma_op"
	MetaKey        = "kyma_pk"
	MetaKeyType    = "kyma_pk_type"
	MetaLSN        = "kyma_lsn"
	MetaEventAt    = "kyma_event_at"
	// MetaObservedAt is absent if the time at which the document was read is unknown.
	MetaObservedAt = "kyma_observed_at"
	// MetaFormat is "bson" on a BSON batch, and absent on a JSON document.
	MetaFormat = "kyma_format"
	// MetaSnapshotSize is the estimated document count of the snapshot that a message belongs to.
	MetaSnapshotSize = "kyma_snapshot_size"
	// MetaFlatten holds the settings of kyma_flatten, and MetaSchema holds the plan of schema_evolve.
	MetaFlatten = "kyma_flatten"
	MetaSchema  = "kyma_schema"
)

// Encoder creates the messages of an input.
type Encoder struct {
	// BSON selects one message for each change.Batch. Otherwise each change becomes a JSON message in Mode.
	BSON bool
	Mode extjson.Mode
	// IsAutomatic is true for format: auto.
	IsAutomatic bool
	// KeyField is empty unless the documents are change events. It then names the field that contains the _id.
	KeyField string
}

// ResolveFormat returns the encoder for a pipeline whose components cannot distinguish the formats if allowsBSON is
// true. It changes only format: auto.
func (e Encoder) ResolveFormat(allowsBSON bool) Encoder {
	if e.IsAutomatic {
		e.BSON = allowsBSON && e.KeyField == ""
	}
	return e
}

// narrowsLongs reports whether BSON batches replace relaxed Extended JSON, and so must have its number types.
func (e Encoder) narrowsLongs() bool { return e.IsAutomatic && e.BSON && e.Mode == extjson.Relaxed }

// PrepareBatches returns changeBatches in the form that AppendMessages requires. It does not modify its argument.
func (e Encoder) PrepareBatches(changeBatches []change.Batch) []change.Batch {
	if !e.narrowsLongs() {
		return changeBatches
	}
	narrowedBatches := make([]change.Batch, len(changeBatches))
	for index, changeBatch := range changeBatches {
		narrowedBatches[index] = narrowBatch(changeBatch)
	}
	return narrowedBatches
}

// EstimateMemory returns the estimated bytes that a pipeline uses for changeCount changes of bsonSize bytes in total.
func (e Encoder) EstimateMemory(changeCount, bsonSize int) int {
	if e.BSON {
		return bsonSize + 150*changeCount
	}
	// Each processor holds a copy of the JSON and of the metadata.
	return 4*bsonSize + 2048*changeCount
}

// EstimateBatchMemory is EstimateMemory for changeBatch. A BSON message also retains the payload's spare capacity.
func (e Encoder) EstimateBatchMemory(changeBatch change.Batch) int {
	if e.BSON {
		return e.EstimateMemory(changeBatch.ChangeCount, cap(changeBatch.Payload))
	}
	return e.EstimateMemory(changeBatch.ChangeCount, len(changeBatch.Payload))
}

// AppendMessages appends the messages of changeBatch to messages. snapshotSize is 0 for changes from the change stream.
func (e Encoder) AppendMessages(
	messages service.MessageBatch, changeBatch change.Batch, snapshotSize int64,
) (service.MessageBatch, error) {
	return e.AppendTrackedMessages(messages, changeBatch, snapshotSize, nil)
}

// AppendTrackedMessages is like AppendMessages, but a message on which a processor fails is recorded in failures,
// which may be nil.
func (e Encoder) AppendTrackedMessages(
	messages service.MessageBatch, changeBatch change.Batch, snapshotSize int64, failures *FailureSet,
) (service.MessageBatch, error) {
	msg := service.NewMessage(changeBatch.Payload).WithContext(failures.newContext())
	msg.MetaSetMut(MetaDatabase, changeBatch.Namespace.Database)
	msg.MetaSetMut(MetaCollection, changeBatch.Namespace.Collection)
	if snapshotSize > 0 {
		msg.MetaSetMut(MetaSnapshotSize, strconv.FormatInt(snapshotSize, 10))
	}
	if e.BSON {
		msg.MetaSetMut(MetaFormat, formatBSON)
		return append(messages, msg), nil
	}
	if e.KeyField != "" {
		msg.MetaSetMut(MetaFormat, formatChangeEvent)
	}
	changes, err := changeBatch.DecodeNestedChanges(e.KeyField)
	if err != nil {
		return nil, err
	}
	messages = slices.Grow(messages, changes.Len())
	var metadataWriter MetadataWriter
	jsonBuffer := make([]byte, 0, len(changeBatch.Payload)*5/4)
	for rowChange := range changes.All() {
		start := len(jsonBuffer)
		if jsonBuffer, err = e.Mode.AppendDocument(jsonBuffer, rowChange.Doc); err != nil {
			return nil, rowChange.NewMessageError(changeBatch.Namespace.String(), err)
		}
		// A copy of the previous message allocates its metadata once, at the final size.
		msg = msg.Copy()
		msg.SetBytes(arena.SliceFrom(jsonBuffer, start))
		metadataWriter.Write(msg, rowChange)
		messages = append(messages, msg)
	}
	return messages, nil
}

var defaultFlattenJSON any = flatten.Config{}.FixRowFields(flatten.Defaults).String()

// EstimateRowSize returns a size in bytes that exceeds the flat row of most changes.
func (c *Content) EstimateRowSize() int { return len(c.Change.Doc)*3/2 + 512 }

// SetRow replaces the payload of the JSON message msg with its flat row. It adds the flatten settings and the change
// metadata if msg lacks them, since later components cannot derive them from the row.
func (c *Content) SetRow(msg *service.Message, row []byte) {
	msg.SetBytes(row)
	if !c.IsFlat {
		msg.MetaSetMut(MetaFlatten, defaultFlattenJSON)
	}
	if c.IsPlainJSON {
		new(MetadataWriter).Write(msg, &c.Change)
	}
}

// OrderingKey identifies the messages whose relative order must be preserved. The key of a BSON batch has only a
// namespace.
type OrderingKey struct {
	namespace    change.Namespace
	keyType, key string
}

// GetOrderingKey returns the OrderingKey in the metadata of msg.
func GetOrderingKey(msg *service.Message) OrderingKey {
	return OrderingKey{
		namespace: GetNamespace(msg),
		keyType:   GetMetadata(msg, MetaKeyType),
		key:       GetMetadata(msg, MetaKey),
	}
}
