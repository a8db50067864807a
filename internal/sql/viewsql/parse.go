package viewsql

import (
	"fmt"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// These patterns match the strings that flatten.Value.ParseString may accept.
const (
	numberPattern = `-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?`
	datePattern   = `[0-9]{4}-[0-9]{2}-[0-9]{2}`
	// The groups are the hour, minute, second, microseconds, and the sign, hours and minutes of the offset.
	timestampPattern = datePattern + `[T ]([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:[.]([0-9]{1,6})0*)?)?` +
		`(?:Z|([-+])(0[0-9]|1[0-5]):([0-5][0-9]))(?:\[[^\]]+\])?`
)

// selectLiteral returns an expression that is text if it matches pattern and is short enough to be parsed.
func (d *Dialect) selectLiteral(text, pattern string) string {
	return buildCase(text, fmt.Sprintf("length(%s) <= %d", text, flatten.MaxLiteralLength),
		d.buildRegexpMatch(text, pattern))
}

// parseString returns an expression that converts text to kind as flatten.Value.Coerce does, or "" if it never does.
func (d *Dialect) parseString(text string, kind flatten.Kind) string {
	switch kind {
	case flatten.Int, flatten.Long, flatten.Real:
		integer := "TRY_CAST(" + d.selectLiteral(text, `0|-?[1-9][0-9]*`) + " AS BIGINT)"
		return buildCoalesce(d.convertNumber(typedValue{sql: integer, kind: flatten.Long}, kind).sql,
			d.parseFraction(text, kind))
	case flatten.Decimal:
		return d.parseDecimal(d.selectLiteral(text, numberPattern))
	case flatten.Date:
		return d.parseDate(d.selectLiteral(text, datePattern))
	case flatten.Timestamp:
		return d.parseTimestamp(text)
	default:
		return ""
	}
}

// parseFraction parses a number that has a point. A double must preserve its digits.
func (d *Dialect) parseFraction(text string, kind flatten.Kind) string {
	if kind != flatten.Real {
		literal := d.selectLiteral(text, `(?:0|-?[1-9][0-9]{0,14})[.]0+`)
		return "TRY_CAST(" + d.removeMatches(literal, `[.]0+`) + " AS " + d.typeNames[kind] + ")"
	}
	double := d.buildCast(d.selectLiteral(text, `-?(?:0|[1-9][0-9]{0,14})[.][0-9]+`), kind)
	return buildCase(double, d.extractDigits(text)+" = "+d.extractDigits(d.scalarToJSON.applyTo(double)))
}

// extractDigits returns an expression for the significant digits of the number in text.
func (d *Dialect) extractDigits(text string) string {
	return d.removeMatches("replace("+text+", '.', '')", `^-?0*|0*(?:[eE].*)?$`)
}

// parseDecimal returns an expression that converts the number in text to a decimal, if that is exact. A Decimal128 has
// at most 34 digits, and a decimal column has no negative zero.
func (d *Dialect) parseDecimal(text string) string {
	decimal := "TRY_CAST(" + text + " AS " + d.typeNames[flatten.Decimal] + ")"
	digits := d.extractDigits(text)
	return fmt.Sprintf(`CASE WHEN %[1]s = '' THEN %[2]s
    WHEN %[1]s = %[3]s AND length(%[1]s) <= 34 THEN %[4]s END`,
		digits, buildCase(d.buildCast("0", flatten.Decimal), text+" NOT LIKE '-%'"),
		d.extractDigits(d.decimalToText.applyTo(decimal)), decimal)
}

// parseDate returns an expression that converts text, which is NULL or matches datePattern, to a date.
func (d *Dialect) parseDate(text string) string {
	return "TRY_CAST(" + buildCase(text, text+" NOT LIKE '0000%'") + " AS DATE)"
}

// parseTimestamp computes the microseconds itself, because the engines' casts differ in the formats that they accept.
func (d *Dialect) parseTimestamp(text string) string {
	extractText := func(group int) string {
		return "coalesce(" + d.extractGroup(text, timestampPattern, group) + ", '')"
	}
	extractNumber := func(group int) string { return d.buildCast("'0' || "+extractText(group), flatten.Long) }
	days := d.toDays.applyTo(d.parseDate("substr(" + d.selectLiteral(text, timestampPattern) + ", 1, 10)"))
	return d.fromMicros.applyTo(fmt.Sprintf(`(%s * 86400 + %s * 3600
    + %s * 60 + %s
    - CASE WHEN %s = '-' THEN -60 ELSE 60 END * (%s * 60
    + %s)) * 1000000 + %s`,
		d.buildCast(days, flatten.Long), extractNumber(1), extractNumber(2), extractNumber(3),
		extractText(5), extractNumber(6), extractNumber(7),
		d.buildCast("rpad("+extractText(4)+", 6, '0')", flatten.Long)))
}

// buildLossyCondition returns a condition that is true for a string that parses as kind, if the parsed value does not
// reproduce it.
func (d *Dialect) buildLossyCondition(text string, kind flatten.Kind) string {
	if kind == flatten.Timestamp {
		return "NOT " + d.buildRegexpMatch(text, datePattern+`T[0-9:]{8}(?:[.][0-9]{0,5}[1-9])?Z`)
	}
	return text + " LIKE '%.%0'"
}
