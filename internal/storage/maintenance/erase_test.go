package maintenance_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func newStringKeys(texts ...string) (keys []change.Key) {
	for _, text := range texts {
		keys = append(keys, change.Key{Type: "string", Text: []byte(text)})
	}
	return keys
}

func (f *tableFixture) tryErase(
	name warehouse.TableName, options maintenance.EraseOptions,
) (*maintenance.EraseReport, error) {
	options.LoadLowWatermarks = newLowWatermarkLoader(f.lowWatermark)
	return maintenance.Erase(f.t.Context(), f.compactWarehouse, name, options)
}

func (f *tableFixture) eraseWith(options maintenance.EraseOptions) *maintenance.EraseReport {
	f.t.Helper()
	report, err := f.tryErase(ordersTable, options)
	require.NoError(f.t, err)
	return report
}

// eraseKey returns the report of the document.
func (f *tableFixture) eraseKey(key string) *maintenance.DocumentReport {
	f.t.Helper()
	report := f.eraseWith(maintenance.EraseOptions{Keys: newStringKeys(key)})
	return report.Documents[maintenance.DocumentRef{Namespace: ordersTable.String()}]
}

func (f *tableFixture) findFiles(substring string) []string {
	f.t.Helper()
	paths, err := oracle.FindFiles(f.directory, substring)
	require.NoError(f.t, err)
	return paths
}

// listLiveFiles returns the names of the data files of both tables.
func (f *tableFixture) listLiveFiles() (names []string) {
	for _, file := range f.loadVersion().LiveExtents {
		names = append(names, path.Base(file.Location))
	}
	for _, location := range f.readCurrentTable().DataFiles {
		names = append(names, path.Base(location))
	}
	return names
}

func TestEraseRewritesOnlyFilesWithKey(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.writeApplied("other-old", "a", "b", "z") // The bounds of these files include the erased key.
		fixture.writeApplied("other-new", "a")
		untouchedFiles := fixture.listLiveFiles()
		fixture.writeApplied("zz-secret", "key-secret", "neighbor")
		fixture.writeApplied("overwritten", "neighbor", "n2")
		fixture.writeApplied("zz-secret-2", "key-secret")
		fixture.writePending("", "key-secret")
		fixture.lowWatermark = formatLSN(fixture.lastSecond+1, 0)
		expectedHistory := slices.DeleteFunc(fixture.readHistory(), func(id string) bool { return id[0] == 'k' })
		require.NotEmpty(t, fixture.findFiles("key-secret"))

		dryRunReport := fixture.eraseWith(maintenance.EraseOptions{Keys: newStringKeys("key-secret"), DryRun: true})
		assert.EqualValues(t, 3, dryRunReport.RowCount)
		assert.Equal(t, 3, dryRunReport.ExtentCount)
		assert.Zero(t, fixture.loadVersion().GetRemovals())

		assert.Equal(t, &maintenance.DocumentReport{RowCount: 3}, fixture.eraseKey("key-secret"))
		assert.Empty(t, fixture.findFiles("key-secret"))
		assert.Empty(t, fixture.findFiles("zz-secret-2"))
		assert.ElementsMatch(t, expectedHistory, fixture.readHistory())
		assert.Subset(t, fixture.listLiveFiles(), untouchedFiles)
		fixture.requireCurrentState(fixture.expectedState)
		removals := fixture.loadVersion().GetRemovals()
		assert.Zero(t, removals.PurgedUntil)
		assert.NotZero(t, removals.ErasedAt)
	})
}

