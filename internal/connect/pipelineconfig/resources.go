package pipelineconfig

import (
	"cmp"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

var resourceSections = []string{"input_resources", "processor_resources", "output_resources", "cache_resources"}

// WithResources returns the config with the resources of the files that match globs, the arguments of -r. Err reports
// an unreadable file.
func (c Config) WithResources(globs []string) Config {
	if len(globs) == 0 {
		return c
	}
	document := c.cloneDocument()
	paths, firstErr := service.Globs(service.OSFS(), globs...)
	for _, path := range paths {
		resourceDocument, _, err := readDocument(path)
		firstErr = cmp.Or(firstErr, err)
		for _, section := range resourceSections {
			if resources := toList(resourceDocument[section]); len(resources) > 0 {
				document[section] = append(toList(document[section]), resources...)
			}
		}
	}
	extendedConfig := newConfig(document)
	extendedConfig.err = cmp.Or(c.err, firstErr, extendedConfig.err)
	return extendedConfig
}

// GetCache returns the cache resource with the given label as YAML and, for a kyma_state cache, its warehouse.
func (c Config) GetCache(label string) (cacheYAML string, warehouseConfig warehouse.Config, err error) {
	cache := c.root.FindResource(CacheKind, label)
	if cache == nil {
		return "", warehouseConfig, fmt.Errorf(
			"the config has no cache labeled %q in cache_resources: pass the file that defines it with -r", label)
	}
	if cache.Name == "kyma_state" {
		warehouseConfig, _ = parseWarehouse(cache) // kyma_state reports a malformed field.
	}
	cacheYAML, err = cache.marshalJSON(label)
	return cacheYAML, warehouseConfig, err
}
