package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// repairBeforeResync repairs the damaged tables of selectedNamespaces. It returns the other collections of those
// tables, which need a snapshot too.
//
// It must precede the resync request. The snapshot could otherwise commit rows before the repair records the loss, and
// would then not count as restoring them.
func repairBeforeResync(
	ctx context.Context, config pipelineconfig.Config, selectedNamespaces []change.Namespace, isDryRun bool,
) (otherNamespaces []change.Namespace, _ error) {
	warehouseConfigs, err := config.ListOutputWarehouses()
	if err != nil {
		return nil, err
	}
	for i, warehouseConfig := range warehouseConfigs {
		if slices.ContainsFunc(warehouseConfigs[:i], warehouseConfig.Equal) {
			continue
		}
		err := withRepairWarehouse(ctx, warehouseConfig, isDryRun, func(store *warehouse.Warehouse) error {
			names := listTargetTables(config, warehouseConfig, selectedNamespaces)
			printDamagedArchives(ctx, store, names)
			for _, name := range names {
				namespaces, err := maintenance.RepairTable(ctx, store, name, isDryRun, os.Stdout)
				if err != nil {
					return err
				}
				for _, namespace := range namespaces {
					otherNamespaces = append(otherNamespaces, change.ParseNamespace(namespace))
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errNoWarehouse) {
			return nil, err
		}
	}
	isSelected := func(namespace change.Namespace) bool { return slices.Contains(selectedNamespaces, namespace) }
	return slices.DeleteFunc(otherNamespaces, isSelected), nil
}

// printDamagedArchives reports the damaged archived histories of names. A repair would only make their loss permanent,
// because they cannot be resynced.
func printDamagedArchives(ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName) {
	archives, err := store.FindDamagedArchives(ctx, names, warehouse.CheckLargeContent)
	for _, archive := range archives {
		fmt.Printf("resync does not repair the archived history %s:\n  %v\n", archive.Name, archive.Err)
	}
	if err != nil {
		fmt.Printf("The check of the archived histories is incomplete: %v.\n", err)
	}
}

// addSharingCollections appends to selectedNamespaces the elements of otherNamespaces that the pipeline reads.
func addSharingCollections(
	selectedNamespaces, otherNamespaces []change.Namespace, report status.Report,
) []change.Namespace {
	for _, namespace := range otherNamespaces {
		isRead := slices.ContainsFunc(report.Collections, func(collection status.Collection) bool {
			return collection.Namespace == namespace.String() && collection.DisabledReason == nil
		})
		if !isRead {
			fmt.Printf("A repaired table also has rows of %s, which this pipeline does not read. Resync it with "+
				"its own pipeline or, after this command, run kyma-connect compact --accept-row-loss TABLE.\n",
				namespace)
		} else if !slices.Contains(selectedNamespaces, namespace) {
			fmt.Printf("%s shares a repaired table, so it gets a snapshot too.\n", namespace)
			selectedNamespaces = append(selectedNamespaces, namespace)
		}
	}
	return selectedNamespaces
}

// listTargetTables returns the distinct tables in one warehouse that config writes for namespaces.
func listTargetTables(
	config pipelineconfig.Config, warehouseConfig warehouse.Config, namespaces []change.Namespace,
) (names []warehouse.TableName) {
	isListed := map[warehouse.TableName]bool{}
	for _, namespace := range namespaces {
		for _, target := range config.FindTargets(namespace) {
			name, err := warehouse.ParseTableName(cmp.Or(target.Table, namespace.String()))
			if err == nil && target.Warehouse.Equal(warehouseConfig) && !isListed[name] {
				isListed[name] = true
				names = append(names, name)
			}
		}
	}
	return names
}

var errNoWarehouse = errors.New("the warehouse does not exist")

// withRepairWarehouse calls repair with an existing warehouse, which is read-only for a dry run.
func withRepairWarehouse(
	ctx context.Context, config warehouse.Config, isDryRun bool, repair func(*warehouse.Warehouse) error,
) error {
	store, err := config.OpenExisting(ctx, isDryRun)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", errNoWarehouse, err)
	}
	if err != nil {
		return err
	}
	defer store.Close()
	return repair(store)
}

// repairNamedTables implements compact --repair, and the first step of compact --accept-row-loss.
func repairNamedTables(
	ctx context.Context, config warehouse.Config, tables []string, options maintenance.CompactOptions,
) error {
	return withRepairWarehouse(ctx, config, options.DryRun, func(store *warehouse.Warehouse) error {
		listing, err := store.FindTables(ctx, tables)
		if err != nil {
			return err
		}
		names, err := warehouse.SelectTables(listing.Names, tables)
		if err != nil {
			return err
		}
		for _, name := range names {
			namespaces, err := maintenance.RepairTable(ctx, store, name, options.DryRun, os.Stdout)
			switch {
			case err != nil:
				return err
			case len(namespaces) > 0 && options.AcceptRowLoss:
				fmt.Printf("%s: without those rows, a document can be absent or outdated, and a deleted one can "+
					"reappear, until its next change or snapshot.\n", name)
			case len(namespaces) > 0 && name.HasArchiveSuffix():
				fmt.Printf("%s: no snapshot restores an archived history. To continue without the lost rows, run "+
					"kyma-connect compact --accept-row-loss.\n", name)
			case len(namespaces) > 0:
				fmt.Printf("%s: needs a new snapshot or dump of %s. To continue without one, run kyma-connect compact "+
					"--accept-row-loss.\n", name, strings.Join(namespaces, ", "))
			case !options.AcceptRowLoss:
				fmt.Printf("%s: needs no snapshot.\n", name)
			}
		}
		if options.DryRun {
			fmt.Println("This was a dry run: nothing has changed.")
		}
		return nil
	})
}
