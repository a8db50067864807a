package erase

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/schema"
)

var (
	objectIDPattern = regexp.MustCompile(`^(?:ObjectI[dD]\()?([0-9a-fA-F]{24})\)?,?$`)
	uuidPattern     = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
)

// idList is the distinct ids of an erasure.
type idList struct {
	// options has the key fields of the collection, if any.
	options selection.CollectionOptions
	keys    []change.Key
	// values has the _id of each of keys.
	values       []rawbson.Value
	indexesByKey map[[2]string]int
}

func newIDList(options selection.CollectionOptions) *idList {
	return &idList{options: options, indexesByKey: map[[2]string]int{}}
}

// addArgument adds the value of one --id.
func (l *idList) addArgument(argument string) error {
	if strings.TrimSpace(argument) == "" {
		return errors.New(`--id is empty: set an _id, such as --id 42 or --id '"alice"'`)
	}
	if _, err := l.addValues([]byte(argument), shellescape.Quote); err != nil {
		return fmt.Errorf("--id %s: %w", argument, err)
	}
	return nil
}

// addFile adds the ids in the content of a file, which is UTF-8, or UTF-16 with a byte order mark.
func (l *idList) addFile(name string, content []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("--ids-from %s: the file is not UTF-8, or UTF-16 with a byte order mark", name)
	}
	errorOffset, err := l.addValues(text, func(literal string) string { return literal })
	if err != nil {
		return fmt.Errorf("--ids-from %s: line %d: %w", name, 1+bytes.Count(text[:errorOffset], []byte("\n")), err)
	}
	return nil
}

// addValues adds the values of text, which must have one. quoteLiteral formats a literal that an error suggests.
func (l *idList) addValues(text []byte, quoteLiteral func(string) string) (errorOffset int, _ error) {
	var buffer []byte
	valueCount := 0
	for start := len(text) - len(bytes.TrimLeft(text, " \t\r\n")); ; {
		value, end, err := extjson.ParseNextShellValue(buffer, text, start)
		switch line := getLine(text, start); {
		case errors.Is(err, io.EOF) && valueCount == 0:
			return 0, errors.New("expected at least one id")
		case errors.Is(err, io.EOF):
			return 0, nil
		case objectIDPattern.Match(line): // Hex digits can also be a valid number.
			return start, explainInvalidID(string(line), err, quoteLiteral)
		case err != nil:
			return end, explainInvalidID(string(line), err, quoteLiteral)
		}
		addedCount, err := l.addValue(value)
		if err != nil {
			return start, err
		}
		valueCount += addedCount
		buffer = value.Data
		start = end
	}
}

// getLine returns the line of text that contains offset, without surrounding whitespace.
func getLine(text []byte, offset int) []byte {
	line := text[bytes.LastIndexAny(text[:offset], "\r\n")+1:]
	if length := bytes.IndexAny(line, "\r\n"); length >= 0 {
		line = line[:length]
	}
	return bytes.TrimSpace(line)
}

// explainInvalidID returns the error for a line that is not a value. It suggests a literal if the line lacks quotes.
func explainInvalidID(line string, syntaxErr error, quoteLiteral func(string) string) error {
	formatString := func(text string) string { return string(extjson.AppendString(nil, []byte(text))) }
	switch match := objectIDPattern.FindStringSubmatch(line); {
	case match != nil:
		return fmt.Errorf("the id has no type: write %s for an ObjectId, or %s for a string",
			quoteLiteral("ObjectId("+formatString(match[1])+")"), quoteLiteral(formatString(match[1])))
	case uuidPattern.MatchString(line):
		return fmt.Errorf("the id has no type: write %s for a UUID, or %s for a string",
			quoteLiteral("UUID("+formatString(line)+")"), quoteLiteral(formatString(line)))
	case line == schema.KeyName:
		return errors.New("expected an id, found a CSV header: export the ids as JSON, as mongoexport does by default")
	case line != "" && !strings.ContainsAny(line, `"'{}[](),`):
		return fmt.Errorf("the id is not JSON: write %s for a string", quoteLiteral(formatString(line)))
	}
	return fmt.Errorf("the id is not Extended JSON or shell syntax: %w", syntaxErr)
}

// addValue adds an _id, the _id of a document, or each element of an array. It returns their number.
func (l *idList) addValue(value rawbson.Value) (idCount int, _ error) {
	if value.Type != rawbson.Array {
		return 1, l.addID(l.extractID(value))
	}
	for elements := rawbson.NewIterator(value.Data); elements.Next(); idCount++ {
		if err := l.addID(l.extractID(elements.Value())); err != nil {
			return 0, err
		}
	}
	return idCount, nil
}

// extractID returns the key of a row for an object that has exactly the key fields and _id, and the _id of an object
// that starts with _id. Any other value is itself an _id.
func (l *idList) extractID(value rawbson.Value) rawbson.Value {
	keys := listMemberKeys(value)
	rowKeys := slices.Sorted(slices.Values(append([]string{schema.KeyName}, l.options.KeyFields...)))
	switch {
	case slices.Equal(slices.Sorted(slices.Values(keys)), rowKeys):
		return l.options.BuildRowID(value.Data)
	case len(keys) > 0 && keys[0] == schema.KeyName:
		return rawbson.Lookup(value.Data, schema.KeyName)
	}
	return value
}

func listMemberKeys(value rawbson.Value) (keys []string) {
	if value.Type != rawbson.Document {
		return nil
	}
	for members := rawbson.NewIterator(value.Data); members.Next(); {
		keys = append(keys, string(members.Key()))
	}
	return keys
}

func (l *idList) addID(id rawbson.Value) error {
	keys := listMemberKeys(id)
	isOperator := len(keys) > 0 && strings.HasPrefix(keys[0], "$") && keys[0] != "$ref"
	if isOperator || id.Type == rawbson.Regex || id.Type == rawbson.Array {
		return errors.New("expected an _id, found a query or an array: list each id")
	}
	key, _, err := change.AppendKey(nil, id)
	if _, isListed := l.findKey(key); err != nil || isListed {
		return err
	}
	l.indexesByKey[[2]string{key.Type, string(key.Text)}] = len(l.keys)
	l.keys = append(l.keys, key)
	l.values = append(l.values, rawbson.Value{Type: id.Type, Data: bytes.Clone(id.Data)})
	return nil
}

func (l *idList) findKey(key change.Key) (index int, isListed bool) {
	index, isListed = l.indexesByKey[[2]string{key.Type, string(key.Text)}]
	return index, isListed
}

// formatID returns id in the syntax of --id.
func formatID(id rawbson.Value) string {
	idJSON, _ := extjson.Relaxed.AppendValue(nil, id) // id was parsed, so it is valid.
	return string(idJSON)
}
