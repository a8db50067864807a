package compat

import "github.com/redpanda-data/benthos/v4/public/service"

// Constructor is the constructor of a component whose name a host binary may also use.
type Constructor interface {
	service.BatchInputConstructor | service.BatchOutputConstructor | service.MetricsExporterConstructor
}

// RegisterIfAbsent registers a component in the global environment, unless a component of the same kind already has
// that name. In Benthos the last registration of a name wins, so a host binary keeps its own component whether its
// init function runs before or after the caller's.
func RegisterIfAbsent[C Constructor](name string, spec *service.ConfigSpec, constructor C) {
	environment := service.GlobalEnvironment()
	switch constructor := any(constructor).(type) {
	case service.BatchInputConstructor:
		if _, exists := environment.GetInputConfig(name); !exists {
			service.MustRegisterBatchInput(name, spec, constructor)
		}
	case service.BatchOutputConstructor:
		if _, exists := environment.GetOutputConfig(name); !exists {
			service.MustRegisterBatchOutput(name, spec, constructor)
		}
	case service.MetricsExporterConstructor:
		if _, exists := environment.GetMetricsConfig(name); !exists {
			service.MustRegisterMetricsExporter(name, spec, constructor)
		}
	}
}
