package configcheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// A packed message contains many changes: a BSON batch (format: bson) or a bundle of Kafka records (format: debezium).
// A component that expects one document per message would not mask, filter or route them, and would report no error.
// Only the components and the Bloblang expressions that are listed as safe here may receive a packed message.
var (
	// packedSafeProcessors decode packed messages, or read only what their Bloblang fields read.
	packedSafeProcessors = slices.Concat(pipelineconfig.PassThroughProcessors, pipelineconfig.MappingProcessors,
		pipelineconfig.ControlFlowProcessors)
	// telemetryProcessors cannot mask, filter or route, so they may read a packed message's bytes and metadata.
	telemetryProcessors = []string{"log", "metric"}
	// byteProcessors treat the payload as opaque bytes. They are allowed on an error route.
	byteProcessors = []string{"archive", "bounds_check", "cache", "command", "compress", "http", "subprocess"}
	// packedSafeOutputs decode packed messages, write them as bytes, or pass them to outputs that are checked too.
	packedSafeOutputs = []string{
		"kyma_extent", "kafka",
		"cache", "drop", "file", "http_client", "http_server", "reject", "socket", "stdout", "subprocess",
		"sync_response", "websocket",
		"broker", "drop_on", "fallback", "reject_errored", "resource", "retry", "switch",
	}
	// batchLevelKeys are the metadata keys with a reserved prefix that a packed message has.
	batchLevelKeys = []string{message.MetaFormat, message.MetaSnapshotSize, message.MetaFlatten, message.MetaSchema}
)

// isPerChangeKey reports whether a metadata key may exist only on a message with a single change.
func isPerChangeKey(key string) bool {
	isReserved := strings.HasPrefix(key, "kyma_") || strings.HasPrefix(key, "kafka_")
	return key == bloblangscan.AnyKey || (isReserved && !slices.Contains(batchLevelKeys, key))
}

// checkPackedMessages rejects a config in which a packed message can reach a component that is not safe for it.
func checkPackedMessages(config pipelineconfig.Config) error {
	var walk packedWalk
	flow := walk.visitInput(config.Root().GetChild("input"))
	flow = walk.visitProcessors(config.GetPipelineProcessors(), flow)
	walk.visitOutput(config.Root().GetChild("output"), flow)
	return walk.err
}

// messageFlow describes the messages at one point of a pipeline.
type messageFlow struct {
	// packingComponent produces the packed messages in the flow. It is nil if there are none.
	packingComponent *pipelineconfig.Component
	// isErrorRoute is true if the messages are errored or rejected. The errored messages of kyma_map are single
	// changes.
	isErrorRoute bool
}

func (f messageFlow) withErrorRoute(isErrorRoute bool) messageFlow {
	f.isErrorRoute = f.isErrorRoute || isErrorRoute
	return f
}

func (f messageFlow) mergeFlow(otherFlow messageFlow) messageFlow {
	f.packingComponent = cmp.Or(f.packingComponent, otherFlow.packingComponent)
	return f
}

// packedWalk traces packed messages through a config. Its visit methods return the flow after a component.
type packedWalk struct {
	stack pipelineconfig.CallStack
	err   error
}

func (w *packedWalk) rejectIfPacked(flow messageFlow, location, problem string) {
	if flow.packingComponent == nil || w.err != nil {
		return
	}
	format := flow.packingComponent.GetString("format")
	remedy := fmt.Sprintf("Use kyma_map for it, put kyma_expand before it, or set format: json on %s.",
		flow.packingComponent.Name)
	if format != "bson" {
		remedy = fmt.Sprintf("Put debezium_mongo before it, or set format: json on %s.", flow.packingComponent.Name)
	}
	w.err = newConfigError(fmt.Sprintf(
		"%s %s, but with format: %s a message is a batch of documents, so it would not mask, filter or route them",
		location, problem, format), remedy)
}

// checkExpressions checks the Bloblang fields of component whose path starts with one of prefixes. If prefixes is
// empty, it checks all of them.
func (w *packedWalk) checkExpressions(component *pipelineconfig.Component, flow messageFlow, prefixes ...string) {
	if flow.packingComponent == nil {
		return
	}
	for _, expression := range component.Expressions() {
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(expression.FieldPath, prefix) }
		if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, hasPrefix) {
			continue
		}
		location := strings.TrimSuffix(component.Path+"."+component.Name+"."+expression.FieldPath, ".")
		switch {
		case expression.Payload == bloblangscan.StructuredAccess:
			w.rejectIfPacked(flow, location, "can read a field of the document")
		case flow.isErrorRoute, slices.Contains(telemetryProcessors, component.Name):
		case expression.Payload == bloblangscan.BytesAccess:
			w.rejectIfPacked(flow, location, "reads the payload")
		case slices.ContainsFunc(slices.Concat(expression.ReadKeys, expression.WrittenKeys), isPerChangeKey):
			w.rejectIfPacked(flow, location, "can use the metadata of a single change")
		case expression.WritesFields && slices.Contains(pipelineconfig.MappingProcessors, component.Name):
			w.rejectIfPacked(flow, location, "assigns a field of the document")
		}
	}
}

