package pipelineconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// FindDeterminedTables returns the results of FindTargets that no processor can change. If a processor can rename or
// divert collections, those are the tables with a constant name.
func (c Config) FindDeterminedTables(namespace change.Namespace) (tables []streamstate.DeterminedTable) {
	filter := c.newCollectionFilter(namespace)
	hasStaticTables := c.HasStaticTables()
	walk := targetWalk{filter: collectionFilter{namespace: namespace, canBeRenamed: !hasStaticTables}}
	walk.visitOutput(c.root.GetChild("output"))
	for i, target := range walk.targets {
		outputs := walk.outputPaths[i]
		tableField := outputs[len(outputs)-1].GetString("table")
		isConstant := tableField != "" && !strings.Contains(tableField, "${!")
		name, err := warehouse.ParseTableName(cmp.Or(target.Table, namespace.String()))
		if err != nil || (!hasStaticTables && !isConstant) {
			continue
		}
		processors := c.GetUpstreamProcessors()
		for _, output := range outputs {
			processors = append(processors, output.GetAttachedProcessors()...)
		}
		tables = append(tables, streamstate.DeterminedTable{
			Warehouse: target.Warehouse, Name: name, PinPolicy: filter.mergePins(processors),
		})
	}
	return tables
}

// mergePins returns the pins and the highest max_columns of each schema_evolve that the collection can reach in
// processors. The later of two pins of a field applies.
func (f collectionFilter) mergePins(processors []*Component) evolve.Policy {
	policy := evolve.Policy{Pins: map[string]flatten.Kind{}}
	var stack CallStack
	var visit func(processors []*Component)
	visit = func(processors []*Component) {
		for _, processor := range processors {
			if processor.Name == "schema_evolve" {
				maps.Copy(policy.Pins, processor.getPins())
				maxColumns := cmp.Or(processor.GetInt("max_columns"), evolve.Defaults.MaxColumns)
				policy.MaxColumns = max(policy.MaxColumns, maxColumns)
			}
			stack.Enter(processor, func() { visit(f.getReachableNested(processor)) })
		}
	}
	visit(processors)
	return policy
}

// getPins returns the pins of a schema_evolve, or nil if they are invalid, which the processor reports.
func (c *Component) getPins() map[string]flatten.Kind {
	var typeNames map[string]string
	_ = decodeValue(c.GetField("columns"), &typeNames)
	pins, err := evolve.ParsePins(typeNames)
	if err != nil {
		return nil
	}
	return pins
}

// HasPins reports whether a schema_evolve of the pipeline pins a column.
func (c Config) HasPins() bool {
	hasPins := func(processor *Component) bool { return len(processor.getPins()) > 0 }
	return slices.ContainsFunc(c.usedComponents.Filter(ProcessorKind, "schema_evolve"), hasPins)
}
