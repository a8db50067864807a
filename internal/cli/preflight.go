package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/cli/doctor"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// preflightResult is the outcome of the preflight checks of a pipeline's components.
type preflightResult struct {
	checks []checkResult
	// dumpCollections lists the collections that mongo_dump would load.
	dumpCollections []change.Namespace
}

type checkResult struct {
	component string
	err       error
}

// runPreflight constructs the pipeline's components like the run command, and runs their preflight checks.
// No input or output connects, so a pipeline that is running is not affected.
func runPreflight(ctx context.Context, config pipelineconfig.Config) (result preflightResult, _ error) {
	components, err := config.ListStandaloneComponents()
	if err != nil {
		return result, err
	}
	builder := service.NewResourceBuilder()
	builder.DisableLinting() // lintConfig has checked the entire config.
	addByKind := map[string]func(string) error{
		"cache":      builder.AddCacheYAML,
		"input":      builder.AddInputYAML,
		"output":     builder.AddOutputYAML,
		"processor":  builder.AddProcessorYAML,
		"rate_limit": builder.AddRateLimitYAML,
	}
	for _, component := range components {
		if err := addByKind[component.Kind](component.YAML); err != nil {
			return result, fmt.Errorf("%s: %w", component.Path, err)
		}
	}
	resources, closeResources, err := builder.Build()
	if err != nil {
		return result, err
	}
	defer func() {
		// A graceful close would wait for the components to connect. Benthos forces the close once its context ends.
		canceledCtx, cancel := context.WithCancel(ctx)
		cancel()
		_ = closeResources(canceledCtx)
	}()
	streamstate.GetHost(resources).PreflightOnly = true
	if err := shareConfig(config, resources); err != nil {
		return result, err
	}
	for _, component := range components {
		if err := constructComponent(ctx, resources, component); err != nil {
			// The outermost error names the generated label, which is not in the config.
			return result, fmt.Errorf("%s: %w", component.Path, cmp.Or(errors.Unwrap(err), err))
		}
	}
	pipeline := streamstate.GetPipeline(resources)
	for _, check := range pipeline.PreflightChecks() {
		result.checks = append(result.checks, checkResult{check.Component, check.Run(ctx)})
	}
	result.dumpCollections = pipeline.ListSourceCollections()
	return result, nil
}

// recordChecks prints the checks. tableErr is the result of checkTables, which the caller reports. kyma_extent checks a
// table with a constant name too, so an error that tableErr contains is omitted.
func (p preflightResult) recordChecks(report *doctor.Report, tableErr error) {
	for _, check := range p.checks {
		// The check of the tables describes a missing file in other words.
		isSameDamage := fatal.HasReason(check.err, fatal.TableFilesMissing) &&
			fatal.HasReason(tableErr, fatal.TableFilesMissing)
		if !isSameDamage && !containsError(tableErr, check.err) {
			report.RecordResult(check.component, "can start", check.err)
		}
	}
}

// constructComponent accesses a resource, which Benthos constructs on first use.
func constructComponent(
	ctx context.Context, resources *service.Resources, component pipelineconfig.StandaloneComponent,
) error {
	switch component.Kind {
	case "cache":
		return resources.AccessCache(ctx, component.Label, func(service.Cache) {})
	case "input":
		return resources.AccessInput(ctx, component.Label, func(*service.ResourceInput) {})
	case "output":
		return resources.AccessOutput(ctx, component.Label, func(*service.ResourceOutput) {})
	case "processor":
		return resources.AccessProcessor(ctx, component.Label, func(*service.ResourceProcessor) {})
	default:
		return resources.AccessRateLimit(ctx, component.Label, func(service.RateLimit) {})
	}
}

// containsError reports whether the message of joinedErr contains the message of err. It is false if either is nil.
func containsError(joinedErr, err error) bool {
	return joinedErr != nil && err != nil && strings.Contains(joinedErr.Error(), err.Error())
}
