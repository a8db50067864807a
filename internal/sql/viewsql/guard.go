package viewsql

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// This file has the checks that make a PersistentView fail instead of missing a value that a later commit has written.

func (d *Dialect) raiseTypeChanged(field *schema.Field) string {
	message := fmt.Sprintf("the field %s has changed type: run kyma-connect views again", field.Path())
	return d.raiseError.applyTo(d.quoteLiteral(message))
}

// isPromotable reports whether a later commit may give field a scalar column that the view can read.
func isPromotable(field *schema.Field) bool {
	return !field.IsMember() && !field.HasNamedColumn() && field.Logical.ListDepth == 0
}

// newPromotedSource returns the source for the scalar column that field may get. Its type is unknown.
func (b *selectBuilder) newPromotedSource(field *schema.Field) source {
	column := b.readFutureColumn(field.Column())
	kind := cmp.Or(field.Logical.Kind, flatten.String)
	compatibleTypes := []string{b.typeNames[kind]}
	if kind == flatten.Int || kind == flatten.Long {
		kind = flatten.Long
		compatibleTypes = append(compatibleTypes, "INTEGER")
	}
	formatType := func(typeName string) string { return "typeof(" + castNull(typeName) + ")" }
	isCompatible := "typeof(" + column + ") IN (" + joinFormatted(compatibleTypes, formatType, ", ") + ")"
	value := b.buildCast(buildCase(column, isCompatible), kind)
	if kind == flatten.Dynamic { // Iceberg stores both strings and JSON as strings.
		text := b.buildCast(column, flatten.String)
		value = buildCase(text, "typeof("+column+") = typeof("+text+")", "substr("+text+", 1, 1) IN ('[', '{')")
	}
	value = buildCoalesce(value, buildCase(b.raiseTypeChanged(field), column+" IS NOT NULL"))
	return b.newStoredSource(field, &schema.StoredColumn{Kind: kind}, value)
}

// listUnreadableValues returns expressions for those values of fieldSource that must fail the query if the primary
// column is NULL: they have no sibling column in the view, and a later commit may have changed the type to fit them.
func (b *selectBuilder) listUnreadableValues(fieldSource source, columns []schema.Column) (values []string) {
	primary := columns[0]
	logical := primary.Field.Logical
	if logical.Kind == flatten.Dynamic && logical.Coerces {
		return nil
	}
	isJSON := fieldSource.stored.kind == flatten.Dynamic
	if !logical.IsDecided && isJSON && logical.Kind != flatten.Dynamic && !hasSibling(columns, flatten.Dynamic) {
		var siblingValues []string
		for _, reading := range fieldSource.readings {
			if hasSibling(columns, reading.getSiblingKind()) {
				siblingValues = append(siblingValues, reading.sql)
			}
		}
		return []string{buildCase(fieldSource.stored.sql, listNullConditions(siblingValues...)...)}
	}
	for _, reading := range fieldSource.readings {
		isNumberColumn := logical.Kind.IsNumber() && reading.listDepth == logical.ListDepth
		switch {
		case hasSibling(columns, reading.getSiblingKind()) || b.convertValue(reading, primary).isTotal:
		case !logical.IsDecided, isNumberColumn && reading.kind.IsNumber():
			values = append(values, reading.sql)
		case isNumberColumn && reading.kind == flatten.String && logical.Coerces && !logical.IsPinned:
			values = append(values, b.selectLiteral(reading.sql, numberPattern))
		}
	}
	return values
}

