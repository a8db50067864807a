package kymaquery

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/sql/live"
	"github.com/kyma-connect/kyma-connect/internal/sql/query"
)

const maxBatchRows = 1024

// batchEmitter is an io.Writer that converts JSON lines to message batches and sends them to batches.
type batchEmitter struct {
	ctx     context.Context
	session *query.Session
	batches chan<- service.MessageBatch
}

func (e *batchEmitter) Write(lines []byte) (int, error) {
	summary, err := e.buildPushdownSummary()
	if err != nil {
		return 0, err
	}
	for rows := range slices.Chunk(slices.Collect(bytes.Lines(bytes.Clone(lines))), maxBatchRows) {
		batch := make(service.MessageBatch, len(rows))
		for i, row := range rows {
			batch[i] = service.NewMessage(slices.Clip(row[:len(row)-1]))
			batch[i].MetaSetMut("pushdown_summary", summary)
		}
		select {
		case e.batches <- batch:
		case <-e.ctx.Done():
			return 0, e.ctx.Err()
		}
	}
	return len(lines), nil
}

// buildPushdownSummary returns the summaries of the live scans as []any and map[string]any, which Bloblang can query.
func (e *batchEmitter) buildPushdownSummary() (structured any, err error) {
	summaries := []live.Summary{}
	for _, report := range e.session.Reports() {
		summaries = append(summaries, report.Summary)
	}
	summaryJSON, err := json.Marshal(summaries)
	if err == nil {
		err = json.Unmarshal(summaryJSON, &structured)
	}
	return structured, err
}
