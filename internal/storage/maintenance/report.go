package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CompactAll compacts tables, or all tables if it is empty, and prints a summary of each to output. It continues after
// a table fails, and returns the joined errors.
func CompactAll(
	ctx context.Context, store *warehouse.Warehouse, tables []string, options CompactOptions, output io.Writer,
) error {
	names, deniedNames, err := selectTables(ctx, store, tables)
	if err == nil && options.Purge && len(tables) > 0 {
		names, err = appendArchivedTables(ctx, store, names)
	}
	if err != nil {
		return err
	}
	if len(tables) == 0 && len(deniedNames) > 0 {
		fmt.Fprintf(output, "Skipped, because the catalog denies access: %s.\n", strings.Join(deniedNames, ", "))
	} else if len(names) == 0 {
		fmt.Fprintln(output, "The warehouse has no tables.")
	}
	var failures []error
	for _, name := range names {
		report, err := Compact(ctx, store, name, options)
		if err == nil {
			fmt.Fprintf(output, "%s: %s\n", name, report.formatSummary(options))
			continue
		}
		failures = append(failures, fmt.Errorf("cannot compact table %s: %w", name, err))
		if ctx.Err() != nil {
			return errors.Join(failures...)
		}
	}
	store.CheckVersionHints(ctx)
	if options.DryRun {
		fmt.Fprintln(output, "This was a dry run: nothing has changed.")
	} else if options.Purge {
		failures = append(failures, store.VacuumState(ctx))
	}
	return errors.Join(failures...)
}

func selectTables(
	ctx context.Context, store *warehouse.Warehouse, tables []string,
) (names []warehouse.TableName, deniedNames []string, err error) {
	listing, err := store.FindTables(ctx, tables)
	if err != nil {
		return nil, nil, err
	}
	names, err = warehouse.SelectTables(listing.Names, tables)
	return names, listing.DeniedNames, err
}

func (r CompactReport) formatSummary(options CompactOptions) string {
	summary := fmt.Sprintf("extents %d -> %d", r.ExtentsBefore, r.ExtentsAfter)
	if options.Purge {
		verb := "purged"
		if options.DryRun {
			verb = "to purge"
		}
		summary += fmt.Sprintf("; rows %s: %d (%d superseded or deleted, %d truncated, %d tombstones)",
			verb, r.RowCount(), r.SupersededCount, r.TruncatedCount, r.TombstoneCount)
	}
	summary += r.formatOrphanCounts(options)
	if r.RetainedTombstoneCount > 0 {
		summary += fmt.Sprintf("\n  Tombstones kept: %d. Each contains only an _id, and is retained until every "+
			"mongo_cdc checkpoint of its database in this warehouse has passed it and no snapshot is running, "+
			"or until a new snapshot supersedes it.", r.RetainedTombstoneCount)
	}
	if r.Current != nil {
		summary += "\n  Current state: " + r.Current.formatSummary(options)
	}
	return summary
}

func (r CurrentReport) formatSummary(options CompactOptions) string {
	var summary string
	switch {
	case r.IsWaiting:
		return "waits for a complete snapshot of the source"
	case r.RebuildReason != "" && options.DryRun:
		return "to build from the history, because " + r.RebuildReason
	case r.RebuildReason != "":
		summary = "built from the history, because " + r.RebuildReason + "; "
	case r.IsCommitted:
		summary = "caught up; "
	}
	return summary + fmt.Sprintf("data files %d -> %d; deleted rows %d -> %d",
		r.FilesBefore, r.FilesAfter, r.DeletedRowsBefore, r.DeletedRowsAfter) + r.formatOrphanCounts(options)
}

func (c OrphanCounts) formatOrphanCounts(options CompactOptions) (summary string) {
	if !options.DryRun {
		summary += fmt.Sprintf("; files deleted: %d", c.RemovedCount)
	}
	if c.PendingCount > 0 {
		summary += fmt.Sprintf(", left for running queries: %d", c.PendingCount)
	}
	if c.ForeignCount > 0 {
		summary += fmt.Sprintf("\n  Uncommitted files of other programs, which are kept for 3 days: %d.",
			c.ForeignCount)
	}
	return summary
}
