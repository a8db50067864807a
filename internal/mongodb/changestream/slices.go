package changestream

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

// sliceConfig holds the parameters of a slicedCursor.
type sliceConfig struct {
	// openAt opens a cursor at a cluster time.
	openAt func(context.Context, change.Position) (batchSource, error)
	// getLatestTime returns the cluster time of the deployment's latest write.
	getLatestTime func(context.Context) (change.Position, error)
	// slots is a semaphore that limits the slices that all streams read ahead.
	slots chan struct{}
	// targetBytes is the intended size of a slice. One that is read ahead pauses at twice this size.
	targetBytes int
}

const (
	// targetSliceBytes is large enough that a slice's cursor and its discarded events cost little.
	targetSliceBytes   = 2 * targetBatchBytes
	maxReadAheadSlices = 3
	// latestTimeMaxAge limits the calls to getLatestTime while a backlog is too short to be sliced.
	latestTimeMaxAge = time.Second
)

// slicedCursor reads a backlog with several cursors, because the server builds the events of one cursor on one thread.
//
// It divides the cluster times ahead of its position into slices, reads those concurrently, and returns their events
// in order. The events of a transaction have one cluster time, so they are in one slice. Without a backlog it has one
// cursor, and returns the batches of that cursor.
type slicedCursor struct {
	sliceConfig
	// head supplies the events before the start of readAhead[0], or all events if readAhead is empty.
	head      *timeSlice
	readAhead []*timeSlice
	density   eventDensity

	latestTime          change.Position
	latestTimeCheckedAt time.Time
	// closingSlices counts the slices whose cursors are being closed.
	closingSlices sync.WaitGroup
}

// timeSlice is a cursor with the events that it has received.
type timeSlice struct {
	cursor batchSource
	// buffer has the events that were not yet returned, and the state of cursor after them.
	buffer Batch
	// The remaining fields apply to a slice that is read ahead. Its goroutine owns cursor and buffer until done is
	// closed. start is inclusive, and end is exclusive.
	start, end change.Position
	done       chan struct{}
	cancel     context.CancelFunc
}

func newSlicedCursor(cursor batchSource, config sliceConfig) *slicedCursor {
	return &slicedCursor{sliceConfig: config, head: &timeSlice{cursor: cursor}}
}

func (c *slicedCursor) fetchBatch(ctx context.Context, batchSize int32) Batch {
	var batch Batch
	for isNewHead := true; isNewHead && len(batch.Events) < int(batchSize); {
		if len(c.head.buffer.Events) == 0 && !c.head.buffer.IsInvalidated && !c.isHeadExhausted() {
			c.head.receiveBatch(ctx, batchSize-int32(len(batch.Events)))
		}
		if c.head.buffer.err != nil {
			return Batch{err: c.head.buffer.err}
		}
		c.takeEvents(&batch, int(batchSize))
		if isNewHead = c.isHeadExhausted(); isNewHead {
			c.promoteSlice(ctx)
		}
	}
	c.density.addBatch(batch, c.targetBytes)
	if batch.isLarge() && !batch.IsInvalidated {
		c.startSlices(ctx)
	}
	return batch
}

// isPastHead reports whether token belongs to a slice after head.
func (c *slicedCursor) isPastHead(token string) bool {
	return len(c.readAhead) > 0 && token >= c.readAhead[0].start.LSN()
}

// isHeadExhausted reports whether every event before the next slice has been returned.
func (c *slicedCursor) isHeadExhausted() bool {
	if events := c.head.buffer.Events; len(events) > 0 {
		return c.isPastHead(getEventToken(events[0]))
	}
	return c.isPastHead(c.head.buffer.EndToken)
}

// takeEvents moves events of head to batch, until that has batchSize events.
func (c *slicedCursor) takeEvents(batch *Batch, batchSize int) {
	buffer := &c.head.buffer
	eventCount := len(buffer.Events)
	if len(c.readAhead) > 0 {
		eventCount = countEventsBefore(buffer.Events, c.readAhead[0].start)
	}
	events := buffer.Events[:min(eventCount, batchSize-len(batch.Events))]
	buffer.Events = buffer.Events[len(events):]
	batch.Events = append(batch.Events, events...)
	for _, event := range events {
		batch.byteCount += len(event)
	}
	if len(events) > 0 {
		batch.EndToken = getEventToken(events[len(events)-1])
	}
	clear(events) // so that the buffer does not retain them
	if len(buffer.Events) == 0 && !c.isPastHead(buffer.EndToken) {
		batch.EndToken = cmp.Or(buffer.EndToken, batch.EndToken)
		batch.IsInvalidated = buffer.IsInvalidated
	}
	batch.IsCursorReplaced = batch.IsCursorReplaced || buffer.IsCursorReplaced
	buffer.IsCursorReplaced = false
}

// countEventsBefore returns the number of events, which are in token order, whose cluster time is before position.
func countEventsBefore(events []bson.Raw, position change.Position) int {
	eventCount, _ := slices.BinarySearchFunc(events, position.LSN(), func(event bson.Raw, lsn string) int {
		return cmp.Compare(getEventToken(event), lsn)
	})
	return eventCount
}

