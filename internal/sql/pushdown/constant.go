package pushdown

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

// stableFunctions lists functions that return the same result for the same arguments throughout a transaction.
var stableFunctions = strings.Fields(`+ - * / // % || abs ceil floor round trunc lower upper trim concat
	now today get_current_timestamp date_trunc epoch_ms make_date make_timestamp make_timestamptz strptime timezone
	to_timestamp to_years to_months to_weeks to_days to_hours to_minutes to_seconds to_milliseconds to_microseconds`)

func isStableFunction(function string) bool { return slices.Contains(stableFunctions, function) }

func (s *scanPlanner) isConstant(expression ast.Node) bool {
	switch expression.Class() {
	case "CONSTANT", "CAST", "TYPE":
		return true
	case "COLUMN_REF": // The parser represents current_date and current_timestamp as column references.
		names := expression.GetStrings("column_names")
		return s.isOnlySource && s.resolveColumn(expression) == nil && len(names) == 1 &&
			(ast.EqualIdentifiers(names[0], "current_date") || ast.EqualIdentifiers(names[0], "current_timestamp"))
	}
	return isStableFunction(expression.GetSimpleCallName())
}

// epochMicros is a timestamp in microseconds since the Unix epoch.
type epochMicros int64

// evaluateConstants returns the values with which SQL would compare column: nil, bool, int64, float64,
// bson.Decimal128, string or epochMicros. ok is false if an expression is not constant, or if SQL would cast column in
// a way that the server does not.
func (s *scanPlanner) evaluateConstants(column *Column, expressions ...ast.Node) (values []any, ok bool) {
	constantSQL := make([]string, len(expressions))
	for i, expression := range expressions {
		if !ast.AllExpressionsMatch(expression, s.isConstant) {
			return nil, false
		}
		// String and integer literals, which make up most long IN lists, are formatted without a call to the engine.
		// With a call for each literal, a query with an IN list of 1,000 integers takes over twice as long.
		if literal, ok := expression.AsStringLiteral(); ok {
			constantSQL[i] = viewsql.QuoteLiteral(literal)
		} else if integer, ok := expression.AsUnsignedLiteral(); ok {
			constantSQL[i] = strconv.FormatInt(integer, 10)
		} else {
			constantSQL[i] = s.formatExpression(expression)
		}
	}
	commonType, results, err := s.Engine.castConstants(s.ctx, column.SQLType, constantSQL)
	if err != nil || (column.Kind == flatten.Decimal && !s.isCastExact(constantSQL, results)) {
		return nil, false
	}
	values = make([]any, len(results))
	for i, literal := range results {
		if literal != nil {
			if values[i], ok = parseOperand(column, commonType, *literal); !ok {
				return nil, false
			}
		}
	}
	return values, true
}

// isCastExact reports whether each of the numbers in constantSQL equals its cast in results. A cast to the type of a
// DECIMAL column rounds a constant that has more digits.
func (s *scanPlanner) isCastExact(constantSQL []string, results []*string) bool {
	textSQL := make([]string, len(constantSQL))
	for i, constant := range constantSQL {
		textSQL[i] = "CAST(" + constant + " AS VARCHAR)"
	}
	_, literals, err := s.Engine.castConstants(s.ctx, "VARCHAR", textSQL)
	return err == nil && slices.EqualFunc(literals, results, func(literal, result *string) bool {
		if literal == nil || result == nil {
			return literal == result
		}
		originalValue, isOriginalValid := new(big.Rat).SetString(*literal)
		castValue, isCastValid := new(big.Rat).SetString(*result)
		return isOriginalValid && isCastValid && originalValue.Cmp(castValue) == 0
	})
}

// exactIntegerLimit is the magnitude from which distinct integers can convert to the same double.
const exactIntegerLimit = 1 << 53

func parseOperand(column *Column, commonType, literal string) (value any, ok bool) {
	isIntegerColumn := column.Kind == flatten.Int || column.Kind == flatten.Long
	switch {
	case column.Kind == flatten.Decimal && commonType == column.SQLType:
		decimal, err := bson.ParseDecimal128(strings.TrimSuffix(strings.TrimRight(literal, "0"), "."))
		return decimal, err == nil
	case column.Kind == flatten.Decimal:
		return nil, false
	case column.isNumeric() && commonType == "DOUBLE":
		double, err := strconv.ParseFloat(literal, 64)
		return double, err == nil && math.Abs(double) < exactIntegerLimit
	case isIntegerColumn && (commonType == "INTEGER" || commonType == "BIGINT"):
		integer, err := strconv.ParseInt(literal, 10, 64)
		return integer, err == nil
	case isIntegerColumn && strings.HasPrefix(commonType, "DECIMAL("):
		// The nearest double is equivalent if it lies between the same two integers as the decimal.
		exactValue, ok := new(big.Rat).SetString(literal)
		if !ok {
			return nil, false
		}
		double, _ := exactValue.Float64()
		return double, math.Abs(double) < exactIntegerLimit && exactValue.IsInt() == (double == math.Trunc(double))
	case commonType != column.SQLType:
		return nil, false
	case column.Kind == flatten.Timestamp:
		integer, err := strconv.ParseInt(literal, 10, 64)
		return epochMicros(integer), err == nil
	case column.Kind == flatten.Bool:
		return literal == "true", true
	}
	return literal, column.Kind == flatten.String
}
