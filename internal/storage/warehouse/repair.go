package warehouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
)

// RepairOptions configures RepairHistory.
type RepairOptions struct {
	DryRun bool
	// ListOrphans returns the names of the files that maintenance has found unreferenced. files is the listing of the
	// directory of history.
	ListOrphans func(history *Table, files []File) (map[string]bool, error)
}

// Repair is the result of RepairHistory, or its estimate for a dry run.
type Repair struct {
	// Files is empty if the history was intact.
	Files []DamagedFile
	// Loss is nil if every row was recovered.
	Loss *LostHistory
	// Namespaces lists the collections that need a snapshot, because of this loss or an earlier one.
	Namespaces []string
}

// RepairHistory removes the damaged files from the history name, or returns ErrNoTable. It decodes every data file.
//
// One commit removes the files and records a RowLoss, so the history never appears to be complete with a gap. The
// current-state table keeps its rows until a snapshot supersedes that gap. No file is deleted.
func (w *Warehouse) RepairHistory(ctx context.Context, name TableName, options RepairOptions) (Repair, error) {
	var repair Repair
	confirmedFiles, err := w.FindDamagedFiles(ctx, name, CheckContent)
	if err != nil || len(confirmedFiles) == 0 {
		return repair, err
	}
	var history *Table
	if confirmedFiles[0].Kind == KindMetadataFile {
		repair.Files = confirmedFiles
		if history, repair.Loss, err = w.replaceMetadata(ctx, name, confirmedFiles[0].Location, options); err != nil {
			return repair, err
		}
		// That file can be an earlier state, which references other damaged files.
		if confirmedFiles, err = history.ListDamagedFiles(CheckContent); err != nil {
			return repair, err
		}
	}
	backOff := retry.NewConflictBackOff()
	for attempt := 1; ; attempt++ {
		if history == nil {
			if history, err = w.LoadTable(ctx, name); err != nil {
				return repair, err
			}
		}
		result, err := history.removeDamagedFiles(ctx, repair, confirmedFiles, options)
		if !errors.Is(err, ErrConflict) || attempt == maxCommitAttempts {
			return result, err
		}
		history = nil
		if err := retry.Wait(ctx, backOff); err != nil {
			return repair, err
		}
	}
}

// removeDamagedFiles commits a repairPlan on t, and returns repair with its results.
func (t *Table) removeDamagedFiles(
	ctx context.Context, repair Repair, confirmedFiles []DamagedFile, options RepairOptions,
) (Repair, error) {
	if err := t.CheckWritable(); err != nil {
		return repair, err
	}
	// Since the check, a commit may have merged a manifest that has been lost, or the user may have restored a file.
	files, err := t.ListDamagedFiles(CheckSizes)
	if err != nil {
		return repair, err
	}
	for _, file := range confirmedFiles {
		if file.Kind == KindDataFile && !file.IsMissing && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	plan, err := t.planRepair(files, options)
	if err != nil {
		return repair, err
	}
	rowLoss, err := t.buildRowLoss(plan)
	if err != nil {
		return repair, err
	}
	repair.Files = slices.Concat(repair.Files, plan.damagedFiles)
	repair.Namespaces = rowLoss.Namespaces
	if plan.loss != nil {
		repair.Loss = mergeLosses(repair.Loss, plan.loss)
	}
	if options.DryRun || len(plan.damagedFiles) == 0 {
		return repair, nil
	}
	return repair, t.commitRepair(ctx, plan, rowLoss)
}

// buildRowLoss returns the RowLoss that the commit of plan records. Its new Sequence rebuilds the current-state table.
func (t *Table) buildRowLoss(plan *repairPlan) (RowLoss, error) {
	// Only the row count matters. It reveals an unrecorded loss that another engine has caused.
	rowLoss, err := t.computeRowLoss(func() ([]Extent, error) { return []Extent{{RowCount: plan.baseRowCount}}, nil })
	if err != nil {
		return rowLoss, err
	}
	rowLoss.Sequence = t.Sequence() + 1
	if plan.loss == nil {
		return rowLoss, nil
	}
	tableSchema, err := t.StoredSchema()
	if err != nil {
		return rowLoss, err
	}
	namespaces := slices.Concat(rowLoss.Namespaces, tableSchema.Namespaces)
	rowLoss.Namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	rowLoss.HighWaterMarks = t.getHighWaterMarks(t.mergeHighWaterMarks(rowLoss.HighWaterMarks), rowLoss.Namespaces)
	return rowLoss, nil
}

// commitRepair commits a fence that has the files of plan. It expires the earlier snapshots, which are unreadable.
func (t *Table) commitRepair(ctx context.Context, plan *repairPlan, rowLoss RowLoss) error {
	snapshot, err := t.writeRepairSnapshot(plan)
	if err != nil {
		return err
	}
	lossJSON, _ := json.Marshal(rowLoss) // Every member is serializable.
	properties := iceberg.Properties{
		fenceProperty:     fmt.Sprintf("%d@%d", snapshot.SequenceNumber, snapshot.TimestampMs),
		rowLossProperty:   string(lossJSON),
		watermarkProperty: rowWatermark{snapshot.SequenceNumber, plan.totals.rowCount}.String(),
	}
	if plan.loss != nil {
		properties[lostHistoryProperty] = appendLostHistory(t.ListLostHistory(), *plan.loss)
	}
	metadata := t.icebergTable.Metadata()
	builder, err := table.MetadataBuilderFromBase(metadata, "")
	if err != nil {
		return err
	}
	refsBySnapshot := t.GetRefsBySnapshot()
	expiredIDs, err := t.recordExpiries(slices.DeleteFunc(slices.Clone(metadata.Snapshots()),
		func(snapshot table.Snapshot) bool {
			return refsBySnapshot[snapshot.SnapshotID] != "" || !t.IsGCEnabled()
		}))
	if err != nil {
		return err
	}
	err = t.warehouse.catalog.CommitUpdates(ctx, t.icebergTable.Identifier(), []table.Requirement{
		table.AssertTableUUID(metadata.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID),
	}, []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		builder.NewRetainingSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef),
		table.NewSetPropertiesUpdate(properties),
		table.NewRemoveSnapshotsUpdate(expiredIDs, false),
	})
	t.ScheduleHintCheck()
	return err
}

