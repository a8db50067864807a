// Package status defines the status report that a pipeline saves and serves, and the status command prints.
package status

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	formatVersion = 1
	// HeartbeatInterval is the maximum time between two saves of a running pipeline's report.
	HeartbeatInterval = 10 * time.Second
	// maxReportAge is HeartbeatInterval, plus the time to build and save a report.
	maxReportAge = HeartbeatInterval + 5*time.Second
)

// Phase is the replication phase of a collection.
type Phase string

// The replication phases.
const (
	Pending      Phase = "pending"
	Snapshotting Phase = "snapshotting"
	Streaming    Phase = "streaming"
	Errored      Phase = "errored"
)

// Report is one pipeline's state at one moment. It is stored, and served, as JSON.
type Report struct {
	Version int    `json:"format_version"`
	ID      string `json:"id"`
	Running bool   `json:"running"`
	Host    string `json:"host,omitempty"`
	PID     int    `json:"pid,omitempty"`
	// ProcessStart distinguishes the process from a later one with the same PID.
	ProcessStart string `json:"process_start,omitempty"`
	// PIDNamespace is the Linux namespace in which PID is valid.
	PIDNamespace string `json:"pid_namespace,omitempty"`
	// UpdatedAt is zero for a pipeline that has never run.
	UpdatedAt   time.Time    `json:"updated_at,omitzero"`
	LastError   *string      `json:"last_error"`
	Source      *Source      `json:"source"`
	Collections []Collection `json:"collections"`
	// CurrentTables is sorted by name.
	CurrentTables []CurrentTable `json:"current_tables"`
	// DamagedTables is sorted by name. It is read from the warehouse, and is not saved.
	DamagedTables []DamagedTable `json:"damaged_tables,omitzero"`
}

// Source is the state of a MongoDB deployment.
type Source struct {
	Address   string  `json:"address"`
	Reachable bool    `json:"reachable"`
	Version   string  `json:"version"`
	Topology  string  `json:"topology"`
	Pool      Pool    `json:"pool"`
	LastError *string `json:"last_error"`
}

// Pool counts a pipeline's connections. Size is the limit for each server.
type Pool struct {
	Size  int `json:"size"`
	Open  int `json:"open"`
	InUse int `json:"in_use"`
}

// Collection is the state of one collection. It counts only acknowledged changes.
type Collection struct {
	Namespace string `json:"namespace"`
	Phase     Phase  `json:"phase"`
	// Snapshot is nil unless a snapshot is in progress.
	Snapshot       *Progress    `json:"snapshot"`
	RowsSynced     int64        `json:"rows_synced"`
	RowsFailed     int64        `json:"rows_failed"`
	EventsPerSec   float64      `json:"events_per_sec"`
	LagSeconds     *float64     `json:"lag_seconds"`
	LastEventAt    *time.Time   `json:"last_event_at"`
	SchemaDrift    []Drift      `json:"schema_drift"`
	MixedFields    []MixedField `json:"mixed_fields"`
	LastError      *string      `json:"last_error"`
	DisabledReason *string      `json:"disabled_reason"`
	// Resync is the sequence number of the latest resync request that the pipeline has started.
	Resync int64 `json:"resync,omitempty"`
}

// Progress is the progress of a snapshot. Total is an estimate.
type Progress struct {
	Copied  int64   `json:"copied"`
	Total   int64   `json:"total"`
	Percent float64 `json:"percent"`
}

// NewProgress returns the Progress of an unfinished snapshot. Its Percent is at most 99.9.
func NewProgress(copiedCount, total int64) *Progress {
	total = max(total, copiedCount, 1)
	return &Progress{copiedCount, total, float64(min(999, copiedCount*1000/total)) / 10}
}

// Drift describes a field that was demoted because of a type mismatch.
type Drift struct {
	Field string `json:"field"`
	// ColumnType is the type of the field's column, and ActualType is the type of the mismatched value.
	ColumnType string `json:"type"`
	ActualType string `json:"saw"`
}

