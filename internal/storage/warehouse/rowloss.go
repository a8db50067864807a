package warehouse

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// Another engine can remove acknowledged rows, by a rollback to an earlier snapshot or by a delete. Neither changes
// the table's properties, so the expected row count is stored in a property.
const (
	// watermarkProperty holds a rowWatermark, as SEQUENCE:ROWS.
	watermarkProperty = "kyma.row-watermark"
	// rowLossProperty holds a recorded RowLoss, as JSON.
	rowLossProperty = "kyma.row-loss"
	totalRecordsKey = "total-records"
	totalFilesKey   = "total-data-files"
	totalSizeKey    = "total-files-size"
)

// rowWatermark is the sequence number of the last kyma-connect commit that added or purged rows, and the row count
// after that commit.
type rowWatermark struct {
	sequence int64
	rowCount int64
}

func (w rowWatermark) String() string { return fmt.Sprintf("%d:%d", w.sequence, w.rowCount) }

// RowLoss describes the rows that another engine or a repair removed from a table.
//
// A loss is first derived from the watermark. Before any further commit moves the watermark, it is recorded in the
// table, where each namespace stays listed until a new snapshot of it is complete. A crash therefore cannot hide it.
type RowLoss struct {
	// Sequence identifies the last loss. It is the sequence number of the watermark that the table fell below, or 0.
	Sequence int64 `json:"sequence"`
	// Namespaces lists the source collections whose rows may be incomplete.
	Namespaces []string `json:"namespaces"`
	// HighWaterMarks bounds the LSNs of the lost rows, by namespace.
	HighWaterMarks map[string]HighWaterMark `json:"high_water_marks,omitempty"`
	// IsUnrecorded is true if the loss is not yet in rowLossProperty.
	IsUnrecorded bool `json:"-"`
}

// NewRowLossError returns the permanent error for a table that has lost rows.
func NewRowLossError(name TableName) error {
	return fatal.New(fatal.TableRowsLost,
		fmt.Errorf("another program rolled back table %s or deleted rows from it, or the table lost a file", name),
		"Undo the other program's change, or write the rows again: run kyma-connect resync for mongo_cdc, "+
			"or load a dump that is later than the table's last change. To continue without them, run "+
			"kyma-connect compact --accept-row-loss TABLE.")
}

// GetRowLoss returns the table's RowLoss. It reads manifests only if another engine made the last commit.
func (t *Table) GetRowLoss() (RowLoss, error) { return t.computeRowLoss(t.ListExtents) }

func (t *Table) computeRowLoss(getExtents func() ([]Extent, error)) (RowLoss, error) {
	var recordedLoss RowLoss
	if lossJSON := t.Property(rowLossProperty); lossJSON != "" {
		if err := json.Unmarshal([]byte(lossJSON), &recordedLoss); err != nil {
			return RowLoss{}, fatal.New(fatal.TableIncompatible,
				fmt.Errorf("the property %s of table %s is unreadable: %w", rowLossProperty, t.Name, err),
				"Restore it from the table's previous metadata file.")
		}
	}
	if t.Sequence() == 0 {
		return recordedLoss, nil
	}
	abandonedMetadata, err := t.findAbandonedMetadata()
	sequence := abandonedMetadata.Sequence
	marksJSON := abandonedMetadata.Properties[highWaterProperty]
	if err == nil && (sequence == 0 || sequence == recordedLoss.Sequence) {
		marksJSON = t.Property(highWaterProperty)
		sequence, err = t.findUnmetWatermark(getExtents)
	}
	if err != nil || sequence == 0 {
		return recordedLoss, err
	}
	schema, err := t.StoredSchema()
	if err != nil {
		return RowLoss{}, err
	}
	marks := t.getHighWaterMarks(marksJSON, schema.Namespaces)
	return RowLoss{Sequence: sequence, Namespaces: schema.Namespaces, HighWaterMarks: marks, IsUnrecorded: true}, nil
}

// findUnmetWatermark returns the sequence number of the watermark if the table lacks some of its rows, or else 0.
func (t *Table) findUnmetWatermark(getExtents func() ([]Extent, error)) (int64, error) {
	snapshot := t.icebergTable.CurrentSnapshot()
	if snapshot != nil && isOwnSnapshot(snapshot) && snapshot.SequenceNumber == t.Sequence() {
		return 0, nil
	}
	extents, err := getExtents()
	expected := t.getWatermark()
	if err != nil || (countRows(extents) >= expected.rowCount && !t.isRolledBackPast(expected.sequence)) {
		return 0, err
	}
	return max(expected.sequence, 1), nil
}

// hintedMetadata is part of the metadata file that the version hint names.
type hintedMetadata struct {
	UUID       string            `json:"table-uuid"`
	Sequence   int64             `json:"last-sequence-number"`
	Properties map[string]string `json:"properties"`
}

// readHintedMetadata returns zero if the file that hint names is absent or invalid.
func (t *Table) readHintedMetadata(hint string) (metadata hintedMetadata, _ error) {
	metadataJSON, err := t.ReadFile(t.GetMetadataLocation(hint + ".metadata.json"))
	if err != nil || json.Unmarshal(metadataJSON, &metadata) != nil {
		return hintedMetadata{}, objectstore.IgnoreNotExist(err)
	}
	return metadata, nil
}

