package viewsql

import (
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// jsonScalarKinds lists the kinds that readJSON accepts.
var jsonScalarKinds = []flatten.Kind{
	flatten.Bool, flatten.Int, flatten.Long, flatten.Real, flatten.Decimal, flatten.String, flatten.Timestamp,
}

// macroNames has a DuckDB macro for each kind whose expression is long. DuckDB's parser takes about 500 bytes of
// memory for each byte of SQL, and a table can have 1,000 sparse fields.
var macroNames = map[flatten.Kind]string{
	flatten.Real: "_kyma_read_double", flatten.Decimal: "_kyma_read_decimal", flatten.Timestamp: "_kyma_read_timestamp",
}

// BuildMacroScript returns the statements that define the macros which the queries of a Table call.
func BuildMacroScript() (script string) {
	for kind, name := range macroNames {
		body := DuckDB.expandMacro("_kyma_text", kind)
		script += "CREATE OR REPLACE MACRO " + name + "(_kyma_text) AS " + body + ";\n"
	}
	return script
}

// expandMacro returns the result of buildJSONReading for a kind in macroNames. Most values of a sparse field are NULL,
// and the condition skips them. It also hides the operands from DuckDB's search for common subexpressions, which takes
// 5 s for 1,000 fields.
func (d *Dialect) expandMacro(text string, kind flatten.Kind) string {
	return buildCase(d.buildJSONReading(text, kind, false), text+" IS NOT NULL")
}

// readJSON returns an expression for the value of text, in the encoding of _kyma_dynamic, that is NULL unless the value
// has kind. If isOnlyKind is true, text has no other values.
func (b *selectBuilder) readJSON(text string, kind flatten.Kind, isOnlyKind bool) string {
	switch macroName := macroNames[kind]; {
	case macroName == "":
		return b.buildJSONReading(text, kind, isOnlyKind)
	case b.persistent == nil:
		return macroName + "(" + text + ")"
	default:
		return b.expandMacro(text, kind)
	}
}

func (d *Dialect) buildJSONReading(text string, kind flatten.Kind, isOnlyKind bool) string {
	selectText := func(condition string) string {
		if isOnlyKind {
			return text
		}
		return buildCase(text, condition)
	}
	switch kind {
	case flatten.Bool:
		return d.buildCast(selectText(text+" IN ('true', 'false')"), kind)
	case flatten.Int, flatten.Long:
		return d.buildCast(selectText(d.buildRegexpMatch(text, `-?[0-9]+`)), kind)
	case flatten.Real:
		literal := d.extractLiteral(text, `(?:[{]"[$]numberDouble":")?`, `-?Infinity|NaN|-?[0-9]+[.eE][^"]*`)
		return d.buildCast(literal, kind)
	case flatten.Decimal:
		return d.parseDecimal(d.extractLiteral(text, `[{]"[$]numberDecimal":"`, `-?[0-9][^"]*`))
	case flatten.String:
		return d.unquoteJSON.applyTo(selectText(text + ` LIKE '"%'`))
	default:
		extractLong := func(prefix, literal string) string {
			return d.buildCast(d.extractLiteral(text, prefix, literal), flatten.Long)
		}
		const timestampPrefix = `[{]"[$]timestamp":[{]"t":`
		return buildCoalesce(
			d.fromRFC3339.applyTo(d.extractLiteral(text, `[{]"[$]date":"`, `[^"]+`)),
			d.convertMillis(extractLong(`[{]"[$]date":[{]"[$]numberLong":"`, `-?[0-9]+`)),
			d.fromMicros.applyTo(extractLong(timestampPrefix, `[0-9]+`)+" * 1000000 + "+
				extractLong(timestampPrefix+`[0-9]+,"i":`, `[0-9]{1,6}\b`)))
	}
}

// extractLiteral returns an expression for the part of text that matches literalPattern, after a prefix that matches
// prefixPattern. It is NULL if text does not start in that way.
func (d *Dialect) extractLiteral(text, prefixPattern, literalPattern string) string {
	return d.nullIfEmpty.applyTo(d.extractGroup(text, "^"+prefixPattern+"("+literalPattern+")", 1))
}

// convertMillis returns an expression for the timestamp of a BSON date, which is NULL if the date is an outlier.
func (d *Dialect) convertMillis(millis string) string {
	isInRange := buildRangeCheck(millis, -flatten.MaxDateMillis, flatten.MaxDateMillis)
	return d.fromMicros.applyTo(buildCase(millis, isInRange) + " * 1000")
}

// readEmptyList returns an expression that is NULL unless text is an array with no value other than null. It is then a
// list of the same length.
func (d *Dialect) readEmptyList(text string) string {
	withoutNulls := d.removeMatches(text, `null|,|[{]"[$]undefined":true[}]`)
	return buildCase("regexp_extract_all("+text+", '(null|undefined)', 1)", withoutNulls+" = '[]'")
}
