package ast

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

// Parse returns the syntax tree of statement. If statement is invalid or is not a SELECT, the tree has the keys
// error_type and error_message instead of statements.
func Parse(ctx context.Context, conn *sql.Conn, statement string) (Node, error) {
	treeJSON, err := callScalarFunction(ctx, conn, "json_serialize_sql", statement)
	if err != nil {
		return nil, err
	}
	return decodeTree(treeJSON)
}

// Format returns the SQL of tree. The result does not always parse to an equal tree.
func Format(ctx context.Context, conn *sql.Conn, tree Node) (string, error) {
	return callScalarFunction(ctx, conn, "json_deserialize_sql", encodeTree(tree))
}

func callScalarFunction(ctx context.Context, conn *sql.Conn, function, argument string) (result string, err error) {
	query := "SELECT CAST(" + function + "(" + viewsql.QuoteLiteral(argument) + ") AS VARCHAR)"
	err = conn.QueryRowContext(ctx, query).Scan(&result)
	return result, err
}

func decodeTree(treeJSON string) (tree Node, err error) {
	decoder := json.NewDecoder(strings.NewReader(treeJSON))
	decoder.UseNumber() // Decoding to float64 would round large integers.
	err = decoder.Decode(&tree)
	return tree, err
}

func encodeTree(tree Node) string {
	encoded, _ := json.Marshal(tree) // Marshal cannot fail, because tree contains only JSON types.
	return string(encoded)
}
