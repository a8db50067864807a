package manifestio

import (
	"cmp"
	"compress/flate"
	"io"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro/ocf"
)

// Writer has the methods of iceberg.ManifestWriter that a commit calls.
type Writer interface {
	Add(entry iceberg.ManifestEntry) error
	Existing(entry iceberg.ManifestEntry) error
	Delete(entry iceberg.ManifestEntry) error
	Close() error
	ToManifestFile(location string, length int64, options ...iceberg.ManifestFileOption) (iceberg.ManifestFile, error)
}

var deflateCodec = ocf.DeflateCodec(flate.BestSpeed)

// NewWriter is iceberg.NewManifestWriter.
func NewWriter(
	formatVersion int, output io.Writer, spec iceberg.PartitionSpec, schema *iceberg.Schema, snapshotID int64,
	content iceberg.ManifestContent,
) (Writer, error) {
	getEntrySchema := entrySchemaGetters[formatVersion]
	if getEntrySchema == nil || spec.NumFields() > 0 {
		return iceberg.NewManifestWriter(formatVersion, output, spec, schema, snapshotID,
			iceberg.WithManifestWriterContent(content))
	}
	entrySchema, err := getEntrySchema()
	if err != nil {
		return nil, err
	}
	schemaJSON, err := schema.MarshalJSON()
	if err != nil {
		return nil, err
	}
	encoder, err := ocf.NewWriter(output, entrySchema, ocf.WithCodec(deflateCodec),
		ocf.WithMetadata(map[string][]byte{
			"schema":            schemaJSON,
			"schema-id":         []byte(strconv.Itoa(schema.ID)),
			"partition-spec":    []byte("[]"),
			"partition-spec-id": []byte(strconv.Itoa(spec.ID())),
			"format-version":    []byte(strconv.Itoa(formatVersion)),
			"content":           []byte(content.String()),
		}))
	return &unpartitionedWriter{
		Writer: encoder, formatVersion: formatVersion, specID: int32(spec.ID()), snapshotID: snapshotID,
		content: content, minSequence: unassignedSequence,
	}, err
}

// unpartitionedWriter is the Writer of an unpartitioned table.
type unpartitionedWriter struct {
	*ocf.Writer
	formatVersion int
	specID        int32
	snapshotID    int64
	content       iceberg.ManifestContent

	// The index of these counts is an iceberg.ManifestEntryStatus.
	fileCounts  [3]int32
	rowCounts   [3]int64
	minSequence int64
}

func (w *unpartitionedWriter) Add(entry iceberg.ManifestEntry) error {
	return w.encodeEntry(iceberg.EntryStatusADDED, w.snapshotID, nil, entry)
}

func (w *unpartitionedWriter) Existing(entry iceberg.ManifestEntry) error {
	return w.encodeEntry(iceberg.EntryStatusEXISTING, entry.SnapshotID(), entry.FileSequenceNumber(), entry)
}

func (w *unpartitionedWriter) Delete(entry iceberg.ManifestEntry) error {
	return w.encodeEntry(iceberg.EntryStatusDELETED, w.snapshotID, entry.FileSequenceNumber(), entry)
}

func (w *unpartitionedWriter) encodeEntry(
	status iceberg.ManifestEntryStatus, snapshotID int64, fileSequence *int64, entry iceberg.ManifestEntry,
) error {
	var dataSequence *int64
	if sequence := entry.DataSequenceNumber(); sequence != unassignedSequence {
		dataSequence = &sequence
		if status != iceberg.EntryStatusDELETED && (w.minSequence == unassignedSequence || sequence < w.minSequence) {
			w.minSequence = sequence
		}
	}
	w.fileCounts[status]++
	w.rowCounts[status] += entry.DataFile().Count()
	return w.Encode(iceberg.NewManifestEntry(status, &snapshotID, dataSequence, fileSequence, entry.DataFile()))
}

func (w *unpartitionedWriter) ToManifestFile(
	location string, length int64, _ ...iceberg.ManifestFileOption,
) (iceberg.ManifestFile, error) {
	var err error
	if w.fileCounts == [3]int32{} {
		err = iceberg.ErrEmptyManifest
	}
	return iceberg.NewManifestBuilder(w.formatVersion, location, length, w.specID, w.snapshotID).
		SequenceNumber(unassignedSequence, w.minSequence).
		Content(w.content).
		Partitions([]iceberg.FieldSummary{}).
		AddedFiles(w.fileCounts[iceberg.EntryStatusADDED]).
		ExistingFiles(w.fileCounts[iceberg.EntryStatusEXISTING]).
		DeletedFiles(w.fileCounts[iceberg.EntryStatusDELETED]).
		AddedRows(w.rowCounts[iceberg.EntryStatusADDED]).
		ExistingRows(w.rowCounts[iceberg.EntryStatusEXISTING]).
		DeletedRows(w.rowCounts[iceberg.EntryStatusDELETED]).
		Build(), cmp.Or(err, w.Close())
}
