package pipelineconfig

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
)

// Checkpoints store the digest. A change to these constants, or to the description that is hashed, triggers a new
// snapshot of every transformed collection.
const (
	digestSalt = "kyma-connect transform digest"
	digestSize = 16
	// digestIterations makes it expensive to brute-force a secret that an environment variable inserted in a mapping.
	digestIterations = 200_000
)

// TransformDigester computes the digest of the transformations that apply to a collection. It is safe for concurrent
// use.
type TransformDigester struct {
	config Config
	// digests caches the digest of each description, because most collections have the same description.
	digests sync.Map
}

// NewTransformDigester returns a TransformDigester for the current content of the files that the mappings read.
func (c Config) NewTransformDigester() *TransformDigester {
	// Every mapping is analyzed here, so that a digest covers the content that file() loads at startup even if the file
	// changes later.
	for _, component := range c.usedComponents {
		component.Expressions()
		component.Cases()
	}
	return &TransformDigester{config: c}
}

// ComputeDigest returns the digest for namespace, or "" if no component can change or drop its documents.
func (d *TransformDigester) ComputeDigest(namespace change.Namespace) string {
	description := d.config.describeTransforms(namespace)
	if description == "" {
		return ""
	}
	if digest, isCached := d.digests.Load(description); isCached {
		return digest.(string)
	}
	// pbkdf2.Key fails only for an invalid key length.
	key, _ := pbkdf2.Key(sha256.New, description, []byte(digestSalt), digestIterations, digestSize)
	digest := hex.EncodeToString(key)
	d.digests.Store(description, digest)
	return digest
}

// describeTransforms returns a canonical description of the components that can change or drop the documents of
// namespace before they reach a table or, in a config without kyma_extent, any output.
func (c Config) describeTransforms(namespace change.Namespace) string {
	describer := transformDescriber{filter: c.newCollectionFilter(namespace), tablesOnly: c.HasOutput("kyma_extent")}
	// A mapping that only sets metadata is relevant if a described component reads that key, so the loop repeats until
	// readKeys stops growing.
	for {
		keyCount := len(describer.readKeys)
		description := describer.describeProcessors(c.GetUpstreamProcessors()) +
			describer.describeOutput(c.root.GetChild("output"))
		if len(describer.readKeys) == keyCount {
			return description
		}
	}
}

type transformDescriber struct {
	filter     collectionFilter
	tablesOnly bool
	stack      CallStack
	// readKeys are the metadata keys that the described components read.
	readKeys []string
}

func (d *transformDescriber) describeProcessors(processors []*Component) (description string) {
	for _, processor := range processors {
		d.stack.Enter(processor, func() { description += d.describeProcessor(processor) })
	}
	return description
}

func (d *transformDescriber) describeProcessor(processor *Component) string {
	if processor.Cases() != nil {
		return d.describeCases(processor)
	}
	nestedDescription := d.describeProcessors(processor.GetNested())
	usage := processor.getMappingUsage()
	setsReadKey := len(d.readKeys) > 0 && usage.CanWriteKey(d.readKeys...) ||
		(len(usage.WrittenKeys) > 0 && slices.Contains(d.readKeys, bloblangscan.AnyKey))
	hasOwnEffect := len(d.filter.getOwnEffects(processor).ComponentNames) > 0 || setsReadKey
	if !hasOwnEffect && (nestedDescription == "" || processor.Name == "resource" || processor.Name == "processors") {
		return nestedDescription
	}
	return processor.Name + "(" + d.describeFields(processor) + nestedDescription + ")"
}

// describeCases describes the cases of a processor up to the last one that affects the collection.
func (d *transformDescriber) describeCases(processor *Component) (description string) {
	reachableProcessors := d.filter.getReachableNested(processor)
	var pendingCases []SwitchCase
	for _, switchCase := range processor.Cases() {
		isReachable := len(switchCase.Children) > 0 && slices.Contains(reachableProcessors, switchCase.Children[0])
		if !isReachable && d.filter.evaluateCheck(switchCase.Check, false)&bloblangscan.True == 0 {
			continue
		}
		pendingCases = append(pendingCases, switchCase)
		if nestedDescription := d.describeProcessors(switchCase.Children); nestedDescription != "" {
			description += d.describeChecks(pendingCases) + "(" + nestedDescription + ")"
			pendingCases = nil
		}
	}
	return description
}

// describeChecks reduces a check that is constant for the collection to its result, so that adding another collection
// to the check does not change this collection's digest.
func (d *transformDescriber) describeChecks(cases []SwitchCase) (description string) {
	for _, switchCase := range cases {
		description += "case " + strconv.FormatBool(switchCase.FallsThrough)
		if d.filter.evaluateCheck(switchCase.Check, false) != bloblangscan.True {
			description += d.describeUsage(switchCase.Usage)
		}
	}
	return description
}

func (d *transformDescriber) describeFields(processor *Component) (description string) {
	processor.getSpec().visitScalars("", processor.fields, func(path string, spec fieldSpec, value string) {
		isSelector := processor.Name == "kyma_map" && strings.HasPrefix(path, "collections.") && !d.filter.canBeRenamed
		isDefault := spec.Default != nil && value == formatScalar(spec.Default)
		if !spec.IsSecret && !spec.IsBloblang && !isSelector && !isDefault {
			description += path + "=" + strconv.Itoa(len(value)) + ":" + value
		}
	})
	for _, expression := range processor.Expressions() {
		description += expression.FieldPath + "=" + d.describeUsage(expression.Usage)
	}
	return description
}

func (d *transformDescriber) describeUsage(usage bloblangscan.Usage) string {
	for _, key := range usage.ReadKeys {
		if !slices.Contains(d.readKeys, key) {
			d.readKeys = append(d.readKeys, key)
		}
	}
	return "[" + strings.Join(slices.Concat(usage.Tokens, usage.ExternalValues), " ") + "]"
}

// describeOutput describes the transformations under output. It omits error routes and the branches that the collection
// does not reach.
func (d *transformDescriber) describeOutput(output *Component) (description string) {
	if d.tablesOnly && !CollectReachable(output).Contains(OutputKind, "kyma_extent") {
		return ""
	}
	d.stack.Enter(output, func() {
		description = d.describeProcessors(output.GetAttachedProcessors())
		if output.Name == "switch" {
			description += d.describeSwitchOutput(output)
			return
		}
		for _, nestedOutput := range output.GetNested() {
			if !output.RoutesErrorsTo(nestedOutput) {
				description += d.describeOutput(nestedOutput)
			}
		}
	})
	return description
}

func (d *transformDescriber) describeSwitchOutput(output *Component) (description string) {
	for _, switchCase := range output.Cases() {
		outcomes := d.filter.evaluateCheck(switchCase.Check, false)
		if outcomes&bloblangscan.True == 0 {
			continue
		}
		isSideBranch := d.tablesOnly && switchCase.FallsThrough &&
			!CollectReachable(switchCase.Children...).Contains(OutputKind, "kyma_extent")
		if outcomes != bloblangscan.True && !isSideBranch {
			description += d.describeChecks([]SwitchCase{switchCase})
		}
		for _, child := range switchCase.Children {
			description += d.describeOutput(child)
		}
		if outcomes == bloblangscan.True && !switchCase.FallsThrough {
			break
		}
	}
	return description
}
