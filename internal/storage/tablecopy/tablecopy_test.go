package tablecopy

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

func newTestCopy() *tableCopy {
	return &tableCopy{
		recordedDirectory: "file:///old data/shop/orders",
		source:            Directory{Location: "file:///moved/shop/orders"},
		target:            Directory{Location: "s3://lake/new/shop/orders"},
	}
}

func TestEachSpellingOfLocationHasOneTarget(t *testing.T) {
	job := newTestCopy()
	for _, directory := range []string{
		"file:///old data/shop/orders", "file:///old%20data/shop/orders", "file:/old data/shop/orders",
		"/old data/shop/orders", "file:///link/shop/orders",
	} {
		location := directory + "/data/day=1/a.parquet"
		assert.Equal(t, "file:///moved/shop/orders/data/day=1/a.parquet", job.getSourceLocation(location))
		assert.Equal(t, "s3://lake/new/shop/orders/data/day=1/a.parquet", job.getTargetLocation(location))
	}
}

func TestFileOutsideTableIsCopiedInside(t *testing.T) {
	job := newTestCopy()
	targets := map[string]bool{}
	for _, location := range []string{
		"file:///imports/1/a.parquet", "file:///imports/2/a.parquet", "file:///old data/shop/orders/../../a.parquet",
	} {
		assert.Equal(t, location, job.getSourceLocation(location))
		assert.Regexp(t, `^s3://lake/new/shop/orders/data/[0-9a-f]+-a\.parquet$`, job.getTargetLocation(location))
		targets[job.getTargetLocation(location)] = true
	}
	assert.Len(t, targets, 3)
}

func TestDerivedNameKeepsPrefixAndSuffix(t *testing.T) {
	const location = "s3://lake/t/data/kyma-0194a1b2-0000-7000-8000-000000000001-deletes.parquet"
	derived := deriveLocation(location, []byte("a"))
	assert.Regexp(t, `^s3://lake/t/data/kyma-[0-9a-f-]{36}-deletes\.parquet$`, derived)
	assert.Equal(t, derived, deriveLocation(location, []byte("a")))
	assert.NotEqual(t, derived, deriveLocation(location, []byte("b")))
	assert.Regexp(t, `^s3://lake/t/m-[0-9a-f-]{36}\.avro$`, deriveLocation("s3://lake/t/m.avro", nil))
}

// The schema has each Avro type that Iceberg uses for a partition value.
func TestRewriteAvroPreservesPartitionValues(t *testing.T) {
	schema, err := avro.Parse(`{"type": "record", "name": "r102", "fields": [
		{"name": "day", "field-id": 1000, "type": ["null", {"type": "int", "logicalType": "date"}]},
		{"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": true}]},
		{"name": "price", "type": ["null",
			{"type": "fixed", "name": "d", "size": 16, "logicalType": "decimal", "precision": 38, "scale": 18}]},
		{"name": "real", "type": ["null", "double"]},
		{"name": "text", "type": ["null", "string"]},
		{"name": "flag", "type": ["null", "boolean"]}]}`)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	var original bytes.Buffer
	writer, err := ocf.NewWriter(&original, schema, ocf.WithMetadata(map[string][]byte{"content": []byte("data")}))
	require.NoError(t, err)
	var expected []string
	for range 500 {
		record := avroRecord{
			"day": random.Int32() - 1<<30, "at": time.UnixMicro(random.Int64() - 1<<62),
			"price": big.NewRat(random.Int64()-1<<62, 1e18), "real": random.NormFloat64(),
			"text": fmt.Sprint(random.Int()), "flag": random.IntN(2) == 0,
		}
		record[[]string{"day", "at", "price", "real", "text", "flag"}[random.IntN(6)]] = nil
		encoded, err := schema.Encode(record)
		require.NoError(t, err)
		expected = append(expected, string(encoded))
		require.NoError(t, writer.Encode(record))
	}
	require.NoError(t, writer.Close())

	rewritten, err := rewriteAvro(original.Bytes(), func(avroRecord) {})
	require.NoError(t, err)
	reader, err := ocf.NewReader(bytes.NewReader(rewritten))
	require.NoError(t, err)
	defer reader.Close()
	assert.Equal(t, "data", string(reader.Metadata()["content"]))
	assert.Equal(t, schema.String(), reader.Schema().String())
	var actual []string
	require.NoError(t, scanRecords(reader, func(record avroRecord) error {
		encoded, err := schema.Encode(record)
		actual = append(actual, string(encoded))
		return err
	}))
	assert.Equal(t, expected, actual)
}

// Other engines write one position delete file for several data files.
func TestRewritePositionDeletesOfSeveralDataFiles(t *testing.T) {
	job := newTestCopy()
	random := rand.New(rand.NewPCG(3, 4))
	deletedRows := map[string]extent.RowSet{}
	expected := map[string]extent.RowSet{}
	for i := range 5 {
		var rows extent.RowSet
		for range 1 + random.IntN(5000) {
			rows.Add(random.Int64N(100_000))
		}
		name := fmt.Sprintf("/data/%d.parquet", i)
		deletedRows[job.recordedDirectory+name] = rows
		expected[job.target.Location+name] = rows
	}
	var original bytes.Buffer
	_, _, err := extent.WriteAllPositionDeletes(&original, deletedRows)
	require.NoError(t, err)
	file := &contentFile{}
	rewritten, err := job.rewritePositionDeletes(file, original.Bytes())
	require.NoError(t, err)
	actual, err := extent.ReadPositionDeletes(bytes.NewReader(rewritten))
	require.NoError(t, err)
	assert.Equal(t, expected, actual)
	assert.Equal(t, job.target.Location+"/data/0.parquet", file.minDataLocation)
	assert.Equal(t, job.target.Location+"/data/4.parquet", file.maxDataLocation)
}
