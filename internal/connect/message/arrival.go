package message

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// These are the keys of a message's context. The context records the origin of the message, and never its content.
type (
	requiresMetadataKey struct{}
	signalsFlushKey     struct{}
	arrivalKey          struct{}
	kafkaPositionKey    struct{}
)

var (
	// convertedContext is the context of changes that a processor converted from the messages of a built-in input.
	convertedContext = context.WithValue(context.Background(), requiresMetadataKey{}, true)
	// inputContext is the context of changes that a kyma-connect input read.
	inputContext = context.WithValue(convertedContext, signalsFlushKey{}, true)
)

// RequiresChangeMetadata reports whether msg had change metadata when a kyma-connect component of this process created
// it. If such a message lacks the metadata, a processor has removed it.
func RequiresChangeMetadata(msg *service.Message) bool {
	return msg.Context().Value(requiresMetadataKey{}) != nil
}

// SignalsFlush reports whether the input of msg raises the flush signal when it waits for acks.
func SignalsFlush(msg *service.Message) bool { return msg.Context().Value(signalsFlushKey{}) != nil }

type arrivalRecord struct {
	arrivedAt change.ArrivalTime
	ordinal   int64
	// documentCount counts the documents that processors such as unarchive have produced from the message.
	documentCount atomic.Int64
}

// AppendSyntheticLSN appends to dst an LSN for a document that has none, and returns its event time. Both derive from
// the Kafka position of msg, or else from its arrival time. Each call for the same message gives a higher LSN.
func AppendSyntheticLSN(dst []byte, msg *service.Message) (lsn []byte, eventTimeMillis int64) {
	messageArrival, ok := msg.Context().Value(arrivalKey{}).(*arrivalRecord)
	if !ok {
		messageArrival = &arrivalRecord{arrivedAt: change.NewArrivalTime()}
	}
	documentNumber := messageArrival.documentCount.Add(1)
	if position := getKafkaPosition(msg); position != nil {
		return position.appendLSN(dst, documentNumber), position.MaxTimestamp
	}
	return append(dst, messageArrival.arrivedAt.FormatLSN(documentNumber)...), messageArrival.arrivedAt.UnixMilli()
}

// describeInputPosition formats the position of msg in its input for an error message. It returns "" if the position
// is unknown.
func describeInputPosition(msg *service.Message) string {
	if position := getKafkaPosition(msg); position != nil {
		return fmt.Sprintf(" (topic %s, partition %d, offset %d)", position.Topic, position.Partition, position.Offset)
	}
	if messageArrival, ok := msg.Context().Value(arrivalKey{}).(*arrivalRecord); ok {
		return fmt.Sprintf(" (message %d of the input)", messageArrival.ordinal)
	}
	return ""
}

// ArrivalRecorder records the order in which messages leave any input. If two lines of a file share an _id, the later
// one must win, but pipeline threads and the output's writers both reorder messages. The zero value is ready to use.
type ArrivalRecorder struct{ messageCount atomic.Int64 }

// Record returns ctx, which is the context of a message, with the time and the ordinal of the message's arrival. It
// returns ctx unchanged if the message already has an LSN or an arrival.
func (r *ArrivalRecorder) Record(ctx context.Context) context.Context {
	if ctx.Value(requiresMetadataKey{}) != nil || ctx.Value(arrivalKey{}) != nil {
		return ctx
	}
	record := &arrivalRecord{arrivedAt: change.NewArrivalTime(), ordinal: r.messageCount.Add(1)}
	return context.WithValue(ctx, arrivalKey{}, record)
}
