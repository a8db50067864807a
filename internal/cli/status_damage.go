package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// findDamagedTables returns the damaged histories among names and their archived histories, sorted by name. It ignores
// other errors, which the remainder of the status reports.
func findDamagedTables(
	ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName,
) []status.DamagedTable {
	histories, _ := store.FindDamagedTables(ctx, names, warehouse.CheckSmallContent)
	archives, _ := store.FindDamagedArchives(ctx, names, warehouse.CheckSmallContent)
	tables := []status.DamagedTable{}
	for _, table := range slices.Concat(histories, archives) {
		tables = append(tables, status.DamagedTable{
			Table: table.Name.String(), FileCount: table.FileCount,
			Code: string(table.Err.Reason), Cause: table.Err.Cause.Error(), Remedy: table.Err.Remedy,
		})
	}
	slices.SortStableFunc(tables, func(a, b status.DamagedTable) int { return strings.Compare(a.Table, b.Table) })
	// Without mongo_cdc, names has the archived histories too.
	return slices.CompactFunc(tables, func(a, b status.DamagedTable) bool { return a.Table == b.Table })
}

// markDamagedCollection sets the error of collection if one of names is damaged, and reports whether it did.
func markDamagedCollection(report *status.Report, collection *status.Collection, names []warehouse.TableName) bool {
	for _, table := range report.DamagedTables {
		if slices.ContainsFunc(names, func(name warehouse.TableName) bool { return name.String() == table.Table }) {
			collection.Phase = status.Errored
			collection.LastError = new(table.Code + ": table " + table.Table + " is damaged")
			return true
		}
	}
	return false
}
