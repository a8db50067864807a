package maintenance

import (
	"maps"
	"slices"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// maxCachedTables is the number of tables whose metadata stays in memory between commits. That takes about 70 KB
	// for a small table, and every garbage collection scans it: with 3,000 tables, for half of the CPU time.
	maxCachedTables  = 512
	evictionInterval = time.Second
)

// evictIdleTables releases the cached versions of the tables beyond the maxCount that were committed to last.
func (s *Scheduler) evictIdleTables(maxCount int) {
	s.mu.Lock() // No job starts while it is held.
	defer s.mu.Unlock()
	tables := slices.Collect(maps.Values(s.tables))
	if len(tables) > maxCount {
		slices.SortFunc(tables, func(a, b *scheduledTable) int {
			return b.getLastCommitTime().Compare(a.getLastCommitTime())
		})
	}
	isRetained := map[warehouse.TableName]bool{}
	for i, table := range tables {
		head := table.historyWorker.head
		isApplying := s.Materializer != nil && s.Materializer.IsApplying(head.Name)
		if i < maxCount || table.isInUse() || isApplying || !head.TryLock() {
			isRetained[head.Name] = true
			continue
		}
		head.InvalidateVersion()
		head.Unlock()
		table.historyJob.isEvicted = true
		table.currentJob.isEvicted = true
	}
	if s.Materializer != nil {
		s.Materializer.EvictIdleTables(maxCount, isRetained)
	}
}

// isDueAtTick reports whether a tick must run job. It does not load an evicted table that has no pending task.
func (s *Scheduler) isDueAtTick(job *scheduledJob) bool {
	if job.isFullPass || job.commitCount == 0 {
		return job.isFullPass
	}
	return !job.isEvicted || job.isRunning || !job.state.isSettled ||
		(job.state.awaitsIdleMerge && s.getTrigger(job).getMergeMode() == idleMerge)
}

func (t *scheduledTable) getLastCommitTime() time.Time {
	if t.currentJob.lastCommitAt.After(t.historyJob.lastCommitAt) {
		return t.currentJob.lastCommitAt
	}
	return t.historyJob.lastCommitAt
}

func (t *scheduledTable) isInUse() bool {
	return t.historyJob.usesTable || t.currentJob.usesTable || t.historyJob.isCatchingUp
}
