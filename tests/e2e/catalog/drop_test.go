package catalog_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/cli/drop"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestDropRemovesTablesArchivesAndFiles(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		store := createWarehouse(t, config)
		otherName := warehouse.TableName{Schema: "shop", Table: "orders_2"}
		otherHistory, otherCurrent := writeBothTables(t, store, otherName, "x")
		otherFiles := listLocations(t, store, otherHistory, otherCurrent)
		firstArchive, currentDirectory := writeBothTables(t, store, ordersTable, "a")
		require.NoError(t, store.ResetTable(t.Context(), ordersTable))
		history := readDirectory(t, store, ordersTable.Identifier())
		files := listLocations(t, store, firstArchive, history, currentDirectory)
		tables := listCatalogTables(t, store)

		output, err := runDrop(t.Context(), store, drop.Options{Reference: "shop.orders", IsDryRun: true})
		require.NoError(t, err)
		assert.Equal(t, 3, strings.Count(output, "Would drop table"), output)
		assert.Contains(t, output,
			fmt.Sprintf("table shop.orders: %d files, ", len(listLocations(t, store, currentDirectory))))
		require.Equal(t, files, listLocations(t, store, firstArchive, history, currentDirectory))
		require.Equal(t, tables, listCatalogTables(t, store))

		assert.Equal(t, 3, strings.Count(requireDrop(t, store, "shop.orders"), "Dropped table"))
		assert.Empty(t, listLocations(t, store, firstArchive, history, currentDirectory))
		assert.Equal(t, []string{"orders_2", "orders_2__changes"}, listCatalogTables(t, store))
		assert.Equal(t, otherFiles, listLocations(t, store, otherHistory, otherCurrent))
		_, err = runDrop(t.Context(), store, drop.Options{Reference: "shop.orders"})
		require.ErrorContains(t, err, "has no table shop.orders")
		require.ErrorContains(t, err, "shop.orders_2")
		requireDrop(t, store, "shop.orders_2")
		requireNoStateOf(t, store, "orders")
	}, allCatalogs...)
}

func TestDropRemovesDamagedTables(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		ctx := t.Context()
		store := createWarehouse(t, config)
		files := store.NewStore(store.Root())
		for tableName, damageTable := range map[string]func(directory, metadataLocation string){
			"lost_metadata": func(_, location string) { require.NoError(t, files.Remove(ctx, location)) },
			"corrupt_metadata": func(_, location string) {
				require.NoError(t, files.WriteFile(ctx, location, []byte(`{"format-ver`)))
			},
			"lost_directory": func(directory, _ string) {
				for _, location := range listLocations(t, store, directory) {
					require.NoError(t, files.Remove(ctx, location))
				}
			},
		} {
			name := warehouse.TableName{Schema: "shop", Table: tableName}
			historyDirectory, currentDirectory := writeBothTables(t, store, name, "a")
			for _, identifier := range [][]string{name.Identifier(), name.CurrentIdentifier()} {
				catalogTable, err := store.Catalog().LoadTable(ctx, identifier)
				require.NoError(t, err)
				damageTable(catalogTable.Metadata().Location(), catalogTable.MetadataLocation())
			}
			requireDrop(t, store, name.String())
			assert.Empty(t, listCatalogTables(t, store), tableName)
			assert.Empty(t, listLocations(t, store, historyDirectory, currentDirectory), tableName)
		}
	}, storagetest.LocalCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog)
}

func TestDropRemovesOneArchivedHistory(t *testing.T) {
	t.Parallel()
	store := createWarehouse(t, warehouse.Config{Location: t.TempDir()})
	firstDirectory, _ := writeBothTables(t, store, ordersTable, "a")
	require.NoError(t, store.ResetTable(t.Context(), ordersTable))
	secondDirectory := readDirectory(t, store, ordersTable.Identifier())
	require.NoError(t, store.ResetTable(t.Context(), ordersTable))
	archives, err := store.ListArchivedTables(t.Context(), ordersTable)
	require.NoError(t, err)
	require.Len(t, archives, 2)
	firstFiles := listLocations(t, store, firstDirectory)

	_, err = runDrop(t.Context(), store, drop.Options{Reference: archives[0].Name.String()})
	require.ErrorContains(t, err, "still has the current state of shop.orders")
	requireDrop(t, store, archives[1].Name.String()+warehouse.HistorySuffix)
	assert.Empty(t, listLocations(t, store, secondDirectory))
	assert.Equal(t, firstFiles, listLocations(t, store, firstDirectory))
	expectedTables := []string{"orders", "orders__changes", archives[0].Name.Identifier()[1]}
	assert.Equal(t, expectedTables, listCatalogTables(t, store))
}

