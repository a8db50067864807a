package pipelineconfig

import (
	"fmt"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
)

var topLevelKeys = []string{
	"input", "buffer", "pipeline", "output", "http", "logger", "metrics", "tracer", "tests",
	"shutdown_delay", "shutdown_timeout",
	"input_resources", "processor_resources", "output_resources", "cache_resources", "rate_limit_resources",
}

// SuggestKeyCorrections returns a spelling suggestion for each unknown key. It searches the document by key, because
// the Benthos config walker stops at the first unknown component.
func (c Config) SuggestKeyCorrections() (hints []string) {
	checkKeys := func(value any, location string, validKeys []string) {
		node, _ := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if hint := suggest.FormatHint(key, validKeys); hint != "" && !slices.Contains(validKeys, key) {
				hints = append(hints, fmt.Sprintf("%s has no %q.%s", location, key, hint))
			}
		}
	}
	checkKeys(c.document, "a config", topLevelKeys)
	environment := service.GlobalEnvironment()
	processors := slices.Concat(findValues(c.document, "processors"), []any{c.document["processor_resources"]})
	var processorNodes []any
	for _, processorList := range processors {
		processorNodes = append(processorNodes, toList(processorList)...)
	}
	for _, kind := range []struct {
		name  string
		walk  func(func(string, *service.ConfigView))
		nodes []any
	}{
		{"input", environment.WalkInputs, append(toList(c.document["input_resources"]), c.document["input"])},
		{"processor", environment.WalkProcessors, processorNodes},
		{"output", environment.WalkOutputs, append(toList(c.document["output_resources"]), c.document["output"])},
		{"cache", environment.WalkCaches, toList(c.document["cache_resources"])},
	} {
		componentNames := []string{"label", "processors"}
		kind.walk(func(name string, view *service.ConfigView) {
			componentNames = append(componentNames, name)
			if configs := findValues(kind.nodes, name); len(configs) > 0 {
				spec, _ := view.TemplateData()
				var fieldNames []string
				for _, field := range spec.Fields {
					fieldNames = append(fieldNames, field.FullName)
				}
				for _, config := range configs {
					checkKeys(config, name, fieldNames)
				}
			}
		})
		for _, node := range kind.nodes {
			checkKeys(node, "the list of "+kind.name+"s", componentNames)
		}
	}
	return slices.Compact(hints)
}
