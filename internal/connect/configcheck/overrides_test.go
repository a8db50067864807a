package configcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestPrepareForRunAddsOverridesThatMakeTheConfigSafe(t *testing.T) {
	const (
		input       = "input: {mongo_cdc: {}}, "
		disableHTTP = "http.enabled=false"
		appendGuard = ".processors.-.kyma_stop_on_error={}"
	)
	pipeline := configtest.FormatPipeline("MAPPING")
	for _, testCase := range []struct {
		name              string
		configYAML        string
		expectedOverrides []string
	}{
		{"only built-in components", "input: {stdin: {}}, output: STDOUT, " + pipeline, nil},
		{"kyma_extent", input + "output: EXTENT, " + pipeline, []string{disableHTTP}},
		{"http section", input + "output: EXTENT, http: {enabled: true}", nil},
		{
			"pipeline processors",
			input + "output: STDOUT, " + pipeline,
			[]string{"pipeline.threads=1", "pipeline" + appendGuard, disableHTTP},
		},
		{"output processors", input + "output: MASKED_STDOUT", []string{"output" + appendGuard, disableHTTP}},
		{"ordered kafka", input + "output: {kafka: {}}, " + pipeline, []string{"pipeline.threads=1", disableHTTP}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			preparedConfig, addedOverrides := PrepareForRun(parseConfig(t, testCase.configYAML), nil, nil)
			assert.Equal(t, testCase.expectedOverrides, addedOverrides)
			assert.NoError(t, admitConfig(preparedConfig))
		})
	}
}

func TestPrepareForRunPreservesAnExplicitThreadCount(t *testing.T) {
	config := parseConfig(t, "input: {mongo_cdc: {}}, output: {kafka: {}}, "+configtest.FormatPipeline("MAPPING"))
	preparedConfig, _ := PrepareForRun(config, []string{"pipeline.threads=4"}, nil)
	assert.ErrorContains(t, admitConfig(preparedConfig), "Set pipeline.threads: 1")
}

func TestMissingGuardInAResourceFileIsRejected(t *testing.T) {
	resourcePath := configtest.WriteConfig(t, "output_resources: [{label: masked, stdout: {}, processors: [MAPPING]}]")
	config := parseConfig(t, "input: {mongo_cdc: {}}, output: {resource: masked}")
	preparedConfig, addedOverrides := PrepareForRun(config, nil, []string{resourcePath})
	assert.Equal(t, []string{"http.enabled=false"}, addedOverrides)
	assert.ErrorContains(t, admitConfig(preparedConfig), "End processors of the output resource masked with")
}
