package objectstore_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestBackupRecoversFromPowerFailure(t *testing.T) {
	t.Parallel()
	testBackupPowerFailures(t, 23)
}

// testBackupPowerFailures interrupts a backup at every stride-th file operation, and after its last one. The repeated
// backup must then survive a power failure too.
func testBackupPowerFailures(t *testing.T, stride int) {
	source := newTestPipeline(t, newSimulatedDisk(t))
	source.runWorkload(false)
	disk := newSimulatedDisk(t)
	options := backup.Options{
		Source: warehouse.Config{Location: source.disk.getWarehouseDirectory()},
		Target: warehouse.Config{Location: disk.getWarehouseDirectory()},
	}
	requireDurableBackup := func(t *testing.T) {
		_, err := backup.Run(t.Context(), options)
		require.NoError(t, err)
		disk.setHook(nil)
		disk.restoreState(t, newSyncedState(disk.getDurableFiles()))
		store, err := options.Target.Open(t.Context())
		require.NoError(t, err)
		defer store.Close()
		require.NoError(t, store.CheckHistoryFiles(t.Context(), ordersTable, warehouse.CheckContent))
		requireFinalDocuments(t, store)
	}
	statesByName := map[string]diskState{}
	operationCount := 0
	disk.setHook(func(operation, path string) error {
		operationCount++
		if operationCount%stride == 0 {
			statesByName[fmt.Sprint(operationCount, " ", operation, " ", filepath.Base(path))] = disk.captureState()
		}
		return nil
	})
	requireDurableBackup(t)
	require.NotEmpty(t, statesByName)
	for name, state := range statesByName {
		initialStates := map[string]diskState{"process killed": state}
		for description, survivingFiles := range state.getPowerFailureOutcomes() {
			initialStates[description] = newSyncedState(survivingFiles)
		}
		for description, initialState := range initialStates {
			requireSubtest(t, name+", "+description, func(t *testing.T) {
				disk.restoreState(t, initialState)
				requireDurableBackup(t)
			})
		}
	}
}
