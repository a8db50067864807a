//go:build cgo

package ast

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

func openConn(t *testing.T) *sql.Conn {
	conn, err := duckdb.Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn.Conn
}

// parseQuery returns the root node of statement.
func parseQuery(t *testing.T, conn *sql.Conn, statement string) Node {
	t.Helper()
	tree, err := Parse(t.Context(), conn, statement)
	require.NoError(t, err)
	statements := tree.GetChildren("statements")
	require.Len(t, statements, 1, "tree: %v", tree)
	return statements[0].GetChild("node")
}

func parseExpression(t *testing.T, conn *sql.Conn, expression string) Node {
	t.Helper()
	return parseQuery(t, conn, "SELECT "+expression).GetChildren("select_list")[0]
}

// lookUpPath returns the value at a dotted path of object keys and array indexes.
func lookUpPath(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		items, isArray := value.([]any)
		if index, err := strconv.Atoi(key); err == nil && isArray && index < len(items) {
			value = items[index]
		} else {
			value = toNode(value)[key]
		}
	}
	return value
}

// assertPaths checks space-separated assertions on node. path=value compares the value at path, with ~ for a space.
// path alone requires a value that is not null or an empty array, and !path requires the opposite.
func assertPaths(t *testing.T, node Node, assertions string) {
	t.Helper()
	for assertion := range strings.FieldsSeq(assertions) {
		path, expected, hasValue := strings.Cut(assertion, "=")
		path, isNegated := strings.CutPrefix(path, "!")
		actual := lookUpPath(node, path)
		switch {
		case hasValue:
			assert.Equal(t, strings.ReplaceAll(expected, "~", " "), fmt.Sprint(actual), path)
		case isNegated:
			assert.Empty(t, actual, path)
		default:
			assert.NotEmpty(t, actual, path)
		}
	}
}

func TestDuckDBExpressionFormat(t *testing.T) {
	conn := openConn(t)
	for expression, assertions := range map[string]string{
		"t.a AS b": "class=COLUMN_REF type=COLUMN_REF column_names.0=t " +
			"column_names.1=a alias=b",
		"current_date":           "class=COLUMN_REF column_names.0=current_date",
		"'a'":                    "class=CONSTANT literal.kind=STRING literal.text=a",
		"1":                      "class=CONSTANT literal.kind=INTEGER literal.text=1",
		"a::DATE":                "class=CAST type_expr.class=TYPE",
		"CASE WHEN a THEN 1 END": "class=CASE",
		"a = b": "class=COMPARISON type=COMPARE_EQUAL left.column_names.0=a " +
			"right.column_names.0=b",
		"a <> b":        "type=COMPARE_NOTEQUAL",
		"a < b":         "type=COMPARE_LESSTHAN",
		"a <= b":        "type=COMPARE_LESSTHANOREQUALTO",
		"a > b":         "type=COMPARE_GREATERTHAN",
		"a >= b":        "type=COMPARE_GREATERTHANOREQUALTO",
		"a AND b":       "class=CONJUNCTION type=CONJUNCTION_AND children.1.column_names.0=b",
		"a OR b":        "type=CONJUNCTION_OR children.1.column_names.0=b",
		"NOT a":         "class=OPERATOR type=OPERATOR_NOT children.0.column_names.0=a",
		"a IS NULL":     "type=OPERATOR_IS_NULL children.0.column_names.0=a",
		"a IS NOT NULL": "type=OPERATOR_IS_NOT_NULL children.0.column_names.0=a",
		"a IN (1, 2)":   "type=COMPARE_IN children.0.column_names.0=a children.2.literal.text=2",
		"a BETWEEN 1 AND 2": "class=BETWEEN type=COMPARE_BETWEEN input lower.literal.text=1 " +
			"upper.literal.text=2",
		"a LIKE b": "class=FUNCTION type=FUNCTION is_operator=true " +
			"arguments.1.expression.column_names.0=b",
		"count(*)":                           "function_name=count_star !arguments",
		"(SELECT 1)":                         "class=SUBQUERY subquery.node.type=SELECT_NODE",
		"sum(a) OVER ()":                     "class=WINDOW",
		"*":                                  "class=STAR columns=false !replace_list !rename_list",
		"* REPLACE (1 AS a) RENAME (b AS c)": "class=STAR replace_list rename_list",
		"COLUMNS('a')":                       "class=STAR columns=true expr",
	} {
		t.Run(expression, func(t *testing.T) { assertPaths(t, parseExpression(t, conn, expression), assertions) })
	}
}

