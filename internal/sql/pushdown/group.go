package pushdown

import (
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
)

// Grouping is a $group stage whose results the remainder aggregates again. The scan then has the table's columns, which
// are NULL except for Keys, followed by a column for each of Partials.
type Grouping struct {
	Keys     []*Column
	Partials []PartialAggregate
	// checkedColumns lists the columns for which the server returns the minimum, maximum and sum, which reveal whether
	// any value has an unexpected type.
	checkedColumns []*Column
	table          *Table
	uncheckedTypes map[*Column][]rawbson.Type
}

// PartialAggregate is the count, sum, min or max of one group.
type PartialAggregate struct {
	Name     string
	Kind     flatten.Kind
	function string
	// column is nil for count(*).
	column *Column
}

var pushableAggregates = []string{"count_star", "count", "sum", "avg", "min", "max"}

// getPostAggregateClauses returns the clauses that are evaluated after grouping, starting with the select list.
func (s *scanPlanner) getPostAggregateClauses() []any {
	return []any{s.query["select_list"], s.query["having"], s.query["qualify"], s.query["modifiers"]}
}

// hasAggregation reports whether the query groups, or calls an aggregate.
func (s *scanPlanner) hasAggregation() bool {
	found := len(s.query.GetList("group_sets")) > 0 || s.query["having"] != nil || s.hasGroupByAll()
	ast.Walk(s.getPostAggregateClauses(), func(expression ast.Node) bool {
		name := expression.GetString("function_name")
		if !found && expression.Class() == "FUNCTION" && !isStableFunction(name) {
			found = slices.Contains(pushableAggregates, name) ||
				(s.Explain && s.Engine.getFunctionType(s.ctx, name) == "aggregate")
		}
		return expression.Class() != "SUBQUERY"
	})
	return found
}

func (s *scanPlanner) hasGroupByAll() bool {
	return s.query.GetString("aggregate_handling") == "FORCE_AGGREGATES"
}

// pushGrouping rewrites s.query to merge partial aggregates, or returns the reason why the server cannot group.
func (s *scanPlanner) pushGrouping(filter condition) (_ *Grouping, blockingReason string) {
	grouping := &Grouping{table: s.Table, uncheckedTypes: filter.uncheckedTypes}
	keys := s.query.GetChildren("group_expressions")
	var calls []ast.Node
	for _, item := range s.query.GetChildren("select_list") {
		previousCallCount := len(calls)
		if calls, blockingReason = s.appendAggregateCalls(item, calls); blockingReason != "" {
			return nil, blockingReason
		}
		switch hasAggregate := len(calls) > previousCallCount; {
		case hasAggregate && item.GetString("alias") == "" && !ast.IsSameNode(s.query, s.root):
			return nil, "an aggregate in a subquery has no alias"
		case s.hasGroupByAll() && s.hasUnaggregatedColumn(item):
			keys = append(keys, item)
		}
	}
	if calls, blockingReason = s.appendAggregateCalls(s.getPostAggregateClauses()[1:], calls); blockingReason != "" {
		return nil, blockingReason
	}
	for _, key := range keys {
		column := s.resolveColumn(key)
		if item, ok := s.resolveSelectItem(key); column == nil && ok {
			column = s.resolveColumn(item)
		}
		if column == nil {
			return nil, s.formatExpression(key) + " is not a column"
		}
		if blockingReason = s.checkGroupable(column); blockingReason != "" {
			return nil, blockingReason
		}
		if !slices.Contains(grouping.Keys, column) {
			grouping.Keys = append(grouping.Keys, column)
		}
	}
	mergeExpressions := make([]ast.Node, len(calls))
	for i, call := range calls {
		if mergeExpressions[i], blockingReason = s.buildMergeExpression(grouping, call); blockingReason != "" {
			return nil, blockingReason
		}
	}
	for _, column := range s.Columns {
		_, isFiltered := filter.uncheckedTypes[column]
		if isFiltered && !column.IsKey && !slices.Contains(grouping.Keys, column) {
			if blockingReason = s.checkGroupable(column); blockingReason != "" {
				return nil, blockingReason
			}
			grouping.addCheckedColumn(column)
		}
	}
	for i, call := range calls {
		call.ReplaceWith(mergeExpressions[i])
	}
	s.query["where_clause"] = nil
	return grouping, ""
}

