package objectstore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func loadEmptyLowWatermarks(context.Context, kvstore.Store) (func(string) string, error) {
	return func(string) string { return "" }, nil
}

func writeRow(t *testing.T, sink *writer.Sink, key, lsn string) {
	require.NoError(t, sink.Write(t.Context(), newSingleRowBatch(key, lsn, change.EmptyDoc)))
}

// denyOperation fails deniedOperation with EACCES for each file whose name ends with suffix.
func (d *simulatedDisk) denyOperation(deniedOperation, suffix string) {
	d.setHook(func(operation, path string) error {
		if operation == deniedOperation && strings.HasSuffix(path, suffix) {
			return syscall.EACCES
		}
		return nil
	})
}

func TestPermanentMaintenanceErrorStopsPipelineWithRetention(t *testing.T) {
	t.Parallel()
	disk := newSimulatedDisk(t)
	testWarehouse, err := warehouse.Create(disk.getWarehouseDirectory())
	require.NoError(t, err)
	defer testWarehouse.Close()
	disk.denyOperation("remove", ".parquet")
	fatalErrors := make(chan error, 1)
	sink := writer.New(writer.Config{
		Warehouse:         testWarehouse,
		FlushSignal:       &flush.Signal{},
		Log:               &testPipeline{},
		OnFatalError:      func(err error) { fatalErrors <- err },
		Policy:            maintenance.Policy{Retention: maintenance.MinDuration},
		LoadLowWatermarks: loadEmptyLowWatermarks,
	})
	defer sink.Close()
	for seconds := range uint32(2) {
		writeRow(t, sink, "superseded", change.Position{Seconds: seconds + 1}.LSN())
	}
	select {
	case err := <-fatalErrors:
		require.ErrorContains(t, err, "storage_denied: cannot apply history_retention to table shop.orders")
	case <-time.After(testTimeout):
		require.Failf(t, "timeout", "OnFatalError was not called within %s", testTimeout)
	}
}

func TestPermanentMaintenanceErrorIsReportedWithoutCommit(t *testing.T) {
	t.Parallel()
	for _, tableRetention := range []time.Duration{0, time.Hour} {
		t.Run(tableRetention.String(), func(t *testing.T) {
			disk := newSimulatedDisk(t)
			testWarehouse, err := warehouse.Create(disk.getWarehouseDirectory())
			require.NoError(t, err)
			defer testWarehouse.Close()
			sink := writer.New(writer.Config{
				Warehouse:         testWarehouse,
				FlushSignal:       &flush.Signal{},
				Log:               &testPipeline{},
				LoadLowWatermarks: loadEmptyLowWatermarks,
				Policy:            maintenance.Policy{Retention: tableRetention},
			})
			writeRow(t, sink, "a", change.Position{Seconds: 1}.LSN())
			sink.Close()
			orphanPath := filepath.Join(disk.getWarehouseDirectory(), "shop", "orders", "data", "kyma-orphan.parquet")
			require.NoError(t, os.WriteFile(orphanPath, nil, 0o600))
			disk.denyOperation("create", ".avro")

			var warnings, fatalErrors []string
			recordWarning := func(format string, args ...any) {
				warnings = append(warnings, fmt.Sprintf(format, args...))
			}
			scheduler := maintenance.StartScheduler(maintenance.Config{
				Warehouse:         testWarehouse,
				LoadLowWatermarks: loadEmptyLowWatermarks,
				Policy:            maintenance.Policy{Retention: 2 * time.Hour},
				Warnf:             recordWarning,
				OnFatalError:      func(err error) { fatalErrors = append(fatalErrors, err.Error()) },
			})
			scheduler.Finish(t.Context())
			scheduler.Close()
			expectedMessages, unexpectedMessages := warnings, fatalErrors
			if tableRetention > 0 {
				expectedMessages, unexpectedMessages = fatalErrors, warnings
			}
			require.Len(t, expectedMessages, 1)
			assert.Contains(t, expectedMessages[0], "storage_denied")
			assert.Empty(t, unexpectedMessages)
		})
	}
}

func TestCompactFreesSpaceOnFullDisk(t *testing.T) {
	t.Parallel()
	const commitCount = 20
	disk := newSimulatedDisk(t)
	testWarehouse, err := warehouse.Create(disk.getWarehouseDirectory())
	require.NoError(t, err)
	sink := writer.New(writer.Config{Warehouse: testWarehouse, FlushSignal: &flush.Signal{}, Log: &testPipeline{}})
	for i := range commitCount {
		writeRow(t, sink, fmt.Sprint(i), fmt.Sprintf("82%02d", i))
	}
	sink.Close()
	require.NoError(t, testWarehouse.Close())

	capacity := disk.countUsedBytes()
	disk.setHook(func(operation, _ string) error {
		if operation == "write" && disk.countUsedBytes() >= capacity {
			return syscall.ENOSPC
		}
		return nil
	})
	var output strings.Builder
	config := warehouse.Config{Location: disk.getWarehouseDirectory()}
	options := maintenance.CompactOptions{GracePeriod: maintenance.MinDuration}
	require.NoError(t, maintenance.CompactWarehouse(t.Context(), config, nil, options, &output))
	assert.Contains(t, output.String(), "The disk is full")
	assert.Less(t, disk.countUsedBytes(), capacity/2)

	testWarehouse, err = warehouse.Open(disk.getWarehouseDirectory())
	require.NoError(t, err)
	defer testWarehouse.Close()
	version, err := testWarehouse.NewHead(t.Context(), ordersTable).ReloadVersion()
	require.NoError(t, err)
	require.Len(t, version.LiveExtents, 1)
	assert.EqualValues(t, commitCount, version.LiveExtents[0].RowCount)
}
