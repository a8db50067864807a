package maintenance_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resetTable resets the table, and writes a complete snapshot of documents, whose keys are a, b and so on.
func (f *currentFixture) resetTable(documents ...string) {
	require.NoError(f.t, f.compactWarehouse.ResetTable(f.t.Context(), ordersTable))
	f.restartSink(maintenance.Policy{})
	f.lastSecond++
	snapshotLSN := change.FormatSnapshotLSN(formatLSN(f.lastSecond, 0), 1)
	var changes []change.Change
	for i, document := range documents {
		lsn := change.FormatSnapshotRowLSN(snapshotLSN, 0, int64(i))
		changes = append(changes, newUpsert(string(lsn), string(rune('a'+i)), document))
	}
	f.writePendingChanges(append(changes, newTruncateRecord(snapshotLSN))...)
}

func TestResetOfPartitionedTable(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.lastSecond = 2
		fixture.writePendingChanges(
			newUpsert(formatLSN(1, 0), "a", `{"v":"zz-secret","retyped":"text","removed":1}`),
			newUpsert(formatLSN(1, 1), "b", `{"v":"zz-secret","retyped":"text","removed":1}`))
		options, err := layout.ParseOptions("v, retyped, removed", "removed desc")
		require.NoError(t, err)
		_, err = fixture.compactWarehouse.NewHead(t.Context(), ordersTable).SetTableOptions(t.Context(), options)
		require.NoError(t, err)
		fixture.applyHistory()
		fixture.writeApplied("", "a")
		require.Len(t, fixture.readCurrentTable().DeleteFiles, 1)

		fixture.resetTable(`{"v":"x","retyped":1}`, `{"v":"x","retyped":1}`, `{"v":"y","retyped":1}`)
		fixture.expectedState = map[string]string{"a": "x", "b": "x", "c": "y"}
		require.NotEmpty(t, fixture.applyHistory().RebuildReason)
		currentTable := fixture.requireCurrentState(fixture.expectedState)
		assert.Len(t, currentTable.DataFiles, 2, "one file for each partition")
		assert.Equal(t, fixture.icebergVersion, currentTable.IcebergVersion)
		assert.NotContains(t, currentTable.ColumnTypes, "removed")

		fixture.writeApplied("", "a")
		fixture.runCompactAll(maintenance.CompactOptions{Purge: true})
		fixture.requireErased()
		assert.Empty(t, fixture.findFiles("zz-secret"))
		assert.False(t, fixture.applyHistory().IsCommitted)
	})
}

// newArchiveFixture returns a table that has a history_retention, and an archived history that has none of its own.
func newArchiveFixture(t *testing.T) *currentFixture {
	fixture := newCurrentFixture(t, 2)
	fixture.writePending("zz-secret", "a")
	fixture.resetTable(`{"v":"x"}`)
	fixture.setProperty(ordersTable.Identifier(), "kyma.history-retention", maintenance.MinDuration.String())
	return fixture
}

// runRetentionPass runs a full pass with the minimum retention, and returns the errors that would stop a pipeline.
func (f *currentFixture) runRetentionPass() (fatalErrors []error) {
	fatalErrorChannel := make(chan error, 16)
	scheduler := maintenance.StartScheduler(maintenance.Config{
		Warehouse: f.compactWarehouse, Policy: maintenance.Policy{Retention: maintenance.MinDuration},
		Warnf: f.t.Errorf, LoadLowWatermarks: newLowWatermarkLoader(""),
		OnFatalError: func(err error) { fatalErrorChannel <- err },
	})
	scheduler.Finish(f.t.Context())
	scheduler.Close()
	for len(fatalErrorChannel) > 0 {
		fatalErrors = append(fatalErrors, <-fatalErrorChannel)
	}
	return fatalErrors
}

func TestRetentionThatIsSetAfterResetPurgesArchive(t *testing.T) {
	t.Parallel()
	fixture := newArchiveFixture(t)
	require.NotEmpty(t, fixture.findFiles("zz-secret"))
	assert.Empty(t, fixture.runRetentionPass())
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestPermanentErrorInPurgeOfArchiveIsFatal(t *testing.T) {
	t.Parallel()
	fixture := newArchiveFixture(t)
	archives, err := fixture.compactWarehouse.ListArchivedTables(t.Context(), ordersTable)
	require.NoError(t, err)
	fixture.setProperty(archives[0].Name.Identifier(), warehouse.PurgeStateProperty, "{")
	fatalErrors := fixture.runRetentionPass()
	require.NotEmpty(t, fatalErrors)
	assert.True(t, fatal.HasReason(fatalErrors[0], fatal.TableIncompatible))
	assert.ErrorContains(t, fatalErrors[0], "cannot apply history_retention to table "+archives[0].Name.String())
}