// appendAggregateCalls appends the pushable aggregates in tree to calls. It returns a blockingReason if any other
// expression in tree is not row-wise.
func (s *scanPlanner) appendAggregateCalls(tree any, calls []ast.Node) (_ []ast.Node, blockingReason string) {
	ast.Walk(tree, func(expression ast.Node) bool {
		if slices.Contains(pushableAggregates, expression.GetSimpleCallName()) {
			calls = append(calls, expression)
			return false
		}
		isOrderByAll := expression.Class() == "STAR" && expression["columns"] == true && expression["expr"] == nil &&
			!s.hasStarInSelectList()
		if blockingReason == "" && expression.Class() != "" && !isOrderByAll && !s.isRowWise(expression) {
			blockingReason = "the server has no equivalent of " + s.formatExpression(expression)
		}
		return blockingReason == ""
	})
	return calls, blockingReason
}

// hasUnaggregatedColumn reports whether expression refers to a column outside of an aggregate.
func (s *scanPlanner) hasUnaggregatedColumn(expression ast.Node) (found bool) {
	ast.Walk(expression, func(operand ast.Node) bool {
		found = found || operand.Class() == "COLUMN_REF"
		return !slices.Contains(pushableAggregates, operand.GetSimpleCallName())
	})
	return found
}

// checkGroupable returns the reason why the server cannot group or aggregate column, or "" if it can.
func (s *scanPlanner) checkGroupable(column *Column) (blockingReason string) {
	types := s.getOrderedTypes(column)
	if types == nil || column.IsKey {
		return fmt.Sprintf("the server does not compare the values of %q as SQL does", column.Name)
	}
	for _, bsonType := range column.SampledTypes {
		if bsonType != rawbson.Null && bsonType != rawbson.Undefined && !slices.Contains(types, bsonType) {
			return fmt.Sprintf("%q contains values of the BSON type %s", column.Name, bsonTypeAliases[bsonType])
		}
	}
	return ""
}

// buildMergeExpression returns the expression that computes aggregate from partial aggregates, which it adds to
// grouping.
func (s *scanPlanner) buildMergeExpression(grouping *Grouping, aggregate ast.Node) (_ ast.Node, blockingReason string) {
	function := aggregate.GetSimpleCallName()
	arguments := aggregate.GetArguments()
	var column *Column
	if len(arguments) == 1 {
		if _, isConstant := arguments[0].AsUnsignedLiteral(); isConstant && function == "count" {
			function = "count_star"
		}
		column = s.resolveColumn(arguments[0])
	}
	if function != "count_star" {
		// DuckDB's average of decimals is not the quotient of their sum and their count as doubles.
		if column == nil || ((function == "sum" || function == "avg") && !column.isNumeric()) ||
			(function == "avg" && column.Kind == flatten.Decimal) {
			return nil, "the server has no equivalent of " + s.formatExpression(aggregate)
		}
		if blockingReason = s.checkGroupable(column); blockingReason != "" {
			return nil, blockingReason
		}
		grouping.addCheckedColumn(column)
	}
	sumPartials := func(partialFunction string) ast.Node {
		return ast.NewFunctionCall("sum", grouping.addPartialAggregate(partialFunction, column))
	}
	switch function {
	case "count", "count_star": // If there are no groups, the sum is NULL but the count must be 0.
		return ast.NewCast(ast.NewCoalesce(sumPartials("count"), ast.NewLiteral("INTEGER", "0")), "BIGINT"), ""
	case "avg":
		sum := ast.NewCast(sumPartials("sum"), "DOUBLE")
		count := ast.NewCast(sumPartials("count"), "DOUBLE")
		return ast.NewInfixCall("/", sum, count), ""
	}
	return ast.NewFunctionCall(function, grouping.addPartialAggregate(function, column)), ""
}

func (g *Grouping) addCheckedColumn(column *Column) {
	if !slices.Contains(g.checkedColumns, column) {
		g.checkedColumns = append(g.checkedColumns, column)
	}
}

// addPartialAggregate adds function over column to g.Partials if it is absent, and returns a reference to its output
// column. The column's name has the prefix _kyma_, so it cannot collide with a field.
func (g *Grouping) addPartialAggregate(function string, column *Column) ast.Node {
	i := slices.IndexFunc(g.Partials, func(partial PartialAggregate) bool {
		return partial.function == function && partial.column == column
	})
	if i < 0 {
		kind := flatten.Long
		if function != "count" && (function != "sum" || column.Kind == flatten.Real || column.Kind == flatten.Decimal) {
			kind = column.Kind
		}
		i = len(g.Partials)
		name := fmt.Sprintf("_kyma_%s_%d", function, i)
		g.Partials = append(g.Partials, PartialAggregate{Name: name, Kind: kind, function: function, column: column})
	}
	return ast.NewColumnRef(g.Partials[i].Name)
}
