package extjson

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// ErrNotUTF8 is returned for a string that has an invalid byte sequence.
var ErrNotUTF8 = errors.New("the input is not UTF-8")

var (
	errWrapperAsDocument = errors.New("a type wrapper is not a document")
	errNULInKey          = errors.New("a key cannot contain a NUL character")
	errUnknownEscape     = errors.New("unknown escape in a string")
)

// maxParserDepth includes the three levels of nesting that a type wrapper can add to a value at rawbson.MaxDepth.
const maxParserDepth = rawbson.MaxDepth + 3

// Parse appends the BSON encoding of one JSON object to dst. It accepts plain JSON and both modes of Extended JSON,
// preserves key order and duplicate keys, and returns an error instead of rounding a number.
func Parse(dst, input []byte) ([]byte, error) {
	generalParser := jsonParser{input: input, output: dst, maxOutputLength: len(dst) + rawbson.MaxDocumentBytes}
	fastParser := generalParser
	if out, ok := fastParser.parseCompactDocument(dst); ok {
		return out, nil
	}
	if err := generalParser.parseDocument(); err != nil {
		return dst, fmt.Errorf("invalid JSON at byte %d: %w", generalParser.offset, err)
	}
	return generalParser.output, nil
}

type jsonParser struct {
	input           []byte
	offset          int
	output          []byte
	maxOutputLength int
	depth           int
	// assumesDoubles is true if every number with a fraction or an exponent is known to be a double.
	assumesDoubles bool
}

func (p *jsonParser) parseDocument() error {
	if p.peekByte() != '{' {
		return p.newSyntaxError("an object")
	}
	valueType, err := p.parseValue()
	switch {
	case err != nil:
		return err
	case valueType != rawbson.Document:
		return errWrapperAsDocument
	case p.peekByte() != 0 || p.offset < len(p.input):
		return p.newSyntaxError("the end of the document")
	}
	return nil
}

// peekByte skips whitespace and returns the next byte, or 0 at the end of the input.
func (p *jsonParser) peekByte() byte {
	for ; p.offset < len(p.input); p.offset++ {
		if char := p.input[p.offset]; char > ' ' || (char != ' ' && char != '\n' && char != '\r' && char != '\t') {
			return char
		}
	}
	return 0
}

func (p *jsonParser) acceptByte(char byte) bool {
	if p.peekByte() != char {
		return false
	}
	p.offset++
	return true
}

func (p *jsonParser) acceptLiteral(literal string) bool {
	if !bytes.HasPrefix(p.input[p.offset:], []byte(literal)) {
		return false
	}
	p.offset += len(literal)
	return true
}

func (p *jsonParser) newSyntaxError(expectedToken string) error {
	if p.offset >= len(p.input) {
		return fmt.Errorf("expected %s, found the end of the input", expectedToken)
	}
	return fmt.Errorf("expected %s, found %+q", expectedToken, p.input[p.offset:p.offset+1])
}

// parseValue appends the encoding of the next value and returns its type.
func (p *jsonParser) parseValue() (rawbson.Type, error) {
	switch char := p.peekByte(); {
	case char == '"':
		var start int
		p.output, start = rawbson.BeginDocument(p.output)
		err := p.parseString()
		p.output = append(p.output, 0)
		rawbson.SetLength(p.output[start:], len(p.output)-start-4)
		return rawbson.String, err
	case char == '{':
		return p.parseElements(rawbson.Document, '}')
	case char == '[':
		return p.parseElements(rawbson.Array, ']')
	case char == 't' && p.acceptLiteral("true"):
		p.output = append(p.output, 1)
		return rawbson.Bool, nil
	case char == 'f' && p.acceptLiteral("false"):
		p.output = append(p.output, 0)
		return rawbson.Bool, nil
	case char == 'n' && p.acceptLiteral("null"):
		return rawbson.Null, nil
	default:
		return p.parseNumber()
	}
}

func (p *jsonParser) parseElements(valueType rawbson.Type, closeBracket byte) (rawbson.Type, error) {
	p.depth++
	if p.depth > maxParserDepth {
		return valueType, rawbson.ErrTooDeep
	}
	p.offset++
	var start int
	p.output, start = rawbson.BeginDocument(p.output)
	isWrapper := false
	for i := 0; !p.acceptByte(closeBracket); i++ {
		if i > 0 && !p.acceptByte(',') {
			return valueType, p.newSyntaxError(fmt.Sprintf("',' or '%c'", closeBracket))
		}
		typeOffset := len(p.output)
		p.output = append(p.output, 0)
		if valueType == rawbson.Array {
			p.output = strconv.AppendInt(p.output, int64(i), 10)
		} else {
			isKeyword, err := p.parseKey()
			if err != nil {
				return valueType, err
			}
			isWrapper = isWrapper || (isKeyword && i == 0)
		}
		p.output = append(p.output, 0)
		elementType, err := p.parseValue()
		if err != nil {
			return valueType, err
		}
		if len(p.output) > p.maxOutputLength {
			return valueType, rawbson.ErrTooLarge
		}
		p.output[typeOffset] = byte(elementType)
	}
	p.depth--
	p.output = rawbson.EndDocument(p.output, start)
	if isWrapper {
		return p.decodeWrapper(start)
	}
	return valueType, nil
}

