package manifestio

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro/ocf"
)

// ReadList is iceberg.ReadManifestList.
func ReadList(content []byte) ([]iceberg.ManifestFile, error) {
	if manifests, err := decodeList(content); err == nil {
		return manifests, nil
	}
	return iceberg.ReadManifestList(bytes.NewReader(content))
}

func decodeList(content []byte) (manifests []iceberg.ManifestFile, _ error) {
	reader, err := openReader(content, getListSchema)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		manifest := iceberg.NewManifestBuilder(defaultFormatVersion, "", 0, 0, 0).Build()
		if err := reader.Decode(manifest); errors.Is(err, io.EOF) {
			return manifests, nil
		} else if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
}

// EncodeList returns the content of the manifest list of snapshot.
func EncodeList(formatVersion int, snapshot *table.Snapshot, manifests []iceberg.ManifestFile) ([]byte, error) {
	var content bytes.Buffer
	if formatVersion != defaultFormatVersion {
		err := iceberg.WriteManifestList(formatVersion, &content, snapshot.SnapshotID, snapshot.ParentSnapshotID,
			&snapshot.SequenceNumber, *cmp.Or(snapshot.FirstRowID, new(int64)), manifests)
		return content.Bytes(), err
	}
	manifests, err := assignSequences(snapshot, manifests)
	if err != nil {
		return nil, err
	}
	schema, err := getListSchema()
	if err != nil {
		return nil, err
	}
	parentID := "null"
	if snapshot.ParentSnapshotID != nil {
		parentID = fmt.Sprint(*snapshot.ParentSnapshotID)
	}
	writer, err := ocf.NewWriter(&content, schema, ocf.WithCodec(deflateCodec), ocf.WithMetadata(map[string][]byte{
		"format-version":     []byte(strconv.Itoa(formatVersion)),
		"snapshot-id":        fmt.Append(nil, snapshot.SnapshotID),
		"sequence-number":    fmt.Append(nil, snapshot.SequenceNumber),
		"parent-snapshot-id": []byte(parentID),
	}))
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		err = cmp.Or(err, writer.Encode(manifest))
	}
	err = cmp.Or(err, writer.Close())
	return content.Bytes(), err
}

// EncodeAndAssignList is EncodeList, and also returns manifests with the sequence numbers and the row IDs that the list
// assigns.
func EncodeAndAssignList(
	formatVersion int, snapshot *table.Snapshot, manifests []iceberg.ManifestFile,
) (content []byte, assignedManifests []iceberg.ManifestFile, err error) {
	if content, err = EncodeList(formatVersion, snapshot, manifests); err != nil {
		return nil, nil, err
	}
	if formatVersion == defaultFormatVersion {
		assignedManifests, err = assignSequences(snapshot, manifests)
	} else {
		assignedManifests, err = ReadList(content)
	}
	return content, assignedManifests, err
}

// assignSequences returns manifests as the list of snapshot has them in defaultFormatVersion.
func assignSequences(snapshot *table.Snapshot, manifests []iceberg.ManifestFile) ([]iceberg.ManifestFile, error) {
	manifests = slices.Clone(manifests)
	for i, manifest := range manifests {
		switch {
		case manifest.Version() > defaultFormatVersion:
			return nil, fmt.Errorf("a manifest list of version %d cannot reference %s, which has version %d",
				defaultFormatVersion, manifest.FilePath(), manifest.Version())
		case manifest.SnapshotID() == snapshot.SnapshotID:
			manifests[i] = assignSequence(manifest, snapshot.SequenceNumber)
		case manifest.SequenceNumber() == unassignedSequence || manifest.MinSequenceNumber() == unassignedSequence:
			return nil, fmt.Errorf("%s of snapshot %d has no sequence number, and snapshot %d cannot assign one",
				manifest.FilePath(), manifest.SnapshotID(), snapshot.SnapshotID)
		}
	}
	return manifests, nil
}

// assignSequence returns a copy of manifest that has sequence instead of each unassignedSequence.
func assignSequence(manifest iceberg.ManifestFile, sequence int64) iceberg.ManifestFile {
	return CopyManifest(manifest, manifest.FilePath()).SequenceNumber(
		inheritSequence(manifest.SequenceNumber(), sequence), inheritSequence(manifest.MinSequenceNumber(), sequence),
	).Build()
}

func inheritSequence(ownSequence, parentSequence int64) int64 {
	if ownSequence == unassignedSequence {
		return parentSequence
	}
	return ownSequence
}

// CopyManifest returns a builder that has location, and the other fields of manifest except its first row ID.
func CopyManifest(manifest iceberg.ManifestFile, location string) *iceberg.ManifestBuilder {
	return iceberg.
		NewManifestBuilder(
			manifest.Version(), location, manifest.Length(), manifest.PartitionSpecID(), manifest.SnapshotID()).
		SequenceNumber(manifest.SequenceNumber(), manifest.MinSequenceNumber()).
		Content(manifest.ManifestContent()).
		Partitions(manifest.Partitions()).
		KeyMetadata(manifest.KeyMetadata()).
		AddedFiles(manifest.AddedDataFiles()).
		ExistingFiles(manifest.ExistingDataFiles()).
		DeletedFiles(manifest.DeletedDataFiles()).
		AddedRows(manifest.AddedRows()).
		ExistingRows(manifest.ExistingRows()).
		DeletedRows(manifest.DeletedRows())
}
