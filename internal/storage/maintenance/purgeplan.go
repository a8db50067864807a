package maintenance

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/spill"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxBoundaryDigests limits PurgeWatermark.BoundaryDigests. The tombstones of a larger transaction are retained until
// the checkpoint passes that transaction.
const maxBoundaryDigests = 100

// PurgeCounts counts the rows that a purge removes.
type PurgeCounts struct {
	// SupersededCount counts the rows whose key has a row with a higher LSN, which may be a tombstone.
	SupersededCount int64
	// TruncatedCount counts the rows that precede a truncate record.
	TruncatedCount int64
	TombstoneCount int64
	// RetainedTombstoneCount counts the tombstones above the low watermark, which cannot be purged yet.
	RetainedTombstoneCount int64
}

// RowCount returns the total number of purged rows.
func (c PurgeCounts) RowCount() int64 { return c.SupersededCount + c.TruncatedCount + c.TombstoneCount }

// purgeScope selects the rows that a purge considers. The zero value selects all.
type purgeScope struct {
	// retention is how long a superseded row is retained.
	retention time.Duration
	// resetAt, unless it is zero, is the time at which a reset superseded every row of the table.
	resetAt time.Time
	// selector and report are set for an erasure.
	selector *rowSelector
	report   *EraseReport
}

// purgePlan lists the rows to purge from one version of a table. A superseded row remains superseded, so the plan is
// also valid for later versions.
type purgePlan struct {
	PurgeCounts
	purgeScope
	// purgedRows and purgedRowCounts are indexed like the live extents of the version.
	purgedRows      []extent.RowSet
	purgedRowCounts []int64
	// state is the PurgeState to commit with the purge.
	state *PurgeState
	// hasUnexpiredRows is true if any row is within the retention period, so a later purge may remove more rows.
	hasUnexpiredRows bool

	// A row supersedes other rows only if its event time is at most cutoffMillis, in Unix milliseconds.
	cutoffMillis int64
	// purgesLiveRows is true for an archived history whose reset is older than the retention period.
	purgesLiveRows    bool
	hasRelayedDeletes bool
	getLowWatermark   func(namespace string) string
	namespaces        []*namespaceState
	namespaceIndexes  map[string]uint64
}

// namespaceState holds the LSNs that a purge plan observes in one source collection.
type namespaceState struct {
	name string
	// lowWatermark is the maximum LSN of a tombstone that can be purged.
	lowWatermark string
	// boundaryDigests has the hashLSN of each row up to lowWatermark that has the same time prefix.
	boundaryDigests map[string]bool
	// minStreamLSN is the minimum LSN of the rows that are not from a snapshot.
	minStreamLSN string
	// expiredTruncateLSN is the maximum LSN of the truncate records that are older than the retention period.
	expiredTruncateLSN string
	// maxTruncateLSN and maxSnapshotLSN are the maximum LSNs of all truncate records and of all snapshot rows.
	maxTruncateLSN, maxSnapshotLSN string
	hasPurgedRows                  bool
	maxPurgedTombstoneLSN          string
}

