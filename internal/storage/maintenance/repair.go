package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxPrintedFiles limits the damaged files that the report of a repair names.
const maxPrintedFiles = 10

// RepairTable removes the damaged files from the history name, and prints what it has lost to output. It returns the
// collections that need a snapshot before the table is complete again. It accepts a table that is intact or absent.
func RepairTable(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, isDryRun bool, output io.Writer,
) (incompleteNamespaces []string, err error) {
	repair, err := store.RepairHistory(ctx, name, warehouse.RepairOptions{DryRun: isDryRun, ListOrphans: listOrphans})
	if errors.Is(err, warehouse.ErrNoTable) {
		return nil, nil
	}
	if err == nil && !isDryRun {
		store.CheckVersionHints(ctx)
		err = dropUnloadableCurrentTable(ctx, store, name)
	}
	if err == nil && len(repair.Files) == 0 {
		return reportEarlierRepair(ctx, store, name, output)
	}
	if err != nil {
		return nil, fatal.PrefixCause("cannot check or repair table "+name.String(), err)
	}
	heading := "Repaired"
	if isDryRun {
		heading = "Would repair"
	}
	fmt.Fprintf(output, "%s table %s:\n", heading, name)
	for _, file := range repair.Files[:min(len(repair.Files), maxPrintedFiles)] {
		fmt.Fprintf(output, "  Damaged: %s.\n", file)
	}
	if otherCount := len(repair.Files) - maxPrintedFiles; otherCount > 0 {
		fmt.Fprintf(output, "  Other damaged files: %d.\n", otherCount)
	}
	if repair.Loss == nil {
		fmt.Fprintln(output, "  History lost: none. Every data file is intact.")
	} else {
		fmt.Fprintf(output, "  History lost: %s.\n", repair.Loss)
	}
	return repair.Namespaces, nil
}

func listOrphans(history *warehouse.Table, files []warehouse.File) (map[string]bool, error) {
	knownOrphans, _, err := readOrphanLists(&warehouse.Version{Table: history}, files)
	names := map[string]bool{}
	for name := range knownOrphans {
		names[name] = true
	}
	return names, err
}

// dropUnloadableCurrentTable lets the materializer rebuild a table whose metadata file is lost. In a REST or Glue
// catalog, it does not drop that table itself.
func dropUnloadableCurrentTable(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) error {
	_, err := store.LoadCurrentTable(ctx, name)
	if _, isDamaged := errors.AsType[*catalog.DamagedFileError](err); !isDamaged {
		return nil
	}
	return store.Catalog().DropTable(ctx, name.CurrentIdentifier())
}

// reportEarlierRepair prints the last loss of a history that still awaits snapshots, and returns their collections. The
// process that repaired it may have been killed before it printed anything.
func reportEarlierRepair(
	ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName, output io.Writer,
) ([]string, error) {
	history, err := store.LoadTable(ctx, name)
	if err != nil {
		return nil, err
	}
	losses := history.ListLostHistory()
	if len(losses) == 0 {
		return nil, nil
	}
	rowLoss, err := history.GetRowLoss()
	if err == nil && len(rowLoss.Namespaces) > 0 {
		fmt.Fprintf(output, "Table %s was repaired earlier:\n  History lost: %s.\n", name, losses[len(losses)-1])
	}
	return rowLoss.Namespaces, err
}
