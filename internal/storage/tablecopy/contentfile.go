package tablecopy

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// referencedFileProperty is the location of the data file in the footer entry of a deletion vector.
const referencedFileProperty = "referenced-data-file"

// contentFile is a data file, a delete file, or a Puffin file of deletion vectors.
type contentFile struct {
	sourceFile
	format iceberg.FileFormat
	// hasPositions is true for a file that names data files by location.
	hasPositions bool
	// newOffsets maps the offset of each deletion vector in the source to its offset in the target.
	newOffsets map[int64]int64
	// minDataLocation and maxDataLocation bound the locations in a rewritten position delete file.
	minDataLocation string
	maxDataLocation string
}

func newContentFile(record avroRecord) *contentFile {
	return &contentFile{
		sourceFile: sourceFile{
			location: getField[string](record, "file_path"), size: getField[int64](record, "file_size_in_bytes"),
		},
		format:       iceberg.FileFormat(strings.ToUpper(getField[string](record, "file_format"))),
		hasPositions: hasPositions(record),
	}
}

func hasPositions(record avroRecord) bool {
	return getField[int32](record, "content") == int32(iceberg.EntryContentPosDeletes)
}

// checkContentFile returns a *catalog.DamagedFileError unless file exists with its recorded size.
func (c *tableCopy) checkContentFile(file *contentFile) error {
	location := c.getSourceLocation(file.location)
	if c.sourceSizes[location] == file.size {
		return nil
	}
	input, err := c.source.Store.Open(c.ctx, location) // The listing omits the files outside the directory.
	if err != nil {
		return classifyReadError(location, err)
	}
	defer input.Close()
	info, err := input.Stat()
	if err == nil && info.Size() != file.size {
		return c.newCorruptFileError(file.location)
	}
	return err
}

func (c *tableCopy) copyContentFile(file *contentFile) error {
	if file.hasPositions {
		return c.rewriteDeleteFile(file)
	}
	location := c.getSourceLocation(file.location)
	file.newLocation = c.getTargetLocation(file.location)
	file.newSize = file.size
	err := c.storeFile(file.newLocation, file.size, func() error {
		return objectstore.CopyFile(c.ctx, c.source.Store, location, c.target.Store, file.newLocation, file.size)
	})
	return classifyReadError(location, err)
}

func (c *tableCopy) rewriteDeleteFile(file *contentFile) error {
	var rewriteContent func(*contentFile, []byte) ([]byte, error)
	switch file.format {
	case iceberg.ParquetFile:
		rewriteContent = c.rewritePositionDeletes
	case iceberg.PuffinFile:
		rewriteContent = c.rewriteDeletionVectors
	default:
		return fmt.Errorf("cannot rewrite the delete file %s: expected Parquet or Puffin, got %s",
			file.location, file.format)
	}
	content, err := c.readSourceFile(file.location)
	if err != nil {
		return err
	}
	if content, err = rewriteContent(file, content); err != nil {
		return c.newCorruptFileError(file.location)
	}
	return c.rewriteFile(&file.sourceFile, content)
}

func (c *tableCopy) rewritePositionDeletes(file *contentFile, content []byte) ([]byte, error) {
	deletedRows, err := extent.ReadPositionDeletes(bytes.NewReader(content))
	if err != nil || len(deletedRows) == 0 {
		return content, err
	}
	newRows := map[string]extent.RowSet{}
	for dataLocation, rows := range deletedRows {
		newLocation := c.getTargetLocation(dataLocation)
		newRows[newLocation] = rows.Union(newRows[newLocation])
	}
	newLocations := slices.Sorted(maps.Keys(newRows))
	file.minDataLocation = newLocations[0]
	file.maxDataLocation = newLocations[len(newLocations)-1]
	var output bytes.Buffer
	_, _, err = extent.WriteAllPositionDeletes(&output, newRows)
	return output.Bytes(), err
}

func (c *tableCopy) rewriteDeletionVectors(file *contentFile, content []byte) ([]byte, error) {
	reader, err := puffin.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	writer, err := puffin.NewWriter(&output)
	if err != nil {
		return nil, err
	}
	file.newOffsets = map[int64]int64{}
	for _, blob := range reader.Blobs() {
		if blob.Type != puffin.BlobTypeDeletionVector {
			continue
		}
		vector, err := reader.ReadBlobByMetadata(blob)
		if err != nil {
			return nil, err
		}
		blob.Properties[referencedFileProperty] = c.getTargetLocation(blob.Properties[referencedFileProperty])
		newBlob, err := writer.AddBlob(puffin.BlobMetadataInput{
			Type: blob.Type, SnapshotID: -1, SequenceNumber: -1, // The specification requires both values.
			Fields: append([]int32{}, blob.Fields...), Properties: blob.Properties,
		}, vector)
		if err != nil {
			return nil, err
		}
		file.newOffsets[blob.Offset] = newBlob.Offset
	}
	err = writer.Finish()
	return output.Bytes(), err
}

// editFileRecord changes the data_file record of a manifest entry to describe the target's file. file is nil if no
// snapshot has that file as a live entry.
func (c *tableCopy) editFileRecord(record avroRecord, file *contentFile) {
	if file == nil {
		file = newContentFile(record)
		file.newLocation = c.getTargetLocation(file.location)
		file.newSize = file.size
	}
	record["file_path"] = file.newLocation
	record["file_size_in_bytes"] = file.newSize
	if !file.hasPositions {
		return
	}
	lowerBound := file.minDataLocation
	upperBound := file.maxDataLocation
	if dataLocation := getField[string](record, "referenced_data_file"); dataLocation != "" {
		lowerBound = c.getTargetLocation(dataLocation)
		upperBound = lowerBound
		record["referenced_data_file"] = lowerBound
	}
	replacePathBound(record, "lower_bounds", lowerBound)
	replacePathBound(record, "upper_bounds", upperBound)
	if offset, hasOffset := record["content_offset"].(int64); hasOffset && file.newOffsets != nil {
		record["content_offset"] = file.newOffsets[offset]
	}
	for _, name := range []string{"column_sizes", "split_offsets"} { // These describe the bytes of the source's file.
		if record[name] != nil {
			record[name] = nil
		}
	}
}

// replacePathBound sets the bound of the column file_path in the field name, if there is one. "" removes it.
func replacePathBound(record avroRecord, name, bound string) {
	bounds := getField[[]any](record, name)
	index := slices.IndexFunc(bounds, func(element any) bool {
		pair, _ := element.(avroRecord)
		return getField[int32](pair, "key") == iceberg.DeleteFilePathFieldID
	})
	switch {
	case index < 0:
	case bound == "":
		record[name] = slices.Delete(bounds, index, index+1)
	default:
		bounds[index].(avroRecord)["value"] = []byte(bound)
	}
}
