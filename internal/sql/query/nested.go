package query

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

var (
	listTypePattern = regexp.MustCompile(`(?s)^(.*)\[[0-9]*\]$`)
	// memberPattern captures the name of a struct's member, quoted or not, and its type.
	memberPattern = regexp.MustCompile(`(?s)^(?:"((?:[^"]|"")*)"|([^ "]+)) (.*)$`)
	// reformattedTypePattern matches a type that may contain a value which to_json formats differently than a column.
	reformattedTypePattern = regexp.MustCompile(`DECIMAL|DOUBLE|FLOAT|TIMESTAMP WITH TIME ZONE`)
)

// buildJSONExpression returns SQL for the JSON text of expression, which has sqlType. It is NULL if expression is. A
// value inside a list, a struct or a map is formatted as it is in a column. depth is the number of enclosing lambdas.
func buildJSONExpression(expression, sqlType string, depth int) string {
	buildNested := func(nestedExpression, nestedType string) string {
		return "coalesce(" + buildJSONExpression(nestedExpression, nestedType, depth+1) + ", 'null')"
	}
	element := fmt.Sprint("_kyma_element", depth)
	joinElements := func(list, elementJSON string) string {
		return fmt.Sprintf("array_to_string(list_transform(%s, lambda %s: %s), ',')", list, element, elementJSON)
	}
	baseType, arguments := parseTypeArguments(sqlType)
	switch listMatch := listTypePattern.FindStringSubmatch(sqlType); {
	case !reformattedTypePattern.MatchString(sqlType):
	case listMatch != nil:
		return "'[' || " + joinElements(expression, buildNested(element, listMatch[1])) + " || ']'"
	case baseType == "MAP":
		key := "CAST(to_json(" + buildTextExpression(element+".key", arguments[0]) + ") AS VARCHAR)"
		entry := key + " || ':' || " + buildNested(element+".value", arguments[1])
		return "'{' || " + joinElements("map_entries("+expression+")", entry) + " || '}'"
	case baseType == "STRUCT":
		var members []string
		for _, argument := range arguments {
			match := memberPattern.FindStringSubmatch(argument)
			name := strings.ReplaceAll(match[1], `""`, `"`) + match[2]
			members = append(members, viewsql.QuoteLiteral(string(extjson.AppendString(nil, []byte(name)))+":")+", "+
				buildNested("("+expression+")["+viewsql.QuoteLiteral(name)+"]", match[3]))
		}
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN concat('{', %s, '}') END",
			expression, strings.Join(members, ", ',', "))
	case baseType == "DECIMAL":
		return buildTextExpression(expression, sqlType)
	case baseType == "DOUBLE" || baseType == "FLOAT": // JSON has no literal for NaN or an infinity.
		return fmt.Sprintf(`CASE WHEN isfinite(%[1]s) THEN CAST(to_json(%[1]s) AS VARCHAR)
			ELSE '"' || CAST(to_json(%[1]s) AS VARCHAR) || '"' END`, expression)
	case baseType == "TIMESTAMP WITH TIME ZONE":
		return `'"' || ` + buildTextExpression(expression, sqlType) + ` || '"'`
	}
	return "CAST(to_json(" + expression + ") AS VARCHAR)"
}

// parseTypeArguments splits a type such as MAP(INTEGER, DECIMAL(4,1)) into its name and its arguments.
func parseTypeArguments(sqlType string) (baseType string, arguments []string) {
	baseType, argumentList, _ := strings.Cut(sqlType, "(")
	var openQuote rune
	depth := 0
	start := 0
	for i, character := range argumentList {
		switch {
		case character == openQuote:
			openQuote = 0
		case openQuote != 0:
		case character == '"' || character == '\'':
			openQuote = character
		case character == '(':
			depth++
		case character == ')' && depth > 0:
			depth--
		case depth == 0 && (character == ',' || character == ')'):
			arguments = append(arguments, strings.TrimSpace(argumentList[start:i]))
			start = i + 1
		}
	}
	return baseType, arguments
}
