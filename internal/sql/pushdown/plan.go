// Package pushdown splits a statement into a MongoDB aggregation pipeline for each call of live(), and a remainder
// statement for DuckDB.
//
// The remainder still filters, sorts and limits, so a pipeline may return a superset of the rows that the result
// depends on. A pipeline that groups returns partial aggregates, which the remainder merges.
package pushdown

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
)

// FunctionName is the name of the table function that reads MongoDB.
const FunctionName = "live"

// Options holds the inputs of the planner other than the statement.
type Options struct {
	Engine *Engine
	// ResolveTable returns the table for the argument of a call of live().
	ResolveTable func(name string) (*Table, error)
	// FilterOnlyReasons maps the tag of a scan to the reason why neither its limit nor its aggregates may be pushed.
	FilterOnlyReasons map[int]string
	// NoGroupingReason, if not empty, disables aggregate pushdown for every scan and is reported as the reason.
	NoGroupingReason string
	// Explain also sets Scan.UngroupedReason for aggregates that are never pushed, which needs an extra query.
	Explain bool
}

// Plan is a statement that is split between MongoDB and DuckDB.
type Plan struct {
	// RemainderSQL is the statement for DuckDB. Its call of live() for Scans[N-1] has the tag N (see ParseTag).
	RemainderSQL string
	Scans        []*Scan
}

// Scan is the work that MongoDB does for one call of live().
type Scan struct {
	Table *Table
	// Filters has the SQL of each conjunct. PushedFilters are those that the server evaluates, and ResidualFilters are
	// those that only DuckDB evaluates exactly. A conjunct is in both if its pushed query matches extra rows.
	Filters, PushedFilters, ResidualFilters []string
	// Grouping is set if the server aggregates. If the statement aggregates and the server does not, UngroupedReason
	// is the reason.
	Grouping        *Grouping
	UngroupedReason string
	// NamesAllColumns is true if the statement refers to columns only by name, so that it would not read a new one.
	NamesAllColumns bool

	filter condition
	topN   *topN
}

// GetUncheckedTypes returns the columns that a pushed limit depends on, with the BSON types that the pushed filter
// matches without comparing the value. The limit is invalid if the server returns such a value, or a value of a
// compared type that is NULL in its column. The result is nil if no limit is pushed.
func (s *Scan) GetUncheckedTypes() map[*Column][]rawbson.Type {
	if s.topN == nil {
		return nil
	}
	uncheckedTypes := map[*Column][]rawbson.Type{}
	for _, key := range s.topN.sortKeys {
		uncheckedTypes[key.Column] = nil
	}
	maps.Copy(uncheckedTypes, s.filter.uncheckedTypes)
	return uncheckedTypes
}

// IsLimitPushed reports whether the server limits the rows.
func (s *Scan) IsLimitPushed() bool { return s.topN != nil }

// IsSortPushed reports whether the server sorts the rows before it limits them.
func (s *Scan) IsSortPushed() bool { return s.topN != nil && len(s.topN.sortKeys) > 0 }

type planner struct {
	Options
	ctx           context.Context
	root          ast.Node
	scans         []*Scan
	tagInsertions []tagInsertion
	err           error
}

// New returns the plan for statement, which must be a single query that DuckDB can bind.
func New(ctx context.Context, statement string, options Options) (*Plan, error) {
	p := &planner{Options: options, ctx: ctx}
	tree, err := p.parseStatement(statement)
	if err != nil {
		return nil, err
	}
	p.root = tree.GetChildren("statements")[0].GetChild("node")
	ast.Walk(tree, func(candidate ast.Node) bool {
		if candidate.Type() == "SELECT_NODE" {
			p.planSelect(candidate)
		}
		return p.err == nil
	})
	if p.err != nil {
		return nil, p.err
	}
	remainder, err := p.buildRemainder(statement, tree)
	return &Plan{remainder, p.scans}, err
}

func (p *planner) parseStatement(statement string) (ast.Node, error) {
	tree, err := ast.Parse(p.ctx, p.Engine.conn.Conn, statement)
	if err != nil {
		return nil, err
	}
	if len(tree.GetList("statements")) != 1 {
		return nil, errRoundTripFailed
	}
	return tree, nil
}

func (p *planner) formatStatement(tree ast.Node) (string, error) {
	return ast.Format(p.ctx, p.Engine.conn.Conn, tree)
}

// formatExpression returns the SQL of expression. It records a failure in p.err.
func (p *planner) formatExpression(expression ast.Node) string {
	statement, err := p.formatStatement(ast.NewSelectStatement(expression))
	p.err = errors.Join(p.err, err)
	return strings.TrimPrefix(statement, "SELECT ")
}
