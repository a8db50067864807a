package catalog_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// requireRelocation runs Relocate three times: with DryRun, without it, and again to require that nothing changes.
func requireRelocation(t *testing.T, options backup.RelocateOptions) {
	t.Helper()
	digestTables := func() map[string]string {
		digests := digestWarehouseFiles(t, options.Warehouse)
		delete(digests, "catalog.db-wal") // Opening the catalog creates this file or applies it.
		delete(digests, "catalog.db")
		return digests
	}
	files := digestTables()
	options.DryRun = true
	plan, err := backup.Relocate(t.Context(), options)
	require.NoError(t, err)
	require.Equal(t, files, digestTables())
	options.DryRun = false
	report, err := backup.Relocate(t.Context(), options)
	require.NoError(t, err)
	require.Equal(t, plan, report)
	require.Positive(t, report.TableCount)
	files = digestTables()
	report, err = backup.Relocate(t.Context(), options)
	require.NoError(t, err)
	require.Zero(t, report)
	require.Equal(t, files, digestTables())
}

func requireNeedsRelocation(t *testing.T, config warehouse.Config) {
	t.Helper()
	store, err := config.Create(t.Context())
	if err == nil {
		defer store.Close()
		_, err = store.LoadOrCreateTable(t.Context(), ordersTable)
	}
	require.ErrorContains(t, err, "kyma-connect relocate")
}

func (s *sampleWarehouse) saveRunningStatus() {
	reportJSON, err := json.Marshal(status.NewRunning())
	require.NoError(s.t, err)
	_, err = s.StateStore().Put(s.t.Context(), status.BuildCacheKey("default"), reportJSON, nil, true)
	require.NoError(s.t, err)
}

func TestRelocateLocalCopy(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"-a", "-al"} {
		for _, isOriginalOpen := range []bool{false, true} {
			t.Run(fmt.Sprint("cp ", flags, " ", isOriginalOpen), func(t *testing.T) {
				t.Parallel()
				original := newSample(t, warehouse.Config{Location: filepath.Join(t.TempDir(), "the original")})
				original.addVectorsTable()
				original.saveRunningStatus()
				expected := describeWarehouse(t, original.config)
				if !isOriginalOpen {
					require.NoError(t, original.Close())
				}
				copied := newLocalConfig(t)
				require.NoError(t, exec.Command("cp", flags, original.config.Location, copied.Location).Run())
				originalFiles := digestWarehouseFiles(t, original.config)
				requireNeedsRelocation(t, copied)

				requireRelocation(t, backup.RelocateOptions{Warehouse: copied})
				assert.Equal(t, expected, describeWarehouse(t, copied))
				entries, err := createWarehouse(t, copied).StateStore().List(t.Context(), status.BuildCacheKey(""))
				require.NoError(t, err)
				assert.Empty(t, entries)
				original.requireResumable(copied)
				require.NoError(t, openSample(t, copied, 0).purgeHistory(ordersTable))
				assert.Equal(t, originalFiles, digestWarehouseFiles(t, original.config))
				assert.Equal(t, expected, describeWarehouse(t, original.config))
				for path, content := range readWarehouseFiles(t, copied) {
					if strings.HasPrefix(path, "shop/orders/") {
						assert.NotContains(t, string(content), "the original", path)
					}
				}
			})
		}
	}
}

func TestRelocateImportsUploadedCatalog(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		original := newSample(t, newLocalConfig(t))
		copyWarehouseFiles(t, original.config, config) // The catalog is open, so the copy has its write-ahead log.
		requireNeedsRelocation(t, config)
		requireRelocation(t, backup.RelocateOptions{Warehouse: config})
		assert.Equal(t, describeWarehouse(t, original.config), describeWarehouse(t, config))
		original.requireResumable(config)
	}, storagetest.SQLiteCatalog, storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog)
}

