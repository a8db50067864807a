package objectstore_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// startSink returns a Sink that writes only histories, and whose maintenance has no full pass due.
func startSink(t *testing.T, disk *simulatedDisk) (_ *writer.Sink, closeSink func()) {
	testWarehouse, err := warehouse.Create(disk.getWarehouseDirectory())
	require.NoError(t, err)
	log := &testPipeline{}
	scheduler := maintenance.StartScheduler(maintenance.Config{Warehouse: testWarehouse, Warnf: log.Warnf})
	scheduler.Finish(t.Context())
	scheduler.Close()
	sink := writer.New(writer.Config{Warehouse: testWarehouse, FlushSignal: &flush.Signal{}, Log: log})
	return sink, func() {
		sink.Close()
		require.NoError(t, testWarehouse.Close())
		assert.Zero(t, log.failureCount.Load())
	}
}

func getNumberedTable(index int) warehouse.TableName {
	return warehouse.TableName{Schema: "shop", Table: fmt.Sprint("orders", index)}
}

func writeRowToTable(t *testing.T, sink *writer.Sink, tableIndex int, lsn string) {
	batches := newSingleRowBatch("key", lsn, change.EmptyDoc)
	batches[0].Table = getNumberedTable(tableIndex)
	assert.NoError(t, sink.Write(t.Context(), batches))
}

func TestSyncCountsOfCommits(t *testing.T) {
	t.Parallel()
	disk := newSimulatedDisk(t)
	sink, closeSink := startSink(t, disk)
	defer closeSink()
	writeRowToTable(t, sink, 0, "8201") // This also creates the namespace.
	countSyncs := func(lsn string) (fileSyncCount, catalogSyncCount int) {
		disk.setHook(func(operation, path string) error {
			if operation == "sync" && strings.HasPrefix(filepath.Base(path), "catalog.db") {
				catalogSyncCount++
			} else if operation == "sync" {
				fileSyncCount++
			}
			return nil
		})
		writeRowToTable(t, sink, 1, lsn)
		disk.setHook(nil)
		return fileSyncCount, catalogSyncCount
	}
	fileSyncCount, catalogSyncCount := countSyncs("8201")
	assert.Equal(t, 11, fileSyncCount, "a commit, three new directories, and an empty table's metadata and directory")
	assert.Equal(t, 2, catalogSyncCount)
	fileSyncCount, catalogSyncCount = countSyncs("8202")
	assert.Equal(t, 6, fileSyncCount, "an extent, a manifest, a manifest list, a metadata file, and two directories")
	assert.Equal(t, 1, catalogSyncCount)
}

func TestConcurrentCommitsSurvivePowerFailureAtEachAck(t *testing.T) {
	t.Parallel()
	const tableCount = 12
	disk := newSimulatedDisk(t)
	sink, closeSink := startSink(t, disk)
	durableFilesAtAck := make([]fileTree, tableCount)
	var writes sync.WaitGroup
	for i := range tableCount {
		writes.Go(func() {
			writeRowToTable(t, sink, i, "8201")
			disk.mu.Lock()
			defer disk.mu.Unlock()
			durableFilesAtAck[i] = disk.getDurableFiles()
		})
	}
	writes.Wait()
	closeSink()

	for i, durableFiles := range durableFilesAtAck {
		disk.restoreState(t, diskState{visibleFiles: durableFiles})
		testWarehouse, err := warehouse.Open(disk.getWarehouseDirectory())
		require.NoError(t, err)
		version, err := testWarehouse.NewHead(t.Context(), getNumberedTable(i)).ReloadVersion()
		require.NoError(t, err)
		require.Len(t, version.LiveExtents, 1)
		require.NoError(t, version.CheckExtent(version.LiveExtents[0]))
		require.NoError(t, testWarehouse.Close())
	}
}
