package cli

import (
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.opentelemetry.io/otel/trace"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
)

// registerTracers makes every tracer of this binary record the order in which messages arrive, which determines the
// current state of plain JSON. It replaces the built-in tracer "none", so it must run after all init functions.
func registerTracers() {
	for _, name := range []string{"none", "kyma_arrival"} {
		spec := service.NewConfigSpec().
			Summary("Exports nothing. Records the order of arrival, so that the last line with an `_id` wins.").
			Field(service.NewObjectField("").Default(map[string]any{}))
		service.MustRegisterOtelTracerProvider(name, spec, func(*service.ParsedConfig) (trace.TracerProvider, error) {
			return compat.NewInputHookTracer(new(message.ArrivalRecorder).Record), nil
		})
	}
}
