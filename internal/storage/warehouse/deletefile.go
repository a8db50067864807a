package warehouse

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"uuid"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var errInvalidDeletionVector = errors.New("the deletion vector has an invalid range or position")

// readDeleteFile returns the positions in a position delete file or a deletion vector, by data file location.
func (t *Table) readDeleteFile(deleteFile iceberg.DataFile) (deletedRows map[string]extent.RowSet, err error) {
	content, err := t.ReadFile(deleteFile.FilePath())
	if err != nil {
		return nil, err
	}
	if deleteFile.FileFormat() == iceberg.PuffinFile {
		deletedRows, err = decodeDeletionVector(deleteFile, content)
	} else {
		deletedRows, err = extent.ReadPositionDeletes(bytes.NewReader(content))
	}
	if err != nil {
		return nil, t.newCorruptFileError(deleteFile.FilePath(), err)
	}
	return deletedRows, nil
}

func decodeDeletionVector(entry iceberg.DataFile, puffinFile []byte) (map[string]extent.RowSet, error) {
	offset, size := entry.ContentOffset(), entry.ContentSizeInBytes()
	if offset == nil || size == nil || entry.ReferencedDataFile() == nil ||
		*offset < 0 || *size < 0 || *size > int64(len(puffinFile))-*offset {
		return nil, errInvalidDeletionVector
	}
	bitmap, err := dv.DeserializeDV(puffinFile[*offset:][:*size], entry.Count())
	if err != nil {
		return nil, err
	}
	var rows extent.RowSet
	for position := range bitmap.Positions() {
		if position > math.MaxUint32 {
			return nil, errInvalidDeletionVector
		}
		rows.Add(int64(position))
	}
	return map[string]extent.RowSet{*entry.ReferencedDataFile(): rows}, nil
}

// writeDeleteFiles writes all deleted rows of each of files, and returns a manifest entry for each.
func (d *Delta) writeDeleteFiles(files []*DataFile) ([]iceberg.DataFile, error) {
	if d.formatVersion >= deletionVectorVersion {
		return d.writeDeletionVectors(files)
	}
	entries := make([]iceberg.DataFile, len(files))
	var writers errgroup.Group
	writers.SetLimit(objectstore.MaxParallelReads)
	for i, file := range files {
		writers.Go(func() (err error) {
			args := table.DataFileArgs{
				Schema: iceberg.PositionalDeleteSchema, Content: iceberg.EntryContentPosDeletes,
				FilePath: d.newDataLocation("-deletes.parquet"), ReferencedDataFile: &file.Location,
				Spec: d.layout.spec, PartitionValues: file.Partition.values,
				// Readers that ignore the referenced data file find it by the bounds of file_path.
				Properties: iceberg.Properties{table.DefaultWriteMetricsModeKey: "full"},
			}
			writePositions := func(output io.Writer) (*metadata.FileMetaData, int64, error) {
				return extent.WritePositionDeletes(output, file.Location, file.DeletedRows)
			}
			entries[i], err = d.base.writeParquetFile(args, writePositions)
			return err
		})
	}
	return entries, writers.Wait()
}

func (d *Delta) writeDeletionVectors(files []*DataFile) ([]iceberg.DataFile, error) {
	if len(files) == 0 {
		return nil, nil
	}
	writer := dv.NewDVWriter(d.base.store, func(int32) *iceberg.PartitionSpec { return iceberg.UnpartitionedSpec })
	for _, file := range files {
		if err := writer.Add(file.Location, slices.Collect(file.DeletedRows.All()), 0, nil); err != nil {
			return nil, err
		}
	}
	entries, err := writer.Flush(d.base.ctx, d.newDataLocation("-deletes.puffin"))
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i], err = d.completeVectorEntry(entries[i], files[i])
	}
	return entries, err
}

// completeVectorEntry returns the entry of a deletion vector with the partition of dataFile, and with its location as
// the bounds of file_path. PyIceberg and Polars ignore the referenced data file. Without bounds they match every vector
// with every data file, and Polars falls back to a slower reader when it finds a superseded vector in a live Puffin
// file.
func (d *Delta) completeVectorEntry(entry iceberg.DataFile, dataFile *DataFile) (iceberg.DataFile, error) {
	builder, err := iceberg.NewDataFileBuilder(d.layout.spec, entry.ContentType(), entry.FilePath(),
		entry.FileFormat(), dataFile.Partition.values, nil, nil, entry.Count(), entry.FileSizeBytes())
	if err != nil {
		return nil, err
	}
	dataLocation := *entry.ReferencedDataFile()
	bounds := map[int][]byte{iceberg.DeleteFilePathFieldID: []byte(dataLocation)}
	return builder.ReferencedDataFile(dataLocation).LowerBoundValues(bounds).UpperBoundValues(bounds).
		ContentOffset(*entry.ContentOffset()).ContentSizeInBytes(*entry.ContentSizeInBytes()).Build(), nil
}

// newDataLocation returns a unique location in the data directory, which Abort removes.
func (d *Delta) newDataLocation(suffix string) string {
	return d.trackFile(d.base.icebergTable.Location() + "/data/" + ExtentPrefix + uuid.NewV7().String() + suffix)
}
