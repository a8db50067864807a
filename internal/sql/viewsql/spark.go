package viewsql

import (
	"fmt"
	"strings"
)

// Spark is the dialect of Spark SQL. JSON columns have the type STRING.
//
// Spark's JSON paths cannot address every key, so _kyma_dynamic is parsed into a map. Parsing removes the quotes from
// strings, which makes "7" indistinguishable from 7. A second map, parsed from the same JSON with every string value
// replaced by "", identifies the strings.
var Spark = &Dialect{
	Name:         "spark",
	typeNames:    buildTypeNames("STRING", "TIMESTAMP_LTZ", "STRING"),
	quoteName:    quoteSparkName,
	quoteLiteral: quoteSparkLiteral,

	dynamicColumns: []string{
		sparkParseMap.applyTo("_kyma_dynamic") + " AS _kyma_members",
		sparkParseMap.applyTo("regexp_replace(_kyma_dynamic, "+quoteSparkLiteral(keyOrStringPattern)+", '$1$2$3')") +
			" AS _kyma_emptied",
	},
	extractJSON: func(key string) string {
		value := "_kyma_members[" + quoteSparkLiteral(key) + "]"
		return fmt.Sprintf("CASE WHEN _kyma_emptied[%s] = '' THEN %s ELSE %s END",
			quoteSparkLiteral(key), sparkToJSON.applyTo(value), value)
	},

	transformFormat: "transform(%s, %s -> %s)",
	filterFormat:    "filter(%s, %s -> %s)",
	joinFunction:    "array_join",
	formatStructType: func(members []structMember) string {
		formatMember := func(member structMember) string {
			return quoteSparkIdentifier(member.name) + ": " + member.typeName
		}
		return "STRUCT<" + joinFormatted(members, formatMember, ", ") + ">"
	},
	buildStruct: func(members []structMember) string {
		formatMember := func(member structMember) string { return quoteSparkLiteral(member.name) + ", " + member.value }
		return "named_struct(" + joinFormatted(members, formatMember, ",\n    ") + ")"
	},
	accessMember: func(structValue, name string) string { return structValue + "[" + quoteSparkLiteral(name) + "]" },
	// The type is a string literal, so that sparkVariablePrefix can be escaped in the name of a member.
	buildNestedNull: func(typeName string) string {
		return "from_json(CAST(NULL AS STRING), " + quoteSparkLiteral(typeName) + ")"
	},

	unquoteJSON:  "from_json('[' || @ || ']', 'array<string>')[0]",
	toDays:       "unix_date(@)",
	base64ToHex:  "lower(hex(unbase64(@)))",
	nullIfEmpty:  "nullif(@, '')",
	listLength:   "cardinality(@)",
	listType:     "ARRAY<@>",
	rowTypeQuery: "SELECT typeof((SELECT struct(_kyma_row.*) FROM @ AS _kyma_row WHERE false)) AS _kyma_type",
	isNaN:        "isnan(@)",
	scalarToJSON: sparkToJSON,
	// A cast to STRING may use scientific notation.
	decimalToText: "trim(to_char(@, 'MI99999999999999999990.000000000000000000'))",
	toMillis:      "unix_millis(@)",
	// date_format would use the session's time zone.
	toUTC: `get_json_object(to_json(array(@), ` +
		`map('timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd\'T\'HH:mm:ss.SSSSSS')), '$[0]')`,
	fromMicros:             "timestamp_micros(@)",
	fromRFC3339:            "CAST(@ AS TIMESTAMP_LTZ)",
	raiseError:             "raise_error(@)",
	regexpFunction:         "regexp_like",
	supportsLateralAliases: true,
}

const (
	sparkParseMap sqlTemplate = "from_json(@, 'map<string, string>', map('mode', 'FAILFAST'))"
	sparkToJSON   sqlTemplate = "CASE WHEN @ IS NOT NULL THEN regexp_extract(to_json(array(@)), '(?s)^.(.*).$') END"
	// stringBodyPattern uses possessive quantifiers, because backtracking over a long string overflows the JVM stack.
	stringBodyPattern = `(?:[^"\\]++|\\.)*+`
	// keyOrStringPattern captures an object key in group 1, or the quotes of a string value in groups 2 and 3.
	keyOrStringPattern = `("` + stringBodyPattern + `":)|(")` + stringBodyPattern + `(")`
	// sparkVariablePrefix starts a variable reference, which Spark substitutes before parsing, even inside quotes.
	sparkVariablePrefix = "${"
)

var sparkEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, sparkVariablePrefix, `\u0024{`)

func quoteSparkLiteral(text string) string { return "'" + sparkEscaper.Replace(text) + "'" }

func quoteSparkIdentifier(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteSparkName(parts ...string) string {
	name := joinFormatted(parts, quoteSparkIdentifier, ".")
	if strings.Contains(name, sparkVariablePrefix) { // The prefix can be escaped only in a string literal.
		return "IDENTIFIER(" + quoteSparkLiteral(name) + ")"
	}
	return name
}
