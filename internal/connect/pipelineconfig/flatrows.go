package pipelineconfig

import "slices"

// MapsFlatRows reports whether a processor that can change or drop documents receives the rows of a kyma_flatten.
func (c Config) MapsFlatRows() bool {
	containsFlatten := func(processor *Component) bool {
		return CollectReachable(processor).Contains(ProcessorKind, "kyma_flatten")
	}
	canChangeDocuments := func(processor *Component) bool {
		return !slices.Contains(PassThroughProcessors, processor.Name) &&
			!slices.Contains(ControlFlowProcessors, processor.Name)
	}
	processors := c.GetUpstreamProcessors()
	for _, output := range c.usedComponents.Filter(OutputKind) {
		processors = append(processors, output.GetAttachedProcessors()...)
	}
	index := slices.IndexFunc(processors, containsFlatten)
	return index >= 0 &&
		slices.ContainsFunc(CollectReachable(processors[index:]...).Filter(ProcessorKind), canChangeDocuments)
}

// FindRowFlattener returns the name of the processor that converts JSON messages into flat rows before they reach the
// output. It returns "" if the output flattens the documents, as it does for a BSON batch, or if that is unknown.
func (c Config) FindRowFlattener() string {
	plan := c.PlanFormats()
	emitsBSON := func(component *Component) bool {
		format := component.GetString("format")
		if format != "" && format != "auto" {
			return format == "bson"
		}
		// The records of a kafka input can be plain JSON, which kyma_flatten receives in any format.
		return (plan.InputUsesBSON && component.Kind == InputKind && component.Name != "kafka") ||
			(plan.DebeziumUsesBSON && component.Name == "debezium_mongo")
	}
	isBSON := slices.ContainsFunc(c.usedComponents.Filter(InputKind, SourceNames...), emitsBSON)
	for _, processor := range CollectReachable(c.GetUpstreamProcessors()...).Filter(ProcessorKind) {
		switch name := processor.Name; {
		case name == "kyma_expand" || name == "debezium_mongo":
			isBSON = emitsBSON(processor)
		case isBSON:
		case name == "kyma_flatten", name == "schema_evolve" && !c.HasInput("kafka"): // A topic can have flat rows.
			return name
		}
	}
	return ""
}
