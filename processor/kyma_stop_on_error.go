package processor

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

func newStopOnErrorSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Utility").
		Summary("Stops the pipeline at an errored message.").
		Description("\nA built-in output writes an errored message unchanged, so a mapping that fails to mask a " +
			"value would leak it. `kyma-connect run` adds this processor after the last one automatically, unless " +
			"the output handles errors. Add it yourself in streams mode, in another Benthos binary, or under one " +
			"branch of an output.").
		Field(service.NewObjectField("").Default(map[string]any{}))
}

func init() {
	service.MustRegisterBatchProcessor("kyma_stop_on_error", newStopOnErrorSpec(), newStopOnErrorProcessor)
}

type stopOnErrorProcessor struct{ resources *service.Resources }

func newStopOnErrorProcessor(_ *service.ParsedConfig, resources *service.Resources) (service.BatchProcessor, error) {
	return stopOnErrorProcessor{resources}, nil
}

func (p stopOnErrorProcessor) ProcessBatch(
	ctx context.Context, batch service.MessageBatch,
) ([]service.MessageBatch, error) {
	for _, msg := range batch {
		if err := message.CheckError(msg); err != nil {
			return nil, streamstate.AbortBatch(ctx, p.resources, message.NewFatalError(msg, err))
		}
	}
	return []service.MessageBatch{batch}, nil
}

func (stopOnErrorProcessor) Close(context.Context) error { return nil }
