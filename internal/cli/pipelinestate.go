package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// statusRetryTimeout is how long a command retries a failed read of the status.
const statusRetryTimeout = 10 * time.Second

// pipelineState is the checkpoint cache of a pipeline that is stopped or runs in another process.
type pipelineState struct {
	streamstate.Cache
	checkpointKey string
	close         func(context.Context) error
	// isWarehouseMissing is true if the cache's warehouse does not exist. The cache is not read in that case, because a
	// read would create the warehouse.
	isWarehouseMissing bool
}

func openPipelineState(
	ctx context.Context, config pipelineconfig.Config, source pipelineconfig.Source,
) (*pipelineState, error) {
	cacheYAML, warehouseConfig, err := config.GetCache(source.CheckpointCache)
	if err != nil {
		return nil, err
	}
	state := &pipelineState{checkpointKey: cmp.Or(source.CheckpointKey, "default")}
	if warehouseConfig.Location != "" {
		openedWarehouse, err := warehouseConfig.Open(ctx)
		state.isWarehouseMissing = errors.Is(err, os.ErrNotExist)
		if err == nil {
			_ = openedWarehouse.Close()
		}
	}
	builder := service.NewResourceBuilder()
	if err := builder.AddCacheYAML(cacheYAML); err != nil {
		return nil, fmt.Errorf("the cache %s: %w", source.CheckpointCache, err)
	}
	resources, closeCache, err := builder.Build()
	if err != nil {
		return nil, err
	}
	state.close = closeCache
	state.Cache, err = streamstate.NewCache(resources, source.CheckpointCache)
	return state, err
}

// readReport returns the status that the pipeline last saved.
func (s *pipelineState) readReport(ctx context.Context) (status.Report, error) {
	reportJSON, found, err := s.readStatusEntry(ctx)
	if !found {
		return status.New(), err
	}
	return status.Parse(reportJSON)
}

// readReportWithRetries reads the status for a command that starts the pipeline if it is not running. It retries a
// failed read, and never treats one as a missing entry. A corrupt entry counts as missing, because a running pipeline
// would have replaced it.
func (s *pipelineState) readReportWithRetries(ctx context.Context) (status.Report, error) {
	var reportJSON []byte
	err := retry.DoWithin(ctx, statusRetryTimeout, func() (err error) {
		reportJSON, _, err = s.readStatusEntry(ctx)
		return err
	}, nil)
	if err != nil {
		return status.New(), fmt.Errorf("cannot read %s from the checkpoint cache, so the pipeline may be running: %w",
			status.BuildCacheKey(s.checkpointKey), err)
	}
	if report, err := status.Parse(reportJSON); err == nil {
		return report, nil
	}
	return status.New(), nil
}

func (s *pipelineState) readStatusEntry(ctx context.Context) (reportJSON []byte, found bool, err error) {
	if s.isWarehouseMissing {
		return nil, false, nil
	}
	return s.Get(ctx, status.BuildCacheKey(s.checkpointKey))
}
