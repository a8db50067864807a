package oracle

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Layout is the kyma_flatten settings that a table was written with.
type Layout struct {
	Depth     int
	Separator string
	Packed    bool
	// LegacyUUID is csharp, java or python if binary values of subtype 3 are stored as UUIDs.
	LegacyUUID string
	// SkipsIDMembers is true if the members of an object _id have no columns, as in a table of format 1.
	SkipsIDMembers bool

	// isView is true for rows of the logical schema. They have _id and sibling columns, and their lists and structs
	// are printed as JSON.
	isView bool
}

// DefaultLayout is the layout of kyma_flatten with default settings.
var DefaultLayout = Layout{Depth: 2, Separator: "."}

// CompareView is Compare for the rows of a view. Each value must be in exactly one of the primary and sibling columns
// of its field, and so must _id.
func (l Layout) CompareView(documents []bson.Raw, rows map[string]Row) error {
	l.isView = true
	return l.Compare(documents, rows)
}

// Compare returns the first few differences between documents and rows, which Table.Current returned.
func (l Layout) Compare(documents []bson.Raw, rows map[string]Row) error {
	const maxReportedProblems = 5
	var mismatches []error
	if len(documents) != len(rows) {
		mismatches = append(mismatches, fmt.Errorf("%d documents, but %d rows", len(documents), len(rows)))
	}
	isMatched := map[string]bool{}
	for _, doc := range documents {
		parsedKey, _, err := change.AppendKey(nil, rawbson.Lookup(doc, "_id"))
		key := parsedKey.Type + ":" + string(parsedKey.Text)
		switch {
		case err != nil:
		case rows[key] == nil:
			err = errors.New("no row")
		case isMatched[key]:
			err = errors.New("two documents share it")
		default:
			err = l.compareRow(bsoncore.Document(doc), parsedKey, maps.Clone(rows[key]))
		}
		isMatched[key] = true
		if err != nil && len(mismatches) < maxReportedProblems {
			mismatches = append(mismatches, fmt.Errorf("key %.100q: %w", key, err))
		}
	}
	return errors.Join(mismatches...)
}

// compareRow modifies row.
func (l Layout) compareRow(doc bsoncore.Document, key change.Key, row Row) error {
	delete(row, dynamicColumn)
	if l.Packed {
		if len(row) != 2 || row["_id"] != string(key.Text) ||
			!isSameJSON(bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: doc}, row["document"]) {
			return fmt.Errorf("the document is %.300s, but the row is %.300s", doc, fmt.Sprint(row))
		}
		return nil
	}
	if l.isView {
		if err := l.compareID(doc.Lookup("_id"), key, row); err != nil {
			return err
		}
	}
	columnPaths := map[string]bool{}
	for column := range row {
		for _, path := range l.listColumnPaths(column) {
			columnPaths[path] = true
		}
	}
	expected := map[string]bsoncore.Value{}
	l.collectLeaves(doc, "", 1, columnPaths, expected)
	if err := l.consumeColumns(row, expected); err != nil {
		return err
	}
	return reportMissingValue(expected)
}

var idColumn = regexp.MustCompile(`^_id(` + siblingSuffixPattern + `)?$`)

// compareID removes the column that has _id from row.
func (l Layout) compareID(id bsoncore.Value, key change.Key, row Row) error {
	if isNull(id) {
		return nil
	}
	// A view derives _id from the key, in which equal numbers have one form, and a symbol is a string.
	canonicalID, err := ParseJSON(string(key.Text))
	if err != nil || key.Type == "string" {
		canonicalID = string(key.Text)
	}
	isCanonicalized := slices.Contains([]string{"object", "number", "string"}, key.Type)
	for column, stored := range row {
		if idColumn.MatchString(column) &&
			(l.isSameField(id, stored) || (isCanonicalized && reflect.DeepEqual(canonicalID, stored))) {
			delete(row, column)
			return nil
		}
	}
	return fmt.Errorf("no column has the _id %.200s: the row is %.300s", id, fmt.Sprint(row))
}

var errUnexpectedValue = errors.New("it has a value that the document lacks, or that another column has")

