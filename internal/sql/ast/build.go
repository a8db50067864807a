package ast

// NewLiteral returns a constant of a kind such as STRING or INTEGER.
func NewLiteral(kind, value string) Node {
	return Node{
		"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": Node{"kind": kind, "text": value},
	}
}

// NewColumnRef returns an unqualified reference to the column name.
func NewColumnRef(name string) Node {
	return Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": []any{name}}
}

// NewCast returns CAST(operand AS sqlType).
func NewCast(operand Node, sqlType string) Node {
	typeExpression := Node{
		"class": "TYPE", "type": "TYPE", "alias": "", "catalog": "", "schema": "",
		"type_name": sqlType, "children": []any{}, "qualified_name": Node{"path": []any{sqlType}},
	}
	return Node{
		"class": "CAST", "type": "OPERATOR_CAST", "alias": "", "child": operand,
		"type_expr": typeExpression, "try_cast": false,
	}
}

// NewCoalesce returns COALESCE(value, fallback).
func NewCoalesce(value, fallback Node) Node {
	return Node{"class": "OPERATOR", "type": "OPERATOR_COALESCE", "children": []any{value, fallback}}
}

// NewFunctionCall returns a call of the function name with positional arguments.
func NewFunctionCall(name string, arguments ...Node) Node {
	return Node{
		"class": "FUNCTION", "type": "FUNCTION", "alias": "", "catalog": "", "schema": "",
		"function_name": name, "qualified_name": Node{"path": []any{name}}, "arguments": NewArgumentList(arguments...),
		"filter": nil, "order_bys": Node{"type": "ORDER_MODIFIER", "orders": []any{}},
		"distinct": false, "is_operator": false, "export_state": false, "is_legacy_function_call": false,
	}
}

// NewArgumentList returns the value of a function call's "arguments" key for positional arguments.
func NewArgumentList(expressions ...Node) []any {
	arguments := make([]any, len(expressions))
	for i, expression := range expressions {
		arguments[i] = Node{"name": "", "expression": expression}
	}
	return arguments
}

// NewInfixCall returns the expression left operator right.
func NewInfixCall(operator string, left, right Node) Node {
	call := NewFunctionCall(operator, left, right)
	call["is_operator"] = true
	return call
}

// NewSelectStatement returns the complete tree of the statement SELECT expression.
func NewSelectStatement(expression Node) Node {
	return Node{"statements": []any{Node{"node": Node{
		"type": "SELECT_NODE", "cte_map": Node{"map": []any{}}, "select_list": []any{expression},
		"from_table": Node{"type": "EMPTY"}, "aggregate_handling": "STANDARD_HANDLING",
	}}}}
}
