package flatten

import (
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// A field's name is the keys of its path, joined by the separator. A key is escaped only where it would be ambiguous,
// so different paths get different names. In a name, "%" before a letter or digit always starts one of these sequences:
//
//	%2E      a byte of the key, in hex
//	%empty   the empty key
//	%dup2    the second occurrence of a key in one object
//	%case2   added by the table to a name that differs from another by case alone
//	%text    added to the name of a field that is typed from strings, for those strings
//	%keys    added to the prefix of a Group
const systemPrefix = "_kyma_"

// escapeSegment escapes one key. hasChildren is true if a separator will follow the segment.
func escapeSegment(key, separator string, hasChildren bool, occurrence int) string {
	var escaped strings.Builder
	if key == "" {
		escaped.WriteString("%empty")
	}
	// ParsePath ends a segment at the first separator after the segment's first byte.
	keyWithSeparator := key
	if hasChildren {
		keyWithSeparator += separator
	}
	for i := 0; i < len(key); {
		character, size := utf8.DecodeRuneInString(key[i:])
		if (character == utf8.RuneError && size == 1) || unicode.IsControl(character) ||
			(character == '%' && i+1 < len(key) && isAlphanumeric(key[i+1])) ||
			(i > 0 && strings.HasPrefix(keyWithSeparator[i:], separator)) {
			escaped.WriteString(encodePercent(key[i : i+size]))
		} else {
			escaped.WriteString(key[i : i+size])
		}
		i += size
	}
	if occurrence > 1 {
		escaped.WriteString("%dup" + strconv.Itoa(occurrence))
	}
	return escaped.String()
}

// MemberSeparator precedes a member in the path of a nested column, both in a pin and in Iceberg.
const MemberSeparator = "."

// GetMemberName returns the field name of a struct's member. occurrence is 1, unless key is a duplicate.
func GetMemberName(key string, occurrence int) string {
	return escapeReservedName(escapeSegment(key, MemberSeparator, false, occurrence))
}

var duplicateSuffixPattern = regexp.MustCompile(`%dup[0-9]+$`)

// ParseMemberName is the inverse of GetMemberName. It returns the key.
func ParseMemberName(name string) string {
	return ParsePath(duplicateSuffixPattern.ReplaceAllString(name, ""), MemberSeparator)[0]
}

// iterateParentPrefixes yields the prefixes of name that end in separator, shortest first.
func iterateParentPrefixes(name, separator string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 0; end < len(name); {
			i := strings.Index(name[end+1:], separator)
			end += 1 + i + len(separator)
			if i < 0 || !yield(name[:end]) {
				return
			}
		}
	}
}

var escapePattern = regexp.MustCompile(`%empty|%[0-9A-F]{2}`)

// ParsePath returns the unescaped keys of the path that name denotes.
func ParsePath(name, separator string) (keys []string) {
	start := 0
	for parent := range iterateParentPrefixes(name, separator) {
		keys = append(keys, parent[start:len(parent)-len(separator)])
		start = len(parent)
	}
	keys = append(keys, name[start:])
	for i, key := range keys {
		keys[i] = escapePattern.ReplaceAllStringFunc(key, func(escape string) string {
			unescaped, _ := url.PathUnescape(escape) // %empty is not a valid escape, so it gives "".
			return unescaped
		})
	}
	return keys
}

// escapeReservedName escapes the first byte of a name that would be parsed as a system column or as an Extended JSON
// wrapper.
func escapeReservedName(name string) string {
	hasSystemPrefix := strings.HasPrefix(FoldCase(name[:min(len(name), 2*len(systemPrefix))]), systemPrefix)
	if hasSystemPrefix || extjson.IsReservedKey([]byte(name)) {
		return encodePercent(name[:1]) + name[1:]
	}
	return name
}

// IsFieldName reports whether name is a valid field name without further escaping.
func IsFieldName(name string) bool { return isNameSuffix(name) && escapeReservedName(name) == name }

// isNameSuffix reports whether a field's name can end in suffix.
func isNameSuffix(suffix string) bool {
	return suffix != "" && utf8.ValidString(suffix) && !strings.ContainsFunc(suffix, unicode.IsControl) &&
		!strings.Contains(suffix, caseSuffix)
}

const caseSuffix = "%case"

// GetCaseVariant returns the column alias number variant for a name that has a case collision.
// The alias is never a valid field name.
func GetCaseVariant(name string, variant int) string {
	return name + caseSuffix + strconv.Itoa(variant)
}

// IsCaseVariant reports whether alias is a result of GetCaseVariant for name.
func IsCaseVariant(alias, name string) bool { return strings.HasPrefix(alias, name+caseSuffix) }

// FoldCase returns the same string for all names that a case-insensitive query engine treats as equal.
func FoldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func encodePercent(text string) string {
	var encoded []byte
	for _, character := range []byte(text) {
		encoded = fmt.Appendf(encoded, "%%%02X", character)
	}
	return string(encoded)
}

func isAlphanumeric(character byte) bool { return character-'0' <= 9 || (character|0x20)-'a' < 26 }
