package configcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestOnlySafeComponentsReceivePackedMessages(t *testing.T) {
	maskPath := configtest.WriteFile(t, `root = this.without("card")`)
	formatPipeline := configtest.FormatPipeline
	formatSwitch := configtest.FormatSwitchOutput
	const switchCheckPath = "output.switch.cases.0.check"
	// Each expectedError is the path of the rejected component or field.
	for _, testCase := range []checkCase{
		{"check on a field", formatSwitch(`status == "paid"`), switchCheckPath},
		{"check on the raw payload", formatSwitch(`content().contains("paid")`), switchCheckPath},
		{"check on change metadata", formatSwitch(`metadata().kyma_op == "insert"`), switchCheckPath},
		{"check on the collection", formatSwitch(`@collection == "this" && !errored()`), noError},
		{"field deletion", formatPipeline(`{mutation: 'root.card = deleted()'}`), "processors.0.mutation"},
		{"change metadata write", formatPipeline(`{mutation: 'meta kyma_op = "delete"'}`), "processors.0.mutation"},
		{"imported mapping", formatPipeline(`{mapping: 'from "` + maskPath + `"'}`), "processors.0.mapping"},
		{"plugin syntax", formatPipeline(`{type: mapping, plugin: 'root = a'}`), "processors.0.mapping"},
		{"nested plugin syntax", formatPipeline(`{type: try, plugin: [MAPPING]}`), "processors.0.try.0.mapping"},
		{"jq", formatPipeline(`{jq: {query: .a}}`), "processors.0.jq"},
		{"jmespath", formatPipeline(`{jmespath: {query: a}}`), "processors.0.jmespath"},
		{"json_schema", formatPipeline(`{json_schema: {schema: '{}'}}`), "processors.0.json_schema"},
		{"dedupe", formatPipeline(`{dedupe: {cache: c, key: '${! @database }'}}`), "processors.0.dedupe"},
		{"group_by_value", formatPipeline(`{group_by_value: {value: '${! tenant }'}}`), "group_by_value.value"},
		{"log of the collection", formatPipeline(`{log: {message: 'this ${! @collection }'}}`), noError},
		{"log of the size", formatPipeline(`{log: {message: '${! content().length() } ${! metadata() }'}}`), noError},
		{"metric", formatPipeline(`{metric: {type: gauge, name: size, value: '${! content().length() }'}}`), noError},
		{"log of a field", formatPipeline(`{log: {message: '${! this.total }'}}`), "log.message"},
		{"custom metadata write", formatPipeline(`{mapping: 'meta origin = "this"'}`), noError},
		{"log in catch", formatPipeline(`{catch: [{log: {message: '${! @kyma_pk }'}}]}`), noError},
		{
			"branch on the payload", formatPipeline(`{branch: {processors: [{jq: {query: .}}]}}`),
			"branch.processors.0.jq",
		},
		{
			"branch on metadata",
			formatPipeline(`{branch: {request_map: root = @database, processors: [MAPPING],
				result_map: meta a = this}}`),
			noError,
		},
		{"file path from a field", "output: {file: {path: '${! tenant }.json'}}", "output.file.path"},
		{"inproc", "output: {inproc: a}", "output.inproc"},
		{
			"header from a field",
			"output: {http_client: {headers: {check: this, a: '${! this.a }'}}}",
			"http_client.headers.a",
		},
		{"constant headers", "output: {http_client: {headers: {check: this, mapping: this}}}", noError},
		{"kafka topic and key", "output: {kafka: {topic: '${! this.a }', key: '${! @kyma_pk }'}}", noError},
		{"kafka batching check", "output: {kafka: {batching: {period: 1s, check: 'a == 1'}}}", "kafka.batching.check"},
		{"compress in a fallback", "output: {fallback: [EXTENT, {stdout: {}, processors: [compress: {}]}]}", noError},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			err := checkPackedMessages(parseConfig(t, "input: BSON_SOURCE, "+testCase.configYAML))
			if testCase.expectedError == noError {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, testCase.expectedError+" ")
			}
			assert.NoError(t, checkPackedMessages(parseConfig(t, "input: {mongo_cdc: {}}, "+testCase.configYAML)))
		})
	}
}

func TestDebeziumBundlesMustBeUnpacked(t *testing.T) {
	const input = "input: {kafka: {format: debezium}}, "
	runCheckCases(t, checkPackedMessages, []checkCase{
		{"mapping on a bundle", input + configtest.FormatPipeline("MAPPING"), "Put debezium_mongo before it"},
		{"mapping after debezium_mongo", input + configtest.FormatPipeline("{debezium_mongo: {}}, MAPPING"), noError},
	})
}

