package pipelineconfig

import (
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// PlanFormats returns the formats that give the same tables as JSON messages. It works by an allowlist: a component
// that is not known to treat one message with many changes like separate messages keeps JSON.
func (c Config) PlanFormats() (plan streamstate.FormatPlan) {
	if c.err != nil || isBufferEnabled(c.root.GetChild("buffer")) {
		return plan
	}
	input := c.root.GetChild("input")
	processors := c.GetPipelineProcessors()
	var walk tableWalk
	reachesOnlyTables := func(remainingProcessors []*Component, stage tableStage) bool {
		return walk.visitOutput(c.root.GetChild("output"), walk.visitProcessors(remainingProcessors, stage))
	}
	plan.InputUsesBSON = reachesOnlyTables(processors, walk.visitInput(input))
	plan.HasDirectPath = reachesOnlyTables(nil, documentStage) && input != nil &&
		slices.Contains(SourceNames, input.Name) && len(input.GetAttachedProcessors()) == 0 &&
		!slices.ContainsFunc(processors, canDivideBatch)
	plan.AllowsSmallBatches = plan.HasDirectPath && !slices.ContainsFunc(processors, readsBatch)

	if index, isFound := c.findOnlyProcessor("kyma_flatten", processors); isFound {
		plan.DefersFlattening = reachesOnlyTables(processors[index+1:], flattenedStage)
	}
	if input != nil && input.Name == "kafka" {
		processors = slices.Concat(input.GetAttachedProcessors(), processors)
	}
	if index, isFound := c.findOnlyProcessor("debezium_mongo", processors); isFound {
		plan.DebeziumUsesBSON = reachesOnlyTables(processors[index+1:], documentStage)
		plan.InputUsesBundles = plan.DebeziumUsesBSON && index == 0 && input != nil && input.Name == "kafka" &&
			processors[index].dependsOnlyOn(message.MetaKafkaTopic)
	}
	return plan
}

// findOnlyProcessor returns the index in processors of the one with name, unless the pipeline has another with name.
func (c Config) findOnlyProcessor(name string, processors []*Component) (index int, isFound bool) {
	index = slices.IndexFunc(processors, func(processor *Component) bool { return processor.Name == name })
	return index, index >= 0 && len(c.usedComponents.Filter(ProcessorKind, name)) == 1
}

// singleBatchProcessors return at most one batch for each batch.
var singleBatchProcessors = slices.Concat(MappingProcessors,
	[]string{"debezium_mongo", "kyma_map", "kyma_flatten", "schema_evolve", GuardProcessor})

func canDivideBatch(processor *Component) bool {
	return !slices.Contains(singleBatchProcessors, processor.Name)
}

// readsBatch reports whether the result of one of singleBatchProcessors can depend on other messages of the batch.
func readsBatch(processor *Component) bool {
	return processor.Name == "debezium_mongo" || processor.getMappingUsage().ReadsBatch
}

func isBufferEnabled(buffer *Component) bool { return buffer != nil && buffer.Name != "none" }

// tableStage is the last step toward a table that a message has passed. JSON messages and BSON batches give the same
// result only if the steps are in this order.
type tableStage int

const (
	documentStage tableStage = iota
	flattenedStage
	evolvedStage
	// observedStage means that a component may have distinguished the formats.
	observedStage
)

// advanceStage returns nextStage if it follows stage, and otherwise observedStage.
func advanceStage(stage, nextStage tableStage) tableStage {
	if stage >= nextStage {
		return observedStage
	}
	return nextStage
}

// tableWalk traces messages from the inputs to the outputs. A resource that references itself is not on the allowlist.
type tableWalk struct{ stack CallStack }

// visitInput returns the latest stage of the messages that leave input.
func (w *tableWalk) visitInput(input *Component) tableStage {
	resultStage := observedStage
	w.stack.Enter(input, func() {
		nestedInputs := input.GetNested()
		isMerger := slices.Contains([]string{"broker", "resource", "sequence"}, input.Name) && len(nestedInputs) > 0 &&
			!input.hasBatching() && slices.Contains([]string{"", "none"}, input.GetString("sharded_join", "type"))
		if !isMerger && !slices.Contains(SourceNames, input.Name) {
			return
		}
		stage := documentStage
		for _, nestedInput := range nestedInputs {
			stage = max(stage, w.visitInput(nestedInput))
		}
		resultStage = w.visitProcessors(input.GetAttachedProcessors(), stage)
	})
	return resultStage
}

func (w *tableWalk) visitProcessors(processors []*Component, stage tableStage) tableStage {
	for _, processor := range processors {
		nextStage := observedStage
		w.stack.Enter(processor, func() { nextStage = w.visitProcessor(processor, stage) })
		stage = nextStage
	}
	return stage
}

func (w *tableWalk) visitProcessor(processor *Component, stage tableStage) tableStage {
	switch name := processor.Name; {
	case name == GuardProcessor, name == "noop":
		return stage
	case name == "processors", name == "resource" && processor.Resource != nil:
		return w.visitProcessors(processor.GetNested(), stage)
	case name == "kyma_map" && stage == documentStage && processor.isMappingFormatIndependent():
		return stage
	case name == "kyma_flatten":
		return advanceStage(stage, flattenedStage)
	// In a JSON row, schema_evolve converts the values of pinned and inferred types before the table does, and then
	// cannot distinguish a string from the text of another type.
	case name == "schema_evolve" && !processor.GetBool("infer_typed_strings", false) && len(processor.getPins()) == 0:
		return advanceStage(stage, evolvedStage)
	}
	return observedStage
}

// isMappingFormatIndependent reports whether the kyma_map c reads no metadata of a single change, and creates no Int64,
// which relaxed Extended JSON could narrow.
func (c *Component) isMappingFormatIndependent() bool {
	usage := c.GetUsage("mapping")
	isOtherKey := func(key string) bool { return !slices.Contains(NamespaceKeys, key) }
	isLongWrapper := func(token string) bool { return strings.Contains(token, "$numberLong") }
	return !slices.ContainsFunc(usage.ReadKeys, isOtherKey) && !slices.ContainsFunc(usage.Tokens, isLongWrapper)
}

// visitOutput reports whether each message goes only to kyma_extent outputs that its namespace determines.
func (w *tableWalk) visitOutput(output *Component, stage tableStage) (reachesOnlyTables bool) {
	w.stack.Enter(output, func() {
		stage = w.visitProcessors(output.GetAttachedProcessors(), stage)
		if stage == observedStage || output.hasBatching() || !output.dependsOnlyOn(NamespaceKeys...) {
			return
		}
		if output.Name == "kyma_extent" {
			reachesOnlyTables = true
			return
		}
		isFanOut := output.Name == "broker" && slices.Contains(FanOutPatterns, output.GetString("pattern"))
		nestedOutputs := output.GetNested()
		reachesOnlyTables = (isFanOut || output.Name == "switch" || output.Name == "resource") && len(nestedOutputs) > 0
		for _, nestedOutput := range nestedOutputs {
			reachesOnlyTables = reachesOnlyTables && w.visitOutput(nestedOutput, stage)
		}
	})
	return reachesOnlyTables
}

// dependsOnlyOn reports whether each Bloblang field of c is a function of the metadata keys alone.
func (c *Component) dependsOnlyOn(keys ...string) bool {
	return !slices.ContainsFunc(c.Expressions(), func(expression Expression) bool {
		return expression.ReadsError || !expression.DependsOnlyOn(keys...)
	})
}

// hasBatching reports whether the batching field of c sets a condition or a processor.
func (c *Component) hasBatching() bool {
	return c.GetInt("batching", "count") > 0 || c.GetInt("batching", "byte_size") > 0 ||
		c.GetString("batching", "period") != "" || c.GetString("batching", "check") != "" ||
		len(c.GetBatchProcessors()) > 0
}
