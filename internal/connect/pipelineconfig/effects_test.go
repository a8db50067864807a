package pipelineconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestMaskReasonIsReportedForAffectedCollections(t *testing.T) {
	const conditionalMapping = `{switch: [{check: '@database == "crm" && a', processors: [MAPPING]}]}`
	for _, testCase := range []struct {
		name           string
		configYAML     string
		isUsersMasked  bool
		isOrdersMasked bool
	}{
		{"switch output on a field", configtest.FormatSwitchOutput(`status == "paid"`), true, true},
		{"switch output on the key", configtest.FormatSwitchOutput(`@kyma_pk != "7"`), true, true},
		{"switch output on the collection", configtest.FormatSwitchOutput(`@collection == "orders"`), false, false},
		{"kyma_map for one collection", configtest.FormatPipeline(cardMask), true, false},
		{"jq", configtest.FormatPipeline("{jq: {query: .a}}"), true, true},
		{"undefined resource", configtest.FormatPipeline("{resource: undefined}"), true, true},
		{"metadata write", configtest.FormatPipeline("{mapping: meta a = 1}"), false, false},
		{"mapping for one database", configtest.FormatPipeline(conditionalMapping), true, false},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config := parseConfig(t, "input: {mongo_cdc: {}}, "+testCase.configYAML)
			assert.Equal(t, testCase.isUsersMasked, config.GetMaskReason(usersNamespace) != "")
			assert.Equal(t, testCase.isOrdersMasked, config.GetMaskReason(ordersNamespace) != "")
		})
	}
}

func TestTableEffectsCoverTheComponentsBeforeKymaExtent(t *testing.T) {
	formatConfig := func(processors string) string { return "output: EXTENT, " + configtest.FormatPipeline(processors) }
	for _, testCase := range []struct {
		name       string
		configYAML string
		expected   Effects
	}{
		{"pass-through processors", formatConfig("{kyma_flatten: {}}, {log: {message: a}}"), Effects{}},
		{"mask", formatConfig(cardMask), Effects{ChangesValues: true, ComponentNames: []string{"kyma_map"}}},
		{"mask of another collection", formatConfig("{kyma_map: {collections: [shop.orders]}}"), Effects{}},
		{
			"nested filter",
			formatConfig("{try: [{mapping: 'root = if this.a { deleted() }'}]}"),
			Effects{ChangesValues: true, DropsDocuments: true, ComponentNames: []string{"mapping"}},
		},
		{
			"key rewrite",
			formatConfig("{mutation: meta kyma_pk = 1}"),
			Effects{ChangesKeys: true, ComponentNames: []string{"mutation"}},
		},
		{"processors of another output", "output: {broker: {outputs: [EXTENT, MASKED_STDOUT]}}", Effects{}},
		{
			"switch output on a field",
			configtest.FormatSwitchOutput("this.a"),
			Effects{DropsDocuments: true, ComponentNames: []string{"the output"}},
		},
		{
			"table from a field",
			"output: {kyma_extent: {warehouse: w, table: 'a.${! this.b }'}}",
			Effects{DropsDocuments: true, ChangesKeys: true, ComponentNames: []string{"the output"}},
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			assert.Equal(t, testCase.expected, parseConfig(t, testCase.configYAML).ComputeTableEffects(usersNamespace))
		})
	}
}

func TestMapsFlatRowsDependsOnProcessorOrder(t *testing.T) {
	for _, testCase := range []struct {
		name       string
		processors string
		expected   bool
	}{
		{"no kyma_flatten", "MAPPING", false},
		{"mapping before kyma_flatten", "MAPPING, {kyma_flatten: {}}, {schema_evolve: {}}", false},
		{"mapping after kyma_flatten", "{kyma_flatten: {}}, {try: [MAPPING]}", true},
		{"field read after kyma_flatten", "{kyma_flatten: {}}, {mapping: meta a = this.b}", true},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config := parseConfig(t, configtest.FormatPipeline(testCase.processors))
			assert.Equal(t, testCase.expected, config.MapsFlatRows())
		})
	}
}
