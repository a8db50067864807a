package pipelineconfig

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// ListFlattenConfigs returns the distinct configs of the kyma_flatten processors that a change of collections can pass
// before it reaches table. Without collections, it returns those of all processors. If there are none, the result has
// the config that sets no field. An invalid config is omitted, because its processor reports it.
func (c Config) ListFlattenConfigs(table warehouse.TableName, collections []change.Namespace) []flatten.Config {
	var processors Components
	if len(collections) == 0 {
		processors = c.usedComponents
	}
	for _, collection := range collections {
		processors = append(processors, c.listProcessorsBefore(table, collection)...)
	}
	var configs []flatten.Config
	for _, processor := range processors.Filter(ProcessorKind, "kyma_flatten") {
		fieldsJSON, _ := json.Marshal(processor.fields) // ParseConfig rejects the result of a failure.
		if config, err := flatten.ParseConfig(fieldsJSON); err == nil && !slices.Contains(configs, config) {
			configs = append(configs, config)
		}
	}
	if len(configs) == 0 {
		return []flatten.Config{{}}
	}
	return configs
}

// listProcessorsBefore returns the processors that a change of collection can pass before it reaches table.
func (c Config) listProcessorsBefore(table warehouse.TableName, collection change.Namespace) (processors Components) {
	filter := c.newCollectionFilter(collection)
	var stack CallStack
	var visit func(candidates []*Component)
	visit = func(candidates []*Component) {
		for _, processor := range candidates {
			processors = append(processors, processor)
			stack.Enter(processor, func() { visit(filter.getReachableNested(processor)) })
		}
	}
	visit(c.GetUpstreamProcessors())
	walk := targetWalk{filter: collectionFilter{namespace: collection}}
	walk.visitOutput(c.root.GetChild("output"))
	for i, target := range walk.targets {
		if name, _ := warehouse.ParseTableName(cmp.Or(target.Table, collection.String())); name != table {
			continue
		}
		for _, output := range walk.outputPaths[i] {
			visit(output.GetAttachedProcessors())
		}
	}
	return processors
}
