package maintenance

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// tickInterval is the time between checks of the tables that have no new commit, and of the version hints.
	tickInterval = 30 * time.Second
	// fullPassInterval is the time between full passes, in which one process maintains every table of the warehouse.
	fullPassInterval = time.Hour
	// finalPassTimeout limits how long Finish continues a full pass that has no retention to apply.
	finalPassTimeout = time.Second
)

// Config configures a Scheduler.
type Config struct {
	Warehouse *warehouse.Warehouse
	Policy    Policy
	// Materializer is nil if the pipeline maintains no current-state table.
	Materializer *materializer.Service
	// LoadLowWatermarks is required if Policy.Retention is set.
	LoadLowWatermarks LowWatermarkLoader
	Warnf             func(format string, args ...any)
	// OnFatalError, which may be nil, receives a permanent error that prevents the purges of Policy.Retention.
	OnFatalError func(error)
}

// Scheduler maintains each table that the process writes, after its commits. A periodic full pass covers the other
// tables, whose orphan files and superseded rows also expire. The due tasks are derived from the table and the
// warehouse state, so consecutive short runs perform the same maintenance as one long run.
type Scheduler struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	// The slots limit the number of tables that are maintained concurrently, and therefore the memory usage. A worker
	// that waits for a materializer never holds one of historySlots.
	historySlots, currentSlots, catchUpSlots chan struct{}
	stopTicker                               func()
	tickerGroup, workerGroup, evictorGroup   sync.WaitGroup

	mu     sync.Mutex
	tables map[warehouse.TableName]*scheduledTable
	// finishedAt is the time at which Finish was called, or zero.
	finishedAt time.Time
}

// scheduledTable has the workers of a history and of its current-state table.
type scheduledTable struct {
	historyWorker          tableWorker
	currentWorker          currentWorker
	historyJob, currentJob scheduledJob
	// catchUpTimeout is used only by historyWorker.
	catchUpTimeout time.Duration
}

// StartScheduler returns a Scheduler that runs until Close.
func StartScheduler(config Config) *Scheduler {
	slotCount := max(2, runtime.GOMAXPROCS(0)/2)
	scheduler := &Scheduler{
		Config:       config,
		tables:       map[warehouse.TableName]*scheduledTable{},
		historySlots: make(chan struct{}, slotCount),
		currentSlots: make(chan struct{}, slotCount),
		catchUpSlots: make(chan struct{}, slotCount),
	}
	scheduler.ctx, scheduler.cancel = context.WithCancel(context.Background())
	tickerCtx, stopTicker := context.WithCancel(scheduler.ctx)
	scheduler.stopTicker = stopTicker
	scheduler.tickerGroup.Go(func() {
		for tickerCtx.Err() == nil {
			scheduler.scheduleDueTables()
			_ = retry.Sleep(tickerCtx, scheduler.limitInterval(tickInterval))
		}
	})
	scheduler.tickerGroup.Go(func() {
		for tickerCtx.Err() == nil {
			scheduler.Warehouse.CheckVersionHints(tickerCtx)
			_ = retry.Sleep(tickerCtx, tickInterval)
		}
	})
	scheduler.evictorGroup.Go(func() {
		for retry.Sleep(scheduler.ctx, evictionInterval) == nil {
			scheduler.evictIdleTables(maxCachedTables)
		}
	})
	return scheduler
}

// limitInterval reduces interval if the policy has a short retention or grace period.
func (s *Scheduler) limitInterval(interval time.Duration) time.Duration {
	if s.Policy.Retention > 0 {
		interval = min(interval, s.Policy.getPurgeInterval())
	}
	return min(interval, max(s.Policy.getGracePeriod(), time.Second/2))
}

// OpenHead returns the head of a table, and records that this process writes the table.
func (s *Scheduler) OpenHead(name warehouse.TableName) *warehouse.Head {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := s.getOrAddTable(name)
	table.historyJob.hasLocalWriter = true
	table.currentJob.hasLocalWriter = true
	return table.historyWorker.head
}

