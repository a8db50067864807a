package configcheck

import (
	"testing"
)

func TestKafkaOutputPreservesKeyOrder(t *testing.T) {
	formatConfig := func(threadCount, outputFields string) string {
		return "pipeline: {threads: " + threadCount + ", processors: [MAPPING]}, output: {kafka: {" + outputFields +
			"}}"
	}
	runCheckCases(t, checkKafkaOrder, []checkCase{
		{"one thread", formatConfig("1", ""), noError},
		{"multiple threads", formatConfig("4", ""), "Set pipeline.threads: 1"},
		{"multiple threads and an unordered output", formatConfig("4", "ordered: false"), noError},
		{"multiple threads and no processors", "pipeline: {threads: 4}, output: {kafka: {}}", noError},
		{"fan_out broker", "output: {broker: {outputs: [{kafka: {}}, STDOUT]}}", noError},
		{"round_robin broker", "output: {broker: {pattern: round_robin, outputs: [{kafka: {}}]}}", `"round_robin"`},
		{"broker with copies", "output: {broker: {copies: 2, outputs: [{kafka: {}}]}}", "a broker with copies"},
	})
}
