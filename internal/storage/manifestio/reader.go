package manifestio

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/apache/iceberg-go"
)

// ReadLiveEntries returns the entries of manifest, whose file has content, except those of deleted files.
func ReadLiveEntries(manifest iceberg.ManifestFile, content []byte) ([]iceberg.ManifestEntry, error) {
	if entries, err := decodeLiveEntries(manifest, content); err == nil {
		return entries, nil
	}
	return iceberg.ReadManifest(manifest, bytes.NewReader(content), true)
}

// decodeLiveEntries reads the kind of manifest that an unpartitionedWriter writes. It fails for any other.
func decodeLiveEntries(manifest iceberg.ManifestFile, content []byte) (entries []iceberg.ManifestEntry, _ error) {
	reader, err := openReader(content, entrySchemaGetters[defaultFormatVersion])
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if manifest.Version() != defaultFormatVersion ||
		string(reader.Metadata()["content"]) != manifest.ManifestContent().String() {
		return nil, errUnsupportedFile
	}
	spec := iceberg.NewPartitionSpecID(int(manifest.PartitionSpecID()))
	for {
		// Decode overwrites every field except the spec ID.
		builder, err := iceberg.NewDataFileBuilder(
			spec, iceberg.EntryContentData, "-", iceberg.ParquetFile, nil, nil, nil, 0, 0)
		if err != nil {
			return nil, err
		}
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, builder.Build())
		if err := reader.Decode(entry); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		if !isSupportedEntry(entry, manifest) {
			return nil, errUnsupportedFile
		}
		switch entry.Status() {
		case iceberg.EntryStatusADDED:
			sequence := manifest.SequenceNumber()
			entries = append(entries, iceberg.NewManifestEntry(entry.Status(), new(entry.SnapshotID()),
				new(inheritSequence(entry.DataSequenceNumber(), sequence)),
				cmp.Or(entry.FileSequenceNumber(), &sequence), entry.DataFile()))
		case iceberg.EntryStatusEXISTING:
			entries = append(entries, entry)
		case iceberg.EntryStatusDELETED:
		default:
			return nil, errUnsupportedFile
		}
	}
}

// isSupportedEntry is true for a Parquet file that has the content type of manifest, and that inherits nothing from it
// except the sequence numbers of an added file.
func isSupportedEntry(entry iceberg.ManifestEntry, manifest iceberg.ManifestFile) bool {
	expectedContent := iceberg.EntryContentData
	if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
		expectedContent = iceberg.EntryContentPosDeletes
	}
	hasSequences := entry.DataSequenceNumber() != unassignedSequence && entry.FileSequenceNumber() != nil
	return entry.DataFile().FileFormat() == iceberg.ParquetFile && entry.DataFile().ContentType() == expectedContent &&
		entry.SnapshotID() >= 0 && (hasSequences || entry.Status() == iceberg.EntryStatusADDED)
}
