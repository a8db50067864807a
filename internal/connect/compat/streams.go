package compat

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// StreamManager gives access to the streams of streams mode. The public API exposes neither a stream's config nor a
// way to stop one stream.
type StreamManager struct{ readMethod reflect.Value }

// NewStreamManager returns the StreamManager behind summary, which must come from the streams subcommand.
func NewStreamManager(summary *service.RunningStreamSummary) *StreamManager {
	manager := reflect.ValueOf(getUnexportedField(reflect.ValueOf(summary), "c"))
	return &StreamManager{readMethod: manager.MethodByName("Read")}
}

// FindStream returns the current instance of the stream with that id. If the stream is being created, it blocks until
// the creation is complete.
func (m *StreamManager) FindStream(id string) (stream Stream, exists bool) {
	status := m.readMethod.Call([]reflect.Value{reflect.ValueOf(id)})[0]
	if status.IsNil() {
		return Stream{}, false
	}
	return Stream{status: status.Interface()}, true
}

// Stream is one instance of a stream. Two values are equal if they refer to the same instance. A PUT request creates a
// new instance.
type Stream struct {
	// status is a *manager.StreamStatus of Benthos.
	status any
}

// GetRawConfig returns the sections of the stream's config, such as input and output.
func (s Stream) GetRawConfig() map[string]any {
	config := reflect.ValueOf(s.status).MethodByName("Config").Call(nil)[0]
	configPointer := reflect.New(config.Type()) // GetRawSource has a pointer receiver.
	configPointer.Elem().Set(config)
	sections, _ := configPointer.Interface().(interface{ GetRawSource() any }).GetRawSource().(map[string]any)
	return sections
}

// Stop closes the stream without waiting for the messages in flight. The stream stays listed, as inactive. Stop fails
// only if ctx is canceled.
func (s Stream) Stop(ctx context.Context) error {
	stream := getUnexportedField(reflect.ValueOf(s.status), "strm")
	return stream.(interface{ StopUnordered(context.Context) error }).StopUnordered(ctx)
}
