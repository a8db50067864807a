package storage

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// format1Directory is the directory in which the golden warehouse was written. Iceberg locations are absolute, so the
// archive must be extracted to the same path.
const format1Directory = "/tmp/kyma-connect-format-1"

// format1Fixture is the stored state that tests/testdata/format1/README.md describes, and the servers that it uses.
type format1Fixture struct {
	*fixture.Environment
	// expectedHistory has the rows of each table, as formatHistory returns them.
	expectedHistory map[string][]string
}

// kafkaGolden is the records of a topic, and the offsets that a consumer group committed.
type kafkaGolden struct {
	Records []kafkaGoldenRecord `json:"records"`
	Offsets []kafkaGoldenOffset `json:"offsets"`
}

type kafkaGoldenRecord struct {
	Partition int32              `json:"partition"`
	Timestamp time.Time          `json:"timestamp"`
	Key       []byte             `json:"key"`
	Value     []byte             `json:"value"`
	Headers   []kgo.RecordHeader `json:"headers"`
}

type kafkaGoldenOffset struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata"`
}

// lockFormat1Directory locks format1Directory against other tests, and empties it before and after the test.
func lockFormat1Directory(t *testing.T) {
	t.Helper()
	lock, err := fixture.LockFile(format1Directory + ".lock")
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = os.RemoveAll(format1Directory)
		_ = lock.Close()
	})
	require.NoError(t, os.RemoveAll(format1Directory))
	require.NoError(t, os.Mkdir(format1Directory, 0o700))
}

func restoreFormat1(t *testing.T) *format1Fixture {
	t.Helper()
	lockFormat1Directory(t)
	archivePath := fixture.GetRepositoryPath("tests/testdata/format1/state.tar.gz")
	extractCommand := exec.Command("tar", "-xzf", archivePath, "--no-same-owner", "-C", format1Directory)
	output, err := extractCommand.CombinedOutput()
	require.NoError(t, err, string(output))

	var backup mongod.Backup
	readFormat1File(t, "mongodb.bson", bson.Unmarshal, &backup)
	server := fixture.StartServer(t, func() (*mongod.Server, error) { return mongod.StartFromBackup(backup) })
	goldenState := newFormat1Fixture(t, server)
	readFormat1File(t, "history.json", json.Unmarshal, &goldenState.expectedHistory)
	return goldenState
}

func newFormat1Fixture(t *testing.T, server *mongod.Server) *format1Fixture {
	layout := oracle.DefaultLayout
	layout.SkipsIDMembers = true
	return &format1Fixture{Environment: &fixture.Environment{
		T:         t,
		Server:    server,
		Directory: format1Directory,
		Warehouse: filepath.Join(format1Directory, "warehouse"),
		Layout:    layout,
		Variables: []string{"MONGO_HOST=" + server.Host},
	}}
}

func readFormat1File(t *testing.T, name string, unmarshal func([]byte, any) error, target any) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(format1Directory, name))
	require.NoError(t, err)
	require.NoError(t, unmarshal(content, target))
}

// selectDatabase returns the fixture of a subtest that uses one database, with further environment variables.
func (f *format1Fixture) selectDatabase(t *testing.T, database string, variables ...string) *format1Fixture {
	subtestEnv := f.ForSubtest(t)
	subtestEnv.DatabaseName = database
	subtestEnv.Variables = slices.Concat(f.Variables, variables, []string{"DATABASE=" + database})
	return &format1Fixture{Environment: subtestEnv, expectedHistory: f.expectedHistory}
}

func (f *format1Fixture) getConfigPath(name string) string {
	return fixture.GetRepositoryPath("tests/testdata/format1", name)
}

func (f *format1Fixture) startPipeline(name string) *fixture.Process {
	return f.StartCommand("run", f.getConfigPath(name))
}

// formatHistory returns each stored row of a collection's table as text, sorted.
func (f *format1Fixture) formatHistory(collection string) []string {
	var rows []string
	for _, row := range f.ReadTable(collection).History {
		rows = append(rows, fmt.Sprint(row))
	}
	slices.Sort(rows)
	return rows
}

// countNewRows requires every golden row of a collection's table, and returns the number of other rows.
func (f *format1Fixture) countNewRows(collection string) int {
	f.T.Helper()
	expected := f.expectedHistory[f.Namespace(collection)]
	require.NotEmpty(f.T, expected)
	actual := f.formatHistory(collection)
	for _, row := range expected {
		_, found := slices.BinarySearch(actual, row)
		require.True(f.T, found, "%s.%s lacks the row %s", f.DatabaseName, collection, row)
	}
	return len(actual) - len(expected)
}

// loadTable returns the latest state of a collection's table.
func (f *format1Fixture) loadTable(collection string) *warehouse.Table {
	f.T.Helper()
	store, err := warehouse.Open(f.Warehouse)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { _ = store.Close() })
	table, err := store.LoadTable(f.T.Context(), warehouse.TableName{Schema: f.DatabaseName, Table: collection})
	require.NoError(f.T, err)
	return table
}

// getFormat returns the format version of a collection's table.
func (f *format1Fixture) getFormat(collection string) string {
	f.T.Helper()
	return f.loadTable(collection).Property("kyma.format-version")
}

// startKafka starts a broker with an empty topic, which the fixture's pipelines then use.
func (f *format1Fixture) startKafka() *fixture.KafkaEnvironment {
	broker := fixture.StartFakeKafka(f.T)
	kafka := fixture.NewKafkaOnBroker(f.Environment, broker.ListenAddrs()[0])
	kafka.Topic = "changes"
	require.NoError(f.T, broker.CreateTopic(kafka.Topic, fixture.KafkaPartitionCount, nil))
	f.Variables = append(f.Variables, "KAFKA="+broker.ListenAddrs()[0])
	return kafka
}

// restoreKafka starts a broker with the golden records and offsets.
func (f *format1Fixture) restoreKafka() (*fixture.KafkaEnvironment, kafkaGolden) {
	var kafkaState kafkaGolden
	readFormat1File(f.T, "kafka.json", json.Unmarshal, &kafkaState)
	kafka := f.startKafka()
	producer, err := kgo.NewClient(append(kafka.Client.Opts(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(f.T, err)
	defer producer.Close()
	var records []*kgo.Record
	for _, record := range kafkaState.Records {
		records = append(records, &kgo.Record{
			Topic:     kafka.Topic,
			Partition: record.Partition,
			Timestamp: record.Timestamp,
			Key:       record.Key,
			Value:     record.Value,
			Headers:   record.Headers,
		})
	}
	require.NoError(f.T, producer.ProduceSync(f.T.Context(), records...).FirstErr())
	var offsets kadm.Offsets
	for _, offset := range kafkaState.Offsets {
		offsets.Add(kadm.Offset{
			Topic:       kafka.Topic,
			Partition:   offset.Partition,
			At:          offset.Offset,
			LeaderEpoch: -1,
			Metadata:    offset.Metadata,
		})
	}
	require.NoError(f.T, kafka.Admin.CommitAllOffsets(f.T.Context(), f.DatabaseName, offsets))
	return kafka, kafkaState
}
