package asof

import (
	"cmp"
	"context"
	"maps"
	"math"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// summary describes the rows of a history, relative to one point in time. A row is known if it was observed by then.
// All times are in Unix milliseconds.
type summary struct {
	// truncateLSNs and snapshotLSNs have, for each namespace, the maximum LSN of the known truncate records, and of the
	// snapshots that have a known row.
	truncateLSNs, snapshotLSNs map[string]string
	// hasLaterSnapshot is the set of the namespaces that have a snapshot whose truncate record was not known yet.
	hasLaterSnapshot  map[string]bool
	minObservedMillis int64
	// lateCount counts the streamed changes that had happened but were not known yet.
	lateCount int64
	// hasLaterDelete is true if a document or a collection was deleted afterwards.
	hasLaterDelete bool
	// hasLookup and hasExactUpdate are true if any update was observed after its event, or at its event.
	hasLookup, hasExactUpdate bool
	// undatedUntilMillis is the time by which every row without an observation time was written, among those that may
	// have been read too late. It is 0 if there are none.
	undatedUntilMillis int64
	// completeFromMillis is the time by which every change that superseded a purged row was known.
	completeFromMillis int64
}

func newSummary() *summary {
	return &summary{
		truncateLSNs: map[string]string{}, snapshotLSNs: map[string]string{}, minObservedMillis: math.MaxInt64,
		hasLaterSnapshot: map[string]bool{}, completeFromMillis: math.MinInt64,
	}
}

// scanTimes has the times, in Unix milliseconds, with which the rows of one extent are compared.
type scanTimes struct {
	point int64
	// purgedUntil is warehouse.Removals.PurgedUntil, and written is the time at which the extent was written.
	purgedUntil, written int64
}

// addRow reports whether row is known.
func (s *summary) addRow(row *extent.Row, observedMillis int64, times scanTimes) (isKnown bool) {
	if row.Op == change.Update {
		s.hasExactUpdate = s.hasExactUpdate || observedMillis == row.EventTimeMillis
		s.hasLookup = s.hasLookup || observedMillis != row.EventTimeMillis
	}
	hasHappened := row.EventTimeMillis <= times.point
	if observedMillis == 0 {
		observedMillis = row.EventTimeMillis
		if row.Op.HasFields() && hasHappened && times.written > times.point {
			s.undatedUntilMillis = times.written
		}
	}
	s.minObservedMillis = min(s.minObservedMillis, observedMillis)
	if row.EventTimeMillis <= times.purgedUntil {
		s.completeFromMillis = max(s.completeFromMillis, observedMillis)
	}
	isKnown = observedMillis <= times.point
	switch {
	case isKnown && row.Op == change.Truncate:
		s.truncateLSNs[row.Namespace] = max(s.truncateLSNs[row.Namespace], string(row.LSN))
	case isKnown:
		snapshotLSN := change.GetSnapshotLSN(row.LSN)
		if snapshotLSN != nil && string(snapshotLSN) > s.snapshotLSNs[row.Namespace] {
			s.snapshotLSNs[row.Namespace] = string(snapshotLSN)
		}
	case change.IsSnapshotLSN(row.LSN):
		if row.Op == change.Truncate {
			s.hasLaterSnapshot[row.Namespace] = true
		}
	case hasHappened:
		s.lateCount++
	case !row.Op.HasFields():
		s.hasLaterDelete = true
	}
	return isKnown
}

func (s *summary) merge(other *summary) {
	for namespace, lsn := range other.truncateLSNs {
		s.truncateLSNs[namespace] = max(s.truncateLSNs[namespace], lsn)
	}
	for namespace, lsn := range other.snapshotLSNs {
		s.snapshotLSNs[namespace] = max(s.snapshotLSNs[namespace], lsn)
	}
	maps.Copy(s.hasLaterSnapshot, other.hasLaterSnapshot)
	s.minObservedMillis = min(s.minObservedMillis, other.minObservedMillis)
	s.lateCount += other.lateCount
	s.hasLaterDelete = s.hasLaterDelete || other.hasLaterDelete
	s.hasLookup = s.hasLookup || other.hasLookup
	s.hasExactUpdate = s.hasExactUpdate || other.hasExactUpdate
	s.undatedUntilMillis = max(s.undatedUntilMillis, other.undatedUntilMillis)
	s.completeFromMillis = max(s.completeFromMillis, other.completeFromMillis)
}

// hasIncompleteSnapshot reports whether a snapshot has a known row, but no known truncate record.
func (s *summary) hasIncompleteSnapshot() bool {
	for namespace, lsn := range s.snapshotLSNs {
		if lsn > s.truncateLSNs[namespace] {
			return true
		}
	}
	return false
}

// isTruncatedAfter reports whether known truncate records supersede every change up to eventTime.
func (s *summary) isTruncatedAfter(eventTime time.Time) bool {
	for _, lsn := range s.truncateLSNs {
		if position, _ := change.ParseLSNPosition(lsn); !position.Time().After(eventTime) {
			return false
		}
	}
	return len(s.truncateLSNs) > 0
}

// scanHistory returns the extents that have a row that was known at pointMillis, with their other rows deleted.
func scanHistory(
	ctx context.Context, history *warehouse.Version, pointMillis int64,
) ([]*warehouse.DataFile, *summary, error) {
	fieldID, err := findObservedAtFieldID(history.Table)
	if err != nil {
		return nil, nil, err
	}
	files := make([]*warehouse.DataFile, len(history.LiveExtents))
	purgedUntilMillis := history.GetRemovals().PurgedUntil.UnixMilli()
	total := newSummary()
	total.completeFromMillis = purgedUntilMillis
	var mu sync.Mutex
	var scanners errgroup.Group
	scanners.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i, file := range history.LiveExtents {
		scanners.Go(func() error {
			fileSummary := newSummary()
			times := scanTimes{point: pointMillis, purgedUntil: purgedUntilMillis, written: getWrittenMillis(file)}
			var unknownRows extent.RowSet
			err := history.ReadExtent(file, func(reader *extent.Reader) error {
				return reader.ScanWithObservedTimes(fieldID, func(row *extent.Row, rowIndex, observedMillis int64) {
					if !fileSummary.addRow(row, observedMillis, times) {
						unknownRows.Add(rowIndex)
					}
				})
			})
			files[i] = (&warehouse.DataFile{Extent: file}).WithDeletedRows(unknownRows)
			mu.Lock()
			defer mu.Unlock()
			total.merge(fileSummary)
			return cmp.Or(err, ctx.Err())
		})
	}
	if err := scanners.Wait(); err != nil {
		return nil, nil, err
	}
	return warehouse.RemoveEmptyFiles(files), total, nil
}

// findObservedAtFieldID returns 0, which no column has, for a table of format 1.
func findObservedAtFieldID(history *warehouse.Table) (int, error) {
	tableSchema, err := history.StoredSchema()
	if err != nil {
		return 0, err
	}
	columns, err := history.ResolveColumns(tableSchema)
	isObservedAt := func(column extent.Column) bool { return column.Name == change.ColumnObservedAt }
	if i := slices.IndexFunc(columns, isObservedAt); i >= 0 {
		return columns[i].ID, err
	}
	return 0, err
}

// getWrittenMillis returns a time by which the rows of file had been read: the one in the version 7 UUID of its name,
// or the present if another engine has named it.
func getWrittenMillis(file warehouse.Extent) int64 {
	parts := strings.Split(strings.TrimPrefix(path.Base(file.Location), warehouse.ExtentPrefix), "-")
	if len(parts) >= 5 && len(parts[0]) == 8 && len(parts[1]) == 4 && strings.HasPrefix(parts[2], "7") {
		if unixMillis, err := strconv.ParseInt(parts[0]+parts[1], 16, 64); err == nil {
			return unixMillis
		}
	}
	return time.Now().UnixMilli()
}
