package mixedtypes

import (
	"fmt"
	"strings"
)

// Query is a statement with a deterministic result.
type Query struct {
	SQL string
	// IsOrdered is true if the order of the rows is also deterministic.
	IsOrdered bool
}

// expressionGenerator generates expressions over one call of live().
type expressionGenerator struct {
	Generator
	qualifier, separator string
}

func (g expressionGenerator) formatColumn(field fieldSpec) string {
	return g.qualifier + `"` + strings.ReplaceAll(field.path, ".", g.separator) + `"`
}

// pickField returns a random field. It returns those for which the server can never aggregate less often.
func (g expressionGenerator) pickField() fieldSpec {
	field := pickRandom(g.Generator, fieldSpecs...)
	if strings.HasPrefix(field.path, driftingPath) || field.path == "tags" {
		return pickRandom(g.Generator, field, pickRandom(g.Generator, fieldSpecs...))
	}
	return field
}

func (g expressionGenerator) generateColumn() string {
	return g.formatColumn(g.pickField())
}

func (g expressionGenerator) generateList(maxCount int, separator string, generateItem func() string) string {
	items := make([]string, 1+g.IntN(maxCount))
	for i := range items {
		items[i] = generateItem()
	}
	return strings.Join(items, separator)
}

func (g expressionGenerator) generatePredicate(depth int) string {
	random := g.Generator
	field := g.pickField()
	column := g.formatColumn(field)
	negation := pickRandom(random, "", "", "NOT ")
	generateLiteral := func() string {
		if random.IntN(25) == 0 {
			return "NULL"
		}
		return pickRandom(random, field.literals...)
	}
	operator := pickRandom(random, "=", "=", "<>", "<", "<=", ">", ">=")
	switch percentile := random.IntN(100); {
	case percentile < 25 && depth > 0:
		return fmt.Sprintf("%s(%s %s %s)",
			negation, g.generatePredicate(depth-1), pickRandom(random, "AND", "OR", "OR"), g.generatePredicate(depth-1))
	case percentile < 35:
		return fmt.Sprintf("%s IS %sNULL", column, pickRandom(random, "", "NOT "))
	case percentile < 45:
		return fmt.Sprintf("%s %sIN (%s)", column, negation, g.generateList(3, ", ", generateLiteral))
	case percentile < 52:
		return fmt.Sprintf("%s %sBETWEEN %s AND %s", column, negation, generateLiteral(), generateLiteral())
	case percentile < 60:
		stringField := pickRandom(random, fieldSpecs[4], fieldSpecs[5], fieldSpecs[9])
		pattern := pickRandom(random,
			"a%", "ab%", "a.%", "$%", "a_%", "a%c", "%", "paid", "é%", "pa%", "30%", "\U0010FFFF%")
		return fmt.Sprintf("%s %sLIKE '%s'", g.formatColumn(stringField), negation, pattern)
	case percentile < 63:
		keys := g.generateList(3, ", ", func() string { return pickRandom(random, keyLiterals...) })
		return fmt.Sprintf("%s_kyma_pk %sIN (%s)", g.qualifier, negation, keys)
	case percentile < 65:
		return negation + g.qualifier + "b"
	case percentile < 69:
		return fmt.Sprintf("%sk %% 3 = 0", g.qualifier) // The planner never pushes this predicate.
	case percentile < 75:
		return fmt.Sprintf("%s %s %s", generateLiteral(), operator, column)
	}
	return fmt.Sprintf("%s%s %s %s", negation, column, operator, generateLiteral())
}

func (g expressionGenerator) generateWhereClause() string {
	if g.IntN(5) == 0 {
		return ""
	}
	return " WHERE " + g.generateList(2, " AND ", func() string { return g.generatePredicate(2) })
}

func (g expressionGenerator) generateAggregate() string {
	random := g.Generator
	switch field := g.pickField(); {
	case random.IntN(5) == 0:
		return "count(*)"
	case field.hasExactSum && random.IntN(4) > 0:
		return pickRandom(random, "sum", "avg") + "(" + g.formatColumn(field) + ")"
	case field.path == "l" && random.IntN(2) == 0:
		return "sum(l) FILTER (false), count(l)"
	default:
		return pickRandom(random, "min", "max", "count") + "(" + g.formatColumn(field) + ")"
	}
}

