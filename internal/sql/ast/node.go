// Package ast reads, traverses and builds the syntax trees that DuckDB's json_serialize_sql returns.
//
// DuckDB does not document the format or keep it stable between versions. contract_test.go asserts the node classes,
// node types and keys that this package and its callers depend on.
package ast

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Node is a JSON object in a syntax tree. Its getters return the zero value if a key is missing or has another type,
// and they accept a nil Node.
type Node map[string]any

func toNode(value any) Node {
	if node, ok := value.(Node); ok {
		return node
	}
	object, _ := value.(map[string]any)
	return object
}

// GetChild returns the object at key.
func (n Node) GetChild(key string) Node { return toNode(n[key]) }

// GetString returns the string at key.
func (n Node) GetString(key string) string {
	value, _ := n[key].(string)
	return value
}

// GetList returns the array at key.
func (n Node) GetList(key string) []any {
	items, _ := n[key].([]any)
	return items
}

// GetChildren returns the array of objects at key, in a new slice.
func (n Node) GetChildren(key string) (children []Node) {
	for _, item := range n.GetList(key) {
		children = append(children, toNode(item))
	}
	return children
}

// GetStrings returns the array of strings at key.
func (n Node) GetStrings(key string) (values []string) {
	for _, item := range n.GetList(key) {
		value, _ := item.(string)
		values = append(values, value)
	}
	return values
}

// Class returns the class of an expression, such as COMPARISON. It is empty if n is not an expression.
func (n Node) Class() string { return n.GetString("class") }

// Type returns the node type, such as COMPARE_EQUAL or SELECT_NODE.
func (n Node) Type() string { return n.GetString("type") }

// GetOffset returns the byte offset of n in the statement.
func (n Node) GetOffset() int {
	location, _ := n["query_location"].(json.Number)
	offset, _ := strconv.Atoi(location.String())
	return offset
}

// GetSimpleCallName returns the function name if n is a call with only positional arguments and without DISTINCT,
// FILTER, ORDER BY or EXPORT_STATE. Otherwise it returns "".
func (n Node) GetSimpleCallName() string {
	if n.Class() != "FUNCTION" || n["distinct"] == true || n["export_state"] == true || n["filter"] != nil ||
		len(n.GetChild("order_bys").GetList("orders")) > 0 {
		return ""
	}
	isNamed := func(argument Node) bool { return argument.GetString("name") != "" }
	if slices.ContainsFunc(n.GetChildren("arguments"), isNamed) {
		return ""
	}
	return n.GetString("function_name")
}

// GetArguments returns the argument expressions of a function call.
func (n Node) GetArguments() (expressions []Node) {
	for _, argument := range n.GetChildren("arguments") {
		expressions = append(expressions, argument.GetChild("expression"))
	}
	return expressions
}

// AsUnsignedLiteral returns the value of n if it is an integer literal in [0, 2^47). The bound ensures that the sum of
// a LIMIT and an OFFSET cannot overflow.
func (n Node) AsUnsignedLiteral() (value int64, ok bool) {
	literal := n.GetChild("literal")
	value, err := strconv.ParseInt(literal.GetString("text"), 10, 48)
	return value, literal.GetString("kind") == "INTEGER" && err == nil && value >= 0
}

// AsStringLiteral returns the value of n if it is a string literal.
func (n Node) AsStringLiteral() (value string, ok bool) {
	literal := n.GetChild("literal")
	return literal.GetString("text"), literal.GetString("kind") == "STRING"
}

// GetOutputName returns the alias of a select list item or, if it has none, the name of the column that it refers to.
func (n Node) GetOutputName() string {
	if names := n.GetStrings("column_names"); n.GetString("alias") == "" && len(names) > 0 {
		return names[len(names)-1]
	}
	return n.GetString("alias")
}

// ReplaceWith overwrites n with replacement, and keeps the alias of n.
func (n Node) ReplaceWith(replacement Node) {
	alias := n.GetString("alias")
	clear(n)
	maps.Copy(n, replacement)
	n["alias"] = alias
}

// Walk traverses tree, which is a Node or an array, in preorder and sorted key order. It skips the descendants of a
// node for which visit returns false.
func Walk(tree any, visit func(Node) bool) {
	if items, ok := tree.([]any); ok {
		for _, item := range items {
			Walk(item, visit)
		}
	} else if node := toNode(tree); node != nil && visit(node) {
		for _, key := range slices.Sorted(maps.Keys(node)) {
			Walk(node[key], visit)
		}
	}
}

// AllExpressionsMatch reports whether predicate is true for every expression in tree.
func AllExpressionsMatch(tree any, predicate func(Node) bool) bool {
	ok := true
	Walk(tree, func(node Node) bool {
		ok = ok && (node.Class() == "" || predicate(node))
		return ok
	})
	return ok
}

// IsSameNode reports whether a and b are the same map, as opposed to equal maps.
func IsSameNode(a, b Node) bool { return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer() }

// EqualIgnoringLocation reports whether a and b are equal apart from their source locations. It deletes the locations
// from both trees.
func EqualIgnoringLocation(a, b Node) bool {
	return reflect.DeepEqual(normalizeTree(a), normalizeTree(b))
}

// normalizeTree deletes the source locations from tree, and returns a copy that has the Go types that Parse produces.
func normalizeTree(tree Node) Node {
	Walk(tree, func(node Node) bool {
		delete(node, "query_location")
		delete(node, "query_location_length")
		return true
	})
	normalized, _ := decodeTree(encodeTree(tree))
	return normalized
}

// EqualIdentifiers compares identifiers as DuckDB does, ignoring the case of ASCII letters only.
func EqualIdentifiers(a, b string) bool {
	toLowerASCII := func(character rune) rune {
		if character >= 'A' && character <= 'Z' {
			return character + 'a' - 'A'
		}
		return character
	}
	return len(a) == len(b) && strings.Map(toLowerASCII, a) == strings.Map(toLowerASCII, b)
}
