package query

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// prunePlan returns plan without the files of a partitioned or sorted table in which no row satisfies predicate. DuckDB
// skips row groups by itself, but only after their files have been downloaded and opened.
func prunePlan(plan *materializer.ReadPlan, predicate ast.Node) *materializer.ReadPlan {
	if plan.History.Property(warehouse.TableOptionsProperty) == "" {
		return plan
	}
	filter := translatePredicate(predicate, plan.Columns)
	if filter.Op() == iceberg.OpTrue {
		return plan
	}
	files, err := plan.Current.PruneFiles(plan.Files, filter)
	if err != nil {
		return plan // The result does not depend on pruning.
	}
	prunedPlan := *plan
	prunedPlan.Files = files
	return &prunedPlan
}

var comparisonOperations = map[string]iceberg.Operation{
	"COMPARE_EQUAL": iceberg.OpEQ, "COMPARE_LESSTHAN": iceberg.OpLT, "COMPARE_LESSTHANOREQUALTO": iceberg.OpLTEQ,
	"COMPARE_GREATERTHAN": iceberg.OpGT, "COMPARE_GREATERTHANOREQUALTO": iceberg.OpGTEQ,
}

// translatePredicate returns a filter that is true for at least the rows that satisfy predicate.
func translatePredicate(predicate ast.Node, columns []extent.Column) (filter iceberg.BooleanExpression) {
	operands := predicate.GetChildren("children")
	switch predicate.Type() {
	case "CONJUNCTION_AND":
		filter = iceberg.AlwaysTrue{}
		for _, operand := range operands {
			filter = iceberg.NewAnd(filter, translatePredicate(operand, columns))
		}
		return filter
	case "CONJUNCTION_OR":
		filter = iceberg.AlwaysFalse{}
		for _, operand := range operands {
			filter = iceberg.NewOr(filter, translatePredicate(operand, columns))
		}
		return filter
	case "COMPARE_IN":
		filter = iceberg.AlwaysFalse{}
		for _, operand := range operands[1:] {
			filter = iceberg.NewOr(filter, translateComparison(iceberg.OpEQ, operands[0], operand, columns))
		}
		return filter
	case "COMPARE_BETWEEN":
		input := predicate.GetChild("input")
		lower := translateComparison(iceberg.OpGTEQ, input, predicate.GetChild("lower"), columns)
		upper := translateComparison(iceberg.OpLTEQ, input, predicate.GetChild("upper"), columns)
		if lower.Op() == iceberg.OpTrue || upper.Op() == iceberg.OpTrue { // That bound can change the common type.
			return iceberg.AlwaysTrue{}
		}
		return iceberg.NewAnd(lower, upper)
	}
	operation, isComparison := comparisonOperations[predicate.Type()]
	left, right := predicate.GetChild("left"), predicate.GetChild("right")
	switch {
	case !isComparison:
		return iceberg.AlwaysTrue{}
	case right.Type() != "COLUMN_REF":
		return translateComparison(operation, left, right, columns)
	case operation != iceberg.OpEQ:
		operation = operation.FlipLR()
	}
	return translateComparison(operation, right, left, columns)
}

func translateComparison(
	operation iceberg.Operation, columnRef, constant ast.Node, columns []extent.Column,
) iceberg.BooleanExpression {
	names := columnRef.GetStrings("column_names")
	i := slices.IndexFunc(columns, func(column extent.Column) bool {
		return len(names) == 1 && ast.EqualIdentifiers(column.Name, names[0]) && len(column.ElementIDs) == 0
	})
	if i < 0 || columnRef.Type() != "COLUMN_REF" {
		return iceberg.AlwaysTrue{}
	}
	literal := translateConstant(constant, columns[i].Kind)
	if literal == nil {
		return iceberg.AlwaysTrue{}
	}
	if integer, ok := literal.(iceberg.Int64Literal); ok {
		return translateIntegerComparison(operation, &columns[i], int64(integer))
	}
	return iceberg.LiteralPredicate(operation, iceberg.Reference(columns[i].Name), literal)
}

// translateIntegerComparison allows for the overflow of Iceberg's truncate transform, which maps an integer that is
// within its width of the type's minimum to a partition near the maximum. That applies to values and to bounds.
func translateIntegerComparison(
	operation iceberg.Operation, column *extent.Column, bound int64,
) iceberg.BooleanExpression {
	const maxTruncateWidth = math.MaxInt32
	minValue := int64(math.MinInt64)
	if column.Kind == flatten.Int {
		minValue = math.MinInt32
	}
	reference := iceberg.Reference(column.Name)
	filter := iceberg.LiteralPredicate(operation, reference, iceberg.Int64Literal(bound))
	switch {
	case operation == iceberg.OpLT || operation == iceberg.OpLTEQ:
		return iceberg.NewOr(filter, iceberg.EqualTo(reference, minValue))
	case operation != iceberg.OpEQ && bound < minValue+maxTruncateWidth:
		return iceberg.AlwaysTrue{}
	}
	return filter
}

// translateConstant returns nil unless DuckDB compares constant with a column of kind as Iceberg compares the result.
// That excludes doubles, whose NaN is the greatest value in DuckDB and is outside Iceberg's bounds.
func translateConstant(constant ast.Node, kind flatten.Kind) iceberg.Literal {
	text, isString := constant.AsStringLiteral()
	switch kind {
	case flatten.String:
		if isString {
			return iceberg.StringLiteral(text)
		}
	case flatten.Int, flatten.Long:
		integer, err := strconv.ParseInt(text, 10, 64)
		isInRange := kind == flatten.Long || integer == int64(int32(integer))
		if err == nil && isInRange && constant.GetChild("literal").GetString("kind") == "INTEGER" {
			return iceberg.Int64Literal(integer)
		}
	case flatten.Timestamp:
		if instant, ok := parseTimeConstant(constant); ok {
			return iceberg.TimestampLiteral(instant.UnixMicro())
		}
	case flatten.Date:
		if instant, ok := parseTimeConstant(constant); ok && instant.Truncate(24*time.Hour).Equal(instant) {
			return iceberg.DateLiteral(iceberg.Timestamp(instant.UnixMicro()).ToDate())
		}
	}
	return nil
}

// parseTimeConstant parses a string, or its cast to a date or a timestamp, in the session's time zone, which is UTC.
func parseTimeConstant(constant ast.Node) (_ time.Time, ok bool) {
	layouts := []string{time.DateOnly, time.DateTime, "2006-01-02 15:04:05+00", "2006-01-02T15:04:05Z"}
	if constant.Type() == "OPERATOR_CAST" {
		typeExpression := constant.GetChild("type_expr")
		typeName := strings.ToUpper(typeExpression.GetString("type_name"))
		isTimestamp := slices.Contains([]string{"TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"}, typeName)
		if (!isTimestamp && typeName != "DATE") || len(typeExpression.GetList("children")) > 0 {
			return time.Time{}, false
		}
		if !isTimestamp {
			layouts = layouts[:1]
		}
		constant = constant.GetChild("child")
	}
	text, isString := constant.AsStringLiteral()
	for _, layout := range layouts {
		// The second condition rejects a fraction of a second, which DuckDB may round.
		if instant, err := time.Parse(layout, text); isString && err == nil && instant.Format(layout) == text {
			return instant, true
		}
	}
	return time.Time{}, false
}
