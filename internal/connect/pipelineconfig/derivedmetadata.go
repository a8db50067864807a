package pipelineconfig

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// responseKeysByProcessor lists the metadata that built-in processors compute from the payload, or from the response
// to it.
var responseKeysByProcessor = map[string][]string{
	"command":   {"command_stderr"},
	"http":      {"http_status_code"},
	"unarchive": {"archive_filename", "archive_key"},
}

// DerivedKeys is a set of metadata keys whose values can depend on the document. The element bloblangscan.AnyKey stands
// for every key except identityKeys, which are in the set only if an assignment names them.
type DerivedKeys map[string]bool

// Contains reports whether the value of key, which can be bloblangscan.AnyKey, can depend on the document.
func (keys DerivedKeys) Contains(key string) bool {
	if key == bloblangscan.AnyKey {
		return len(keys) > 0
	}
	// kyma_op determines which messages are removals, so a check on it selects them regardless of its origin.
	return key != message.MetaOp && (keys[key] || (keys[bloblangscan.AnyKey] && !slices.Contains(identityKeys, key)))
}

// AreReadBy reports whether usage can read one of the keys.
func (keys DerivedKeys) AreReadBy(usage bloblangscan.Usage) bool {
	return slices.ContainsFunc(usage.ReadKeys, keys.Contains)
}

// CanReadDocument reports whether usage can read the payload or one of the keys.
func (keys DerivedKeys) CanReadDocument(usage bloblangscan.Usage) bool {
	return usage.Payload != bloblangscan.NoAccess || keys.AreReadBy(usage)
}

// FindDerivedKeys returns the metadata keys that processors, or their nested processors, can assign from the document.
// It ignores the order of the processors.
func FindDerivedKeys(processors []*Component) DerivedKeys {
	finder := derivedKeyFinder{keys: DerivedKeys{}}
	finder.repeatUntilStable(func() {
		for _, processor := range processors {
			finder.visitProcessor(processor, processorScope{})
		}
	})
	return finder.keys
}

type derivedKeyFinder struct {
	keys  DerivedKeys
	stack CallStack
}

// processorScope describes the messages that reach a processor.
type processorScope struct {
	// isConditional is true if the document determines whether the processor runs.
	isConditional bool
	// isPayloadIndependent is true in a branch whose request does not depend on the document.
	isPayloadIndependent bool
}

func (f *derivedKeyFinder) dependsOnDocument(usage bloblangscan.Usage, scope processorScope) bool {
	return scope.isConditional || f.keys.AreReadBy(usage) ||
		(usage.Payload != bloblangscan.NoAccess && !scope.isPayloadIndependent)
}

func (f *derivedKeyFinder) visitProcessor(processor *Component, scope processorScope) {
	if processor.Name == "kyma_map" { // kyma_map runs its mapping on a copy of the metadata.
		return
	}
	f.stack.Enter(processor, func() {
		if processor.Name == "switch" || processor.Name == "group_by" {
			for _, switchCase := range processor.Cases() {
				// A case receives the messages that the preceding checks did not select.
				scope.isConditional = f.dependsOnDocument(switchCase.Usage, scope)
				for _, child := range switchCase.Children {
					f.visitProcessor(child, scope)
				}
			}
			return
		}
		if processor.Name == "branch" {
			f.visitBranch(processor, scope)
		} else {
			f.addAllKeys(processor, scope)
		}
	})
}

// addAllKeys adds the derived keys that processor or its nested processors assign.
func (f *derivedKeyFinder) addAllKeys(processor *Component, scope processorScope) {
	nestedScope := f.getNestedScope(processor, scope)
	f.addOwnKeys(processor, scope, nestedScope)
	for _, nestedProcessor := range processor.GetNested() {
		f.visitProcessor(nestedProcessor, nestedScope)
	}
}

// visitBranch adds only the keys that result_map assigns, because Benthos discards the other metadata of a branch.
func (f *derivedKeyFinder) visitBranch(branch *Component, scope processorScope) {
	branchFinder := derivedKeyFinder{keys: maps.Clone(f.keys), stack: f.stack}
	branchFinder.repeatUntilStable(func() { branchFinder.addAllKeys(branch, scope) })
	resultScope := branchFinder.getNestedScope(branch, scope)
	for _, assignment := range branch.GetUsage("result_map").MetadataAssignments {
		if branchFinder.dependsOnDocument(assignment.Reads, resultScope) {
			f.addAssignedKeys(assignment)
		}
		if assignment.Key == bloblangscan.AnyKey && branchFinder.keys.AreReadBy(assignment.Reads) {
			maps.Copy(f.keys, branchFinder.keys)
		}
	}
}

// repeatUntilStable calls addKeys until it adds no key.
func (f *derivedKeyFinder) repeatUntilStable(addKeys func()) {
	for previousCount := -1; previousCount != len(f.keys); {
		previousCount = len(f.keys)
		addKeys()
	}
}

// getNestedScope returns the scope of the nested processors and the result_map of processor.
func (f *derivedKeyFinder) getNestedScope(processor *Component, scope processorScope) processorScope {
	nestedScope := scope
	for _, expression := range processor.Expressions() {
		canSkipMessage := (processor.Name == "while" && expression.FieldPath == "check") ||
			(strings.HasSuffix(expression.FieldPath, "request_map") && expression.CanDelete)
		if canSkipMessage && f.dependsOnDocument(expression.Usage, scope) {
			nestedScope.isConditional = true
		}
	}
	if request := processor.GetUsage("request_map"); request.WritesPayload() && !f.dependsOnDocument(request, scope) {
		nestedScope.isPayloadIndependent = true
	}
	for _, component := range CollectReachable(processor) {
		for _, expression := range component.Expressions() {
			if f.keys.AreReadBy(expression.Usage) { // The expression can copy the metadata into the payload.
				nestedScope.isPayloadIndependent = false
			}
		}
	}
	return nestedScope
}

// addOwnKeys adds the derived keys that processor assigns, excluding those of its nested processors.
func (f *derivedKeyFinder) addOwnKeys(processor *Component, scope, resultScope processorScope) {
	for _, expression := range processor.Expressions() {
		expressionScope := scope
		if strings.HasSuffix(expression.FieldPath, "result_map") {
			expressionScope = resultScope
		}
		for _, assignment := range expression.MetadataAssignments {
			if f.dependsOnDocument(assignment.Reads, expressionScope) {
				f.addAssignedKeys(assignment)
			}
		}
	}
	if resultScope.isConditional || !resultScope.isPayloadIndependent {
		for _, key := range responseKeysByProcessor[processor.Name] {
			f.keys[key] = true
		}
		if len(processor.GetStrings("extract_headers", "include_prefixes")) > 0 ||
			len(processor.GetStrings("extract_headers", "include_patterns")) > 0 {
			f.keys[bloblangscan.AnyKey] = true
		}
	}
}

func (f *derivedKeyFinder) addAssignedKeys(assignment bloblangscan.MetadataAssignment) {
	f.keys[assignment.Key] = true
	for _, key := range identityKeys {
		if assignment.Key == bloblangscan.AnyKey && slices.Contains(assignment.Reads.Tokens, strconv.Quote(key)) {
			f.keys[key] = true
		}
	}
}
