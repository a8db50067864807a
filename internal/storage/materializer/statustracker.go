package materializer

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
)

// maxPendingCommits limits the memory of a stalled table. Further commits take the time of the last one that is listed.
const maxPendingCommits = 1024

// statusTracker follows the status of one table in the process that maintains it. It stores the times of commits and
// not a lag, so the lag grows while the worker is blocked. It is safe for concurrent use.
type statusTracker struct {
	mu sync.Mutex
	// pendingCommits are the commits of the history that the table has not applied, oldest first.
	pendingCommits []pendingCommit
	// hasHistory is false until the history is known to exist.
	hasHistory, isWaiting bool
	rebuildReason         string
	lastError             error
}

type pendingCommit struct {
	sequence    int64
	committedAt time.Time
}

func (t *statusTracker) recordCommit(sequence int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasHistory = true
	if len(t.pendingCommits) < maxPendingCommits {
		t.pendingCommits = append(t.pendingCommits, pendingCommit{sequence, time.Now()})
	} else {
		t.pendingCommits[maxPendingCommits-1].sequence = sequence
	}
}

// recordBacklog records that the commits up to sequence, of which the oldest was at pendingSince, were found pending.
// Another process, or an earlier run, has made them.
func (t *statusTracker) recordBacklog(sequence int64, pendingSince time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasHistory = true
	if len(t.pendingCommits) == 0 || pendingSince.Before(t.pendingCommits[0].committedAt) {
		t.pendingCommits = slices.Insert(t.pendingCommits, 0, pendingCommit{sequence, pendingSince})
	}
}

func (t *statusTracker) recordRebuild(reason string) {
	t.recordBacklog(0, time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rebuildReason = reason
	t.isWaiting = false
}

func (t *statusTracker) recordError(err error) {
	t.recordBacklog(0, time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastError = err
}

// recordResult records a successful Apply of the history at sequence. state is the table's state after it, or nil.
func (t *statusTracker) recordResult(sequence int64, result Result, state *State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasHistory = true
	t.isWaiting = result.IsWaiting || (state != nil && len(state.IncompleteSnapshots) > 0)
	t.rebuildReason = ""
	t.lastError = nil
	if !result.IsWaiting {
		t.pendingCommits = slices.DeleteFunc(t.pendingCommits, func(commit pendingCommit) bool {
			return commit.sequence <= sequence
		})
	}
}

// getStatus returns false if the history is not known to exist.
func (t *statusTracker) getStatus(tableName string) (_ status.CurrentTable, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	result := status.CurrentTable{
		Table: tableName, State: status.TableCurrent, LastError: status.FormatError(t.lastError),
	}
	if len(t.pendingCommits) > 0 {
		result.State = status.TableLagging
		result.PendingSince = new(t.pendingCommits[0].committedAt.UTC())
		result.UpdateLag()
	}
	switch {
	case t.lastError != nil:
		result.State = status.TableFailing
	case t.rebuildReason != "":
		result.State = status.TableRebuilding
		result.RebuildReason = new(t.rebuildReason)
	case t.isWaiting:
		result.State = status.TableWaiting
	}
	return result, t.hasHistory
}

// ListStatuses returns the status of each table whose history exists, sorted by name. It does not wait for a worker.
func (s *Service) ListStatuses() (statuses []status.CurrentTable) {
	s.mu.Lock()
	workers := slices.Collect(maps.Values(s.workers))
	s.mu.Unlock()
	statuses = slices.Grow(statuses, len(workers))
	for _, tableWorker := range workers {
		if tableStatus, ok := tableWorker.status.getStatus(tableWorker.name.String()); ok {
			statuses = append(statuses, tableStatus)
		}
	}
	slices.SortFunc(statuses, func(a, b status.CurrentTable) int { return strings.Compare(a.Table, b.Table) })
	return statuses
}
