package pushdown

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
)

// Engine gives the planner access to DuckDB, so that the planner implements no SQL parsing or casting of its own.
type Engine struct {
	conn *duckdb.Conn
	// functionTypes maps each DuckDB function to its type. It is loaded on first use.
	functionTypes map[string]string
}

// NewEngine returns an Engine that runs its queries on conn, in the transaction that conn has open.
func NewEngine(conn *duckdb.Conn) *Engine { return &Engine{conn: conn} }

// castConstants casts constant expressions to the type in which they would be compared with a value of sqlType. It
// returns that type, and each value as a string or as nil for NULL. Timestamps are in microseconds.
func (e *Engine) castConstants(
	ctx context.Context, sqlType string, expressions []string,
) (commonType string, values []*string, err error) {
	valueExpression := "CAST(v AS VARCHAR)"
	if sqlType == string(duckdb.TimestampTZ) {
		valueExpression = "coalesce(CAST(epoch_us(v) AS VARCHAR), " + valueExpression + ")"
	}
	// A list resolves its common type as a comparison does. TRY prevents a failed cast from aborting the transaction.
	query := fmt.Sprintf("SELECT typeof(v), %s FROM (SELECT unnest(TRY([CAST(NULL AS %s), %s])) AS v)",
		valueExpression, sqlType, strings.Join(expressions, ", "))
	err = e.conn.QueryStringPairs(ctx, query, func(typeName string, value *string) {
		commonType = typeName
		values = append(values, value)
	})
	if err != nil || len(values) != len(expressions)+1 {
		return "", nil, errors.Join(fmt.Errorf("the constants have no common type with %s", sqlType), err)
	}
	return commonType, values[1:], nil
}

// getFunctionType returns the type of function, such as "scalar" or "aggregate". The first call is slow, because it
// lists all functions.
func (e *Engine) getFunctionType(ctx context.Context, function string) string {
	if e.functionTypes == nil {
		e.functionTypes = map[string]string{}
		// If the query fails, every function has an empty type, and the planner pushes fewer operations.
		_ = e.conn.QueryStringPairs(ctx, `SELECT function_name, min(function_type) FROM duckdb_functions()
			WHERE function_type IN ('aggregate', 'macro', 'scalar') GROUP BY ALL`,
			func(name string, functionType *string) { e.functionTypes[name] = *functionType })
	}
	return e.functionTypes[function]
}
