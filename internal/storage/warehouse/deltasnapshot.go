package warehouse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
)

const (
	// A commit merges the manifests of fewer than smallManifestEntries entries once there are maxSmallManifests.
	smallManifestEntries = 64
	maxSmallManifests    = 8
	// maxManifestEntries limits the cost of removing a file, which rewrites its manifest.
	maxManifestEntries = 512
)

// writeSnapshot writes the delete files, the manifests and the manifest list for a table that consists of files.
func (d *Delta) writeSnapshot(files []*DataFile) (*table.Snapshot, []*manifestSummary, error) {
	retainedIDs := map[string]bool{}
	var addedFiles []iceberg.DataFile
	var changedFiles []*DataFile
	for _, file := range files {
		retainedIDs[file.Location] = true
		retainedIDs[file.deleteFileID] = true
		if file.uncommittedEntry != nil {
			addedFiles = append(addedFiles, file.uncommittedEntry)
		}
		if file.DeletedCount > 0 && file.deleteFileID == "" {
			changedFiles = append(changedFiles, file)
		}
	}
	var dataManifests, deleteManifests []*manifestSummary
	var writers errgroup.Group
	writers.Go(func() (err error) {
		dataManifests, err = d.updateManifests(iceberg.ManifestContentData, addedFiles, retainedIDs, nil)
		return err
	})
	writers.Go(func() error {
		deleteFiles, err := d.writeDeleteFiles(changedFiles)
		if err == nil {
			deleteManifests, err = d.updateManifests(
				iceberg.ManifestContentDeletes, deleteFiles, retainedIDs, changedFiles)
		}
		return err
	})
	if err := writers.Wait(); err != nil {
		return nil, nil, err
	}
	manifests := slices.Concat(dataManifests, deleteManifests)
	listName := fmt.Sprintf("snap-%d-0-%s.avro", d.snapshotID, uuid.New())
	snapshot := &table.Snapshot{
		SnapshotID: d.snapshotID, SequenceNumber: d.base.Sequence() + 1, TimestampMs: time.Now().UnixMilli(),
		SchemaID: new(d.schema.ID), Summary: d.buildSummary(manifests),
		ManifestList: d.trackFile(d.base.GetMetadataLocation(listName)),
	}
	if parent := d.base.icebergTable.CurrentSnapshot(); parent != nil {
		snapshot.ParentSnapshotID = new(parent.SnapshotID)
	}
	return snapshot, manifests, d.writeManifestList(snapshot, manifests)
}

// writeManifestList also updates manifests with the sequence numbers and row IDs that the list assigns.
func (d *Delta) writeManifestList(snapshot *table.Snapshot, manifests []*manifestSummary) error {
	manifestFiles := make([]iceberg.ManifestFile, len(manifests))
	for i, manifest := range manifests {
		manifestFiles[i] = manifest.ManifestFile
	}
	if d.formatVersion >= deletionVectorVersion {
		d.base.reserveRowIDs(snapshot, manifestFiles)
	}
	content, manifestFiles, err := manifestio.EncodeAndAssignList(d.formatVersion, snapshot, manifestFiles)
	if err != nil {
		return err
	}
	for i, manifest := range manifests {
		manifests[i] = &manifestSummary{ManifestFile: manifestFiles[i], entries: manifest.entries}
	}
	return d.base.WriteFile(snapshot.ManifestList, content)
}

// plannedEntry is an entry of a new manifest.
type plannedEntry struct {
	status  iceberg.ManifestEntryStatus
	entry   iceberg.ManifestEntry
	summary entrySummary
}

