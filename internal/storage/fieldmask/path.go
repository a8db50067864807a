package fieldmask

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Path is the keys that lead to a field of a document. As in a MongoDB projection, it applies to each element of an
// array.
type Path []string

// ParsePath parses a dotted path. A key can be percent-encoded as in a column name, and can be followed by [].
func ParsePath(dottedPath string) (Path, error) {
	name := strings.ReplaceAll(strings.TrimSuffix(dottedPath, "[]"), "[].", ".")
	if slices.Contains(strings.Split(name, "."), "") {
		return nil, fmt.Errorf("%q is not a dotted path such as customer.email", dottedPath)
	}
	path := flatten.ParsePath(name, ".")
	if path[0] == schema.KeyName {
		return nil, fmt.Errorf("%s cannot be erased, because it identifies the rows", dottedPath)
	}
	return path, nil
}

func (p Path) String() string {
	names := make([]string, len(p))
	for i, key := range p {
		names[i] = flatten.GetMemberName(key, 1)
	}
	return strings.Join(names, ".")
}

// pathSet is the paths to remove, relative to one value.
type pathSet []Path

// descend returns the paths to remove from the value at keys. isRemoved is true if that entire value is removed.
func (s pathSet) descend(keys ...string) (nestedPaths pathSet, isRemoved bool) {
	for _, path := range s {
		length := min(len(path), len(keys))
		switch {
		case !slices.Equal(path[:length], keys[:length]):
		case length == len(path):
			return nil, true
		default:
			nestedPaths = append(nestedPaths, path[length:])
		}
	}
	return nestedPaths, false
}

// variantPattern matches the parts of a field name that distinguish the fields of one path.
var variantPattern = regexp.MustCompile(`%(dup[0-9]+|case[0-9]+|text)`)

// parseName returns the keys of a field's name, or of its key in _kyma_dynamic.
func parseName(name, separator string) []string {
	if !strings.Contains(name, "%") && !strings.Contains(name, separator) {
		return []string{name}
	}
	return flatten.ParsePath(variantPattern.ReplaceAllString(name, ""), separator)
}

// listFieldKeys returns the keys of field, relative to its document or struct.
func listFieldKeys(field *schema.Field, settings *flatten.Settings) []string {
	if field.IsMember() {
		return parseName(field.Name, flatten.MemberSeparator)
	}
	return listRowKeys(field.Name, settings)
}

// listRowKeys returns the keys of a field of a row. The document of a packed row has none.
func listRowKeys(name string, settings *flatten.Settings) []string {
	if settings.Mode == flatten.Packed && name == flatten.PackedDocument {
		return nil
	}
	return parseName(name, settings.Separator)
}

// MayHavePath is false if tableSchema shows that the table has never had a value at path.
func MayHavePath(tableSchema *schema.Schema, path Path) bool {
	return tableSchema.HasOverflow || mayHavePaths(tableSchema.Fields, tableSchema.GetSettings(), pathSet{path})
}

func mayHavePaths(fields []*schema.Field, settings *flatten.Settings, paths pathSet) bool {
	return slices.ContainsFunc(fields, func(field *schema.Field) bool {
		nestedPaths, isRemoved := paths.descend(listFieldKeys(field, settings)...)
		if isRemoved || nestedPaths == nil {
			return isRemoved
		}
		mayHaveMember := func(column *schema.StoredColumn) bool {
			return column.Kind == flatten.Dynamic || column.HasDynamicMember ||
				mayHavePaths(column.Members, settings, nestedPaths)
		}
		return field.Type == flatten.Dynamic || field.DynamicKinds != 0 ||
			slices.ContainsFunc(field.Stored, mayHaveMember)
	})
}

// IndexPaths maps the dotted path of each field and struct member, and the name of each of their columns, to that path.
func IndexPaths(tableSchema *schema.Schema) map[string]string {
	pathsByName := map[string]string{}
	var addFields func(fields []*schema.Field, parent Path, columnPrefix string)
	addFields = func(fields []*schema.Field, parent Path, columnPrefix string) {
		for _, field := range fields {
			path := slices.Concat(parent, listFieldKeys(field, tableSchema.GetSettings()))
			if len(path) == 0 {
				continue
			}
			for _, name := range listColumnNames(field) {
				pathsByName[columnPrefix+name] = path.String()
			}
			pathsByName[path.String()] = path.String()
			for _, column := range field.Stored {
				addFields(column.Members, path, columnPrefix+field.Column()+".")
			}
		}
	}
	addFields(tableSchema.Fields, nil, "")
	return pathsByName
}
