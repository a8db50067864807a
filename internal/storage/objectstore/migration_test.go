package objectstore_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// format1Directory is where the golden warehouse must be extracted, because Iceberg locations are absolute.
const format1Directory = "/tmp/kyma-connect-format-1"

// restoreFormat1Orders returns a disk that has the golden table shop.orders, and no other table.
func restoreFormat1Orders(t *testing.T) *simulatedDisk {
	lock, err := os.OpenFile(format1Directory+".lock", os.O_CREATE|os.O_RDONLY, 0o644)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)) // The end-to-end tests use the same directory.
	disk := &simulatedDisk{root: format1Directory}
	t.Cleanup(func() {
		simulatedDisks.Delete(disk.root)
		_ = os.RemoveAll(disk.root)
		_ = lock.Close()
	})
	disk.restoreState(t, diskState{})
	output, err := exec.Command("tar", "-xzf", "../../../tests/testdata/format1/state.tar.gz", "--no-same-owner",
		"-C", disk.root, "warehouse/catalog.db", "warehouse/shop/orders").CombinedOutput()
	require.NoError(t, err, string(output))
	// Complete the hourly full pass, which would otherwise commit to the table at any time. It fails on other tables.
	goldenWarehouse, err := warehouse.Create(filepath.Join(disk.root, "warehouse"))
	require.NoError(t, err)
	scheduler := maintenance.StartScheduler(maintenance.Config{Warehouse: goldenWarehouse, Warnf: t.Logf})
	scheduler.Finish(t.Context())
	scheduler.Close()
	require.NoError(t, goldenWarehouse.Close())
	disk.restoreState(t, newSyncedState(disk.captureState().visibleFiles))
	simulatedDisks.Store(disk.root, disk)
	return disk
}

// runMigration calls migrateTable with the sink of a new process.
func runMigration(t *testing.T, disk *simulatedDisk, migrateTable func(*writer.Sink) error) {
	goldenWarehouse, err := warehouse.Create(filepath.Join(disk.root, "warehouse"))
	require.NoError(t, err)
	defer goldenWarehouse.Close()
	sink := writer.New(writer.Config{
		Warehouse: goldenWarehouse, FlushSignal: &flush.Signal{}, Log: &testPipeline{},
		OnUnsupportedValue: func(_, _, _ string) {},
	})
	defer sink.Close()
	require.NoError(t, migrateTable(sink))
}

// tableState is all that a reader can observe of a table.
type tableState struct {
	format, schemaJSON, countsJSON string
	columns                        []extent.Column
	rowCountByID                   map[string]int
}

func readTableState(t *testing.T, disk *simulatedDisk) tableState {
	goldenWarehouse, err := warehouse.Open(filepath.Join(disk.root, "warehouse"))
	require.NoError(t, err)
	defer goldenWarehouse.Close()
	table, err := goldenWarehouse.LoadTable(t.Context(), ordersTable)
	require.NoError(t, err)
	tableSchema, err := table.Schema()
	require.NoError(t, err)
	counts, err := table.ValueCounts()
	require.NoError(t, err)
	state := tableState{
		format: table.Property("kyma.format-version"), schemaJSON: tableSchema.String(), countsJSON: counts.String(),
		rowCountByID: map[string]int{},
	}
	state.columns, err = table.ResolveColumns(tableSchema)
	require.NoError(t, err)
	extents, err := table.ListExtents()
	require.NoError(t, err)
	for _, dataFile := range extents {
		require.NoError(t, table.ScanExtent(dataFile, func(row *extent.Row) {
			state.rowCountByID[string(row.Key)+" "+string(row.LSN)]++
		}))
	}
	return state
}

func TestMigrationIsAtomicAtEachOperation(t *testing.T) {
	t.Parallel()
	disk := restoreFormat1Orders(t)
	goldenState := disk.captureState()
	document, err := extjson.Parse(nil, []byte(`{"promoted": "text", "added": 1}`))
	require.NoError(t, err)
	for name, migrateTable := range map[string]func(*writer.Sink) error{
		"append": func(sink *writer.Sink) error {
			return sink.Write(t.Context(), newSingleRowBatch("added", "83", document))
		},
		"pin": func(sink *writer.Sink) error {
			policy := evolve.Policy{MaxColumns: 100, Pins: map[string]flatten.Kind{"demoted": flatten.Decimal}}
			return sink.ApplyPins(t.Context(), ordersTable, policy)
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk.restoreState(t, goldenState)
			testMigrationCrashes(t, disk, migrateTable)
		})
	}
}

// testMigrationCrashes simulates a killed process and each outcome of a power failure, before each file operation.
func testMigrationCrashes(t *testing.T, disk *simulatedDisk, migrateTable func(*writer.Sink) error) {
	initialState := readTableState(t, disk)
	require.Equal(t, "1", initialState.format)
	var crashStates []diskState
	testedOutcomes := map[string]bool{}
	disk.setHook(func(_, _ string) error {
		state := disk.captureState()
		outcomes := state.getPowerFailureOutcomes()
		outcomes["killed"] = state.visibleFiles
		for _, survivingFiles := range outcomes {
			if outcomeKey := fmt.Sprint(survivingFiles); !testedOutcomes[outcomeKey] {
				testedOutcomes[outcomeKey] = true
				crashStates = append(crashStates, newSyncedState(survivingFiles))
			}
		}
		return nil
	})
	runMigration(t, disk, migrateTable)
	disk.setHook(nil)
	migratedState := readTableState(t, disk)
	require.Equal(t, "2", migratedState.format)
	require.Subset(t, migratedState.rowCountByID, initialState.rowCountByID)

	countByFormat := map[string]int{}
	for i, crashState := range crashStates {
		disk.restoreState(t, crashState)
		state := readTableState(t, disk)
		expected := map[string]tableState{"1": initialState, "2": migratedState}[state.format]
		require.Equal(t, expected, state, "crash %d", i)
		countByFormat[state.format]++
		runMigration(t, disk, migrateTable)
		require.Equal(t, migratedState, readTableState(t, disk), "the run after crash %d", i)
	}
	t.Log("crashes by resulting format:", countByFormat)
	assert.Greater(t, countByFormat["1"], 5)
	assert.Positive(t, countByFormat["2"])
}
