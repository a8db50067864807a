package streamstate

import (
	"context"
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRemoveStreamsRetainsRunningAndRecreatedStreams(t *testing.T) {
	host := &Host{pipelines: map[string]*Pipeline{}}
	for _, streamID := range []string{"", "running", "removed", "recreated"} {
		host.pipelines[streamID] = &Pipeline{Host: host, StreamID: streamID}
	}
	host.RemoveStreams(func(streamID string) bool {
		if streamID == "recreated" {
			host.pipelines[streamID].lookupCount++
		}
		return streamID != "running"
	})
	var streamIDs []string
	for _, pipeline := range host.Pipelines() {
		streamIDs = append(streamIDs, pipeline.StreamID)
	}
	assert.ElementsMatch(t, []string{"", "running", "recreated"}, streamIDs)
}

func TestAbortBatchDiscardsPendingAcks(t *testing.T) {
	resources := service.MockResources()
	ackCount := 0
	countAck := func(context.Context, error) error {
		ackCount++
		return nil
	}
	pendingAck := GetPipeline(resources).GuardAck(countAck)
	canceledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	require.NoError(t, AbortBatch(canceledCtx, resources, errors.New("failed")))

	require.NoError(t, pendingAck(t.Context(), nil))
	assert.Zero(t, ackCount)
	require.NoError(t, GetPipeline(resources).GuardAck(countAck)(t.Context(), nil))
	assert.Equal(t, 1, ackCount)
}

func TestPreflightChecksAreRegisteredOnlyUnderPreflightOnly(t *testing.T) {
	pipeline := GetPipeline(service.MockResources())
	runCheck := func(context.Context) error { return nil }
	pipeline.AddPreflightCheck("ignored", runCheck)
	require.Empty(t, pipeline.PreflightChecks())

	pipeline.Host.PreflightOnly = true
	pipeline.AddPreflightCheck("kyma_extent", runCheck)
	checks := pipeline.PreflightChecks()
	require.Len(t, checks, 1)
	assert.Equal(t, "kyma_extent", checks[0].Component)
}