func (w *packedWalk) visitInput(input *pipelineconfig.Component) (flow messageFlow) {
	w.stack.Enter(input, func() {
		format := input.GetString("format")
		if slices.Contains(pipelineconfig.SourceNames, input.Name) && (format == "bson" || format == "debezium") {
			flow.packingComponent = input
		}
		for _, nestedInput := range input.GetNested() {
			flow = flow.mergeFlow(w.visitInput(nestedInput))
		}
		w.checkExpressions(input, flow)
		flow = w.visitProcessors(input.GetAttachedProcessors(), flow)
	})
	return flow
}

func (w *packedWalk) visitProcessors(processors []*pipelineconfig.Component, flow messageFlow) messageFlow {
	for _, processor := range processors {
		w.stack.Enter(processor, func() { flow.packingComponent = w.visitProcessor(processor, flow).packingComponent })
	}
	return flow
}

func (w *packedWalk) visitProcessor(processor *pipelineconfig.Component, flow messageFlow) messageFlow {
	switch processor.Name {
	case "kyma_map":
		return flow
	case "kyma_expand", "debezium_mongo":
		return applyUnpacking(processor, flow)
	case "branch":
		w.visitBranch(processor, flow)
		return flow
	}
	isSafe := slices.Contains(packedSafeProcessors, processor.Name) ||
		(flow.isErrorRoute && slices.Contains(byteProcessors, processor.Name))
	if !isSafe {
		w.rejectIfPacked(flow, processor.Path+"."+processor.Name, "can read the payload")
	}
	w.checkExpressions(processor, flow)
	switch processor.Name {
	case "processors", "try", "for_each", "parallel", "retry", "resource":
		return w.visitProcessors(processor.GetNested(), flow)
	case "switch", "group_by":
		mergedFlow := flow
		isErrorRoute := pipelineconfig.FindErrorRoutes(processor.Cases())
		for index, switchCase := range processor.Cases() {
			caseFlow := mergedFlow.withErrorRoute(isErrorRoute[index])
			mergedFlow = mergedFlow.mergeFlow(w.visitProcessors(switchCase.Children, caseFlow))
		}
		return mergedFlow
	}
	// Only some messages pass through the nested processors.
	return flow.mergeFlow(w.visitProcessors(processor.GetNested(), flow.withErrorRoute(processor.Name == "catch")))
}

// applyUnpacking returns the flow after kyma_expand, which unpacks BSON batches, or debezium_mongo, which unpacks
// bundles.
func applyUnpacking(processor *pipelineconfig.Component, flow messageFlow) messageFlow {
	if processor.GetString("format") == "bson" {
		flow.packingComponent = processor
	} else if flow.packingComponent != nil {
		isBSON := flow.packingComponent.GetString("format") == "bson"
		if isBSON == (processor.Name == "kyma_expand") {
			flow.packingComponent = nil
		}
	}
	return flow
}

// visitBranch allows any processors on a request that replaces the payload, if the result only sets metadata.
func (w *packedWalk) visitBranch(branch *pipelineconfig.Component, flow messageFlow) {
	w.checkExpressions(branch, flow, "request_map")
	requestFlow := flow
	if branch.GetUsage("request_map").WritesPayload() {
		requestFlow.packingComponent = nil
	}
	w.checkExpressions(branch, w.visitProcessors(branch.GetNested(), requestFlow), "result_map")
	if branch.GetUsage("result_map").WritesPayload() && !flow.isErrorRoute {
		w.rejectIfPacked(flow, branch.Path+".branch.result_map", "assigns a field of the document")
	}
}

func (w *packedWalk) visitOutput(output *pipelineconfig.Component, flow messageFlow) {
	w.stack.Enter(output, func() {
		flow = w.visitProcessors(output.GetChildren("processors"), flow)
		w.checkExpressions(output, flow, "batching.")
		flow = w.visitProcessors(output.GetBatchProcessors(), flow)
		if !slices.Contains(packedSafeOutputs, output.Name) {
			w.rejectIfPacked(flow, output.Path+"."+output.Name, "passes messages to components that cannot be checked")
		}
		if output.Name != "kafka" { // The kafka output evaluates topic and key on each change.
			w.checkExpressions(output, flow)
		}
		for _, nestedOutput := range output.GetNested() {
			w.visitOutput(nestedOutput, flow.withErrorRoute(output.RoutesErrorsTo(nestedOutput)))
		}
	})
}
