package processor

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// processMessages decodes each message of batch and calls process on it. It drops blank messages, and marks a message
// as errored by the processor named component if decoding or process fails. Otherwise the message is replaced with the
// result of process, or dropped if that is nil.
func processMessages(
	component string, batch service.MessageBatch, decoder *message.Decoder,
	process func(*service.Message, *message.Content) (*service.Message, error),
) []service.MessageBatch {
	var content message.Content // It escapes to the heap, so it is declared once for the batch.
	outputBatch := make(service.MessageBatch, 0, len(batch))
	for _, msg := range batch {
		var err error
		content, err = decoder.Decode(msg)
		if errors.Is(err, message.ErrBlank) {
			continue
		}
		var outputMessage *service.Message
		if err == nil {
			outputMessage, err = process(msg, &content)
		}
		if err != nil {
			message.SetError(msg, component, err)
			outputMessage = msg
		}
		if outputMessage != nil {
			outputBatch = append(outputBatch, outputMessage)
		}
	}
	return wrapBatch(outputBatch)
}

// wrapBatch returns batch as the result of ProcessBatch. It omits an empty batch, which Benthos would never
// acknowledge.
func wrapBatch(batch service.MessageBatch) []service.MessageBatch {
	if len(batch) == 0 {
		return nil
	}
	return []service.MessageBatch{batch}
}
