// Package writer commits batches of changes to their tables, so that each row is stored exactly once.
//
// sink.go accepts batches, and queue.go decides when a table commits. deduplicator.go and purged.go drop replayed rows.
// commit.go performs one commit: schemaupdate.go evolves the schema, partition.go distributes the rows among extents,
// encode.go writes the extents, and rowwriter.go and listwriter.go write each value to its column.
// directroutes.go caches their decisions.
// currenttable.go connects the materializers. pins.go retypes a table without a row.
// rowloss.go and monitor.go detect rows that another program removed.
package writer

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// minConcurrentCommits is the minimum capacity of Sink.commitSlots. It exceeds a typical CPU count, because a commit
// mostly waits for storage I/O.
const minConcurrentCommits = 48

var cpuCount = runtime.GOMAXPROCS(0)

// Batch holds changes of one namespace for one table.
type Batch struct {
	Table     warehouse.TableName
	Namespace string
	// Flatten has the fields that kyma_flatten sets. IsFlat is true if the documents are flat rows.
	Flatten flatten.Config
	IsFlat  bool
	// Policy is nil in a pipeline without schema_evolve.
	Policy *evolve.Policy
	// SnapshotSize is the estimated document count of the snapshot that the changes belong to, or 0.
	SnapshotSize int
	Changes      change.List
	// LacksFlushSignal is true if the input cannot raise the flush signal. Only inputIdleTimeout then detects that
	// the input is blocked on acknowledgments.
	LacksFlushSignal bool
	// IsCheckpointed is true if the changes come directly from mongo_cdc, whose checkpoint is then a valid low
	// watermark for a purge.
	IsCheckpointed bool
}

// Config configures a Sink.
type Config struct {
	Warehouse *warehouse.Warehouse
	// CommitInterval is the maximum time between the arrival of a batch and the start of its commit.
	CommitInterval time.Duration
	FlushSignal    *flush.Signal
	// OnUnsupportedValue is called for a field that has an unsupported value, with a description of the value's type.
	OnUnsupportedValue func(namespace, field, description string)
	Log                Logger
	// Metrics may be nil.
	Metrics MetricsRecorder
	// IsSnapshotRunning, which may be nil, reports whether the input is sending a snapshot of a namespace.
	IsSnapshotRunning func(namespace string) bool
	// ReadsDump, which may be nil, reports whether the pipeline has a mongo_dump input.
	ReadsDump func() bool
	// CurrentTableVersion is the minimum Iceberg format version of the current-state tables, or 0 to maintain none.
	CurrentTableVersion int
	// TableOptions has the partitioning and the sort order of those current-state tables that have any.
	TableOptions map[warehouse.TableName]layout.Options
	// ListTables, which may be nil, returns the tables that the pipeline writes, including those without changes.
	ListTables func() []warehouse.TableName
	// OnFatalError, which may be nil, receives a permanent error that prevents the purges of Policy.Retention, or the
	// commits of a current-state table.
	OnFatalError func(error)
	// Policy and LoadLowWatermarks configure table maintenance.
	Policy            maintenance.Policy
	LoadLowWatermarks maintenance.LowWatermarkLoader
}

// Logger receives the warnings and the retried errors of a Sink.
type Logger interface {
	Warnf(format string, args ...any)
	Errorf(format string, args ...any)
}

// MetricsRecorder records each commit of changes, and each failure that is retried.
type MetricsRecorder interface {
	RecordCommit(table string, rowCount, byteCount int64, demotedCount, siblingCount int, duration time.Duration)
	RecordRetry(table string, err error)
}

// Sink writes to any number of tables, which commit independently.
type Sink struct {
	Config
	ctx         context.Context
	cancel      context.CancelFunc
	commitLoops sync.WaitGroup
	// encoderSlots and commitSlots limit the memory for encoding and for Iceberg metadata, regardless of the number of
	// tables. An extent acquires the weight that extentRows.getEncoderWeight returns.
	encoderSlots *semaphore.Weighted
	commitSlots  chan struct{}
	scheduler    *maintenance.Scheduler
	// materializers is nil if CurrentTableVersion is 0.
	materializers *materializer.Service

	mu     sync.Mutex
	queues map[warehouse.TableName]*commitQueue
}

// New returns a Sink and starts its maintenance scheduler. The caller must call Close or Finish.
func New(config Config) *Sink {
	sink := &Sink{
		Config:       config,
		queues:       map[warehouse.TableName]*commitQueue{},
		encoderSlots: semaphore.NewWeighted(int64(cpuCount) * weightPerCPU),
		commitSlots:  make(chan struct{}, max(minConcurrentCommits, 4*cpuCount)),
	}
	sink.ctx, sink.cancel = context.WithCancel(context.Background())
	if config.CurrentTableVersion > 0 {
		sink.materializers = materializer.StartService(materializer.Config{
			Warehouse:         config.Warehouse,
			IcebergVersion:    config.CurrentTableVersion,
			TableOptions:      config.TableOptions,
			ListTables:        config.ListTables,
			IsSnapshotRunning: config.IsSnapshotRunning,
			Observer:          currentTableObserver{sink},
		})
	}
	sink.scheduler = maintenance.StartScheduler(maintenance.Config{
		Materializer:      sink.materializers,
		Warehouse:         config.Warehouse,
		Policy:            config.Policy,
		LoadLowWatermarks: config.LoadLowWatermarks,
		OnFatalError:      config.OnFatalError,
		Warnf:             func(format string, args ...any) { sink.Log.Warnf(format, args...) },
	})
	return sink
}

// Write returns when every change is durable in its table. It retries until ctx is canceled or a fatal.Error occurs.
// Some changes may be durable after an error, and writing them again is idempotent. Write takes ownership of batches.
func (s *Sink) Write(ctx context.Context, batches []*Batch) error {
	results := make(chan error, len(batches))
	for _, batch := range batches {
		s.getOrStartQueue(batch.Table).enqueueBatch(newPendingBatch(batch, results))
	}
	var firstErr error
	for range batches {
		select {
		case err := <-results:
			if firstErr == nil {
				firstErr = err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return firstErr
}

func (s *Sink) getOrStartQueue(name warehouse.TableName) *commitQueue {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queues[name]
	if queue == nil {
		queue = &commitQueue{
			tableCommitter: tableCommitter{sink: s, tableName: name, head: s.scheduler.OpenHead(name)},
			batchAdded:     make(chan struct{}, 1),
		}
		s.queues[name] = queue
		s.commitLoops.Go(func() { queue.runCommitLoop(s.ctx) })
	}
	return queue
}

// Close discards the uncommitted batches and cancels maintenance. No Write call may be in progress.
func (s *Sink) Close() {
	s.cancel()
	if s.materializers != nil {
		s.materializers.Stop()
		defer s.materializers.Close()
	}
	s.scheduler.Close() // The table heads use the scheduler's context, so this also cancels a commit's requests.
	s.commitLoops.Wait()
}

// Finish brings the current-state tables up to date and runs the maintenance that is due, until ctx is canceled. It
// then closes the Sink.
func (s *Sink) Finish(ctx context.Context) {
	defer context.AfterFunc(ctx, s.scheduler.Close)()
	s.cancel()
	s.commitLoops.Wait()
	if s.materializers != nil {
		defer context.AfterFunc(ctx, s.materializers.Stop)()
		s.materializers.Finish()
	}
	s.scheduler.Finish(ctx)
	s.Close()
}