func TestEraseDeletesOnlyOrphansWithKey(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.writeApplied("retained", "a", "z")
	fixture.writeApplied("retained", "b")
	unrelatedFiles := fixture.listFiles(".parquet")
	fixture.compactTable(maintenance.CompactOptions{})
	// A writer was killed before it committed these files, so no live file has the key.
	other := newTableFixture(t)
	other.writeChanges(newUpsert(formatLSN(9, 0), "key-secret", `{"v":"zz-secret"}`))
	content, err := os.ReadFile(other.listFiles(".parquet")[0])
	require.NoError(t, err)
	for _, tableDirectory := range []string{"orders", "current.orders"} {
		directory := filepath.Join(fixture.directory, "shop", tableDirectory, "data")
		require.NoError(t, os.WriteFile(filepath.Join(directory, "kyma-complete.parquet"), content, 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(directory, "kyma-partial.parquet"), content[:200], 0o600))
	}
	require.Len(t, fixture.findFiles(oracle.UnreadableSentinel), 2)

	assert.Nil(t, fixture.eraseKey("key-secret"))
	assert.Empty(t, fixture.findFiles("secret"))
	assert.Empty(t, fixture.findFiles(oracle.UnreadableSentinel))
	assert.Subset(t, fixture.listFiles(".parquet"), unrelatedFiles, "replaced files keep their grace period")
	assert.Zero(t, fixture.loadVersion().GetRemovals())
}

func TestEraseReportsWhyKeyRemains(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		lowWatermark string
		isRelayed    bool
		expected     maintenance.DocumentReport
	}{
		"no checkpoint": {"", false, maintenance.DocumentReport{
			RowCount: 1, KeyRetention: maintenance.KeyWithoutCheckpoint,
		}},
		"earlier checkpoint": {formatLSN(1, 5), false, maintenance.DocumentReport{
			RowCount: 1, KeyRetention: maintenance.KeyAboveCheckpoint,
		}},
		"checkpoint at the delete": {formatLSN(2, 0), false, maintenance.DocumentReport{
			RowCount: 2, KeyRetention: maintenance.KeyInCheckpoint,
		}},
		"relayed": {formatLSN(9, 0), true, maintenance.DocumentReport{
			RowCount: 1, KeyRetention: maintenance.KeyRelayed,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture := newTableFixture(t)
			fixture.lowWatermark = testCase.lowWatermark
			fixture.isRelayed = testCase.isRelayed
			changes := []change.Change{newUpsert(formatLSN(1, 0), "a", `{"v":1}`), newTombstone(formatLSN(2, 0), "a")}
			fixture.writeChanges(changes...)
			assert.Equal(t, &testCase.expected, fixture.eraseKey("a"))
			fixture.writeChanges(changes...)
			assert.ElementsMatch(t, formatRowIDs(changes[testCase.expected.RowCount:]...), fixture.readHistory())
		})
	}
}

func TestEraseRetainsLateChangesOfOtherDocuments(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.isRelayed = true
	erasedRow := newUpsert(formatLSN(5, 0), "a", `{"v":1}`)
	retainedRows := []change.Change{
		newUpsert(formatLSN(1, 0), "b", `{"v":1}`), newUpsert(formatLSN(3, 0), "b", `{"v":3}`),
		newUpsert(formatLSN(6, 0), "a", `{"v":2}`),
	}
	fixture.writeChanges(append(retainedRows, erasedRow)...)
	assert.Equal(t, &maintenance.DocumentReport{RowCount: 1, LiveCount: 1}, fixture.eraseKey("a"))
	lateRows := []change.Change{newUpsert(formatLSN(2, 0), "b", `{"v":2}`), newUpsert(formatLSN(4, 0), "c", `{"v":1}`)}
	fixture.writeChanges(append(lateRows, erasedRow)...)
	assert.ElementsMatch(t, formatRowIDs(slices.Concat(retainedRows, lateRows)...), fixture.readHistory())
}

func TestEraseRetainsVersionThatRunningSnapshotSupersedes(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	snapshotLSN := change.FormatSnapshotLSN(formatLSN(2, 0), 1)
	fixture.writeChanges(newUpsert(formatLSN(1, 0), "a", `{"v":1}`),
		newUpsert(string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0)), "a", `{"v":2}`))
	assert.Equal(t, &maintenance.DocumentReport{LiveCount: 2, IsInIncompleteSnapshot: true}, fixture.eraseKey("a"))
	fixture.writeChanges(newTruncateRecord(snapshotLSN))
	assert.Equal(t, &maintenance.DocumentReport{RowCount: 1, LiveCount: 1}, fixture.eraseKey("a"))
}

