package configcheck

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// removalCheck selects the messages that remove rows from current state.
const removalCheck = `@kyma_op == "delete" || @kyma_op == "truncate"`

// routeStep is the selection of one case of a switch output.
type routeStep struct {
	output    *pipelineconfig.Component
	caseIndex int
}

func (s routeStep) getCase() pipelineconfig.SwitchCase { return s.output.Cases()[s.caseIndex] }

// outputRoute is a path that non-errored messages take from the root output to a kyma_extent.
type outputRoute struct {
	steps  []routeStep
	extent *pipelineconfig.Component
}

// routeCondition is a result that a case's check must have for a message to follow a route.
type routeCondition struct {
	pipelineconfig.SwitchCase
	output   *pipelineconfig.Component
	mustPass bool
}

func (r outputRoute) listConditions() (conditions []routeCondition) {
	for _, step := range r.steps {
		for index, switchCase := range step.output.Cases()[:step.caseIndex+1] {
			if index == step.caseIndex || !switchCase.FallsThrough {
				conditions = append(conditions, routeCondition{switchCase, step.output, index == step.caseIndex})
			}
		}
	}
	return conditions
}

// canMatch reports whether a message with the given properties can follow the route.
func (r outputRoute) canMatch(properties bloblangscan.MessageProperties) bool {
	return !slices.ContainsFunc(r.listConditions(), func(condition routeCondition) bool {
		outcomes := condition.Check.Evaluate(properties)
		return (condition.mustPass && outcomes&bloblangscan.True == 0) ||
			(!condition.mustPass && outcomes == bloblangscan.True)
	})
}

func (r outputRoute) hasSameTable(otherRoute outputRoute) bool {
	return r.extent.GetString("warehouse") == otherRoute.extent.GetString("warehouse") &&
		r.extent.GetString("table") == otherRoute.extent.GetString("table")
}

func collectRoutes(config pipelineconfig.Config) (routes []outputRoute) {
	var stack pipelineconfig.CallStack
	var visit func(output *pipelineconfig.Component, steps []routeStep)
	visit = func(output *pipelineconfig.Component, steps []routeStep) {
		stack.Enter(output, func() {
			if output.Name == "kyma_extent" {
				routes = append(routes, outputRoute{steps: steps, extent: output})
			}
			for _, nestedOutput := range slices.DeleteFunc(output.GetNested(), output.RoutesErrorsTo) {
				nestedSteps := slices.Clip(steps)
				isParent := func(switchCase pipelineconfig.SwitchCase) bool {
					return slices.Contains(switchCase.Children, nestedOutput)
				}
				if index := slices.IndexFunc(output.Cases(), isParent); index >= 0 {
					nestedSteps = append(nestedSteps, routeStep{output: output, caseIndex: index})
				}
				visit(nestedOutput, nestedSteps)
			}
		})
	}
	visit(config.Root().GetChild("output"), nil)
	return routes
}

// checkSwitchOutputs rejects a switch output whose checks on the payload can silently discard a table's messages.
// Benthos acknowledges a message that matches no case, and a check that fails does not match.
func checkSwitchOutputs(config pipelineconfig.Config) error {
	routes := collectRoutes(config)
	for _, route := range routes {
		for _, step := range route.steps {
			if !hasDefaultCase(step.output) &&
				findDerivedKeys(config, step.output).CanReadDocument(step.getCase().Usage) {
				return newConfigError(
					fmt.Sprintf("%s.switch.cases.%d.check reads the payload, or metadata derived from it, and the "+
						"switch has no default case, so a message on which every check fails would be "+
						"acknowledged and discarded",
						step.output.Path, step.caseIndex),
					"Add a last case without a check: { output: { reject: no case matched } }, "+
						"or { output: { drop: {} } } to discard such messages.")
			}
		}
	}
	for _, route := range routes {
		if err := checkRemovals(config, route, routes); err != nil {
			return err
		}
	}
	return nil
}

// hasDefaultCase reports whether a switch output routes or rejects every message.
func hasDefaultCase(output *pipelineconfig.Component) bool {
	matchesAll := func(isErrored bool) bool {
		return slices.ContainsFunc(output.Cases(), func(switchCase pipelineconfig.SwitchCase) bool {
			return switchCase.Check.Evaluate(bloblangscan.MessageProperties{IsErrored: isErrored}) == bloblangscan.True
		})
	}
	return output.GetBool("strict_mode", false) || (matchesAll(false) && matchesAll(true))
}

