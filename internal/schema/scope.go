package schema

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// MaxColumnNameBytes is the limit of AWS Glue.
const MaxColumnNameBytes = 255

// scope indexes the fields of a table or the members of a struct, and allocates their column names. An allocated name
// is stored in the schema, so it never passes to another column.
type scope struct {
	schema *Schema
	// structColumn is nil, and pathPrefix is empty, in the scope of a table.
	structColumn *StoredColumn
	pathPrefix   string
	fieldsByName map[string]*Field
	// foldedNames is the set of case-folded column names in use, and conflictingLists has their listConflictingLists.
	foldedNames, conflictingLists map[string]bool
}

func newScope(schema *Schema, pathPrefix string) scope {
	return scope{
		schema: schema, pathPrefix: pathPrefix, fieldsByName: map[string]*Field{},
		foldedNames: map[string]bool{}, conflictingLists: map[string]bool{},
	}
}

// indexFields validates and indexes parsed fields and their members.
func (s *scope) indexFields(fields []*Field) error {
	for _, field := range fields {
		if field == nil || (field.Type != flatten.Null && !field.Type.IsColumn()) {
			return errInvalidField
		}
		s.reserveNames(field)
		s.indexField(field)
		for _, column := range field.Stored {
			if column == nil || (!column.Kind.IsColumn() && column.Kind != flatten.Struct) {
				return errInvalidField
			}
			field.initScope(column)
			if err := column.scope.indexFields(column.Members); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scope) reserveNames(field *Field) {
	field.scope = s
	s.reserveName(field.Column())
	for _, name := range field.SuffixedNames {
		s.reserveName(name)
	}
}

func (s *scope) reserveName(name string) {
	s.foldedNames[flatten.FoldCase(name)] = true
	for _, listName := range listConflictingLists(name) {
		s.conflictingLists[listName] = true
	}
}

const elementSegment = ".element"

// listConflictingLists returns the case-folded names of the list columns in which a nested column could have name as
// its path. Iceberg names the elements of a list LIST.element, and Parquet names them LIST.list.element. Both need
// unique paths.
func listConflictingLists(name string) (listNames []string) {
	segments := strings.SplitAfter(flatten.FoldCase(name)+".", elementSegment+".")
	for i := 1; i < len(segments); i++ {
		listName := strings.TrimSuffix(strings.Join(segments[:i], ""), elementSegment+".")
		listNames = append(listNames, listName, strings.TrimSuffix(listName, ".list"))
	}
	return listNames
}

// isElementPath reports whether name could be the path of a nested column, if an existing column is or becomes a list.
func (s *scope) isElementPath(name string) bool {
	isColumn := func(listName string) bool { return s.foldedNames[listName] }
	return s.hasLists() && slices.ContainsFunc(listConflictingLists(name), isColumn)
}

func (s *scope) hasLists() bool { return s.schema.GetSettings().Arrays == flatten.ArraysTyped }

func (s *scope) isNameTaken(name string) bool {
	foldedName := flatten.FoldCase(name)
	return s.foldedNames[foldedName] || (s.hasLists() && s.conflictingLists[foldedName])
}

func (s *scope) indexField(field *Field) {
	s.fieldsByName[field.Name] = field
	s.schema.budget.Add(field.Path())
}

// addField returns a new field that is indexed and counted in the column budget.
func (s *scope) addField(name string) *Field {
	field := s.newField(name)
	s.indexField(field)
	return field
}

func (s *scope) newField(name string) *Field {
	field := &Field{Name: name, scope: s}
	preferredName := name
	if s.isPortable() {
		preferredName = formatPortableName(field.ListKeys())
	} else if s.isElementPath(name) {
		preferredName = strings.ReplaceAll(name, elementSegment, "%2Eelement")
	}
	if columnName := s.allocateName(preferredName, ""); columnName != name {
		field.ColumnAlias = columnName
	}
	return field
}

func (s *scope) isPortable() bool { return s.schema.GetSettings().ColumnNames == flatten.NamesPortable }

// hasCaseCollision reports whether a new field with the given name would get a case variant as its column name.
func (s *scope) hasCaseCollision(name string) bool {
	return !s.isPortable() && s.isNameTaken(name)
}

// allocateName returns an unused column name that consists of base and suffix, and a number if necessary.
func (s *scope) allocateName(base, suffix string) string {
	name := joinWithinLimit(base, suffix)
	for variant := 2; s.isNameTaken(name); variant++ {
		if s.isPortable() {
			name = joinWithinLimit(base, suffix+"_"+strconv.Itoa(variant))
		} else {
			name = joinWithinLimit(base, flatten.GetCaseVariant(suffix, variant))
		}
	}
	s.reserveName(name)
	return name
}

// joinWithinLimit returns base followed by suffix. If that is too long, a checksum replaces the end of base.
func joinWithinLimit(base, suffix string) string {
	if len(base)+len(suffix) <= MaxColumnNameBytes {
		return base + suffix
	}
	suffix = fmt.Sprintf("_%08x%s", crc32.ChecksumIEEE([]byte(base)), suffix)
	return strings.ToValidUTF8(base[:MaxColumnNameBytes-len(suffix)], "") + suffix
}

// trackSuffixedName returns the name of the field's column that has suffix, and allocates it if necessary.
func (f *Field) trackSuffixedName(suffix string) string {
	if f.SuffixedNames == nil {
		f.SuffixedNames = map[string]string{}
	}
	if f.SuffixedNames[suffix] == "" {
		f.SuffixedNames[suffix] = f.scope.allocateName(f.Column(), suffix)
	}
	return f.SuffixedNames[suffix]
}

// reservedPrefixPattern matches the names that start with a digit, or with a prefix that BigQuery or kyma-connect
// reserves.
var reservedPrefixPattern = regexp.MustCompile(`^([0-9]|$|_(kyma_|table_|file_|partition))`)

// formatPortableName joins keys with __, using only lowercase ASCII letters, digits and underscores.
func formatPortableName(keys []string) string {
	var name strings.Builder
	for _, character := range strings.ToLower(strings.Join(keys, "__")) {
		switch {
		case character >= 'a' && character <= 'z', character >= '0' && character <= '9':
			name.WriteRune(character)
		case character < utf8.RuneSelf:
			name.WriteByte('_')
		default:
			fmt.Fprintf(&name, "u%04x", character)
		}
	}
	if reservedPrefixPattern.MatchString(name.String()) {
		return "f_" + name.String()
	}
	return name.String()
}