func TestRelocateMakesUploadedBackupUsable(t *testing.T) {
	t.Parallel()
	source := newSample(t, newLocalConfig(t))
	expected := describeWarehouse(t, source.config)
	inPlace := newBackupConfig(t, storagetest.PostgresCatalog)
	target := inPlace
	target.Catalog = ""
	source.requireBackup(target)
	download := newLocalConfig(t)
	copyWarehouseFiles(t, target, download)
	for _, config := range []warehouse.Config{download, inPlace} {
		requireRelocation(t, backup.RelocateOptions{Warehouse: config})
		assert.Equal(t, expected, describeWarehouse(t, config))
	}
	assert.Equal(t, expected, describeWarehouse(t, target))
	_, err := source.backUp(target)
	require.ErrorContains(t, err, "is not a backup of this warehouse")
}

func TestRelocateWithExternalCatalog(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, kind storagetest.CatalogKind, config warehouse.Config) {
		ctx := t.Context()
		original := newSample(t, config)
		if kind == storagetest.GlueCatalog { // The import must restore the case of a name.
			original.commitRows(warehouse.TableName{Schema: "Shop", Table: "Line Items"}, "a", "b")
		}
		expected := describeWarehouse(t, config)
		originalFiles := digestWarehouseFiles(t, config)

		independentCopy := newBackupConfig(t, storagetest.PostgresCatalog)
		copyWarehouseFiles(t, config, independentCopy)
		_, err := backup.Relocate(ctx, backup.RelocateOptions{Warehouse: independentCopy})
		require.ErrorContains(t, err, "--from-catalog")
		requireRelocation(t, backup.RelocateOptions{
			Warehouse: independentCopy, OriginalCatalog: config.Catalog, OriginalProperties: config.Properties,
		})
		assert.Equal(t, expected, describeWarehouse(t, independentCopy))

		moved := config
		moved.Location += "-moved"
		copyWarehouseFiles(t, config, moved)
		requireNeedsRelocation(t, moved)
		_, err = backup.Relocate(ctx, backup.RelocateOptions{Warehouse: moved})
		require.ErrorContains(t, err, "--take-over")
		if kind == storagetest.PostgresCatalog {
			original.saveRunningStatus()
			_, err = backup.Relocate(ctx, backup.RelocateOptions{Warehouse: moved, TakesOver: true})
			require.ErrorContains(t, err, "a pipeline is running")
			require.NoError(t, original.StateStore().Delete(ctx, status.BuildCacheKey("default")))
		}
		assert.Equal(t, expected, describeWarehouse(t, config))
		assert.Equal(t, originalFiles, digestWarehouseFiles(t, config))

		// Glue must not need the original's files. Their absence also makes --take-over unnecessary.
		isOriginalRemoved := kind == storagetest.GlueCatalog
		if isOriginalRemoved {
			for path := range originalFiles {
				require.NoError(t, original.NewStore(config.Location).Remove(ctx, config.Location+"/"+path))
			}
			clear(originalFiles)
		}
		requireRelocation(t, backup.RelocateOptions{Warehouse: moved, TakesOver: !isOriginalRemoved})
		assert.Equal(t, expected, describeWarehouse(t, moved))
		original.requireResumable(moved)
		assert.Equal(t, originalFiles, digestWarehouseFiles(t, config))
	}, storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog)
}

func TestRelocateRejectsIncompleteCopy(t *testing.T) {
	t.Parallel()
	original := newSample(t, newLocalConfig(t))
	require.NoError(t, original.purgeHistory(ordersTable))
	original.commitRows(ordersTable, "a")
	original.commitRows(vectorsTable, "a")
	require.NoError(t, original.Close())
	truncateFile := func(path string) error { return os.Truncate(path, 9) }
	for _, pattern := range []string{
		"shop/orders/data/*", "shop/orders/metadata/*-m0.avro", "shop/orders/metadata/snap-*",
		"shop/orders/metadata/*.metadata.json", "shop/current.orders/data/*-deletes.parquet",
	} {
		for _, damageFile := range []func(string) error{os.Remove, truncateFile} {
			copied := newLocalConfig(t)
			copyWarehouseFiles(t, original.config, copied)
			paths, err := filepath.Glob(filepath.Join(copied.Location, pattern))
			require.NoError(t, err)
			for _, path := range paths {
				require.NoError(t, damageFile(path))
			}
			files := digestWarehouseFiles(t, copied)
			_, err = backup.Relocate(t.Context(), backup.RelocateOptions{Warehouse: copied})
			require.ErrorContains(t, err, "The copy is incomplete", pattern)
			assert.Equal(t, files, digestWarehouseFiles(t, copied))
		}
	}
}

