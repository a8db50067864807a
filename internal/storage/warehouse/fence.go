package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
)

// fenceProperty holds the sequence number and the time of the last fence.
const fenceProperty = "kyma.fence"

// LastFence returns the sequence number and the time of the last fence, or zeros.
func (t *Table) LastFence() (sequence int64, committedAt time.Time) {
	var unixMillis int64
	_, _ = fmt.Sscanf(t.Property(fenceProperty), "%d@%d", &sequence, &unixMillis)
	return sequence, time.UnixMilli(unixMillis)
}

// CommitFence commits a snapshot that changes no row. A commit that began before the fence can no longer succeed with
// the files that it has written. A file that existed before the fence and is unreferenced after it therefore stays
// unreferenced, and no timestamp is needed to distinguish an orphan file from the extent of a slow writer.
//
// If expireSnapshots is true, the fence also expires every earlier snapshot that has no tag or branch. Otherwise
// the fence of a current-state table expires its old snapshots, as its other commits do.
func (h *Head) CommitFence(ctx context.Context, expireSnapshots bool) (*Version, error) {
	return h.commitUpdates(ctx, func(version *Version) ([]table.Update, error) {
		if err := version.CheckRowLossRecorded(); err != nil {
			return nil, err
		}
		return version.buildFence(expireSnapshots)
	})
}

// CommitPurgeFence commits a fence that sets properties and, unless gc.enabled is false, expires the earlier snapshots.
func (h *Head) CommitPurgeFence(ctx context.Context, properties map[string]string) error {
	_, err := h.commitUpdates(ctx, func(version *Version) ([]table.Update, error) {
		updates, err := version.buildFence(version.IsGCEnabled())
		return append(updates, table.NewSetPropertiesUpdate(properties)), err
	})
	return err
}

func (t *Table) buildFence(expireSnapshots bool) ([]table.Update, error) {
	snapshot, err := t.writeEmptySnapshot()
	if err != nil {
		return nil, err
	}
	builder, err := table.MetadataBuilderFromBase(t.icebergTable.Metadata(), "")
	if err != nil {
		return nil, err
	}
	properties := iceberg.Properties{fenceProperty: fmt.Sprintf("%d@%d", snapshot.SequenceNumber, snapshot.TimestampMs)}
	if t.hasUndatedPurge() { // Removals.PurgedUntil would otherwise advance with every commit.
		properties[purgedUntilProperty] = fmt.Sprint(t.GetUpdateTime().UnixMilli())
	}
	updates := []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		builder.NewRetainingSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef),
		table.NewSetPropertiesUpdate(properties),
	}
	var expiredSnapshots []table.Snapshot
	if expireSnapshots {
		refsBySnapshot := t.GetRefsBySnapshot()
		expiredSnapshots = slices.DeleteFunc(slices.Clone(t.icebergTable.Metadata().Snapshots()),
			func(snapshot table.Snapshot) bool { return refsBySnapshot[snapshot.SnapshotID] != "" })
	} else if t.isCurrentState && !t.hasUnverifiedSnapshot() {
		expiredSnapshots = t.selectExpiredSnapshots(false)
	}
	expiredIDs, err := t.recordExpiries(expiredSnapshots)
	if len(expiredIDs) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(expiredIDs, false))
	}
	return updates, err
}

// GetRefsBySnapshot maps a snapshot ID to the name of a tag or a branch that references it, except main.
func (t *Table) GetRefsBySnapshot() map[int64]string {
	names := map[int64]string{}
	for name, ref := range t.icebergTable.Metadata().Refs() {
		if name != table.MainBranch {
			names[ref.SnapshotID] = name
		}
	}
	return names
}

// writeEmptySnapshot writes the manifest list of a snapshot that changes no row. It omits the metadata that may contain
// a value of a purged row: the manifests of removed extents, which have column bounds, and the key in the maximum LSN.
func (t *Table) writeEmptySnapshot() (*table.Snapshot, error) {
	manifests, err := t.readCurrentManifests()
	if err != nil {
		return nil, err
	}
	snapshot := &table.Snapshot{
		SnapshotID: 1 + rand.Int64N(1<<62), SequenceNumber: t.Sequence() + 1, TimestampMs: time.Now().UnixMilli(),
		SchemaID: &t.icebergTable.Schema().ID,
		Summary: &table.Summary{
			Operation:  table.OpReplace,
			Properties: t.copySummaryProperties(phaseKey, maxLSNKey, WatermarkKey, CommitIDKey, "total-"),
		},
	}
	if position, ok := change.ParseLSNPosition(snapshot.Summary.Properties[maxLSNKey]); ok {
		snapshot.Summary.Properties[maxLSNKey] = position.LSN()
	}
	if parent := t.icebergTable.CurrentSnapshot(); parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	return snapshot, t.writeManifestList(snapshot, slices.DeleteFunc(manifests, isManifestEmpty))
}

