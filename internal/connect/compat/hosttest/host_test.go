// Package hosttest simulates a host binary that has its own kafka and prometheus components. It imports no plugin
// package and its import path sorts before their dependencies, so Go initializes it before them.
package hosttest

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// HostSummary is the summary of each component of the host.
const HostSummary = "host"

// IsInitializedBeforePlugins is true if no plugin package had registered a component when init ran.
var IsInitializedBeforePlugins bool

func init() {
	environment := service.GlobalEnvironment()
	_, hasInput := environment.GetInputConfig("kafka")
	_, hasOutput := environment.GetOutputConfig("kafka")
	_, hasExporter := environment.GetMetricsConfig("prometheus")
	IsInitializedBeforePlugins = !hasInput && !hasOutput && !hasExporter

	spec := service.NewConfigSpec().Summary(HostSummary)
	service.MustRegisterInput("kafka", spec, func(*service.ParsedConfig, *service.Resources) (service.Input, error) {
		return nil, errors.ErrUnsupported
	})
	service.MustRegisterOutput("kafka", spec,
		func(*service.ParsedConfig, *service.Resources) (service.Output, int, error) {
			return nil, 0, errors.ErrUnsupported
		})
	service.MustRegisterMetricsExporter("prometheus", spec,
		func(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
			return nil, errors.ErrUnsupported
		})
}
