package streamstate

import (
	"context"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
)

// currentTableInterval is the time between two updates of the metrics of the current-state tables.
const currentTableInterval = time.Second

// maintainedStates are the values of the label state.
var maintainedStates = []status.TableState{
	status.TableCurrent, status.TableLagging, status.TableWaiting, status.TableRebuilding, status.TableFailing,
}

// currentTableSource has the current-state tables of one output.
type currentTableSource struct {
	listStatuses func() []status.CurrentTable
}

// PublishCurrentTables adds the result of listStatuses to the pipeline's status reports and to the metrics of the
// output that resources belongs to, until ctx is canceled.
func PublishCurrentTables(
	ctx context.Context, resources *service.Resources, listStatuses func() []status.CurrentTable,
) {
	pipeline := GetPipeline(resources)
	source := &currentTableSource{listStatuses}
	pipeline.mu.Lock()
	pipeline.currentTableSources = append(pipeline.currentTableSources, source)
	pipeline.mu.Unlock()
	lagSeconds := resources.Metrics().NewGauge("kyma_current_table_lag_seconds", "table")
	states := resources.Metrics().NewGauge("kyma_current_table_state", "table", "state")
	publishedStates := map[string]status.TableState{}
	for retry.Sleep(ctx, currentTableInterval) == nil {
		for _, table := range listStatuses() {
			lagSeconds.SetFloat64(table.LagSeconds, table.Table)
			if publishedStates[table.Table] == table.State {
				continue
			}
			publishedStates[table.Table] = table.State
			for _, state := range maintainedStates {
				var value int64
				if state == table.State {
					value = 1
				}
				states.Set(value, table.Table, string(state))
			}
		}
	}
	pipeline.mu.Lock()
	defer pipeline.mu.Unlock()
	pipeline.currentTableSources = slices.DeleteFunc(pipeline.currentTableSources,
		func(candidate *currentTableSource) bool { return candidate == source })
}

// AddCurrentTables adds the status of each current-state table that the pipeline maintains to report.
func (p *Pipeline) AddCurrentTables(report *status.Report) {
	p.mu.Lock()
	sources := slices.Clone(p.currentTableSources)
	p.mu.Unlock()
	for _, source := range sources {
		tables := source.listStatuses()
		report.CurrentTables = slices.Grow(report.CurrentTables, len(tables))
		for _, table := range tables {
			report.SetCurrentTable(table)
		}
	}
}
