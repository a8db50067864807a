package processor

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

func newExpandSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Mapping").
		Summary("Converts BSON batches into one JSON message for each change.").
		Description("\nThe messages are those that `format: json` emits: complete documents, even after " +
			"`kyma_flatten`. Add it only to the branch of an output that needs JSON, so that the other branches " +
			"still receive BSON. Other messages pass unchanged.").
		Field(fields.NewJSONModeField(extjson.Relaxed).
			Description("The Extended JSON mode. `canonical` preserves every type."))
}

func init() {
	service.MustRegisterBatchProcessor("kyma_expand", newExpandSpec(), newExpandProcessor)
}

type expandProcessor struct{ mode extjson.Mode }

func newExpandProcessor(parsedConfig *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
	reader := fields.Reader{Config: parsedConfig}
	mode := reader.ReadJSONMode()
	return expandProcessor{mode}, reader.Err
}

func (p expandProcessor) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	var expandedBatch service.MessageBatch
	for _, msg := range batch {
		expandedBatch = message.Expand(expandedBatch, msg, p.mode)
	}
	return wrapBatch(expandedBatch), nil
}

func (expandProcessor) Close(context.Context) error { return nil }