func (s *Scheduler) getOrAddTable(name warehouse.TableName) *scheduledTable {
	if s.tables[name] != nil {
		return s.tables[name]
	}
	var currentTable *materializer.Table
	if s.Materializer != nil {
		currentTable = s.Materializer.GetTable(name)
	} else {
		currentTable = materializer.NewTable(s.ctx, s.Warehouse, name)
	}
	maintainer := newTableMaintainer(s.ctx, s.Warehouse, currentTable)
	table := &scheduledTable{
		historyWorker:  tableWorker{tableMaintainer: maintainer, Config: &s.Config},
		currentWorker:  currentWorker{currentMaintainer: maintainer.current, Config: &s.Config},
		catchUpTimeout: initialCatchUpTimeout,
	}
	table.historyJob = scheduledJob{
		slots: s.historySlots, runMaintenance: table.historyWorker.runMaintenance,
		state: &table.historyWorker.workerState,
	}
	table.currentJob = scheduledJob{
		slots: s.currentSlots, runMaintenance: table.currentWorker.runMaintenance,
		state: &table.currentWorker.workerState,
	}
	table.historyWorker.catchUp = func(ctx context.Context, history *warehouse.Version) error {
		return s.catchUpBeforePurge(ctx, table, history)
	}
	table.historyWorker.onPurge = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		table.currentJob.followsPurge = true
		s.scheduleJob(table, &table.currentJob)
	}
	s.tables[name] = table
	return table
}

// NotifyCommit schedules the maintenance that is due after a commit to a history. It does not block.
func (s *Scheduler) NotifyCommit(name warehouse.TableName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := s.getOrAddTable(name)
	s.recordCommit(table, &table.historyJob)
}

// NotifyCurrentCommit is NotifyCommit for the current-state table of the history name.
func (s *Scheduler) NotifyCurrentCommit(name warehouse.TableName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := s.getOrAddTable(name)
	s.recordCommit(table, &table.currentJob)
}

func (s *Scheduler) recordCommit(table *scheduledTable, job *scheduledJob) {
	job.commitCount++
	job.isEvicted = false
	job.lastCommitAt = time.Now()
	s.scheduleJob(table, job)
}

func (s *Scheduler) scheduleDueTables() {
	// The key includes the policy, so that pipelines with different policies each run a full pass. Its prefix is a
	// stored name.
	interval := s.limitInterval(fullPassInterval)
	key := "upkeep.tour." + interval.String() + "." + s.Policy.Retention.String()
	ownsFullPass, _ := s.Warehouse.StateStore().Put(s.ctx, key, []byte("1"), &interval, false)
	var names []warehouse.TableName
	if ownsFullPass {
		names, _ = s.Warehouse.ListTableNames(s.ctx) // The sink's commits report a catalog failure.
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		table := s.getOrAddTable(name)
		table.historyJob.isFullPass = true
		table.currentJob.isFullPass = true
	}
	for _, table := range s.tables {
		for _, job := range []*scheduledJob{&table.historyJob, &table.currentJob} {
			if s.isDueAtTick(job) {
				s.scheduleJob(table, job)
			}
		}
	}
}

// Finish runs the maintenance that is due at the end of a run, until ctx is canceled. No commit may follow.
func (s *Scheduler) Finish(ctx context.Context) {
	defer context.AfterFunc(ctx, s.cancel)()
	s.stopTicker()
	s.tickerGroup.Wait()
	s.mu.Lock()
	s.finishedAt = time.Now()
	s.mu.Unlock()
	s.scheduleDueTables()
	s.Warehouse.CheckVersionHints(ctx) // ctx may be canceled before the workers exit.
	s.workerGroup.Wait()
	s.Warehouse.CheckVersionHints(ctx)
}

// Close cancels the maintenance that is in progress, and waits for the workers to exit. No commit may follow.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.tickerGroup.Wait()
	s.workerGroup.Wait()
	s.evictorGroup.Wait()
}