// The catalog and the directories of the tables are copied at different times.
func TestRelocateCopyOfRunningPipeline(t *testing.T) {
	t.Parallel()
	original := newSample(t, newLocalConfig(t))
	earlier, later := newLocalConfig(t), newLocalConfig(t)
	copyWarehouseFiles(t, original.config, earlier)
	earlierPosition := describeWarehouse(t, original.config)[positionKey]
	original.commitRows(ordersTable, "b")
	require.NoError(t, original.purgeHistory(ordersTable))
	copyWarehouseFiles(t, original.config, later)
	earlierTables, laterTables := filepath.Join(earlier.Location, "shop"), filepath.Join(later.Location, "shop")
	require.NoError(t, os.Rename(earlierTables, earlierTables+".swap"))
	require.NoError(t, os.Rename(laterTables, earlierTables))
	require.NoError(t, os.Rename(earlierTables+".swap", laterTables))

	requireRelocation(t, backup.RelocateOptions{Warehouse: earlier})
	expected := describeWarehouse(t, original.config)
	expected[positionKey] = earlierPosition
	assert.Equal(t, expected, describeWarehouse(t, earlier))
	original.requireResumable(earlier)

	_, err := backup.Relocate(t.Context(), backup.RelocateOptions{Warehouse: later})
	require.ErrorContains(t, err, "was made while a pipeline was writing")
}

func TestInterruptedRelocationResumes(t *testing.T) {
	t.Parallel()
	testInterruptedRelocations(t, 9)
}

// testInterruptedRelocations interrupts a relocation at every stride-th write. Glue has no atomic replacement, and its
// state is in the store, so each step is a request.
func testInterruptedRelocations(t *testing.T, stride int) {
	for _, isImport := range []bool{false, true} {
		t.Run(fmt.Sprint("import ", isImport), func(t *testing.T) {
			t.Parallel()
			config, interceptor := interceptRequests(t, newBackupConfig(t, storagetest.GlueCatalog))
			if isImport {
				config = newLocalConfig(t)
			}
			newSample(t, config)
			expected := describeWarehouse(t, config)
			fileCount := 0
			for writeCount, isComplete := 1, false; !isComplete; writeCount += stride {
				moved := config
				moved.Location = fmt.Sprint(strings.Split(config.Location, "-moved")[0], "-moved", writeCount)
				if isImport {
					moved, interceptor = interceptRequests(t, newBackupConfig(t, storagetest.GlueCatalog))
				}
				copyWarehouseFiles(t, config, moved)
				options := backup.RelocateOptions{Warehouse: moved, TakesOver: true}
				interceptor.failAfterWrites(writeCount)
				_, err := backup.Relocate(t.Context(), options)
				isComplete = err == nil
				interceptor.setHook(nil)
				_, err = backup.Relocate(t.Context(), options)
				require.NoError(t, err, "after %d writes", writeCount)
				require.Equal(t, expected, describeWarehouse(t, moved), "after %d writes", writeCount)
				if fileCount == 0 {
					fileCount = len(readWarehouseFiles(t, moved))
				}
				require.Len(t, digestWarehouseFiles(t, moved), fileCount, "after %d writes", writeCount)
				if !isImport {
					config = moved
				}
			}
		})
	}
}