// FormatError returns the message of err, or nil if err is nil.
func FormatError(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}

// BuildCacheKey returns the cache key of the report of the pipeline whose checkpoint_key is checkpointKey.
func BuildCacheKey(checkpointKey string) string { return "status." + url.QueryEscape(checkpointKey) }

// New returns the report of a pipeline that has never run.
func New() Report {
	return Report{Version: formatVersion, Collections: []Collection{}, CurrentTables: []CurrentTable{}}
}

// NewRunning returns an empty report for a pipeline that is running in this process.
func NewRunning() Report {
	report := New()
	report.Running = true
	report.PID = os.Getpid()
	report.UpdatedAt = time.Now().UTC()
	report.Host, _ = os.Hostname()
	report.ProcessStart = getOwnStartTime()
	report.PIDNamespace = getPIDNamespace()
	return report
}

// Parse decodes a stored report, and adjusts its running state, rates and lags for the time since it was saved.
func Parse(data []byte) (report Report, err error) {
	if err := json.Unmarshal(data, &report); err != nil || report.Version != formatVersion {
		return report, fmt.Errorf(
			"the saved status is corrupt, or its format_version is not %d: run the pipeline to replace it",
			formatVersion)
	}
	for i := range report.Collections { // A saved report may lack this list, which is read from the table.
		report.Collections[i].MixedFields = []MixedField{}
	}
	report.CurrentTables = append([]CurrentTable{}, report.CurrentTables...) // A saved report may lack this list too.
	for i := range report.CurrentTables {
		report.CurrentTables[i].UpdateLag()
	}
	age := time.Since(report.UpdatedAt)
	report.Running = report.Running && report.isProcessRunning(age)
	if report.Running && age < maxReportAge {
		return report, nil
	}
	if report.Running {
		cause := fmt.Sprintf("the pipeline has not saved its status for %s: it is suspended, or cannot write to "+
			"checkpoint_cache, as when the disk is full. Its log has the error", age.Round(time.Second))
		if report.LastError != nil {
			cause += ". Before that: " + *report.LastError
		}
		report.MarkFailed(cause)
	} else if report.Source != nil {
		report.Source.Pool.Open = 0
		report.Source.Pool.InUse = 0
	}
	for i := range report.Collections {
		collection := &report.Collections[i]
		collection.EventsPerSec = 0
		if collection.LagSeconds != nil {
			*collection.LagSeconds = RoundLag(age + time.Duration(*collection.LagSeconds*float64(time.Second)))
		}
	}
	return report, nil
}

// RoundLag converts lag to non-negative seconds, rounded down to one decimal place.
func RoundLag(lag time.Duration) float64 { return float64(max(0, lag.Milliseconds()/100)) / 10 }

// GetOrAddCollection returns the entry of namespace, and inserts it in sorted order if it is missing.
// The pointer is valid until the next call.
func (r *Report) GetOrAddCollection(namespace string) *Collection {
	i, found := slices.BinarySearchFunc(r.Collections, namespace, func(collection Collection, name string) int {
		return strings.Compare(collection.Namespace, name)
	})
	if !found {
		collection := Collection{
			Namespace: namespace, Phase: Pending, SchemaDrift: []Drift{}, MixedFields: []MixedField{},
		}
		r.Collections = slices.Insert(r.Collections, i, collection)
	}
	return &r.Collections[i]
}

// MarkStopped records that the pipeline has stopped. err is the cause, or nil for a clean shutdown.
func (r *Report) MarkStopped(err error) {
	r.Running = false
	if err != nil {
		r.MarkFailed(err.Error())
	}
}

// MarkFailed records an error that blocks every enabled collection.
func (r *Report) MarkFailed(cause string) {
	r.LastError = &cause
	for i := range r.Collections {
		if collection := &r.Collections[i]; collection.DisabledReason == nil {
			collection.Phase = Errored
			collection.LastError = r.LastError
		}
	}
}
