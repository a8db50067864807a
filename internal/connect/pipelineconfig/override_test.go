package pipelineconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestWithOverridesSetsValues(t *testing.T) {
	config := parseConfig(t, "input: {mongo_cdc: {}}, "+configtest.FormatPipeline("{mapping: a}, {mapping: b}"))
	processorsPath := []string{"pipeline", "processors"}
	for _, testCase := range []struct {
		name         string
		override     string
		path         []string
		expectedYAML string
	}{
		{"new section", "http.enabled=false", []string{"http"}, "{enabled: false}"},
		{"value with an equals sign", "input.mongo_cdc.url=a=b", []string{"input", "mongo_cdc", "url"}, "a=b"},
		{"list index", "pipeline.processors.0.mapping=c", processorsPath, "[mapping: c, mapping: b]"},
		{"negative list index", "pipeline.processors.-1.mapping=c", processorsPath, "[mapping: a, mapping: c]"},
		{"list index out of range", "pipeline.processors.2.mapping=c", processorsPath, "[mapping: a, mapping: b]"},
		{"list append", "pipeline.processors.-.noop={}", processorsPath, "[mapping: a, mapping: b, noop: {}]"},
		{
			"single value for a list field",
			"input.mongo_cdc.include_databases=shop",
			[]string{"input", "mongo_cdc", "include_databases"},
			"[shop]",
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			overriddenConfig := config.WithOverrides([]string{testCase.override})
			require.NoError(t, overriddenConfig.Err())
			actualYAML, err := yaml.Marshal(overriddenConfig.Root().GetField(testCase.path...))
			require.NoError(t, err)
			assert.YAMLEq(t, testCase.expectedYAML, string(actualYAML))
		})
	}
}

func TestMalformedOverrideErrorOmitsTheValue(t *testing.T) {
	err := Config{}.WithOverrides([]string{"input.mongo_cdc.url=[hunter2"}).Err()
	require.ErrorContains(t, err, "--set input.mongo_cdc.url: expected PATH=VALUE")
	assert.NotContains(t, err.Error(), "hunter2")
}