func TestPackedMessagesAreTracedToTheirProducer(t *testing.T) {
	const (
		input          = "input: BSON_SOURCE, "
		kafkaInput     = "input: {kafka: {}}, "
		remedyPrefix   = "format: json on "
		mongoCDCRemedy = remedyPrefix + "mongo_cdc"
	)
	formatPipeline := configtest.FormatPipeline
	runCheckCases(t, checkPackedMessages, []checkCase{
		{"mapping on BSON", input + formatPipeline("MAPPING"), mongoCDCRemedy},
		{"mapping on JSON", "input: {mongo_cdc: {}}, " + formatPipeline("MAPPING"), noError},
		{"kyma_map", input + formatPipeline("{label: a, kyma_map: MAPPING}"), noError},
		{"mapping after kyma_expand", input + formatPipeline("{label: a, kyma_expand: {}}, MAPPING"), noError},
		{
			"mapping in a case with kyma_expand",
			input + formatPipeline("{switch: [{processors: [{kyma_expand: {}}, MAPPING]}]}"),
			noError,
		},
		{
			"mapping after a case with kyma_expand",
			input + formatPipeline("{switch: [{processors: [{kyma_expand: {}}]}]}, MAPPING"),
			mongoCDCRemedy,
		},
		{"branch request", input + formatPipeline("{branch: {request_map: root = this.a}}"), mongoCDCRemedy},
		{
			"processor resource",
			input + formatPipeline("{resource: r}") + ", processor_resources: [{label: r, mapping: this.a}]",
			mongoCDCRemedy,
		},
		{"sibling input", "input: {broker: {inputs: [BSON_SOURCE, {stdin: {}, processors: [MAPPING]}]}}", noError},
		{
			"input broker",
			"input: {broker: {inputs: [{mongo_dump: {format: bson}}]}, processors: [MAPPING]}",
			remedyPrefix + "mongo_dump",
		},
		{
			"input resource",
			"input: {resource: r}, input_resources: [{label: r, kafka: {format: bson}}], output: MASKED_STDOUT",
			remedyPrefix + "kafka",
		},
		{
			"mapping before debezium_mongo", kafkaInput + formatPipeline("MAPPING, {debezium_mongo: {format: bson}}"),
			noError,
		},
		{
			"mapping after debezium_mongo",
			kafkaInput + formatPipeline("{debezium_mongo: {format: bson}}, MAPPING"),
			remedyPrefix + "debezium_mongo",
		},
		{
			"kyma_expand in the same output",
			input + "output: {broker: {outputs: [EXTENT, {stdout: {}, processors: [{kyma_expand: {}}, MAPPING]}]}}",
			noError,
		},
		{
			"kyma_expand in a sibling output",
			input + "output: {broker: {outputs: [{stdout: {}, processors: [{kyma_expand: {}}]}, MASKED_STDOUT]}}",
			mongoCDCRemedy,
		},
		{
			"check before kyma_expand",
			input + "output: {switch: {cases: [{check: this.a, output: {drop: {}, processors: [kyma_expand: {}]}}]}}",
			mongoCDCRemedy,
		},
		{
			"metadata read in a fallback",
			input + "output: {fallback: [EXTENT, {stdout: {}, processors: [mapping: root = @kyma_pk]}]}",
			noError,
		},
		{"field read in a fallback", input + "output: {fallback: [EXTENT, MASKED_STDOUT]}", mongoCDCRemedy},
		{"table from the collection", input + `output: {kyma_extent: {table: "this.${! @collection }"}}`, noError},
		{"table from a field", input + `output: {kyma_extent: {table: "shop.${! this.kind }"}}`, mongoCDCRemedy},
	})
}

func TestTemplatesAreExpanded(t *testing.T) {
	templatePath := configtest.WriteFile(t, `{name: test_source, type: input,
		fields: [{name: format, type: string, default: bson}], mapping: 'root.mongo_cdc.format = this.format'}`)
	require.NoError(t, pipelineconfig.LoadTemplates([]string{templatePath}))
	config := parseConfig(t, "input: {test_source: {}, processors: [MAPPING]}")
	require.ErrorContains(t, checkPackedMessages(config), "input.processors.0.mapping")
	config = parseConfig(t, "input: {test_source: {format: json}, processors: [MAPPING]}")
	require.NoError(t, checkPackedMessages(config))
	assert.True(t, config.HasInput("mongo_cdc"))
}
