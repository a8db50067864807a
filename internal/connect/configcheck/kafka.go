package configcheck

import (
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// containsOrderedKafka reports whether components includes a kafka output that must preserve the order of each key.
func containsOrderedKafka(components pipelineconfig.Components) bool {
	isOrdered := func(output *pipelineconfig.Component) bool { return output.GetBool("ordered", true) }
	return slices.ContainsFunc(components.Filter(pipelineconfig.OutputKind, "kafka"), isOrdered)
}

// canReorderKafka reports whether pipeline threads could reorder the batches of an ordered kafka output.
func canReorderKafka(config pipelineconfig.Config) bool {
	return containsOrderedKafka(config.UsedComponents()) && len(config.GetPipelineProcessors()) > 0 &&
		config.Root().GetInt("pipeline", "threads") != 1
}

// checkKafkaOrder rejects a config in which a key's last record in a topic might not be its last change.
func checkKafkaOrder(config pipelineconfig.Config) error {
	const consequence = " can reorder batches, so a key's last record in Kafka might be stale"
	const alternative = ", or set ordered: false on the kafka output if every reader orders by kyma_lsn."
	if canReorderKafka(config) {
		return newConfigError("a pipeline.threads value other than 1"+consequence,
			"Set pipeline.threads: 1"+alternative)
	}
	for _, broker := range config.UsedComponents().Filter(pipelineconfig.OutputKind, "broker") {
		pattern := broker.GetString("pattern")
		preservesOrder := slices.Contains(pipelineconfig.FanOutPatterns, pattern) && broker.GetInt("copies") <= 1
		if !preservesOrder && containsOrderedKafka(pipelineconfig.CollectReachable(broker)) {
			return newConfigError(fmt.Sprintf("a broker with copies, or of pattern %q,%s", pattern, consequence),
				"Use one kafka output, or pattern: fan_out"+alternative)
		}
	}
	return nil
}
