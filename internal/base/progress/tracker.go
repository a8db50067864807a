// Package progress tracks and displays the progress of snapshots and dump loads.
package progress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// Tracker holds the tasks in progress. The zero value is ready for use.
type Tracker struct {
	mu    sync.Mutex
	tasks map[string]Task
}

// Task is the progress of one snapshot or dump load.
type Task struct {
	Name        string
	Done, Total int64
	isInBytes   bool
	// The rate is measured from startTime, the last update without progress, because a snapshot can be queued or
	// resumed. doneAtStart is the value of Done at that time.
	startTime   time.Time
	doneAtStart int64
}

// SetDocuments records the progress of a task that counts documents.
func (t *Tracker) SetDocuments(name string, done, total int64) {
	t.setProgress(name, done, total, false)
}

// SetBytes records the progress of a task that counts bytes, and removes the task when done reaches total.
func (t *Tracker) SetBytes(name string, done, total int64) {
	t.setProgress(name, done, total, true)
	if done >= total {
		t.Remove(name)
	}
}

func (t *Tracker) setProgress(name string, done, total int64, isInBytes bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	task, exists := t.tasks[name]
	if !exists || done <= task.doneAtStart {
		task = Task{Name: name, isInBytes: isInBytes, startTime: time.Now(), doneAtStart: done}
	}
	task.Done = done
	task.Total = max(total, done, 1)
	if t.tasks == nil {
		t.tasks = map[string]Task{}
	}
	t.tasks[name] = task
}

// Remove deletes the task with the given name.
func (t *Tracker) Remove(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.tasks, name)
}

// ListTasks returns at most limit tasks, with the started ones first, and the number of tasks that it omitted.
func (t *Tracker) ListTasks(limit int) (tasks []Task, omittedCount int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tasks = slices.SortedFunc(maps.Values(t.tasks), func(a, t Task) int {
		return cmp.Or(cmp.Compare(min(t.Done, 1), min(a.Done, 1)), cmp.Compare(a.Name, t.Name))
	})
	return tasks[:min(limit, len(tasks))], max(0, len(tasks)-limit)
}

// FormatProgress returns the percentage complete and, once the task has progressed, its rate and remaining time.
func (t Task) FormatProgress(now time.Time) string {
	formatCount := humanize.Comma
	if t.isInBytes {
		formatCount = func(count int64) string { return humanize.Bytes(uint64(count)) }
	}
	summary := fmt.Sprintf("%d%% of %s", t.Done*100/t.Total, formatCount(t.Total))
	if t.Done == t.doneAtStart || !now.After(t.startTime) {
		return summary
	}
	rate := float64(t.Done-t.doneAtStart) / now.Sub(t.startTime).Seconds()
	remainingTime := time.Duration(float64(t.Total-t.Done)/rate+0.5) * time.Second
	return fmt.Sprintf("%s, %s/s, %s left", summary, formatCount(int64(rate)), remainingTime)
}
