package query

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

// executeStatement writes the rows of statement to result. DuckDB itself formats the values as strings, because the Go
// driver decodes JSON numbers as float64, which rounds large integers.
func (s *Session) executeStatement(ctx context.Context, statement string, result *resultWriter) error {
	isSelect, _, err := s.parseStatement(ctx, statement) // executeNonSelect reports a syntax error with its position.
	if err != nil {
		return err
	}
	if !isSelect {
		return s.executeNonSelect(ctx, statement, result)
	}
	columns, err := s.bindQuery(ctx, statement)
	if err != nil {
		return err
	}
	if s.attempt.CallsLive() {
		// streaming_buffer_size does not count string data, so even 1 MB could buffer gigabytes of large documents.
		if _, err := s.conn.ExecContext(ctx, "SET streaming_buffer_size = '16 bytes'"); err != nil {
			return err
		}
		// planPushdown begins a transaction, so that now() has the same value in the pipeline and in the remainder.
		defer s.rollBackTransaction(ctx)
		statement = s.planPushdown(ctx, statement, columns)
	} else if err := s.limitThreads(ctx, len(columns)); err != nil {
		return err
	}
	return s.streamRelation(ctx, wrapAsRelation(statement), columns, result)
}

const rowsPerWideThread = 100_000

// limitThreads gives a wide result one thread for each rowsPerWideThread rows of the views. Each thread that scans a
// table allocates its own vectors, which take over 100 MB for 1,000 columns.
func (s *Session) limitThreads(ctx context.Context, columnCount int) error {
	if columnCount < viewsql.WideColumnCount || s.views == nil || s.views.rowCount == 0 {
		return nil
	}
	threadCount := 1 + s.views.rowCount/rowsPerWideThread
	_, err := s.conn.ExecContext(ctx, fmt.Sprintf("SET threads = least(current_setting('threads'), %d)", threadCount))
	return err
}

// parseStatement reports whether statement is one SELECT, and the parser's message if its syntax is invalid.
func (s *Session) parseStatement(ctx context.Context, statement string) (isSelect bool, syntaxError string, err error) {
	var selectCount sql.NullInt64
	query := `SELECT json_array_length(tree, '$.statements'),
		CASE WHEN (tree->>'error_type') = 'parser' THEN tree->>'error_message' ELSE '' END
		FROM (SELECT json_serialize_sql(` + viewsql.QuoteLiteral(statement) + `) AS tree)`
	if err := s.conn.QueryRowContext(ctx, query).Scan(&selectCount, &syntaxError); err != nil {
		return false, "", err
	}
	if selectCount.Valid && selectCount.Int64 != 1 {
		return false, "", fmt.Errorf("the SQL has %d statements: pass only one", selectCount.Int64)
	}
	return selectCount.Valid, syntaxError, nil
}

func wrapAsRelation(query string) string { return "query(" + viewsql.QuoteLiteral(query) + ")" }

// bindQuery returns the result columns of query. It skips the slow creation of views if query reads only live().
func (s *Session) bindQuery(ctx context.Context, query string) ([]column, error) {
	if MayCallLive(query) {
		if columns, err := s.describeRelation(ctx, wrapAsRelation(query)); err == nil && s.attempt.CallsLive() {
			return columns, nil
		}
	}
	if err := s.defineViews(ctx, query); err != nil {
		return nil, err
	}
	columns, err := s.describeRelation(ctx, wrapAsRelation(query))
	if err != nil && s.views != nil && s.views.hasOmittedColumns {
		// DuckDB's error suggests similar names, for which it needs every column.
		s.viewOptions.keepsAllColumns = true
		s.invalidateViews()
		return s.bindQuery(ctx, query)
	}
	if err != nil {
		// Executing query directly gives an error that quotes the user's SQL instead of the DESCRIBE wrapper.
		_, originalErr := s.conn.ExecContext(ctx, query)
		return nil, cmp.Or(originalErr, err)
	}
	return columns, nil
}

func (s *Session) defineViews(ctx context.Context, statement string) error {
	if s.views != nil || s.Warehouse == nil {
		return nil
	}
	s.views = &viewSet{viewOptions: s.viewOptions, conn: s.conn, warehouse: s.Warehouse}
	return s.views.createViews(ctx, statement)
}

// invalidateViews makes the next call of defineViews replace the views.
func (s *Session) invalidateViews() {
	s.views.releaseFiles()
	s.views = nil
}

