package configcheck

import (
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// checkChangeEventConsumers rejects the components that would interpret a change event as a document. For example, a
// mask in kyma_map would not find the fields that it removes.
func checkChangeEventConsumers(config pipelineconfig.Config) error {
	needsDocuments := config.HasOutput("kyma_extent") ||
		config.UsedComponents().Contains(pipelineconfig.ProcessorKind, "kyma_flatten", "schema_evolve", "kyma_map")
	for _, input := range config.UsedComponents().Filter(pipelineconfig.InputKind, "mongo_cdc") {
		if input.GetString("output_mode") == "change_stream" && needsDocuments {
			return newConfigError(
				"output_mode: change_stream produces change events, "+
					"but kyma_map, kyma_flatten, schema_evolve and kyma_extent require documents",
				"Use output_mode: full_document, or built-in processors and another output.")
		}
	}
	return nil
}
