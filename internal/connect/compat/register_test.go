package compat_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

var errNotConstructed = errors.New("the test only registers this component")

func newInput(*service.ParsedConfig, *service.Resources) (service.BatchInput, error) {
	return nil, errNotConstructed
}

func newOutput(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
	return nil, service.BatchPolicy{}, 0, errNotConstructed
}

func newExporter(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
	return nil, errNotConstructed
}

// componentCount makes the component names unique, since a global registration cannot be undone.
var componentCount atomic.Int64

func TestRegisterIfAbsentNeverReplacesHostComponent(t *testing.T) {
	environment := service.GlobalEnvironment()
	hostSpec := service.NewConfigSpec().Summary("host")
	pluginSpec := service.NewConfigSpec().Summary("plugin")
	for _, kind := range []struct {
		name                         string
		registerHost, registerPlugin func(name string)
		findConfig                   func(name string) (*service.ConfigView, bool)
	}{
		{
			"input",
			func(name string) { service.MustRegisterBatchInput(name, hostSpec, newInput) },
			func(name string) { compat.RegisterIfAbsent(name, pluginSpec, service.BatchInputConstructor(newInput)) },
			environment.GetInputConfig,
		},
		{
			"output",
			func(name string) { service.MustRegisterBatchOutput(name, hostSpec, newOutput) },
			func(name string) {
				compat.RegisterIfAbsent(name, pluginSpec, service.BatchOutputConstructor(newOutput))
			},
			environment.GetOutputConfig,
		},
		{
			"metrics",
			func(name string) { service.MustRegisterMetricsExporter(name, hostSpec, newExporter) },
			func(name string) {
				compat.RegisterIfAbsent(name, pluginSpec, service.MetricsExporterConstructor(newExporter))
			},
			environment.GetMetricsConfig,
		},
	} {
		for _, testCase := range []struct {
			name            string
			registrations   []func(name string)
			expectedSummary string
		}{
			{"host first", []func(string){kind.registerHost, kind.registerPlugin}, "host"},
			{"plugin first", []func(string){kind.registerPlugin, kind.registerHost}, "host"},
			{"plugin only", []func(string){kind.registerPlugin}, "plugin"},
		} {
			t.Run(kind.name+"/"+testCase.name, func(t *testing.T) {
				componentName := fmt.Sprint("component_", componentCount.Add(1))
				for _, register := range testCase.registrations {
					register(componentName)
				}
				config, exists := kind.findConfig(componentName)
				require.True(t, exists)
				assert.Equal(t, testCase.expectedSummary, config.Summary())
			})
		}
	}
}