// writeManifestList writes a new manifest list for snapshot, and sets its location and its row lineage fields.
func (t *Table) writeManifestList(snapshot *table.Snapshot, manifests []iceberg.ManifestFile) error {
	if t.hasRowLineage() {
		t.reserveRowIDs(snapshot, manifests)
	}
	content, err := manifestio.EncodeList(t.GetFormatVersion(), snapshot, manifests)
	if err != nil {
		return err
	}
	snapshot.ManifestList = t.GetMetadataLocation(fmt.Sprintf("snap-%d-0-%s.avro", snapshot.SnapshotID, uuid.New()))
	return t.WriteFile(snapshot.ManifestList, content)
}

// TruncateMetadataLog removes the existing metadata files from the metadata log. It commits a log limit of 1, and then
// restores the limit.
func (h *Head) TruncateMetadataLog(ctx context.Context) error {
	version, err := h.GetVersion(false)
	if err != nil {
		return err
	}
	const key = table.MetadataPreviousVersionsMaxKey
	logLimit := cmp.Or(version.Property(key), fmt.Sprint(table.MetadataPreviousVersionsMaxDefault))
	if logLimit == "1" { // An earlier call was interrupted between its two commits.
		logLimit = fmt.Sprint(retainedSnapshotCount)
	}
	for _, value := range []string{"1", logLimit} {
		_, err := h.commitUpdates(ctx, func(*Version) ([]table.Update, error) {
			return []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{key: value})}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ListUnusedSchemas returns the IDs of the Iceberg schemas that no snapshot uses. Each new column adds a complete
// schema to the metadata, which every later commit parses and writes.
func (t *Table) ListUnusedSchemas() (ids []int) {
	usedIDs := map[int]bool{t.icebergTable.Schema().ID: true}
	for _, snapshot := range t.icebergTable.Metadata().Snapshots() {
		if snapshot.SchemaID != nil {
			usedIDs[*snapshot.SchemaID] = true
		}
	}
	for _, schema := range t.icebergTable.Metadata().Schemas() {
		if !usedIDs[schema.ID] {
			ids = append(ids, schema.ID)
		}
	}
	return ids
}

// DropUnusedSchemas removes the schemas that ListUnusedSchemas returns.
func (h *Head) DropUnusedSchemas(ctx context.Context) error {
	_, err := h.commitUpdates(ctx, func(version *Version) ([]table.Update, error) {
		return []table.Update{table.NewRemoveSchemasUpdate(version.ListUnusedSchemas())}, nil
	})
	return err
}

// commitUpdates commits updates that an iceberg-go transaction cannot express, and retries after a conflict. It returns
// a version that includes them.
func (h *Head) commitUpdates(
	ctx context.Context, buildUpdates func(*Version) ([]table.Update, error),
) (*Version, error) {
	backOff := retry.NewConflictBackOff()
	for attempt := 1; ; attempt++ {
		version, err := h.GetVersion(false)
		if err != nil {
			return nil, err
		}
		h.InvalidateVersion()
		updates, err := buildUpdates(version)
		if err != nil {
			return nil, err
		}
		var parentID *int64
		if snapshot := version.icebergTable.CurrentSnapshot(); snapshot != nil {
			parentID = &snapshot.SnapshotID
		}
		err = h.warehouse.catalog.CommitUpdates(ctx, version.icebergTable.Identifier(), []table.Requirement{
			table.AssertTableUUID(version.icebergTable.Metadata().TableUUID()),
			table.AssertRefSnapshotID(table.MainBranch, parentID),
			table.AssertCurrentSchemaID(version.icebergTable.Schema().ID),
		}, updates)
		if err == nil {
			newVersion, err := h.GetVersion(false)
			if err == nil {
				err = newVersion.WriteVersionHint()
			}
			if err == nil {
				newVersion.removeUnloggedMetadata(version.Table)
			}
			return newVersion, err
		}
		if !errors.Is(err, ErrConflict) || attempt == maxCommitAttempts {
			return nil, err
		}
		if err := retry.Wait(ctx, backOff); err != nil {
			return nil, err
		}
	}
}
