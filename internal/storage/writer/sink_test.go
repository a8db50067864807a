package writer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

var ordersTable = warehouse.TableName{Schema: "shop", Table: "orders"}

// sinkFixture is a Sink with its own warehouse connection, which simulates a separate process.
type sinkFixture struct {
	*writer.Sink
	t *testing.T
	// ctx is canceled at the first logged error, which the sink would otherwise retry indefinitely.
	ctx    context.Context
	cancel context.CancelFunc
}

func (f *sinkFixture) Warnf(string, ...any) {}

func (f *sinkFixture) Errorf(format string, args ...any) {
	f.t.Errorf(format, args...)
	f.cancel()
}

func newSinkFixture(t *testing.T, directory string) *sinkFixture {
	store, err := warehouse.Create(directory)
	require.NoError(t, err)
	// Complete the hourly full pass first. Otherwise it could run between a test's commits and add a fence commit.
	scheduler := maintenance.StartScheduler(maintenance.Config{Warehouse: store, Warnf: t.Errorf})
	scheduler.Finish(t.Context())
	scheduler.Close()

	fixture := &sinkFixture{t: t}
	fixture.ctx, fixture.cancel = context.WithCancel(t.Context())
	fixture.Sink = writer.New(writer.Config{
		Warehouse: store, FlushSignal: &flush.Signal{}, Log: fixture, OnUnsupportedValue: func(_, _, _ string) {},
	})
	t.Cleanup(func() {
		fixture.Close()
		assert.NoError(t, store.Close())
	})
	return fixture
}

type rowIdentity struct{ Namespace, KeyType, Key, LSN string }

func newRow(key, lsn string) rowIdentity {
	return rowIdentity{Namespace: "shop.orders", KeyType: "string", Key: key, LSN: lsn}
}

func newBatch(doc string, rows ...rowIdentity) *writer.Batch {
	raw, err := extjson.Parse(nil, []byte(doc))
	if err != nil {
		panic(err)
	}
	batch := &writer.Batch{Table: ordersTable, Namespace: rows[0].Namespace}
	for _, row := range rows {
		key := change.Key{Type: row.KeyType, Text: []byte(row.Key)}
		rowChange := change.Change{Key: key, LSN: []byte(row.LSN), Doc: raw}
		if row.KeyType == "" {
			rowChange.Op = change.Truncate
		}
		batch.Changes.Append(&rowChange)
	}
	return batch
}

func (f *sinkFixture) writeBatches(batches ...*writer.Batch) {
	assert.NoError(f.t, f.Write(f.ctx, batches))
}

func (f *sinkFixture) loadTable() *warehouse.Table {
	table, err := f.Warehouse.LoadTable(f.t.Context(), ordersTable)
	require.NoError(f.t, err)
	return table
}

func (f *sinkFixture) readRows() (rows []rowIdentity) {
	table := f.loadTable()
	extents, err := table.ListExtents()
	require.NoError(f.t, err)
	for _, extentInfo := range extents {
		require.NoError(f.t, table.ScanExtent(extentInfo, func(scannedRow *extent.Row) {
			row := rowIdentity{scannedRow.Namespace, scannedRow.KeyType, string(scannedRow.Key), string(scannedRow.LSN)}
			assert.True(f.t, extentInfo.MinLSN <= row.LSN && row.LSN <= extentInfo.MaxLSN,
				"the extent's bounds exclude LSN %.20s", row.LSN)
			rows = append(rows, row)
		}))
	}
	return rows
}

func TestOnlyIdenticalRowsAreDeduplicated(t *testing.T) {
	longValue := "82" + strings.Repeat("A", 20<<10)
	expected := []rowIdentity{
		newRow("a", "8205"), newRow("a", "8209"),
		newRow("a", "8207"), newRow("a", "8201"), // These late rows are within and below the committed LSN range.
		newRow("b", "8205"), newRow("", "8205"), newRow("a8", "205"),
		{Namespace: "shop.orders", KeyType: "number", Key: "a", LSN: "8205"},
		{Namespace: "shop.other", KeyType: "string", Key: "a", LSN: "8205"},
		{Namespace: "shop.orders", LSN: "8205"},
		newRow(longValue, longValue+"1"), newRow(longValue, longValue+"2"),
	}
	directory := t.TempDir()
	fixture := newSinkFixture(t, directory)
	fixture.writeBatches(newBatch(`{"n":1}`, expected[0], expected[1], expected[0]))
	for _, row := range expected {
		fixture.writeBatches(newBatch(`{"n":2}`, row))
		fixture.writeBatches(newBatch(`{"n":3}`, row))
	}
	assert.ElementsMatch(t, expected, fixture.readRows())

	fixture = newSinkFixture(t, directory)
	for _, row := range expected {
		fixture.writeBatches(newBatch(`{"n":4}`, row))
	}
	assert.ElementsMatch(t, expected, fixture.readRows())
}