// promoteSlice makes the next slice the head. If that slice has failed, head continues in its place.
func (c *slicedCursor) promoteSlice(ctx context.Context) {
	next := c.readAhead[0]
	<-next.done
	if next.buffer.err != nil {
		c.discardSlices(ctx)
		return
	}
	// A new connection can reach another deployment. An event that both cursors have received shows that it has not.
	previousEvents := c.head.buffer.Events
	hasCommonEvent := len(previousEvents) > 0 && len(next.buffer.Events) > 0 &&
		getEventToken(previousEvents[0]) == getEventToken(next.buffer.Events[0])
	next.buffer.IsCursorReplaced = next.buffer.IsCursorReplaced || !hasCommonEvent
	previousCursor := c.head.cursor
	c.closingSlices.Go(func() { previousCursor.close(ctx) })
	next.cancel()
	c.head = next
	c.readAhead = slices.Delete(c.readAhead, 0, 1)
	<-c.slots
	c.startSlices(ctx)
}

// startSlices starts to read ahead one slice for each free slot, as far as the backlog extends.
func (c *slicedCursor) startSlices(ctx context.Context) {
	start, ok := change.ParseLSNPosition(c.head.buffer.EndToken)
	if !ok {
		return
	}
	if sliceCount := len(c.readAhead); sliceCount > 0 && c.readAhead[sliceCount-1].end.LSN() > start.LSN() {
		start = c.readAhead[sliceCount-1].end
	} else {
		start = c.density.advancePosition(start, c.targetBytes)
	}
	// Without a known density a slice can be past the end of its second, and therefore empty, so at most one starts.
	for len(c.slots) < cap(c.slots) && (c.density.isKnown() || len(c.readAhead) == 0) {
		end := c.density.advancePosition(start, c.targetBytes)
		if !c.isInBacklog(ctx, end) {
			return
		}
		select {
		case c.slots <- struct{}{}:
		default:
			return
		}
		sliceCtx, cancel := context.WithCancel(ctx)
		slice := &timeSlice{start: start, end: end, done: make(chan struct{}), cancel: cancel}
		go slice.readEvents(sliceCtx, c.sliceConfig, c.density)
		c.readAhead = append(c.readAhead, slice)
		start = end
	}
}

// isInBacklog reports whether the deployment has a write at or after position. It is false if that is unknown.
func (c *slicedCursor) isInBacklog(ctx context.Context, position change.Position) bool {
	if position.LSN() > c.latestTime.LSN() && time.Since(c.latestTimeCheckedAt) > latestTimeMaxAge {
		c.latestTime, _ = c.getLatestTime(ctx) // head reports a persistent error
		c.latestTimeCheckedAt = time.Now()
	}
	return position.LSN() <= c.latestTime.LSN()
}

func (c *slicedCursor) discardSlices(ctx context.Context) {
	for _, slice := range c.readAhead {
		slice.cancel()
		<-slice.done
		if slice.cursor != nil {
			c.closingSlices.Go(func() { slice.cursor.close(ctx) })
		}
		<-c.slots
	}
	c.readAhead = nil
}

func (c *slicedCursor) close(ctx context.Context) {
	c.discardSlices(ctx)
	c.head.cursor.close(ctx)
	c.closingSlices.Wait()
}

// readEvents opens the cursor, and fills buffer until it reaches end, the end of the oplog, or its size limit.
func (s *timeSlice) readEvents(ctx context.Context, config sliceConfig, density eventDensity) {
	defer close(s.done)
	if s.cursor, s.buffer.err = config.openAt(ctx, s.start); s.buffer.err != nil {
		return
	}
	position := s.start
	// The first batch of a cursor is empty.
	for emptyCount := 0; emptyCount < 2 && s.buffer.EndToken < s.end.LSN(); {
		eventCount := len(s.buffer.Events)
		s.receiveBatch(ctx, density.chooseBatchSize(position, s.end))
		if s.buffer.err != nil || s.buffer.IsInvalidated || s.buffer.byteCount >= 2*config.targetBytes {
			return
		}
		if len(s.buffer.Events) == eventCount {
			emptyCount++
		} else {
			position, _ = change.ParseLSNPosition(s.buffer.EndToken)
		}
	}
}

// receiveBatch appends the next batch of cursor to buffer.
func (s *timeSlice) receiveBatch(ctx context.Context, batchSize int32) {
	batch := s.cursor.fetchBatch(ctx, batchSize)
	if len(s.buffer.Events) > 0 {
		batch.Events = append(s.buffer.Events, batch.Events...)
		batch.byteCount += s.buffer.byteCount
	}
	batch.IsCursorReplaced = batch.IsCursorReplaced || s.buffer.IsCursorReplaced
	s.buffer = batch
}

// isLarge reports whether the batch indicates a backlog.
func (b Batch) isLarge() bool {
	return len(b.Events) >= backlogEventCount || b.byteCount > client.TargetBatchBytes
}