// planPurge scans the system columns of the extents of version that may have a row in scope.
func planPurge(
	ctx context.Context, version *warehouse.Version, scope purgeScope, getLowWatermark func(string) string,
) (*purgePlan, error) {
	state, err := ReadPurgeState(version.Table)
	if err != nil {
		return nil, err
	}
	_, isArchived := version.GetArchiveOrigin()
	plan := &purgePlan{
		purgeScope:        scope,
		purgedRows:        make([]extent.RowSet, len(version.LiveExtents)),
		purgedRowCounts:   make([]int64, len(version.LiveExtents)),
		state:             state,
		cutoffMillis:      math.MaxInt64,
		hasRelayedDeletes: version.Property(relayedDeletesProperty) != "",
		getLowWatermark:   getLowWatermark,
		namespaceIndexes:  map[string]uint64{},
	}
	if scope.retention > MinDuration {
		plan.cutoffMillis = time.Now().Add(-scope.retention).UnixMilli()
	}
	plan.purgesLiveRows = !scope.resetAt.IsZero() && scope.resetAt.UnixMilli() <= plan.cutoffMillis
	plan.hasUnexpiredRows = isArchived && !plan.purgesLiveRows
	if plan.hasRelayedDeletes {
		plan.getLowWatermark = func(string) string { return "" }
	}
	partitioner := spill.New(purgeSpillConfig)
	defer partitioner.Close()
	for i, extentInfo := range version.LiveExtents {
		if plan.observeBounds(extentInfo) {
			continue
		}
		if err := cmp.Or(plan.spillExtent(version, i, partitioner), ctx.Err()); err != nil {
			return nil, err
		}
	}
	for _, namespace := range plan.namespaces {
		// boundaryDigests is incomplete if it overflowed, or if an earlier purge removed rows with the same time.
		watermarkTime := getTimePrefix(namespace.lowWatermark)
		if len(namespace.boundaryDigests) > maxBoundaryDigests || state.getMaxRemovedTime() >= watermarkTime {
			namespace.lowWatermark = watermarkTime
		}
		// A snapshot without a truncate record may be a partially loaded dump, which no checkpoint covers.
		if snapshotLSN := getMergeClass(namespace.maxSnapshotLSN); snapshotLSN > namespace.maxTruncateLSN {
			namespace.lowWatermark = min(namespace.lowWatermark, getTimePrefix(snapshotLSN))
		}
	}
	err = partitioner.ForEachPartition(func(partition *spill.Partition) error {
		return cmp.Or(plan.selectPurgedRows(partition), ctx.Err())
	})
	for _, namespace := range plan.namespaces {
		if namespace.hasPurgedRows {
			state.Watermarks[namespace.name] = namespace.advanceWatermark(state.Watermarks[namespace.name])
		}
	}
	return plan, err
}

// spillExtent observes the rows of the live extent at extentIndex, and adds a record for each one in scope.
func (p *purgePlan) spillExtent(version *warehouse.Version, extentIndex int, partitioner *spill.Partitioner) error {
	var key, value []byte
	var spillErr error
	var rowCount uint64
	err := version.ScanExtent(version.LiveExtents[extentIndex], func(row *extent.Row) {
		record := purgeRecord{
			lsn: row.LSN, extentIndex: uint64(extentIndex), rowIndex: rowCount,
			isTombstone: row.Op == change.Delete, isExpired: row.EventTimeMillis <= p.cutoffMillis,
		}
		rowCount++
		namespaceIndex := p.observeRow(row, record.isExpired)
		if p.selector != nil {
			keyIndex, isSelected := p.report.matchRow(p.selector, row)
			if !isSelected {
				return
			}
			record.keyIndex = uint64(keyIndex)
		}
		if spillErr == nil {
			key = appendPurgeKey(key[:0], namespaceIndex, row)
			value = record.appendEncoded(value[:0])
			spillErr = partitioner.AddRecord(key, value)
		}
	})
	return cmp.Or(err, spillErr)
}

// observeRow updates the state of the row's namespace, and returns its index in p.namespaces.
func (p *purgePlan) observeRow(row *extent.Row, isExpired bool) uint64 {
	namespaceIndex, ok := p.namespaceIndexes[row.Namespace]
	if !ok {
		namespaceIndex = uint64(len(p.namespaces))
		p.namespaceIndexes[row.Namespace] = namespaceIndex
		p.namespaces = append(p.namespaces, &namespaceState{
			name: row.Namespace, lowWatermark: p.getLowWatermark(row.Namespace), boundaryDigests: map[string]bool{},
		})
	}
	namespace := p.namespaces[namespaceIndex]
	if (namespace.minStreamLSN == "" || string(row.LSN) < namespace.minStreamLSN) && !change.IsSnapshotLSN(row.LSN) {
		namespace.minStreamLSN = string(row.LSN)
	}
	if row.Op == change.Truncate {
		namespace.maxTruncateLSN = max(namespace.maxTruncateLSN, string(row.LSN))
		if isExpired {
			namespace.expiredTruncateLSN = max(namespace.expiredTruncateLSN, string(row.LSN))
		}
	} else if string(row.LSN) > namespace.maxSnapshotLSN && change.IsSnapshotLSN(row.LSN) {
		namespace.maxSnapshotLSN = string(row.LSN)
	}
	if len(namespace.boundaryDigests) <= maxBoundaryDigests &&
		string(row.LSN) >= getTimePrefix(namespace.lowWatermark) && string(row.LSN) <= namespace.lowWatermark {
		namespace.boundaryDigests[hashLSN(row.LSN)] = true
	}
	p.hasUnexpiredRows = p.hasUnexpiredRows || !isExpired
	return namespaceIndex
}

