package pipelineconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestTargetsAreDeterminedByTheNamespace(t *testing.T) {
	const collectionFilterMapping = "{mapping: 'root = if @collection == 1 { deleted() }'}"
	formatExtent := func(table string) string { return "{kyma_extent: {warehouse: w, table: '" + table + "'}}" }
	formatOutputAfter := func(processors string) string { return "EXTENT, " + configtest.FormatPipeline(processors) }
	defaultTable := []string{""}
	for _, testCase := range []struct {
		name           string
		outputYAML     string
		expectedTables []string
	}{
		{"no table field", "EXTENT", defaultTable},
		{"filter in kyma_map", formatOutputAfter("MAPPING, {kyma_map: " + collectionFilterMapping + "}"), defaultTable},
		{"filter in a built-in mapping", formatOutputAfter(collectionFilterMapping), nil},
		{"renamed collection", formatOutputAfter("{mutation: 'meta collection = 1'}"), nil},
		{"fallback", "{fallback: [{retry: {output: EXTENT}}, " + formatExtent("rejected") + "]}", defaultTable},
		{"fan_out broker", "{broker: {outputs: [STDOUT, EXTENT, " + formatExtent("all") + "]}}", []string{"", "all"}},
		{"round_robin broker", "{broker: {pattern: round_robin, outputs: [STDOUT, EXTENT]}}", nil},
		{
			"table from the namespace",
			formatExtent(`${! meta("database") }.${! @collection.re_replace_all("_[0-9]+$", "") }`),
			[]string{"shop.orders"},
		},
		{"table from the operation", formatExtent(`shop.${! @kyma_op }`), nil},
		{"table from the time", formatExtent(`shop.${! now().ts_format("2006") }`), nil},
		{"table from a field", formatExtent(`shop.${! this.kind.or("x") }`), nil},
		{
			"switch on the database",
			`{switch: {cases: [{check: "errored()", output: STDOUT},
				{check: '@database == "shop"', output: ` + formatExtent("a") + "}, {output: EXTENT}]}}",
			[]string{"a"},
		},
		{"switch on a field", "{switch: {cases: [{check: this.a, output: STDOUT}, {output: EXTENT}]}}", nil},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config := parseConfig(t, "output: "+testCase.outputYAML)
			var actualTables []string
			if config.HasStaticTables() {
				for _, target := range config.FindTargets(change.Namespace{Database: "shop", Collection: "orders_07"}) {
					actualTables = append(actualTables, target.Table)
				}
			}
			assert.Equal(t, testCase.expectedTables, actualTables)
		})
	}
}
