package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// maxArgumentCount is below Trino's limit of 127 arguments in a call.
const maxArgumentCount = 100

// bsonTimestampLimit is the exclusive upper bound of the times of a BSON Timestamp, which has 32 bits for the seconds.
const bsonTimestampLimit = "2106-02-07T06:28:16"

// formatJSON returns an expression for the JSON text of value, in the encoding of _kyma_dynamic.
func (b *selectBuilder) formatJSON(value typedValue) string {
	switch {
	case value.listDepth > 0:
		elements := b.buildLambdaCall(b.transformFormat, value.sql, func(element string) string {
			return buildCoalesce(b.formatJSON(value.getElement(element)), "'null'")
		})
		return "'[' || " + b.joinFunction + "(" + elements + ", ',') || ']'"
	case value.kind == flatten.Struct:
		return b.formatStructJSON(value)
	default:
		return b.formatScalarJSON(value.sql, value.kind)
	}
}

// formatStructJSON returns an expression for an object with the original keys, without the members that are NULL.
func (b *selectBuilder) formatStructJSON(value typedValue) string {
	var members []string
	for _, member := range value.structColumn.Members {
		var values []string
		for _, memberSource := range b.listMemberSources(member, value.sql) {
			values = append(values, b.formatJSON(memberSource.stored))
		}
		if len(values) > 0 {
			jsonKey := extjson.AppendKey(nil, []byte(flatten.ParseMemberName(member.Name)))
			members = append(members, b.quoteLiteral(string(jsonKey))+" || "+buildCoalesce(values...))
		}
	}
	if value.structColumn.HasDynamicMember {
		object := b.accessMember(value.sql, change.ColumnDynamic)
		members = append(members, fmt.Sprintf("substr(%s, 2, length(%[1]s) - 2)", object))
	}
	return buildCase("'{' || "+b.joinNonNull(members)+" || '}'", value.sql+" IS NOT NULL")
}

// joinNonNull returns an expression that joins those of texts that are not NULL with commas.
func (d *Dialect) joinNonNull(texts []string) string {
	if len(texts) <= maxArgumentCount {
		return "concat_ws(',', " + strings.Join(texts, ",\n    ") + ")"
	}
	var chunks []string
	for chunk := range slices.Chunk(texts, maxArgumentCount) {
		chunks = append(chunks, d.nullIfEmpty.applyTo(d.joinNonNull(chunk)))
	}
	return d.joinNonNull(chunks)
}

func (d *Dialect) formatScalarJSON(value string, kind flatten.Kind) string {
	switch kind {
	case flatten.Dynamic:
		return value
	case flatten.String:
		return d.scalarToJSON.applyTo(value)
	case flatten.Real:
		return fmt.Sprintf(`CASE WHEN %[2]s THEN '{"$numberDouble":"NaN"}'
    WHEN %[1]s > 1.7976931348623157E308 THEN '{"$numberDouble":"Infinity"}'
    WHEN %[1]s < -1.7976931348623157E308 THEN '{"$numberDouble":"-Infinity"}'
    WHEN %[1]s IS NOT NULL THEN %[3]s END`, value, d.isNaN.applyTo(value), d.scalarToJSON.applyTo(value))
	case flatten.Timestamp:
		return d.formatTimestampJSON(value)
	case flatten.Decimal:
		return `'{"$numberDecimal":"' || ` + buildTrimZeros(d.decimalToText.applyTo(value)) + ` || '"}'`
	case flatten.Date:
		return `'"' || ` + d.buildCast(value, flatten.String) + ` || '"'`
	default:
		return d.buildCast(value, flatten.String)
	}
}

// formatTimestampJSON returns an expression for the first of these types that represents value exactly: a date, which
// has milliseconds, a BSON Timestamp, whose ordinal is the microseconds, or a string.
func (d *Dialect) formatTimestampJSON(value string) string {
	millis := d.toMillis.applyTo(value)
	utcText := d.toUTC.applyTo(value) // In Spark, it is 'null' if value is NULL.
	isoText := buildTrimZeros(utcText) + " || 'Z'"
	dateJSON := fmt.Sprintf(`CASE WHEN %s
    THEN '{"$date":"' || %s || '"}'
    ELSE '{"$date":{"$numberLong":"' || %s || '"}}' END`,
		buildRangeCheck(millis, 0, maxYear9999Millis), isoText, d.buildCast(millis, flatten.String))
	micros := d.buildCast("substr("+utcText+", -6)", flatten.Long)
	// DuckDB rounds millis to the nearest integer, and the other engines round it down. The result is exact for both.
	seconds := d.buildCast("round(("+millis+" - "+micros+" / 1000) / 1000)", flatten.Long)
	return fmt.Sprintf(`CASE WHEN %s = %s THEN %s
    WHEN %s >= '1970' AND %[4]s < '%s' THEN '{"$timestamp":{"t":' || %s || ',"i":' || %s || '}}'
    WHEN %[1]s IS NOT NULL THEN '"' || %[8]s || '"' END`,
		value, d.fromMicros.applyTo(millis+" * 1000"), dateJSON, utcText, bsonTimestampLimit,
		d.buildCast(seconds, flatten.String), d.buildCast(micros, flatten.String), isoText)
}

// buildTrimZeros returns an expression for the text of a number with a decimal point, without its trailing zeros.
func buildTrimZeros(number string) string { return "regexp_replace(" + number + ", '[.]?0*$', '')" }
