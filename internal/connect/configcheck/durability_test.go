package configcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

func TestOnlyDurableComponentsAreAccepted(t *testing.T) {
	const source = "{mongo_cdc: {snapshot: never, checkpoint_cache: c}}"
	formatMultilevelConfig := func(levels string) string {
		return "input: " + source + ", cache_resources: [{label: c, multilevel: [" + levels + "]}, " +
			"{label: m, memory: {}}, {label: s, kyma_state: {warehouse: w}}]"
	}
	formatBatchedInput := func(policy string) string {
		return "input: {batched: {child: " + source + ", policy: {" + policy + "}}}"
	}
	runCheckCases(t, admitConfig, []checkCase{
		{"only memory cache levels", formatMultilevelConfig("m, m"), "would lose changes"},
		{"kyma_state cache level", formatMultilevelConfig("m, s"), noError},
		{
			"memory cache with a snapshot",
			"input: {mongo_cdc: {checkpoint_cache: c}}, cache_resources: [{label: c, memory: {}}]",
			noError,
		},
		{"memory buffer", "input: " + source + ", buffer: {type: memory}", "the buffer"},
		{"no buffer", "input: " + source + ", buffer: {none: {}}", noError},
		{"memory buffer after a built-in input", "input: {stdin: {}}, buffer: {memory: {}}", noError},
		{"batching by check only", formatBatchedInput("check: 'false'"), "has no period"},
		{"batching with a zero period", formatBatchedInput("count: 9, period: 0s"), "has no period"},
		{"batching with a period", formatBatchedInput("count: 9, period: 1s"), noError},
		{"batching of one message", formatBatchedInput("count: 1"), noError},
		{
			"output batching without a period",
			"input: " + source + ", output: {broker: {outputs: [EXTENT], batching: {byte_size: 9}}}",
			"output.broker.batching has no period",
		},
		{"sequence", "input: {sequence: {inputs: [" + source + "]}}", noError},
		{
			"sequence with a sharded join",
			"input: {sequence: {inputs: [" + source + "], sharded_join: {type: outer}}}",
			"can acknowledge",
		},
	})
}

func TestBufferIsRejectedForEverySource(t *testing.T) {
	for _, sourceName := range pipelineconfig.SourceNames {
		t.Run(sourceName, func(t *testing.T) {
			config := parseConfig(t, "buffer: {memory: {}}, input: {"+sourceName+": {}}")
			assert.ErrorContains(t, checkAcknowledgments(config), "Remove the buffer: "+sourceName)
		})
	}
}
