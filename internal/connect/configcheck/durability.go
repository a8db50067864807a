package configcheck

import (
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// passThroughInputs acknowledge a message of a nested input only when the output has acknowledged it.
var passThroughInputs = []string{"batched", "broker", "dynamic", "read_until", "resource", "sequence"}

// checkAcknowledgments rejects the components that would acknowledge a change before it is written, or would never
// acknowledge it.
func checkAcknowledgments(config pipelineconfig.Config) error {
	sourceInputs := config.UsedComponents().Filter(pipelineconfig.InputKind, pipelineconfig.SourceNames...)
	if len(sourceInputs) == 0 {
		return nil
	}
	if buffer := config.Root().GetChild("buffer"); buffer != nil && buffer.Name != "none" {
		return newConfigError("the buffer acknowledges changes that are not yet written, so a crash would lose them",
			fmt.Sprintf("Remove the buffer: %s has its own read-ahead.", sourceInputs[0].Name))
	}
	for _, component := range config.UsedComponents() {
		wrapsSource := component.Kind == pipelineconfig.InputKind &&
			pipelineconfig.CollectReachable(component.GetNested()...).ContainsSource()
		joinType := component.GetString("sharded_join", "type")
		hasShardedJoin := joinType != "" && joinType != "none"
		if wrapsSource && (hasShardedJoin || !slices.Contains(passThroughInputs, component.Name)) {
			return newConfigError(
				component.Path+"."+component.Name+
					" can acknowledge changes that are not yet written, so a crash would lose them",
				"Use a broker, or a sequence without sharded_join.")
		}
		for _, policyField := range pipelineconfig.BatchingFields {
			if !isFlushGuaranteed(component, policyField) {
				return newConfigError(
					fmt.Sprintf("%s.%s.%s has no period, so the last changes would never be flushed",
						component.Path, component.Name, policyField),
					"Set a period, such as period: 1s.")
			}
		}
	}
	return nil
}

// isFlushGuaranteed reports whether the batching policy in policyField flushes a message even if no later message
// arrives.
func isFlushGuaranteed(component *pipelineconfig.Component, policyField string) bool {
	period, _ := time.ParseDuration(component.GetString(policyField, "period")) // Benthos reports a malformed period.
	messageCount := component.GetInt(policyField, "count")
	isDisabled := messageCount == 0 && component.GetInt(policyField, "byte_size") == 0 &&
		component.GetString(policyField, "check") == ""
	return period > 0 || messageCount == 1 || isDisabled
}

// checkCheckpointCaches rejects a non-persistent checkpoint cache if snapshot is never, because no snapshot would
// restore the changes that are skipped after a checkpoint is lost.
func checkCheckpointCaches(config pipelineconfig.Config, logger *service.Logger) error {
	for _, input := range config.UsedComponents().Filter(pipelineconfig.InputKind, "mongo_cdc") {
		cache := config.Root().FindResource(pipelineconfig.CacheKind, input.GetString("checkpoint_cache"))
		snapshot := input.GetString("snapshot")
		switch {
		case cache == nil, isBackedBy(config, cache, "kyma_state"): // mongo_cdc reports a missing cache.
		case snapshot == "never":
			return newConfigError(
				"the cache "+cache.Label+
					" is not persistent, and with snapshot: never a lost checkpoint would lose changes",
				"Use a kyma_state cache.")
		case snapshot != "only" && !isBackedBy(config, cache, "file"):
			logger.Warnf("The cache %s is not persistent, so each start takes a new snapshot of every collection. "+
				"Use a kyma_state cache.", cache.Label)
		}
	}
	return nil
}

// isBackedBy reports whether cache, or a level of a multilevel cache, is the component with the given name.
func isBackedBy(config pipelineconfig.Config, cache *pipelineconfig.Component, name string) bool {
	if cache.Name != "multilevel" {
		return cache.Name == name
	}
	return slices.ContainsFunc(cache.GetStrings(), func(label string) bool {
		levelCache := config.Root().FindResource(pipelineconfig.CacheKind, label)
		return levelCache != nil && levelCache.Name == name
	})
}
