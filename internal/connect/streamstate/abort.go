package streamstate

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// AbortBatch stops the pipeline from a processor, and returns when Benthos has begun to close the pipeline. The
// processor must then return no messages. ctx is the context of its ProcessBatch.
//
// A processor cannot nack in Benthos: the returned messages are written, and a batch that yields none is acknowledged.
// Benthos closes the inputs first, so that ack is normally lost, and GuardAck discards it otherwise.
//
// Under the test command there is no pipeline to close, and ctx is never canceled. AbortBatch then returns err, which
// the processor must return. Otherwise it returns nil.
func AbortBatch(ctx context.Context, resources *service.Resources, err error) error {
	if ctx.Done() == nil {
		return err
	}
	GetPipeline(resources).abortCount.Add(1)
	StopPipeline(resources, err)
	<-ctx.Done()
	return nil
}

// GuardAck returns an AckFunc that does nothing once AbortBatch has been called.
func (p *Pipeline) GuardAck(ack service.AckFunc) service.AckFunc {
	abortCount := p.abortCount.Load()
	return func(ctx context.Context, err error) error {
		if p.abortCount.Load() != abortCount {
			return nil
		}
		return ack(ctx, err)
	}
}
