package fieldmask

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"net/url"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const (
	// groupSuffix ends the key of a flatten.Group.
	groupSuffix = "%keys"
	// escapedKeyPrefix starts a percent-encoded key of Extended JSON.
	escapedKeyPrefix = "$key:"
)

// errInvalidJSON replaces the errors of the decoder, which contain keys and values.
var errInvalidJSON = errors.New("a JSON column has a value that is not valid JSON")

var decoderOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// jsonEditor removes members from JSON text. It copies every other value byte for byte.
type jsonEditor struct {
	// hasEscapedMembers is true if a key can also be the escaped name of a struct's member. The JSON of a list in a
	// current-state table has those for the members that exceed max_columns.
	hasEscapedMembers bool

	input     bytes.Buffer
	decoder   jsontext.Decoder
	output    []byte
	isChanged bool
	err       error
}

// editJSON returns json without the values that valueRule removes, or nil for a _kyma_dynamic that becomes empty. It
// appends the result to e.output, and sets e.isChanged if it removes a value.
func (e *jsonEditor) editJSON(json []byte, valueRule *rule) []byte {
	e.input = *bytes.NewBuffer(json) // The decoder reads a bytes.Buffer without a copy.
	e.decoder.Reset(&e.input, decoderOptions...)
	start := len(e.output)
	if valueRule.parseKey == nil {
		e.copyValue(valueRule.paths)
	} else if e.copyDynamicObject(valueRule, "") == 0 {
		return nil
	}
	return e.output[start:]
}

func (e *jsonEditor) readValue() jsontext.Value {
	value, err := e.decoder.ReadValue()
	if err != nil {
		e.err = errInvalidJSON
	}
	return value
}

func (e *jsonEditor) copyDelimiter(delimiter byte) {
	if token, err := e.decoder.ReadToken(); err != nil || token.Kind() != jsontext.Kind(delimiter) {
		e.err = errInvalidJSON
	}
	e.output = append(e.output, delimiter)
}

// copyChildren copies an object or an array, and returns the number of its children for which copyChild returns true.
// It discards the output of the others.
func (e *jsonEditor) copyChildren(openDelimiter, closeDelimiter byte, copyChild func() bool) (retainedCount int) {
	e.copyDelimiter(openDelimiter)
	for e.err == nil && e.decoder.PeekKind() != jsontext.Kind(closeDelimiter) {
		start := len(e.output)
		if retainedCount > 0 {
			e.output = append(e.output, ',')
		}
		if copyChild() {
			retainedCount++
		} else {
			e.output = e.output[:start]
		}
	}
	e.copyDelimiter(closeDelimiter)
	return retainedCount
}

// copyKey copies the key of a member, and returns it unescaped. isWrapper is true for a keyword such as $oid.
func (e *jsonEditor) copyKey() (key string, isWrapper bool) {
	quotedKey := e.readValue()
	e.output = append(append(e.output, quotedKey...), ':')
	var buffer [64]byte
	unquotedKey, _ := jsontext.AppendUnquote(buffer[:0], quotedKey) // The decoder has validated the string.
	key = string(unquotedKey)
	if escapedKey, isEscaped := strings.CutPrefix(key, escapedKeyPrefix); isEscaped {
		key, _ = url.PathUnescape(escapedKey)
		return key, false
	}
	return key, extjson.IsReservedKey(unquotedKey)
}

// copyMemberValue copies the value of the member at keys, and reports whether the member is retained.
func (e *jsonEditor) copyMemberValue(paths pathSet, keys ...string) bool {
	nestedPaths, isRemoved := paths.descend(keys...)
	if isRemoved {
		e.readValue()
		e.isChanged = true
		return false
	}
	e.copyValue(nestedPaths)
	return true
}

// copyValue copies the next value without paths.
func (e *jsonEditor) copyValue(paths pathSet) {
	switch kind := e.decoder.PeekKind(); {
	case paths != nil && kind == '[':
		e.copyChildren('[', ']', func() bool {
			e.copyValue(paths)
			return true
		})
	case paths != nil && kind == '{':
		e.copyChildren('{', '}', func() bool {
			key, isWrapper := e.copyKey()
			if isWrapper {
				return e.copyMemberValue(nil)
			}
			if e.hasEscapedMembers && strings.Contains(key, "%") {
				if nestedPaths, isRemoved := paths.descend(key); nestedPaths == nil && !isRemoved {
					key = parseName(key, flatten.MemberSeparator)[0]
				}
			}
			return e.copyMemberValue(paths, key)
		})
	default:
		e.output = append(e.output, e.readValue()...)
	}
}

// copyDynamicObject copies a _kyma_dynamic, or its group that has prefix, and returns the number of retained members.
func (e *jsonEditor) copyDynamicObject(objectRule *rule, prefix string) (memberCount int) {
	return e.copyChildren('{', '}', func() bool {
		key, _ := e.copyKey()
		if segment, isGroup := strings.CutSuffix(key, groupSuffix); isGroup && e.decoder.PeekKind() == '{' {
			return e.copyDynamicObject(objectRule, prefix+segment) > 0
		}
		return e.copyMemberValue(objectRule.paths, objectRule.parseKey(prefix+key)...)
	})
}
