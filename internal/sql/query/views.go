package query

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
	"github.com/kyma-connect/kyma-connect/internal/storage/asof"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// viewOptions configures a viewSet.
type viewOptions struct {
	// includeDeleted is Options.IncludeDeleted.
	includeDeleted bool
	// ignoresCurrentTables makes the views read only histories.
	ignoresCurrentTables bool
	// keepsAllColumns gives the views of a wide table the columns that the statement does not name, too.
	keepsAllColumns bool
	// asOf is Options.AsOf.
	asOf *time.Time
}

// viewSet creates the DuckDB views of a warehouse's tables for one statement.
type viewSet struct {
	viewOptions
	conn      *duckdb.Conn
	warehouse *warehouse.Warehouse

	// foldedStatement is the statement in lowercase.
	foldedStatement string
	// plannedTables is the set of the tables whose current-state table may be read.
	plannedTables    map[warehouse.TableName]bool
	plansByTable     map[warehouse.TableName]*materializer.ReadPlan
	asOfPlansByTable map[warehouse.TableName]*asof.Plan
	// warnings has the reasons for which the views may differ from the source at asOf.
	warnings []string
	// currentTablePaths lists the files of current-state tables that the views read.
	currentTablePaths []string
	// hasOmittedColumns is true if a view lacks columns that the statement does not name.
	hasOmittedColumns bool
	releaseFuncs      []func()
	// rowCount is the number of rows in the extents that the views read.
	rowCount int64
}

// releaseFiles releases the local files that the views read. Call it after the statement has finished.
func (v *viewSet) releaseFiles() {
	for _, release := range v.releaseFuncs {
		release()
	}
}

// isCurrentTableError reports whether err names a file of a current-state table that the views read.
func (v *viewSet) isCurrentTableError(err error) bool {
	return slices.ContainsFunc(v.currentTablePaths, func(path string) bool {
		return strings.Contains(err.Error(), path)
	})
}

// viewSpec identifies a view: the current state of table or, if isHistory is true, its history.
type viewSpec struct {
	name      warehouse.TableName
	table     warehouse.TableName
	isHistory bool
}

// createViews creates the views that statement refers to. If statement lists tables, or refers to no view or to one
// that does not exist, createViews also creates the other views, so that DuckDB can list or suggest them. Those views
// have no extents, because extents may have to be downloaded.
func (v *viewSet) createViews(ctx context.Context, statement string) error {
	info, err := analyzeStatement(ctx, v.conn.Conn, statement)
	if err != nil {
		return err
	}
	if _, err := v.conn.ExecContext(ctx, viewsql.BuildMacroScript()); err != nil {
		return err
	}
	listing, err := v.warehouse.FindTables(ctx, info.qualifiedTableNames)
	if err != nil {
		return err
	}
	names := v.warehouse.AppendResetTables(ctx, listing.Names)
	slices.SortFunc(names, func(a, b warehouse.TableName) int { return strings.Compare(b.String(), a.String()) })
	viewsByFoldedName := map[string][]viewSpec{}
	isReferenced := map[string]bool{}
	v.foldedStatement = flatten.FoldCase(statement)
	v.plannedTables = map[warehouse.TableName]bool{}
	v.plansByTable = map[warehouse.TableName]*materializer.ReadPlan{}
	v.asOfPlansByTable = map[warehouse.TableName]*asof.Plan{}
	for _, name := range names {
		historyName := warehouse.TableName{Schema: name.Schema, Table: name.Table + warehouse.HistorySuffix}
		for _, view := range []viewSpec{{name, name, false}, {historyName, name, true}} {
			foldedName := flatten.FoldCase(view.name.String())
			viewsByFoldedName[foldedName] = append(viewsByFoldedName[foldedName], view)
			if v.mayReferTo(view.name) {
				isReferenced[foldedName] = true
			}
		}
		isCurrentStateReferenced := isReferenced[flatten.FoldCase(name.String())]
		v.plannedTables[name] = isCurrentStateReferenced && !v.includeDeleted && !v.ignoresCurrentTables
	}
	isUnknown := func(name string) bool { return !isReferenced[flatten.FoldCase(name)] }
	createsAllViews := len(isReferenced) == 0 || info.listsTables ||
		slices.ContainsFunc(info.qualifiedTableNames, isUnknown)
	for foldedName, collidingViews := range viewsByFoldedName {
		if !createsAllViews && !isReferenced[foldedName] {
			continue
		}
		for name, view := range assignViewNames(collidingViews, statement) {
			definition, err := v.buildViewQuery(ctx, view, isReferenced[foldedName], info)
			if (objectstore.IsDenied(err) || warehouse.IsFileDamaged(err)) && !isReferenced[foldedName] {
				continue
			}
			if err == nil {
				_, err = v.conn.ExecContext(ctx, fmt.Sprintf(
					"CREATE SCHEMA IF NOT EXISTS %s; CREATE OR REPLACE VIEW %[1]s.%s AS %s",
					formatViewSchema(view.name.Schema), viewsql.QuoteIdentifier(name), definition))
			}
			if err != nil {
				return fmt.Errorf("cannot read table %s: %w", view.table, err)
			}
		}
	}
	return nil
}

// mayReferTo reports whether the statement has both parts of viewName. The table's name alone would select the tables
// of every tenant's database. Only the default schema, main, can be omitted.
func (v *viewSet) mayReferTo(viewName warehouse.TableName) bool {
	database := flatten.FoldCase(viewName.Schema)
	return (database == "main" || containsWord(v.foldedStatement, database)) &&
		containsWord(v.foldedStatement, flatten.FoldCase(viewName.Table))
}

// containsWord reports whether statement contains name, verbatim or with its quotes escaped, as a complete word.
func containsWord(statement, name string) bool {
	for _, word := range []string{name, strings.ReplaceAll(name, `"`, `""`)} {
		pattern := `(^|\W)` + regexp.QuoteMeta(word) + `($|\W)`
		if strings.Contains(statement, word) && regexp.MustCompile(pattern).MatchString(statement) {
			return true
		}
	}
	return false
}

// assignViewNames names collidingViews, whose names differ only in case and are therefore equal in DuckDB. Each view
// gets a name with a numeric suffix. If statement contains the case-sensitive name of exactly one view, that view also
// gets the name without a suffix. Otherwise that name stays undefined, and DuckDB's error suggests the suffixed names.
func assignViewNames(collidingViews []viewSpec, statement string) map[string]viewSpec {
	if len(collidingViews) == 1 {
		return map[string]viewSpec{collidingViews[0].name.Table: collidingViews[0]}
	}
	viewsByName := map[string]viewSpec{}
	var exactMatches []viewSpec
	for i, view := range collidingViews {
		viewsByName[flatten.GetCaseVariant(view.name.Table, i+1)] = view
		if containsWord(statement, view.name.Table) && containsWord(statement, view.name.Schema) {
			exactMatches = append(exactMatches, view)
		}
	}
	if len(exactMatches) == 1 {
		viewsByName[exactMatches[0].name.Table] = exactMatches[0]
	}
	return viewsByName
}
