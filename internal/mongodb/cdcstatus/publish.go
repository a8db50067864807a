package cdcstatus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
)

// Publish builds the periodic report. It saves the report if it has changed, or if a heartbeat is due.
func (r *Reporter) Publish(ctx context.Context) error {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	r.forgetDroppedCollections(ctx)
	report, isRunning := r.sampleReport(ctx)
	if !isRunning {
		return nil
	}
	digest := computeDigest(report)
	if digest == r.savedDigest && time.Since(r.savedAt) < status.HeartbeatInterval {
		return nil
	}
	err := r.saveReport(ctx, report)
	if err == nil {
		r.savedDigest = digest
		r.savedAt = time.Now()
	} else {
		err = fmt.Errorf("cannot save the status to checkpoint_cache: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.saveError == nil && ctx.Err() == nil {
		r.config.Log.Warnf("%v. Retrying.", err)
	}
	r.saveError = err
	return err
}

// PublishOnce calls Publish the first time that it is called. A failure is logged, and the next Publish retries it.
func (r *Reporter) PublishOnce(ctx context.Context) {
	r.firstPublish.Do(func() { _ = r.Publish(ctx) })
}

// computeDigest encodes the fields of report that do not change with time alone.
func computeDigest(report status.Report) string {
	digest := fmt.Append(nil, report.LastError != nil)
	for _, collection := range report.Collections {
		digest = fmt.Append(digest, collection.Phase, collection.RowsSynced, collection.RowsFailed,
			collection.EventsPerSec > 0, collection.Resync, collection.Snapshot != nil,
			collection.DisabledReason != nil)
	}
	for _, table := range report.CurrentTables {
		digest = fmt.Append(digest, table.State)
	}
	return string(digest)
}

// sampleReport builds the periodic report and passes it to OnReport, unless the pipeline has ended.
func (r *Reporter) sampleReport(ctx context.Context) (report status.Report, isRunning bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hasEnded {
		return report, false
	}
	report = r.buildReportLocked()
	r.monitorClient(ctx)
	r.recentReports = append(r.recentReports[max(0, len(r.recentReports)+1-rateSampleCount):], report)
	if r.config.OnReport != nil {
		r.config.OnReport(report)
	}
	return report, true
}

// monitorClient passes a new request timeout to OnTimeout, and starts a sample of the replica set's progress.
func (r *Reporter) monitorClient(ctx context.Context) {
	mongoClient := r.client.Load()
	if mongoClient == nil {
		return
	}
	if _, err := mongoClient.GetLastTimeout(); !errors.Is(err, r.loggedTimeout) {
		r.loggedTimeout = err
		r.config.OnTimeout(err)
	}
	if r.HasReachedSource() && !r.config.IsSnapshotOnly {
		go r.replication.takeSample(ctx, mongoClient, r.config.Log)
	}
}

// PublishFinal saves the last report. cause is the error that stopped the pipeline, or nil. Later calls do nothing.
func (r *Reporter) PublishFinal(cause error) {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	r.mu.Lock()
	if r.hasEnded {
		r.mu.Unlock()
		return
	}
	r.hasEnded = true
	r.endCause = cause
	report := r.buildReportLocked()
	r.mu.Unlock()
	if r.config.OnReport != nil {
		r.config.OnReport(report)
	}
	// A fenced process must not overwrite the report of the new owner.
	if !fatal.HasReason(cause, fatal.Fenced) {
		_ = r.saveReport(context.Background(), report) // cause is logged even if this fails
	}
}

// saveReport stores report. If report has no collection, as when the source is unreachable, the collections of the
// previously stored report are kept.
func (r *Reporter) saveReport(ctx context.Context, report status.Report) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	key := status.BuildCacheKey(r.config.CheckpointKey)
	if len(report.Collections) == 0 {
		encoded, _, _ := r.config.Store.Get(ctx, key)
		if previous, err := status.Parse(encoded); err == nil {
			report.Collections = previous.Collections
			if r.HasReachedSource() && report.LastError == nil { // The tables of the last one may have been dropped.
				report.Collections = slices.DeleteFunc(report.Collections, func(collection status.Collection) bool {
					return collection.Phase == status.Unselected
				})
			}
			if report.LastError != nil {
				report.MarkFailed(*report.LastError)
			}
		}
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return r.config.Store.Set(ctx, key, encoded)
}
