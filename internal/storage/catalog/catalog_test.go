package catalog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var ordersIdentifier = table.Identifier{"shop", "orders"}

func TestMain(m *testing.M) {
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	leaktest.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func openSQLiteCatalog(t *testing.T, directory string) *Catalog {
	client, err := objectstore.NewClient(t.Context(), directory, nil, objectstore.Redactor{})
	require.NoError(t, err)
	options := Options{Root: objectstore.FormatLocation(directory), Directory: directory, CreateIfMissing: true}
	catalog, err := Open(t.Context(), client, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, catalog.Close()) })
	return catalog
}

func createOrdersTable(t *testing.T, catalog *Catalog) (*Table, error) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.String})
	definition := TableDefinition{Schema: schema, Location: catalog.root + "/shop/orders"}
	return catalog.CreateTable(t.Context(), ordersIdentifier, definition)
}

// commitDataFile commits a reference to a data file. It does not create that file.
func commitDataFile(t *testing.T, baseTable *Table) (*table.Table, error) {
	builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
		baseTable.Metadata().Location()+"/data/1.parquet", iceberg.ParquetFile, nil, nil, nil, 1, 1)
	require.NoError(t, err)
	txn := baseTable.NewIcebergTable().NewTransaction()
	require.NoError(t, txn.AddDataFiles(t.Context(), []iceberg.DataFile{builder.Build()}, nil))
	return txn.Commit(t.Context())
}

func TestCreateTableFailsIfTableExists(t *testing.T) {
	t.Parallel()
	catalog := openSQLiteCatalog(t, t.TempDir())
	_, err := catalog.LoadTable(t.Context(), ordersIdentifier)
	require.ErrorIs(t, err, ErrNoTable)
	_, err = createOrdersTable(t, catalog)
	require.NoError(t, err)
	_, err = createOrdersTable(t, catalog)
	require.ErrorIs(t, err, ErrTableExists)

	identifiers, err := catalog.ListTables(t.Context(), ordersIdentifier[:1])
	require.NoError(t, err)
	assert.Equal(t, []table.Identifier{ordersIdentifier}, identifiers)
}

func TestLoadTableReportsMissingMetadataFile(t *testing.T) {
	t.Parallel()
	catalog := openSQLiteCatalog(t, t.TempDir())
	newTable, err := createOrdersTable(t, catalog)
	require.NoError(t, err)
	require.NoError(t, newTable.Store().Remove(t.Context(), newTable.metadataLocation))
	_, err = catalog.LoadTable(t.Context(), ordersIdentifier)
	require.ErrorContains(t, err, "table_files_missing")
	require.ErrorContains(t, err, DamagedFileRemedy)
}

// This test depends on how iceberg-go encodes locations and formats the JSON of table metadata.
func TestContractManifestLocationsAreNotPercentEncoded(t *testing.T) {
	t.Parallel()
	catalog := openSQLiteCatalog(t, filepath.Join(t.TempDir(), "a b"))
	newTable, err := createOrdersTable(t, catalog)
	require.NoError(t, err)
	_, err = commitDataFile(t, newTable)
	require.NoError(t, err)

	latestTable, err := catalog.LoadTable(t.Context(), ordersIdentifier)
	require.NoError(t, err)
	snapshot := latestTable.Metadata().CurrentSnapshot()
	assert.Contains(t, snapshot.ManifestList, "/a b/")
	manifests, err := snapshot.Manifests(t.Context(), latestTable.Store())
	require.NoError(t, err)
	require.Len(t, manifests, 1)
	assert.Contains(t, manifests[0].FilePath(), "/a b/")
}

