package maintenance_test

import (
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestPurgeErasesCurrentTableWithoutRebuild(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.writeApplied("first", "a", "b", "c")
		fixture.writeApplied("second", "a")
		fixture.writePending("", "b")
		tombstoneSequence := fixture.loadVersion().Sequence()
		// A table that no pipeline maintains is purged too, and only the purge applies its history.
		fixture.setProperty(ordersTable.Identifier(), warehouse.CurrentTableProperty, "")
		fixture.lowWatermark = formatLSN(9, 0)
		assert.Equal(t, maintenance.PurgeCounts{SupersededCount: 2, TombstoneCount: 1}, fixture.purgeTable())
		assert.Equal(t, tombstoneSequence, fixture.loadVersion().GetPurgedSequence())
		fixture.requireErased()
		assert.False(t, fixture.applyHistory().IsCommitted)
		if fixture.icebergVersion == 3 {
			requireUniqueRowIDs(t, fixture.catalog, ordersTable.CurrentIdentifier())
		}
	})
}

func TestPurgedSequenceNeverDecreases(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	snapshotLSN := change.FormatSnapshotLSN(formatLSN(0, 0), 1)
	snapshotRow := newUpsert(string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0)), "old", `{"v":"snapshot"}`)
	fixture.writePendingChanges(snapshotRow, newTruncateRecord(snapshotLSN))
	fixture.writePending("first", "a")
	expectedSequence := fixture.loadVersion().Sequence()
	fixture.writePending("second", "a")
	require.EqualValues(t, 1, fixture.purgeTable().SupersededCount)
	require.Equal(t, expectedSequence, fixture.loadVersion().GetPurgedSequence())

	fixture.writePending("third", "old")
	require.EqualValues(t, 1, fixture.purgeTable().SupersededCount)
	assert.Equal(t, expectedSequence, fixture.loadVersion().GetPurgedSequence())
	fixture.requireErased()
}

func TestIncompleteSnapshotSupersedesNoRow(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	firstSnapshotLSN := change.FormatSnapshotLSN(formatLSN(0, 0), 1)
	firstRow := newUpsert(string(change.FormatSnapshotRowLSN(firstSnapshotLSN, 0, 0)), "a", `{"v":"first"}`)
	fixture.writePendingChanges(firstRow, newTruncateRecord(firstSnapshotLSN))
	resyncLSN := change.FormatSnapshotLSN(formatLSN(5, 0), 2)
	fixture.writePendingChanges(newUpsert(string(change.FormatSnapshotRowLSN(resyncLSN, 0, 0)), "a", `{"v":"resync"}`))
	assert.Zero(t, fixture.purgeTable())
	fixture.execInCatalog("DELETE FROM iceberg_tables WHERE table_name = 'orders'")
	fixture.applyHistory()
	fixture.requireCurrentState(map[string]string{"a": "first"})

	fixture.writePendingChanges(newTruncateRecord(resyncLSN))
	assert.Equal(t, maintenance.PurgeCounts{TruncatedCount: 2}, fixture.purgeTable())
	fixture.expectedState["a"] = "resync"
	fixture.requireErased()
}

func TestInterruptedErasureIsResumedByAnotherProcess(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	// One deleted row in seven is too few for a regular rewrite.
	fixture.writeApplied("first", "a", "b", "c", "d", "e", "f", "g")
	fixture.writePending("second", "a")
	fixture.sink.Close()
	fixture.setProperty(ordersTable.Identifier(), "kyma.history-retention", maintenance.MinDuration.String())
	// The lease stops the first process after the commit to the history, as a crash would.
	const leaseKey = "maintenance.current-lease.shop.orders"
	stateStore := fixture.compactWarehouse.StateStore()
	_, err := stateStore.Put(t.Context(), leaseKey, []byte("1"), nil, true)
	require.NoError(t, err)
	scheduler := fixture.startScheduler(fixture.startService(), maintenance.MinDuration)
	scheduler.Finish(t.Context())
	require.Len(t, fixture.readHistory(), 7)
	require.NotEmpty(t, fixture.readCurrentTable().DeleteFiles)

	require.NoError(t, stateStore.Delete(t.Context(), leaseKey))
	fixture.runFullPass()
	fixture.requireErased()
	sequence := fixture.loadCurrentMetadata().LastSequenceNumber()
	fixture.runFullPass()
	assert.Equal(t, sequence, fixture.loadCurrentMetadata().LastSequenceNumber(), "an erasure must not be repeated")
}

func TestPurgeRejectsCurrentTableThatRetainsFiles(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.writeApplied("first", "a")
	fixture.writeApplied("second", "a")
	fixture.setProperty(ordersTable.CurrentIdentifier(), table.GCEnabledKey, "false")
	options := maintenance.CompactOptions{Purge: true, LoadLowWatermarks: newLowWatermarkLoader("")}
	_, err := maintenance.Compact(t.Context(), fixture.compactWarehouse, ordersTable, options)
	require.ErrorContains(t, err, "in the current-state table, the table property gc.enabled is false")
	assert.Len(t, fixture.readHistory(), 2)
}

func TestOutdatedMaterializerDoesNotRebuildAfterPurgeByAnotherProcess(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.writeApplied("1", "a", "b")
		outdatedTable := fixture.newMaterializer()
		outdatedTable.OnRebuild = func(reason string) { t.Errorf("a rebuild started, because %s", reason) }
		_, err := outdatedTable.LoadState()
		require.NoError(t, err)
		fixture.writePending("2", "a")
		fixture.writePending("3", "a")
		fixture.lowWatermark = formatLSN(1e6, 0)
		require.Positive(t, fixture.purgeTable().RowCount())
		fixture.lastSecond = 1e6
		fixture.writePending("4", "b")

		_, err = outdatedTable.Apply(t.Context(), fixture.loadVersion(), fixture.icebergVersion)

		require.NoError(t, err)
		fixture.requireCurrentState(fixture.expectedState)
	})
}
