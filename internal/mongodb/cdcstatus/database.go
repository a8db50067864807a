package cdcstatus

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

// shardStallTimeout is several times the interval of the no-op writes that advance an idle cluster's change stream.
const shardStallTimeout = time.Minute

var errShardStalled = errors.New("the change stream's position has not advanced for over a minute: " +
	"check that each shard and the config server have a primary, and that their majority commit points advance")

// Database is the status of one database. It is safe for concurrent use.
type Database struct {
	name   string
	filter selection.Filter
	// grantedNames is nil unless the user may read only these collections.
	grantedNames   []string
	tracker        *checkpoint.Tracker
	isSnapshotOnly bool

	mu sync.Mutex
	// lastError is the error that is being retried.
	lastError error
	// unstreamableTypes holds, by name, the type of each selected view and time series that is not read.
	unstreamableTypes map[string]string
	// clockSkew is the server's clock minus the local clock.
	clockSkew time.Duration
	// ackedUntil is a time on the local clock before which every write is acknowledged.
	ackedUntil time.Time
	// polledToken is the position after the latest poll, and advancedAt the time of the first poll that ended there.
	polledToken string
	advancedAt  time.Time
}

// SetError sets the error that is being retried for the database. nil clears it.
func (d *Database) SetError(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastError = err
}

// SetUnstreamableTypes sets the type of each selected view and time series that is not read, by name.
func (d *Database) SetUnstreamableTypes(types map[string]string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unstreamableTypes = types
}

// SetServerTime records the clock skew, given the current time on the server's clock.
func (d *Database) SetServerTime(serverTime time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clockSkew = time.Until(serverTime)
}

// RecordPoll records a successful poll of the stream of databases, which ended at token. It returns the function that
// updates their lag, which the caller must call when every change up to token is acknowledged.
//
// isIdle is true if the poll returned no event and did not advance. The lag is then zero, unless the primary has later
// writes. Otherwise the lag is the age of token.
func (r *Reporter) RecordPoll(databases []*Database, token string, isIdle, isSharded bool) (onAck func()) {
	position, _ := change.ParseLSNPosition(token)
	polledAt := time.Now()
	clusterTime := bson.Timestamp{T: position.Seconds, I: position.Ordinal}
	isCaughtUp := isIdle && r.replication.isCurrent(clusterTime, polledAt)
	for _, database := range databases {
		database.setPolledToken(token, polledAt, isSharded)
	}
	return func() {
		for _, database := range databases {
			database.mu.Lock()
			if isCaughtUp {
				database.ackedUntil = polledAt
			} else if localTime := position.Time().Add(-database.clockSkew); localTime.After(database.ackedUntil) {
				database.ackedUntil = localTime
			}
			database.mu.Unlock()
		}
	}
}

func (d *Database) setPolledToken(token string, polledAt time.Time, isSharded bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastError = nil
	if d.polledToken != token {
		d.polledToken = token
		d.advancedAt = polledAt
	} else if isSharded && polledAt.Sub(d.advancedAt) > shardStallTimeout {
		d.lastError = errShardStalled
	}
}

// FormatUnstreamableReason returns the disabled_reason of a view or a time series.
func FormatUnstreamableReason(collectionType string) string {
	return fmt.Sprintf("a %s is not streamable; snapshot: only reads it", collectionType)
}

func (d *Database) addToReport(report *status.Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lastError != nil {
		report.LastError = status.FormatError(d.lastError)
		report.Source.Reachable = report.Source.Reachable && !isUnreachable(d.lastError)
	}
	for name, collectionType := range d.unstreamableTypes {
		d.getEntry(report, name).DisabledReason = new(FormatUnstreamableReason(collectionType))
	}
	d.tracker.ReadAcked(func(acked *checkpoint.Checkpoint) {
		// The report is sorted, so adding its entries in the order of a map would take quadratic time.
		names := slices.AppendSeq(slices.Collect(maps.Keys(acked.Collections)), maps.Keys(acked.RowTotals))
		slices.Sort(names)
		names = slices.Compact(names)
		report.Collections = slices.Grow(report.Collections, len(names))
		for _, name := range names {
			d.getEntry(report, name)
		}
		d.addRowTotals(report, acked)
		d.addPhases(report, acked)
	})
}

// getEntry returns the entry of collection in report, and adds one if there is none.
func (d *Database) getEntry(report *status.Report, collection string) *status.Collection {
	return report.GetOrAddCollection(change.Namespace{Database: d.name, Collection: collection}.String())
}

// addRowTotals reports every collection that has been read, including those that are no longer read.
func (d *Database) addRowTotals(report *status.Report, acked *checkpoint.Checkpoint) {
	for name, total := range acked.RowTotals {
		entry := d.getEntry(report, name)
		entry.RowsFailed = min(acked.FailedRowCounts[name], total.RowCount)
		entry.RowsSynced = total.RowCount - entry.RowsFailed
		entry.Resync = acked.LastResyncNumber
		if total.LastEventMillis != 0 {
			entry.LastEventAt = new(time.UnixMilli(total.LastEventMillis).UTC())
		}
		collection := acked.Collections[name]
		switch {
		case !d.filter.Matches(name):
			entry.MarkUnselected()
		case entry.DisabledReason != nil, collection != nil && collection.Snapshot != nil:
		case d.grantedNames != nil && !slices.Contains(d.grantedNames, name):
			entry.DisabledReason = new("the user may not read the collection")
		case d.isSnapshotOnly:
			entry.DisabledReason = new("the snapshot is complete, and snapshot: only does not stream")
		case collection == nil:
			entry.DisabledReason = new("the collection was dropped or renamed")
		}
	}
}

// addPhases reports the phase, the lag and the snapshot progress of every collection that is being read.
func (d *Database) addPhases(report *status.Report, acked *checkpoint.Checkpoint) {
	ackedUntil := d.ackedUntil
	if position, ok := change.ParseLSNPosition(acked.Token); ackedUntil.IsZero() && ok {
		ackedUntil = position.Time().Add(-d.clockSkew)
	}
	for name, collection := range acked.Collections {
		entry := d.getEntry(report, name)
		if entry.Phase == status.Unselected {
			continue
		}
		entry.Resync = acked.LastResyncNumber
		if !d.isSnapshotOnly {
			entry.LagSeconds = new(status.RoundLag(time.Since(ackedUntil)))
		}
		plan := collection.Snapshot
		if plan != nil {
			entry.Snapshot = status.NewProgress(plan.CountRows(), plan.EstimatedCount)
		}
		switch {
		case d.lastError != nil:
			entry.Phase = status.Errored
			entry.LastError = status.FormatError(d.lastError)
		case plan == nil && !d.isSnapshotOnly:
			entry.Phase = status.Streaming
		case plan != nil && (plan.CountRows() > 0 || len(acked.Collections) == 1):
			entry.Phase = status.Snapshotting
		}
	}
}
