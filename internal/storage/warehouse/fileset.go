package warehouse

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// DataFile is a data file of a current-state table, with its deleted rows. It is immutable.
type DataFile struct {
	Extent
	Partition    Partition
	DeletedRows  extent.RowSet
	DeletedCount int64

	// deleteFileID identifies the committed delete file that has exactly DeletedRows and applies to no other file. If
	// it is empty and rows are deleted, the next commit writes one.
	deleteFileID string
	// uncommittedEntry is nil once the file has been committed.
	uncommittedEntry iceberg.DataFile
}

// WithDeletedRows returns f with rows deleted too. It returns f itself if they all were.
func (f *DataFile) WithDeletedRows(rows extent.RowSet) *DataFile {
	if len(rows) == 0 {
		return f
	}
	deletedRows := f.DeletedRows.Union(rows)
	deletedCount := deletedRows.Count()
	if deletedCount == f.DeletedCount {
		return f
	}
	return &DataFile{
		Extent: f.Extent, Partition: f.Partition, DeletedRows: deletedRows, DeletedCount: deletedCount,
		uncommittedEntry: f.uncommittedEntry,
	}
}

// GetDeletedFraction returns the fraction of the rows that are deleted.
func (f *DataFile) GetDeletedFraction() float64 {
	return float64(f.DeletedCount) / float64(max(f.RowCount, 1))
}

// EstimateLiveBytes returns the part of byteCount that belongs to the rows that are not deleted.
func (f *DataFile) EstimateLiveBytes(byteCount int64) int64 {
	return int64(float64(byteCount) * (1 - f.GetDeletedFraction()))
}

// RemoveEmptyFiles returns a copy of files without those whose rows are all deleted.
func RemoveEmptyFiles(files []*DataFile) []*DataFile {
	isEmpty := func(file *DataFile) bool { return file.DeletedCount == file.RowCount }
	return slices.DeleteFunc(slices.Clone(files), isEmpty)
}

// FileSet is an immutable state of a current-state table, with its files.
type FileSet struct {
	*Table
	Files []*DataFile

	manifests []*manifestSummary
}

// manifestSummary has what a commit needs of a manifest's live entries. It omits their column statistics.
type manifestSummary struct {
	iceberg.ManifestFile
	entries []entrySummary
}

type entrySummary struct {
	Extent
	partition Partition
	// id is the result of getFileID.
	id string
	// deletedRows maps the location of each data file that a delete file names to its positions.
	deletedRows map[string]extent.RowSet
}

// getFileID identifies a manifest entry. One Puffin file has the deletion vectors of several entries.
func getFileID(file iceberg.DataFile) string {
	if offset := file.ContentOffset(); offset != nil {
		return fmt.Sprint(file.FilePath(), "#", *offset)
	}
	return file.FilePath()
}

var errUnsupportedFile = errors.New("it lists equality deletes, or a file that is not Parquet")

// ReadFileSet reads the manifests and the delete files of the current snapshot, except those that previous has read.
// previous may be nil.
func (t *Table) ReadFileSet(previous *FileSet) (*FileSet, error) {
	manifests, err := t.readCurrentManifests()
	if err != nil {
		return nil, err
	}
	knownManifests := map[string]*manifestSummary{}
	knownDeletes := map[string]map[string]extent.RowSet{}
	if previous != nil {
		for _, manifest := range previous.manifests {
			knownManifests[manifest.FilePath()] = manifest
			for _, entry := range manifest.entries {
				knownDeletes[entry.id] = entry.deletedRows
			}
		}
	}
	summaries := make([]*manifestSummary, len(manifests))
	var readers errgroup.Group
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, manifest := range manifests {
		if known := knownManifests[manifest.FilePath()]; known != nil {
			summaries[i] = &manifestSummary{ManifestFile: manifest, entries: known.entries}
			continue
		}
		readers.Go(func() (err error) {
			summaries[i], err = t.summarizeManifest(manifest, knownDeletes)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	return &FileSet{Table: t, Files: listDataFiles(summaries), manifests: summaries}, nil
}

func (t *Table) summarizeManifest(
	manifest iceberg.ManifestFile, knownDeletes map[string]map[string]extent.RowSet,
) (*manifestSummary, error) {
	entries, err := t.readManifestEntries(manifest)
	if err != nil {
		return nil, err
	}
	summary := &manifestSummary{ManifestFile: manifest, entries: make([]entrySummary, len(entries))}
	var readers errgroup.Group
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, entry := range entries {
		file := entry.DataFile()
		id := getFileID(file)
		summary.entries[i] = entrySummary{
			Extent: newExtent(file), partition: newPartition(file), id: id, deletedRows: knownDeletes[id],
		}
		summary.entries[i].Sequence = entry.DataSequenceNumber()
		readers.Go(func() (err error) {
			isSupported := file.ContentType() != iceberg.EntryContentEqDeletes &&
				(file.FileFormat() == iceberg.ParquetFile || file.FileFormat() == iceberg.PuffinFile)
			if !isSupported {
				return t.newCorruptFileError(manifest.FilePath(), errUnsupportedFile)
			}
			if file.ContentType() == iceberg.EntryContentPosDeletes && knownDeletes[id] == nil {
				summary.entries[i].deletedRows, err = t.readDeleteFile(file)
			}
			return err
		})
	}
	return summary, readers.Wait()
}

// listDataFiles applies each delete file to the data files that are not later than it.
func listDataFiles(manifests []*manifestSummary) (files []*DataFile) {
	filesByLocation := map[string]*DataFile{}
	var deleteEntries []entrySummary
	for _, manifest := range manifests {
		if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
			deleteEntries = append(deleteEntries, manifest.entries...)
			continue
		}
		for _, entry := range manifest.entries {
			filesByLocation[entry.Location] = &DataFile{Extent: entry.Extent, Partition: entry.partition}
			files = append(files, filesByLocation[entry.Location])
		}
	}
	for _, entry := range deleteEntries {
		for location, rows := range entry.deletedRows {
			file := filesByLocation[location]
			if file == nil || entry.Sequence < file.Sequence {
				continue
			}
			file.deleteFileID = ""
			if file.DeletedRows != nil {
				rows = rows.Union(file.DeletedRows)
			} else if len(entry.deletedRows) == 1 {
				file.deleteFileID = entry.id
			}
			file.DeletedRows = rows
			file.DeletedCount = rows.Count()
		}
	}
	return files
}

func (f *DataFile) getDeletesByLocation() map[string]extent.RowSet {
	return map[string]extent.RowSet{f.Location: f.DeletedRows}
}