// selectPurgedRows adds the rows of partition that can be purged to the plan. The first pass finds the superseding
// LSN of each key, which is the maximum LSN of its expired rows.
func (p *purgePlan) selectPurgedRows(partition *spill.Partition) error {
	supersedingLSNs := map[string]string{}
	err := partition.ForEachRecord(func(key, value []byte) error {
		record := decodePurgeRecord(value)
		namespaceIndex, _ := binary.Uvarint(key)
		if record.isExpired && string(record.lsn) > supersedingLSNs[string(key)] &&
			!p.namespaces[namespaceIndex].isInIncompleteSnapshot(record.lsn) {
			supersedingLSNs[string(key)] = string(record.lsn)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return partition.ForEachRecord(func(key, value []byte) error {
		namespaceIndex, _ := binary.Uvarint(key)
		namespace := p.namespaces[namespaceIndex]
		record := decodePurgeRecord(value)
		isPurged := p.classifyRow(namespace, record, supersedingLSNs[string(key)])
		if p.report != nil {
			p.reportRow(namespace, record, isPurged)
		}
		return nil
	})
}

// isInIncompleteSnapshot reports whether the row at lsn belongs to a snapshot whose truncate record has not arrived.
// Such a row supersedes no other, because the current-state table still shows the previous one.
func (n *namespaceState) isInIncompleteSnapshot(lsn []byte) bool {
	return string(change.GetSnapshotLSN(lsn)) > n.maxTruncateLSN
}

// classifyRow counts a row, and adds it to purgedRows unless it must be retained.
func (p *purgePlan) classifyRow(namespace *namespaceState, record purgeRecord, supersedingLSN string) (isPurged bool) {
	switch {
	case string(record.lsn) < namespace.expiredTruncateLSN:
		p.TruncatedCount++
	case string(record.lsn) < supersedingLSN || p.purgesLiveRows:
		p.SupersededCount++
	case !record.isTombstone || !record.isExpired:
		return false
	case namespace.tryPurgeTombstone(record.lsn):
		p.TombstoneCount++
	default:
		p.RetainedTombstoneCount++
		return false
	}
	p.purgedRows[record.extentIndex].Add(int64(record.rowIndex))
	p.purgedRowCounts[record.extentIndex]++
	namespace.hasPurgedRows = true
	maxTime := &p.state.MaxPurgedTime
	if p.selector != nil {
		maxTime = &p.state.MaxErasedTime
	}
	if rowTime := getTimePrefix(record.lsn); string(rowTime) > *maxTime {
		*maxTime = string(rowTime)
	}
	return true
}

// tryPurgeTombstone reports whether the tombstone at lsn can be purged, and if so updates maxPurgedTombstoneLSN.
func (n *namespaceState) tryPurgeTombstone(lsn []byte) bool {
	if string(lsn) > n.lowWatermark {
		return false
	}
	_, hasPosition := change.ParseLSNPosition(string(lsn))
	if hasPosition {
		n.maxPurgedTombstoneLSN = max(n.maxPurgedTombstoneLSN, string(lsn))
	}
	return hasPosition
}

// advanceWatermark extends watermark, which may be nil, by the minimum that covers the purged tombstones.
func (n *namespaceState) advanceWatermark(watermark *PurgeWatermark) *PurgeWatermark {
	if watermark == nil {
		watermark = &PurgeWatermark{}
	}
	firstStreamTime := getTimePrefix(n.minStreamLSN)
	if watermark.FirstStreamTime == "" || (firstStreamTime != "" && firstStreamTime < watermark.FirstStreamTime) {
		watermark.FirstStreamTime = firstStreamTime
	}
	if n.maxTruncateLSN != "" {
		watermark.TruncateDigest = hashLSN([]byte(n.maxTruncateLSN))
	}
	position, ok := change.ParseLSNPosition(n.maxPurgedTombstoneLSN)
	if !ok {
		return watermark
	}
	var boundaryDigests []string
	if position.LSN() < getTimePrefix(n.lowWatermark) {
		position.Ordinal++
	} else {
		boundaryDigests = slices.Sorted(maps.Keys(n.boundaryDigests))
	}
	if upperBound := position.LSN(); upperBound >= watermark.UpperBound {
		watermark.UpperBound = upperBound
		watermark.BoundaryDigests = boundaryDigests
	}
	return watermark
}
