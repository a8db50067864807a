package streamstate

import (
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// TableStats summarizes the commits of this process to one table.
type TableStats struct {
	RowCount int64
	// LastError is the error of a commit that is being retried, or nil.
	LastError error
}

// GetTableStats returns a copy of the statistics of each table that the pipeline has written to, by table name.
func (p *Pipeline) GetTableStats() map[string]TableStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	statsByTable := make(map[string]TableStats, len(p.tableStats))
	for table, stats := range p.tableStats {
		statsByTable[table] = *stats
	}
	return statsByTable
}

func (p *Pipeline) updateTableStats(table string, update func(*TableStats)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tableStats[table] == nil {
		p.tableStats[table] = &TableStats{}
	}
	update(p.tableStats[table])
}

// CommitMetrics records the commits of an output in the metrics and in the pipeline's TableStats.
type CommitMetrics struct {
	pipeline       *Pipeline
	committedRows  *service.MetricCounter
	committedBytes *service.MetricCounter
	retries        *service.MetricCounter
	demotions      *service.MetricCounter
	siblingColumns *service.MetricCounter
	commitDuration *service.MetricTimer
}

// NewCommitMetrics returns the CommitMetrics of the output that resources belongs to.
func NewCommitMetrics(resources *service.Resources) *CommitMetrics {
	metrics := resources.Metrics()
	pipeline := GetPipeline(resources)
	pipeline.mu.Lock()
	defer pipeline.mu.Unlock()
	clear(pipeline.tableStats) // An earlier stream with the same ID may have left entries.
	return &CommitMetrics{
		pipeline:       pipeline,
		committedRows:  metrics.NewCounter("kyma_committed_rows_total", "table"),
		committedBytes: metrics.NewCounter("kyma_committed_bytes_total", "table"),
		retries:        metrics.NewCounter("kyma_commit_retries_total", "table"),
		demotions:      metrics.NewCounter("kyma_demotions_total", "table"),
		siblingColumns: metrics.NewCounter("kyma_sibling_columns_total", "table"),
		commitDuration: metrics.NewTimer("kyma_commit_duration_ns"),
	}
}

// RecordCommit records a successful commit. byteCount is the size of its extents. It demoted demotionCount fields,
// and added siblingCount sibling columns.
func (m *CommitMetrics) RecordCommit(
	table string, rowCount, byteCount int64, demotionCount, siblingCount int, duration time.Duration,
) {
	m.committedRows.Incr(rowCount, table)
	m.committedBytes.Incr(byteCount, table)
	m.demotions.Incr(int64(demotionCount), table)
	m.siblingColumns.Incr(int64(siblingCount), table)
	m.retries.Incr(0, table) // This exports the series before the first retry.
	m.commitDuration.Timing(duration.Nanoseconds())
	m.pipeline.updateTableStats(table, func(stats *TableStats) {
		stats.RowCount += rowCount
		stats.LastError = nil
	})
}

// RecordRetry records a commit that failed with err and will be retried.
func (m *CommitMetrics) RecordRetry(table string, err error) {
	m.retries.Incr(1, table)
	m.pipeline.updateTableStats(table, func(stats *TableStats) { stats.LastError = err })
}
