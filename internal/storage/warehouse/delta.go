package warehouse

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
)

// deletionVectorVersion is the first Iceberg format version that has deletion vectors.
const deletionVectorVersion = 3

// Delta is a commit in progress to a current-state table. It succeeds only on the snapshot on which it began, so its
// row positions are never applied to files that another process has changed.
//
// It writes its own manifests. An iceberg-go transaction cannot replace a position delete file in one snapshot, and
// reads every manifest of the table to remove a file.
type Delta struct {
	// Properties are set on the table, and Summary is added to the summary of the snapshot.
	Properties, Summary map[string]string
	// IsRewrite is true if the commit changes no row.
	IsRewrite bool
	// ExpiresAllSnapshots is true if earlier snapshots may reference damaged files.
	ExpiresAllSnapshots bool

	base          *FileSet
	schema        *iceberg.Schema
	layout        deltaLayout
	formatVersion int
	snapshotID    int64

	mu               sync.Mutex
	writtenLocations []string
}

// BeginDelta starts a commit. columns are extent.ObservedAtColumn and the logical columns, with their IDs. The commit
// upgrades the table if its Iceberg format version is less than minFormatVersion.
func (s *FileSet) BeginDelta(columns []extent.Column, minFormatVersion int) *Delta {
	delta := &Delta{
		Properties: map[string]string{}, Summary: map[string]string{},
		base: s, schema: s.buildCurrentSchema(columns), snapshotID: 1 + rand.Int64N(1<<62),
		formatVersion: max(minFormatVersion, s.GetFormatVersion()),
	}
	_ = delta.SetLayout(&layout.Layout{}) // Only a sort field can be invalid.
	delta.layout.isDefault = false
	return delta
}

// GetFormatVersion returns the table's Iceberg format version.
func (t *Table) GetFormatVersion() int { return t.icebergTable.Metadata().FormatVersion() }

// GetLastFieldID returns the value that Table.GetLastFieldID will have after the commit.
func (d *Delta) GetLastFieldID() int { return max(d.base.GetLastFieldID(), d.schema.HighestFieldID()) }

// CountWrittenFiles returns the number of data, delete and manifest files that the commit has written.
func (d *Delta) CountWrittenFiles() int { return len(d.writtenLocations) }

// ParquetWriteFunc writes a Parquet file, and returns its footer and size.
type ParquetWriteFunc func(output io.Writer) (*metadata.FileMetaData, int64, error)

// AddFile writes one durable data file. A later Delta can commit it too, if no fence precedes that one. AddFile is safe
// for concurrent use. partitionValues has an element for each partition field of the layout.
func (d *Delta) AddFile(write ParquetWriteFunc, partitionValues ...any) (*DataFile, error) {
	valuesByFieldID := map[int]any{}
	for i, value := range partitionValues {
		valuesByFieldID[d.layout.spec.Field(i).FieldID] = value
	}
	entry, err := d.base.writeParquetFile(table.DataFileArgs{
		Schema: d.schema, Content: iceberg.EntryContentData, FilePath: d.newDataLocation(".parquet"),
		Properties: maps.Clone(d.base.icebergTable.Properties()),
		Spec:       d.layout.spec, PartitionValues: valuesByFieldID, SortOrderID: d.layout.sortOrder.OrderID(),
	}, write)
	if err != nil {
		return nil, err
	}
	return &DataFile{Extent: newExtent(entry), Partition: newPartition(entry), uncommittedEntry: entry}, nil
}

func (d *Delta) trackFile(location string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writtenLocations = append(d.writtenLocations, location)
	return location
}

// Abort deletes the files that d has written. It must not be called after Head.CommitDelta.
func (d *Delta) Abort() {
	for _, location := range d.writtenLocations {
		_ = d.base.RemoveFile(location) // Orphan file removal deletes a file that remains.
	}
}

