// Package configcheck rejects a pipeline config that could lose changes, reorder them, or write them unmasked. Each
// check needs the entire config, which no single component can read.
package configcheck

import (
	"cmp"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck/tablecheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// AdmitPipeline stores in pipeline the properties of config that its components need, and returns the error of the
// first check that fails.
func AdmitPipeline(config pipelineconfig.Config, pipeline *streamstate.Pipeline, logger *service.Logger) error {
	walk, _ := walkGuards(config)
	pipeline.HasFallback = walk.hasFallback
	pipeline.FindMissingTables = tablecheck.NewIncompleteFinder(config)
	pipeline.FindDestinations = config.FindDestinations
	pipeline.FindDeterminedTables = config.FindDeterminedTables
	pipeline.HasPins = config.HasPins()
	pipeline.OutputWarehouses, _ = config.ListOutputWarehouses() // kyma_extent reports a malformed field.
	pipeline.ProcessingDigest = config.ComputeProcessingDigest()
	pipeline.ComputeTransformDigest = config.NewTransformDigester().ComputeDigest
	pipeline.CheckCollectionNames = func(sourceCollections []change.Namespace) error {
		return checkCollectionNames(config, sourceCollections, logger)
	}
	pipeline.MapsFlatRows = config.MapsFlatRows()
	formatPlan := config.PlanFormats()
	pipeline.SetFormatPlan(formatPlan)
	logger.Debugf("The config allows these message formats: %+v.", formatPlan)
	pipeline.IsCheckpointed = config.HasInput("mongo_cdc") && !config.HasInput("kafka")
	return cmp.Or(RunChecks(config, logger)...)
}

// RunChecks returns the result of each check, which is nil if the check passes. logger may be nil.
func RunChecks(config pipelineconfig.Config, logger *service.Logger) []error {
	if config.Err() != nil {
		return []error{config.Err()}
	}
	return []error{
		checkWarehouseCatalogs(config),
		checkChangeEventConsumers(config),
		checkKafkaOrder(config),
		checkPackedMessages(config),
		checkSwitchOutputs(config),
		checkTableNames(config),
		checkAcknowledgments(config),
		checkCheckpointCaches(config, logger),
		checkGuards(config),
	}
}

func newConfigError(cause, remedy string) error {
	return fatal.New(fatal.BadConfig, errors.New(cause), remedy)
}
