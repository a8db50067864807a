package message

import "errors"

// formatBSON is the MetaFormat of a BSON batch.
const formatBSON = "bson"

// These are the values of MetaFormat whose payloads are not documents. Kafka headers preserve them, so that no table
// or mapping treats such a payload as a document.
const (
	// formatChangeEvent marks a complete MongoDB change event.
	formatChangeEvent = "change_stream"
	// formatDeadLetter is set by a user's mapping on a message that has failed.
	formatDeadLetter = "dead_letter"
)

var (
	errChangeEvent = errors.New("the message is an event of output_mode: change_stream, " +
		"and tables and kyma_map take documents: write their topic with output_mode: full_document")
	errDeadLetter = errors.New("the message is a dead letter, not a document: remove its topic from the input")
)

// checkDocumentFormat returns an error if format, which is a value of MetaFormat, marks a payload that is not a
// document.
func checkDocumentFormat(format string) error {
	switch format {
	case formatChangeEvent:
		return errChangeEvent
	case formatDeadLetter:
		return errDeadLetter
	}
	return nil
}
