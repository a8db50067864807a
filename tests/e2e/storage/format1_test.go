package storage

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestShrinkCheckCoversFormat1Tables(t *testing.T) {
	t.Parallel()
	archiveFixture := restoreFormat1(t).selectDatabase(t, "archive")
	require.NoError(t, os.Truncate(archiveFixture.JoinPath("dump", "archive", "users.bson"), 0))
	archiveFixture.startPipeline("dump.yaml").
		RequireFailure("5 of the 5 documents of archive.users", "mongo_dump.allow_shrink: true")
	assert.Zero(t, archiveFixture.countNewRows("users"))
}

// TestFormat1 reads the state that commit 99501b3 stored, and resumes each pipeline from it. Its subtests share one
// warehouse and run in order.
func TestFormat1(t *testing.T) {
	t.Parallel()
	goldenState := restoreFormat1(t)
	t.Run("history is unchanged", func(t *testing.T) {
		assert.Len(t, goldenState.expectedHistory, 8)
		for _, namespace := range slices.Sorted(maps.Keys(goldenState.expectedHistory)) {
			database, collection, _ := strings.Cut(namespace, ".")
			assert.Zero(t, goldenState.selectDatabase(t, database).countNewRows(collection), namespace)
		}
	})
	t.Run("read-only commands write nothing", func(t *testing.T) {
		shopFixture := goldenState.selectDatabase(t, "shop")
		expected := shopFixture.GlobWarehouse("*", "*", "*", "*")
		checkFormat1Queries(shopFixture)
		checkFormat1Commands(shopFixture)
		assert.Equal(t, expected, shopFixture.GlobWarehouse("*", "*", "*", "*"))
	})
	t.Run("stream resumes", func(t *testing.T) { checkFormat1Stream(goldenState.selectDatabase(t, "shop")) })
	t.Run("change events resume", func(t *testing.T) { checkFormat1Events(goldenState.selectDatabase(t, "shop")) })
	t.Run("recorded settings apply", func(t *testing.T) { checkFormat1Settings(goldenState.selectDatabase(t, "shop")) })
	t.Run("snapshot in _id ranges resumes", func(t *testing.T) {
		checkFormat1Snapshot(goldenState.selectDatabase(t, "ranges", "IN_FLIGHT=32KiB"))
	})
	t.Run("snapshot in natural order resumes", func(t *testing.T) {
		checkFormat1Snapshot(goldenState.selectDatabase(t, "natural", "IN_FLIGHT=16MiB"))
	})
	t.Run("dump is not loaded twice", func(t *testing.T) {
		archiveFixture := goldenState.selectDatabase(t, "archive")
		archiveFixture.startPipeline("dump.yaml").RequireSuccess()
		assert.Zero(t, archiveFixture.countNewRows("users"))
		assert.Equal(t, "1", archiveFixture.getFormat("users"))
	})
	t.Run("Kafka resumes", func(t *testing.T) { checkFormat1Kafka(goldenState.selectDatabase(t, "billing")) })
	t.Run("compaction keeps every row", func(t *testing.T) {
		shopFixture := goldenState.selectDatabase(t, "shop")
		expected := shopFixture.formatHistory("orders")
		goldenExtentCount := shopFixture.ReadTable("carts").ExtentCount
		shopFixture.StartCommand("compact", "--warehouse", shopFixture.Warehouse, "--grace", "0").RequireSuccess()
		assert.Equal(t, expected, shopFixture.formatHistory("orders"))
		assert.Zero(t, shopFixture.countNewRows("carts"))
		assert.Less(t, shopFixture.ReadTable("carts").ExtentCount, goldenExtentCount)
		assert.Equal(t, "1", shopFixture.getFormat("carts"))
	})
	t.Run("purge does not migrate", func(t *testing.T) {
		shopFixture := goldenState.selectDatabase(t, "shop")
		shopFixture.StartCompact("--purge", "shop.carts").RequireSuccess()
		assert.NotContains(t, fmt.Sprint(shopFixture.formatHistory("carts")), "before drop")
		shopFixture.RequireTablesMatch("carts")
		assert.Equal(t, "1", shopFixture.getFormat("carts"))
	})
	t.Run("pin migrates without a row", func(t *testing.T) {
		archiveFixture := goldenState.selectDatabase(t, "archive")
		archiveFixture.StartCommand("run", "--set", "pipeline.processors.2.schema_evolve.columns._id=real",
			archiveFixture.getConfigPath("dump.yaml")).RequireSuccess()
		assert.Zero(t, archiveFixture.countNewRows("users"))
		assert.Equal(t, "2", archiveFixture.getFormat("users"))
		assert.Equal(t, "DOUBLE,5",
			archiveFixture.QueryValues("SELECT typeof(max(_id)), count(_id) FROM archive.users"))
	})
	t.Run("reset gives typed arrays", func(t *testing.T) { checkFormat1Reset(goldenState.selectDatabase(t, "shop")) })
}

