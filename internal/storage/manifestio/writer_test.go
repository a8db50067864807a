package manifestio

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"
)

// decodedManifest is the content of a manifest, without its random sync marker.
type decodedManifest struct {
	header  map[string][]byte
	records []any
	file    iceberg.ManifestFile
}

// writeRandomEntries passes the entries that seed determines to writer, and decodes its output.
func writeRandomEntries(
	t *testing.T, writer Writer, output *bytes.Buffer, content iceberg.ManifestContent, seed uint64,
) (manifest decodedManifest) {
	random := rand.New(rand.NewPCG(seed, 0))
	entryContent := iceberg.EntryContentData
	if content == iceberg.ManifestContentDeletes {
		entryContent = iceberg.EntryContentPosDeletes
	}
	for i := range 1 + random.IntN(5) {
		builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, entryContent, fmt.Sprint("file:///", i),
			iceberg.ParquetFile, nil, nil, nil, 1+random.Int64N(100), 1+random.Int64N(100))
		require.NoError(t, err)
		file := builder.LowerBoundValues(map[int][]byte{1: {byte(i)}}).ValueCounts(map[int]int64{1: 2}).Build()
		oldEntry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED,
			new(random.Int64()), new(random.Int64N(9)), new(random.Int64N(9)), file)
		switch random.IntN(3) {
		case 0:
			require.NoError(t, writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, file)))
		case 1:
			require.NoError(t, writer.Existing(oldEntry))
		default:
			require.NoError(t, writer.Delete(oldEntry))
		}
	}
	require.NoError(t, writer.Close())
	var err error
	manifest.file, err = writer.ToManifestFile("file:///manifest.avro", 1)
	require.NoError(t, err)
	reader, err := ocf.NewReader(bytes.NewReader(output.Bytes()))
	require.NoError(t, err)
	defer reader.Close()
	manifest.header = reader.Metadata()
	for range manifest.file.AddedDataFiles() + manifest.file.ExistingDataFiles() + manifest.file.DeletedDataFiles() {
		var record any
		require.NoError(t, reader.Decode(&record))
		manifest.records = append(manifest.records, record)
	}
	return manifest
}

func TestManifestWriterEqualsThatOfIcebergGo(t *testing.T) {
	for seed := range uint64(40) {
		formatVersion := 2 + int(seed%2)
		content := iceberg.ManifestContent(seed / 2 % 2)
		var expectedOutput, output bytes.Buffer
		reference, err := iceberg.NewManifestWriter(formatVersion, &expectedOutput, *iceberg.UnpartitionedSpec,
			testSchema, testSnapshotID, iceberg.WithManifestWriterContent(content))
		require.NoError(t, err)
		writer, err := NewWriter(
			formatVersion, &output, *iceberg.UnpartitionedSpec, testSchema, testSnapshotID, content)
		require.NoError(t, err)
		require.IsType(t, &unpartitionedWriter{}, writer)
		assert.Equal(t, writeRandomEntries(t, reference, &expectedOutput, content, seed),
			writeRandomEntries(t, writer, &output, content, seed), "seed %d", seed)
	}
}
