package dump

import (
	"encoding/binary"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// readBSON reads a file of concatenated BSON documents.
func readBSON(buffer *readBuffer, receiver documentReceiver) error {
	for buffer.ensureBytes(1) {
		if err := visitNextDocument(buffer, receiver.addDocument); err != nil {
			return err
		}
	}
	if err := buffer.checkEOF(); err != nil {
		return &offsetError{offset: buffer.offset, err: err}
	}
	return receiver.endFile(false)
}

// visitNextDocument calls visit on the next document, and adds the document's offset to any error.
func visitNextDocument(buffer *readBuffer, visit func(doc []byte) error) error {
	offset := buffer.offset
	doc, err := readNextDocument(buffer)
	if err == nil {
		err = visit(doc)
	}
	if err != nil {
		return &offsetError{offset: offset, err: err}
	}
	return nil
}

func readNextDocument(buffer *readBuffer) ([]byte, error) {
	if !buffer.ensureBytes(4) {
		return nil, buffer.getShortReadError()
	}
	length := binary.LittleEndian.Uint32(buffer.unread)
	if length < uint32(len(change.EmptyDoc)) || length > rawbson.MaxDocumentBytes {
		return nil, fmt.Errorf("%w: a document's length prefix is %d bytes", rawbson.ErrMalformed, length)
	}
	if !buffer.ensureBytes(int(length)) {
		return nil, fmt.Errorf("%w, in a document of %d bytes", buffer.getShortReadError(), length)
	}
	return buffer.consumeBytes(int(length)), nil
}