func TestDropKeepsFilesOfOtherTables(t *testing.T) {
	t.Parallel()
	renamedName := warehouse.TableName{Schema: "shop", Table: "renamed"}
	for name, testCase := range map[string]func(t *testing.T, store *warehouse.Warehouse, directory string){
		"renamed table in the same directory": func(t *testing.T, store *warehouse.Warehouse, directory string) {
			err := store.Catalog().RenameTable(t.Context(), ordersTable.Identifier(), renamedName.Identifier())
			require.NoError(t, err)
			renamedFiles := listLocations(t, store, directory)
			writeBothTables(t, store, ordersTable, "b")
			assert.Contains(t, requireDrop(t, store, "shop.orders"), "may belong to another table")
			assert.Equal(t, renamedFiles, listLocations(t, store, directory))
			assert.Equal(t, []string{"a"}, readKeys(t, store, renamedName))
		},
		"second name of the same table": func(t *testing.T, store *warehouse.Warehouse, _ string) {
			history, err := store.Catalog().LoadTable(t.Context(), ordersTable.Identifier())
			require.NoError(t, err)
			_, err = store.Catalog().RegisterTable(t.Context(), renamedName.Identifier(), history.MetadataLocation())
			require.NoError(t, err)
			requireDrop(t, store, "shop.orders")
			assert.Equal(t, []string{"a"}, readKeys(t, store, renamedName))
		},
		"table of another catalog": func(t *testing.T, store *warehouse.Warehouse, directory string) {
			root := strings.TrimPrefix(store.Root(), "file://")
			files := listLocations(t, store, directory, readDirectory(t, store, ordersTable.CurrentIdentifier()))
			otherStore := createWarehouse(t, warehouse.Config{Location: root, Catalog: "sqlite:" + root + "/other.db"})
			historyDirectory, currentDirectory := writeBothTables(t, otherStore, ordersTable, "b")
			requireDrop(t, otherStore, "shop.orders")
			assert.Equal(t, files, listLocations(t, store, historyDirectory, currentDirectory))
		},
		"copied warehouse": func(t *testing.T, store *warehouse.Warehouse, directory string) {
			// The copy also has the record of an interrupted drop.
			plan, err := store.PlanDrop(t.Context(), ordersTable)
			require.NoError(t, err)
			require.NoError(t, plan.SaveRecord(t.Context()))
			writeBothTables(t, store, renamedName, "b")
			files := listLocations(t, store, directory)
			copyPath := filepath.Join(t.TempDir(), "copy")
			require.NoError(t, os.CopyFS(copyPath, os.DirFS(strings.TrimPrefix(store.Root(), "file://"))))
			copiedStore, err := warehouse.Open(copyPath)
			if err == nil {
				defer copiedStore.Close()
				_, err = runDrop(t.Context(), copiedStore, drop.Options{Reference: "shop.orders"})
			}
			require.ErrorContains(t, err, "outside this warehouse")
			assert.Equal(t, files, listLocations(t, store, directory))
		},
		"foreign table with the same name": func(t *testing.T, store *warehouse.Warehouse, _ string) {
			identifier := ordersTable.CurrentIdentifier()
			update := table.NewRemovePropertiesUpdate([]string{warehouse.CurrentStateProperty})
			require.NoError(t, store.Catalog().CommitUpdates(t.Context(), identifier, nil, []table.Update{update}))
			directory := readDirectory(t, store, identifier)
			files := listLocations(t, store, directory)
			requireDrop(t, store, "shop.orders")
			assert.Equal(t, []string{"orders"}, listCatalogTables(t, store))
			assert.Equal(t, files, listLocations(t, store, directory))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := createWarehouse(t, warehouse.Config{Location: t.TempDir()})
			directory, _ := writeBothTables(t, store, ordersTable, "a")
			testCase(t, store, directory)
		})
	}
}

