package pipelineconfig

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

// A processor that is in none of these lists is assumed to change and to drop documents.
var (
	// PassThroughProcessors change no value and drop no document.
	PassThroughProcessors = []string{
		"kyma_flatten", "schema_evolve", "kyma_expand", GuardProcessor,
		"benchmark", "crash", "log", "metric", "noop", "rate_limit", "sleep", "split", "sync_response",
	}
	// MappingProcessors have the effects of their Bloblang mapping.
	MappingProcessors = []string{"mapping", "mutation", "bloblang"}
	// ControlFlowProcessors have the effects of their nested processors.
	ControlFlowProcessors = []string{
		"catch", "for_each", "group_by", "group_by_value", "parallel", "processors", "resource", "retry", "switch",
		"try", "while",
	}

	// NamespaceKeys are the metadata keys that identify a collection.
	NamespaceKeys = []string{message.MetaDatabase, message.MetaCollection}
	// identityKeys are the metadata keys that identify the changed document and the operation.
	identityKeys = slices.Concat(NamespaceKeys, []string{message.MetaKey, message.MetaKeyType, message.MetaOp})
)

// getMappingUsage returns the Usage of the mapping with which a processor modifies the message. It returns the zero
// Usage for a processor that has no such mapping.
func (c *Component) getMappingUsage() bloblangscan.Usage {
	if slices.Contains(MappingProcessors, c.Name) {
		return c.GetUsage("")
	}
	return c.GetUsage("result_map")
}

// CanRenameCollections reports whether one of the processors in the list can change the database or the collection of a
// message.
func (components Components) CanRenameCollections() bool {
	return slices.ContainsFunc(components.Filter(ProcessorKind), func(processor *Component) bool {
		return processor.getMappingUsage().CanWriteKey(NamespaceKeys...)
	})
}

// GetUpstreamProcessors returns the top-level processors of the inputs and of the pipeline section.
func (c Config) GetUpstreamProcessors() (processors []*Component) {
	for _, input := range slices.Backward(c.usedComponents.Filter(InputKind)) {
		processors = append(processors, input.GetAttachedProcessors()...)
	}
	return append(processors, c.GetPipelineProcessors()...)
}

// collectionFilter determines which processors the documents of one collection can reach.
type collectionFilter struct {
	namespace change.Namespace
	// canBeRenamed is true if a processor can rename collections, so that no selector in the config excludes namespace.
	canBeRenamed bool
}

func (c Config) newCollectionFilter(namespace change.Namespace) collectionFilter {
	return collectionFilter{namespace: namespace, canBeRenamed: c.usedComponents.CanRenameCollections()}
}

// evaluateCheck returns the results that a check can have for the collection's messages.
func (f collectionFilter) evaluateCheck(check *bloblangscan.Check, isErrored bool) bloblangscan.Outcomes {
	properties := bloblangscan.MessageProperties{IsErrored: isErrored}
	if !f.canBeRenamed {
		properties.Metadata = map[string]string{
			message.MetaDatabase:   f.namespace.Database,
			message.MetaCollection: f.namespace.Collection,
		}
	}
	return check.Evaluate(properties)
}

// getReachableNested returns the nested processors of a processor, without those of the cases that cannot match.
func (f collectionFilter) getReachableNested(processor *Component) (nestedComponents []*Component) {
	if processor.Cases() == nil {
		return processor.GetNested()
	}
	fallsThrough := false
	for _, switchCase := range processor.Cases() {
		outcomes := f.evaluateCheck(switchCase.Check, false) | f.evaluateCheck(switchCase.Check, true)
		isReachable := fallsThrough || outcomes&bloblangscan.True != 0
		if isReachable {
			nestedComponents = append(nestedComponents, switchCase.Children...)
		}
		fallsThrough = isReachable && switchCase.FallsThrough
	}
	return nestedComponents
}