func TestDuckDBQueryFormat(t *testing.T) {
	conn := openConn(t)
	for statement, assertions := range map[string]string{
		"FROM t": "type=SELECT_NODE !where_clause !having !qualify !sample !modifiers !group_sets !from_table.sample",
		"FROM t WHERE a GROUP BY b HAVING c QUALIFY d": "where_clause group_expressions group_sets having qualify",
		"FROM t GROUP BY ALL":                          "aggregate_handling=FORCE_AGGREGATES",
		"FROM t USING SAMPLE 1":                        "sample",
		"FROM t ORDER BY a DESC NULLS FIRST": "modifiers.0.type=ORDER_MODIFIER modifiers.0.orders.0.expression " +
			"modifiers.0.orders.0.type=DESCENDING modifiers.0.orders.0.null_order=NULLS~FIRST",
		"FROM t ORDER BY ALL": "modifiers.0.orders.0.expression.class=STAR " +
			"modifiers.0.orders.0.expression.columns=true !modifiers.0.orders.0.expression.expr",
		"FROM t LIMIT 1 OFFSET 2": "modifiers.0.type=LIMIT_MODIFIER modifiers.0.limit_type=ROW_COUNT " +
			"modifiers.0.limit.literal.text=1 modifiers.0.offset.literal.text=2",
		"SHOW ALL TABLES": "from_table.type=SHOW_REF !from_table.query",
		"DESCRIBE FROM t": "from_table.type=SHOW_REF from_table.query",
	} {
		t.Run(statement, func(t *testing.T) { assertPaths(t, parseQuery(t, conn, statement), assertions) })
	}
}

func TestDuckDBTableReferenceFormat(t *testing.T) {
	conn := openConn(t)
	for reference, assertions := range map[string]string{
		"s.t AS x(a)":          "type=BASE_TABLE schema_name=s table_name=t alias=x column_name_alias",
		"t TABLESAMPLE 1":      "sample",
		"f(1)":                 "type=TABLE_FUNCTION function.function_name=f !column_name_alias",
		"f(1) WITH ORDINALITY": "with_ordinality=WITH_ORDINALITY",
		"a JOIN b ON c": "type=JOIN ref_type=REGULAR join_type=INNER left.table_name=a right.table_name=b " +
			"condition !ranking_expression",
		"a, b":                             "ref_type=CROSS join_type=INNER",
		"a LEFT JOIN b USING (c)":          "join_type=LEFT using_columns.0=c",
		"a RIGHT JOIN b ON c":              "join_type=RIGHT",
		"a FULL JOIN b ON c":               "join_type=FULL",
		"a SEMI JOIN b ON c":               "join_type=SEMI",
		"a ANTI JOIN b ON c":               "join_type=ANTI",
		"a NATURAL JOIN b":                 "ref_type=NATURAL",
		"a JOIN b NEAREST 1 BY DISTANCE c": "ranking_expression",
	} {
		t.Run(reference, func(t *testing.T) {
			assertPaths(t, parseQuery(t, conn, "FROM "+reference).GetChild("from_table"), assertions)
		})
	}
}

func TestDuckDBErrorFormat(t *testing.T) {
	conn := openConn(t)
	for name, testCase := range map[string]struct {
		statement     string
		isSyntaxError bool
	}{
		"syntax error":                {"SELECT (", true},
		"statement other than SELECT": {"CREATE TABLE t (a INTEGER)", false},
	} {
		t.Run(name, func(t *testing.T) {
			tree, err := Parse(t.Context(), conn, testCase.statement)
			require.NoError(t, err)
			assertPaths(t, tree, "!statements error_message")
			assert.Equal(t, testCase.isSyntaxError, tree.GetString("error_type") == "parser")
		})
	}
}

func TestGetSimpleCallName(t *testing.T) {
	conn := openConn(t)
	for expression, expected := range map[string]string{
		"SUM(a)":              "sum",
		"a LIKE b":            "~~",
		"a NOT LIKE b":        "!~~",
		"sum(DISTINCT a)":     "",
		"sum(a) FILTER (b)":   "",
		"sum(a ORDER BY b)":   "",
		"sum(a) EXPORT_STATE": "",
		"f(a := 1)":           "",
	} {
		t.Run(expression, func(t *testing.T) {
			assert.Equal(t, expected, parseExpression(t, conn, expression).GetSimpleCallName())
		})
	}
}

func TestGetOffsetCountsBytes(t *testing.T) {
	const statement = "SELECT 'é', 'b'"
	literal := parseQuery(t, openConn(t), statement).GetChildren("select_list")[1]
	assert.Equal(t, strings.Index(statement, "'b'"), literal.GetOffset())
}

func TestEqualIgnoringLocation(t *testing.T) {
	conn := openConn(t)
	tree := parseQuery(t, conn, "SELECT a + 9007199254740993")
	assert.True(t, EqualIgnoringLocation(tree, parseQuery(t, conn, "select   a+9007199254740993")))
	assert.False(t, EqualIgnoringLocation(tree, parseQuery(t, conn, "SELECT a + 9007199254740992")))
}

func TestDuckDBFormatsBuiltNodes(t *testing.T) {
	conn := openConn(t)
	column := NewColumnRef("a")
	for expression, node := range map[string]Node{
		"'it''s'":           NewLiteral("STRING", "it's"),
		"CAST(a AS BIGINT)": NewCast(column, "BIGINT"),
		"coalesce(a, 0)":    NewCoalesce(column, NewLiteral("INTEGER", "0")),
		"sum(a)":            NewFunctionCall("sum", column),
		"a || a":            NewInfixCall("||", column, column),
	} {
		t.Run(expression, func(t *testing.T) {
			statement, err := Format(t.Context(), conn, NewSelectStatement(node))
			require.NoError(t, err)
			expected := parseQuery(t, conn, "SELECT "+expression)
			assert.True(t, EqualIgnoringLocation(expected, parseQuery(t, conn, statement)), statement)
		})
	}
}
