package manifestio

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"
)

const testSnapshotID = 7

var testSchema = iceberg.NewSchema(3, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.String})

// writeRandomManifest returns a manifest whose sequence number is unassigned, and its content.
func writeRandomManifest(
	t *testing.T, formatVersion int, snapshotID int64, seed uint64,
) (iceberg.ManifestFile, []byte) {
	var output bytes.Buffer
	content := iceberg.ManifestContent(seed % 2)
	writer, err := NewWriter(
		formatVersion, &output, iceberg.NewPartitionSpecID(int(seed%3)), testSchema, snapshotID, content)
	require.NoError(t, err)
	return writeRandomEntries(t, writer, &output, content, seed).file, output.Bytes()
}

func describeEntries(entries []iceberg.ManifestEntry) (descriptions [][]any) {
	for _, entry := range entries {
		file := entry.DataFile()
		descriptions = append(descriptions, []any{
			entry.Status(), entry.SnapshotID(), entry.DataSequenceNumber(), entry.FileSequenceNumber(),
			file.ContentType(), file.FilePath(), file.FileFormat(), file.SpecID(), len(file.Partition()), file.Count(),
			file.FileSizeBytes(), file.ValueCounts(), file.LowerBoundValues(), file.UpperBoundValues(),
			file.FirstRowID(), file.ReferencedDataFile(), file.SortOrderID(), file.SplitOffsets(),
		})
	}
	return descriptions
}

func readHeader(t *testing.T, content []byte) map[string][]byte {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	require.NoError(t, err)
	defer reader.Close()
	return reader.Metadata()
}

func TestListsAndEntriesEqualThoseOfIcebergGo(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		formatVersion := 2 + random.IntN(2)
		snapshot := &table.Snapshot{SnapshotID: testSnapshotID, SequenceNumber: 20, FirstRowID: new(int64(50))}
		newManifest, newContent := writeRandomManifest(t, formatVersion, testSnapshotID, seed)
		manifests, contents := []iceberg.ManifestFile{newManifest}, [][]byte{newContent}
		for i := range random.IntN(3) {
			snapshot.ParentSnapshotID = new(int64(i))
			manifest, content := writeRandomManifest(t, 2, int64(i), random.Uint64())
			manifests = append(manifests, assignSequence(manifest, 10))
			contents = append(contents, content)
		}

		var expectedList bytes.Buffer
		require.NoError(t, iceberg.WriteManifestList(formatVersion, &expectedList, snapshot.SnapshotID,
			snapshot.ParentSnapshotID, &snapshot.SequenceNumber, *snapshot.FirstRowID, manifests))
		list, assignedManifests, err := EncodeAndAssignList(formatVersion, snapshot, manifests)
		require.NoError(t, err)
		assert.Equal(t, readHeader(t, expectedList.Bytes()), readHeader(t, list), "seed %d", seed)

		expectedManifests, err := iceberg.ReadManifestList(&expectedList)
		require.NoError(t, err)
		manifests, err = ReadList(list)
		require.NoError(t, err)
		require.Equal(t, expectedManifests, manifests, "seed %d", seed)
		require.Equal(t, expectedManifests, assignedManifests, "seed %d", seed)
		secondList, err := EncodeList(formatVersion, snapshot, manifests)
		require.NoError(t, err)
		secondManifests, err := iceberg.ReadManifestList(bytes.NewReader(secondList))
		require.NoError(t, err)
		require.Equal(t, expectedManifests, secondManifests, "seed %d", seed)
		_, err = decodeList(list)
		assert.Equal(t, formatVersion == 2, err == nil, "seed %d", seed)

		for i, manifest := range manifests {
			expectedEntries, err := iceberg.ReadManifest(manifest, bytes.NewReader(contents[i]), true)
			require.NoError(t, err)
			entries, err := ReadLiveEntries(manifest, contents[i])
			require.NoError(t, err)
			assert.Equal(t, describeEntries(expectedEntries), describeEntries(entries), "seed %d", seed)
			_, err = decodeLiveEntries(manifest, contents[i])
			assert.Equal(t, formatVersion == 2, err == nil, "seed %d", seed)
		}
	}
}

func TestPartitionedManifestKeepsItsValues(t *testing.T) {
	spec := iceberg.NewPartitionSpecID(1,
		iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "id", Transform: iceberg.IdentityTransform{}})
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, "file:///0", iceberg.ParquetFile,
		map[int]any{1000: "a"}, nil, nil, 1, 1)
	require.NoError(t, err)
	var output bytes.Buffer
	writer, err := NewWriter(2, &output, spec, testSchema, testSnapshotID, iceberg.ManifestContentData)
	require.NoError(t, err)
	require.NoError(t, writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, builder.Build())))
	manifest, err := writer.ToManifestFile("file:///manifest.avro", 1)
	require.NoError(t, err)

	entries, err := ReadLiveEntries(assignSequence(manifest, 1), output.Bytes())

	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, map[int]any{1000: "a"}, entries[0].DataFile().Partition())
}

func TestEncodeListRejectsInvalidManifest(t *testing.T) {
	snapshot := &table.Snapshot{SnapshotID: testSnapshotID, SequenceNumber: 1}
	newerManifest, _ := writeRandomManifest(t, 3, testSnapshotID, 1)
	_, err := EncodeList(2, snapshot, []iceberg.ManifestFile{newerManifest})
	require.ErrorContains(t, err, "which has version 3")

	uncommittedManifest, _ := writeRandomManifest(t, 2, testSnapshotID+1, 1)
	_, err = EncodeList(2, snapshot, []iceberg.ManifestFile{uncommittedManifest})
	require.ErrorContains(t, err, "has no sequence number")
}

func TestDamagedFileReturnsSameResultAsIcebergGo(t *testing.T) {
	manifest, content := writeRandomManifest(t, 2, testSnapshotID, 4)
	manifest = assignSequence(manifest, 1)
	list, err := EncodeList(2, &table.Snapshot{SequenceNumber: 1}, []iceberg.ManifestFile{manifest})
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	damageFile := func(content []byte) []byte {
		index := len(content) - 1 - random.IntN(300)
		if random.IntN(2) == 0 {
			return content[:index]
		}
		content = bytes.Clone(content)
		content[index] ^= 1 << random.IntN(8)
		return content
	}
	for range 200 {
		damagedList := damageFile(list)
		expectedManifests, expectedErr := iceberg.ReadManifestList(bytes.NewReader(damagedList))
		manifests, err := ReadList(damagedList)
		require.Equal(t, expectedErr, err)
		require.ElementsMatch(t, expectedManifests, manifests)

		damagedContent := damageFile(content)
		expectedEntries, expectedErr := iceberg.ReadManifest(manifest, bytes.NewReader(damagedContent), true)
		entries, err := ReadLiveEntries(manifest, damagedContent)
		require.Equal(t, expectedErr, err)
		require.Equal(t, describeEntries(expectedEntries), describeEntries(entries))
	}
}
