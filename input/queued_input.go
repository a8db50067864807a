package input

import (
	"context"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// queuedInput is an input whose reader runs in its own goroutine and sends its messages to an ackqueue.Queue.
type queuedInput struct {
	resources *service.Resources
	queue     *ackqueue.Queue
	// runReader reads until its context is canceled, a fatal.Error occurs, or the source is exhausted.
	runReader func(context.Context) error
	// saveCheckpoint stores the position after runReader has returned. It may be nil.
	saveCheckpoint func(context.Context) error

	// Connect sets pipeline and cancelReader.
	pipeline     *streamstate.Pipeline
	cancelReader context.CancelFunc
	wg           sync.WaitGroup
}

// Connect starts the reader, which connects and reconnects by itself.
func (q *queuedInput) Connect(shutdownCtx context.Context) error {
	if err := streamstate.CheckBeforeConnect(shutdownCtx, q.resources); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(shutdownCtx))
	q.cancelReader = cancel
	q.pipeline = streamstate.GetPipeline(q.resources)
	q.queue.SetFormatPlan(q.pipeline.LoadFormatPlan())
	q.wg.Go(func() { q.queue.CloseWithError(errors.Join(q.runReader(ctx), service.ErrEndOfInput)) })
	q.wg.Go(func() {
		// On shutdown Benthos waits for the pending acks, so the output must commit without waiting for its interval.
		select {
		case <-shutdownCtx.Done():
			defer q.pipeline.FlushSignal.Raise()()
			<-ctx.Done()
		case <-ctx.Done():
		}
	})
	return nil
}

func (q *queuedInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, ack, err := q.queue.Read(ctx)
	if fatalErr, ok := errors.AsType[*fatal.Error](err); ok {
		streamstate.StopPipeline(q.resources, fatalErr)
		err = service.ErrEndOfInput
	}
	if err != nil {
		return nil, nil, err
	}
	return batch, q.pipeline.GuardAck(ack), nil
}

func (q *queuedInput) Close(ctx context.Context) error {
	if q.cancelReader == nil {
		return nil
	}
	q.cancelReader()
	q.wg.Wait()
	if q.saveCheckpoint == nil {
		return nil
	}
	err := q.saveCheckpoint(ctx)
	if err != nil && !fatal.IsFatal(err) {
		const remedy = "Nothing is lost: the next run repeats the latest changes."
		streamstate.StopPipeline(q.resources, fatal.New(fatal.CheckpointUnsaved, err, remedy))
	}
	return err
}