func TestDropRemovesFilesOfEarlierCurrentTablesAndOddNames(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "a b%")
	store := createWarehouse(t, warehouse.Config{Location: root})
	for _, tableName := range []string{"A.b/c %'*", "x__changes"} {
		name := warehouse.TableName{Schema: "shop", Table: tableName}
		writeBothTables(t, store, name, "a")
		require.NoError(t, store.Catalog().DropTable(t.Context(), name.CurrentIdentifier()))
		if name.Table == "x__changes" {
			require.NoError(t, applyLatestHistory(t, store, name))
		}
		requireDrop(t, store, name.String())
		entries, err := os.ReadDir(filepath.Join(root, "shop"))
		require.NoError(t, err)
		assert.Empty(t, entries, name)
	}
}

func TestMaterializerDoesNotRecreateDroppedTable(t *testing.T) {
	t.Parallel()
	store := createWarehouse(t, warehouse.Config{Location: t.TempDir()})
	writeBothTables(t, store, ordersTable, "a")
	history, err := store.NewHead(t.Context(), ordersTable).GetVersion(false)
	require.NoError(t, err)
	plan, err := store.PlanDrop(t.Context(), ordersTable)
	require.NoError(t, err)
	require.NoError(t, plan.RemoveCatalogEntries(t.Context()))
	require.ErrorIs(t, applyHistoryVersion(t, store, history), warehouse.ErrNoTable)
	assert.Empty(t, listCatalogTables(t, store))
}

func TestDropFailsWhileWriterIsAnnounced(t *testing.T) {
	t.Parallel()
	store := createWarehouse(t, warehouse.Config{Location: t.TempDir()})
	writeBothTables(t, store, ordersTable, "a")
	ctx, stopWriter := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		store.AnnounceWriter(ctx, func() []warehouse.TableName { return []warehouse.TableName{ordersTable} })
	}()
	require.Eventually(t, func() bool {
		writer, _ := store.FindWriter(ctx, ordersTable)
		return writer != nil
	}, testTimeout, 50*time.Millisecond)
	_, err := runDrop(ctx, store, drop.Options{Reference: "shop.orders"})
	require.ErrorContains(t, err, fmt.Sprint("a running pipeline writes table shop.orders, as process ", os.Getpid()))
	assert.Equal(t, []string{"a"}, readKeys(t, store, ordersTable))
	stopWriter()
	<-stopped
	requireDrop(t, store, "shop.orders")
}

func TestDropFinishesAfterInterruption(t *testing.T) {
	t.Parallel()
	testInterruptedDrop(t, storagetest.GlueCatalog, 17)
}

// testInterruptedDrop interrupts a drop after one of its requests, and repeats that with every step'th request. No
// later request of that drop reaches a server, as after a kill.
func testInterruptedDrop(t *testing.T, kind storagetest.CatalogKind, step int) {
	injector := &storagetest.FaultInjector{Fault: storagetest.FaultKillClient}
	config := servers.NewWarehouseConfig(t, kind, injector)
	store := createWarehouse(t, config)
	interruptionCount := 0
	for requestNumber := step; ; requestNumber += step {
		name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("orders", requestNumber)}
		historyDirectory, currentDirectory := writeBothTables(t, store, name, "a")
		ctx, cancel := context.WithCancel(t.Context())
		injector.ArmKill(requestNumber, cancel)
		_, err := runDrop(ctx, store, drop.Options{Reference: name.String()})
		wasInterrupted := injector.Disarm()
		cancel()
		if !wasInterrupted {
			require.NoError(t, err)
		} else if _, err := runDrop(t.Context(), store, drop.Options{Reference: name.String()}); err != nil {
			require.ErrorContains(t, err, "has no table", "the last request has finished the drop")
		}
		require.Empty(t, listCatalogTables(t, store), "request %d", requestNumber)
		require.Empty(t, listLocations(t, store, historyDirectory, currentDirectory), "request %d", requestNumber)
		requireNoStateOf(t, store, name.Table)
		if !wasInterrupted {
			break
		}
		interruptionCount++
	}
	assert.Greater(t, interruptionCount*step, 30)
}

func TestDropRemovesFormat1Table(t *testing.T) {
	t.Parallel()
	store := createWarehouse(t, warehouse.Config{Location: t.TempDir()})
	createFormat1Table(t, newTableWriter(t, store), ordersTable)
	directory := readDirectory(t, store, ordersTable.Identifier())
	requireDrop(t, store, "shop.orders")
	assert.Empty(t, listCatalogTables(t, store))
	assert.Empty(t, listLocations(t, store, directory))
}
