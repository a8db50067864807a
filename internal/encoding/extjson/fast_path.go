package extjson

import (
	"encoding/hex"
	"math"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// maxFastPathDepth is far below rawbson.MaxDepth, so that only the general parser has to enforce that limit.
const maxFastPathDepth = 32

// parseCompactDocument is the fast path of Parse, for machine-generated JSON without whitespace, which is nearly all
// input. It keeps its state in local variables, and delegates uncommon values to parseValue. ok is false after a
// syntax error, whitespace, or a key that is escaped or starts with $. The general parser then restarts at offset 0.
// Without this fast path, loading 500-byte documents with format: json takes 11% more CPU time.
func (p *jsonParser) parseCompactDocument(out []byte) (_ []byte, ok bool) {
	if len(p.input) == 0 || p.input[0] != '{' {
		return out, false
	}
	out, nextOffset, ok := p.parseCompactElements(out, 0, 1)
	return out, ok && nextOffset == len(p.input)
}

// parseCompactElements parses the object or array whose opening bracket is p.input[offset].
func (p *jsonParser) parseCompactElements(out []byte, offset, depth int) (_ []byte, nextOffset int, ok bool) {
	input := p.input
	closeToken := input[offset] + 2 // In ASCII, '}' is '{' + 2 and ']' is '[' + 2.
	out, start := rawbson.BeginDocument(out)
	offset++
	if offset < len(input) && input[offset] == closeToken {
		return rawbson.EndDocument(out, start), offset + 1, true
	}
	for i := 0; offset+1 < len(input); i++ {
		typeOffset := len(out)
		switch {
		case closeToken == '}':
			end := offset + 1 + countUnescapedPrefix(input[offset+1:])
			if input[offset] != '"' || input[offset+1] == '$' ||
				end+2 >= len(input) || input[end] != '"' || input[end+1] != ':' {
				return out, 0, false
			}
			// The two quotes are copied as placeholders for the type byte and the key's NUL terminator.
			out = append(out, input[offset:end+1]...)
			out[len(out)-1] = 0
			offset = end + 2
		case i < 10:
			out = append(out, 0, byte('0'+i), 0)
		default:
			out = rawbson.AppendIndex(out, rawbson.Missing, i)
		}

		valueType := rawbson.Missing
		valueOffset := len(out)
		switch char := input[offset]; {
		case char == '"':
			if end := offset + 1 + countUnescapedPrefix(input[offset+1:]); end < len(input) && input[end] == '"' {
				out = append(rawbson.AppendInt32(out, int32(end-offset)), input[offset+1:end+1]...)
				out[len(out)-1] = 0
				valueType = rawbson.String
				nextOffset = end + 1
			}
		case char-'0' <= 9 || char == '-':
			out, valueType, nextOffset = parseShortNumber(out, input, offset)
		case char == '{' && offset+2 < len(input) && input[offset+2] == '$':
			if out, valueType, nextOffset = parseNumberWrapper(out, input, offset); valueType == rawbson.Missing {
				out, valueType, nextOffset = parseCommonWrapper(out, input, offset)
			}
		case (char == '{' || char == '[') && depth < maxFastPathDepth:
			if out, nextOffset, ok = p.parseCompactElements(out, offset, depth+1); !ok {
				return out, 0, false
			}
			valueType = rawbson.Document
			if char == '[' {
				valueType = rawbson.Array
			}
		}
		if valueType == rawbson.Missing {
			var err error
			p.output = out[:valueOffset]
			p.offset = offset
			p.depth = depth
			if valueType, err = p.parseValue(); err != nil {
				return out, 0, false
			}
			out = p.output
			nextOffset = p.offset
		}
		out[typeOffset] = byte(valueType)
		if nextOffset >= len(input) || len(out) > p.maxOutputLength {
			break
		} else if input[nextOffset] != ',' {
			return rawbson.EndDocument(out, start), nextOffset + 1, input[nextOffset] == closeToken
		}
		offset = nextOffset + 1
	}
	return out, 0, false
}

// parseShortNumber parses a number with at most 15 digits and no exponent. valueType is Missing for any other input.
func parseShortNumber(out, input []byte, offset int) (_ []byte, valueType rawbson.Type, nextOffset int) {
	sign := int64(1)
	if input[offset] == '-' {
		sign = -1
		offset++
	}
	mantissa := int64(0)
	pointOffset := -1
	for nextOffset = offset; nextOffset < len(input); nextOffset++ {
		if char := input[nextOffset]; char-'0' <= 9 {
			mantissa = 10*mantissa + int64(char-'0')
		} else if char == '.' && pointOffset < 0 {
			pointOffset = nextOffset
		} else {
			break
		}
	}
	switch {
	case nextOffset == offset || nextOffset-offset > 15 || nextOffset == len(input) || input[nextOffset]|0x20 == 'e',
		pointOffset == offset || pointOffset == nextOffset-1,
		input[offset] == '0' && nextOffset > offset+1 && pointOffset != offset+1,
		mantissa == 0 && sign < 0:
		return out, rawbson.Missing, 0
	case pointOffset >= 0:
		// Both operands are exact, so the quotient is the nearest double.
		quotient := float64(sign*mantissa) / math.Pow10(nextOffset-pointOffset-1)
		return rawbson.AppendDouble(out, quotient), rawbson.Double, nextOffset
	case sign*mantissa == int64(int32(sign*mantissa)):
		return rawbson.AppendInt32(out, int32(sign*mantissa)), rawbson.Int32, nextOffset
	}
	return rawbson.AppendInt64(out, sign*mantissa), rawbson.Int64, nextOffset
}

// numberWrappers lists the wrappers of canonical Extended JSON whose content is a number in a string.
var numberWrappers = [...]struct {
	prefix, suffix string
	valueType      rawbson.Type
}{
	{`{"$numberInt":"`, `"}`, rawbson.Int32},
	{`{"$numberDouble":"`, `"}`, rawbson.Double},
	{`{"$numberLong":"`, `"}`, rawbson.Int64},
	{`{"$date":{"$numberLong":"`, `"}}`, rawbson.Date},
}

// parseNumberWrapper parses one of numberWrappers, if parseShortNumber accepts its content. For any other input it
// appends nothing, and valueType is Missing.
func parseNumberWrapper(out, input []byte, offset int) (_ []byte, valueType rawbson.Type, nextOffset int) {
	for index := range numberWrappers {
		wrapper := &numberWrappers[index]
		start := offset + len(wrapper.prefix)
		if start >= len(input) || string(input[offset:start]) != wrapper.prefix {
			continue
		}
		outWithValue, literalType, end := parseShortNumber(out, input, start)
		nextOffset = end + len(wrapper.suffix)
		isClosed := nextOffset <= len(input) && string(input[end:nextOffset]) == wrapper.suffix
		if literalType == rawbson.Missing || !isClosed {
			break
		}
		if literalType == wrapper.valueType {
			return outWithValue, literalType, nextOffset
		}
		isWideInteger := wrapper.valueType == rawbson.Int64 || wrapper.valueType == rawbson.Date
		if isWideInteger && literalType != rawbson.Double {
			integer := rawbson.Value{Type: literalType, Data: outWithValue[len(out):]}.Int()
			return rawbson.AppendInt64(out, integer), wrapper.valueType, nextOffset
		}
	}
	return out, rawbson.Missing, 0
}

// parseCommonWrapper parses an $oid or an ISO 8601 $date wrapper. valueType is Missing for any other input.
func parseCommonWrapper(out, input []byte, offset int) (_ []byte, valueType rawbson.Type, nextOffset int) {
	const (
		oidPrefix  = `{"$oid":"`
		datePrefix = `{"$date":"`
		closeToken = `"}`
	)
	remaining := input[offset:]
	if len(remaining) < len(datePrefix+"2006-01-02T15:04:05Z"+closeToken) {
		return out, rawbson.Missing, 0
	}
	literalStart := len(datePrefix)
	if string(remaining[:len(oidPrefix)]) == oidPrefix {
		literalStart = len(oidPrefix)
	} else if string(remaining[:len(datePrefix)]) != datePrefix {
		return out, rawbson.Missing, 0
	}
	end := literalStart + countUnescapedPrefix(remaining[literalStart:])
	if end+len(closeToken) > len(remaining) || string(remaining[end:end+len(closeToken)]) != closeToken {
		return out, rawbson.Missing, 0
	}
	literal := remaining[literalStart:end]
	if literalStart == len(datePrefix) {
		var timestamp time.Time
		if timestamp.UnmarshalText(literal) == nil && timestamp.Nanosecond()%int(time.Millisecond) == 0 {
			out = rawbson.AppendInt64(out, timestamp.UnixMilli())
			valueType = rawbson.Date
		}
	} else if outWithID, err := hex.AppendDecode(out, literal); err == nil && len(literal) == 24 {
		out = outWithID
		valueType = rawbson.ObjectID
	}
	return out, valueType, offset + end + len(closeToken)
}
