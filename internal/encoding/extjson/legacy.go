package extjson

import (
	"bytes"
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// ParseLegacy is Parse for the output of MongoDB's Java driver, in any JSON mode. In that output, a number with a
// fraction or an exponent is always a double, and the legacy strict mode encodes a regular expression as
// {"$regex": …, "$options": …}.
func ParseLegacy(dst, input []byte) ([]byte, error) {
	legacyParser := jsonParser{
		input: input, output: dst, maxOutputLength: len(dst) + rawbson.MaxDocumentBytes, assumesDoubles: true,
	}
	if err := legacyParser.parseDocument(); err != nil {
		return dst, fmt.Errorf("invalid JSON at byte %d: %w", legacyParser.offset, err)
	}
	if doc := legacyParser.output[len(dst):]; bytes.Contains(doc, []byte("$regex\x00")) {
		return appendWithRegexes(dst, bytes.Clone(doc)), nil
	}
	return legacyParser.output, nil
}

func appendWithRegexes(dst, doc []byte) []byte {
	dst, start := rawbson.BeginDocument(dst)
	for elements := rawbson.NewIterator(doc); elements.Next(); {
		value := elements.Value()
		if pattern, options, ok := parseLegacyRegex(value); ok {
			dst = append(append(rawbson.AppendKey(dst, rawbson.Regex, elements.Key()), pattern...), 0)
			dst = append(append(dst, options...), 0)
			continue
		}
		dst = rawbson.AppendKey(dst, value.Type, elements.Key())
		if value.Type == rawbson.Document || value.Type == rawbson.Array {
			dst = appendWithRegexes(dst, value.Data)
		} else {
			dst = append(dst, value.Data...)
		}
	}
	return rawbson.EndDocument(dst, start)
}

func parseLegacyRegex(value rawbson.Value) (pattern, options []byte, ok bool) {
	decoder := wrapperDecoder{isValid: true}
	patternValue, optionsValue := decoder.readFields(value, "$regex", "$options")
	pattern, options = decoder.readString(patternValue), decoder.readString(optionsValue)
	return pattern, options, decoder.isValid && bytes.IndexByte(pattern, 0) < 0 && bytes.IndexByte(options, 0) < 0
}