func (t *Table) writeRepairSnapshot(plan *repairPlan) (*table.Snapshot, error) {
	summary := &table.Summary{Operation: table.OpReplace, Properties: t.copySummaryProperties(phaseKey, "total-")}
	if plan.loss != nil {
		summary.Operation = table.OpDelete
	}
	summary.Properties[phaseKey] = cmp.Or(summary.Properties[phaseKey], "streaming") // See isOwnSnapshot.
	summary.Properties[totalFilesKey] = strconv.FormatInt(plan.totals.fileCount, 10)
	summary.Properties[totalRecordsKey] = strconv.FormatInt(plan.totals.rowCount, 10)
	summary.Properties[totalSizeKey] = strconv.FormatInt(plan.totals.byteCount, 10)
	snapshot := &table.Snapshot{
		SnapshotID: 1 + rand.Int64N(1<<62), SequenceNumber: t.Sequence() + 1, TimestampMs: time.Now().UnixMilli(),
		SchemaID: &t.icebergTable.Schema().ID, Summary: summary,
		ParentSnapshotID: &t.icebergTable.CurrentSnapshot().SnapshotID,
	}
	manifests := slices.Clone(plan.intactManifests)
	for specID, entries := range plan.entriesBySpec {
		for chunk := range slices.Chunk(entries, maxManifestEntries) {
			manifest, err := t.writeRepairManifest(snapshot.SnapshotID, specID, chunk)
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, manifest)
		}
	}
	return snapshot, t.writeManifestList(snapshot, manifests)
}

// writeRepairManifest writes entries as existing files, except those that have no sequence number.
func (t *Table) writeRepairManifest(
	snapshotID int64, specID int, entries []iceberg.ManifestEntry,
) (iceberg.ManifestFile, error) {
	spec := cmp.Or(t.icebergTable.Metadata().PartitionSpecByID(specID), iceberg.UnpartitionedSpec)
	var content bytes.Buffer
	writer, err := manifestio.NewWriter(
		t.GetFormatVersion(), &content, *spec, t.icebergTable.Schema(), snapshotID, iceberg.ManifestContentData)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.FileSequenceNumber() == nil {
			err = cmp.Or(err, writer.Add(entry))
		} else {
			err = cmp.Or(err, writer.Existing(entry))
		}
	}
	if err = cmp.Or(err, writer.Close()); err != nil {
		return nil, err
	}
	location := t.GetMetadataLocation(ExtentPrefix + uuid.New().String() + "-m0.avro")
	manifest, err := writer.ToManifestFile(location, int64(content.Len()))
	if err != nil {
		return nil, err
	}
	return manifest, t.WriteFile(location, content.Bytes())
}