// checkRemovals applies to a documentRoute that depends on the payload. It requires that the deletes and truncate
// records for its documents reach the same table through one of routes.
func checkRemovals(config pipelineconfig.Config, documentRoute outputRoute, routes []outputRoute) error {
	readsDocument := func(condition routeCondition) bool {
		return findDerivedKeys(config, condition.output).CanReadDocument(condition.Usage)
	}
	if !slices.ContainsFunc(documentRoute.listConditions(), readsDocument) {
		return nil
	}
	routes = slices.DeleteFunc(slices.Clone(routes), func(route outputRoute) bool {
		return !route.hasSameTable(documentRoute)
	})
	for _, namespace := range findProbeNamespaces(documentRoute) {
		for _, op := range listRemovalOps(config) {
			isGuaranteed := func(route outputRoute) bool {
				return isRemovalGuaranteed(config, route, documentRoute, namespace, op)
			}
			if slices.ContainsFunc(routes, isGuaranteed) {
				continue
			}
			switchPath := documentRoute.steps[0].output.Path
			lastStep := documentRoute.steps[len(documentRoute.steps)-1]
			outputPath := lastStep.getCase().Children[0].Path
			return newConfigError(
				fmt.Sprintf("%s.switch selects documents by their payload or by metadata derived from it, "+
					"and a %s record lacks that payload, so the record might not reach %s.kyma_extent, "+
					"and removed documents would stay in current state",
					switchPath, op, documentRoute.extent.Path),
				fmt.Sprintf("Add a first case to %s.switch: { check: '%s', continue: true, output: <a copy of %s> }.",
					switchPath, removalCheck, outputPath))
		}
	}
	return nil
}

// listRemovalOps returns the removal operations, delete and truncate, that can occur in the pipeline.
func listRemovalOps(config pipelineconfig.Config) []change.Op {
	if config.UsedComponents().ContainsSource() ||
		config.UsedComponents().Contains(pipelineconfig.ProcessorKind, "debezium_mongo") {
		return []change.Op{change.Delete, change.Truncate}
	}
	canDelete := func(processor *pipelineconfig.Component) bool { return processor.GetUsage("mapping").CanDelete }
	if slices.ContainsFunc(config.UsedComponents().Filter(pipelineconfig.ProcessorKind, "kyma_map"), canDelete) {
		return []change.Op{change.Delete}
	}
	return nil
}

