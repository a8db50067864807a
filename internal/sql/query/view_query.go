package query

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// buildViewQuery returns the query of view. If isReferenced is false, the query has the view's columns but fails when
// it is read. If info.predicate is set, the query is correct only for the documents that satisfy it.
func (v *viewSet) buildViewQuery(
	ctx context.Context, view viewSpec, isReferenced bool, info statementInfo,
) (string, error) {
	loadPlan := v.loadPlan
	if v.asOf != nil && isReferenced {
		loadPlan = v.loadAsOfPlan
	}
	plan, err := loadPlan(ctx, view.table)
	if err != nil {
		return "", err
	}
	if view.isHistory {
		plan = &materializer.ReadPlan{History: plan.LatestHistory}
	}
	viewTable := viewsql.Table{
		IsColumnNamed:     func(name string) bool { return containsWord(v.foldedStatement, flatten.FoldCase(name)) },
		MayReadAllColumns: !info.namesAllColumns || v.keepsAllColumns,
	}
	if viewTable.Schema, err = plan.History.Schema(); err != nil {
		return "", err
	}
	if viewTable.History.Columns, err = plan.History.ResolveColumns(viewTable.Schema); err != nil {
		return "", err
	}
	v.hasOmittedColumns = v.hasOmittedColumns || viewTable.OmitsColumns()
	buildHistoryBasedQuery := func() string {
		if view.isHistory {
			return viewTable.BuildHistoryQuery()
		}
		return viewTable.BuildRankingQuery(v.includeDeleted)
	}
	if !isReferenced {
		message := "to read " + view.name.String() + ", write its name literally in the statement"
		return viewsql.BuildFailingQuery(buildHistoryBasedQuery(), message), nil
	}
	keys := extractKeyFilter(info.predicate, viewTable.Schema)
	if !view.isHistory {
		if viewTable.DynamicFilter, err = registerDynamicFilter(v.conn, viewTable.Schema); err != nil {
			return "", err
		}
	}
	if v.asOf != nil {
		return v.buildAsOfQuery(ctx, view, viewTable, keys)
	}
	if !view.isHistory && plan.Current != nil {
		// The history has every row, so an error in reading the current-state table does not fail the statement.
		if query, err := v.buildPlannedQuery(ctx, viewTable, prunePlan(plan, info.predicate), keys); err == nil {
			return query, nil
		}
	}
	if !view.isHistory && plan.History.IsRepairIncomplete() { // A document whose tombstone was lost would reappear.
		return "", warehouse.NewRowLossError(view.table)
	}
	extents, err := plan.History.ListExtents()
	if err != nil {
		return "", err
	}
	extents = slices.DeleteFunc(extents, func(historyExtent warehouse.Extent) bool {
		return !mayContainKeys(historyExtent, keys) && !mayContainTruncateRecord(historyExtent)
	})
	if viewTable.History.Files, err = v.acquireFiles(ctx, plan.History, extents); err != nil {
		return "", err
	}
	return buildHistoryBasedQuery(), nil
}

// loadPlan returns the same plan for each call with name, so that the two views of a table read the same history
// commit. The plan has no current-state table unless name is in v.plannedTables.
func (v *viewSet) loadPlan(ctx context.Context, name warehouse.TableName) (plan *materializer.ReadPlan, err error) {
	if plan = v.plansByTable[name]; plan != nil {
		return plan, nil
	}
	if v.plannedTables[name] {
		plan, err = materializer.PlanRead(ctx, v.warehouse, name)
	} else {
		plan, err = materializer.PlanHistoryRead(ctx, v.warehouse, name)
	}
	if err != nil {
		return nil, err
	}
	v.plansByTable[name] = plan
	return plan, nil
}

// buildPlannedQuery returns a query for the rows of plan, from the files that may contain keys.
func (v *viewSet) buildPlannedQuery(
	ctx context.Context, viewTable viewsql.Table, plan *materializer.ReadPlan, keys []string,
) (string, error) {
	current := viewsql.Scan{Columns: plan.Columns}
	if err := v.prepareScan(ctx, &current, plan.Current, plan.Files, keys); err != nil {
		return "", err
	}
	if err := v.prepareScan(ctx, &viewTable.History, plan.History, plan.Tail, keys); err != nil {
		return "", err
	}
	v.currentTablePaths = append(v.currentTablePaths, current.Files...)
	return viewTable.BuildUnionQuery(current), nil
}

// prepareScan makes scan read the remaining rows of those files of table that may contain keys. It returns an error if
// one of them is missing or has the wrong size.
func (v *viewSet) prepareScan(
	ctx context.Context, scan *viewsql.Scan, table *warehouse.Table, files []*warehouse.DataFile, keys []string,
) (err error) {
	var selectedFiles []*warehouse.DataFile
	var extents []warehouse.Extent
	for _, file := range files {
		if file.DeletedCount < file.RowCount && mayContainKeys(file.Extent, keys) {
			selectedFiles = append(selectedFiles, file)
			extents = append(extents, file.Extent)
		}
	}
	if scan.Files, err = v.acquireFiles(ctx, table, extents); err != nil {
		return err
	}
	for i, path := range scan.Files {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() != extents[i].Size {
			return fmt.Errorf("file %s has %d bytes, expected %d", path, info.Size(), extents[i].Size)
		}
	}
	scan.RowFilter, err = registerRowFilter(v.conn, selectedFiles)
	return err
}

// acquireFiles returns a local path for each of extents, which is valid until releaseFiles is called.
func (v *viewSet) acquireFiles(
	ctx context.Context, table *warehouse.Table, extents []warehouse.Extent,
) (paths []string, err error) {
	paths, release, err := table.GetLocalPaths(ctx, extents)
	if err != nil {
		return nil, err
	}
	v.releaseFuncs = append(v.releaseFuncs, release)
	for _, dataFile := range extents {
		v.rowCount += dataFile.RowCount
	}
	return paths, nil
}
