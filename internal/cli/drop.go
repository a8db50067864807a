package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/cli/drop"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func newDropCommand() *cli.Command {
	return &cli.Command{
		Name:      "drop",
		Usage:     "Drop a collection's tables, with their files and their state",
		ArgsUsage: "NAMESPACE",
		Description: `Permanently deletes the history, the current-state table and the archived
histories of NAMESPACE, which is a table such as shop.orders. It asks for no
confirmation. The name of an archived history drops only that history.

It fails if a running pipeline writes the table. If a pipeline still selects the
collection, its next run takes a new snapshot.

  kyma-connect drop --dry-run shop.sessions
  kyma-connect drop shop.sessions`,
		Flags: append(newWarehouseFlags(),
			&cli.BoolFlag{Name: "dry-run", Usage: "list the tables, files and bytes without deleting them"},
		),
		Action: wrapAction(runDrop),
	}
}

func runDrop(cliContext *cli.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("drop takes one NAMESPACE: kyma-connect drop shop.sessions")
	}
	ctx := cliContext.Context
	options := drop.Options{Reference: args[0], IsDryRun: cliContext.Bool("dry-run"), Output: os.Stdout}
	warehouseConfig, err := getWarehouseConfig(cliContext)
	if err != nil {
		return err
	}
	store, err := warehouseConfig.Open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	fmt.Println("Warehouse:", warehouseConfig.Describe())
	// getWarehouseConfig has reported the error of a config that the command needs.
	config, configErr := loadPipelineConfig(cliContext)
	outputWarehouses, _ := config.ListOutputWarehouses()
	if configErr != nil || !slices.ContainsFunc(outputWarehouses, warehouseConfig.Equal) {
		return drop.Run(ctx, store, options)
	}
	options.DeletePlans = func(ctx context.Context, namespaces []string) error {
		return deleteSchemaPlans(ctx, config, namespaces)
	}
	source, err := config.GetSource()
	if err != nil { // The pipelines whose checkpoints are in the warehouse are found without a config.
		return drop.Run(ctx, store, options)
	}
	if options.Pipeline, err = newConfiguredPipeline(config, source, warehouseConfig); err != nil {
		return err
	}
	state, err := openPipelineState(ctx, config, source)
	if err != nil {
		return err
	}
	defer func() { _ = state.close(ctx) }()
	_, cacheWarehouse, _ := config.GetCache(source.CheckpointCache) // openPipelineState has reported the error.
	if !cacheWarehouse.Equal(warehouseConfig) && !state.isWarehouseMissing {
		options.Pipeline.Store = state
	}
	return drop.Run(ctx, store, options)
}

// newConfiguredPipeline does not connect to the source, and needs none of its secrets.
func newConfiguredPipeline(
	config pipelineconfig.Config, source pipelineconfig.Source, warehouseConfig warehouse.Config,
) (*drop.ConfiguredPipeline, error) {
	source.SecretRef = ""
	address, err := source.ParseAddress()
	if err != nil {
		return nil, err
	}
	sourceSelection, err := source.BuildSelection(address)
	return &drop.ConfiguredPipeline{
		CheckpointKey: cmp.Or(source.CheckpointKey, "default"),
		IsSelected: func(namespace change.Namespace) bool {
			return sourceSelection.NewFilter(namespace.Database).Matches(namespace.Collection)
		},
		FindTables: func(namespace change.Namespace) (names []warehouse.TableName) {
			for _, table := range config.FindDeterminedTables(namespace) {
				if table.Warehouse.Equal(warehouseConfig) && !slices.Contains(names, table.Name) {
					names = append(names, table.Name)
				}
			}
			return names
		},
	}, err
}

// deleteSchemaPlans removes namespaces from the cache of each schema_evolve.
func deleteSchemaPlans(ctx context.Context, config pipelineconfig.Config, namespaces []string) error {
	for _, processor := range config.UsedComponents().Filter(pipelineconfig.ProcessorKind, "schema_evolve") {
		label := processor.GetString("cache")
		if label == "" {
			continue
		}
		cache, err := openPipelineState(ctx, config, pipelineconfig.Source{CheckpointCache: label})
		if err != nil {
			return err
		}
		for _, namespace := range namespaces {
			if err == nil && !cache.isWarehouseMissing {
				err = cache.Delete(ctx, evolve.BuildPlanKey(namespace))
			}
		}
		_ = cache.close(ctx)
		if err != nil {
			return fmt.Errorf("cannot delete the plans of schema_evolve from the cache %s: %w", label, err)
		}
	}
	return nil
}