func TestEraseSelectsByNamespaceTypeAndKeyFields(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.hasMixedDocuments = true
	keys := []change.Key{
		{Type: "number", Text: []byte("1")}, {Type: "object", Text: []byte(`{"region":"eu","_id":1}`)},
		{Type: "string", Text: []byte("1")}, {Type: "object", Text: []byte(`{"region":"eu","_id":{"a":2,"_id":1}}`)},
	}
	for _, namespace := range []string{"shop.a", "shop.b"} {
		batch := &writer.Batch{Table: ordersTable, Namespace: namespace}
		for i := range 2 * len(keys) {
			row := newUpsert(formatLSN(1, i), "", `{"v":1}`)
			row.Key = keys[i/2]
			batch.Changes.Append(&row)
		}
		require.NoError(t, fixture.sink.Write(t.Context(), []*writer.Batch{batch}))
	}
	report := fixture.eraseWith(maintenance.EraseOptions{Namespace: "shop.a", Keys: keys[:1], HasKeyFields: true})
	assert.Equal(t, map[maintenance.DocumentRef]*maintenance.DocumentReport{
		{Namespace: "shop.a"}: {RowCount: 2, LiveCount: 2},
	}, report.Documents)
	assert.Equal(t, map[int]string{0: "string"}, report.OtherKeyTypes)
	assert.Len(t, fixture.readHistory(), 4*len(keys)-2)
}

func TestEraseFromArchivedHistory(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	rows := []change.Change{
		newUpsert(formatLSN(1, 0), "a", `{"v":"zz-secret"}`), newUpsert(formatLSN(2, 0), "b", `{"v":"retained"}`),
	}
	fixture.writeChanges(rows...)
	require.NoError(t, fixture.compactWarehouse.ResetTable(t.Context(), ordersTable))
	archives, err := fixture.compactWarehouse.ListArchivedTables(t.Context(), ordersTable)
	require.NoError(t, err)
	options := maintenance.EraseOptions{Keys: newStringKeys("a")}
	for _, name := range []warehouse.TableName{ordersTable, archives[0].Name} {
		_, err = fixture.tryErase(name, options)
		require.ErrorContains(t, err, "resync --reset-schema is incomplete")
	}

	fixture.restartSink(maintenance.Policy{})
	fixture.writeChanges(newTruncateRecord(change.FormatSnapshotLSN(formatLSN(3, 0), 1)))
	report, err := fixture.tryErase(archives[0].Name, options)
	require.NoError(t, err)
	assert.EqualValues(t, 1, report.RowCount)
	fixture.writeChanges(rows...)
	assert.Empty(t, fixture.findFiles("zz-secret"))
	assert.NotEmpty(t, fixture.findFiles("retained"))
}

