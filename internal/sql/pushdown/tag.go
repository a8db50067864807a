package pushdown

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/sql/ast"
)

// formatTag returns the prefix that identifies a call of live() in the remainder, as in live('$1$' || 'shop.orders').
// The prefix is unambiguous because a database name cannot contain a dollar sign.
func formatTag(tag int) string { return fmt.Sprintf("$%d$", tag) }

// ParseTag splits the argument of a call of live() into its tag and the collection name. tag is 0 if there is none.
func ParseTag(argument string) (tag int, name string) {
	if parts := strings.SplitN(argument, "$", 3); len(parts) == 3 && parts[0] == "" {
		if tag, err := strconv.Atoi(parts[1]); err == nil {
			return tag, parts[2]
		}
	}
	return 0, argument
}

// tagInsertion is a tag and the byte offset in the statement at which to insert it.
type tagInsertion struct{ tag, offset int }

// tagCall prefixes the argument of function, the call for the last element of p.scans, with that scan's tag.
func (p *planner) tagCall(function ast.Node) {
	argument := function.GetArguments()[0]
	offset := argument.GetOffset()
	p.tagInsertions = append(p.tagInsertions, tagInsertion{len(p.scans), offset})
	tagLiteral := ast.NewLiteral("STRING", formatTag(len(p.scans)))
	function["arguments"] = ast.NewArgumentList(ast.NewInfixCall("||", tagLiteral, argument))
}

// errRoundTripFailed is returned if the SQL that DuckDB generates from a syntax tree does not parse to the same tree.
var errRoundTripFailed = errors.New("the statement's syntax tree does not round-trip through DuckDB's SQL formatter")

// buildRemainder returns the SQL for tree, the rewritten syntax tree of statement. DuckDB does not format every tree
// losslessly, so buildRemainder first tries statement itself with the tags inserted.
func (p *planner) buildRemainder(statement string, tree ast.Node) (string, error) {
	slices.SortFunc(p.tagInsertions, func(a, b tagInsertion) int { return cmp.Compare(b.offset, a.offset) })
	taggedSQL := statement
	for _, insertion := range p.tagInsertions {
		offset := min(insertion.offset, len(taggedSQL))
		taggedSQL = taggedSQL[:offset] + "'" + formatTag(insertion.tag) + "' || " + taggedSQL[offset:]
	}
	if p.parsesTo(taggedSQL, tree) {
		return taggedSQL, nil
	}
	originalTree, err := p.parseStatement(statement)
	if err != nil {
		return "", err
	}
	formattedSQL, err := p.formatStatement(originalTree)
	if err != nil || !p.parsesTo(formattedSQL, originalTree) {
		return "", errRoundTripFailed
	}
	return p.formatStatement(tree)
}

func (p *planner) parsesTo(statement string, tree ast.Node) bool {
	parsedTree, err := p.parseStatement(statement)
	return err == nil && ast.EqualIgnoringLocation(parsedTree, tree)
}
