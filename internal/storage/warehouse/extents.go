package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/manifestio"
)

// Extent describes a committed Parquet data file. An empty bound is unknown.
type Extent struct {
	Location       string
	Size, RowCount int64
	MinLSN, MaxLSN string
	// MinKey and MaxKey are truncated for a long key, and remain valid bounds.
	MinKey, MaxKey string
	MinOp, MaxOp   string
	// MinNamespace and MaxNamespace are equal if all rows are from one collection.
	MinNamespace, MaxNamespace string
	// Sequence is at least the sequence number of the commit that first added each of the rows.
	Sequence int64
}

// ListExtents returns the data files of the current snapshot.
func (t *Table) ListExtents() ([]Extent, error) {
	extents, _, err := t.readExtents(nil)
	return extents, err
}

func newExtent(dataFile iceberg.DataFile) Extent {
	result := Extent{Location: dataFile.FilePath(), Size: dataFile.FileSizeBytes(), RowCount: dataFile.Count()}
	lowerBounds, upperBounds := dataFile.LowerBoundValues(), dataFile.UpperBoundValues()
	for _, column := range extent.SystemColumns {
		lowerBound, upperBound := string(lowerBounds[column.ID]), string(upperBounds[column.ID])
		switch column.Name {
		case change.ColumnLSN:
			result.MinLSN, result.MaxLSN = lowerBound, upperBound
		case change.ColumnKey:
			result.MinKey, result.MaxKey = lowerBound, upperBound
		case change.ColumnOp:
			result.MinOp, result.MaxOp = lowerBound, upperBound
		case change.ColumnNS:
			result.MinNamespace, result.MaxNamespace = lowerBound, upperBound
		}
	}
	return result
}

// rewrittenExtentPattern matches the name of an extent that replaces others, which ends in their maximum Sequence.
// Iceberg gives such a file the sequence number of the rewrite, under which its rows would appear to be new.
var rewrittenExtentPattern = regexp.MustCompile(`/` + ExtentPrefix + `[0-9a-f-]{36}-s(\d+)\.parquet$`)

