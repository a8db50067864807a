package warehouse

import (
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
)

const (
	// WatermarkKey is in the summary of each snapshot that kyma-connect commits to a current-state table.
	WatermarkKey = "kyma.watermark"
	// CommitIDKey is in the same summaries. A fence copies both keys, because it changes no row.
	CommitIDKey = "kyma.commit-id"

	// A current-state table retains its snapshots for currentSnapshotAge, for engines that poll it or compact it. Each
	// commit writes all of them, and each retains several files, so their number is limited too. The limit is one
	// snapshot for each bytesPerCurrentSnapshot, because those engines finish sooner on a smaller table.
	currentSnapshotAge      = 10 * time.Minute
	bytesPerCurrentSnapshot = 1 << 20
	minCurrentSnapshotCount = 32
	maxCurrentSnapshotCount = 200
)

// FindCommitID returns the CommitIDKey of the commit whose rows the table has. It follows the snapshots of other
// engines as long as they change no row. It returns "" if one does, or if one of them cannot be found.
func (t *Table) FindCommitID() (commitID string, hasForeignSnapshot bool) {
	snapshot := t.icebergTable.CurrentSnapshot()
	for snapshot != nil && snapshot.Summary != nil {
		commitID = snapshot.Summary.Properties[CommitIDKey]
		if commitID != "" || snapshot.Summary.Operation != table.OpReplace || snapshot.ParentSnapshotID == nil {
			break
		}
		hasForeignSnapshot = true
		snapshot = t.findLoggedSnapshot(*snapshot.ParentSnapshotID)
	}
	return commitID, hasForeignSnapshot
}

// findLoggedSnapshot returns a snapshot of this state or, if it has expired, of a metadata file in the metadata log.
// Other engines typically expire snapshots right after they compact. It returns nil if no readable file has id.
func (t *Table) findLoggedSnapshot(id int64) *table.Snapshot {
	if snapshot := t.icebergTable.SnapshotByID(id); snapshot != nil {
		return snapshot
	}
	for _, entry := range slices.Backward(slices.Collect(t.icebergTable.Metadata().PreviousFiles())) {
		content, err := t.ReadFile(entry.MetadataFile)
		if err != nil {
			return nil
		}
		previousMetadata, err := table.ParseMetadataBytes(content)
		if err != nil {
			return nil
		}
		if snapshot := previousMetadata.SnapshotByID(id); snapshot != nil {
			return snapshot
		}
	}
	return nil
}

// FindSnapshotID returns the ID of the snapshot that has the sequence number sequence, or 0 if none is retained.
func (t *Table) FindSnapshotID(sequence int64) int64 {
	for _, snapshot := range t.icebergTable.Metadata().Snapshots() {
		if snapshot.SequenceNumber == sequence {
			return snapshot.SnapshotID
		}
	}
	return 0
}

// GetUUID returns the Iceberg UUID of the table.
func (t *Table) GetUUID() string { return t.icebergTable.Metadata().TableUUID().String() }

// GetLocation returns the location of the table's directory.
func (t *Table) GetLocation() string { return t.icebergTable.Location() }

// GetMetadataFile returns the location of this state's metadata file.
func (t *Table) GetMetadataFile() string { return t.icebergTable.MetadataLocation() }

// hasUnverifiedSnapshot reports whether FindCommitID needs more than the current snapshot, or finds no commit.
func (t *Table) hasUnverifiedSnapshot() bool {
	commitID, hasForeignSnapshot := t.FindCommitID()
	return commitID == "" || hasForeignSnapshot
}

// getSnapshotLimit returns the default maximum number of snapshots of a current-state table.
func (t *Table) getSnapshotLimit() int {
	snapshot := t.icebergTable.CurrentSnapshot()
	if snapshot == nil || snapshot.Summary == nil {
		return maxCurrentSnapshotCount
	}
	byteCount := snapshot.Summary.Properties.GetInt64(totalSizeKey, math.MaxInt64)
	return int(min(max(byteCount/bytesPerCurrentSnapshot, minCurrentSnapshotCount), maxCurrentSnapshotCount))
}

// selectExpiredSnapshots returns the snapshots of a current-state table that its next commit removes. Iceberg's
// retention properties take precedence if set.
func (t *Table) selectExpiredSnapshots(expiresAll bool) (expiredSnapshots []table.Snapshot) {
	if !t.IsGCEnabled() {
		return nil
	}
	properties := t.icebergTable.Properties()
	minCount := properties.GetInt(table.MinSnapshotsToKeepKey, 1)
	maxAgeMillis := properties.GetInt64(table.MaxSnapshotAgeMsKey, currentSnapshotAge.Milliseconds())
	maxCount := t.getSnapshotLimit()
	if properties[table.MaxSnapshotAgeMsKey] != "" {
		maxCount = math.MaxInt
	}
	refsBySnapshot := t.GetRefsBySnapshot()
	nowMillis := time.Now().UnixMilli()
	laterCount := 0
	for _, snapshot := range slices.Backward(t.icebergTable.Metadata().Snapshots()) {
		laterCount++
		isExpired := laterCount >= minCount && (laterCount >= maxCount || nowMillis-snapshot.TimestampMs > maxAgeMillis)
		if (isExpired || expiresAll) && refsBySnapshot[snapshot.SnapshotID] == "" {
			expiredSnapshots = append(expiredSnapshots, snapshot)
		}
	}
	return expiredSnapshots
}
