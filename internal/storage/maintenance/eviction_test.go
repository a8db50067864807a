package maintenance_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestEvictedTableAppliesLaterCommits(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		service := fixture.startService()
		scheduler := fixture.startScheduler(service, 0)
		scheduler.OpenHead(ordersTable)
		currentTable := service.GetTable(ordersTable)
		for round := range 3 {
			fixture.writePending(fmt.Sprint(round), "a", fmt.Sprint("key", round))
			history := fixture.loadVersion()
			service.NotifyCommit(history)
			require.Eventually(t, func() bool {
				state := currentTable.GetState()
				return state != nil && state.Watermark == history.Sequence()
			}, time.Minute, time.Millisecond)
			fixture.requireCurrentState(fixture.expectedState)

			scheduler.NotifyCurrentCommit(ordersTable)
			scheduler.OpenHead(warehouse.TableName{Schema: "shop", Table: "idle"})
			scheduler.EvictIdleTables(1)
			require.NotNil(t, currentTable.GetState(), "the table with the latest commit was evicted")
			require.Eventually(t, func() bool {
				scheduler.EvictIdleTables(0)
				return currentTable.GetState() == nil
			}, time.Minute, time.Millisecond)
		}
	})
}

func TestEvictedTablesAreMergedAtEndOfRun(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		for i := range 4 {
			fixture.writeApplied("1", fmt.Sprint("key", i))
		}
		service := fixture.startService()
		scheduler := fixture.startScheduler(service, 0)
		scheduler.OpenHead(ordersTable)
		currentTable := service.GetTable(ordersTable)
		_, err := currentTable.LoadState()
		require.NoError(t, err)
		for range 32 { // The end of a run merges only a table that had this many commits.
			scheduler.NotifyCommit(ordersTable)
			scheduler.NotifyCurrentCommit(ordersTable)
		}
		require.Eventually(t, func() bool {
			scheduler.EvictIdleTables(0)
			return currentTable.GetState() == nil
		}, time.Minute, time.Millisecond)
		require.Len(t, fixture.loadVersion().LiveExtents, 4)

		scheduler.Finish(t.Context())

		require.Len(t, fixture.loadVersion().LiveExtents, 1)
		require.Len(t, fixture.requireCurrentState(fixture.expectedState).DataFiles, 1)
	})
}

func TestTableThatWaitsForSlotIsEvictedAndThenMerged(t *testing.T) {
	runForEachIcebergVersion(t, func(t *testing.T, fixture *currentFixture) {
		fixture.writeApplied("1", "first")
		for i := range 8 {
			fixture.writeApplied("1", fmt.Sprint("key", i))
		}
		fileCount := len(fixture.requireCurrentState(fixture.expectedState).DataFiles)
		service := fixture.startService()
		scheduler := fixture.startScheduler(service, 0)
		releaseSlots := sync.OnceFunc(scheduler.AcquireAllSlots())
		defer releaseSlots()
		scheduler.OpenHead(ordersTable)
		currentTable := service.GetTable(ordersTable)
		_, err := currentTable.LoadState()
		require.NoError(t, err)

		scheduler.NotifyCurrentCommit(ordersTable)
		require.Eventually(t, func() bool {
			scheduler.EvictIdleTables(0)
			return currentTable.GetState() == nil
		}, time.Minute, time.Millisecond)
		require.Len(t, fixture.requireCurrentState(fixture.expectedState).DataFiles, fileCount)
		releaseSlots()
		scheduler.Finish(t.Context())

		require.Less(t, len(fixture.requireCurrentState(fixture.expectedState).DataFiles), fileCount)
	})
}
