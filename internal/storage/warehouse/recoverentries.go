package warehouse

import (
	"maps"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// fileTotals describes a set of data files, as the summary of a snapshot does.
type fileTotals struct{ fileCount, rowCount, byteCount int64 }

func (f *fileTotals) addFile(dataFile iceberg.DataFile) {
	f.fileCount++
	f.rowCount += dataFile.Count()
	f.byteCount += dataFile.FileSizeBytes()
}

func (f fileTotals) subtract(other fileTotals) fileTotals {
	return fileTotals{f.fileCount - other.fileCount, f.rowCount - other.rowCount, f.byteCount - other.byteCount}
}

func readSnapshotTotals(snapshot *table.Snapshot) fileTotals {
	if snapshot.Summary == nil {
		return fileTotals{}
	}
	getTotal := func(key string) int64 { return snapshot.Summary.Properties.GetInt64(key, 0) }
	return fileTotals{getTotal(totalFilesKey), getTotal(totalRecordsKey), getTotal(totalSizeKey)}
}

// recoverEntries adds to plan the data files that a lost manifest or manifest list had, whose totals are expected.
//
// The directory also has replaced and uncommitted files, whose rows would be duplicates or were purged. A file is
// therefore recovered only if the files, rows and bytes add up exactly, or else if an earlier snapshot had it and no
// manifest shows its removal.
func (t *Table) recoverEntries(plan *repairPlan, expected fileTotals, options RepairOptions) error {
	candidates, err := t.listUnaccountedExtents(plan.listedNames, options)
	if err != nil {
		return err
	}
	recoveredFiles, isExact := selectByTotals(candidates, expected)
	if !isExact {
		if recoveredFiles, err = t.selectCommittedFiles(candidates, expected); err != nil {
			return err
		}
	}
	lostRowCount := expected.rowCount
	for _, dataFile := range recoveredFiles {
		lostRowCount -= dataFile.Count()
		plan.totals.addFile(dataFile)
		specID := iceberg.UnpartitionedSpec.ID()
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, dataFile)
		plan.entriesBySpec[specID] = append(plan.entriesBySpec[specID], entry)
	}
	if !isExact {
		loss := newUnknownLoss()
		if lostRowCount > 0 {
			loss.RowCount = &lostRowCount
		}
		plan.loss = mergeLosses(plan.loss, loss)
	}
	return nil
}

// selectByTotals returns candidates, or all but one of them, if they have the expected totals.
func selectByTotals(candidates []iceberg.DataFile, expected fileTotals) (_ []iceberg.DataFile, isExact bool) {
	var totals fileTotals
	for _, dataFile := range candidates {
		totals.addFile(dataFile)
	}
	if totals == expected && expected.fileCount > 0 {
		return candidates, true
	}
	surplus := totals.subtract(expected)
	selectedFiles := slices.DeleteFunc(slices.Clone(candidates), func(dataFile iceberg.DataFile) bool {
		return surplus == fileTotals{1, dataFile.Count(), dataFile.FileSizeBytes()}
	})
	return selectedFiles, len(selectedFiles) == len(candidates)-1 && expected.fileCount > 0
}

// selectCommittedFiles returns the candidates that are in the readable manifests of the latest earlier snapshot that
// has a manifest list. It returns none if they exceed limit, because some of them must then have been replaced.
func (t *Table) selectCommittedFiles(candidates []iceberg.DataFile, limit fileTotals) ([]iceberg.DataFile, error) {
	var names map[string]bool
	snapshot := t.icebergTable.CurrentSnapshot()
	for len(names) <= 1 && snapshot.ParentSnapshotID != nil { // The one name is that of a lost manifest list.
		if snapshot = t.icebergTable.SnapshotByID(*snapshot.ParentSnapshotID); snapshot == nil {
			break
		}
		var err error
		names, err = new(ReferenceReader).listSnapshotFiles(t, []table.Snapshot{*snapshot}, ignoreDamage)
		if err != nil {
			return nil, err
		}
	}
	var committedFiles []iceberg.DataFile
	var totals fileTotals
	for _, dataFile := range candidates {
		if names[path.Base(dataFile.FilePath())] {
			committedFiles = append(committedFiles, dataFile)
			totals.addFile(dataFile)
		}
	}
	if totals.rowCount > limit.rowCount {
		return nil, nil
	}
	return committedFiles, nil
}

// listUnaccountedExtents returns the intact Parquet files in the directory, except listedNames and those that are known
// to have left the table.
func (t *Table) listUnaccountedExtents(listedNames map[string]bool, options RepairOptions) ([]iceberg.DataFile, error) {
	files, err := t.ListFiles()
	if err != nil {
		return nil, err
	}
	removedNames, err := options.ListOrphans(t, files)
	if err != nil {
		return nil, err
	}
	entriesByManifest, err := t.readManifests(files)
	if err != nil {
		return nil, err
	}
	for _, entry := range slices.Concat(slices.Collect(maps.Values(entriesByManifest))...) {
		removedNames[entry.fileName] = removedNames[entry.fileName] || entry.isDeleted
	}
	var dataFiles []iceberg.DataFile
	for _, candidate := range files {
		name := candidate.Name()
		if path.Ext(name) != ".parquet" || listedNames[name] || removedNames[name] {
			continue
		}
		dataFile, err := t.describeExtent(candidate)
		if err == nil {
			dataFiles = append(dataFiles, dataFile)
		} else if ignoreDamage(err) != nil {
			return nil, err
		}
	}
	return dataFiles, nil
}

// describeExtent decodes storedFile, and returns its manifest entry. Only the system columns have bounds, because the
// type of another column may have been widened since the file was written.
func (t *Table) describeExtent(storedFile File) (iceberg.DataFile, error) {
	if err := t.checkExtentContent(Extent{Location: storedFile.Location, Size: storedFile.Size}); err != nil {
		return nil, err
	}
	input, err := t.OpenFile(storedFile.Location)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	reader, err := file.NewParquetReader(input)
	if err != nil {
		return nil, err
	}
	const metricsPrefix = table.MetricsModeColumnConfPrefix + "."
	properties := buildTableProperties(t.Name)
	properties[table.DefaultWriteMetricsModeKey] = "counts"
	for _, column := range extent.SystemColumns {
		if column.ID != extent.DynamicFieldID && properties[metricsPrefix+column.Name] == "" {
			properties[metricsPrefix+column.Name] = table.DefaultWriteMetricsModeDefault
		}
	}
	for _, columnName := range extent.FindUnboundedColumns(reader.MetaData()) {
		properties[metricsPrefix+columnName] = "counts"
	}
	dataFile, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema: t.icebergTable.Schema(), Spec: *iceberg.UnpartitionedSpec, Content: iceberg.EntryContentData,
		Format: iceberg.ParquetFile, FilePath: storedFile.Location, FileSize: storedFile.Size,
		Metadata: reader.MetaData(), Properties: properties,
	})
	if err != nil { // The file has columns that the table lacks, so it was not committed.
		return nil, t.newCorruptFileError(storedFile.Location, err)
	}
	return dataFile, nil
}