// generateHistory returns snapshot rows followed by stream rows, in source order.
func generateHistory(rowCount int) (rows []rowIdentity) {
	for i := range rowCount {
		lsn := fmt.Sprintf("82%04X", i)
		if i < rowCount/3 {
			lsn = string(change.FormatSnapshotRowLSN(change.FormatSnapshotLSN("820000", 1), i/10, 0))
		}
		rows = append(rows, newRow(fmt.Sprint(i%(rowCount/2)), lsn))
	}
	return rows
}

// writeInRandomOrder writes all rows, in overlapping batches and in random order.
func writeInRandomOrder(random *rand.Rand, rows []rowIdentity, getFixture func() *sinkFixture) {
	const batchSize = 10
	for _, i := range random.Perm(len(rows) / batchSize) {
		replayIndex := random.IntN(len(rows))
		doc := fmt.Sprintf(`{"f%d":1}`, random.IntN(8))
		fixture := getFixture()
		end := min(len(rows), (i+1)*batchSize+random.IntN(batchSize))
		fixture.writeBatches(newBatch(doc, rows[i*batchSize:end]...), newBatch(doc, rows[replayIndex]))
	}
}

func TestReplaysAreDeduplicatedAcrossRestarts(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			rows := generateHistory(150)
			directory := t.TempDir()
			fixture := newSinkFixture(t, directory)
			for range 2 {
				writeInRandomOrder(random, rows, func() *sinkFixture {
					if random.IntN(5) == 0 {
						fixture = newSinkFixture(t, directory)
					}
					return fixture
				})
				require.ElementsMatch(t, rows, fixture.readRows())
			}
		})
	}
}

func TestCommitStoresObservedSchema(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	for i, doc := range []string{
		`{"user":{"id":1},"name":"a","Name":true}`,
		`{"user":{"id":9007199254740993},"name":1}`,
		`{"user.id":1.5,"name":{"$stringBytes":"/w=="}}`,
	} {
		fixture.writeBatches(newBatch(doc, newRow("a", fmt.Sprint(i))))
	}
	tableSchema, err := fixture.loadTable().Schema()
	require.NoError(t, err)
	tableSchema.Flatten = nil
	tableSchema.Namespaces = nil
	assert.JSONEq(t, `{"fields": [
		{"name": "user.id", "type": "long", "classes": ["int", "wide_long"],
			"logical": {"type": "long", "decided": true}},
		{"name": "name", "type": "string", "in_dynamic": ["int", "outlier"], "classes": ["string", "int", "outlier"],
			"logical": {"type": "string", "decided": true},
			"suffixed": {"__long": "name__long", "__json": "name__json"}},
		{"name": "Name", "column": "Name%case2", "type": "bool", "classes": ["bool"],
			"logical": {"type": "bool", "decided": true}},
		{"name": "user%2Eid", "type": "real", "classes": ["real"], "logical": {"type": "real", "decided": true}}],
		"key": {"name": "_id", "classes": ["string"], "logical": {"type": "string", "decided": true}},
		"sampled": true}`, tableSchema.String())
	counts, err := fixture.loadTable().ValueCounts()
	require.NoError(t, err)
	assert.JSONEq(t, `{"_id": {"string": 3}, "user.id": {"int": 1, "wide_long": 1}, "Name": {"bool": 1},
		"name": {"string": 1, "int": 1, "outlier": 1}, "user%2Eid": {"real": 1}}`,
		counts.String(), "a commit that is encoded twice counts each value once")
}

func TestPermanentErrorsAreFatal(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	fixture.writeBatches(newBatch(`{"n":1}`, newRow("a", "1")))
	incompatibleBatch := newBatch(`{"n":1}`, newRow("b", "2"))
	incompatibleBatch.Flatten.Depth = "3"
	corruptBatch := newBatch(`{"n":[1]}`, newRow("c", "3"))
	for row := range corruptBatch.Changes.All() {
		row.Doc[11] = 0x42 // This byte is the BSON type of the array's element.
	}
	for reason, batch := range map[fatal.Reason]*writer.Batch{
		fatal.TableIncompatible: incompatibleBatch,
		fatal.MessageErrored:    corruptBatch,
	} {
		t.Run(fmt.Sprint(reason), func(t *testing.T) {
			var fatalErr *fatal.Error
			require.ErrorAs(t, fixture.Write(fixture.ctx, []*writer.Batch{batch}), &fatalErr)
			assert.Equal(t, reason, fatalErr.Reason)
		})
	}
	assert.Equal(t, []rowIdentity{newRow("a", "1")}, fixture.readRows())
}

func TestBlockedInputTriggersEarlyCommit(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	fixture.CommitInterval = time.Hour
	unsignaledBatch := newBatch(`{}`, newRow("a", "1"))
	unsignaledBatch.LacksFlushSignal = true
	fixture.writeBatches(unsignaledBatch)
	defer fixture.FlushSignal.Raise()()
	fixture.writeBatches(newBatch(`{}`, newRow("b", "2")))
	assert.Len(t, fixture.readRows(), 2)
}