func (g expressionGenerator) generateSortDirection() string {
	return pickRandom(g.Generator, "", " DESC") + pickRandom(g.Generator, "", "", " NULLS FIRST")
}

// GenerateQuery returns a random statement over one or two of collections.
func (g Generator) GenerateQuery(database string, collections []string, separator string) Query {
	expressions := expressionGenerator{g, "", separator}
	generateSource := func() string { return fmt.Sprintf("live('%s.%s')", database, pickRandom(g, collections...)) }
	generateFromWhere := func() string { return " FROM " + generateSource() + expressions.generateWhereClause() }
	limit := fmt.Sprintf(" LIMIT %d%s", 1+g.IntN(12), pickRandom(g, "", "", " OFFSET 3", " OFFSET 60"))
	switch percentile := g.IntN(100); {
	case percentile < 5:
		return Query{SQL: strings.TrimSpace(generateFromWhere())}
	case percentile < 7:
		return Query{SQL: "SELECT k, COLUMNS('^" + pickRandom(g, "i", "s", "t", "v") + "')" + generateFromWhere()}
	case percentile < 10:
		element := pickRandom(g, "unnest(tags)", "unnest(items)", "unnest(items).n", "unnest(grid, recursive := true)")
		return Query{SQL: "SELECT k, " + element + " AS element" + generateFromWhere()}
	case percentile < 13:
		return Query{SQL: "SELECT item.n, count(*), max(item.cost) FROM " + generateSource() +
			", unnest(items) u(item)" + expressions.generateWhereClause() + " GROUP BY ALL"}
	case percentile < 25:
		return Query{SQL: "SELECT k, " + expressions.generateList(2, ", ", expressions.generateColumn) +
			generateFromWhere()}
	case percentile < 38: // Only the sort key is selected, so rows that tie are identical.
		key := pickRandom(g,
			expressions.generateColumn(), expressions.generateColumn(), expressions.generateColumn(), "_id", "_kyma_pk")
		return Query{"SELECT " + key + " AS sort_key" + generateFromWhere() +
			" ORDER BY " + pickRandom(g, key, "sort_key", "1") + expressions.generateSortDirection() + limit, true}
	case percentile < 48:
		keys := expressions.generateList(2, ", ", func() string {
			return expressions.generateColumn() + expressions.generateSortDirection()
		})
		return Query{"SELECT k, " + expressions.generateColumn() + generateFromWhere() +
			" ORDER BY " + keys + ", k" + limit, true}
	case percentile < 53: // Without ORDER BY, only the number of rows is deterministic.
		return Query{SQL: "SELECT count(*) FROM (SELECT k" + generateFromWhere() + limit + ")"}
	case percentile < 70:
		return Query{SQL: "SELECT " + expressions.generateList(3, ", ", expressions.generateAggregate) +
			generateFromWhere()}
	case percentile < 90:
		keys := expressions.generateList(2, ", ", expressions.generateColumn)
		return Query{SQL: "SELECT " + keys + ", " + expressions.generateList(2, ", ", expressions.generateAggregate) +
			generateFromWhere() + " GROUP BY " + pickRandom(g, "ALL", keys, keys, "ROLLUP ("+keys+")") +
			pickRandom(g, "", "", " HAVING count(*) > 1")}
	}
	leftSide := expressionGenerator{g, "x.", separator}
	rightSide := expressionGenerator{g, "y.", separator}
	return Query{SQL: fmt.Sprintf("SELECT x.k, y.k, %s FROM %s x %s JOIN %s y ON x.k = y.k + 1 AND %s WHERE %s AND %s",
		rightSide.generateColumn(), generateSource(), pickRandom(g, "INNER", "LEFT", "RIGHT", "FULL"), generateSource(),
		pickRandom(g, leftSide, rightSide).generatePredicate(0),
		leftSide.generatePredicate(1), rightSide.generatePredicate(0))}
}
