package maintenance_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

var ordersTable = warehouse.TableName{Schema: "shop", Table: "orders"}

// tableFixture is a table and a sink that writes it. Compact uses another connection, like a separate process.
type tableFixture struct {
	t                testing.TB
	directory        string
	compactWarehouse *warehouse.Warehouse
	sink             *writer.Sink
	lowWatermark     string
	isRelayed        bool
	// currentTableVersion applies to the next sink.
	currentTableVersion int
	// hasMixedDocuments makes the warnings about sibling columns and max_columns expected.
	hasMixedDocuments bool
}

func newTableFixture(t testing.TB) *tableFixture { return newTableFixtureInDirectory(t, t.TempDir()) }

func newTableFixtureInDirectory(t testing.TB, directory string) *tableFixture {
	fixture := &tableFixture{t: t, directory: directory}
	fixture.compactWarehouse = fixture.openWarehouse()
	// Complete the hourly full pass first. Otherwise it could run between a test's commits and add a fence commit.
	scheduler := maintenance.StartScheduler(maintenance.Config{Warehouse: fixture.compactWarehouse, Warnf: t.Errorf})
	scheduler.Finish(t.Context())
	scheduler.Close()
	fixture.restartSink(maintenance.Policy{})
	t.Cleanup(func() { fixture.sink.Close() })
	return fixture
}

func (f *tableFixture) openWarehouse() *warehouse.Warehouse {
	store, err := warehouse.Create(f.directory)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, store.Close()) })
	return store
}

func (f *tableFixture) restartSink(policy maintenance.Policy) {
	config := writer.Config{
		FlushSignal: &flush.Signal{}, Log: f, Policy: policy, LoadLowWatermarks: newLowWatermarkLoader(""),
		CurrentTableVersion: f.currentTableVersion,
	}
	if f.sink == nil {
		config.Warehouse = f.openWarehouse()
	} else {
		f.sink.Close()
		config.Warehouse = f.sink.Warehouse
	}
	f.sink = writer.New(config)
}

// finishRun finishes the sink, as at the end of a finite input, and starts a new sink with the same policy.
func (f *tableFixture) finishRun() {
	f.sink.Finish(f.t.Context())
	f.restartSink(f.sink.Policy)
}

func newLowWatermarkLoader(lowWatermark string) maintenance.LowWatermarkLoader {
	return func(context.Context, kvstore.Store) (func(string) string, error) {
		return func(string) string { return lowWatermark }, nil
	}
}

func (f *tableFixture) Warnf(format string, args ...any) {
	isSchemaWarning := strings.HasPrefix(format, "Schema drift") || strings.Contains(format, "max_columns")
	if isSchemaWarning && f.hasMixedDocuments {
		return
	}
	isReplayWarning := strings.Contains(format, "has purged the deletes") ||
		strings.Contains(format, "changes before its reset") || strings.Contains(format, "awaits a new snapshot")
	if !isReplayWarning && !strings.Contains(format, "has current_table: false") {
		f.t.Errorf(format, args...)
	}
}

func (f *tableFixture) Errorf(format string, args ...any) { f.t.Errorf(format, args...) }

// formatLSN returns the LSN of the change at index in a transaction that committed at second.
func formatLSN(second, index int) string {
	return fmt.Sprintf("%s2B%04X", change.Position{Seconds: uint32(second), Ordinal: 1}.LSN(), index)
}

func newUpsert(lsn, key, doc string) change.Change {
	raw, err := extjson.Parse(nil, []byte(doc))
	if err != nil {
		panic(err)
	}
	return change.Change{Key: change.Key{Type: "string", Text: []byte(key)}, LSN: []byte(lsn), Doc: raw}
}

func newTombstone(lsn, key string) change.Change {
	row := newUpsert(lsn, key, `{}`)
	row.Op = change.Delete
	return row
}

func newTruncateRecord(lsn string) change.Change {
	return change.Change{Op: change.Truncate, LSN: []byte(lsn), Doc: change.EmptyDoc}
}

func (f *tableFixture) tryWriteChanges(changes ...change.Change) error {
	return f.sink.Write(f.t.Context(), []*writer.Batch{{
		Table:     ordersTable,
		Namespace: ordersTable.String(),

		Changes:        change.NewList(changes...),
		IsCheckpointed: !f.isRelayed,
	}})
}

func (f *tableFixture) writeChanges(changes ...change.Change) {
	f.t.Helper()
	require.NoError(f.t, f.tryWriteChanges(changes...))
}

func (f *tableFixture) compactTable(options maintenance.CompactOptions) maintenance.CompactReport {
	f.t.Helper()
	options.LoadLowWatermarks = newLowWatermarkLoader(f.lowWatermark)
	report, err := maintenance.Compact(f.t.Context(), f.compactWarehouse, ordersTable, options)
	require.NoError(f.t, err)
	return report
}

func (f *tableFixture) purgeTable() maintenance.PurgeCounts {
	f.t.Helper()
	return f.compactTable(maintenance.CompactOptions{Purge: true}).PurgeCounts
}

func (f *tableFixture) loadVersion() *warehouse.Version {
	version, err := f.compactWarehouse.NewHead(f.t.Context(), ordersTable).GetVersion(true)
	require.NoError(f.t, err)
	return version
}

func (f *tableFixture) readTable() *oracle.Table {
	f.t.Helper()
	table, err := oracle.Read(f.directory, ordersTable.String())
	require.NoError(f.t, err)
	return table
}

// readHistory returns every row of the table as KEY@LSN.
func (f *tableFixture) readHistory() []string { return formatHistory(f.readTable()) }

func formatHistory(table *oracle.Table) (rowIDs []string) {
	for _, row := range table.History {
		rowIDs = append(rowIDs, row.Text("_kyma_pk")+"@"+row.Text("_kyma_lsn"))
	}
	return rowIDs
}

func formatRowIDs(changes ...change.Change) (rowIDs []string) {
	for _, row := range changes {
		rowIDs = append(rowIDs, fmt.Sprintf("%s@%s", row.Key.Text, row.LSN))
	}
	return rowIDs
}

// listFiles returns the paths in the warehouse that end with suffix.
func (f *tableFixture) listFiles(suffix string) (paths []string) {
	_ = filepath.WalkDir(f.directory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
