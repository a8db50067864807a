package configcheck

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// PrepareForRun returns the config that the run command executes, given the arguments of --set and -r, and the
// additional --set arguments that produce it. RunChecks reports the problems that --set cannot fix, such as a missing
// guard in a resource file.
func PrepareForRun(
	config pipelineconfig.Config, overrides, resourceGlobs []string,
) (preparedConfig pipelineconfig.Config, addedOverrides []string) {
	mainFile := config
	config = config.WithOverrides(overrides)
	mainResources, _ := config.Root().GetField("output_resources").([]any)
	mainResourceCount := len(mainResources)
	config = config.WithResources(resourceGlobs)
	addedOverrides = slices.Concat(getThreadOverrides(config), getMaxInFlightOverrides(config, mainFile))
	for _, site := range findMissingGuards(config) {
		index, _, isResource := splitResourcePath(site.path)
		isInResourceFile := isResource && index >= mainResourceCount
		if !site.isInTemplate && !isInResourceFile {
			addedOverrides = append(addedOverrides, site.path+".processors.-."+pipelineconfig.GuardProcessor+"={}")
		}
	}
	// The HTTP server is disabled unless the config uses it.
	needsHTTPServer := config.Root().GetField("http") != nil || config.Root().GetField("metrics") != nil ||
		config.UsedComponents().Contains(pipelineconfig.InputKind, "http_server", "dynamic") ||
		config.UsedComponents().Contains(pipelineconfig.OutputKind, "http_server", "dynamic")
	if config.HasKymaComponent() && !needsHTTPServer {
		addedOverrides = append(addedOverrides, "http.enabled=false")
	}
	return config.WithOverrides(addedOverrides), addedOverrides
}
