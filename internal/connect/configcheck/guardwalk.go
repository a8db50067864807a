package configcheck

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// nackHandling is how the enclosing components handle a message that an output rejects.
type nackHandling int

const (
	retriedIndefinitely nackHandling = iota
	// stoppedOrDropped means that the input stops or that drop_on drops the message.
	stoppedOrDropped
	sentToFallback
)

// outputContext describes how the enclosing outputs handle an errored message.
type outputContext struct {
	nackHandling nackHandling
	// isErrorRoute is true if only errored or rejected messages are sent to the output.
	isErrorRoute bool
}

func (c outputContext) withNack(handling nackHandling) outputContext {
	c.nackHandling = handling
	return c
}

// guardWalk traverses the outputs that errored messages can reach, and collects the missing guards.
type guardWalk struct {
	stack         pipelineconfig.CallStack
	missingGuards []guardSite
	// hasFallback maps the warehouse and table fields of each kyma_extent to whether a fallback output receives the
	// messages that it rejects.
	hasFallback map[[2]string]bool
}

func walkGuards(config pipelineconfig.Config) (walk *guardWalk, isGuarded bool) {
	walk = &guardWalk{hasFallback: map[[2]string]bool{}}
	var errorHandling outputContext
	if config.UsedComponents().ContainsSource() {
		errorHandling.nackHandling = stoppedOrDropped
	}
	return walk, walk.checkOutputGuards(errorHandling, config.Root().GetChild("output"))
}

// checkOutputGuards reports whether an errored message that reaches output is stopped or explicitly routed. If output
// has processors, it requires a guard after them.
func (w *guardWalk) checkOutputGuards(errorHandling outputContext, output *pipelineconfig.Component) (isGuarded bool) {
	isGuarded = errorHandling.isErrorRoute
	w.stack.Enter(output, func() {
		isGuarded = w.checkNestedGuards(errorHandling, output) || errorHandling.isErrorRoute ||
			// The processors of a batching policy run after those of the output.
			w.checkProcessorGuards(output, output.Path+"."+output.Name+".batching", output.GetBatchProcessors()) ||
			w.checkProcessorGuards(output, output.Path, output.GetChildren("processors"))
	})
	return isGuarded
}

func (w *guardWalk) checkNestedGuards(errorHandling outputContext, output *pipelineconfig.Component) bool {
	switch output.Name {
	case "kyma_extent":
		outputKey := [2]string{output.GetString("warehouse"), output.GetString("table")}
		duplicatesHaveFallback, hasDuplicates := w.hasFallback[outputKey]
		w.hasFallback[outputKey] = errorHandling.nackHandling == sentToFallback &&
			(duplicatesHaveFallback || !hasDuplicates)
		return true
	case "drop", "reject":
		return true
	case "kafka":
		return errorHandling.nackHandling != retriedIndefinitely
	case "reject_errored":
		// The nested output's processors still require a guard.
		w.checkOutputGuards(errorHandling, output.GetChild("reject_errored"))
		return errorHandling.nackHandling != retriedIndefinitely
	case "fallback":
		return w.checkFallbackGuards(errorHandling, output.GetChildren("fallback"))
	case "drop_on":
		return w.checkOutputGuards(errorHandling.withNack(stoppedOrDropped), output.GetChild("drop_on.output"))
	case "retry":
		return w.checkOutputGuards(errorHandling.withNack(retriedIndefinitely), output.GetChild("retry.output"))
	case "broker":
		return w.checkBrokerGuards(errorHandling, output)
	case "switch":
		return w.checkSwitchGuards(errorHandling, output)
	}
	return w.checkOutputGuards(errorHandling, output.Resource)
}

// checkProcessorGuards requires a guard after the processors at path, and reports whether there are any.
func (w *guardWalk) checkProcessorGuards(
	output *pipelineconfig.Component, path string, processors []*pipelineconfig.Component,
) bool {
	if len(processors) > 0 && !endsWithGuard(processors) {
		w.recordMissingGuard(guardSite{path: path, isInTemplate: output.IsInTemplate})
	}
	return len(processors) > 0
}

func (w *guardWalk) recordMissingGuard(site guardSite) {
	if !slices.Contains(w.missingGuards, site) {
		w.missingGuards = append(w.missingGuards, site)
	}
}

// checkFallbackGuards treats every tier except the first as an error route.
func (w *guardWalk) checkFallbackGuards(
	errorHandling outputContext, tiers []*pipelineconfig.Component,
) (isGuarded bool) {
	for index, tier := range slices.Backward(tiers) {
		tierContext := errorHandling
		tierContext.isErrorRoute = errorHandling.isErrorRoute || index > 0
		if index < len(tiers)-1 {
			tierContext.nackHandling = sentToFallback
		}
		isGuarded = w.checkOutputGuards(tierContext, tier)
	}
	return isGuarded
}

func (w *guardWalk) checkBrokerGuards(errorHandling outputContext, broker *pipelineconfig.Component) bool {
	if slices.Contains([]string{"", "fan_out", "fan_out_sequential"}, broker.GetString("pattern")) {
		errorHandling.nackHandling = retriedIndefinitely
	}
	isGuarded := true
	for _, branch := range broker.GetChildren("broker.outputs") {
		isGuarded = w.checkOutputGuards(errorHandling, branch) && isGuarded
	}
	return isGuarded
}

// checkSwitchGuards requires no guard for the cases that select only errored messages. If there is such a case, a guard
// before the switch would intercept its messages, so each other case requires its own guard.
func (w *guardWalk) checkSwitchGuards(errorHandling outputContext, output *pipelineconfig.Component) bool {
	if output.GetBool("retry_until_success", false) {
		errorHandling.nackHandling = retriedIndefinitely
	}
	var unguardedCases []guardSite
	hasErrorRoute := false
	areErroredMessagesConsumed := false
	isErrorRoute := pipelineconfig.FindErrorRoutes(output.Cases())
	for index, switchCase := range output.Cases() {
		caseContext := errorHandling
		caseContext.isErrorRoute = errorHandling.isErrorRoute || isErrorRoute[index]
		outcomes := switchCase.Check.Evaluate(bloblangscan.MessageProperties{IsErrored: true})
		for _, child := range switchCase.Children {
			if !w.checkOutputGuards(caseContext, child) && outcomes&bloblangscan.True != 0 &&
				!areErroredMessagesConsumed {
				unguardedCases = append(unguardedCases, guardSite{path: child.Path, isInTemplate: child.IsInTemplate})
			}
		}
		hasErrorRoute = hasErrorRoute || caseContext.isErrorRoute
		areErroredMessagesConsumed = areErroredMessagesConsumed ||
			(!switchCase.FallsThrough && outcomes == bloblangscan.True)
	}
	if hasErrorRoute {
		for _, site := range unguardedCases {
			w.recordMissingGuard(site)
		}
	}
	return hasErrorRoute || len(unguardedCases) == 0
}