// newCommittedExtent returns the extent of a history for dataFile, which has the Iceberg data sequence number sequence.
func newCommittedExtent(dataFile iceberg.DataFile, sequence int64) Extent {
	result := newExtent(dataFile)
	result.Sequence = sequence
	if match := rewrittenExtentPattern.FindStringSubmatch(result.Location); match != nil {
		result.Sequence, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return result
}

// readExtents returns the data files of the current snapshot, as a list and by manifest location. It does not read the
// manifests that are in manifestCache.
func (t *Table) readExtents(
	manifestCache map[string][]Extent,
) (allExtents []Extent, extentsByManifest map[string][]Extent, _ error) {
	manifests, err := t.readCurrentManifests()
	if err != nil {
		return nil, nil, err
	}
	extentsByManifest = map[string][]Extent{}
	for _, manifest := range manifests {
		extents, ok := manifestCache[manifest.FilePath()]
		if !ok {
			if extents, err = t.readManifestExtents(manifest); err != nil {
				return nil, nil, err
			}
		}
		extentsByManifest[manifest.FilePath()] = extents
		allExtents = append(allExtents, extents...)
	}
	return allExtents, extentsByManifest, nil
}

func (t *Table) readCurrentManifests() ([]iceberg.ManifestFile, error) {
	if snapshot := t.icebergTable.CurrentSnapshot(); snapshot != nil {
		return t.readManifestList(snapshot)
	}
	return nil, nil
}

func (t *Table) readManifestList(snapshot *table.Snapshot) ([]iceberg.ManifestFile, error) {
	content, err := t.ReadFile(snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	manifests, err := manifestio.ReadList(content)
	if err != nil {
		return nil, t.newCorruptFileError(snapshot.ManifestList, err)
	}
	return manifests, nil
}

// newCorruptFileError returns the permanent error for a referenced file whose content is invalid.
func (t *Table) newCorruptFileError(location string, cause error) error {
	cause = fmt.Errorf("cannot decode %s of table %s: %w", location, t.Name, cause)
	return fatal.New(fatal.TableIncompatible, corruptFileError{cause}, catalog.DamagedFileRemedy)
}

func (t *Table) checkFileSize(location string, actualSize, recordedSize int64) error {
	if actualSize == recordedSize {
		return nil
	}
	return t.newCorruptFileError(location,
		fmt.Errorf("the file size is %d bytes, and the recorded size is %d", actualSize, recordedSize))
}

func isManifestEmpty(manifest iceberg.ManifestFile) bool {
	return !manifest.HasAddedFiles() && !manifest.HasExistingFiles()
}

func (t *Table) readManifestExtents(manifest iceberg.ManifestFile) (extents []Extent, err error) {
	entries, err := t.readDataEntries(manifest)
	for _, entry := range entries {
		extents = append(extents, newCommittedExtent(entry.DataFile(), entry.DataSequenceNumber()))
	}
	return extents, err
}

// readManifestEntries returns the live entries of manifest.
func (t *Table) readManifestEntries(manifest iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	if isManifestEmpty(manifest) {
		return nil, nil
	}
	content, err := t.ReadFile(manifest.FilePath())
	if err != nil {
		return nil, err
	}
	if err := t.checkFileSize(manifest.FilePath(), int64(len(content)), manifest.Length()); err != nil {
		return nil, err
	}
	entries, err := manifestio.ReadLiveEntries(manifest, content)
	if err != nil {
		return nil, t.newCorruptFileError(manifest.FilePath(), err)
	}
	return entries, nil
}

// readDataEntries is readManifestEntries for a history, which must have no delete files.
func (t *Table) readDataEntries(manifest iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	entries, err := t.readManifestEntries(manifest)
	for _, entry := range entries {
		if entry.DataFile().ContentType() != iceberg.EntryContentData {
			return nil, fatal.New(fatal.TableIncompatible,
				fmt.Errorf("another program has added delete files to table %s", t.Name),
				"Rewrite its data files with that program, so that none is left.")
		}
	}
	return entries, err
}

// ReadExtent calls readRows with a reader of dataFile. It returns a fatal.Error if the file is corrupt.
func (t *Table) ReadExtent(dataFile Extent, readRows func(*extent.Reader) error) error {
	file, err := t.OpenFile(dataFile.Location)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := t.checkFileSize(dataFile.Location, info.Size(), dataFile.Size); err != nil {
		return err
	}
	input := &trackedReader{ReaderAt: file}
	reader, err := extent.NewReader(input, dataFile.Size)
	if err == nil {
		err = readRows(reader)
	}
	if err == nil || fatal.IsFatal(err) {
		return err
	}
	// readRows also fails for other reasons, such as a full disk, so the file is decoded again without readRows.
	if !input.hasFailed.Load() && !errors.Is(err, context.Canceled) {
		decodeErr := t.decodeExtent(input, dataFile)
		if decodeErr != nil && !input.hasFailed.Load() && t.ctx.Err() == nil {
			return t.newCorruptFileError(dataFile.Location, decodeErr)
		}
	}
	return fmt.Errorf("extent %s: %w", dataFile.Location, err)
}

func (t *Table) decodeExtent(input io.ReaderAt, dataFile Extent) error {
	reader, err := extent.NewReader(input, dataFile.Size)
	if err != nil {
		return err
	}
	return t.decodeRows(reader, t.isCurrentState)
}

// decodeRows decodes every column of reader, and discards the values.
func (t *Table) decodeRows(reader *extent.Reader, ignoresUnknownColumns bool) error {
	tableSchema, err := t.StoredSchema()
	if err != nil {
		return err
	}
	var columns []extent.Column
	if t.isCurrentState {
		columns, _ = t.ResolveCurrentColumns(tableSchema)
	} else if columns, err = t.ResolveColumns(tableSchema); err != nil {
		return err
	}
	writer := extent.NewWriter(io.Discard, columns)
	writer.IgnoresUnknownColumns = ignoresUnknownColumns
	return writer.CopyRows(t.ctx, reader, nil)
}

// trackedReader records whether a read has failed, which distinguishes an I/O error from a decoding error.
type trackedReader struct {
	io.ReaderAt
	hasFailed atomic.Bool
}

func (r *trackedReader) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(buffer, offset)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a network error.
		r.hasFailed.Store(true)
	}
	return n, err
}

// ScanExtent calls visitRow with the system columns of each row of dataFile.
func (t *Table) ScanExtent(dataFile Extent, visitRow func(*extent.Row)) error {
	return t.ReadExtent(dataFile, func(reader *extent.Reader) error { return reader.Scan(visitRow) })
}

// CheckExtent returns the error of ReadExtent if dataFile is missing, or has the wrong size or an invalid footer.
func (t *Table) CheckExtent(dataFile Extent) error {
	return t.ReadExtent(dataFile, func(*extent.Reader) error { return nil })
}