// consumeColumns removes from expected the value that each of columns has.
func (l Layout) consumeColumns(columns Row, expected map[string]bsoncore.Value) error {
	for column, stored := range columns {
		err := errUnexpectedValue
		for _, path := range l.listColumnPaths(column) {
			value, ok := expected[path]
			if !ok {
				continue
			}
			if err = l.compareValue(value, stored); err == nil {
				delete(expected, path)
				break
			}
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", column, err)
		}
	}
	return nil
}

func reportMissingValue(expected map[string]bsoncore.Value) error {
	for path, value := range expected {
		return fmt.Errorf("no column has the value at %s: %.200s", path, value)
	}
	return nil
}

// compareValue compares a field, a member or an element with its stored form.
func (l Layout) compareValue(value bsoncore.Value, stored any) error {
	if l.isSameField(value, stored) || (isNull(value) && stored == nil) {
		return nil
	}
	if array, ok := stored.([]any); ok && l.isView {
		stored = List(array)
	}
	if object, ok := stored.(Object); ok && l.isView && value.Type == bsoncore.TypeEmbeddedDocument {
		return l.comparePrintedObject(value.Document(), object)
	}
	if list, ok := stored.(List); ok && value.Type == bsoncore.TypeArray {
		return l.compareList(value.Array(), list)
	}
	if members, ok := stored.(Row); ok && value.Type == bsoncore.TypeEmbeddedDocument {
		return l.compareStruct(value.Document(), maps.Clone(members))
	}
	return fmt.Errorf("the row has %T %.300s, but the document has %s %.300s",
		stored, fmt.Sprint(stored), value.Type, value)
}

func (l Layout) compareList(array bsoncore.Array, list List) error {
	values, _ := array.Values()
	if len(values) != len(list) {
		return fmt.Errorf("the list has %d elements, but the array has %d", len(list), len(values))
	}
	for i, value := range values {
		if err := l.compareValue(value, list[i]); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

// compareStruct modifies members.
func (l Layout) compareStruct(object bsoncore.Document, members Row) error {
	l.Separator = "."
	expected := indexChildren(object)
	dynamic, _ := members[dynamicColumn].(Object)
	dynamic = slices.Clone(dynamic)
	delete(members, dynamicColumn)
	if err := l.consumeColumns(members, expected); err != nil {
		return err
	}
	for i := range dynamic {
		dynamic[i].Key, _ = parseSegment(dynamic[i].Key)
	}
	return l.compareMembers(object, dynamic, expected)
}

// compareMembers compares members, which have their original keys, with expected, which has values of object by path.
// Duplicate keys must be in the order of object.
func (l Layout) compareMembers(object bsoncore.Document, members Object, expected map[string]bsoncore.Value) error {
	for _, member := range members {
		if member.Value == nil {
			continue
		}
		path := formatPathStep(member.Key, 1)
		for occurrence := 2; expected[path].Type == 0 && occurrence < len(object); occurrence++ {
			path = formatPathStep(member.Key, occurrence)
		}
		value, ok := expected[path]
		if !ok {
			return fmt.Errorf("member %q: %w", member.Key, errUnexpectedValue)
		}
		if err := l.compareValue(value, member.Value); err != nil {
			return fmt.Errorf("member %q: %w", member.Key, err)
		}
		delete(expected, path)
	}
	return reportMissingValue(expected)
}

// comparePrintedObject compares object with a JSON object that a view printed for a stored struct. In a JSON column it
// has the original keys, and in a primary column the names of its members.
func (l Layout) comparePrintedObject(object bsoncore.Document, printed Object) error {
	members := slices.Clone(printed)
	for i := range members {
		members[i].Key = parseJSONKey(members[i].Key)
		// A member from the struct's _kyma_dynamic keeps its escaped name.
		if _, err := object.LookupErr(members[i].Key); err != nil {
			members[i].Key, _ = parseSegment(members[i].Key)
		}
	}
	jsonErr := l.compareMembers(object, members, indexChildren(object))
	if jsonErr == nil || l.compareStruct(object, printed.toRow()) == nil {
		return nil
	}
	return fmt.Errorf("the row has %.300s: %w", fmt.Sprint(printed), jsonErr)
}

func indexChildren(object bsoncore.Document) map[string]bsoncore.Value {
	valuesByPath := map[string]bsoncore.Value{}
	for _, child := range listChildren(object, "") {
		valuesByPath[child.path] = child.value
	}
	return valuesByPath
}
