package configcheck

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMissingGuardsAreFoundOnEveryPathOfErroredMessages(t *testing.T) {
	const (
		noGuard         = ""
		firstCaseGuard  = "output.switch.cases.0.output"
		secondCaseGuard = "output.switch.cases.1.output"
	)
	formatSwitch := func(cases string) string { return "{switch: {cases: [" + cases + "]}}" }
	for _, testCase := range []struct {
		name          string
		outputYAML    string
		expectedPaths string
	}{
		{"kyma_extent", "EXTENT", noGuard},
		{"built-in output", "STDOUT", "pipeline"},
		{"output with processors", "MASKED_STDOUT", "output"},
		{"kafka", "{kafka: {}}", noGuard},
		{"kafka under retry", "{retry: {output: {kafka: {}}}}", "pipeline"},
		{"processors under reject_errored", "{reject_errored: MASKED_STDOUT}", "output.reject_errored"},
		{"processors in a fallback tier", "{fallback: [EXTENT, MASKED_STDOUT]}", noGuard},
		{"broker with a built-in output", "{broker: {outputs: [EXTENT, STDOUT]}}", "pipeline"},
		{"recursive resource", "{resource: loop}", "pipeline"},
		{"disjunction with errored", formatSwitch(`{check: "!errored() || @a == 1", output: STDOUT}`), "pipeline"},
		{"errored in a string literal", formatSwitch(`{check: '@a == "errored()"', output: STDOUT}`), "pipeline"},
		{"negated conjunction", formatSwitch(`{check: "!(@a && !errored() && @b)", output: STDOUT}`), "pipeline"},
		{
			"processors on the error route",
			formatSwitch(`{check: "errored()", output: MASKED_STDOUT}, {output: STDOUT}`),
			noGuard,
		},
		{
			"processors after the error route",
			formatSwitch(`{check: "errored()", output: STDOUT}, {output: MASKED_STDOUT}`),
			secondCaseGuard,
		},
		{
			"default case as the error route",
			formatSwitch(`{check: "!errored()", output: STDOUT}, {output: MASKED_STDOUT}`),
			noGuard,
		},
		{
			"case before the error route",
			formatSwitch(`{check: "@a == 1", output: STDOUT}, {check: "errored()", output: STDOUT}`),
			firstCaseGuard,
		},
		{
			"conditional error route",
			formatSwitch(`{check: "errored() && @a == 1", output: STDOUT}, {output: STDOUT}`),
			secondCaseGuard,
		},
		{
			"error route with continue",
			formatSwitch(`{check: "errored()", output: STDOUT, continue: true}, {output: STDOUT}`),
			secondCaseGuard,
		},
		{
			"only one case excludes errors",
			formatSwitch(`{check: "@a == 1 && !errored()", output: STDOUT}, {check: "@a == 2", output: STDOUT}`),
			"pipeline",
		},
		{
			"reject_errored under retry_until_success",
			`{switch: {retry_until_success: true,
				cases: [{check: "@a == 1", output: {reject_errored: STDOUT}}, {output: EXTENT}]}}`,
			"pipeline",
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config := parseConfig(t, "input: {mongo_dump: {}}, pipeline: {processors: [{kyma_map: {}}]}, "+
				"output_resources: [{label: loop, resource: loop}], output: "+testCase.outputYAML)
			var actualPaths []string
			for _, site := range findMissingGuards(config) {
				actualPaths = append(actualPaths, site.path)
			}
			assert.Equal(t, testCase.expectedPaths, strings.Join(actualPaths, " "))
		})
	}
}

func TestFallbackIsDetectedForEachExtentOutput(t *testing.T) {
	config := parseConfig(t, `output_resources: [{label: r, kyma_extent: {warehouse: resource}}],
		output: {broker: {outputs: [
			{fallback: [{kyma_extent: {warehouse: first}}, {kyma_extent: {warehouse: last}}]},
			{fallback: [{retry: {output: {kyma_extent: {warehouse: retried}}}}, STDOUT]},
			{fallback: [{resource: r}, STDOUT]},
			{kyma_extent: {warehouse: first, table: standalone}}]}}`)
	walk, _ := walkGuards(config)
	assert.Equal(t, map[[2]string]bool{
		{"first", ""}:           true,
		{"last", ""}:            false,
		{"retried", ""}:         false,
		{"resource", ""}:        true,
		{"first", "standalone"}: false,
	}, walk.hasFallback)
}
