package configcheck

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// guardSite is a config section whose processors must end with a guard. A guard is a kyma_stop_on_error processor,
// which keeps a message on which an earlier processor failed from being written.
type guardSite struct {
	path         string
	isInTemplate bool
}

func findMissingGuards(config pipelineconfig.Config) []guardSite {
	if !config.HasKymaComponent() {
		return nil
	}
	walk, isGuarded := walkGuards(config)
	input := config.Root().GetChild("input")
	switch {
	case isGuarded, endsWithGuard(config.GetPipelineProcessors()):
	case len(config.GetPipelineProcessors()) > 0,
		pipelineconfig.CollectReachable(config.Root().GetChild("buffer")).Contains(pipelineconfig.ProcessorKind):
		return append(walk.missingGuards, guardSite{path: "pipeline"})
	case pipelineconfig.CollectReachable(input).Contains(pipelineconfig.ProcessorKind) &&
		!endsWithGuard(input.GetChildren("processors")):
		return append(walk.missingGuards, guardSite{path: "input"})
	}
	return walk.missingGuards
}

func endsWithGuard(processors []*pipelineconfig.Component) bool {
	return len(processors) > 0 && processors[len(processors)-1].Name == pipelineconfig.GuardProcessor
}

// splitResourcePath splits a path under output_resources into the resource's index and the path relative to the
// resource. ok is false for any other path.
func splitResourcePath(path string) (index int, relativePath string, ok bool) {
	path, ok = strings.CutPrefix(path, "output_resources.")
	indexText, relativePath, _ := strings.Cut(path, ".")
	index, _ = strconv.Atoi(indexText)
	return index, relativePath, ok
}

// checkGuards rejects a config in which a message whose mask fails would be written unmasked.
func checkGuards(config pipelineconfig.Config) error {
	var descriptions []string
	for _, site := range findMissingGuards(config) {
		description := site.path + ".processors"
		if index, relativePath, ok := splitResourcePath(description); ok {
			label := config.Root().GetChildren("output_resources")[index].Label
			description = fmt.Sprintf("%s of the output resource %s", relativePath, label)
		}
		if site.isInTemplate {
			description += " (in its template)"
		}
		descriptions = append(descriptions, description)
	}
	if len(descriptions) == 0 {
		return nil
	}
	return newConfigError("a message on which a processor fails would be written unprocessed",
		fmt.Sprintf("End %s with %s: {}.",
			strings.Join(slices.Compact(descriptions), ", and "), pipelineconfig.GuardProcessor))
}
