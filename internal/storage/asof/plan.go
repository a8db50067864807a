// Package asof selects the rows of a history that were known at a point in time, by their observation time.
package asof

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Plan lists the rows of a table that were known at one time.
type Plan struct {
	// History is the table's history at that time, which a schema reset may have archived since.
	History *warehouse.Version
	// KnownFiles has the extents of History, with the rows deleted that were observed later.
	KnownFiles []*warehouse.DataFile

	point   time.Time
	summary *summary
}

// NewPlan scans the system columns of the history that the table name had at point.
func NewPlan(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, point time.Time,
) (*Plan, error) {
	archives, err := store.ListArchivedTables(ctx, name)
	if err != nil {
		return nil, err
	}
	// candidates starts with the history that was being written at point, and continues with the older ones.
	var candidates []warehouse.TableName
	for _, archive := range append(archives, warehouse.ArchivedTable{Name: name}) {
		candidates = slices.Insert(candidates, 0, archive.Name)
		if archive.ResetAt.After(point) {
			break
		}
	}
	var plan *Plan
	for _, candidate := range candidates {
		if plan, err = scanTable(ctx, store, candidate, point); err != nil || plan.replacesPredecessor() {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if untilMillis := plan.summary.undatedUntilMillis; untilMillis != 0 {
		return nil, fmt.Errorf("its rows that were written until %s have no _kyma_observed_at, so they may have "+
			"values from after %s. Use --as-of %[1]s or later, or filter %[3]s__changes by _kyma_event_at",
			formatMillis(untilMillis), formatTime(point), plan.History.Name)
	}
	return plan, nil
}

func scanTable(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, point time.Time,
) (*Plan, error) {
	table, err := store.LoadTable(ctx, name)
	if err != nil {
		return nil, err
	}
	plan := &Plan{point: point}
	if plan.History, err = table.ReadVersion(); err != nil {
		return nil, err
	}
	plan.KnownFiles, plan.summary, err = scanHistory(ctx, plan.History, point.UnixMilli())
	return plan, err
}

// replacesPredecessor reports whether History had the table's state at p.point. After a reset, the previous history has
// it until each of its namespaces has a snapshot, or until resync --finish-reset. If the table lacks the time of that
// command, a namespace that never gets a snapshot counts as complete.
func (p *Plan) replacesPredecessor() bool {
	if len(p.History.ListAwaitedSnapshots()) > 0 {
		return false
	}
	if finishedAt := p.History.GetResetFinishTime(); !finishedAt.IsZero() {
		return !finishedAt.After(p.point)
	}
	if p.CheckNotPurged() != nil { // The purge may have removed the truncate records that were known.
		return true
	}
	for namespace := range p.History.GetPredecessor().HighWaterMarks {
		isPending := len(p.KnownFiles) == 0 || p.summary.hasLaterSnapshot[namespace]
		if isPending && p.summary.truncateLSNs[namespace] == "" {
			return false
		}
	}
	return true
}

// SelectCurrentRows returns KnownFiles with every row deleted that was not part of current state.
func (p *Plan) SelectCurrentRows(ctx context.Context) ([]*warehouse.DataFile, error) {
	return materializer.SelectLatestRows(ctx, p.History, p.KnownFiles, p.summary.truncateLSNs)
}

// CheckNotPurged returns an error if a purge may have removed rows that were current.
func (p *Plan) CheckNotPurged() error {
	if completeFrom := p.summary.completeFromMillis; completeFrom > p.point.UnixMilli() {
		return fmt.Errorf("its history was purged up to %s, so its state at %s is unknown. "+
			"Use --as-of %[1]s or later, or query a backup", formatMillis(completeFrom), formatTime(p.point))
	}
	return nil
}

// ListWarnings returns the reasons for which the rows may differ from those that the source had.
func (p *Plan) ListWarnings() (warnings []string) {
	addWarning := func(format string, arguments ...any) {
		prefix := fmt.Sprintf("%s as of %s: ", p.History.Name, formatTime(p.point))
		warnings = append(warnings, prefix+fmt.Sprintf(format, arguments...))
	}
	const postImageAdvice = "Enable post-images on the collection to record every version."
	summary := p.summary
	switch {
	case len(p.KnownFiles) == 0 && summary.minObservedMillis != math.MaxInt64:
		addWarning("there are no rows, because the history starts later, at %s.",
			formatMillis(summary.minObservedMillis))
	case summary.hasIncompleteSnapshot():
		addWarning("a snapshot was in progress, so documents may be missing or outdated.")
	case p.History.GetResetFinishTime().After(p.point):
		addWarning("its reset was incomplete, and the archived history was dropped, so documents may be missing.")
	}
	switch {
	case summary.lateCount > 0:
		addWarning("lookups may have skipped versions. Changes that had happened by then, but were read later, "+
			"are left out: %s. "+postImageAdvice, humanize.Comma(summary.lateCount))
	case summary.hasLaterDelete && (summary.hasLookup || !summary.hasExactUpdate):
		addWarning("lookups may have skipped versions of the documents that were deleted later, because a lookup " +
			"finds no deleted document. " + postImageAdvice)
	}
	if erasedAt := p.History.GetRemovals().ErasedAt; erasedAt.After(p.point) {
		addWarning("the versions and values that were erased, last at %s, are missing.", formatTime(erasedAt))
	}
	losses := p.History.ListLostHistory()
	for _, loss := range losses {
		if !p.point.Before(loss.From) && !summary.isTruncatedAfter(loss.To) {
			addWarning("the history has lost %s, so documents may be missing, outdated or deleted.", loss)
		}
	}
	if len(losses) == 0 && p.History.RowLoss.Sequence != 0 {
		addWarning("another program has removed rows, so documents may be missing, outdated or deleted.")
	}
	return warnings
}
