package viewsql

import "strings"

// Trino is the dialect of Trino. JSON columns have the type VARCHAR, because a view in an Iceberg catalog can use only
// Iceberg types.
var Trino = &Dialect{
	Name:         "trino",
	typeNames:    buildTypeNames("VARCHAR", "TIMESTAMP(6) WITH TIME ZONE", "VARCHAR"),
	quoteName:    quoteQualifiedName,
	quoteLiteral: QuoteLiteral,

	extractJSON: func(key string) string {
		path := `$["` + subscriptEscaper.Replace(key) + `"]`
		return "json_format(json_extract(_kyma_dynamic, " + QuoteLiteral(path) + "))"
	},

	transformFormat:  "transform(%s, %s -> %s)",
	filterFormat:     "filter(%s, %s -> %s)",
	joinFunction:     "array_join",
	formatStructType: formatTrinoRowType,
	buildStruct: func(members []structMember) string {
		values := joinFormatted(members, func(member structMember) string { return member.value }, ",\n    ")
		return "CAST(ROW(" + values + ") AS " + formatTrinoRowType(members) + ")"
	},
	accessMember:    func(structValue, name string) string { return structValue + "." + QuoteIdentifier(name) },
	buildNestedNull: castNull,

	unquoteJSON:   "json_extract_scalar(@, '$')",
	toDays:        "date_diff('day', DATE '1970-01-01', @)",
	base64ToHex:   "lower(to_hex(from_base64(@)))",
	nullIfEmpty:   "regexp_extract(@, '(?s).+')", // Trino 483 fails on nullif inside a lambda.
	listLength:    "cardinality(@)",
	listType:      "ARRAY(@)",
	rowTypeQuery:  "SELECT typeof((SELECT * FROM @ WHERE false)) AS _kyma_type",
	isNaN:         "is_nan(@)",
	scalarToJSON:  "json_format(CAST(@ AS JSON))",
	decimalToText: "CAST(@ AS VARCHAR)",
	toMillis:      "date_diff('millisecond', TIMESTAMP '1970-01-01 00:00:00 UTC', @)",
	toUTC:         "replace(CAST(CAST(@ AT TIME ZONE 'UTC' AS TIMESTAMP(6)) AS VARCHAR), ' ', 'T')",
	fromMicros: "CAST(from_unixtime_nanos(CAST(@ AS DECIMAL(19)) * 1000) AT TIME ZONE 'UTC' " +
		"AS TIMESTAMP(6) WITH TIME ZONE)",
	fromRFC3339:    "CAST(from_iso8601_timestamp_nanos(@) AT TIME ZONE 'UTC' AS TIMESTAMP(6) WITH TIME ZONE)",
	raiseError:     "fail(@)",
	regexpFunction: "regexp_like",
}

var subscriptEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func formatTrinoRowType(members []structMember) string {
	return "ROW(" + joinFormatted(members, formatStandardMember, ", ") + ")"
}
