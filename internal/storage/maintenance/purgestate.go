package maintenance

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// PurgeState records the purges of a table. Each purge commits it atomically with its rewritten extents.
//
// Deduplication compares incoming rows with the table's own rows, so a replay would restore a purged row. These
// invariants prevent that:
//
//  1. A row is purged only if a retained row with the same key and a higher LSN, or a later truncate record, supersedes
//     it. An incoming row at or below MaxPurgedTime is dropped if the table has such a superseding row, regardless of
//     its source. It could never be current, so no data is lost. A late row that is not superseded is written normally.
//  2. A tombstone supersedes other rows, so it is purged only if a PurgeWatermark replaces it. That requires a position
//     up to which every change from mongo_cdc is acknowledged, and below which no snapshot is running. A replayed row
//     below the watermark is dropped. A row that the table never had, as in an old dump, is a fatal error. Kafka has no
//     such position, so its tombstones are retained.
//  3. The latest truncate record of a namespace is always retained.
//  4. An erasure purges a row only together with all earlier rows of its key. A superseded row that only MaxErasedTime
//     covers is therefore a late change of another document, and is written, if its key has an earlier row.
//  5. These rules also apply after a reset: see markRowsRemovedFromArchives.
//
// An LSN contains its document's _id, so only its time prefix or its digest is stored. The JSON tags are stored names.
type PurgeState struct {
	// MaxPurgedTime is the maximum time prefix of the purged rows' LSNs.
	MaxPurgedTime string `json:"horizon"`
	// MaxErasedTime is the same for the rows that erasures have purged, which MaxPurgedTime excludes.
	MaxErasedTime string                     `json:"erased,omitempty"`
	Watermarks    map[string]*PurgeWatermark `json:"seals"`

	// archivedMark bounds the rows of the table's archived histories, from which any row may have been removed.
	archivedMark warehouse.HighWaterMark
}

// PurgeWatermark is the range of a namespace's LSNs in which the table accepts no more rows.
type PurgeWatermark struct {
	// FirstStreamTime is the time prefix of the first stream row that the table received.
	FirstStreamTime string `json:"from,omitempty"`
	// TruncateDigest is the hashLSN of the latest truncate record.
	TruncateDigest string `json:"marker,omitempty"`
	// UpperBound is the exclusive upper bound of the range. It is "" until a tombstone is purged.
	UpperBound string `json:"below,omitempty"`
	// BoundaryDigests has the hashLSN of each covered LSN whose time prefix equals UpperBound. They are listed
	// individually, because later changes of the same transaction share that time.
	BoundaryDigests []string `json:"edge,omitempty"`
}

func (w *PurgeWatermark) coversLSN(lsn []byte) bool {
	if w == nil {
		return false
	}
	isAtBoundary := len(w.BoundaryDigests) > 0 && string(getTimePrefix(lsn)) == w.UpperBound
	return string(lsn) < w.UpperBound || (isAtBoundary && slices.Contains(w.BoundaryDigests, hashLSN(lsn)))
}

func hashLSN(lsn []byte) string {
	sum := sha256.Sum256(lsn)
	return fmt.Sprintf("%x", sum[:10])
}

var timePrefixLength = len(change.Position{}.LSN())

func getTimePrefix[S string | []byte](lsn S) S { return lsn[:min(len(lsn), timePrefixLength)] }

// ReadPurgeState parses the purge state of table. The caller may modify the result.
func ReadPurgeState(table *warehouse.Table) (*PurgeState, error) {
	state := &PurgeState{Watermarks: map[string]*PurgeWatermark{}}
	if encoded := table.Property(warehouse.PurgeStateProperty); encoded != "" {
		if err := json.Unmarshal([]byte(encoded), state); err != nil {
			return nil, fatal.New(fatal.TableIncompatible,
				fmt.Errorf("the property %s of table %s is unreadable: %w",
					warehouse.PurgeStateProperty, table.Name, err),
				"Restore it from the table's previous metadata file.")
		}
	}
	for _, mark := range table.GetPredecessor().HighWaterMarks {
		state.archivedMark = state.archivedMark.Merge(mark)
	}
	return state, nil
}