func checkFormat1Queries(goldenState *format1Fixture) {
	for sql, expected := range map[string]string{
		"SELECT count(*), sum(promoted) FROM shop.orders":                        "118,7119",
		"SELECT max(_id), typeof(max(_id)) FROM shop.orders":                     "119,INTEGER",
		"SELECT typeof(max(demoted)), max(demoted__string) FROM shop.orders":     "DOUBLE,n/a",
		"SELECT count(_kyma_observed_at) FROM shop.orders":                       "0",
		"SELECT max(widened) FROM shop.orders":                                   "5000000000",
		"SELECT count(*) FROM shop.orders WHERE sparse IS NOT NULL":              "1",
		"SELECT count(*) FROM shop.orders__changes WHERE _kyma_op = 'delete'":    "2",
		"SELECT count(*), max(name) FROM shop.customers":                         "2,renamed",
		"SELECT count(*) FROM shop.customers__changes WHERE name = 'purged'":     "0",
		"SELECT item FROM shop.carts":                                            "after drop",
		"SELECT count(*) FROM shop.carts__changes WHERE item = 'before drop'":    "3",
		"SELECT count(*) FROM shop.carts__changes WHERE _kyma_op = 'truncate'":   "3",
		"SELECT count(*), count(name), max(_kyma_pk::BIGINT) FROM archive.users": "5,5,4",
	} {
		goldenState.T.Run(sql, func(t *testing.T) {
			assert.Equal(t, expected, goldenState.ForSubtest(t).QueryValues(sql))
		})
	}
	goldenState.RequireTablesMatch("carts", "values")
	goldenState.RequireViewMatches("values")
}

func checkFormat1Commands(goldenState *format1Fixture) {
	config := goldenState.getConfigPath("stream.yaml")
	assert.Regexp(goldenState.T, `"demoted": \d+ in "demoted" \(real\), 1 in "demoted__string" \(string\)`,
		goldenState.StartCommand("status", "-c", config).RequireSuccess())
	assert.Contains(goldenState.T, goldenState.StartCommand("views", "-c", config).RequireSuccess(), "demoted__string")
	const liveQuery = "SELECT max(_id), max(demoted__string) FROM live('shop.orders')"
	assert.Contains(goldenState.T,
		goldenState.StartCommand("query", "-c", config, "--format", "csv", liveQuery).RequireSuccess(), "119,n/a")
	goldenState.StartCommand("verify", "-c", config, "shop.values").RequireSuccess()
	goldenState.StartCommand("doctor", "-c", config).RequireSuccess()
}

// checkFormat1Stream expects the update that the golden oplog has after the checkpoint, and one new insert.
func checkFormat1Stream(goldenState *format1Fixture) {
	config := goldenState.getConfigPath("stream.yaml")
	goldenState.InsertMany("orders", `{"_id": 1000, "promoted": 1, "demoted": 2}`)
	goldenState.startPipeline("stream.yaml").RequireSuccess()
	assert.Equal(goldenState.T, 2, goldenState.countNewRows("orders"))
	for _, collection := range []string{"customers", "carts", "values"} {
		assert.Zero(goldenState.T, goldenState.countNewRows(collection), collection)
		assert.Equal(goldenState.T, "1", goldenState.getFormat(collection), collection)
	}
	assert.Equal(goldenState.T, "2", goldenState.getFormat("orders"))
	requireCountsMatchHistory(goldenState, "orders", "promoted", "tags")
	goldenState.RequireTablesMatch("orders")
	goldenState.RequireViewMatches("orders")
	goldenState.StartCommand("verify", "-c", config).RequireSuccess()
}

