package maintenance

import (
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// EraseReport holds the results of Erase. A dry run sets all but CurrentFileCount and OrphanCounts.
type EraseReport struct {
	// RowCount counts the history rows that were removed or lost a value. ExtentCount counts their extents.
	RowCount    int64
	ExtentCount int
	// CurrentFileCount counts the data files of the current-state table that were rewritten without deleted rows.
	CurrentFileCount int
	// OrphanCounts is the sum for both tables.
	OrphanCounts
	// Documents has an entry for each selected key that the history had, in each collection.
	Documents map[DocumentRef]*DocumentReport
	// KeyTypes is the set of the key types in the extents that were read.
	KeyTypes map[string]bool
	// OtherKeyTypes maps an index in EraseOptions.Keys to the type of a stored key that differs from it only by type.
	OtherKeyTypes map[int]string
	// UnselectedMembers has the index of each key that is the member _id of the key of a row that is not selected. Such
	// a row was probably written with key_fields, although EraseOptions.HasKeyFields is false.
	UnselectedMembers map[int]bool
}

// DocumentRef identifies a document by its collection, and by the index of its key in EraseOptions.Keys.
type DocumentRef struct {
	Namespace string
	KeyIndex  int
}

// DocumentReport describes one document. An erasure of fields sets only RowCount.
type DocumentReport struct {
	// RowCount counts the document's part of EraseReport.RowCount.
	RowCount int64
	// LiveCount counts the retained rows that are not tombstones.
	LiveCount int
	// IsInIncompleteSnapshot is true if one of them is from a running snapshot, so an earlier row is retained too.
	IsInIncompleteSnapshot bool
	// KeyRetention is the reason why the key remains although the document is not live.
	KeyRetention KeyRetention
}

// KeyRetention is a reason why the key of a deleted document remains in the warehouse.
type KeyRetention int

// These are the values of KeyRetention.
const (
	KeyNotRetained KeyRetention = iota
	// KeyInCheckpoint means that a checkpoint is the resume token of one of the document's changes.
	KeyInCheckpoint
	// KeyInSnapshotLSN means that the latest snapshot started at such a token.
	KeyInSnapshotLSN
	// KeyAboveCheckpoint means that the tombstone is above the low watermark.
	KeyAboveCheckpoint
	// KeyWithoutCheckpoint means that the tombstone is retained because its database has no low watermark.
	KeyWithoutCheckpoint
	// KeyRelayed means that the tombstone is retained because the table has relayed deletes.
	KeyRelayed
)

func newEraseReport() *EraseReport {
	return &EraseReport{
		Documents: map[DocumentRef]*DocumentReport{}, KeyTypes: map[string]bool{}, OtherKeyTypes: map[int]string{},
		UnselectedMembers: map[int]bool{},
	}
}

func (r *EraseReport) trackDocument(namespace string, keyIndex int) *DocumentReport {
	ref := DocumentRef{Namespace: namespace, KeyIndex: keyIndex}
	if r.Documents[ref] == nil {
		r.Documents[ref] = &DocumentReport{}
	}
	return r.Documents[ref]
}

// matchRow is rowSelector.matchRow, and records the type of the row's key.
func (r *EraseReport) matchRow(selector *rowSelector, row *extent.Row) (keyIndex int, isSelected bool) {
	keyIndex, isSelected = selector.matchRow(row)
	if !selector.isInNamespace(row) {
		return keyIndex, isSelected
	}
	if !r.KeyTypes[row.KeyType] {
		r.KeyTypes[row.KeyType] = true
	}
	if !isSelected {
		if i, isMember := selector.matchMember(row); isMember {
			r.UnselectedMembers[i] = true
		}
	}
	for _, i := range selector.indexesByText[string(row.Key)] {
		if selector.keys[i].Type != row.KeyType {
			r.OtherKeyTypes[i] = row.KeyType
		}
	}
	return keyIndex, isSelected
}

// sampleKeyTypes reads extents until KeyTypes is not empty. The bounds of a key of a wrong type can exclude them all.
func (r *EraseReport) sampleKeyTypes(version *warehouse.Version, selector *rowSelector) (err error) {
	for i := 0; i < len(version.LiveExtents) && len(r.KeyTypes) == 0 && len(selector.keys) > 0 && err == nil; i++ {
		err = version.ScanExtent(version.LiveExtents[i], func(row *extent.Row) { r.matchRow(selector, row) })
	}
	return err
}
