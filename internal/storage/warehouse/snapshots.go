package warehouse

import (
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// Every commit parses and rewrites the list of Iceberg snapshots, so old snapshots are expired. This loses no change
// history, which is stored in the rows. It does not affect running queries, because files are deleted only after they
// have been unreferenced for the grace period.
const (
	retainedSnapshotCount = 12
	// expiryIntervalCommits is the number of commits between two expirations.
	expiryIntervalCommits = 4
)

// These are keys in the summary of a snapshot.
const (
	phaseKey  = "kyma.phase"
	maxLSNKey = "kyma.max-lsn"
)

// Property returns a table property, or "".
func (t *Table) Property(key string) string { return t.icebergTable.Properties()[key] }

// Sequence returns the last Iceberg sequence number, which each new snapshot increments.
func (t *Table) Sequence() int64 { return t.icebergTable.Metadata().LastSequenceNumber() }

// GetUpdateTime returns the time of the table's last commit.
func (t *Table) GetUpdateTime() time.Time {
	return time.UnixMilli(t.icebergTable.Metadata().LastUpdatedMillis()).UTC()
}

// FindAppendTimeAfter returns the time of the first retained snapshot after sequence that appended rows, or else the
// result of GetUpdateTime. isExact is false if a snapshot after sequence has expired.
func (t *Table) FindAppendTimeAfter(sequence int64) (appendTime time.Time, isExact bool) {
	appendTime = t.GetUpdateTime()
	var retainedCount int64
	for _, snapshot := range t.icebergTable.Metadata().Snapshots() {
		if snapshot.SequenceNumber <= sequence {
			continue
		}
		retainedCount++
		hasNewRows := snapshot.Summary != nil && snapshot.Summary.Operation == table.OpAppend &&
			snapshot.Summary.Properties.GetInt64("added-records", 0) > 0
		if snapshotTime := time.UnixMilli(snapshot.TimestampMs).UTC(); hasNewRows && snapshotTime.Before(appendTime) {
			appendTime = snapshotTime
		}
	}
	return appendTime, retainedCount >= t.Sequence()-sequence
}

// IsGCEnabled returns the property gc.enabled. If it is false, no snapshot or file may be removed.
func (t *Table) IsGCEnabled() bool {
	return t.icebergTable.Properties().GetBool(table.GCEnabledKey, table.GCEnabledDefault)
}

// isExpiryDue reports whether the next commit of a history expires snapshots.
func (t *Table) isExpiryDue() bool {
	return t.Sequence() >= retainedSnapshotCount && t.Sequence()%expiryIntervalCommits == 0 && t.IsGCEnabled()
}

// expireSnapshots stages the expiration of old snapshots. Iceberg's retention properties take precedence if set.
func (t *Table) expireSnapshots(txn *table.Transaction) error {
	if !t.isExpiryDue() {
		return nil
	}
	options := []table.ExpireSnapshotsOpt{table.WithPostCommit(false)}
	if t.Property(table.MinSnapshotsToKeepKey) == "" {
		options = append(options, table.WithRetainLast(retainedSnapshotCount))
	}
	if t.Property(table.MaxSnapshotAgeMsKey) == "" {
		options = append(options, table.WithOlderThan(0))
	}
	isForeign := func(snapshot table.Snapshot) bool { return !isOwnSnapshot(&snapshot) }
	hasForeignSnapshot := slices.ContainsFunc(t.icebergTable.Metadata().Snapshots(), isForeign)
	if err := txn.ExpireSnapshots(options...); err != nil || !hasForeignSnapshot {
		return err
	}
	return t.recordStagedExpiry(txn)
}

// copySummaryProperties returns the entries of the current snapshot's summary whose key starts with one of prefixes.
func (t *Table) copySummaryProperties(prefixes ...string) iceberg.Properties {
	entries := iceberg.Properties{}
	if snapshot := t.icebergTable.CurrentSnapshot(); snapshot != nil && snapshot.Summary != nil {
		for key, value := range snapshot.Summary.Properties {
			for _, prefix := range prefixes {
				if strings.HasPrefix(key, prefix) {
					entries[key] = value
				}
			}
		}
	}
	return entries
}

// BuildSummary returns the summary properties of the snapshot that adds the new extents.
func (c *Commit) BuildSummary() map[string]string {
	maxLSN := ""
	phase := "streaming"
	for _, dataFile := range c.dataFiles {
		addedExtent := newExtent(dataFile)
		maxLSN = max(maxLSN, addedExtent.MaxLSN)
		if change.IsSnapshotLSN([]byte(addedExtent.MaxLSN)) &&
			!change.IsSnapshotTruncateLSN([]byte(addedExtent.MinLSN)) {
			phase = "snapshotting"
		}
	}
	return map[string]string{phaseKey: phase, maxLSNKey: maxLSN}
}

// HasExpirableSnapshots reports whether a fence that expires snapshots would reduce their number, and whether the
// table's properties allow it. For a current-state table, it considers the fence that expires only old snapshots.
func (t *Table) HasExpirableSnapshots() bool {
	// The fence that expired the other snapshots and the fence of orphan file removal always remain.
	const minSnapshotCount = 2
	snapshotCount := len(t.icebergTable.Metadata().Snapshots())
	if snapshotCount <= minSnapshotCount+len(t.GetRefsBySnapshot()) || !t.IsGCEnabled() {
		return false
	}
	if t.isCurrentState { // The fence itself adds one snapshot.
		return !t.hasUnverifiedSnapshot() && len(t.selectExpiredSnapshots(false)) > 1
	}
	return t.Property(table.MinSnapshotsToKeepKey) == "" && t.Property(table.MaxSnapshotAgeMsKey) == ""
}

// HasOverwriteSnapshot reports whether a snapshot that removed rows is retained without a tag or a branch. The files
// with those rows then still exist.
func (t *Table) HasOverwriteSnapshot() bool {
	refsBySnapshot := t.GetRefsBySnapshot()
	return slices.ContainsFunc(t.icebergTable.Metadata().Snapshots(), func(snapshot table.Snapshot) bool {
		return snapshot.Summary != nil && snapshot.Summary.Operation == table.OpOverwrite &&
			refsBySnapshot[snapshot.SnapshotID] == ""
	})
}

// isSnapshotExpired reports whether the snapshot with the given sequence number was committed and has expired.
func (t *Table) isSnapshotExpired(sequence int64) bool {
	hasSequence := func(snapshot table.Snapshot) bool { return snapshot.SequenceNumber == sequence }
	return sequence <= t.Sequence() && !slices.ContainsFunc(t.icebergTable.Metadata().Snapshots(), hasSequence)
}