// findProbeNamespaces returns namespaces whose documents can follow route, built from the string literals in its
// checks. If no literal satisfies the checks, as with a regular expression, it returns one nil element, which stands
// for an unknown namespace.
func findProbeNamespaces(route outputRoute) (namespaces []*change.Namespace) {
	listNames := func(key string) []string {
		names := []string{"$"} // No database or collection has this name.
		for _, condition := range route.listConditions() {
			for _, token := range condition.Usage.Tokens {
				if name, err := strconv.Unquote(token); err == nil && condition.Usage.CanReadKey(key) {
					names = append(names, name)
				}
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	hasDocuments := func(namespace *change.Namespace) bool {
		return route.canMatch(newProbeProperties(namespace, change.Insert)) ||
			route.canMatch(newProbeProperties(namespace, change.Update))
	}
	collections := listNames(message.MetaCollection)
	for _, database := range listNames(message.MetaDatabase) {
		for _, collection := range collections {
			if namespace := (&change.Namespace{Database: database, Collection: collection}); hasDocuments(namespace) {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	if len(namespaces) == 0 && hasDocuments(nil) {
		return []*change.Namespace{nil}
	}
	return namespaces
}

// newProbeProperties describes the messages of one operation. namespace is nil if it is unknown.
func newProbeProperties(namespace *change.Namespace, op change.Op) bloblangscan.MessageProperties {
	metadata := map[string]string{message.MetaOp: op.String()}
	if namespace != nil {
		metadata[message.MetaDatabase] = namespace.Database
		metadata[message.MetaCollection] = namespace.Collection
	}
	return bloblangscan.MessageProperties{Metadata: metadata}
}

// isRemovalGuaranteed reports whether a delete or truncate record always follows route if the documents that it removes
// followed documentRoute.
func isRemovalGuaranteed(
	config pipelineconfig.Config, route, documentRoute outputRoute, namespace *change.Namespace, op change.Op,
) bool {
	documentConditions := documentRoute.listConditions()
	for _, condition := range route.listConditions() {
		isSameCondition := func(documentCondition routeCondition) bool {
			return documentCondition.Check == condition.Check && documentCondition.mustPass == condition.mustPass
		}
		derivedKeys := findDerivedKeys(config, condition.output)
		isImplied := isInvariant(condition.SwitchCase, op) && !derivedKeys.AreReadBy(condition.Usage) &&
			slices.ContainsFunc(documentConditions, isSameCondition)
		properties := newProbeProperties(namespace, op)
		maps.DeleteFunc(properties.Metadata, func(key, _ string) bool { return derivedKeys.Contains(key) })
		if !canRewriteRemovals(config, condition.output) {
			properties.FieldPrefixes = []string{"_kyma"} // The system columns of a flat row have this prefix.
			if op == change.Delete {
				properties.FieldPrefixes = append(properties.FieldPrefixes, "_id")
			}
		}
		outcomes := condition.Check.Evaluate(properties)
		isSatisfied := (condition.mustPass && outcomes == bloblangscan.True) ||
			(!condition.mustPass && outcomes&bloblangscan.True == 0)
		if !isImplied && !isSatisfied {
			return false
		}
	}
	return true
}

// isInvariant reports whether a check has the same result for a document and for the record that removes it. Both have
// the same namespace, and a delete also has the same _id.
func isInvariant(switchCase pipelineconfig.SwitchCase, op change.Op) bool {
	if op == change.Truncate {
		return switchCase.Usage.DependsOnlyOn(pipelineconfig.NamespaceKeys...)
	}
	keys := slices.Concat(pipelineconfig.NamespaceKeys, []string{message.MetaKey, message.MetaKeyType})
	return switchCase.UsageWithoutID.DependsOnlyOn(keys...)
}

// listPrecedingProcessors returns the top-level processors that a message can pass through before it reaches output.
func listPrecedingProcessors(
	config pipelineconfig.Config, output *pipelineconfig.Component,
) []*pipelineconfig.Component {
	processors := config.GetUpstreamProcessors()
	for _, enclosingOutput := range config.UsedComponents().Filter(pipelineconfig.OutputKind) {
		attachedProcessors := enclosingOutput.GetAttachedProcessors()
		if len(attachedProcessors) > 0 && slices.Contains(pipelineconfig.CollectReachable(enclosingOutput), output) {
			processors = append(processors, attachedProcessors...)
		}
	}
	return processors
}

// findDerivedKeys returns the metadata keys that a processor before output can assign from the document.
func findDerivedKeys(config pipelineconfig.Config, output *pipelineconfig.Component) pipelineconfig.DerivedKeys {
	return pipelineconfig.FindDerivedKeys(listPrecedingProcessors(config, output))
}

// canRewriteRemovals reports whether a processor before output can change the payload of a delete or truncate record.
func canRewriteRemovals(config pipelineconfig.Config, output *pipelineconfig.Component) bool {
	processors := listPrecedingProcessors(config, output)
	reachableProcessors := pipelineconfig.CollectReachable(processors...).Filter(pipelineconfig.ProcessorKind)
	return slices.ContainsFunc(reachableProcessors, func(processor *pipelineconfig.Component) bool {
		return processor.Name != "kyma_map" && processor.Name != "debezium_mongo" && processor.CanChangeValues()
	})
}

// checkTableNames rejects a table name that depends on the payload of a change stream's messages.
func checkTableNames(config pipelineconfig.Config) error {
	if !config.HasInput("mongo_cdc") &&
		!config.UsedComponents().Contains(pipelineconfig.ProcessorKind, "debezium_mongo") {
		return nil
	}
	for _, route := range collectRoutes(config) {
		if !canTableDependOnDocument(config, route.extent) {
			continue
		}
		cause := ".kyma_extent.table reads the payload or metadata derived from it"
		remedy := "Name the table by the input's @database and @collection"
		if route.extent.GetField("table") == nil {
			cause = ".kyma_extent names its table by @database and @collection, " +
				"one of which a processor assigns from the payload"
			remedy = "Remove that assignment"
		}
		return newConfigError(
			route.extent.Path+cause+", and a delete or truncate record lacks that payload, "+
				"so removed documents would stay in current state",
			remedy+", and filter in SQL; "+
				"or use a switch output that sends deletes and truncate records to every table.")
	}
	return nil
}

// canTableDependOnDocument reports whether the table name of extent, which defaults to the namespace, can depend on the
// document.
func canTableDependOnDocument(config pipelineconfig.Config, extent *pipelineconfig.Component) bool {
	derivedKeys := findDerivedKeys(config, extent)
	if extent.GetField("table") == nil {
		return slices.ContainsFunc(pipelineconfig.NamespaceKeys, derivedKeys.Contains)
	}
	return slices.ContainsFunc(extent.Expressions(), func(expression pipelineconfig.Expression) bool {
		return expression.FieldPath == "table" && derivedKeys.CanReadDocument(expression.Usage)
	})
}
