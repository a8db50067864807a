package query

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
)

// valueClass determines how the values of a column are formatted.
type valueClass int

const (
	classText      valueClass = iota
	classNumber               // An exact number or a boolean is unquoted in JSON.
	classDouble               // A floating-point number may be NaN or infinite.
	classTimestamp            // A timestamp is formatted as RFC 3339 in UTC.
	classJSON                 // A JSON or nested value is formatted as JSON.
)

type column struct {
	name, sqlType string
	class         valueClass
	// isPlan is true for the multi-line text that EXPLAIN returns.
	isPlan bool
}

func newColumn(name, sqlType string) column {
	return column{name: name, sqlType: sqlType, class: classifyType(sqlType)}
}

func classifyType(sqlType string) valueClass {
	baseType, _, _ := strings.Cut(sqlType, "(")
	if strings.HasSuffix(sqlType, "]") {
		baseType = "LIST"
	}
	switch baseType {
	case "JSON", "LIST", "STRUCT", "TUPLE", "MAP", "UNION":
		return classJSON
	case "DOUBLE", "FLOAT":
		return classDouble
	case "TIMESTAMP WITH TIME ZONE":
		return classTimestamp
	case "BOOLEAN", "DECIMAL", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT",
		"UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT", "BIGNUM":
		return classNumber
	default:
		return classText
	}
}

// buildOutputExpression returns SQL that casts expression, a value of the column, to the type that readCell expects.
func (c column) buildOutputExpression(expression string) string {
	switch c.class {
	case classTimestamp:
		return expression
	case classDouble:
		return "CAST(" + expression + " AS DOUBLE)"
	case classJSON:
		return buildJSONExpression(expression, c.sqlType, 0)
	default:
		return buildTextExpression(expression, c.sqlType)
	}
}

// buildTextExpression returns SQL for the text of expression, which has sqlType.
func buildTextExpression(expression, sqlType string) string {
	text := "CAST(" + expression + " AS VARCHAR)"
	var precision, scale int
	_, err := fmt.Sscanf(sqlType, "DECIMAL(%d,%d)", &precision, &scale)
	// A smaller scale is one that the statement has chosen, as with round(total, 2), so its zeros are printed.
	if err == nil && scale >= flatten.DecimalScale {
		return "rtrim(rtrim(" + text + ", '0'), '.')"
	}
	if classifyType(sqlType) == classTimestamp {
		return fmt.Sprintf(`CASE WHEN isfinite(%[1]s)
			THEN rtrim(rtrim(strftime(make_timestamp(epoch_us(%[1]s)), '%%Y-%%m-%%dT%%H:%%M:%%S.%%f'), '0'), '.') || 'Z'
			ELSE %[2]s END`, expression, text)
	}
	return text
}

// cell is a value formatted as text.
type cell struct {
	text   []byte
	isNull bool
	// isJSONString is true if JSON output must encode text as a string.
	isJSONString bool
}

// readCell returns the value at row of vector, and scratch, to which it may have appended the cell's text.
func (c column) readCell(vector *duckdb.Vector, row int, scratch []byte) (cell, []byte) {
	switch {
	case vector.IsNull(row):
		return cell{isNull: true}, scratch
	case c.class == classDouble:
		return newFloatCell(vector.GetFloat64(row), scratch)
	case c.class != classTimestamp:
		return cell{text: vector.GetVarchar(row), isJSONString: c.class == classText}, scratch
	case vector.GetInt64(row) == math.MaxInt64:
		return cell{text: []byte("infinity"), isJSONString: true}, scratch
	case vector.GetInt64(row) == -math.MaxInt64:
		return cell{text: []byte("-infinity"), isJSONString: true}, scratch
	default:
		return newTimeCell(time.UnixMicro(vector.GetInt64(row)), scratch)
	}
}

func newFloatCell(value float64, scratch []byte) (cell, []byte) {
	extendedScratch := extjson.AppendFloatText(scratch, value)
	isNonFinite := math.IsNaN(value) || math.IsInf(value, 0)
	return cell{text: extendedScratch[len(scratch):], isJSONString: isNonFinite}, extendedScratch
}

func newTimeCell(timestamp time.Time, scratch []byte) (cell, []byte) {
	extendedScratch := timestamp.UTC().AppendFormat(scratch, time.RFC3339Nano)
	return cell{text: extendedScratch[len(scratch):], isJSONString: true}, extendedScratch
}

// convertDriverValue returns the cell for a value that was scanned with database/sql.
func (c column) convertDriverValue(value any) (result cell) {
	switch typedValue := value.(type) {
	case nil:
		result.isNull = true
	case float64:
		result, _ = newFloatCell(typedValue, nil)
	case float32:
		result, _ = newFloatCell(float64(typedValue), nil)
	case time.Time:
		result, _ = newTimeCell(typedValue, nil)
	default:
		result = cell{text: fmt.Append(nil, typedValue), isJSONString: c.class != classNumber}
	}
	return result
}