func (s *PurgeState) getMaxRemovedTime() string { return max(s.MaxPurgedTime, s.MaxErasedTime) }

// IsEmpty reports whether MayHavePurged is false for every row.
func (s *PurgeState) IsEmpty() bool {
	return s.getMaxRemovedTime() == "" && s.archivedMark == warehouse.HighWaterMark{}
}

// MayHavePurged reports whether a row with lsn may have been purged from the table or from one of its archived
// histories. isFromSource is as in IncomingRow.
func (s *PurgeState) MayHavePurged(lsn []byte, isFromSource bool) bool {
	return !s.IsEmpty() && (string(getTimePrefix(lsn)) <= s.getMaxRemovedTime() ||
		isWithinHighWaterMark(s.archivedMark, lsn, isFromSource))
}

// IncomingRow is a row that the table does not contain, and for which PurgeState.MayHavePurged is true.
type IncomingRow struct {
	Namespace string
	change.Change
	// IsFromSource is true if the row comes directly from mongo_cdc.
	IsFromSource bool
	// ShouldDrop is set by PurgeState.MarkRowsToDrop.
	ShouldDrop bool
}

type documentKey struct{ namespace, keyType, key string }

func (r *IncomingRow) getDocumentKey() documentKey {
	return documentKey{r.Namespace, r.Key.Type, string(r.Key.Text)}
}

// DropCounts counts the incoming rows that are dropped although no row of the table supersedes them.
type DropCounts struct {
	// BelowWatermarkRowCount counts the rows that a purge watermark of the table covers.
	BelowWatermarkRowCount int
	// RemovedFromArchiveRowCount counts the rows that a purge or an erasure of an archived history covers.
	RemovedFromArchiveRowCount int
}

// MarkRowsToDrop sets ShouldDrop on each of incomingRows that is superseded or covered by a purge watermark, in version
// or in an archived history that has had a purge or an erasure.
func (s *PurgeState) MarkRowsToDrop(
	version *warehouse.Version, incomingRows []*IncomingRow,
) (counts DropCounts, _ error) {
	if len(incomingRows) == 0 {
		return counts, nil
	}
	isSuperseded, err := findSupersededRows(version, incomingRows, func(*extent.Row) {})
	for i := 0; i < len(incomingRows) && err == nil; i++ {
		incoming := incomingRows[i]
		incoming.ShouldDrop = isSuperseded[i]
		if watermark := s.Watermarks[incoming.Namespace]; !incoming.ShouldDrop && watermark.coversLSN(incoming.LSN) {
			incoming.ShouldDrop = true
			counts.BelowWatermarkRowCount++
			err = watermark.checkIsReplay(version.Name, incoming)
		}
	}
	if err == nil {
		err = s.unmarkLateRows(version, incomingRows)
	}
	if err != nil {
		return counts, err
	}
	shouldDrop := func(row *IncomingRow) bool { return row.ShouldDrop }
	acceptedRows := slices.DeleteFunc(slices.Clone(incomingRows), shouldDrop)
	err = markRowsRemovedFromArchives(version.Table, slices.Clone(acceptedRows))
	for _, row := range acceptedRows {
		if row.ShouldDrop {
			counts.RemovedFromArchiveRowCount++
		}
	}
	return counts, err
}

