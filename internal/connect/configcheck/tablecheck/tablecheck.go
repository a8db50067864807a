// Package tablecheck compares a pipeline config with the tables that already exist.
package tablecheck

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/destination"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// CheckForCollections returns the errors with which the run command would stop on the existing tables of collections,
// which are those that the input reads. It changes no table.
func CheckForCollections(ctx context.Context, config pipelineconfig.Config, collections []change.Namespace) error {
	checker := newTableChecker(config)
	defer checker.tableReader.Close()
	if source, err := config.GetSource(); err == nil {
		checker.restoresRows = source.Snapshot != "never" && config.HasStaticTables()
	}
	groups, err := groupTargets(config, collections)
	errs := []error{fatal.PrefixCause("kyma_extent", err)}
	for _, group := range groups {
		errs = append(errs, checker.checkGroup(ctx, group))
	}
	return errors.Join(errs...)
}

// CheckForUnknownCollections is CheckForCollections for an input that cannot list its collections. It always reports
// row loss, because whether the input restores the lost rows is unknown.
func CheckForUnknownCollections(ctx context.Context, config pipelineconfig.Config) error {
	checker := newTableChecker(config)
	defer checker.tableReader.Close()
	// If two different namespaces have the same table, the table's name does not depend on the namespace.
	firstTargets := config.FindTargets(change.Namespace{Database: "a", Collection: "a"})
	secondTargets := config.FindTargets(change.Namespace{Database: "b", Collection: "b"})
	var errs []error
	for _, target := range firstTargets {
		hasSameTable := func(candidate pipelineconfig.Target) bool { return candidate.Table == target.Table }
		tableName, err := warehouse.ParseTableName(target.Table)
		switch isConstant := target.Table != "" && slices.ContainsFunc(secondTargets, hasSameTable); {
		case isConstant && err != nil:
			errs = append(errs, fatal.PrefixCause("kyma_extent", err))
		case isConstant:
			group := newTargetGroup(target.Warehouse)
			group.collections[tableName] = nil
			group.hasCurrentTable[tableName] = target.HasCurrentTable
			errs = append(errs, checker.checkGroup(ctx, group))
		default:
			errs = append(errs, checker.checkAnyTable(ctx, target.Warehouse))
		}
	}
	return errors.Join(errs...)
}

// CheckPossibleTables returns the errors of all existing tables, any of which a message may select. It returns nil if
// config and collections determine the tables.
func CheckPossibleTables(ctx context.Context, config pipelineconfig.Config, collections []change.Namespace) error {
	if areTablesDetermined(config, collections) {
		return nil
	}
	checker := newTableChecker(config)
	defer checker.tableReader.Close()
	warehouseConfigs, _ := config.ListOutputWarehouses() // kyma_extent reports a malformed field.
	var errs []error
	for _, warehouseConfig := range warehouseConfigs {
		tableErrs, listErr := checker.checkListedTables(ctx, warehouseConfig, warehouse.CheckSizes)
		errs = append(append(errs, tableErrs...), listErr)
	}
	return errors.Join(errs...)
}

func areTablesDetermined(config pipelineconfig.Config, collections []change.Namespace) bool {
	lacksTable := func(collection change.Namespace) bool { return len(config.FindDeterminedTables(collection)) == 0 }
	return (len(collections) > 0 && !slices.ContainsFunc(collections, lacksTable)) || hasOnlyConstantTables(config)
}

func hasOnlyConstantTables(config pipelineconfig.Config) bool {
	outputs := config.UsedComponents().Filter(pipelineconfig.OutputKind, "kyma_extent")
	return !slices.ContainsFunc(outputs, func(output *pipelineconfig.Component) bool {
		return output.GetString("table") == "" || strings.Contains(output.GetString("table"), "${!")
	})
}

func newTableChecker(config pipelineconfig.Config) tableChecker {
	tableReader := destination.NewReader(&streamstate.Pipeline{}, destination.OpenIfExists)
	return tableChecker{config: config, tableReader: tableReader}
}

type tableChecker struct {
	config      pipelineconfig.Config
	tableReader *destination.Reader
	// restoresRows is true if the input sends a new snapshot for a table that has lost rows.
	restoresRows bool
}