// planPushdown plans the live scans of query, and returns the remainder for DuckDB. If the remainder's column types
// differ from columns, it plans again without aggregate pushdown. If they still differ, it returns query, which pushes
// only projections.
func (s *Session) planPushdown(ctx context.Context, query string, columns []column) string {
	for _, noGroupingReason := range []string{"", "merging partial aggregates does not give the same result columns"} {
		_, _ = s.conn.ExecContext(ctx, "BEGIN") // BEGIN fails only if ctx is done, and then the next calls fail too.
		remainder, err := s.attempt.PlanStatement(ctx, query, s.engine, s.Explain, noGroupingReason)
		if err == nil {
			plannedColumns, err := s.describeRelation(ctx, wrapAsRelation(remainder))
			hasSameType := func(a, b column) bool { return a.sqlType == b.sqlType }
			if err == nil && slices.EqualFunc(plannedColumns, columns, hasSameType) {
				return remainder
			}
		}
		s.rollBackTransaction(ctx)
	}
	return query
}

func (s *Session) rollBackTransaction(ctx context.Context) {
	_, _ = s.conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
}

func (s *Session) streamRelation(ctx context.Context, relation string, columns []column, result *resultWriter) error {
	selectList := make([]string, len(columns))
	for i, resultColumn := range columns {
		selectList[i] = resultColumn.buildOutputExpression(fmt.Sprintf("#%d", i+1))
	}
	result.writeHeader(columns)
	cells := make([]cell, len(columns))
	var scratch []byte
	query := "SELECT " + strings.Join(selectList, ", ") + " FROM " + relation
	return s.conn.StreamQuery(ctx, query, func(vectors []duckdb.Vector, rowCount int) error {
		for row := range rowCount {
			scratch = scratch[:0]
			for i, resultColumn := range columns {
				cells[i], scratch = resultColumn.readCell(&vectors[i], row, scratch)
			}
			if err := result.writeRow(cells); err != nil {
				s.attempt.StopScans()
				return err
			}
		}
		return nil
	})
}

var pivotPattern = regexp.MustCompile(`(?i)\bpivot(_wider)?\b`)

// executeNonSelect executes a statement that is not a single SELECT, such as COPY or EXPLAIN.
func (s *Session) executeNonSelect(ctx context.Context, statement string, result *resultWriter) error {
	if err := s.defineViews(ctx, statement); err != nil {
		return err
	}
	if pivotPattern.MatchString(statement) { // DuckDB expands PIVOT into several statements, which query() rejects.
		_, err := s.conn.ExecContext(ctx, "CREATE OR REPLACE TEMP TABLE kyma_result AS "+statement)
		if err == nil {
			columns, err := s.describeRelation(ctx, "kyma_result")
			if err != nil {
				return err
			}
			return s.streamRelation(ctx, "kyma_result", columns, result)
		}
		// The expanded statements run in one transaction, which stays open after a failure.
		s.rollBackTransaction(ctx)
		if s.attempt.HasFailed() || missingColumnPattern.MatchString(err.Error()) {
			return err
		}
	}
	// To keep the order of a scan, COPY would buffer the rows of every thread but one. ORDER BY still applies.
	if _, err := s.conn.ExecContext(ctx, "SET preserve_insertion_order = false"); err != nil {
		return err
	}
	result.commitAttempt() // The statement may append to a file or a table, so it must not be retried.
	rows, err := s.conn.QueryContext(ctx, statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	columnTypes, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	columns := make([]column, len(columnTypes))
	cells := make([]cell, len(columnTypes))
	values := make([]any, len(columnTypes))
	scanTargets := make([]any, len(columnTypes))
	for i, columnType := range columnTypes {
		columns[i] = newColumn(columnType.Name(), columnType.DatabaseTypeName())
		scanTargets[i] = &values[i]
		if columns[i].class == classJSON {
			return fmt.Errorf("column %q of type %s cannot be printed exactly: use a single SELECT statement",
				columnType.Name(), columns[i].sqlType)
		}
		columns[i].isPlan = columnType.Name() == "explain_value"
	}
	result.writeHeader(columns)
	for err == nil && rows.Next() {
		if err = rows.Scan(scanTargets...); err == nil {
			for i, resultColumn := range columns {
				cells[i] = resultColumn.convertDriverValue(values[i])
			}
			err = result.writeRow(cells)
		}
	}
	return cmp.Or(err, rows.Err())
}

func (s *Session) describeRelation(ctx context.Context, relation string) (columns []column, err error) {
	query := "SELECT column_name, column_type FROM (DESCRIBE FROM " + relation + ")"
	err = s.conn.QueryStringPairs(ctx, query, func(name string, sqlType *string) {
		columns = append(columns, newColumn(name, *sqlType))
	})
	return columns, err
}
