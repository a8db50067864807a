package pipelineconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// GetFlattenConfig returns the fields that the pipeline's kyma_flatten sets. It returns an error if several
// kyma_flatten processors have different settings.
func (c Config) GetFlattenConfig() (firstConfig flatten.Config, _ error) {
	for i, processor := range c.usedComponents.Filter(ProcessorKind, "kyma_flatten") {
		fieldsJSON, marshalErr := json.Marshal(processor.fields)
		config, err := flatten.ParseConfig(fieldsJSON)
		switch {
		case marshalErr != nil || err != nil:
			return config, fmt.Errorf("kyma_flatten: %w", errors.Join(marshalErr, err))
		case i == 0:
			firstConfig = config
		case config.Resolve(nil) != firstConfig.Resolve(nil):
			return firstConfig, errors.New("the config has kyma_flatten processors with different settings: " +
				"use a config with one kyma_flatten")
		}
	}
	return firstConfig, nil
}

// GetTypePolicy returns the default policy, with those fields of the pipeline's schema_evolve processors that affect
// a logical schema. Like a table, it merges the pins of several processors and uses the highest max_columns.
func (c Config) GetTypePolicy() (evolve.Policy, error) {
	policy := evolve.Defaults
	pinnedTypes := map[string]string{}
	maxColumns := 0
	for _, processor := range c.usedComponents.Filter(ProcessorKind, "schema_evolve") {
		var processorPins map[string]string
		if err := decodeValue(processor.GetField("columns"), &processorPins); err != nil {
			return policy, fmt.Errorf("schema_evolve: columns: %w", err)
		}
		maps.Copy(pinnedTypes, processorPins)
		maxColumns = max(maxColumns, cmp.Or(processor.GetInt("max_columns"), evolve.Defaults.MaxColumns))
		policy.InferStrings = processor.GetBool("infer_typed_strings", false)
	}
	policy.MaxColumns = cmp.Or(maxColumns, policy.MaxColumns)
	var err error
	if policy.Pins, err = evolve.ParsePins(pinnedTypes); err != nil {
		return policy, fmt.Errorf("schema_evolve: %w", err)
	}
	return policy, policy.Validate()
}