func TestContractAddSnapshotUpdateHasSnapshotInJSON(t *testing.T) {
	snapshot := &table.Snapshot{SnapshotID: 7, SequenceNumber: 3, ManifestList: "file:///snap-7.avro"}
	actual, err := extractAddedSnapshots([]table.Update{
		table.NewSetPropertiesUpdate(iceberg.Properties{"comment": "ignored"}),
		table.NewAddSnapshotUpdate(snapshot),
	})
	require.NoError(t, err)
	require.Len(t, actual, 1)
	assert.Equal(t, snapshot.SnapshotID, actual[0].SnapshotID)
	assert.Equal(t, snapshot.SequenceNumber, actual[0].SequenceNumber)
	assert.Equal(t, snapshot.ManifestList, actual[0].ManifestList)
}

func TestLoadGlueConfigAppliesProperties(t *testing.T) {
	config, err := loadGlueConfig(t.Context(), map[string]string{
		glue.Region: "eu-west-1", glue.Endpoint: "http://127.0.0.1:1", glue.MaxRetries: "7", glue.RetryMode: "adaptive",
		glue.AccessKeyID: "id", glue.SecretAccessKey: "secret", glue.SessionToken: "token",
	})
	require.NoError(t, err)
	assert.Equal(t, "eu-west-1", config.Region)
	assert.Equal(t, "http://127.0.0.1:1", aws.ToString(config.BaseEndpoint))
	assert.Equal(t, 7, config.RetryMaxAttempts)
	assert.Equal(t, aws.RetryModeAdaptive, config.RetryMode)
	credentials, err := config.Credentials.Retrieve(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "id", credentials.AccessKeyID)
	assert.Equal(t, "secret", credentials.SecretAccessKey)
	assert.Equal(t, "token", credentials.SessionToken)
}

func TestLoadGlueConfigDefaultsToEnvironment(t *testing.T) {
	t.Setenv("AWS_REGION", "eu-north-1")
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:2")
	config, err := loadGlueConfig(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, "eu-north-1", config.Region)
	assert.Equal(t, "http://127.0.0.1:2", aws.ToString(config.BaseEndpoint))
}

func TestLoadGlueConfigRejectsInvalidProperties(t *testing.T) {
	for property, expectedError := range map[string]string{
		glue.MaxRetries:      "glue.max-retries must be an integer",
		glue.RetryMode:       "glue.retry-mode is invalid",
		glue.AccessKeyID:     "need both",
		glue.SecretAccessKey: "need both",
		glue.SessionToken:    "need both",
	} {
		t.Run(property, func(t *testing.T) {
			_, err := loadGlueConfig(t.Context(), map[string]string{property: "x"})
			require.ErrorContains(t, err, expectedError)
		})
	}
}

func TestStateStoreWritesAreVisibleToOtherConnections(t *testing.T) {
	t.Parallel()
	const absentValue = "absent"
	directory := t.TempDir()
	writerStore := openSQLiteCatalog(t, directory).StateStore()
	readerStore := openSQLiteCatalog(t, directory).StateStore()
	readValue := func() string {
		value, found, err := readerStore.Get(t.Context(), "k")
		require.NoError(t, err)
		if !found {
			return absentValue
		}
		return string(value)
	}
	for _, step := range []struct {
		name                    string
		value                   []byte
		ttl                     *time.Duration
		overwrite, expectStored bool
		expectedValue           string
	}{
		{"add absent key", []byte("a"), nil, false, true, "a"},
		{"add existing key", []byte("b"), nil, false, false, "a"},
		{"overwrite with TTL", []byte("\x00\xff"), new(time.Hour), true, true, "\x00\xff"},
		{"add unexpired key", []byte("c"), nil, false, false, "\x00\xff"},
		{"overwrite with negative TTL", []byte("d"), new(-time.Hour), true, true, absentValue},
		{"add nil value to expired key", nil, nil, false, true, ""},
	} {
		t.Run(step.name, func(t *testing.T) {
			isStored, err := writerStore.Put(t.Context(), "k", step.value, step.ttl, step.overwrite)
			require.NoError(t, err)
			assert.Equal(t, step.expectStored, isStored)
			assert.Equal(t, step.expectedValue, readValue())
		})
	}
	require.NoError(t, writerStore.Delete(t.Context(), "k"))
	assert.Equal(t, absentValue, readValue())
}