// parseKey appends an object's key and reports whether it names a type wrapper.
func (p *jsonParser) parseKey() (isKeyword bool, err error) {
	if p.peekByte() != '"' {
		return false, p.newSyntaxError("a key in double quotes")
	}
	outputStart := len(p.output)
	inputStart := p.offset
	if err := p.parseString(); err != nil {
		return false, err
	}
	if IsReservedKey(p.output[outputStart:]) {
		if isKeyword, err = p.decodeReservedKey(outputStart); err != nil {
			return false, err
		}
	}
	key := p.output[outputStart:]
	if isEscaped := len(key) != p.offset-inputStart-2; isEscaped && bytes.IndexByte(key, 0) >= 0 {
		return false, errNULInKey
	}
	if !p.acceptByte(':') {
		return false, p.newSyntaxError("':'")
	}
	return isKeyword, nil
}

// decodeReservedKey reports whether the key at p.output[start:] names a type wrapper, and otherwise unescapes it.
func (p *jsonParser) decodeReservedKey(start int) (isKeyword bool, err error) {
	key := p.output[start:]
	if isWrapperKey(key) {
		return true, nil
	}
	unescapedKey, err := url.PathUnescape(string(key[len(escapedKeyPrefix):]))
	p.output = append(p.output[:start], unescapedKey...)
	return false, err
}

// parseString appends the content of the string that starts at the current byte.
func (p *jsonParser) parseString() error {
	p.offset++
	for {
		remaining := p.input[p.offset:]
		prefixLength := countUnescapedPrefix(remaining)
		p.output = append(p.output, remaining[:prefixLength]...)
		p.offset += prefixLength
		switch {
		case prefixLength == len(remaining) || remaining[prefixLength] < ' ':
			return p.newSyntaxError(`a closing '"'`)
		case remaining[prefixLength] == '"':
			p.offset++
			return nil
		case remaining[prefixLength] == '\\':
			if p.parseShortEscapes() {
				continue
			}
			if err := p.parseEscape(); err != nil {
				return err
			}
		default:
			codePoint, size := utf8.DecodeRune(remaining[prefixLength:])
			if codePoint == utf8.RuneError && size == 1 {
				return ErrNotUTF8
			}
			p.output = append(p.output, remaining[prefixLength:prefixLength+size]...)
			p.offset += size
		}
	}
}

var unescapedBytes = [256]byte{
	'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t',
}

// parseShortEscapes appends the two-byte escape sequences and the unescaped ASCII at the current offset, and reports
// whether there were any. It copies single bytes, because the escapes of JSON in a string, such as a Debezium
// document, are only a few bytes apart.
func (p *jsonParser) parseShortEscapes() (hasAdvanced bool) {
	input := p.input
	output := p.output
	offset := p.offset
	for ; offset+1 < len(input); offset++ {
		char := input[offset]
		if !isUnescapedByte[char] {
			if char != '\\' || unescapedBytes[input[offset+1]] == 0 {
				break
			}
			offset++
			char = unescapedBytes[input[offset]]
		}
		output = append(output, char)
	}
	hasAdvanced = offset > p.offset
	p.output = output
	p.offset = offset
	return hasAdvanced
}

func (p *jsonParser) parseEscape() error {
	if p.offset+1 < len(p.input) && unescapedBytes[p.input[p.offset+1]] != 0 {
		p.output = append(p.output, unescapedBytes[p.input[p.offset+1]])
		p.offset += 2
		return nil
	}
	codePoint, ok := p.parseCodeUnit()
	if !ok {
		return errUnknownEscape
	}
	if utf16.IsSurrogate(codePoint) {
		lowSurrogate, _ := p.parseCodeUnit()
		codePoint = utf16.DecodeRune(codePoint, lowSurrogate)
		if codePoint == utf8.RuneError {
			return errors.New("a string contains an unpaired surrogate")
		}
	}
	p.output = utf8.AppendRune(p.output, codePoint)
	return nil
}

func (p *jsonParser) parseCodeUnit() (rune, bool) {
	if len(p.input)-p.offset < 6 || !p.acceptLiteral(`\u`) {
		return 0, false
	}
	codeUnit, err := strconv.ParseUint(string(p.input[p.offset:p.offset+4]), 16, 16)
	p.offset += 4
	return rune(codeUnit), err == nil
}
