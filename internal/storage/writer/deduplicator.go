package writer

import (
	"bytes"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// deduplicator drops the rows that a table already contains.
//
// A row is dropped only if a committed extent has a row with the same rowID. Comparing its LSN with the maximum
// committed LSN would lose rows, because Benthos reorders batches and a lower LSN may still be in flight. LSN bounds
// are used only to select the extents to check.
type deduplicator struct {
	// cache maps the location of a live extent to its row IDs. It has the extents of the last recentRowWindow rows,
	// and any other extent while consecutive commits need to check it. Reordered batches, and batches from the same
	// snapshot range, arrive within that window. Without the cache, loading a dump of 100-byte documents takes 2.5%
	// more CPU time.
	cache map[string]*cachedExtent
	// writtenRowCount is the total number of rows passed to addExtent.
	writtenRowCount int
	// earlierPasses has an entry for each namespace whose snapshot is repeating its scan.
	earlierPasses map[string]*earlierPassKeys
}

const (
	recentRowWindow = 1 << 18
	// maxCachedRows limits the row IDs that one dropDuplicates call caches from the extents that it reads.
	maxCachedRows = 1 << 20
)

type cachedExtent struct {
	// rowGroups has the LSN bounds of each row group, so that a late row is not checked against an entire merged
	// extent.
	rowGroups []extent.RowGroupInfo
	// rowIDs has the IDs of each row group, or nil for a row group that is not cached.
	rowIDs [][]rowID
	// expiryRowCount is the value of deduplicator.writtenRowCount at which the entry can be evicted.
	expiryRowCount int
}

// lsnRange is the minimum and maximum LSN of a set of rows.
type lsnRange struct{ minLSN, maxLSN []byte }

func (r *lsnRange) includeLSN(lsn []byte) {
	if r.minLSN == nil || bytes.Compare(lsn, r.minLSN) < 0 {
		r.minLSN = lsn
	}
	if bytes.Compare(lsn, r.maxLSN) > 0 {
		r.maxLSN = lsn
	}
}

// overlapsRange reports whether r intersects the range from minLSN to maxLSN. An empty maxLSN is unbounded.
func (r lsnRange) overlapsRange(minLSN, maxLSN string) bool {
	return string(r.maxLSN) >= minLSN && (maxLSN == "" || string(r.minLSN) <= maxLSN)
}

// candidateSet holds the rows of a commit that have not been found in any extent.
type candidateSet struct {
	*rowIDSet
	// totalRange encloses batchRanges, which has one range for each batch.
	totalRange     lsnRange
	batchRanges    []lsnRange
	cachedRowCount int
}

func (s *candidateSet) overlapsRange(minLSN, maxLSN string) bool {
	return s.totalRange.overlapsRange(minLSN, maxLSN) &&
		slices.ContainsFunc(s.batchRanges, func(batchRange lsnRange) bool {
			return batchRange.overlapsRange(minLSN, maxLSN)
		})
}

// addExtent caches the row IDs of a newly committed extent.
func (d *deduplicator) addExtent(extentInfo warehouse.Extent, rowIDs []rowID) {
	d.writtenRowCount += len(rowIDs)
	d.cache[extentInfo.Location] = &cachedExtent{
		rowGroups:      []extent.RowGroupInfo{{MinLSN: extentInfo.MinLSN, MaxLSN: extentInfo.MaxLSN}},
		rowIDs:         [][]rowID{rowIDs},
		expiryRowCount: d.writtenRowCount + recentRowWindow,
	}
}

// dropDuplicates removes from batches the rows that version contains, and repeated occurrences of a row.
func (d *deduplicator) dropDuplicates(version *warehouse.Version, batches []*pendingBatch) error {
	if err := d.dropRescannedRows(version, batches); err != nil {
		return err
	}
	rowCount := countRows(batches)
	candidates := &candidateSet{rowIDSet: newRowIDSet(rowCount), batchRanges: make([]lsnRange, len(batches))}
	for i, batch := range batches {
		candidates.forEachPrefetched(batch.rowIDs, candidates.addID)
		for j := range batch.rowIDs {
			candidates.batchRanges[i].includeLSN(batch.Changes.LSN(j))
		}
		if len(batch.rowIDs) > 0 {
			candidates.totalRange.includeLSN(candidates.batchRanges[i].minLSN)
			candidates.totalRange.includeLSN(candidates.batchRanges[i].maxLSN)
		}
	}
	cache := map[string]*cachedExtent{}
	for _, extentInfo := range version.LiveExtents {
		entry := d.cache[extentInfo.Location]
		if candidates.overlapsRange(extentInfo.MinLSN, extentInfo.MaxLSN) {
			if entry == nil {
				entry = &cachedExtent{}
			}
			if err := entry.removeCommittedRows(version, extentInfo, candidates); err != nil {
				return err
			}
		} else if entry == nil || d.writtenRowCount >= entry.expiryRowCount {
			continue
		}
		cache[extentInfo.Location] = entry
	}
	d.cache = cache
	if candidates.size < rowCount {
		for _, batch := range batches {
			// removeID returns true once for each ID, so only the first occurrence of a row is retained.
			batch.filterRows(func(i int) bool { return candidates.removeID(batch.rowIDs[i]) })
		}
	}
	return nil
}

// removeCommittedRows removes the extent's rows from candidates. It opens the extent only if an overlapping row group
// is not cached.
func (c *cachedExtent) removeCommittedRows(
	version *warehouse.Version, extentInfo warehouse.Extent, candidates *candidateSet,
) error {
	isFullyCached := c.rowGroups != nil
	for i, rowGroup := range c.rowGroups {
		if !candidates.overlapsRange(rowGroup.MinLSN, rowGroup.MaxLSN) {
			c.rowIDs[i] = nil
			continue
		}
		candidates.removeIDs(c.rowIDs[i])
		isFullyCached = isFullyCached && c.rowIDs[i] != nil
		candidates.cachedRowCount += len(c.rowIDs[i])
	}
	if isFullyCached {
		return nil
	}
	return version.ReadExtent(extentInfo, func(reader *extent.Reader) error {
		if c.rowGroups == nil {
			c.rowGroups = reader.ListRowGroups()
			c.rowIDs = make([][]rowID, len(c.rowGroups))
		}
		var buffer hashBuffer
		for i, rowGroup := range c.rowGroups {
			if c.rowIDs[i] != nil || !candidates.overlapsRange(rowGroup.MinLSN, rowGroup.MaxLSN) {
				continue
			}
			rowIDs := make([]rowID, 0, rowGroup.RowCount)
			err := reader.ScanRowGroup(i, func(row *extent.Row) {
				rowIDs = append(rowIDs, computeRowID(&buffer, row.Namespace, row.KeyType, row.Key, row.LSN))
				candidates.removeID(rowIDs[len(rowIDs)-1])
			})
			if err != nil {
				return err
			}
			candidates.cachedRowCount += len(rowIDs)
			if candidates.cachedRowCount <= maxCachedRows {
				c.rowIDs[i] = rowIDs
			}
		}
		return nil
	})
}

// clearCache frees the cached row IDs. They are recomputed from the extents when needed.
func (d *deduplicator) clearCache() { d.cache = nil }

func countRows(batches []*pendingBatch) (rowCount int) {
	for _, batch := range batches {
		rowCount += len(batch.rowIDs)
	}
	return rowCount
}

// filterRows retains the rows for whose index predicate returns true.
func (p *pendingBatch) filterRows(predicate func(int) bool) {
	var rowIDs []rowID
	p.Changes = p.Changes.Filter(func(i int) bool {
		isRetained := predicate(i)
		if isRetained {
			rowIDs = append(rowIDs, p.rowIDs[i])
		}
		return isRetained
	})
	p.rowIDs = rowIDs
}
