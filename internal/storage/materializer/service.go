package materializer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// listInterval is the time between calls of Config.ListTables.
	listInterval = 5 * time.Second
	// A table without commits is reloaded after minPollInterval, or after pollTimePerTable for each table if that is
	// longer. That finds the commits of a killed process, and the changes of other engines.
	minPollInterval  = 10 * time.Second
	pollTimePerTable = 200 * time.Millisecond
	// maxConcurrentTables limits the memory for Iceberg metadata. It is about the writer's limit on concurrent commits,
	// because each commit that waits to be applied retains its metadata too.
	maxConcurrentTables = 48
)

// Config configures a Service.
type Config struct {
	Warehouse *warehouse.Warehouse
	// IcebergVersion is the minimum Iceberg format version of the tables.
	IcebergVersion int
	// TableOptions has the options of the tables that have any. The Service stores them in each history.
	TableOptions map[warehouse.TableName]layout.Options
	// ListTables, which may be nil, returns the histories that the pipeline writes, including those without changes.
	ListTables func() []warehouse.TableName
	// IsSnapshotRunning, which may be nil, reports whether the input is sending a snapshot of a namespace.
	IsSnapshotRunning func(namespace string) bool
	// Observer must not block.
	Observer Observer
}

// Observer receives the events of a Service, concurrently for different tables.
type Observer interface {
	// OnRebuild precedes a build from the entire history. isNew is true if the table has had no commit.
	OnRebuild(name warehouse.TableName, reason string, isNew bool)
	// OnApply follows each successful Apply of history.
	OnApply(history *warehouse.Version, result Result)
	// OnError receives the error of each attempt. The Service retries it, unless it is a fatal.Error.
	OnError(name warehouse.TableName, err error)
}

// Service keeps the current-state tables of a pipeline up to date in the background.
type Service struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	// finishing is closed by Finish.
	finishing       chan struct{}
	tableSlots      chan struct{}
	poller, running sync.WaitGroup

	mu      sync.Mutex
	workers map[warehouse.TableName]*worker
}

// StartService returns a Service that runs until Close.
func StartService(config Config) *Service {
	service := &Service{
		Config: config, workers: map[warehouse.TableName]*worker{},
		finishing: make(chan struct{}), tableSlots: make(chan struct{}, maxConcurrentTables),
	}
	service.ctx, service.cancel = context.WithCancel(context.Background())
	service.poller.Go(func() {
		for service.sleep(listInterval) {
			service.pollTables(true)
		}
	})
	return service
}

// sleep waits for delay. It returns false, as early as possible, once the Service is finishing or closed.
func (s *Service) sleep(delay time.Duration) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-s.finishing:
	case <-s.ctx.Done():
	case <-timer.C:
	}
	return !s.isFinishing() && s.ctx.Err() == nil
}

func (s *Service) isFinishing() bool {
	select {
	case <-s.finishing:
		return true
	default:
		return false
	}
}

// GetTable returns the materializer of the history name.
func (s *Service) GetTable(name warehouse.TableName) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.getOrAddWorker(name).table
}

func (s *Service) getOrAddWorker(name warehouse.TableName) *worker {
	if s.workers[name] == nil {
		table := NewTable(s.ctx, s.Warehouse, name)
		tableWorker := &worker{service: s, name: name, table: table, failureBackOff: retry.NewBackOff()}
		table.OnRebuild = func(reason string) {
			tableWorker.status.recordRebuild(reason)
			s.Observer.OnRebuild(name, reason, reason == ReasonNew)
		}
		s.workers[name] = tableWorker
	}
	return s.workers[name]
}

// NotifyCommit schedules the application of history, which the pipeline has just committed. It does not block.
func (s *Service) NotifyCommit(history *warehouse.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tableWorker := s.getOrAddWorker(history.Name)
	tableWorker.status.recordCommit(history.Sequence())
	s.scheduleWorker(tableWorker, request{history: history})
}

// pollTables schedules the pipeline's tables that were never scheduled and, if includesIdle is true, those that were
// not scheduled recently.
func (s *Service) pollTables(includesIdle bool) {
	names := slices.Collect(maps.Keys(s.TableOptions))
	if s.ListTables != nil {
		names = append(names, s.ListTables()...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if tableWorker := s.getOrAddWorker(name); tableWorker.scheduledAt.IsZero() {
			s.scheduleWorker(tableWorker, request{})
		}
	}
	pollInterval := max(minPollInterval, time.Duration(len(s.workers))*pollTimePerTable)
	for _, tableWorker := range s.workers {
		isIdle := !tableWorker.isRunning && time.Since(tableWorker.scheduledAt) >= pollInterval
		if includesIdle && isIdle && !tableWorker.scheduledAt.IsZero() {
			s.scheduleWorker(tableWorker, request{})
		}
	}
}

func (s *Service) scheduleWorker(tableWorker *worker, nextRequest request) {
	tableWorker.nextRequest = &nextRequest
	tableWorker.scheduledAt = time.Now()
	if !tableWorker.isRunning && s.ctx.Err() == nil {
		tableWorker.isRunning = true
		s.running.Go(tableWorker.serveRequests)
	}
}

// takeRequest consumes the pending request of tableWorker. If it returns nil and mayExit is true, the worker must exit.
func (s *Service) takeRequest(tableWorker *worker, mayExit bool) *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	nextRequest := tableWorker.nextRequest
	tableWorker.nextRequest = nil
	tableWorker.isRunning = nextRequest != nil || !mayExit
	return nextRequest
}

// Finish returns when every table has applied its history or has reported a fatal.Error, or after Stop. No
// NotifyCommit may follow.
func (s *Service) Finish() {
	close(s.finishing)
	s.poller.Wait()
	s.pollTables(false)
	s.running.Wait()
	s.scheduleWaitingWorkers()
	s.running.Wait()
}

// scheduleWaitingWorkers repeats the requests that ended with Result.IsWaiting, because Config.IsSnapshotRunning can
// become false without a commit to the history. No worker may be running.
func (s *Service) scheduleWaitingWorkers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tableWorker := range s.workers {
		if tableWorker.isWaiting {
			s.scheduleWorker(tableWorker, request{})
		}
	}
}

// Stop cancels the commits and the file operations of every table. It does not block.
func (s *Service) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
}

// Close calls Stop, waits for the workers to exit, and releases the key indexes.
func (s *Service) Close() {
	s.Stop()
	s.mu.Lock()
	workers := slices.Collect(maps.Values(s.workers))
	s.mu.Unlock()
	s.poller.Wait()
	s.running.Wait()
	for _, tableWorker := range workers {
		tableWorker.table.Close()
	}
}
