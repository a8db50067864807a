package compat_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type originalIndexKey struct{}

// A message's context has its Kafka position, and identifies it in a nack. Benthos 4.80 assigns contexts by the index
// in a processor's output, so a pipeline would acknowledge the wrong message.
func TestMessageKeepsItsContextInBatchProcessors(t *testing.T) {
	for processorYAML, expectedIndexes := range map[string][]any{
		`mapping: 'root = if content() == "0" { deleted() }'`: {1, 2},
		`split: {}`: {0, 1, 2},
	} {
		var indexes []any
		builder := newProbeEnvironment(t, func(*service.Resources) {}, func(msg *service.Message) {
			indexes = append(indexes, msg.Context().Value(originalIndexKey{}))
		}).NewStreamBuilder()
		require.NoError(t, builder.SetYAML("http: {enabled: false}\nlogger: {level: none}\noutput: {drop: {}}"))
		require.NoError(t, builder.AddProcessorYAML(processorYAML))
		require.NoError(t, builder.AddProcessorYAML("probe: {}"))
		sendBatch, err := builder.AddBatchProducerFunc()
		require.NoError(t, err)
		stream, err := builder.Build()
		require.NoError(t, err)
		ctx := newTimeoutContext(t)
		runResult := make(chan error, 1)
		go func() { runResult <- stream.Run(ctx) }()
		var batch service.MessageBatch
		for i := range 3 {
			msg := service.NewMessage([]byte(strconv.Itoa(i)))
			batch = append(batch, msg.WithContext(context.WithValue(ctx, originalIndexKey{}, i)))
		}

		require.NoError(t, sendBatch(ctx, batch))
		require.NoError(t, stream.Stop(ctx))
		require.NoError(t, <-runResult)

		assert.Equal(t, expectedIndexes, indexes, processorYAML)
	}
}
