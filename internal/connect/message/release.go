package message

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// A mapping caches the parsed JSON in the message that it reads, and Benthos retains the messages of an input until
// they are acknowledged. The garbage collector would trace those values in every cycle until the commit.

type originalKey struct{}

// originalContext is a context that holds the message of the input from which a message derives.
type originalContext struct {
	context.Context
	original *service.Message
}

func (c *originalContext) Value(key any) any {
	if key == (originalKey{}) {
		return c.original
	}
	return c.Context.Value(key)
}

// TrackOriginals lets a Combiner release the parsed JSON of the messages of batch, which an input is about to return.
// The messages that derive from one of them must be processed by the same goroutine.
func TrackOriginals(batch service.MessageBatch) {
	contexts := make([]originalContext, len(batch))
	for index, msg := range batch {
		contexts[index] = originalContext{msg.Context(), msg}
		batch[index] = msg.WithContext(&contexts[index])
	}
}

// releasePayload removes the payload of msg, and the cached parsed form of its original.
func releasePayload(msg *service.Message) {
	msg.SetBytes(nil)
	if original, ok := msg.Context().Value(originalKey{}).(*service.Message); ok && original.HasBytes() {
		payload, _ := original.AsBytes() // AsBytes never fails.
		original.SetBytes(payload)
	}
}
