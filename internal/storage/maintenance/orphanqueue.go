package maintenance

import (
	"context"
	"slices"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// A commit per second to both tables replaces about 7 files per second, so the default grace period would retain 25,000
// files beside a table of a few MB. Without an explicit grace period, a table whose replaced files outweigh its live
// data therefore retains them only for as long as a slow query needs to read that data.
const (
	// minScanRate is the read rate of that query, in bytes per second. A table of 900 MiB gets DefaultGracePeriod.
	minScanRate = 256 << 10
	// minScaledGracePeriod applies to a table of up to 30 MiB.
	minScaledGracePeriod = 2 * time.Minute
	// A manifest is retained for the grace period divided by manifestGraceDivisor, because only planning reads it.
	manifestGraceDivisor = 4
	// Replaced files outweigh the live data only above minExcessBytes. Each file counts as at least minOrphanBytes.
	minExcessBytes = 32 << 20
	minOrphanBytes = 1 << 20
)

// scaleGracePeriod returns the grace period of a history of liveBytes whose replaced files outweigh its live data.
func (p Policy) scaleGracePeriod(liveBytes int64) time.Duration {
	if p.GracePeriod > 0 {
		return p.GracePeriod
	}
	return min(max(time.Duration(liveBytes/minScanRate)*time.Second, minScaledGracePeriod), p.getGracePeriod())
}

func sumExtentSizes(extents []warehouse.Extent) (byteCount int64) {
	for _, extentInfo := range extents {
		byteCount += extentInfo.Size
	}
	return byteCount
}

// pendingOrphans are the files that an orphan removal has retained for their grace period. A fence has followed each of
// them, so no commit can reference one again.
type pendingOrphans struct {
	files     []warehouse.File
	firstSeen orphanList
	// table is the state in which files are unreferenced.
	table *warehouse.Table
}

// outweighs reports whether the replaced data files and delete files outweigh liveBytes.
func (p *pendingOrphans) outweighs(liveBytes int64) bool {
	var totalBytes int64
	for _, file := range p.files {
		if file.IsContentFile() {
			totalBytes += max(file.Size, minOrphanBytes)
		}
	}
	return totalBytes > max(liveBytes, minExcessBytes)
}

// orphanQueue has the orphans whose grace period ends before the next orphan removal, so that they can be deleted on
// time without listing the directory or reading a manifest. The zero value is empty.
type orphanQueue struct {
	// entries is sorted by expiresAt.
	entries []queuedOrphan
	// The entries are valid for this policy, and for the states of this table from sequence on.
	policy    Policy
	tableUUID string
	sequence  int64
}

type queuedOrphan struct {
	warehouse.File
	expiresAt time.Time
}

// newOrphanQueue returns the queue for pending, which may be nil. liveBytes is the size of the history.
func newOrphanQueue(pending *pendingOrphans, policy Policy, liveBytes int64) orphanQueue {
	if pending == nil {
		return orphanQueue{}
	}
	dataGracePeriod := policy.getGracePeriod()
	manifestGracePeriod := min(dataGracePeriod, metadataGracePeriod)
	if policy.GracePeriod == 0 && pending.outweighs(liveBytes) {
		dataGracePeriod = policy.scaleGracePeriod(liveBytes)
		manifestGracePeriod = min(manifestGracePeriod, max(dataGracePeriod, minScaledGracePeriod)/manifestGraceDivisor)
	}
	queue := orphanQueue{policy: policy, tableUUID: pending.table.GetUUID(), sequence: pending.table.Sequence()}
	for _, file := range pending.files {
		gracePeriod := manifestGracePeriod
		if file.IsContentFile() {
			gracePeriod = dataGracePeriod
		}
		expiresAt := time.Unix(pending.firstSeen[file.Name()], 0).Add(gracePeriod)
		if time.Until(expiresAt) <= metadataGracePeriod {
			queue.entries = append(queue.entries, queuedOrphan{file, expiresAt})
		}
	}
	slices.SortFunc(queue.entries, func(a, b queuedOrphan) int { return a.expiresAt.Compare(b.expiresAt) })
	return queue
}

// hasExpiredFile reports whether removeExpiredFiles has a file to delete.
func (q *orphanQueue) hasExpiredFile(policy Policy) bool {
	return len(q.entries) > 0 && q.policy == policy && !time.Now().Before(q.entries[0].expiresAt)
}

// removeExpiredFiles deletes the files whose grace period has ended. loadTable returns the table's latest state. The
// next orphan removal finds the files that remain after an error.
func (q *orphanQueue) removeExpiredFiles(
	ctx context.Context, policy Policy, name warehouse.TableName,
	loadTable func(context.Context, warehouse.TableName) (*warehouse.Table, error),
) error {
	var expiredFiles []warehouse.File
	for ; q.hasExpiredFile(policy); q.entries = q.entries[1:] {
		expiredFiles = append(expiredFiles, q.entries[0].File)
	}
	if len(expiredFiles) == 0 {
		return nil
	}
	table, err := loadTable(ctx, name)
	// A table that was restored from a backup can reference the files again.
	if err != nil || table.GetUUID() != q.tableUUID || table.Sequence() < q.sequence || !table.IsGCEnabled() {
		*q = orphanQueue{}
		return err
	}
	return removeFiles(ctx, &warehouse.Version{Table: table}, expiredFiles)
}