// findSupersededRows reports, for each of incomingRows, whether version has a later row of its key or a later truncate
// record. It calls visitRow on at least the rows of version whose LSN is not below all of incomingRows.
func findSupersededRows(
	version *warehouse.Version, incomingRows []*IncomingRow, visitRow func(*extent.Row),
) ([]bool, error) {
	maxLSNByKey := make(map[documentKey]*[]byte, len(incomingRows))
	truncateLSNs := map[string]string{}
	minLSN := incomingRows[0].LSN
	for _, incoming := range incomingRows {
		maxLSNByKey[incoming.getDocumentKey()] = new([]byte)
		if bytes.Compare(incoming.LSN, minLSN) < 0 {
			minLSN = incoming.LSN
		}
	}
	err := scanFromLSN(version, version.LiveExtents, string(minLSN), func(row *extent.Row) {
		visitRow(row)
		if row.Op == change.Truncate {
			truncateLSNs[row.Namespace] = max(truncateLSNs[row.Namespace], string(row.LSN))
			return
		}
		maxLSN := maxLSNByKey[documentKey{row.Namespace, row.KeyType, string(row.Key)}]
		if maxLSN != nil && bytes.Compare(row.LSN, *maxLSN) > 0 {
			*maxLSN = append((*maxLSN)[:0], row.LSN...)
		}
	})
	isSuperseded := make([]bool, len(incomingRows))
	for i, incoming := range incomingRows {
		isSuperseded[i] = string(incoming.LSN) < truncateLSNs[incoming.Namespace] ||
			bytes.Compare(incoming.LSN, *maxLSNByKey[incoming.getDocumentKey()]) < 0
	}
	return isSuperseded, err
}

// unmarkLateRows clears ShouldDrop on the rows that no erasure can have removed, by invariant 4.
func (s *PurgeState) unmarkLateRows(version *warehouse.Version, incomingRows []*IncomingRow) error {
	candidatesByKey := map[documentKey][]*IncomingRow{}
	var keys []change.Key
	var maxLSN string
	for _, incoming := range incomingRows {
		if !incoming.ShouldDrop || string(getTimePrefix(incoming.LSN)) <= s.MaxPurgedTime ||
			isWithinHighWaterMark(s.archivedMark, incoming.LSN, incoming.IsFromSource) ||
			s.Watermarks[incoming.Namespace].coversLSN(incoming.LSN) {
			continue
		}
		if incoming.Op == change.Truncate {
			incoming.ShouldDrop = false
			continue
		}
		key := incoming.getDocumentKey()
		candidatesByKey[key] = append(candidatesByKey[key], incoming)
		keys = append(keys, incoming.Key)
		maxLSN = max(maxLSN, string(incoming.LSN))
	}
	if len(keys) == 0 {
		return nil
	}
	selector := newRowSelector(EraseOptions{Keys: keys})
	extents := slices.DeleteFunc(slices.Clone(version.LiveExtents), func(file warehouse.Extent) bool {
		return file.MinLSN >= maxLSN || !selector.mayHaveRows(file)
	})
	return scanFromLSN(version, extents, "", func(row *extent.Row) {
		for _, incoming := range candidatesByKey[documentKey{row.Namespace, row.KeyType, string(row.Key)}] {
			incoming.ShouldDrop = incoming.ShouldDrop && bytes.Compare(row.LSN, incoming.LSN) >= 0
		}
	})
}

// checkIsReplay returns a fatal error if the table may never have contained incoming. Dropping that row could lose a
// document, and writing it could restore a purged document.
func (w *PurgeWatermark) checkIsReplay(name warehouse.TableName, incoming *IncomingRow) error {
	class := getMergeClass(string(incoming.LSN))
	isStreamReplay := class == streamClass && string(incoming.LSN) >= w.FirstStreamTime
	if isStreamReplay || hashLSN([]byte(class)) == w.TruncateDigest {
		return nil
	}
	position, _ := change.ParseLSNPosition(w.UpperBound)
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("table %s has purged its deletes up to %s, and these changes of %s are older, "+
			"so they could restore erased documents", name, position, incoming.Namespace),
		"Resync the collection, load a later dump, or write to another table.")
}

// scanFromLSN calls visitRow on the rows of extents. It skips the row groups whose LSNs are all less than minLSN.
func scanFromLSN(
	version *warehouse.Version, extents []warehouse.Extent, minLSN string, visitRow func(*extent.Row),
) error {
	for _, extentInfo := range extents {
		if extentInfo.MaxLSN != "" && extentInfo.MaxLSN < minLSN {
			continue
		}
		err := version.ReadExtent(extentInfo, func(reader *extent.Reader) error {
			return reader.ScanFromLSN(minLSN, func(row *extent.Row, _ int64) { visitRow(row) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
