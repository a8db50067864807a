package materializer

import "github.com/kyma-connect/kyma-connect/internal/storage/warehouse"

// IsApplying reports whether a commit to the history name is being applied, or waits for that.
func (s *Service) IsApplying(name warehouse.TableName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workers[name] != nil && s.workers[name].isRunning
}

// EvictIdleTables releases the state of each small, idle table that is not in isRetained, if there are more than
// maxCount tables. isRetained must have every table that is being maintained.
func (s *Service) EvictIdleTables(maxCount int, isRetained map[warehouse.TableName]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.workers) <= maxCount {
		return
	}
	for name, tableWorker := range s.workers {
		if !isRetained[name] && !tableWorker.isRunning {
			tableWorker.table.evictSmallState()
		}
	}
}

// maxEvictedFiles is the number of data files up to which a state is cheap to load again.
const maxEvictedFiles = 16

// evictSmallState releases the cached state, unless it is large or in use. It does not block.
func (t *Table) evictSmallState() {
	if state := t.GetState(); state == nil || len(state.Files) > maxEvictedFiles || !t.Head.TryLock() {
		return
	}
	defer t.Head.Unlock()
	if t.index.keys.IsInMemory() {
		t.index.clear()
	}
	t.state.Store(nil)
	t.isEvicted.Store(true)
	t.Head.InvalidateVersion()
}

// RestoreState loads the state again if it was evicted, so that GetState returns nil only for a table that has none.
func (t *Table) RestoreState() error {
	if !t.isEvicted.Load() {
		return nil
	}
	_, err := t.LoadState()
	t.isEvicted.Store(err != nil)
	return err
}
