package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/sql/pushdown"
)

// collectionScan is one pass over a collection. One goroutine fetches cursor batches, and DuckDB's threads convert
// them in parallel.
type collectionScan struct {
	*columnLayout
	attempt       *Attempt
	tag           int
	plan          *pushdown.Scan
	namespaceText []byte
	// columnIndexes lists the columns that DuckDB requested. Unless the server groups, systemVectorIndexes holds the
	// indexes of the system columns in columnIndexes, and readFieldNames is the set of the fields to convert.
	columnIndexes          []int
	systemVectorIndexes    []int
	readFieldNames         map[string]bool
	needsKey, needsDynamic bool
	// uncheckedTypes is the result of plan.GetUncheckedTypes.
	uncheckedTypes map[*pushdown.Column][]rawbson.Type
	// pushedPipeline is the pipeline of plan. The scan reads its rows from it only if pushdown is enabled.
	pushedPipeline []bson.D

	startOnce  sync.Once
	batches    chan [][]byte
	converters sync.Pool
	rescanOnce sync.Once
	rescanErr  error

	mu               sync.Mutex
	pendingDocuments [][]byte
	report           Report // report is guarded by attempt.mu.
}

func (a *Attempt) newScan(layout *columnLayout, tag int, plan *pushdown.Scan, columnIndexes []int) *collectionScan {
	tableScan := &collectionScan{
		columnLayout:   layout,
		attempt:        a,
		tag:            tag,
		plan:           plan,
		namespaceText:  []byte(layout.namespace.String()),
		columnIndexes:  columnIndexes,
		readFieldNames: map[string]bool{},
		uncheckedTypes: plan.GetUncheckedTypes(),
		batches:        make(chan [][]byte, 1),
	}
	tableScan.converters.New = func() any { return tableScan.newConverter() }
	tableScan.needsKey = layout.shape.Mode == flatten.Packed
	fetchedColumns := slices.Collect(maps.Keys(tableScan.uncheckedTypes))
	for i := 0; i < len(columnIndexes) && plan.Grouping == nil; i++ {
		column := plan.Table.Columns[columnIndexes[i]]
		fetchedColumns = append(fetchedColumns, column)
		if strings.HasPrefix(column.Name, "_kyma_") {
			tableScan.systemVectorIndexes = append(tableScan.systemVectorIndexes, i)
		}
		isKeyColumn := column.Name == change.ColumnKey || column.Name == change.ColumnKeyType
		tableScan.needsKey = tableScan.needsKey || isKeyColumn
		tableScan.needsDynamic = tableScan.needsDynamic || column.Name == change.ColumnDynamic
	}
	isFetched := map[*pushdown.Column]bool{}
	for _, column := range fetchedColumns {
		isFetched[cmp.Or(column.Primary, column)] = true
	}
	for _, field := range layout.fields {
		if isFetched[field.plannerColumn] || (field.literal != nil && isFetched[field.literal.plannerColumn]) {
			tableScan.readFieldNames[field.Name] = true
		}
	}
	var isProjected bool
	tableScan.pushedPipeline, isProjected = plan.BuildPipeline(layout.namespace.Collection, fetchedColumns)
	tableScan.report = tableScan.newReport(isProjected)
	return tableScan
}

func (s *collectionScan) fetchBatches() {
	defer close(s.batches)
	ctx := s.attempt.ctx
	startTime := time.Now()
	updateSummary := func(rowCount, byteCount int) {
		s.attempt.mu.Lock()
		defer s.attempt.mu.Unlock()
		summary := &s.report.Summary
		summary.RowCount += rowCount
		summary.ByteCount += byteCount
		summary.DurationMillis = time.Since(startTime).Milliseconds()
	}
	err := s.runPipeline(ctx, s.namespace, s.report.Pipeline, func(documents [][]byte, byteCount int) error {
		updateSummary(len(documents), byteCount)
		select {
		case s.batches <- documents:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	updateSummary(0, 0) // This call records the final duration.
	if err != nil {
		_ = s.attempt.cancelWithError(err)
	}
}

// takeChunk returns up to duckdb.ChunkCapacity documents. It returns none at the end of the scan or after a failure.
func (s *collectionScan) takeChunk() (documents [][]byte) {
	s.startOnce.Do(func() { s.attempt.fetchers.Go(s.fetchBatches) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pendingDocuments) == 0 {
		s.pendingDocuments = <-s.batches
	}
	chunkSize := min(len(s.pendingDocuments), duckdb.ChunkCapacity)
	documents = s.pendingDocuments[:chunkSize]
	s.pendingDocuments = s.pendingDocuments[chunkSize:]
	return documents
}

func (s *collectionScan) fillVectors(vectors []duckdb.Vector) (rowCount int, err error) {
	converter := s.converters.Get().(*rowConverter)
	defer s.converters.Put(converter)
	documents := s.takeChunk()
	if err := context.Cause(s.attempt.ctx); err != nil {
		return 0, err
	}
	if s.plan.Grouping == nil {
		converter.setVectors(vectors)
	}
	for row, document := range documents {
		if s.plan.Grouping != nil {
			err = converter.convertGroup(document, vectors, row)
		} else if err = converter.convertDocument(document, vectors, row); err == nil {
			err = s.checkDocument(converter)
		}
		if err != nil {
			return 0, s.attempt.cancelWithError(err)
		}
	}
	return len(documents), nil
}