// findAbandonedMetadata detects a catalog that points to an earlier metadata file, which has an earlier watermark
// too. The version hint is written after a commit, so it cannot otherwise name a later file than the catalog does.
// The result is the hinted file, or zero.
func (t *Table) findAbandonedMetadata() (hintedMetadata, error) {
	hint, err := t.ReadFile(t.GetMetadataLocation(VersionHintFile))
	if err != nil ||
		catalog.ParseMetadataVersion(string(hint)) <= catalog.ParseMetadataVersion(t.icebergTable.MetadataLocation()) {
		return hintedMetadata{}, objectstore.IgnoreNotExist(err)
	}
	metadata, err := t.readHintedMetadata(string(hint))
	if err != nil || metadata.UUID != t.GetUUID() {
		return hintedMetadata{}, err
	}
	// Another process may have committed since t was loaded.
	latestTable, err := t.warehouse.catalog.LoadTable(t.ctx, t.icebergTable.Identifier())
	if err != nil || latestTable.Metadata().LastSequenceNumber() >= metadata.Sequence {
		return hintedMetadata{}, err
	}
	return metadata, nil
}

func isOwnSnapshot(snapshot *table.Snapshot) bool {
	return snapshot.Summary != nil &&
		(snapshot.Summary.Properties[phaseKey] != "" || snapshot.Summary.Properties[CommitIDKey] != "")
}

// getWatermark combines watermarkProperty with the summaries of the later snapshots that kyma-connect committed. If
// the property is absent, it uses only the summaries.
func (t *Table) getWatermark() rowWatermark {
	var storedWatermark rowWatermark
	_, _ = fmt.Sscanf(t.Property(watermarkProperty), "%d:%d", &storedWatermark.sequence, &storedWatermark.rowCount)
	latestWatermark := storedWatermark
	var ownSequence, retainedSequence int64
	for _, snapshot := range t.icebergTable.Metadata().Snapshots() {
		retainedSequence = max(retainedSequence, snapshot.SequenceNumber)
		if !isOwnSnapshot(&snapshot) || snapshot.SequenceNumber <= storedWatermark.sequence {
			continue
		}
		if snapshot.Summary.Operation != table.OpReplace {
			latestWatermark.sequence = max(latestWatermark.sequence, snapshot.SequenceNumber)
		}
		if snapshot.SequenceNumber > ownSequence {
			ownSequence = snapshot.SequenceNumber
			latestWatermark.rowCount, _ = strconv.ParseInt(snapshot.Summary.Properties[totalRecordsKey], 10, 64)
		}
	}
	// The last snapshot can expire only after a rollback.
	if storedWatermark.sequence == 0 && retainedSequence < t.Sequence() {
		latestWatermark.sequence = t.Sequence()
	}
	return latestWatermark
}

// isRolledBackPast reports whether the ancestors of the current snapshot skip a sequence number. It is false if the
// ancestors that would show this have expired.
func (t *Table) isRolledBackPast(sequence int64) bool {
	snapshot := t.icebergTable.CurrentSnapshot()
	for snapshot != nil && snapshot.SequenceNumber > sequence {
		if snapshot.ParentSnapshotID == nil {
			return false
		}
		snapshot = t.icebergTable.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	return snapshot != nil && snapshot.SequenceNumber < sequence
}

func countRows(extents []Extent) (rowCount int64) {
	for _, dataFile := range extents {
		rowCount += dataFile.RowCount
	}
	return rowCount
}

// RecordRowLoss stores the table's RowLoss without resolvedNamespaces, and resets the watermark, so that the table
// accepts commits again. sequence is the RowLoss.Sequence that the caller has resolved. RecordRowLoss returns
// ErrConflict if the table has lost more rows since then.
func (h *Head) RecordRowLoss(ctx context.Context, sequence int64, resolvedNamespaces []string) (*Version, error) {
	return h.commitUpdates(ctx, func(version *Version) ([]table.Update, error) {
		if version.RowLoss.Sequence != sequence {
			return nil, ErrConflict
		}
		remainingNamespaces := slices.DeleteFunc(slices.Clone(version.RowLoss.Namespaces), func(namespace string) bool {
			return slices.Contains(resolvedNamespaces, namespace)
		})
		marks := version.RowLoss.HighWaterMarks
		lossJSON, err := json.Marshal(RowLoss{
			Sequence: sequence, Namespaces: remainingNamespaces, HighWaterMarks: marks,
		})
		if err != nil {
			return nil, err
		}
		updates, err := version.buildFence(false)
		watermark := rowWatermark{sequence: version.Sequence() + 1, rowCount: countRows(version.LiveExtents)}
		return append(updates, table.NewSetPropertiesUpdate(iceberg.Properties{
			rowLossProperty:   string(lossJSON),
			highWaterProperty: version.mergeHighWaterMarks(marks),
			watermarkProperty: watermark.String(),
		})), err
	})
}
