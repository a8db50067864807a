package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Dialect is one engine's SQL syntax for the types and operations that the views use.
type Dialect struct {
	Name      string
	typeNames [flatten.Dynamic + 1]string
	// quoteName quotes a column name, or the parts of a qualified table name.
	quoteName    func(parts ...string) string
	quoteLiteral func(text string) string

	// dynamicColumns defines the computed columns into which _kyma_dynamic is parsed. extractJSON returns an expression
	// over them for the JSON text of the member key.
	dynamicColumns []string
	extractJSON    func(key string) string

	// Each template converts or tests one operand.
	isNaN, scalarToJSON, unquoteJSON, decimalToText, toMillis, toDays, fromMicros, fromRFC3339 sqlTemplate
	base64ToHex, nullIfEmpty, listLength, listType, raiseError                                 sqlTemplate
	// toUTC formats a timestamp in UTC as 2006-01-02T15:04:05.000000.
	toUTC sqlTemplate
	// rowTypeQuery selects, as one row, the text of the row type of a relation.
	rowTypeQuery sqlTemplate
	// transformFormat and filterFormat format a list, the name of a lambda's parameter, and the lambda's body.
	transformFormat, filterFormat string
	// joinFunction is the name of the function that joins a list of strings with a separator.
	joinFunction string

	formatStructType func(members []structMember) string
	buildStruct      func(members []structMember) string
	accessMember     func(structValue, name string) string
	// buildNestedNull returns a NULL of a list type or a struct type.
	buildNestedNull func(typeName string) string

	// replaceAllOption is the trailing argument that makes regexp_replace replace every match.
	replaceAllOption string
	// regexpFunction is the name of the function that searches a string for a regular expression.
	regexpFunction string
	// supportsLateralAliases is true if a select list may refer to its own aliases.
	supportsLateralAliases bool
}

// structMember is a member of a struct type or, if value is set, of a struct value.
type structMember struct{ name, typeName, value string }

// sqlTemplate is an SQL expression in which @ is the placeholder for the operand.
type sqlTemplate string

func (t sqlTemplate) applyTo(operand string) string {
	return strings.ReplaceAll(string(t), "@", operand)
}

// ParseDialect returns the dialect with the given name.
func ParseDialect(name string) (*Dialect, error) {
	for _, dialect := range []*Dialect{DuckDB, Spark, Trino} {
		if dialect.Name == name {
			return dialect, nil
		}
	}
	return nil, fmt.Errorf("--dialect is %q: use duckdb, spark or trino", name)
}

// QuoteName quotes and joins the parts of a qualified table name.
func (d *Dialect) QuoteName(parts ...string) string { return d.quoteName(parts...) }

// AccessMember returns an expression for the member of structValue that has the given name.
func (d *Dialect) AccessMember(structValue, name string) string {
	return d.accessMember(structValue, name)
}

func (d *Dialect) buildCast(expression string, kind flatten.Kind) string {
	return "CAST(" + expression + " AS " + d.typeNames[kind] + ")"
}

func castNull(typeName string) string { return "CAST(NULL AS " + typeName + ")" }

// formatType returns the name of the type of column.
func (d *Dialect) formatType(column schema.Column) (typeName string) {
	if column.Kind == flatten.Struct {
		members := make([]structMember, len(column.Members))
		for i, member := range column.Members {
			members[i] = structMember{name: member.Name, typeName: d.formatType(member)}
		}
		typeName = d.formatStructType(members)
	} else {
		typeName = d.typeNames[column.Kind]
	}
	for range column.ListDepth {
		typeName = d.listType.applyTo(typeName)
	}
	return typeName
}

func (d *Dialect) buildNull(column schema.Column) string {
	if column.Kind == flatten.Struct {
		return d.buildNestedNull(d.formatType(column))
	}
	return castNull(d.formatType(column))
}

// buildRegexpMatch returns a condition that is true if pattern matches all of text. In Java, $ would also match before
// a final line break.
func (d *Dialect) buildRegexpMatch(text, pattern string) string {
	return d.regexpFunction + "(" + text + ", " + d.quoteLiteral(`^(?:`+pattern+`)\z`) + ")"
}

// extractGroup returns an expression for a group of the first match of pattern in text. If that group matches nothing,
// the result is either the empty string or NULL.
func (d *Dialect) extractGroup(text, pattern string, group int) string {
	return fmt.Sprintf("regexp_extract(%s, %s, %d)", text, d.quoteLiteral(pattern), group)
}

func (d *Dialect) removeMatches(text, pattern string) string {
	return "regexp_replace(" + text + ", " + d.quoteLiteral(pattern) + ", ''" + d.replaceAllOption + ")"
}

// buildCase returns an expression that is value if all conditions are true, and otherwise NULL.
func buildCase(value string, conditions ...string) string {
	if len(conditions) == 0 {
		return value
	}
	return "CASE WHEN " + strings.Join(conditions, " AND ") + " THEN " + value + " END"
}

// buildRangeCheck avoids BETWEEN, on which Trino 483 fails inside a lambda.
func buildRangeCheck(integer string, minValue, maxValue int64) string {
	return fmt.Sprintf("%s >= %d AND %[1]s <= %[3]d", integer, minValue, maxValue)
}

// buildCoalesce omits the values that are empty. It returns "" if all are.
func buildCoalesce(values ...string) string {
	values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
	if len(values) <= 1 {
		return strings.Join(values, "")
	}
	return "coalesce(" + strings.Join(values, ",\n    ") + ")"
}

func formatStandardMember(member structMember) string {
	return QuoteIdentifier(member.name) + " " + member.typeName
}

func buildTypeNames(stringType, timestampType, jsonType string) [flatten.Dynamic + 1]string {
	return [...]string{
		flatten.Null:      stringType,
		flatten.Bool:      "BOOLEAN",
		flatten.Int:       "INTEGER",
		flatten.Long:      "BIGINT",
		flatten.Real:      "DOUBLE",
		flatten.Decimal:   fmt.Sprintf("DECIMAL(%d, %d)", flatten.DecimalPrecision, flatten.DecimalScale),
		flatten.String:    stringType,
		flatten.Timestamp: timestampType,
		flatten.Date:      "DATE",
		flatten.Dynamic:   jsonType,
	}
}

// QuoteIdentifier quotes name as a standard SQL identifier.
func QuoteIdentifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteLiteral quotes text as a standard SQL string literal.
func QuoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteQualifiedName(parts ...string) string { return joinFormatted(parts, QuoteIdentifier, ".") }

func joinFormatted[T any](items []T, format func(T) string, separator string) string {
	formattedItems := make([]string, len(items))
	for i, item := range items {
		formattedItems[i] = format(item)
	}
	return strings.Join(formattedItems, separator)
}
