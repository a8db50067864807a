package viewsql

import (
	"fmt"
	"math"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// conversion is an expression that is NULL unless a type represents the converted value exactly.
type conversion struct {
	// sql is empty if the type represents no value.
	sql string
	// isTotal is true if the type represents every value.
	isTotal bool
}

// The first millisecond of the year 1, and the last of the year 9999.
const (
	minYear1Millis    = -62135596800000
	maxYear9999Millis = 253402300799999
)

// convertScalar converts value to the type of logical, as schema.LogicalType.ConvertToPrimary does.
func (b *selectBuilder) convertScalar(value typedValue, logical schema.LogicalType) conversion {
	switch {
	case value.kind == flatten.Int && b.persistent != nil: // A later commit may widen the column.
		value = typedValue{sql: b.buildCast(value.sql, flatten.Long), kind: flatten.Long}
	case value.kind == flatten.Date && logical.Kind != flatten.Date: // A date is stored only under a pin.
		value = typedValue{sql: b.buildCast(value.sql, flatten.String), kind: flatten.String}
	}
	switch {
	case value.kind == logical.Kind:
		return conversion{value.sql, true}
	case !logical.Coerces:
	case value.kind == flatten.String && !value.isUnparsable:
		return conversion{sql: b.parseString(value.sql, logical.Kind)}
	case value.kind == flatten.Timestamp && logical.Kind == flatten.Date:
		return conversion{sql: b.convertMidnight(value.sql)}
	case value.kind == flatten.Real && logical.Kind == flatten.Decimal:
		shortestForm := b.scalarToJSON.applyTo(buildCase(value.sql, "abs("+value.sql+") < 9007199254740992E0"))
		return conversion{sql: buildCoalesce(b.parseDecimal(shortestForm), b.convertNumber(value, logical.Kind).sql)}
	}
	return b.convertNumber(value, logical.Kind)
}

// convertNumber converts value to kind, as flatten.Value.ConvertExactly does.
func (d *Dialect) convertNumber(value typedValue, kind flatten.Kind) conversion {
	number := value.sql
	castIf := func(conditions ...string) conversion {
		return conversion{d.buildCast(buildCase(number, conditions...), kind), len(conditions) == 0}
	}
	switch {
	case value.kind == kind:
		return conversion{number, true}
	case !kind.IsNumber() || !value.kind.IsNumber() || value.kind == flatten.Decimal:
		return conversion{}
	case value.kind == flatten.Real && kind == flatten.Decimal:
		return conversion{sql: d.buildCast(d.convertNumber(value, flatten.Long).sql, kind)}
	case value.kind == flatten.Real:
		limit := "9223372036854775808E0"
		if kind == flatten.Int {
			limit = "2147483648E0"
		}
		// The last condition excludes -0.0.
		return castIf(fmt.Sprintf("%[1]s >= -%[2]s AND %[1]s < %[2]s AND %[1]s = floor(%[1]s)", number, limit),
			fmt.Sprintf("(%s <> 0 OR %s NOT LIKE '-%%')", number, d.buildCast(number, flatten.String)))
	case value.kind == flatten.Long && kind == flatten.Int:
		return castIf(buildRangeCheck(number, math.MinInt32, math.MaxInt32))
	case value.kind == flatten.Long && kind == flatten.Real:
		// The maximum BIGINT is excluded separately, because an engine may clamp the double 2^63 to it.
		return castIf(number+" < 9223372036854775807",
			number+" = TRY_CAST("+d.buildCast(number, flatten.Real)+" AS BIGINT)")
	default:
		return castIf()
	}
}

// convertMidnight returns an expression for the date of a timestamp that is midnight in UTC.
func (d *Dialect) convertMidnight(timestamp string) string {
	isInRange := buildRangeCheck(d.toMillis.applyTo(timestamp), minYear1Millis, maxYear9999Millis)
	text := d.toUTC.applyTo(buildCase(timestamp, isInRange))
	return d.buildCast(buildCase("substr("+text+", 1, 10)", text+" LIKE '%T00:00:00.000000'"), flatten.Date)
}