// CommitDelta makes files the content of the table, omitting those whose rows are all deleted. After ErrConflict, the
// commit was not applied. After any other error it may have been. The result can include later commits of other
// processes, because a REST catalog can load the table again for its response.
func (h *Head) CommitDelta(ctx context.Context, delta *Delta, files []*DataFile) (*FileSet, error) {
	h.InvalidateVersion()
	snapshot, manifests, err := delta.writeSnapshot(RemoveEmptyFiles(files))
	var updates []table.Update
	if err == nil {
		updates, err = delta.buildUpdates(snapshot)
	}
	if err != nil {
		delta.Abort()
		return nil, err
	}
	baseMetadata := delta.base.icebergTable.Metadata()
	catalogTable, err := delta.base.catalogTable.Commit(ctx, append(delta.listLayoutRequirements(),
		table.AssertTableUUID(baseMetadata.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID),
		table.AssertCurrentSchemaID(delta.base.icebergTable.Schema().ID),
		table.AssertLastAssignedFieldID(baseMetadata.LastColumnID()),
	), updates)
	if errors.Is(err, ErrConflict) {
		err = delta.abortUnlessCommitted(err)
	}
	if err != nil {
		return nil, err
	}
	committedTable := delta.base.copyWithCatalogTable(catalogTable)
	h.recordState(committedTable)
	h.version = &Version{Table: committedTable}
	_ = committedTable.WriteVersionHint() // It schedules a check, which writes the hint again after a failure.
	committedTable.removeUnloggedMetadata(delta.base.Table)
	fileSet := &FileSet{Table: committedTable, Files: listDataFiles(manifests), manifests: manifests}
	currentSnapshot := committedTable.icebergTable.CurrentSnapshot()
	if currentSnapshot == nil || currentSnapshot.SnapshotID != delta.snapshotID {
		return committedTable.ReadFileSet(fileSet)
	}
	return fileSet, nil
}

var errOutcomeUnknown = errors.New("the commit's outcome is unknown, because its snapshot may have expired")

// abortUnlessCommitted handles a conflict. A resent request conflicts with its own first attempt, so only the presence
// of another snapshot with the commit's sequence number, or of none yet, proves that it was not applied.
func (d *Delta) abortUnlessCommitted(conflictErr error) error {
	if d.base.warehouse.catalog.Kind() != catalog.SQLite {
		latestTable, err := d.base.warehouse.LoadCurrentTable(d.base.ctx, d.base.Name)
		if err != nil || latestTable.isSnapshotExpired(d.base.Sequence()+1) {
			return errOutcomeUnknown
		}
	}
	d.Abort()
	return conflictErr
}

func (d *Delta) buildUpdates(snapshot *table.Snapshot) (updates []table.Update, _ error) {
	baseMetadata := d.base.icebergTable.Metadata()
	if d.formatVersion > baseMetadata.FormatVersion() {
		updates = append(updates, table.NewUpgradeFormatVersionUpdate(d.formatVersion))
	}
	if d.schema.ID != d.base.icebergTable.Schema().ID {
		const lastAddedSchemaID = -1
		updates = append(updates,
			table.NewAddSchemaUpdate(d.schema), table.NewSetCurrentSchemaUpdate(lastAddedSchemaID))
	}
	updates = append(updates, d.buildLayoutUpdates()...)
	builder, err := table.MetadataBuilderFromBase(baseMetadata, "")
	if err != nil {
		return nil, err
	}
	properties := maps.Clone(d.Properties)
	maps.DeleteFunc(properties, func(key, value string) bool { return d.base.Property(key) == value })
	updates = append(updates, table.NewAddSnapshotUpdate(snapshot),
		builder.NewRetainingSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef),
		table.NewSetPropertiesUpdate(properties))
	expiredIDs, err := d.base.recordExpiries(d.base.selectExpiredSnapshots(d.ExpiresAllSnapshots))
	if len(expiredIDs) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(expiredIDs, false))
	}
	return updates, err
}

// SetSchemaJSON stores the history's schema of record, which Table.StoredSchema then returns.
func (d *Delta) SetSchemaJSON(schemaJSON string) { d.Properties[schemaProperty] = schemaJSON }