// updateManifests returns the manifests of one content type, with addedFiles and without the files that are not in
// retainedIDs. If addedFiles are delete files, each has the deleted rows of the same element of referencedFiles.
func (d *Delta) updateManifests(
	content iceberg.ManifestContent, addedFiles []iceberg.DataFile, retainedIDs map[string]bool,
	referencedFiles []*DataFile,
) ([]*manifestSummary, error) {
	var entries, removals []plannedEntry
	for i, file := range addedFiles {
		summary := entrySummary{Extent: newExtent(file), partition: newPartition(file), id: getFileID(file)}
		summary.Sequence = d.base.Sequence() + 1
		if referencedFiles != nil {
			summary.deletedRows = referencedFiles[i].getDeletesByLocation()
		}
		// An entry without a sequence number inherits that of the snapshot.
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &d.snapshotID, nil, nil, file)
		entries = append(entries, plannedEntry{iceberg.EntryStatusADDED, entry, summary})
	}
	manifests, replacedManifests := d.base.selectManifests(content, retainedIDs)
	for _, manifest := range replacedManifests {
		oldEntries, err := d.base.readManifestEntries(manifest.ManifestFile)
		if err != nil {
			return nil, errors.Join(ErrManifestUnreadable, err)
		}
		summaries := map[string]entrySummary{}
		for _, summary := range manifest.entries {
			summaries[summary.id] = summary
		}
		for _, entry := range oldEntries {
			if id := getFileID(entry.DataFile()); retainedIDs[id] {
				entries = append(entries, plannedEntry{iceberg.EntryStatusEXISTING, entry, summaries[id]})
				continue
			}
			if entry, err = d.removeDocumentValues(entry); err != nil {
				return nil, err
			}
			removals = append(removals, plannedEntry{status: iceberg.EntryStatusDELETED, entry: entry})
		}
	}
	if d.layout.spec.NumFields() == 0 {
		newManifests, err := d.writeManifests(content, d.layout.spec, append(entries, removals...))
		return append(manifests, newManifests...), err
	}
	slices.SortStableFunc(entries, func(a, b plannedEntry) int { // That narrows the partition summaries.
		aKey, bKey := a.summary.partition.Key, b.summary.partition.Key
		return cmp.Or(cmp.Compare(len(aKey), len(bKey)), strings.Compare(aKey, bKey))
	})
	newManifests, err := d.writeManifests(content, d.layout.spec, entries)
	if err != nil {
		return nil, err
	}
	removalManifests, err := d.writeManifests(content, d.layout.unpartitionedSpec, removals)
	return slices.Concat(manifests, newManifests, removalManifests), err
}

