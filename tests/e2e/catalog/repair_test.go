package catalog_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// writeDamagedTable commits the rows a and b, and deletes a file of the second commit. It returns the keys that a
// repair must retain.
func writeDamagedTable(rowWriter *tableWriter, name warehouse.TableName, kind warehouse.FileKind) (keys []string) {
	t := rowWriter.t
	require.NoError(t, rowWriter.writeRows(name, `{}`, "a"))
	require.NoError(t, rowWriter.writeRows(name, `{}`, "b"))
	table, extents := loadExtents(t, rowWriter.Warehouse, name)
	location := table.GetMetadataFile()
	for _, extentInfo := range extents {
		if kind == warehouse.KindDataFile && extentInfo.MinKey == "b" {
			location = extentInfo.Location
		}
	}
	keys = []string{"a"}
	if kind == warehouse.KindManifestList {
		location = table.GetMetadataLocation(table.GetManifestListName())
		keys = append(keys, "b")
	}
	require.NoError(t, table.RemoveFile(location))
	return keys
}

// requireRepaired also requires that the loss is recorded exactly once.
func requireRepaired(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, expectedKeys []string) {
	t.Helper()
	require.NoError(t, store.CheckHistoryFiles(t.Context(), name, warehouse.CheckContent))
	require.ElementsMatch(t, expectedKeys, readKeys(t, store, name))
	table, _ := loadExtents(t, store, name)
	require.Len(t, table.ListLostHistory(), 2-len(expectedKeys))
	require.Equal(t, len(expectedKeys) < 2, table.IsRepairIncomplete())
}

func listRepairableKinds(catalogKind storagetest.CatalogKind) []warehouse.FileKind {
	kinds := []warehouse.FileKind{warehouse.KindDataFile, warehouse.KindManifestList}
	if catalogKind != storagetest.RESTCatalog { // A REST catalog owns its metadata files.
		kinds = append(kinds, warehouse.KindMetadataFile)
	}
	return kinds
}

func TestDamagedTableIsRepairedInEachCatalog(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, catalogKind storagetest.CatalogKind, config warehouse.Config) {
		store := createWarehouse(t, config)
		rowWriter := newTableWriter(t, store)
		require.NoError(t, rowWriter.writeRows(ordersTable, `{}`, "a"))
		for i, kind := range listRepairableKinds(catalogKind) {
			name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("damaged", i)}
			expectedKeys := writeDamagedTable(rowWriter, name, kind)
			err := store.CheckHistoryFiles(t.Context(), name, warehouse.CheckSizes)
			require.ErrorContains(t, err, "table_files_missing: table "+name.String()+" is damaged: the "+string(kind))
			names, err := store.ListTableNames(t.Context())
			require.NoError(t, err)
			assert.Subset(t, names, []warehouse.TableName{ordersTable, name})
			_, err = maintenance.RepairTable(t.Context(), store, name, false, io.Discard)
			require.NoError(t, err)
			requireRepaired(t, store, name, expectedKeys)
		}
	}, allCatalogs...)
}

func TestRepairOfArchivedHistoryUsesMetadataOfOriginalName(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	sample := newSample(t, newLocalConfig(t))
	expectedKeys := readKeys(t, sample.Warehouse, ordersTable)
	require.NoError(t, sample.ResetTable(ctx, ordersTable))
	archives, err := sample.ListArchivedTables(ctx, ordersTable)
	require.NoError(t, err)
	require.Len(t, archives, 1)
	archive, _ := loadExtents(t, sample.Warehouse, archives[0].Name)
	require.NoError(t, archive.RemoveFile(archive.GetMetadataFile()))

	_, err = maintenance.RepairTable(ctx, sample.Warehouse, archive.Name, false, io.Discard)
	require.NoError(t, err)
	assert.ElementsMatch(t, expectedKeys, readKeys(t, sample.Warehouse, archive.Name))
	repairedArchives, err := sample.ListArchivedTables(ctx, ordersTable)
	require.NoError(t, err)
	assert.Equal(t, archives, repairedArchives)
}

func TestRepairIsFinishedAfterAFailedRequest(t *testing.T) {
	testRepairFaults(t, storagetest.GlueCatalog, storagetest.FaultErrorResponse, 7)
}

// testRepairFaults fails every stride-th request of a repair, one for each table, and then repeats the repair. No
// failed request may be mistaken for a lost file.
func testRepairFaults(t *testing.T, catalogKind storagetest.CatalogKind, fault storagetest.Fault, stride int) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // The retries of the SDK would hide each fault.
	injector := &storagetest.FaultInjector{Fault: fault}
	store := createWarehouse(t, servers.NewWarehouseConfig(t, catalogKind, injector))
	rowWriter := newTableWriter(t, store)
	repairTable := func(name warehouse.TableName) error {
		_, err := maintenance.RepairTable(context.Background(), store, name, false, io.Discard)
		return err
	}
	for i, kind := range listRepairableKinds(catalogKind) {
		failureCount := 0
		for requestNumber, wasInjected := 1, true; wasInjected; requestNumber += stride {
			name := warehouse.TableName{Schema: "shop", Table: fmt.Sprintf("t%d_%d", i, requestNumber)}
			expectedKeys := writeDamagedTable(rowWriter, name, kind)
			injector.Arm(requestNumber)
			if repairTable(name) != nil {
				failureCount++
			}
			wasInjected = injector.Disarm()
			require.NoError(t, repairTable(name), "%s, request %d", kind, requestNumber)
			requireRepaired(t, store, name, expectedKeys)
		}
		assert.Positive(t, failureCount, kind)
	}
}