// requireCountsMatchHistory compares the counts of _id and of fields that have no value in _kyma_dynamic with the rows.
func requireCountsMatchHistory(goldenState *format1Fixture, collection string, fieldNames ...string) {
	counts, err := goldenState.loadTable(collection).ValueCounts()
	require.NoError(goldenState.T, err)
	history := goldenState.ReadTable(collection).History
	for _, name := range append(fieldNames, "_id") {
		var expected, actual int64
		for _, row := range history {
			if row[strings.Replace(name, "_id", "_kyma_pk", 1)] != nil {
				expected++
			}
		}
		for _, count := range counts[name] {
			actual += count
		}
		require.Positive(goldenState.T, expected, name)
		require.Equal(goldenState.T, expected, actual, name)
	}
}

// checkFormat1Settings expects JSON arrays, decimals as doubles, and a column for each key of an id map.
func checkFormat1Settings(goldenState *format1Fixture) {
	const query = `SELECT typeof(sizes), sizes, typeof(price), price, "tiers.20240101" FROM shop.orders WHERE _id = `
	for i, format := range fixture.MessageFormats {
		id := fmt.Sprint(2000 + i)
		goldenState.InsertMany("orders",
			`{"_id": `+id+`, "sizes": [1, 2], "price": {"$numberDecimal": "1.25"}, "tiers": {"20240101": 3}}`)
		goldenState.StartCommand("run", "--set", "input.mongo_cdc.format="+format,
			goldenState.getConfigPath("stream.yaml")).RequireSuccess()
		assert.Equal(goldenState.T, 3+i, goldenState.countNewRows("orders"), format)
		assert.Equal(goldenState.T, `JSON,"[1,2]",DOUBLE,1.25,3`, goldenState.QueryValues(query+id), format)
	}
}

// checkFormat1Events expects the two changes of checkFormat1Stream, and no snapshot.
func checkFormat1Events(goldenState *format1Fixture) {
	var operations []string
	for line := range strings.Lines(goldenState.startPipeline("events.yaml").RequireSuccess()) {
		operations = append(operations, goldenState.ParseDocument(line).Lookup("operationType").StringValue())
	}
	assert.Equal(goldenState.T, []string{"update", "insert"}, operations)
}

// checkFormat1Snapshot expects one row for each document, and one truncate record: a new snapshot would add more.
func checkFormat1Snapshot(goldenState *format1Fixture) {
	require.Zero(goldenState.T, goldenState.ReadTable("events").CountRows("truncate"),
		"the golden snapshot is incomplete")
	goldenState.startPipeline("snapshot.yaml").RequireSuccess()
	assert.Positive(goldenState.T, goldenState.countNewRows("events"))
	assert.Len(goldenState.T, goldenState.ReadTable("events").History, len(goldenState.FindDocuments("events"))+1)
	goldenState.RequireTablesMatch("events")
}

func checkFormat1Kafka(goldenState *format1Fixture) {
	kafka, kafkaState := goldenState.restoreKafka()
	require.Positive(goldenState.T, kafka.SumCommittedOffsets())
	require.Less(goldenState.T, kafka.SumCommittedOffsets(), len(kafkaState.Records))
	goldenState.startPipeline("from-kafka.yaml").RequireSuccess()
	assert.Equal(goldenState.T, 2, goldenState.countNewRows("invoices"),
		"an update and a delete follow the golden offsets")
	goldenState.RequireTablesMatch("invoices")

	goldenState.InsertMany("invoices", bson.M{"_id": 100, "amount": 1})
	goldenState.startPipeline("to-kafka.yaml").RequireSuccess()
	assert.Len(goldenState.T, kafka.ReadRecords(), len(kafkaState.Records)+1)
	goldenState.startPipeline("from-kafka.yaml").RequireSuccess()
	goldenState.RequireTablesMatch("invoices")
}