func (d *Delta) writeManifests(
	content iceberg.ManifestContent, spec iceberg.PartitionSpec, entries []plannedEntry,
) (manifests []*manifestSummary, _ error) {
	for chunk := range slices.Chunk(entries, maxManifestEntries) {
		manifest, err := d.writeManifest(content, spec, chunk)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// removeDocumentValues returns the entry of a removed file without its bounds and its partition, which a purge may have
// to erase. The spec of that partition may also have a column that the table has lost.
func (d *Delta) removeDocumentValues(entry iceberg.ManifestEntry) (iceberg.ManifestEntry, error) {
	file := entry.DataFile()
	if file.ContentType() != iceberg.EntryContentData && len(file.Partition()) == 0 {
		return entry, nil
	}
	builder, err := iceberg.NewDataFileBuilder(d.layout.unpartitionedSpec, file.ContentType(), file.FilePath(),
		file.FileFormat(), nil, nil, nil, file.Count(), file.FileSizeBytes())
	if err != nil {
		return nil, err
	}
	if location := file.ReferencedDataFile(); location != nil {
		builder.ReferencedDataFile(*location)
	}
	if offset, size := file.ContentOffset(), file.ContentSizeInBytes(); offset != nil && size != nil {
		builder.ContentOffset(*offset).ContentSizeInBytes(*size)
	}
	return iceberg.NewManifestEntry(entry.Status(), new(entry.SnapshotID()), new(entry.DataSequenceNumber()),
		entry.FileSequenceNumber(), builder.Build()), nil
}

// ErrManifestUnreadable is joined to the error for a manifest that a FileSet has cached and a Delta cannot read again.
var ErrManifestUnreadable = errors.New("cannot read a manifest of the current-state table")

// selectManifests separates the manifests that the next snapshot reuses from those whose entries it writes again.
func (s *FileSet) selectManifests(
	content iceberg.ManifestContent, retainedIDs map[string]bool,
) (reused, replaced []*manifestSummary) {
	var small []*manifestSummary
	isRemoved := func(entry entrySummary) bool { return !retainedIDs[entry.id] }
	for _, manifest := range s.manifests {
		switch {
		case manifest.ManifestContent() != content || len(manifest.entries) == 0:
		case slices.ContainsFunc(manifest.entries, isRemoved):
			replaced = append(replaced, manifest)
		case len(manifest.entries) < smallManifestEntries:
			small = append(small, manifest)
		default:
			reused = append(reused, manifest)
		}
	}
	if len(small) >= maxSmallManifests {
		return reused, append(replaced, small...)
	}
	return append(reused, small...), replaced
}

func (d *Delta) writeManifest(
	content iceberg.ManifestContent, spec iceberg.PartitionSpec, entries []plannedEntry,
) (*manifestSummary, error) {
	var output bytes.Buffer
	writer, err := manifestio.NewWriter(d.formatVersion, &output, spec, d.schema, d.snapshotID, content)
	if err != nil {
		return nil, err
	}
	manifest := &manifestSummary{}
	for _, planned := range entries {
		switch planned.status {
		case iceberg.EntryStatusADDED:
			err = cmp.Or(err, writer.Add(planned.entry))
		case iceberg.EntryStatusEXISTING:
			err = cmp.Or(err, writer.Existing(planned.entry))
		default:
			err = cmp.Or(err, writer.Delete(planned.entry))
			continue
		}
		manifest.entries = append(manifest.entries, planned.summary)
	}
	if err = cmp.Or(err, writer.Close()); err != nil {
		return nil, err
	}
	location := d.trackFile(d.base.GetMetadataLocation(ExtentPrefix + uuid.New().String() + "-m0.avro"))
	if manifest.ManifestFile, err = writer.ToManifestFile(location, int64(output.Len())); err != nil {
		return nil, err
	}
	return manifest, d.base.WriteFile(location, output.Bytes())
}

// buildSummary returns the standard counters of a snapshot that has manifests, and d.Summary.
func (d *Delta) buildSummary(manifests []*manifestSummary) *table.Summary {
	counts := map[string]int64{}
	for _, manifest := range manifests {
		totalNames := [2]string{"total-data-files", "total-records"}
		addedNames := [2]string{"added-data-files", "added-records"}
		removedNames := [2]string{"deleted-data-files", "deleted-records"}
		if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
			totalNames = [2]string{"total-delete-files", "total-position-deletes"}
			addedNames = [2]string{"added-delete-files", "added-position-deletes"}
			removedNames = [2]string{"removed-delete-files", "removed-position-deletes"}
		}
		for _, entry := range manifest.entries {
			counts[totalNames[0]]++
			counts[totalNames[1]] += entry.RowCount
			counts["total-files-size"] += entry.Size
		}
		if manifest.SnapshotID() == d.snapshotID {
			counts[addedNames[0]] += int64(manifest.AddedDataFiles())
			counts[addedNames[1]] += manifest.AddedRows()
			counts[removedNames[0]] += int64(manifest.DeletedDataFiles())
			counts[removedNames[1]] += manifest.DeletedRows()
		}
	}
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: maps.Clone(d.Summary)}
	switch {
	case d.IsRewrite:
		summary.Operation = table.OpReplace
	case d.ExpiresAllSnapshots:
	case counts["deleted-data-files"]+counts["added-delete-files"]+counts["removed-delete-files"] == 0:
		summary.Operation = table.OpAppend
	case counts["added-data-files"] == 0:
		summary.Operation = table.OpDelete
	}
	for _, name := range []string{
		"data-files", "records", "delete-files", "position-deletes", "equality-deletes", "files-size",
	} {
		summary.Properties["total-"+name] = "0"
	}
	for name, count := range counts {
		if count > 0 {
			summary.Properties[name] = strconv.FormatInt(count, 10)
		}
	}
	return summary
}
