package maintenance

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// isWithinHighWaterMark reports whether a row with lsn may be in the set of rows that has mark, or may be an earlier
// version of such a row. isFromSource is as in IncomingRow.
func isWithinHighWaterMark(mark warehouse.HighWaterMark, lsn []byte, isFromSource bool) bool {
	rowTime := getTimePrefix(lsn)
	if !change.IsSnapshotLSN(lsn) {
		return string(rowTime) <= mark.Stream || string(rowTime) < getTimePrefix(mark.Snapshot)
	}
	// A dump that the table never had can contain a document that a streamed change has deleted since.
	if !isFromSource && string(rowTime) <= mark.Stream && change.GetSnapshotPosition(string(lsn)) <= mark.Stream {
		return true
	}
	return string(rowTime) <= mark.Snapshot && warehouse.NewHighWaterMark(string(lsn)).Snapshot <= mark.Snapshot
}

// markRowsRemovedFromArchives sets ShouldDrop on each of rows that a purge or an erasure has removed, or would have
// removed, from a history that precedes successor. It may modify the slice rows.
//
// A copy of the archived PurgeState in successor would not suffice. Its rules depend on the superseding rows, which
// only the archived history has, and its watermarks also cover the live rows, which successor needs. The archived
// history is therefore read at each replay. That also covers the erasures that follow the reset.
func markRowsRemovedFromArchives(successor *warehouse.Table, rows []*IncomingRow) error {
	for {
		marks := successor.GetPredecessor().HighWaterMarks
		rows = slices.DeleteFunc(rows, func(row *IncomingRow) bool {
			// mongo_cdc reads a snapshot from the source, so its rows are current regardless of their LSN.
			isCurrent := row.IsFromSource && change.IsSnapshotLSN(row.LSN)
			return row.ShouldDrop || isCurrent ||
				!isWithinHighWaterMark(marks[row.Namespace], row.LSN, row.IsFromSource)
		})
		if len(rows) == 0 {
			return nil
		}
		archive, err := successor.LoadPreviousHistory()
		if errors.Is(err, warehouse.ErrNoTable) {
			return checkResetHadSnapshot(successor, rows[0])
		}
		if err != nil {
			return err
		}
		if rows, err = markRowsRemovedFromArchive(successor, archive, rows); err != nil {
			return archive.DiagnoseReadError(err)
		}
		successor = archive
	}
}

// rowIdentity identifies a row in any history of a table.
type rowIdentity struct {
	documentKey
	// position is the LSN, or the change.GetKafkaRecordID if there is one.
	position string
}

func newRowIdentity(key documentKey, lsn []byte) rowIdentity {
	if recordID := change.GetKafkaRecordID(lsn); recordID != nil {
		return rowIdentity{key, string(recordID)}
	}
	return rowIdentity{key, string(lsn)}
}

// markRowsRemovedFromArchive checks rows against archive, which successor has replaced. It returns the rows that must
// also be checked against the earlier archives.
func markRowsRemovedFromArchive(
	successor, archive *warehouse.Table, rows []*IncomingRow,
) (remainingRows []*IncomingRow, _ error) {
	state, err := ReadPurgeState(archive)
	if err != nil {
		return nil, err
	}
	// An erasure of a field retains its rows, and does not record their LSNs.
	hasErasure := !archive.GetRemovals().ErasedAt.IsZero()
	// A probe is a copy of a candidate. It gets the LSN under which archive has that row, which must not supersede it.
	var candidates, probes []*IncomingRow
	indexesByIdentity := map[rowIdentity][]int{}
	for _, row := range rows {
		if hasErasure || state.MayHavePurged(row.LSN, row.IsFromSource) {
			identity := newRowIdentity(row.getDocumentKey(), row.LSN)
			indexesByIdentity[identity] = append(indexesByIdentity[identity], len(candidates))
			candidates = append(candidates, row)
			probes = append(probes, new(*row))
		}
	}
	if len(candidates) == 0 {
		return nil, nil // state also covers the earlier archives.
	}
	version, err := archive.ReadVersion()
	if err != nil {
		return nil, err
	}
	isRetained := make([]bool, len(candidates))
	isSuperseded, err := findSupersededRows(version, probes, func(row *extent.Row) {
		identity := newRowIdentity(documentKey{row.Namespace, row.KeyType, string(row.Key)}, row.LSN)
		for _, i := range indexesByIdentity[identity] {
			isRetained[i] = true
			if bytes.Compare(row.LSN, probes[i].LSN) > 0 {
				probes[i].LSN = bytes.Clone(row.LSN)
			}
		}
	})
	isIncomplete := len(archive.ListAwaitedSnapshots()) > 0 // An earlier archive can then have the superseding rows.
	for i := 0; i < len(candidates) && err == nil; i++ {
		row := candidates[i]
		if isRetained[i] {
			row.ShouldDrop = hasErasure && isSuperseded[i]
			if isIncomplete {
				remainingRows = append(remainingRows, row)
			}
			continue
		}
		row.ShouldDrop = isSuperseded[i]
		if !row.ShouldDrop && string(getTimePrefix(row.LSN)) <= state.getMaxRemovedTime() {
			err = checkResetHadSnapshot(successor, row)
		}
		if watermark := state.Watermarks[row.Namespace]; err == nil && !row.ShouldDrop && watermark.coversLSN(row.LSN) {
			row.ShouldDrop = true
			err = watermark.checkIsReplay(archive.Name, row)
		}
		remainingRows = append(remainingRows, row)
	}
	return remainingRows, err
}

// checkResetHadSnapshot returns a fatal error if resync --finish-reset has ended the reset that created successor.
//
// Once a reset is complete, its archive can lose any row. After a snapshot, a truncate record in successor supersedes
// those rows. Without one, dropping row could lose a document, and writing it could restore an erased document.
func checkResetHadSnapshot(successor *warehouse.Table, row *IncomingRow) error {
	if successor.GetResetFinishTime().IsZero() {
		return nil
	}
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("these changes of %s precede the reset of table %s, whose archived history has been purged, "+
			"erased or dropped, so they could restore erased documents", row.Namespace, successor.Name),
		"Skip those changes and take a new snapshot, load a later dump, or write to another table.")
}
