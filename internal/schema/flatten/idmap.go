package flatten

import (
	"bytes"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

const (
	// minTokenBytes is the length from which a key with scattered digits, such as a hash or a ULID, is an id.
	minTokenBytes = 12
	// minSerialDigits exceeds the digit count in names such as revenue2024 and iso8601.
	minSerialDigits = 5
)

// IsIDMap reports whether object, an encoded document, stays one JSON value because all its keys are ids. The decision
// depends only on the value, so that it is the same in both message formats, in live() and in verify.
func (s *Settings) IsIDMap(object []byte) bool {
	return !startsWithWord(object) && s.IDMaps == IDMapsJSON && hasOnlyIDKeys(object)
}

// startsWithWord is a fast path for most objects: it is true if the first key is too short for a token, and has
// no digit and no @, which precede the letters in ASCII.
func startsWithWord(object []byte) bool {
	const keyOffset = 5
	for _, character := range object[min(keyOffset, len(object)):min(keyOffset+minTokenBytes, len(object))] {
		if character < 'A' {
			return character == 0
		}
	}
	return false
}

func hasOnlyIDKeys(object []byte) bool {
	members := rawbson.NewIterator(object)
	hasKeys := false
	for members.Next() {
		if !isID(members.Key()) {
			return false
		}
		hasKeys = true
	}
	return hasKeys
}

// isID reports whether key is a number, a date, an email address, a name with a serial number, or a random token.
func isID(key []byte) bool {
	digitCount := 0
	letterCount := 0
	hexLetterCount := 0
	digitRunCount := 0
	digitRunLength := 0
	for _, character := range key {
		if character-'0' <= 9 {
			digitCount++
			digitRunLength++
			switch digitRunLength {
			case 1:
				digitRunCount++
			case minSerialDigits:
				return true
			}
			continue
		}
		digitRunLength = 0
		switch {
		case (character|0x20)-'a' < 6:
			hexLetterCount++
		case (character|0x20)-'a' < 26 || character >= 0x80:
			letterCount++
		case character == '@' && letterCount+hexLetterCount+digitCount > 0 && bytes.IndexByte(key, '.') >= 0:
			return true
		}
	}
	isNumeric := digitCount > 0 && letterCount+hexLetterCount == 0
	isToken := len(key) >= minTokenBytes && (digitRunCount >= 3 || (letterCount == 0 && hexLetterCount > 0))
	return isNumeric || isToken
}
