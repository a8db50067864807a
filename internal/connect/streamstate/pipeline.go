// Package streamstate holds the state that the components of one Benthos stream share, and the hooks through which
// the kyma-connect command checks and stops a stream.
package streamstate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/base/progress"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Host is the state that all streams of a process share. The kyma-connect command sets its fields before any pipeline
// starts. In other binaries they are zero.
type Host struct {
	// OnStop stops a pipeline, which the plugin API of Benthos cannot do.
	OnStop func(*Pipeline, error)
	// OnConnect checks the config of a pipeline in streams mode, and sets the Pipeline fields that derive from it.
	OnConnect func(*Pipeline) error
	// UntilCaughtUp makes every mongo_cdc input end when it has caught up. The resync command sets it.
	UntilCaughtUp bool
	// PreflightOnly prevents every input and output from connecting. The doctor command sets it.
	PreflightOnly bool
	Progress      progress.Tracker

	mu        sync.Mutex
	pipelines map[string]*Pipeline
}

// Pipeline is the state that the components of one stream share.
type Pipeline struct {
	Host *Host
	// StreamID is the ID of the stream in streams mode, and otherwise empty.
	StreamID string
	// FlushSignal is raised by an input that is waiting for acks, so that the output commits at once.
	FlushSignal flush.Signal
	// ReadsDump is set by the constructor of mongo_dump.
	ReadsDump atomic.Bool

	// The kyma-connect command derives the following fields from the entire config. In other binaries they are zero.

	// HasFallback maps the warehouse and table fields of each kyma_extent to whether another output receives the
	// messages that it rejects.
	HasFallback map[[2]string]bool
	// IsCheckpointed is true if mongo_cdc is the only input that sends deletes and advances its position on acks.
	IsCheckpointed bool
	// ProcessingDigest is a digest of the processors that can change a document.
	ProcessingDigest string
	// FindMissingTables returns the namespaces whose table does not exist. It is nil unless the config determines the
	// table of each collection.
	FindMissingTables func(context.Context, []change.Namespace) ([]change.Namespace, error)
	// FindDestinations returns the tables that receive all changes of a collection, if its name determines them.
	FindDestinations func(change.Namespace) []Destination
	// FindDeterminedTables returns those tables of a collection that no processor can change.
	FindDeterminedTables func(change.Namespace) []DeterminedTable
	// HasPins is true if a schema_evolve pins a column.
	HasPins bool
	// SoleDestination is nil unless the config has exactly one kyma_extent. It is always nil in streams mode.
	SoleDestination *Destination
	// OutputWarehouses lists the distinct warehouses of the kyma_extent outputs.
	OutputWarehouses []warehouse.Config
	// MapsFlatRows is true if a processor that can change documents follows kyma_flatten.
	MapsFlatRows bool
	// ComputeTransformDigest returns a digest of the processors that can change or drop the documents of a
	// collection, or "" if there are none.
	ComputeTransformDigest func(change.Namespace) string
	// CheckCollectionNames receives every collection of the source. It returns a fatal.Error if a processor's config
	// names a collection that cannot match.
	CheckCollectionNames func(existingNamespaces []change.Namespace) error
	// formatPlan is the argument of SetFormatPlan.
	formatPlan FormatPlan

	// abortCount counts the calls of AbortBatch.
	abortCount atomic.Int64
	// lookupCount counts the calls of GetPipeline that returned this Pipeline. Host.mu guards it.
	lookupCount int64

	mu              sync.Mutex
	preflightChecks []PreflightCheck
	warnedFields    map[fieldID]bool
	tableStats      map[string]*TableStats
	connectors      map[string]Connector
	// currentTableSources has an element for each running call of PublishCurrentTables.
	currentTableSources []*currentTableSource
	// sourceCollections is the set of the arguments of AddSourceCollection.
	sourceCollections map[change.Namespace]bool
}

type hostKey struct{}

// GetHost returns the Host that resources belongs to.
func GetHost(resources *service.Resources) *Host {
	host, _ := resources.GetOrSetGeneric(hostKey{}, &Host{})
	return host.(*Host)
}

// GetPipeline returns the Pipeline that resources belongs to. It uses reflection and a process-wide lock, so a
// component calls it at startup and stores the result.
func GetPipeline(resources *service.Resources) *Pipeline {
	host := GetHost(resources)
	streamID := compat.GetStreamID(resources)
	host.mu.Lock()
	defer host.mu.Unlock()
	if host.pipelines == nil {
		host.pipelines = map[string]*Pipeline{}
	}
	pipeline := host.pipelines[streamID]
	if pipeline == nil {
		pipeline = &Pipeline{
			Host:         host,
			StreamID:     streamID,
			warnedFields: map[fieldID]bool{},
			tableStats:   map[string]*TableStats{},
			connectors:   map[string]Connector{},
		}
		host.pipelines[streamID] = pipeline
	}
	pipeline.lookupCount++
	return pipeline
}

// RemoveStreams releases the state of each stream for which isRemoved returns true. It retains a Pipeline that
// GetPipeline returns during the call of isRemoved, since the caller can be a new stream with the same ID.
func (h *Host) RemoveStreams(isRemoved func(streamID string) bool) {
	for _, pipeline := range h.Pipelines() {
		h.mu.Lock()
		lookupCount := pipeline.lookupCount
		h.mu.Unlock()
		if pipeline.StreamID == "" || !isRemoved(pipeline.StreamID) {
			continue
		}
		h.mu.Lock()
		if pipeline.lookupCount == lookupCount {
			delete(h.pipelines, pipeline.StreamID)
		}
		h.mu.Unlock()
	}
}

// Pipelines returns the pipelines of the process.
func (h *Host) Pipelines() []*Pipeline {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.pipelines))
}

// CheckBeforeConnect must be called first in the Connect method of each input and output. If the config is unsafe, it
// stops the pipeline. In that case, and under Host.PreflightOnly, it blocks until ctx is canceled and returns an error
// for Connect to return.
func CheckBeforeConnect(ctx context.Context, resources *service.Resources) error {
	pipeline := GetPipeline(resources)
	if pipeline.Host.PreflightOnly {
		<-ctx.Done()
		return service.ErrEndOfInput
	}
	if pipeline.Host.OnConnect == nil {
		return nil
	}
	if err := pipeline.Host.OnConnect(pipeline); err != nil {
		StopPipeline(resources, err)
		<-ctx.Done()
		return service.ErrEndOfInput
	}
	return nil
}

// StopPipeline reports the fatal error err and stops the pipeline. It returns false if the host binary has no
// Host.OnStop, in which case err is only logged.
func StopPipeline(resources *service.Resources, err error) (isStopping bool) {
	pipeline := GetPipeline(resources)
	for _, connector := range pipeline.Connectors() {
		connector.SaveFinalReport(err)
	}
	onStop := pipeline.Host.OnStop
	if onStop == nil || pipeline.StreamID != "" {
		resources.Logger().Errorf("%v", err)
	}
	if onStop != nil {
		onStop(pipeline, err)
	}
	return onStop != nil
}
