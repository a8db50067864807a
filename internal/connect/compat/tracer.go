package compat

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// NewInputHookTracer returns a tracer provider that records no spans. It calls hook with the context of each message
// that leaves an input, in the order of reading, and the result becomes the message's context.
//
// The start of an input's span is the only callback that Benthos makes before pipeline threads reorder the messages.
func NewInputHookTracer(hook func(context.Context) context.Context) trace.TracerProvider {
	return &inputHookProvider{tracer: inputHookTracer{hook: hook}}
}

type inputHookProvider struct {
	noop.TracerProvider
	tracer inputHookTracer
}

func (p *inputHookProvider) Tracer(string, ...trace.TracerOption) trace.Tracer { return &p.tracer }

type inputHookTracer struct {
	noop.Tracer
	hook func(context.Context) context.Context
}

// noopSpan is converted to an interface once, so that Start does not allocate.
var noopSpan trace.Span = noop.Span{}

func (t *inputHookTracer) Start(
	ctx context.Context, spanName string, _ ...trace.SpanStartOption,
) (context.Context, trace.Span) {
	if strings.HasPrefix(spanName, "input_") {
		ctx = t.hook(ctx)
	}
	return ctx, noopSpan
}