func TestPurgeCoversArchivedHistory(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(newUpsert(formatLSN(1, 0), "a", `{"v":"zz-secret"}`))
	require.NoError(t, fixture.compactWarehouse.ResetTable(t.Context(), ordersTable))
	purgeTable := func(retention time.Duration) {
		options := maintenance.CompactOptions{
			Purge: true, Retention: retention, LoadLowWatermarks: newLowWatermarkLoader(""),
		}
		require.NoError(t,
			maintenance.CompactAll(t.Context(), fixture.compactWarehouse, []string{"shop.orders"}, options, io.Discard))
	}
	purgeTable(0)
	require.NotEmpty(t, fixture.findFiles("zz-secret"), "the row is current until the snapshot is complete")
	fixture.restartSink(maintenance.Policy{})
	fixture.writeChanges(newTruncateRecord(change.FormatSnapshotLSN(formatLSN(3, 0), 1)))
	purgeTable(time.Hour)
	require.NotEmpty(t, fixture.findFiles("zz-secret"), "the reset is within the retention period")
	purgeTable(0)
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestMaintenanceCompletesInterruptedErasure(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.writeApplied("zz-secret", "a", "b")
	fixture.execInCatalog(`CREATE TRIGGER fail BEFORE UPDATE ON iceberg_tables WHEN OLD.table_name = 'orders'
		BEGIN SELECT RAISE(ABORT, 'injected'); END`)
	_, err := fixture.tryErase(ordersTable, maintenance.EraseOptions{Paths: []fieldmask.Path{{"v"}}})
	require.ErrorContains(t, err, "injected")
	fixture.execInCatalog("DROP TRIGGER fail")
	fixture.requireCurrentState(fixture.expectedState)

	fixture.runFullPass()
	fixture.compactTable(maintenance.CompactOptions{GracePeriod: maintenance.MinDuration})
	fixture.requireCurrentState(map[string]string{"a": "", "b": ""})
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestPurgeRecordsItsCutoff(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.writePending("1", "a")
	fixture.writePending("2", "a")
	start := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	fixture.compactTable(maintenance.CompactOptions{Purge: true, Retention: time.Hour})
	assert.WithinRange(t, fixture.loadVersion().GetRemovals().PurgedUntil, start, time.Now().Add(-time.Hour))

	// A purge of format 1 has no time. The next fence stores that of the last commit.
	fixture.setProperty(ordersTable.Identifier(), "kyma.purged-until", "")
	expected := warehouse.Removals{PurgedUntil: fixture.loadVersion().GetUpdateTime()}
	assert.Equal(t, expected, fixture.loadVersion().GetRemovals())
	fixture.eraseKey("absent")
	assert.Equal(t, expected, fixture.loadVersion().GetRemovals())
}

// Each round writes random changes, erases random keys, and replays every change so far.
func TestEraseMatchesModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			fixture := newCurrentFixture(t, 2+int(seed%2))
			var allChanges, retainedChanges []change.Change
			for range 3 {
				for range 3 {
					changes := generateChanges(random, fixture)
					fixture.writePendingChanges(changes...)
					allChanges = append(allChanges, changes...)
					retainedChanges = append(retainedChanges, changes...)
					if random.IntN(2) == 0 {
						fixture.applyHistory()
					}
				}
				fixture.lowWatermark = formatLSN(fixture.lastSecond+1, 0)
				keys := []string{fmt.Sprint("k", random.IntN(3)), fmt.Sprint("k", 3+random.IntN(3))}
				fixture.eraseWith(maintenance.EraseOptions{Keys: newStringKeys(keys...)})
				liveValues := slices.Collect(maps.Values(fixture.expectedState))
				var erasedValues []string
				retainedChanges = slices.DeleteFunc(retainedChanges, func(row change.Change) bool {
					value := formatVersionValue(row.LSN)
					isErased := slices.Contains(keys, string(row.Key.Text)) && !slices.Contains(liveValues, value)
					if isErased {
						erasedValues = append(erasedValues, value)
					}
					return isErased
				})
				fixture.writeChanges(allChanges...)
				fixture.applyHistory()
				require.ElementsMatch(t, formatRowIDs(retainedChanges...), fixture.readHistory())
				fixture.requireCurrentState(fixture.expectedState)
				for _, value := range erasedValues {
					require.Empty(t, fixture.findFiles(value), value)
				}
			}
		})
	}
}

// formatVersionValue returns the field v of the change at lsn.
func formatVersionValue(lsn []byte) string { return fmt.Sprintf("v%s%s.", lsn[8:10], lsn[len(lsn)-2:]) }

// generateChanges returns the changes of one second, and applies them to fixture.expectedState.
func generateChanges(random *rand.Rand, fixture *currentFixture) (changes []change.Change) {
	fixture.lastSecond++
	for i := range 1 + random.IntN(4) {
		lsn := formatLSN(fixture.lastSecond, i)
		key := fmt.Sprint("k", random.IntN(6))
		switch choice := random.IntN(20); {
		case choice == 0:
			changes = append(changes, newTruncateRecord(lsn))
			clear(fixture.expectedState)
		case choice < 6:
			changes = append(changes, newTombstone(lsn, key))
			delete(fixture.expectedState, key)
		default:
			fixture.expectedState[key] = formatVersionValue([]byte(lsn))
			changes = append(changes, newUpsert(lsn, key, fmt.Sprintf(`{"v":%q}`, fixture.expectedState[key])))
		}
	}
	return changes
}
