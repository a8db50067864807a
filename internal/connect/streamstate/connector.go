package streamstate

import (
	"maps"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
)

// Connector is an input that reports its status.
type Connector struct {
	GetReport func() status.Report
	// SaveFinalReport saves the status report with the error that stopped the pipeline.
	SaveFinalReport func(error)
}

// AddConnector registers connector, and replaces any connector with the same id.
func (p *Pipeline) AddConnector(id string, connector Connector) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connectors[id] = connector
}

// Connectors returns a copy of the pipeline's connectors, by ID.
func (p *Pipeline) Connectors() map[string]Connector {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.connectors)
}

// AddOutputErrors marks report as failed if a commit is being retried. Such a commit blocks all collections, since
// checkpoints advance only in the order of reading.
func (p *Pipeline) AddOutputErrors(report *status.Report) {
	for _, stats := range p.GetTableStats() {
		if stats.LastError != nil {
			report.MarkFailed(stats.LastError.Error())
		}
	}
}

// SourceMetrics publishes a connector's status reports as metrics and as snapshot progress.
type SourceMetrics struct {
	pipeline         *Pipeline
	sourceUp         *service.MetricGauge
	lagSeconds       *service.MetricGauge
	snapshotProgress *service.MetricGauge
	lastEventTime    *service.MetricGauge
	failedRows       *service.MetricGauge
	retries          *service.MetricCounter
}

// NewSourceMetrics returns the SourceMetrics of the input that resources belongs to.
func NewSourceMetrics(resources *service.Resources) *SourceMetrics {
	metrics := resources.Metrics()
	sourceMetrics := &SourceMetrics{
		pipeline:         GetPipeline(resources),
		sourceUp:         metrics.NewGauge("kyma_source_up"),
		lagSeconds:       metrics.NewGauge("kyma_lag_seconds", "namespace"),
		snapshotProgress: metrics.NewGauge("kyma_snapshot_progress_ratio", "namespace"),
		lastEventTime:    metrics.NewGauge("kyma_last_event_timestamp_seconds", "namespace"),
		failedRows:       metrics.NewGauge("kyma_failed_rows", "namespace"),
		retries:          metrics.NewCounter("kyma_source_retries_total"),
	}
	sourceMetrics.retries.Incr(0) // This exports the series before the first retry.
	return sourceMetrics
}

// RecordRetry counts a failed read.
func (m *SourceMetrics) RecordRetry() { m.retries.Incr(1) }

// PublishReport sets the gauges and the snapshot progress from report.
func (m *SourceMetrics) PublishReport(report status.Report) {
	sourceUp := int64(0)
	if report.Running && report.Source.Reachable {
		sourceUp = 1
	}
	m.sourceUp.Set(sourceUp)
	progressTracker := &m.pipeline.Host.Progress
	for _, collection := range report.Collections {
		lagSeconds := 0.0
		if collection.LagSeconds != nil {
			lagSeconds = *collection.LagSeconds
		}
		snapshotRatio := 1.0
		if collection.Snapshot != nil {
			snapshotRatio = collection.Snapshot.Percent / 100
		}
		if collection.LastEventAt != nil {
			unixSeconds := float64(collection.LastEventAt.UnixMilli()) / float64(time.Second.Milliseconds())
			m.lastEventTime.SetFloat64(unixSeconds, collection.Namespace)
		}
		m.failedRows.Set(collection.RowsFailed, collection.Namespace)
		m.lagSeconds.SetFloat64(lagSeconds, collection.Namespace)
		m.snapshotProgress.SetFloat64(snapshotRatio, collection.Namespace)
		if collection.Snapshot != nil && report.Running {
			progressTracker.SetDocuments(collection.Namespace, collection.Snapshot.Copied, collection.Snapshot.Total)
		} else {
			progressTracker.Remove(collection.Namespace)
		}
	}
}
