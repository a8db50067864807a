// Package maintenance compacts tables, purges superseded rows and removes orphan files.
//
// mergeplan.go selects extents and merge.go merges them. purgeplan.go finds superseded rows, purge.go removes them, and
// purgestate.go prevents a replay from restoring them. orphans.go and orphanqueue.go delete unreferenced files. For a
// current-state table, rewriteplan.go selects files, current.go rewrites them, and currentpurge.go erases purged rows.
// erase.go applies a purge to single documents, and erasefields.go removes fields. repair.go removes damaged files.
// scheduler.go, worker.go and currentworker.go run these tasks concurrently with ingestion, and compact.go and
// currentcompact.go run them on demand.
//
// Each step either is one commit or deletes only files that no commit can reference, so killing the process at any
// point loses no data.
package maintenance

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// These table properties store the Policy, so that any process that maintains a table applies the policy of the
// pipeline that writes it.
const (
	retentionProperty   = "kyma.history-retention"
	gracePeriodProperty = "kyma.reader-grace"
)

// DefaultGracePeriod is how long a replaced extent is retained for the queries that are reading it.
const DefaultGracePeriod = time.Hour

// MinDuration is the minimum retention or grace period. It means no delay, whereas 0 means that the value is not set.
const MinDuration = time.Millisecond

// Policy specifies how long a table retains superseded rows and unreferenced files.
type Policy struct {
	// Retention is how long a row is retained after it is superseded. 0 retains it indefinitely.
	Retention time.Duration
	// GracePeriod is how long an unreferenced extent is retained. 0 selects the default.
	GracePeriod time.Duration
}

// WriteProperties stores p in the table properties of commit.
func (p Policy) WriteProperties(commit *warehouse.Commit) {
	durations := map[string]time.Duration{retentionProperty: p.Retention, gracePeriodProperty: p.GracePeriod}
	for key, duration := range durations {
		commit.Properties[key] = ""
		if duration > 0 {
			commit.Properties[key] = duration.String()
		}
	}
}

// GetDisabledRetention returns the retention of table if storing p would disable it, and 0 otherwise.
func (p Policy) GetDisabledRetention(table *warehouse.Table) time.Duration {
	if p.Retention > 0 {
		return 0
	}
	return readPolicy(table).Retention
}

func readPolicy(table *warehouse.Table) (policy Policy) {
	policy.Retention, _ = time.ParseDuration(table.Property(retentionProperty))
	policy.GracePeriod, _ = time.ParseDuration(table.Property(gracePeriodProperty))
	return policy
}

// getGracePeriod returns the maximum grace period. The default is at most Retention, because replaced files contain
// purged values.
func (p Policy) getGracePeriod() time.Duration {
	switch {
	case p.GracePeriod > 0:
		return p.GracePeriod
	case p.Retention > 0:
		return min(p.Retention, DefaultGracePeriod)
	}
	return DefaultGracePeriod
}

// getPurgeInterval returns the time between purges. Each purge reads every key of the table.
func (p Policy) getPurgeInterval() time.Duration {
	return min(max(p.Retention/8, time.Second/2), 24*time.Hour)
}

// ParseDuration parses a Go duration, or a number of days such as 30d. An empty value returns 0, which means "not set".
// Any other value returns at least MinDuration.
func ParseDuration(value string) (time.Duration, error) {
	if value == "" {
		return 0, nil
	}
	duration, err := time.ParseDuration(value)
	if days, ok := strings.CutSuffix(value, "d"); ok {
		var dayCount uint64
		dayCount, err = strconv.ParseUint(days, 10, 16)
		duration = time.Duration(dayCount) * 24 * time.Hour
	}
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 30d, 12h or 10m", value)
	}
	return max(duration, MinDuration), nil
}
