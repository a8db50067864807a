package configcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestThreadCountDefaultsToOneUnlessEveryOutputIsOrderIndependent(t *testing.T) {
	const override = "pipeline.threads=1"
	listOverrides := func(sections string, userOverrides ...string) []string {
		config := parseConfig(t, "input: {mongo_cdc: {}}, "+configtest.FormatPipeline("MAPPING")+", "+sections)
		_, addedOverrides := PrepareForRun(config, userOverrides, nil)
		return addedOverrides
	}
	for _, sections := range []string{
		"logger: {}", // The default output is stdout.
		"output: STDOUT",
		"output: {file: {path: a}}",
		"output: {http_client: {}}",
		"output: {dynamic: {}}",
		"output: {broker: {outputs: [EXTENT, STDOUT]}}",
		"output: {switch: {cases: [{check: '@a == 1', output: EXTENT}, {output: STDOUT}]}}",
		"output: {fallback: [STDOUT, EXTENT]}",
		"output: {fallback: [EXTENT, {kafka: {}}]}",
		"output: {resource: a}, output_resources: [{label: a, stdout: {}}]",
		"output: {resource: undefined}",
	} {
		assert.Contains(t, listOverrides(sections), override, sections)
	}
	for _, sections := range []string{
		"output: EXTENT",
		"output: {kafka: {ordered: false}}",
		"output: {fallback: [EXTENT, {file: {path: a}}]}",
		"output: {switch: {cases: [{check: errored(), output: STDOUT}, {output: EXTENT}]}}",
		"output: {switch: {cases: [{check: '@a == 1', output: EXTENT}, {output: {reject: a}}]}}",
		"output: {broker: {outputs: [EXTENT, {retry: {output: EXTENT}}, {drop: {}}]}}",
		"output: {resource: a}, output_resources: [{label: a, kyma_extent: {}}, {label: b, stdout: {}}]",
	} {
		assert.NotContains(t, listOverrides(sections), override, sections)
	}
	assert.NotContains(t, listOverrides("output: STDOUT", "pipeline.threads=4"), override)
	assert.NotContains(t, listOverrides("output: STDOUT", "pipeline.threads=-1"), override)
}

func TestMaxInFlightDefaultsToOne(t *testing.T) {
	resourcePath := configtest.WriteConfig(t, "output_resources: [{label: external, http_client: {}}]")
	for sections, expectedOverrides := range map[string][]string{
		"output: {http_client: {}}":                          {"output.http_client.max_in_flight=1"},
		"output: {http_client: {max_in_flight: 8}}":          {},
		"output: {broker: {outputs: [EXTENT, {cache: {}}]}}": {"output.broker.outputs.1.cache.max_in_flight=1"},
		"output: {fallback: [EXTENT, {http_client: {}}]}":    {},
		"output: {fallback: [STDOUT, {http_client: {}}]}":    {"output.fallback.1.http_client.max_in_flight=1"},
		"output: {fallback: [{http_client: &a {url: a}}, {http_client: *a}]}": {
			"output.fallback.0.http_client.max_in_flight=1",
		},
		"output: {resource: external}": {},
		"output: {resource: a}, output_resources: [{label: a, http_client: {}}]": {
			"output_resources.0.http_client.max_in_flight=1",
		},
	} {
		config := parseConfig(t, "input: {mongo_cdc: {}}, http: {}, "+sections)
		_, addedOverrides := PrepareForRun(config, nil, []string{resourcePath})
		assert.ElementsMatch(t, expectedOverrides, addedOverrides, sections)
	}
}
