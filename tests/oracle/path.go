package oracle

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

const siblingSuffixPattern = `__(?:string|long|double|decimal|bool|timestamp|json)`

var (
	caseSuffix      = regexp.MustCompile(`%case\d+$`)
	siblingSuffix   = regexp.MustCompile(siblingSuffixPattern + `$`)
	duplicateSuffix = regexp.MustCompile(`%dup(\d+)$`)
	escapedByte     = regexp.MustCompile(`%[0-9A-F]{2}`)
	// possibleID matches every key that can be an id, and some others.
	possibleID = regexp.MustCompile(`(?s)[0-9@]|.{12}`)
)

func formatPathStep(key string, occurrence int) string { return fmt.Sprintf("/%q#%d", key, occurrence) }

func isNull(value bsoncore.Value) bool {
	return value.Type == bsoncore.TypeNull || value.Type == bsoncore.TypeUndefined
}

type pathValue struct {
	path  string
	value bsoncore.Value
}

// listChildren returns the non-null members of object, whose path is parent.
func listChildren(object bsoncore.Document, parent string) (children []pathValue) {
	elements, _ := object.Elements()
	occurrences := map[string]int{}
	for _, element := range elements {
		occurrences[element.Key()]++
		if !isNull(element.Value()) {
			path := parent + formatPathStep(element.Key(), occurrences[element.Key()])
			children = append(children, pathValue{path, element.Value()})
		}
	}
	return children
}

// collectLeaves adds the non-null values of doc, other than _id itself, to leaves. An object that may be keyed by ids
// is one value if columnPaths, the paths that the row has, include it.
func (l Layout) collectLeaves(
	doc bsoncore.Document, parent string, depth int, columnPaths map[string]bool, leaves map[string]bsoncore.Value,
) {
	for _, child := range listChildren(doc, parent) {
		object, isObject := child.value.DocumentOK()
		isFlattened := isObject && len(object) > 5 && depth != l.Depth
		switch {
		case child.path == formatPathStep("_id", 1):
			hasColumn := func(member pathValue) bool { return columnPaths[member.path] }
			if isFlattened && !l.SkipsIDMembers &&
				(!mayBeIDMap(object) || slices.ContainsFunc(listChildren(object, child.path), hasColumn)) {
				l.collectLeaves(object, child.path, depth+1, columnPaths, leaves)
			}
		case isFlattened && (!columnPaths[child.path] || !mayBeIDMap(object)):
			l.collectLeaves(object, child.path, depth+1, columnPaths, leaves)
		default:
			leaves[child.path] = child.value
		}
	}
}

func mayBeIDMap(object bsoncore.Document) bool {
	elements, _ := object.Elements()
	isName := func(element bsoncore.Element) bool { return !possibleID.MatchString(element.Key()) }
	return !slices.ContainsFunc(elements, isName)
}

// listColumnPaths returns the document paths that a column can denote. In a view, a name with a sibling's suffix is
// either a field's own name or that of a sibling column.
func (l Layout) listColumnPaths(column string) []string {
	paths := []string{l.parseColumnPath(column)}
	if l.isView && strings.Contains(column, "__") {
		name := caseSuffix.ReplaceAllString(column, "")
		paths = append(paths, l.parseColumnPath(siblingSuffix.ReplaceAllString(name, "")))
	}
	return slices.Compact(paths)
}

// parseColumnPath returns the document path that the name column denotes.
func (l Layout) parseColumnPath(column string) (path string) {
	for remaining := caseSuffix.ReplaceAllString(column, ""); remaining != ""; {
		segment, afterSeparator, _ := strings.Cut(remaining[1:], l.Separator)
		path += formatPathStep(parseSegment(remaining[:1] + segment))
		remaining = afterSeparator
	}
	return path
}

// parseSegment returns the key that one segment of a name denotes, and its occurrence in its object.
func parseSegment(segment string) (key string, occurrence int) {
	occurrence = 1
	if match := duplicateSuffix.FindStringSubmatch(segment); match != nil {
		occurrence, _ = strconv.Atoi(match[1])
		segment = strings.TrimSuffix(segment, match[0])
	}
	if segment == "%empty" {
		return "", occurrence
	}
	return escapedByte.ReplaceAllStringFunc(segment, unescapeKey), occurrence
}

func unescapeKey(escaped string) string {
	unescaped, _ := url.PathUnescape(escaped)
	return unescaped
}