// getOwnEffects returns the effects of processor on the collection, excluding those of its nested processors.
func (f collectionFilter) getOwnEffects(processor *Component) (effects Effects) {
	usage := processor.getMappingUsage()
	switch {
	case slices.Contains(PassThroughProcessors, processor.Name):
	case processor.Name == "kyma_map":
		selectedNames, err := selection.ParseNamespacePatterns("collections", processor.GetStrings("collections"))
		if err != nil || selectedNames.IsEmpty() || f.canBeRenamed ||
			selectedNames.Matches(f.namespace.Database, f.namespace.Collection) {
			effects.ChangesValues = true
			effects.DropsDocuments = processor.GetUsage("mapping").CanDelete
		}
	case slices.Contains(MappingProcessors, processor.Name):
		effects.ChangesValues = usage.WritesPayload()
		effects.DropsDocuments = usage.CanDelete
	case slices.Contains(ControlFlowProcessors, processor.Name) &&
		(processor.Name != "resource" || processor.Resource != nil):
	default:
		effects.ChangesValues = true
		effects.DropsDocuments = true
	}
	effects.ChangesKeys = usage.CanWriteKey(identityKeys...)
	if effects.ChangesValues || effects.ChangesKeys {
		effects.ComponentNames = []string{processor.Name}
	}
	return effects
}

// getEffects returns the combined effects of processors and of their nested processors on the collection.
func (f collectionFilter) getEffects(processors []*Component) (effects Effects) {
	var stack CallStack
	var visit func(processors []*Component)
	visit = func(processors []*Component) {
		for _, processor := range processors {
			ownEffects := f.getOwnEffects(processor)
			effects.ChangesValues = effects.ChangesValues || ownEffects.ChangesValues
			effects.DropsDocuments = effects.DropsDocuments || ownEffects.DropsDocuments
			effects.ChangesKeys = effects.ChangesKeys || ownEffects.ChangesKeys
			effects.ComponentNames = append(effects.ComponentNames, ownEffects.ComponentNames...)
			stack.Enter(processor, func() { visit(f.getReachableNested(processor)) })
		}
	}
	visit(processors)
	effects.ComponentNames = slices.Compact(slices.Sorted(slices.Values(effects.ComponentNames)))
	return effects
}

// GuardProcessor is the processor that stops the pipeline at an errored message.
const GuardProcessor = "kyma_stop_on_error"

// ComputeTableEffects returns the effects that the config can have on a collection before it reaches kyma_extent.
func (c Config) ComputeTableEffects(namespace change.Namespace) Effects {
	processors := c.GetUpstreamProcessors()
	for _, output := range c.usedComponents.Filter(OutputKind) {
		if CollectReachable(output).Contains(OutputKind, "kyma_extent") {
			processors = append(processors, output.GetAttachedProcessors()...)
		}
	}
	effects := c.newCollectionFilter(namespace).getEffects(processors)
	if len(c.FindTargets(namespace)) == 0 { // No table is known to receive every change of the collection.
		hasTableField := func(extent *Component) bool { return extent.GetField("table") != nil }
		effects.DropsDocuments = true
		effects.ChangesKeys = effects.ChangesKeys || slices.ContainsFunc(c.getExtentOutputs(), hasTableField)
		effects.ComponentNames = append(effects.ComponentNames, "the output")
	}
	return effects
}

// Effects is an upper bound on what processors can do to the documents of a collection.
type Effects struct {
	ChangesValues  bool
	DropsDocuments bool
	// ChangesKeys is true if the key, the namespace or the operation of a change can be rewritten.
	ChangesKeys bool
	// ComponentNames lists the components that have these effects.
	ComponentNames []string
}

// CanChangeValues reports whether the processor c, without its nested processors, can change the payload of a message
// of any collection.
func (c *Component) CanChangeValues() bool {
	return collectionFilter{canBeRenamed: true}.getOwnEffects(c).ChangesValues
}
