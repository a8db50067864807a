package extjson

import (
	"bytes"
	"errors"
	"io"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

var errSharedLine = errors.New("expected one value on each line")

// ParseNextShellValue parses the next of a sequence of values of any type, in the syntax of ParseNextShell. Each value
// starts a line, and a comma can follow it. start is the offset at which to parse input, and end is that of the next
// value, or of the error. The result aliases buffer. The error is io.EOF if only whitespace and comments remain.
func ParseNextShellValue(buffer, input []byte, start int) (value rawbson.Value, end int, err error) {
	parser := shellParser{jsonParser{
		input: input, offset: start, output: buffer[:0], maxOutputLength: rawbson.MaxDocumentBytes,
	}}
	if parser.peekToken(); parser.offset == len(input) {
		return value, parser.offset, io.EOF
	}
	if value.Type, err = parser.parseShellValue(); err != nil {
		return value, parser.offset, err
	}
	value.Data = parser.output
	parser.acceptToken(',')
	parser.peekToken()
	precedingText := bytes.TrimRight(input[:parser.offset], " \t")
	startsLine := bytes.HasSuffix(precedingText, []byte("\n")) || bytes.HasSuffix(precedingText, []byte("\r"))
	if parser.offset < len(input) && !startsLine {
		err = errSharedLine
	}
	return value, parser.offset, err
}
