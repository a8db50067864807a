package maintenance

import (
	"context"
	"time"
)

// scheduledJob is the scheduling state of one worker. Scheduler.mu guards it.
type scheduledJob struct {
	maintenanceTrigger
	// isRunning is also true while the worker waits for a slot. usesTable is true only during runMaintenance.
	isRunning, usesTable, isRequested bool
	slots                             chan struct{}
	runMaintenance                    func(context.Context, maintenanceTrigger) (needsSlot bool)
	// isEvicted is true from an eviction of the table until its next commit.
	isEvicted bool
	// state belongs to the worker while isRunning is true.
	state *workerState
}

// scheduleJob requests a run of job, which belongs to table. It starts after any run of job that is in progress.
func (s *Scheduler) scheduleJob(table *scheduledTable, job *scheduledJob) {
	job.isRequested = true
	if job.isRunning || s.ctx.Err() != nil {
		return
	}
	job.isRunning = true
	s.workerGroup.Go(func() {
		for hasRequest := true; hasRequest; hasRequest = s.finishRun(table, job) {
			// Most commits make no task due. Their tables must not wait for a slot.
			if needsSlot := s.runJob(job, false); needsSlot {
				job.slots <- struct{}{}
				s.runJob(job, true)
				<-job.slots
			}
		}
	})
}

// runJob processes the pending request of job. If hasSlot is false, it stops before any work that needs a slot.
func (s *Scheduler) runJob(job *scheduledJob, hasSlot bool) (needsSlot bool) {
	s.mu.Lock()
	needsSlot = !hasSlot && job.needsLoad()
	var trigger maintenanceTrigger
	if !needsSlot {
		trigger, job.usesTable = s.takeTrigger(job, hasSlot)
	}
	shouldRun := job.usesTable
	s.mu.Unlock()
	if !shouldRun {
		return needsSlot
	}
	needsSlot = job.runMaintenance(s.ctx, trigger)
	s.mu.Lock()
	defer s.mu.Unlock()
	job.usesTable = false
	return needsSlot
}

// needsLoad reports whether the next run of j starts by loading its table.
func (j *scheduledJob) needsLoad() bool {
	return j.isEvicted || j.isFullPass || j.followsPurge || j.commitCount == 0
}

// getTrigger returns the trigger of the next run of job. s.mu must be locked.
func (s *Scheduler) getTrigger(job *scheduledJob) maintenanceTrigger {
	trigger := job.maintenanceTrigger
	trigger.isFinal = !s.finishedAt.IsZero()
	return trigger
}

// takeTrigger consumes the pending request of job. ok is false if the request is canceled. s.mu must be locked.
func (s *Scheduler) takeTrigger(job *scheduledJob, hasSlot bool) (trigger maintenanceTrigger, ok bool) {
	trigger = s.getTrigger(job)
	trigger.hasSlot = hasSlot
	job.isRequested = false
	job.isFullPass = false
	job.followsPurge = false
	isPastDeadline := trigger.isFinal && trigger.commitCount == 0 && s.Policy.Retention == 0 &&
		time.Since(s.finishedAt) > finalPassTimeout
	return trigger, !isPastDeadline && s.ctx.Err() == nil
}

// finishRun reports whether job has another request. If not, its worker must exit.
func (s *Scheduler) finishRun(table *scheduledTable, job *scheduledJob) (hasRequest bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job.isRunning = job.isRequested
	isIdle := !table.historyJob.isRunning && !table.currentJob.isRunning && !table.historyJob.isCatchingUp
	if isIdle && !job.hasLocalWriter {
		delete(s.tables, table.historyWorker.head.Name)
	}
	return job.isRunning
}
