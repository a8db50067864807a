package cli

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// streamSupervisor implements for streams mode what the run subcommand does for its single pipeline: it checks the
// config of each stream, and stops a stream after a fatal error without affecting the other streams.
type streamSupervisor struct {
	rootConfig pipelineconfig.Config
	host       *streamstate.Host
	logger     *service.Logger
	// manager is set before managerReady is closed.
	manager      *compat.StreamManager
	managerReady chan struct{}

	mu         sync.Mutex
	admissions map[string]admissionResult
}

// admissionResult is the result of checking the config of one instance of a stream.
type admissionResult struct {
	instance compat.Stream
	err      error
}

// cleanupInterval is the interval at which removed streams are polled for, since Benthos has no callback for a removal.
const cleanupInterval = time.Second

func newStreamSupervisor() *streamSupervisor {
	return &streamSupervisor{managerReady: make(chan struct{}), admissions: map[string]admissionResult{}}
}

// attachHost must be called before any stream is created. rootConfig has the resources that all streams share.
func (s *streamSupervisor) attachHost(rootConfig pipelineconfig.Config, resources *service.Resources) {
	s.rootConfig = rootConfig
	s.logger = resources.Logger()
	s.host = streamstate.GetHost(resources)
	s.host.OnConnect = s.admitPipeline
}

// attachManager must be called when Benthos has started. Until ctx is canceled, it releases the state of removed
// streams.
func (s *streamSupervisor) attachManager(ctx context.Context, summary *service.RunningStreamSummary) {
	s.manager = compat.NewStreamManager(summary)
	close(s.managerReady)
	go func() {
		for ticks := time.Tick(cleanupInterval); ; {
			select {
			case <-ticks:
				s.host.RemoveStreams(s.releaseIfRemoved)
			case <-ctx.Done():
				return
			}
		}
	}()
}

// releaseIfRemoved reports whether the stream no longer exists, and then deletes its admissionResult.
func (s *streamSupervisor) releaseIfRemoved(streamID string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, exists := s.findStream(streamID)
	if !exists {
		delete(s.admissions, streamID)
	}
	return !exists
}

// findStream blocks until the stream's creation is complete. It returns false if the stream has been removed.
func (s *streamSupervisor) findStream(streamID string) (compat.Stream, bool) {
	<-s.managerReady
	return s.manager.FindStream(streamID)
}

// buildConfig returns a stream's config, with the resources that all streams share.
func (s *streamSupervisor) buildConfig(stream compat.Stream) pipelineconfig.Config {
	return s.rootConfig.WithStream(stream.GetRawConfig())
}

func (s *streamSupervisor) getConfig(pipeline *streamstate.Pipeline) (config pipelineconfig.Config, exists bool) {
	stream, exists := s.findStream(pipeline.StreamID)
	if exists {
		config = s.buildConfig(stream)
	}
	return config, exists
}

func (s *streamSupervisor) admitPipeline(pipeline *streamstate.Pipeline) error {
	stream, exists := s.findStream(pipeline.StreamID)
	if !exists {
		return nil // The component is a shared resource, or its stream is already closing.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admissions[pipeline.StreamID].instance != stream {
		logger := s.logger.With("stream", pipeline.StreamID)
		err := configcheck.AdmitPipeline(s.buildConfig(stream), pipeline, logger)
		s.admissions[pipeline.StreamID] = admissionResult{instance: stream, err: err}
	}
	return s.admissions[pipeline.StreamID].err
}

// stopStream stops a stream without waiting for its messages in flight. The stream stays listed, as inactive.
func (s *streamSupervisor) stopStream(streamID string) {
	go func() {
		if stream, ok := s.findStream(streamID); ok {
			_ = stream.Stop(context.Background()) // The context is never canceled.
		}
	}()
}
