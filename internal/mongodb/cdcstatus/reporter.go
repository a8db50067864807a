// Package cdcstatus builds the status report of a mongo_cdc input, and saves it for the status command.
//
// A Reporter combines the state of the connection with one Database per selected database. It reads checkpoints, and
// modifies only the totals of a collection whose tables were dropped.
package cdcstatus

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

const (
	// ReportInterval is the interval at which the caller must call Reporter.Publish.
	ReportInterval = time.Second
	// saveTimeout allows for a slow store, because the final report is saved without a retry.
	saveTimeout = 10 * time.Second
	// rateSampleCount is the number of reports over which events_per_sec is averaged.
	rateSampleCount = 5
)

// Logger receives the problems that the Reporter detects.
type Logger interface {
	Warnf(format string, args ...any)
	Errorf(format string, args ...any)
}

// Config configures a Reporter.
type Config struct {
	Address        *client.Address
	Store          checkpoint.Store
	CheckpointKey  string
	IsSnapshotOnly bool
	Log            Logger
	// OnTimeout receives each request timeout once. The driver retries some of them without returning an error.
	OnTimeout func(error)
	// AmendReport, which may be nil, adds the state of the pipeline's other components to a report.
	AmendReport func(*status.Report)
	// OnReport, which may be nil, receives each periodic report and the final one.
	OnReport func(status.Report)
}

// Reporter builds and saves the reports of one input. It is safe for concurrent use.
type Reporter struct {
	config           Config
	client           atomic.Pointer[client.Client]
	hasReachedSource atomic.Bool
	replication      replicationMonitor
	firstPublish     sync.Once

	// saveMu is locked while a report is saved, and guards the two fields below. BuildReport never waits for it.
	saveMu  sync.Mutex
	savedAt time.Time
	// savedDigest encodes the fields of the saved report that do not change with time alone.
	savedDigest string

	// sourceMu guards the two fields below. It is separate from mu, which is locked during the callbacks of Config.
	sourceMu  sync.Mutex
	databases []*Database
	// lastError is an error that is being retried and is not specific to one database.
	lastError error

	mu            sync.Mutex
	recentReports []status.Report
	hasEnded      bool
	endCause      error
	// saveError is the error of the latest attempt to save a report.
	saveError error
	// loggedTimeout is the latest request timeout that has been logged and published.
	loggedTimeout error
}

// NewReporter returns a Reporter that has no client and no database.
func NewReporter(config Config) *Reporter { return &Reporter{config: config} }

// SetClient sets the client whose connections and timeouts are reported.
func (r *Reporter) SetClient(mongoClient *client.Client) { r.client.Store(mongoClient) }

// MarkSourceReached records that a server has responded.
func (r *Reporter) MarkSourceReached() { r.hasReachedSource.Store(true) }

// HasReachedSource reports whether MarkSourceReached has been called.
func (r *Reporter) HasReachedSource() bool { return r.hasReachedSource.Load() }

// SetError sets the error that is being retried for the input as a whole. nil clears it.
func (r *Reporter) SetError(err error) {
	r.sourceMu.Lock()
	defer r.sourceMu.Unlock()
	r.lastError = err
}

// AddDatabase adds a database to the reports, and returns its status. grantedNames is nil unless the user may read
// only those collections.
func (r *Reporter) AddDatabase(
	name string, filter selection.Filter, grantedNames []string, tracker *checkpoint.Tracker,
) *Database {
	database := &Database{
		name:           name,
		filter:         filter,
		tracker:        tracker,
		isSnapshotOnly: r.config.IsSnapshotOnly,
		grantedNames:   grantedNames,
	}
	r.sourceMu.Lock()
	defer r.sourceMu.Unlock()
	r.databases = append(r.databases, database)
	return database
}

// BuildReport returns the current status. If there is no other error, it includes a failure to save the status.
func (r *Reporter) BuildReport() status.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.buildReportLocked()
	if report.Running && report.LastError == nil && r.saveError != nil {
		report.MarkFailed(r.saveError.Error())
	}
	return report
}

func (r *Reporter) buildReportLocked() status.Report {
	report := status.NewRunning()
	r.sourceMu.Lock()
	databases := r.databases
	lastError := r.lastError
	r.sourceMu.Unlock()
	report.Source = &status.Source{
		Address:   r.config.Address.String(),
		Reachable: r.HasReachedSource(),
		Pool:      status.Pool{Size: r.config.Address.PoolSize()},
	}
	if mongoClient := r.client.Load(); mongoClient != nil {
		report.Source.Pool.Open, report.Source.Pool.InUse = mongoClient.CountConnections()
	}
	for _, database := range databases {
		database.addToReport(&report)
	}
	for _, err := range []error{r.replication.getError(), r.getTimeoutError(), lastError} {
		if err != nil {
			report.MarkFailed(err.Error())
			report.Source.Reachable = report.Source.Reachable && !isUnreachable(err)
		}
	}
	if len(r.recentReports) > 0 {
		setEventRates(&report, r.recentReports[0])
	}
	if r.config.AmendReport != nil {
		r.config.AmendReport(&report)
	}
	if r.hasEnded {
		report.MarkStopped(r.endCause)
	}
	return report
}

// setEventRates sets each collection's events_per_sec to its average since baseline, rounded to one decimal.
func setEventRates(report *status.Report, baseline status.Report) {
	elapsedSeconds := max(report.UpdatedAt.Sub(baseline.UpdatedAt).Seconds(), 0.1)
	for _, previous := range baseline.Collections {
		if previous.Phase == status.Unselected { // It has no events, and report lacks it once its tables are dropped.
			continue
		}
		current := report.GetOrAddCollection(previous.Namespace)
		current.EventsPerSec = math.Round(float64(current.RowsSynced-previous.RowsSynced)/elapsedSeconds*10) / 10
	}
}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[client.UnreachableError](err)
	return ok
}

// getTimeoutError returns the latest request timeout until it has been published and a server has responded.
func (r *Reporter) getTimeoutError() error {
	mongoClient := r.client.Load()
	if mongoClient == nil {
		return nil
	}
	isOngoing, err := mongoClient.GetLastTimeout()
	if !isOngoing && errors.Is(err, r.loggedTimeout) {
		return nil
	}
	return err
}