// guardStoredColumns returns an expression that is value, the expression of column, until the table gets a stored
// column or a member that may have values of column. From then on it fails.
//
// A query cannot refer to a member that does not exist, so the check counts names in the text of the table's row type.
func (b *selectBuilder) guardStoredColumns(column schema.Column, value string) string {
	if column.Field == b.schema.Key || (column.IsSibling && column.Kind != flatten.Dynamic) {
		return value
	}
	patterns := listStoredNamePatterns(column.Field, column.Kind == flatten.Dynamic)
	if len(patterns) == 0 || b.schema.GetSettings().Arrays != flatten.ArraysTyped {
		return value
	}
	namePattern := "(?i:" + strings.Join(patterns, "|") + ")"
	nameRegexp := regexp.MustCompile("^" + namePattern + "$")
	nameCount := 0
	for _, name := range b.persistent.storedNames {
		if nameRegexp.MatchString(name) {
			nameCount++
		}
	}
	// The engines write a member as (name TYPE, as , "name" TYPE or as ,name:type.
	memberPattern := `(?:[(<,]|, )["\x60]?(` + namePattern + `)["\x60]?[ :]`
	matches := "regexp_extract_all(_kyma_type, " + b.quoteLiteral(memberPattern) + ", 1)"
	flag := fmt.Sprint("_kyma_stale", len(b.persistent.staleFlags)+1)
	b.persistent.staleFlags = append(b.persistent.staleFlags,
		fmt.Sprintf("%s > %d AS %s", b.listLength.applyTo(matches), nameCount, flag))
	return "CASE WHEN " + flag + " THEN " + b.raiseTypeChanged(column.Field) + " ELSE " + value + " END"
}

// listStoredNamePatterns returns patterns for the names of the stored columns that can hold values of the primary
// column of field or, if isJSON is true, of its JSON column. It includes those of the members.
func listStoredNamePatterns(field *schema.Field, isJSON bool) (patterns []string) {
	logical := field.Logical
	lists := strings.Repeat("_list", int(logical.ListDepth))
	var suffixPattern string
	switch {
	case field.IsMember() && (isJSON || !logical.IsDecided || logical.Kind == flatten.Dynamic || logical.Coerces):
		suffixPattern = `(?:__[a-z]+(?:_list)*)?`
	case isJSON && logical.Coerces && logical.Kind == flatten.Dynamic: // Later lists are stored as JSON.
	case isJSON || !logical.IsDecided:
		suffixPattern = `__[a-z]+(?:_list)+`
	case !field.IsMember() && logical.ListDepth == 0:
	case logical.Kind.IsNumber():
		suffixPattern = `__(?:long|double|decimal)` + lists
	case field.FindStored(flatten.Class{Kind: logical.Kind, ListDepth: logical.ListDepth}) == nil:
		suffixPattern = schema.GetSuffix(logical.Kind) + lists
	}
	if suffixPattern != "" {
		if !field.HasNamedColumn() && !isPromotable(field) {
			suffixPattern = "(?:" + suffixPattern + ")?"
		}
		// A name that is taken gets a number.
		patterns = append(patterns, formatNamePattern(field.Column())+suffixPattern+`(?:(?:%case|_)[0-9]+)?`)
	}
	for _, column := range field.Stored {
		if isPrimary := column == field.FindPrimaryStruct(); isPrimary != isJSON || field.IsMember() {
			for _, member := range column.Members {
				patterns = append(patterns, listStoredNamePatterns(member, isJSON || !isPrimary)...)
			}
		}
	}
	return slices.Compact(patterns)
}

// formatNamePattern returns a pattern for name, as it is inside quotes and before a suffix.
func formatNamePattern(name string) string {
	// A checksum replaces the end of a name that a suffix would make too long.
	const maxPrefixBytes = schema.MaxColumnNameBytes - 80
	prefix := strings.ToValidUTF8(name[:min(len(name), maxPrefixBytes)], "")
	pattern := strings.NewReplacer(`"`, `"+`, "`", "`+").Replace(regexp.QuoteMeta(prefix))
	if prefix != name {
		pattern += `[^,]{0,160}?`
	}
	return pattern
}

func listStoredNames(columns []extent.Column) (names []string) {
	for _, column := range columns {
		names = append(append(names, column.Name), listStoredNames(column.Members)...)
	}
	return names
}
