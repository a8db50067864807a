package pipelineconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

const tableProcessors = "{kyma_flatten: {}}, {schema_evolve: {}}"

func planFormats(t *testing.T, input, processors, output string) streamstate.FormatPlan {
	t.Helper()
	return parseConfig(t, "input: "+input+", "+configtest.FormatPipeline(processors)+", output: "+output).PlanFormats()
}

func TestProcessorsDetermineFormats(t *testing.T) {
	for _, testCase := range []struct {
		processors                 string
		usesBSON, defersFlattening bool
	}{
		{"", true, false},
		{tableProcessors + ", {kyma_stop_on_error: {}}", true, true},
		{"{processors: [" + tableProcessors + "]}", true, false},
		{"{kyma_map: {mapping: 'root.a = @collection'}}, " + tableProcessors, true, true},
		{"{kyma_map: {mapping: 'root.a = @kyma_op'}}, " + tableProcessors, false, true},
		{"{kyma_map: {mapping: 'root.a = @'}}", false, false},
		{`{kyma_map: {mapping: 'root.a = {"$numberLong": "1"}'}}`, false, false},
		{"MAPPING, " + tableProcessors, false, true},
		{"{log: {message: a}}, " + tableProcessors, false, true},
		{"{split: {}}, " + tableProcessors, false, true},
		{"{resource: undefined}", false, false},
		{"{kyma_expand: {}}", false, false},
		{tableProcessors + ", MAPPING", false, false},
		{tableProcessors + ", {metric: {type: counter, name: a}}", false, false},
		{tableProcessors + ", {kyma_map: {mapping: root = this}}", false, false},
		{"{kyma_flatten: {}}, {kyma_flatten: {}}", false, false},
		{"{try: [{kyma_flatten: {}}]}, MAPPING, {kyma_flatten: {}}", false, false},
		{"{kyma_flatten: {}}, {schema_evolve: {infer_typed_strings: true}}", false, false},
		{"{kyma_flatten: {}}, {schema_evolve: {columns: {a: long}}}", false, false},
	} {
		plan := planFormats(t, "{mongo_cdc: {}}", testCase.processors, "EXTENT")
		assert.Equal(t, testCase.usesBSON, plan.InputUsesBSON, testCase.processors)
		assert.Equal(t, testCase.defersFlattening, plan.DefersFlattening, testCase.processors)
	}
}

func TestOutputDeterminesFormats(t *testing.T) {
	formatSwitch := func(check string) string { return "{switch: {cases: [{check: '" + check + "', output: EXTENT}]}}" }
	for output, isAllowed := range map[string]bool{
		"EXTENT": true,
		"{kyma_extent: {table: 'a.${! @collection }'}}":                    true,
		"{broker: {outputs: [EXTENT, EXTENT]}}":                            true,
		"{resource: a}, output_resources: [{label: a, kyma_extent: {}}]":   true,
		formatSwitch(`@collection == "a"`):                                 true,
		formatSwitch(`@kyma_op == "insert"`):                               false,
		formatSwitch("errored()"):                                          false,
		formatSwitch("batch_index() == 0"):                                 false,
		"{kyma_extent: {table: 'a.${! @header }'}}":                        false,
		"{kyma_extent: {table: 'a.${! this.b }'}}":                         false,
		"{kyma_extent: {}, processors: [MAPPING]}":                         false,
		"{broker: {outputs: [EXTENT, STDOUT]}}":                            false,
		"{broker: {outputs: [EXTENT, EXTENT], pattern: round_robin}}":      false,
		"{broker: {outputs: [EXTENT], batching: {count: 2, period: 1s}}}":  false,
		"{resource: a}, output_resources: [{label: a, resource: missing}]": false,
		"{fallback: [EXTENT, EXTENT]}":                                     false,
		"{drop: {}}":                                                       false,
		"{kafka: {}}":                                                      false,
		"EXTENT, buffer: {memory: {}}":                                     false,
	} {
		plan := planFormats(t, "{mongo_dump: {}}", tableProcessors, output)
		assert.Equal(t, isAllowed, plan.InputUsesBSON, output)
		assert.Equal(t, isAllowed, plan.DefersFlattening, output)
		assert.Equal(t, isAllowed, plan.HasDirectPath, output)
	}
	assert.Zero(t, parseConfig(t, "input: {mongo_cdc: {}}").PlanFormats())
	assert.Zero(t, Config{}.PlanFormats())
}

func TestInputDeterminesFormats(t *testing.T) {
	for input, usesBSON := range map[string]bool{
		"{kafka: {}}": true,
		"{sequence: {inputs: [{mongo_dump: {}}, {mongo_cdc: {}}]}}":      true,
		"{broker: {inputs: [{kafka: {}}], batching: {period: 1s}}}":      false,
		"{broker: {inputs: [{kafka: {}}, {stdin: {}}]}}":                 false,
		"{broker: {inputs: [{kafka: {}, processors: [MAPPING]}]}}":       false,
		"{read_until: {input: {kafka: {}}, check: 'count(\"a\") > 10'}}": false,
		"{batched: {child: {kafka: {}}, policy: {period: 1s}}}":          false,
	} {
		plan := planFormats(t, input, tableProcessors, "EXTENT")
		assert.Equal(t, usesBSON, plan.InputUsesBSON, input)
		assert.True(t, plan.DefersFlattening, input)
		assert.Equal(t, input == "{kafka: {}}", plan.HasDirectPath, input)
	}
}

func TestDebeziumFormats(t *testing.T) {
	for _, testCase := range []struct {
		processors            string
		usesBundles, usesBSON bool
	}{
		{"{debezium_mongo: {}}, " + tableProcessors, true, true},
		{"{debezium_mongo: {namespace: '${! @kafka_topic }'}}", true, true},
		{"{debezium_mongo: {namespace: '${! @header }'}}", false, true},
		{"MAPPING, {debezium_mongo: {}}", false, true},
		{"{debezium_mongo: {}}, MAPPING", false, false},
	} {
		plan := planFormats(t, "{kafka: {}}", testCase.processors, "EXTENT")
		assert.Equal(t, testCase.usesBundles, plan.InputUsesBundles, testCase.processors)
		assert.Equal(t, testCase.usesBSON, plan.DebeziumUsesBSON, testCase.processors)
		assert.False(t, plan.InputUsesBSON || plan.AllowsSmallBatches, testCase.processors)
	}
}

func TestProcessorThatReadsItsBatchPreventsSmallBatches(t *testing.T) {
	for processor, allowsSmallBatches := range map[string]bool{
		"{mapping: root.a = now()}":                true,
		"{mapping: root.a = batch_index()}":        false,
		`{mutation: 'root.a = json("a").from(0)'}`: false,
		"{archive: {format: json_array}}":          false,
	} {
		plan := planFormats(t, "{mongo_cdc: {}}", processor+", "+tableProcessors, "EXTENT")
		assert.Equal(t, allowsSmallBatches, plan.AllowsSmallBatches, processor)
	}
}

func TestAutomaticBSONHasNoRowFlattener(t *testing.T) {
	for input, expected := range map[string]string{"{}": "", "{format: auto}": "", "{format: json}": "kyma_flatten"} {
		config := parseConfig(t, "input: {mongo_cdc: "+input+"}, output: EXTENT, "+
			configtest.FormatPipeline(tableProcessors))
		assert.Equal(t, expected, config.FindRowFlattener(), input)
	}
}
