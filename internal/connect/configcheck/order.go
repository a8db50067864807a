package configcheck

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// defaultThreadCount is Benthos's default for pipeline.threads, which means one thread per CPU.
const defaultThreadCount = -1

var (
	// orderIndependentOutputs have the same result for every order of the batches.
	orderIndependentOutputs = []string{"kyma_extent", "drop", "reject"}
	// delegatingOutputs write only through their nested outputs.
	delegatingOutputs = []string{"broker", "drop_on", "fallback", "reject_errored", "resource", "retry", "switch"}
	// concurrentOutputs have a default max_in_flight greater than 1.
	concurrentOutputs = []string{"cache", "http_client"}
)

// findOrderDependentOutputs returns the outputs under root, including root, whose result can depend on the order of
// the batches. It omits those that receive only errored messages.
func findOrderDependentOutputs(root *pipelineconfig.Component) (outputs pipelineconfig.Components) {
	var stack pipelineconfig.CallStack
	var visit func(output *pipelineconfig.Component)
	visit = func(output *pipelineconfig.Component) {
		isUnorderedKafka := output.Name == "kafka" && !output.GetBool("ordered", true)
		if isUnorderedKafka || slices.Contains(orderIndependentOutputs, output.Name) {
			return
		}
		nestedOutputs := output.GetNested()
		if len(nestedOutputs) == 0 || !slices.Contains(delegatingOutputs, output.Name) {
			outputs = append(outputs, output)
		}
		initialCount := len(outputs)
		for _, nestedOutput := range nestedOutputs {
			// An order-dependent tier of a fallback also passes on valid messages, when its write fails.
			isFailover := output.Name == "fallback" && len(outputs) > initialCount
			if isFailover || !output.RoutesErrorsTo(nestedOutput) {
				stack.Enter(nestedOutput, func() { visit(nestedOutput) })
			}
		}
	}
	stack.Enter(root, func() { visit(root) })
	return outputs
}

// getThreadOverrides sets an unset pipeline.threads to 1, unless every output is known to be independent of order.
func getThreadOverrides(config pipelineconfig.Config) []string {
	threadCount := config.Root().GetField("pipeline", "threads")
	output := config.Root().GetChild("output") // If output is nil, Benthos writes to stdout.
	canReorderOutput := config.HasKymaComponent() && len(config.GetPipelineProcessors()) > 0 &&
		(output == nil || len(findOrderDependentOutputs(output)) > 0)
	// checkKafkaOrder would reject an explicit defaultThreadCount.
	if (threadCount == nil && canReorderOutput) ||
		((threadCount == nil || threadCount == defaultThreadCount) && canReorderKafka(config)) {
		return []string{"pipeline.threads=1"}
	}
	return nil
}

// getMaxInFlightOverrides sets an unset max_in_flight to 1 in each order-dependent output that is declared inline in
// mainFile, the config without --set and -r.
func getMaxInFlightOverrides(config, mainFile pipelineconfig.Config) (overrides []string) {
	if !config.HasKymaComponent() {
		return nil
	}
	outputs := findOrderDependentOutputs(config.Root().GetChild("output"))
	for _, output := range outputs.Filter(pipelineconfig.OutputKind, concurrentOutputs...) {
		path := output.Path + "." + output.Name
		if output.GetField("max_in_flight") == nil && mainFile.IsDeclaredInline(path) {
			overrides = append(overrides, path+".max_in_flight=1")
		}
	}
	return overrides
}
