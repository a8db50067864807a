package extjson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf8"
)

const escapedKeyPrefix = "$key:"

// isUnescapedByte is true for the ASCII bytes that need no escape sequence in a JSON string.
var isUnescapedByte = func() (table [256]bool) {
	for char := ' '; char < utf8.RuneSelf; char++ {
		table[char] = char != '"' && char != '\\'
	}
	return table
}()

// countUnescapedPrefix returns the number of leading bytes of value that are ASCII and need no escape sequence.
func countUnescapedPrefix(value []byte) (prefixLength int) {
	for prefixLength < len(value) && isUnescapedByte[value[prefixLength]] {
		prefixLength++
	}
	return prefixLength
}

// AppendString appends value as a JSON string or, if it is not valid UTF-8, as a $stringBytes wrapper.
func AppendString(dst, value []byte) []byte {
	prefixLength := countUnescapedPrefix(value)
	if prefixLength == len(value) {
		return append(append(append(dst, '"'), value...), '"')
	}
	if !utf8.Valid(value[prefixLength:]) {
		return append(base64.StdEncoding.AppendEncode(append(dst, `{"$stringBytes":"`...), value), `"}`...)
	}
	dst = append(append(dst, '"'), value[:prefixLength]...)
	// The loop writes 8 bytes for each input byte and advances by the length of its escape sequence. This avoids a
	// branch per byte, which would often be mispredicted.
	var escapedChunk [escapeChunkBytes*len(`\u0000`) + 8]byte
	for chunk := range slices.Chunk(value[prefixLength:], escapeChunkBytes) {
		end := 0
		for _, char := range chunk {
			binary.LittleEndian.PutUint64(escapedChunk[end:], escapeSequences[char])
			end += int(escapeSequences[char] >> 56)
		}
		dst = append(dst, escapedChunk[:end]...)
	}
	return append(dst, '"')
}

const escapeChunkBytes = 64

// escapeSequences holds the JSON string encoding of each byte, with its length in the most significant byte.
var escapeSequences = func() (table [256]uint64) {
	shortEscapes := map[int]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
	for char := range table {
		sequence, ok := shortEscapes[char]
		if !ok && char < ' ' {
			sequence = fmt.Sprintf(`\u%04x`, char)
		} else if !ok {
			sequence = string([]byte{byte(char)})
		}
		word := [8]byte{7: byte(len(sequence))}
		copy(word[:], sequence)
		table[char] = binary.LittleEndian.Uint64(word[:])
	}
	return table
}()

// AppendKey appends an object's key and the colon after it.
func AppendKey(dst, key []byte) []byte {
	isReserved := IsReservedKey(key)
	if !isReserved && countUnescapedPrefix(key) == len(key) {
		return append(append(append(dst, '"'), key...), '"', ':')
	}
	if isReserved || !utf8.Valid(key) {
		key = escapeKey(key)
	}
	return append(AppendString(dst, key), ':')
}

// IsReservedKey reports whether key is a type wrapper keyword or starts with escapedKeyPrefix.
func IsReservedKey(key []byte) bool {
	return len(key) > 1 && key[0] == '$' && (isWrapperKey(key) || bytes.HasPrefix(key, []byte(escapedKeyPrefix)))
}

func escapeKey(key []byte) []byte {
	out := []byte(escapedKeyPrefix)
	for _, char := range key {
		if char == '%' || char >= utf8.RuneSelf {
			out = fmt.Appendf(out, "%%%02X", char)
		} else {
			out = append(out, char)
		}
	}
	return out
}
