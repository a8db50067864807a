package pipelineconfig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// parseWarehouse returns the warehouse of a kyma_extent or a kyma_state.
func parseWarehouse(component *Component) (warehouseConfig warehouse.Config, err error) {
	// The decoding error is discarded because it can contain a secret.
	if decodeValue(component.fields, &warehouseConfig) != nil {
		err = errors.New("warehouse and catalog must be strings, and properties must be a map of strings")
	}
	return warehouseConfig, err
}

func getDistinctWarehouses(components Components) (warehouseConfigs []warehouse.Config, err error) {
	for _, component := range components {
		warehouseConfig, err := parseWarehouse(component)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(warehouseConfigs, warehouseConfig.Equal) {
			warehouseConfigs = append(warehouseConfigs, warehouseConfig)
		}
	}
	return warehouseConfigs, nil
}

func (c Config) getExtentOutputs() Components {
	return c.usedComponents.Filter(OutputKind, "kyma_extent")
}

func (c Config) getWarehouseComponents() Components {
	return append(c.getExtentOutputs(), c.usedComponents.Filter(CacheKind, "kyma_state")...)
}

// GetOutputWarehouse returns the warehouse of the kyma_extent outputs. It returns an error unless there is exactly one.
func (c Config) GetOutputWarehouse() (warehouse.Config, error) {
	warehouseConfigs, err := getDistinctWarehouses(c.getExtentOutputs())
	if len(warehouseConfigs) == 0 && c.HasUndefinedOutput() {
		err = errors.New("the config references an undefined output resource: pass its file with -r")
	}
	if err == nil && len(warehouseConfigs) != 1 {
		err = fmt.Errorf("the config writes to %d warehouses with kyma_extent: select one with --warehouse",
			len(warehouseConfigs))
	}
	if err != nil {
		return warehouse.Config{}, err
	}
	return warehouseConfigs[0], nil
}

// ListWarehouses returns the warehouse of each kyma_extent and kyma_state. It ignores a malformed field, which the
// component reports.
func (c Config) ListWarehouses() (warehouseConfigs []warehouse.Config) {
	for _, component := range c.getWarehouseComponents() {
		warehouseConfig, _ := parseWarehouse(component)
		warehouseConfigs = append(warehouseConfigs, warehouseConfig)
	}
	return warehouseConfigs
}

// ListDistinctWarehouses returns the warehouses that store tables or state, without duplicates.
func (c Config) ListDistinctWarehouses() ([]warehouse.Config, error) {
	return getDistinctWarehouses(c.getWarehouseComponents())
}

// mergeWarehouseSettings copies to each component the catalog and the properties that another component sets for the
// same warehouse.
func (c Config) mergeWarehouseSettings() {
	warehouseConfigs := c.ListWarehouses()
	for _, component := range c.getWarehouseComponents() {
		warehouseConfig, err := parseWarehouse(component)
		fields, isObject := component.fields.(map[string]any)
		if err != nil || !isObject {
			continue
		}
		mergedConfig := warehouseConfig.InheritDefaults(warehouseConfigs)
		if mergedConfig.Catalog != warehouseConfig.Catalog {
			fields["catalog"] = mergedConfig.Catalog
		}
		if len(mergedConfig.Properties) != len(warehouseConfig.Properties) {
			fields["properties"] = mergedConfig.Properties
		}
	}
}

// ListOutputWarehouses returns the distinct warehouses of the kyma_extent outputs.
func (c Config) ListOutputWarehouses() ([]warehouse.Config, error) {
	return getDistinctWarehouses(c.getExtentOutputs())
}