func (c tableChecker) checkGroup(ctx context.Context, group targetGroup) error {
	return withExistingWarehouse(ctx, group.warehouseConfig, func(openedWarehouse *warehouse.Warehouse) error {
		compareNames := func(a, b warehouse.TableName) int { return strings.Compare(a.String(), b.String()) }
		tableNames := slices.SortedFunc(maps.Keys(group.collections), compareNames)
		if err := openedWarehouse.CheckNamesDistinct(tableNames); err != nil {
			return fatal.PrefixCause("kyma_extent", err)
		}
		return errors.Join(c.checkTables(ctx, openedWarehouse, tableNames, group, warehouse.CheckLargeContent)...)
	})
}

// checkAnyTable handles a config that computes table names from messages. Some tables may belong to other pipelines, so
// it fails only for a lost file, or if the config can write none of the existing tables.
func (c tableChecker) checkAnyTable(ctx context.Context, warehouseConfig warehouse.Config) error {
	errs, listErr := c.checkListedTables(ctx, warehouseConfig, warehouse.CheckLargeContent)
	if slices.Contains(errs, nil) {
		errs = slices.DeleteFunc(errs, func(err error) bool { return !fatal.HasReason(err, fatal.TableFilesMissing) })
	}
	return errors.Join(append(errs, listErr)...)
}

// checkListedTables is checkTables for every table that is not archived.
func (c tableChecker) checkListedTables(
	ctx context.Context, warehouseConfig warehouse.Config, totalDepth warehouse.CheckDepth,
) (tableErrs []error, listErr error) {
	listErr = withExistingWarehouse(ctx, warehouseConfig, func(openedWarehouse *warehouse.Warehouse) error {
		tableNames, err := openedWarehouse.ListTableNames(ctx)
		if objectstore.IsDenied(err) {
			return nil // The run command loads tables by name, so it does not need permission to list them.
		}
		tableNames = slices.DeleteFunc(tableNames, warehouse.TableName.HasArchiveSuffix)
		tableErrs = c.checkTables(ctx, openedWarehouse, tableNames, targetGroup{}, totalDepth)
		return err
	})
	return tableErrs, listErr
}

// checkTables returns the result of each of tableNames, which share totalDepth. If group has no collections for a
// table, row loss in any of its collections is an error.
func (c tableChecker) checkTables(
	ctx context.Context, openedWarehouse *warehouse.Warehouse, tableNames []warehouse.TableName, group targetGroup,
	totalDepth warehouse.CheckDepth,
) []error {
	errs := make([]error, len(tableNames))
	var checkers errgroup.Group
	checkers.SetLimit(maxParallelLoads)
	for i, tableName := range tableNames {
		collections := group.collections[tableName]
		flattenConfigs := c.listFlattenConfigs(ctx, tableName, collections)
		depth := min(totalDepth, totalDepth/warehouse.CheckDepth(len(tableNames)))
		isRead := func(namespace string) bool {
			return collections == nil || slices.Contains(collections, change.ParseNamespace(namespace))
		}
		checkers.Go(func() error {
			rowLoss, err := writer.CheckCommit(ctx, openedWarehouse, tableName, flattenConfigs, depth)
			if err == nil && !c.restoresRows && slices.ContainsFunc(rowLoss.Namespaces, isRead) {
				err = warehouse.NewRowLossError(tableName)
			}
			if err == nil && group.hasCurrentTable[tableName] {
				err = openedWarehouse.CheckCurrentTable(ctx, tableName)
			}
			errs[i] = fatal.PrefixCause("kyma_extent", err)
			return nil
		})
	}
	_ = checkers.Wait() // errs has the errors.
	return errs
}

// withExistingWarehouse opens the warehouse and calls check. It returns nil if the warehouse does not exist, because
// the run command creates it.
func withExistingWarehouse(
	ctx context.Context, warehouseConfig warehouse.Config, check func(*warehouse.Warehouse) error,
) error {
	openedWarehouse, err := warehouseConfig.Open(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fatal.PrefixCause("kyma_extent", err)
	}
	defer openedWarehouse.Close()
	return check(openedWarehouse)
}
