package pushdown

import (
	"strings"
	"unicode/utf8"

	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
)

var (
	comparisonOperators = map[string]string{
		"COMPARE_EQUAL": "$eq", "COMPARE_NOTEQUAL": "$ne", "COMPARE_LESSTHAN": "$lt", "COMPARE_GREATERTHAN": "$gt",
		"COMPARE_LESSTHANOREQUALTO": "$lte", "COMPARE_GREATERTHANOREQUALTO": "$gte",
	}
	// SQL has a total order that includes NaN, so the negation of each comparison is another comparison.
	negatedOperators = map[string]string{
		"$eq": "$ne", "$ne": "$eq", "$lt": "$gte", "$gte": "$lt", "$gt": "$lte", "$lte": "$gt",
	}
	// commutedOperators maps each operator to its equivalent for swapped operands.
	commutedOperators = map[string]string{
		"$eq": "$eq", "$ne": "$ne", "$lt": "$gt", "$gt": "$lt", "$lte": "$gte", "$gte": "$lte",
	}
)

// translatePredicate returns the condition under which predicate is true, or false if isNegated is set. It distributes
// NOT down to the comparisons, because $not does not implement SQL's three-valued logic.
func (s *scanPlanner) translatePredicate(predicate ast.Node, isNegated bool) condition {
	operands := predicate.GetChildren("children")
	switch nodeType := predicate.Type(); nodeType {
	case "OPERATOR_NOT":
		return s.translatePredicate(operands[0], !isNegated)
	case "CONJUNCTION_AND", "CONJUNCTION_OR":
		conditions := make([]condition, len(operands))
		for i, operand := range operands {
			conditions[i] = s.translatePredicate(operand, isNegated)
		}
		if (nodeType == "CONJUNCTION_AND") != isNegated {
			return newConjunction(conditions...)
		}
		return newDisjunction(conditions...)
	case "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL":
		if column := s.resolveColumn(operands[0]); column != nil {
			return s.translateNullTest(column, (nodeType == "OPERATOR_IS_NOT_NULL") != isNegated)
		}
	case "COMPARE_IN", "COMPARE_NOT_IN":
		if column, values := s.resolveOperands(operands[0], operands[1:]...); column != nil {
			return s.translateMembership(column, values, (nodeType == "COMPARE_NOT_IN") != isNegated)
		}
	case "COMPARE_BETWEEN":
		column, values := s.resolveOperands(
			predicate.GetChild("input"), predicate.GetChild("lower"), predicate.GetChild("upper"))
		if column != nil {
			return s.translateRange(column, values[0], "$lte", values[1], isNegated)
		}
	case "COLUMN_REF":
		column := s.resolveColumn(predicate)
		if column != nil && column.isComparable() && column.SQLType == "BOOLEAN" {
			return s.translateMembership(column, []any{true}, isNegated)
		}
	case "FUNCTION":
		if arguments := predicate.GetArguments(); len(arguments) == 2 {
			return s.translatePrefixMatch(predicate.GetSimpleCallName(), arguments[0], arguments[1], isNegated)
		}
	default:
		if operator := comparisonOperators[nodeType]; operator != "" {
			if isNegated {
				operator = negatedOperators[operator]
			}
			return s.translateComparison(predicate.GetChild("left"), operator, predicate.GetChild("right"))
		}
	}
	return unpushableCondition
}

// resolveOperands returns the column that subject refers to and the values of constants. The column is nil if the
// comparison cannot be pushed.
func (s *scanPlanner) resolveOperands(subject ast.Node, constants ...ast.Node) (*Column, []any) {
	if column := s.resolveColumn(subject); column != nil && column.isComparable() {
		if values, ok := s.evaluateConstants(column, constants...); ok {
			return column, values
		}
	}
	return nil, nil
}

func (s *scanPlanner) translateComparison(left ast.Node, operator string, right ast.Node) condition {
	if s.resolveColumn(left) == nil {
		left, right = right, left
		operator = commutedOperators[operator]
	}
	switch column, values := s.resolveOperands(left, right); {
	case column == nil:
		return unpushableCondition
	case operator == "$eq" || operator == "$ne":
		return s.translateMembership(column, values, operator == "$ne")
	default:
		return s.translateInequality(column, operator, values[0])
	}
}

// translateRange returns the condition for lowerBound <= column AND column upperOperator upperBound, or its negation.
func (s *scanPlanner) translateRange(
	column *Column, lowerBound any, upperOperator string, upperBound any, isNegated bool,
) condition {
	if isNegated {
		return newDisjunction(
			s.translateInequality(column, "$lt", lowerBound),
			s.translateInequality(column, negatedOperators[upperOperator], upperBound))
	}
	return newConjunction(
		s.translateInequality(column, "$gte", lowerBound),
		s.translateInequality(column, upperOperator, upperBound))
}

// translatePrefixMatch translates LIKE and the prefix functions into a range, so that no string becomes a regex.
func (s *scanPlanner) translatePrefixMatch(function string, subject, pattern ast.Node, isNegated bool) condition {
	isLike := function == "~~" || function == "!~~"
	if !isLike && function != "starts_with" && function != "prefix" && function != "^@" {
		return unpushableCondition
	}
	column, values := s.resolveOperands(subject, pattern)
	if column == nil {
		return unpushableCondition
	}
	prefix, ok := values[0].(string)
	if !ok {
		return unpushableCondition
	}
	isNegated = isNegated != (function == "!~~")
	patternSuffix := ""
	if isLike {
		wildcardIndex := strings.IndexAny(prefix, "%_")
		if wildcardIndex < 0 {
			return s.translateMembership(column, values, isNegated)
		}
		patternSuffix = strings.Trim(prefix[wildcardIndex:], "%")
		prefix = prefix[:wildcardIndex]
	}
	lastRune, lastRuneSize := utf8.DecodeLastRuneInString(prefix)
	if prefix == "" || !utf8.ValidRune(lastRune+1) || (patternSuffix != "" && isNegated) {
		return unpushableCondition
	}
	upperBound := prefix[:len(prefix)-lastRuneSize] + string(lastRune+1)
	result := s.translateRange(column, prefix, "$lt", upperBound, isNegated)
	result.isExact = result.isExact && patternSuffix == ""
	return result
}
