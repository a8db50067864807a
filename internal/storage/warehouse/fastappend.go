package warehouse

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
)

// writeFastAppend writes the manifest and the manifest list of a snapshot that only adds the new extents, at a fraction
// of the cost of iceberg-go's transaction (see manifestio). It returns nil if the commit needs that transaction:
// to merge manifests, to expire snapshots, or because another engine has changed the table.
func (c *Commit) writeFastAppend(summary map[string]string) (*table.Snapshot, error) {
	base := c.baseTable
	spec := base.icebergTable.Spec()
	parent := base.icebergTable.CurrentSnapshot()
	if len(c.dataFiles) == 0 || base.isExpiryDue() || base.GetFormatVersion() != icebergFormatVersion ||
		spec.ID() != iceberg.UnpartitionedSpec.ID() || base.Property(table.WriteMetadataPathKey) != "" ||
		(parent != nil && (!isOwnSnapshot(parent) || parent.Summary.Properties[totalRecordsKey] == "")) {
		return nil, nil
	}
	manifests, err := base.readCurrentManifests()
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, isManifestEmpty)
	minMergeCount := base.icebergTable.Properties().
		GetInt(table.ManifestMinMergeCountKey, table.ManifestMinMergeCountDefault)
	if len(manifests)+1 >= minMergeCount {
		return nil, nil
	}
	snapshot := &table.Snapshot{
		SnapshotID: 1 + rand.Int64N(1<<62), SequenceNumber: base.Sequence() + 1, SchemaID: new(c.icebergSchema.ID),
		Summary: c.buildAppendSummary(summary),
	}
	if parent != nil {
		snapshot.ParentSnapshotID = new(parent.SnapshotID)
	}
	commitID := uuid.New()
	manifest, err := c.writeAddedManifest(base.GetMetadataLocation(commitID.String()+"-m0.avro"), snapshot.SnapshotID)
	if err != nil {
		return nil, err
	}
	content, err := manifestio.EncodeList(icebergFormatVersion, snapshot, slices.Insert(manifests, 0, manifest))
	if err != nil {
		return nil, err
	}
	snapshot.ManifestList = base.GetMetadataLocation(fmt.Sprintf("snap-%d-0-%s.avro", snapshot.SnapshotID, commitID))
	err = base.WriteFile(snapshot.ManifestList, content)
	snapshot.TimestampMs = time.Now().UnixMilli()
	return snapshot, err
}

func (c *Commit) writeAddedManifest(location string, snapshotID int64) (iceberg.ManifestFile, error) {
	var content bytes.Buffer
	writer, err := manifestio.NewWriter(icebergFormatVersion, &content, *iceberg.UnpartitionedSpec, c.icebergSchema,
		snapshotID, iceberg.ManifestContentData)
	if err != nil {
		return nil, err
	}
	for _, dataFile := range c.dataFiles {
		err = cmp.Or(err, writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, dataFile)))
	}
	if err = cmp.Or(err, writer.Close()); err != nil {
		return nil, err
	}
	if err := c.baseTable.WriteFile(location, content.Bytes()); err != nil {
		return nil, err
	}
	return writer.ToManifestFile(location, int64(content.Len()))
}

// buildAppendSummary returns properties with the standard counters.
func (c *Commit) buildAppendSummary(properties map[string]string) *table.Summary {
	addedCounts := map[string]int64{
		"data-files": int64(len(c.dataFiles)), "delete-files": 0, "position-deletes": 0, "equality-deletes": 0,
	}
	for _, dataFile := range c.dataFiles {
		addedCounts["records"] += dataFile.Count()
		addedCounts["files-size"] += dataFile.FileSizeBytes()
	}
	summary := &table.Summary{Operation: table.OpAppend, Properties: c.baseTable.copySummaryProperties("total-")}
	for name, count := range addedCounts {
		summary.Properties["total-"+name] = strconv.FormatInt(summary.Properties.GetInt64("total-"+name, 0)+count, 10)
		if count > 0 {
			summary.Properties["added-"+name] = strconv.FormatInt(count, 10)
		}
	}
	maps.Copy(summary.Properties, properties)
	return summary
}

// commitFastAppend commits the changes of txn, which has no snapshot, followed by snapshot.
func (t *Table) commitFastAppend(
	ctx context.Context, txn *table.Transaction, snapshot *table.Snapshot,
) (*Table, error) {
	commit, err := txn.TableCommit()
	if err != nil {
		return nil, err
	}
	metadata := t.icebergTable.Metadata()
	if len(commit.Updates) == 0 { // Otherwise the transaction has these requirements.
		commit.Requirements = []table.Requirement{
			table.AssertTableUUID(metadata.TableUUID()),
			table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID),
		}
	}
	builder, err := table.MetadataBuilderFromBase(metadata, "")
	if err != nil {
		return nil, err
	}
	catalogTable, err := t.catalogTable.Commit(ctx, commit.Requirements, append(commit.Updates,
		table.NewAddSnapshotUpdate(snapshot),
		builder.NewRetainingSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef)))
	if err != nil {
		return nil, err
	}
	newTable := t.copyWithCatalogTable(catalogTable)
	newTable.removeUnloggedMetadata(t)
	return newTable, nil
}
