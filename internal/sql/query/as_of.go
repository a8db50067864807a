package query

import (
	"context"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
	"github.com/kyma-connect/kyma-connect/internal/storage/asof"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// loadAsOfPlan is loadPlan for a statement that has a point in time. The result has no current-state table.
func (v *viewSet) loadAsOfPlan(ctx context.Context, name warehouse.TableName) (*materializer.ReadPlan, error) {
	plan := v.asOfPlansByTable[name]
	if plan == nil {
		var err error
		if plan, err = asof.NewPlan(ctx, v.warehouse, name, *v.asOf); err != nil {
			return nil, err
		}
		v.asOfPlansByTable[name] = plan
	}
	return &materializer.ReadPlan{History: plan.History.Table, LatestHistory: plan.History.Table}, nil
}

// buildAsOfQuery returns the query of view at the statement's point in time, after loadAsOfPlan.
func (v *viewSet) buildAsOfQuery(
	ctx context.Context, view viewSpec, viewTable viewsql.Table, keys []string,
) (_ string, err error) {
	plan := v.asOfPlansByTable[view.table]
	if err := plan.CheckNotPurged(); err != nil {
		return "", err
	}
	for _, warning := range plan.ListWarnings() {
		if !slices.Contains(v.warnings, warning) {
			v.warnings = append(v.warnings, warning)
		}
	}
	files := plan.KnownFiles
	isRanked := !view.isHistory && v.includeDeleted
	if isRanked { // The query needs the truncate records, which have no key.
		keys = nil
	} else if !view.isHistory {
		if files, err = plan.SelectCurrentRows(ctx); err != nil {
			return "", err
		}
	}
	if err := v.prepareScan(ctx, &viewTable.History, plan.History.Table, files, keys); err != nil {
		return "", err
	}
	if isRanked {
		return viewTable.BuildRankingQuery(true), nil
	}
	return viewTable.BuildHistoryQuery(), nil
}
