package pushdown

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
)

// conjunct is one operand of the top-level AND in a WHERE or ON clause.
type conjunct struct {
	expression ast.Node
	// isNullExtended is true if an outer join may set the scan's columns to NULL before expression is evaluated.
	// Filtering before the join would then create additional rows of NULLs.
	isNullExtended bool
}

func splitConjuncts(expression ast.Node) (conjuncts []conjunct) {
	if expression == nil {
		return nil
	}
	if expression.Type() != "CONJUNCTION_AND" {
		return []conjunct{{expression: expression}}
	}
	for _, child := range expression.GetChildren("children") {
		conjuncts = append(conjuncts, splitConjuncts(child)...)
	}
	return conjuncts
}

func markNullExtended(conjuncts []conjunct) []conjunct {
	conjuncts = slices.Clone(conjuncts)
	for i := range conjuncts {
		conjuncts[i].isNullExtended = true
	}
	return conjuncts
}

func (p *planner) planSelect(query ast.Node) {
	conjuncts := splitConjuncts(query.GetChild("where_clause"))
	if query["sample"] != nil { // USING SAMPLE is applied before WHERE.
		conjuncts = nil
	}
	p.planFrom(query, query.GetChild("from_table"), conjuncts, nil)
}

// planFrom plans each call of live() in from, and passes it the conjuncts that may be evaluated before the joins.
// usingColumns lists the names that a USING clause makes ambiguous.
func (p *planner) planFrom(query, from ast.Node, conjuncts []conjunct, usingColumns []string) {
	if from["sample"] != nil {
		conjuncts = nil
	}
	if from.Type() == "TABLE_FUNCTION" && from.GetChild("function").GetSimpleCallName() == FunctionName {
		p.planScan(query, from, conjuncts, usingColumns)
	} else if from.Type() == "JOIN" {
		onConjuncts := splitConjuncts(from.GetChild("condition"))
		var leftConjuncts, rightConjuncts []conjunct
		switch joinType := from.GetString("join_type"); {
		case from.GetString("ref_type") != "REGULAR" && from.GetString("ref_type") != "CROSS":
		// No filter is pushed below a POSITIONAL, ASOF or NATURAL join.
		case from["ranking_expression"] != nil:
		// A NEAREST join also ranks the rows that a filter would remove.
		case joinType == "INNER":
			leftConjuncts = slices.Concat(conjuncts, onConjuncts)
			rightConjuncts = leftConjuncts
		case joinType == "LEFT":
			leftConjuncts = conjuncts
			rightConjuncts = slices.Concat(markNullExtended(conjuncts), onConjuncts)
		case joinType == "RIGHT":
			leftConjuncts = slices.Concat(markNullExtended(conjuncts), onConjuncts)
			rightConjuncts = conjuncts
		case joinType == "FULL":
			leftConjuncts = markNullExtended(conjuncts)
			rightConjuncts = leftConjuncts
		case joinType == "SEMI" || joinType == "ANTI":
			leftConjuncts = conjuncts
			rightConjuncts = onConjuncts
		}
		usingColumns = slices.Concat(usingColumns, from.GetStrings("using_columns"))
		p.planFrom(query, from.GetChild("left"), leftConjuncts, usingColumns)
		p.planFrom(query, from.GetChild("right"), rightConjuncts, usingColumns)
	}
}
