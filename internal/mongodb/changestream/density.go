package changestream

import (
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// minSliceBatchSize is the smallest batch of a slice, unless its events are large. Part of its last batch is discarded.
const minSliceBatchSize = 256

// eventDensity estimates how many bytes of events lie between two cluster times. An error in the estimate makes the
// slices uneven, and has no effect on their events.
//
// A cluster time is a second and the ordinal of a write within it. The estimate measures distances in ticks, as if
// every second had ticksPerSecond ordinals.
type eventDensity struct {
	// ticksPerSecond is above the ordinals that have been sampled. It is 0 until the end of a second has been seen.
	ticksPerSecond int64
	// lastPosition is the cluster time of the latest event.
	lastPosition change.Position
	// bytesPerTick and bytesPerEvent are from the last complete window, or from the first one so far.
	bytesPerTick, bytesPerEvent float64
	hasCompleteWindow           bool

	// The current window has the events after windowStart.
	windowStart                       change.Position
	windowByteCount, windowEventCount int
}

// addBatch adds the next batch of the stream to the current window, which ends when it has windowBytes.
func (d *eventDensity) addBatch(batch Batch, windowBytes int) {
	if len(batch.Events) == 0 {
		return
	}
	if d.windowByteCount == 0 {
		d.windowStart = getEventPosition(batch.Events[0])
	}
	end := getEventPosition(batch.Events[len(batch.Events)-1])
	if d.lastPosition.Seconds == 0 {
		d.lastPosition = d.windowStart
	}
	if end.Seconds > d.lastPosition.Seconds || d.isKnown() {
		if eventCount := countEventsBefore(batch.Events, change.Position{Seconds: end.Seconds}); eventCount > 0 {
			d.lastPosition = getEventPosition(batch.Events[eventCount-1])
		}
		d.ticksPerSecond = max(d.ticksPerSecond, int64(d.lastPosition.Ordinal)+1, int64(end.Ordinal)+1)
	}
	d.lastPosition = end
	d.windowByteCount += batch.byteCount
	d.windowEventCount += len(batch.Events)
	isComplete := d.windowByteCount >= windowBytes
	if isComplete || !d.hasCompleteWindow {
		d.bytesPerTick = float64(d.windowByteCount) / float64(d.countTicks(d.windowStart, end)+1)
		d.bytesPerEvent = float64(d.windowByteCount) / float64(d.windowEventCount)
	}
	if isComplete {
		d.hasCompleteWindow = true
		d.windowByteCount = 0
		d.windowEventCount = 0
	}
}

func getEventPosition(event bson.Raw) change.Position {
	position, _ := change.ParseLSNPosition(getEventToken(event))
	return position
}

func (d *eventDensity) isKnown() bool { return d.ticksPerSecond > 0 }

func (d *eventDensity) countTicks(start, end change.Position) int64 {
	seconds := int64(end.Seconds) - int64(start.Seconds)
	return max(0, seconds*d.ticksPerSecond+int64(end.Ordinal)-int64(start.Ordinal))
}

// advancePosition returns the cluster time that is about byteCount of events after start. It is later than start.
// Until the end of a second has been seen, it assumes that the second of start has enough events.
func (d *eventDensity) advancePosition(start change.Position, byteCount int) change.Position {
	tickCount := int64(start.Ordinal) + max(1, int64(float64(byteCount)/d.bytesPerTick))
	if !d.isKnown() {
		return change.Position{Seconds: start.Seconds, Ordinal: uint32(min(tickCount, math.MaxUint32))}
	}
	return change.Position{
		Seconds: uint32(min(int64(start.Seconds)+tickCount/d.ticksPerSecond, math.MaxUint32)),
		Ordinal: uint32(tickCount % d.ticksPerSecond),
	}
}

// chooseBatchSize returns the number of events that are expected from start to end, within the limits of a batch.
func (d *eventDensity) chooseBatchSize(start, end change.Position) int32 {
	expectedCount := float64(d.countTicks(start, end)) * d.bytesPerTick / d.bytesPerEvent
	return int32(max(1, min(max(expectedCount, minSliceBatchSize), targetBatchBytes/d.bytesPerEvent, maxBatchEvents)))
}
