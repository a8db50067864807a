package catalog_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func newLocalConfig(t *testing.T) warehouse.Config {
	return warehouse.Config{Location: filepath.Join(t.TempDir(), "warehouse")}
}

func (s *sampleWarehouse) purgeHistory(name warehouse.TableName) error {
	options := maintenance.CompactOptions{Purge: true, LoadLowWatermarks: checkpoint.ReadLowWatermarks[kvstore.Store]}
	_, err := maintenance.Compact(s.t.Context(), s.Warehouse, name, options)
	return err
}

func (s *sampleWarehouse) dropTables(name warehouse.TableName) {
	require.NoError(s.t, s.Catalog().DropTable(s.t.Context(), name.CurrentIdentifier()))
	require.NoError(s.t, s.Catalog().DropTable(s.t.Context(), name.Identifier()))
}

func globOne(t *testing.T, config warehouse.Config, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(config.Location, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths[0]
}

func TestBackupToEachCatalogAndBack(t *testing.T) {
	t.Parallel()
	for _, kind := range append([]storagetest.CatalogKind{uploadedCatalog}, allCatalogs...) {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			source := newSample(t, newLocalConfig(t))
			source.addVectorsTable()
			target := newBackupConfig(t, kind)
			assert.Equal(t, 2, source.requireBackup(target).TableCount)
			source.commitRows(ordersTable, "c")
			source.requireBackup(target)
			expected := describeWarehouse(t, source.config)
			require.NoError(t, os.RemoveAll(source.config.Location))
			assert.Equal(t, expected, describeWarehouse(t, target))
			for path, content := range readWarehouseFiles(t, target) {
				assert.NotContains(t, string(content), source.config.Location, path)
			}

			restored := warehouse.Config{Location: filepath.Join(t.TempDir(), "Jörg's 100% data")}
			_, err := backup.Run(t.Context(), backup.Options{Source: target, Target: restored})
			require.NoError(t, err)
			assert.Equal(t, expected, describeWarehouse(t, restored))
			source.requireResumable(restored)
			if kind != uploadedCatalog {
				source.requireResumable(target)
			}
		})
	}
}

func TestRepeatedBackupWritesOnlyNewFiles(t *testing.T) {
	t.Parallel()
	source := newSample(t, newLocalConfig(t))
	source.addVectorsTable()
	target, interceptor := interceptRequests(t, newBackupConfig(t, storagetest.PostgresCatalog))
	source.requireBackup(target)
	var writtenPaths []string
	interceptor.setHook(func(request *http.Request) bool {
		if request.Method == http.MethodPut && !strings.HasSuffix(request.URL.Path, ".lock") {
			writtenPaths = append(writtenPaths, request.URL.Path)
		}
		return true
	})
	report := source.requireBackup(target)
	assert.Empty(t, writtenPaths)
	assert.Zero(t, report.WrittenBytes)
	assert.Zero(t, report.RemovedFileCount)

	previousFiles := digestWarehouseFiles(t, source.config)
	source.commitRows(ordersTable, "b")
	newFileCount := len(digestWarehouseFiles(t, source.config)) - len(previousFiles)
	targetFiles := digestWarehouseFiles(t, target)
	plan, err := backup.Run(t.Context(), backup.Options{Source: source.config, Target: target, DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, targetFiles, digestWarehouseFiles(t, target))
	report = source.requireBackup(target)
	assert.Equal(t, plan, report)
	assert.EqualValues(t, newFileCount, report.WrittenFileCount)
	assert.Len(t, writtenPaths, newFileCount+2, "the new files and two version hints")
}

func TestPurgesAndDropsReachBackup(t *testing.T) {
	t.Parallel()
	for _, kind := range []storagetest.CatalogKind{storagetest.LocalCatalog, uploadedCatalog, storagetest.GlueCatalog} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			source := newSample(t, newLocalConfig(t))
			source.commitRows(vectorsTable, "a")
			_, err := source.StateStore().Put(ctx, "removed", []byte("erased-key"), nil, true)
			require.NoError(t, err)
			target := newBackupConfig(t, kind)
			source.requireBackup(target)
			require.NoError(t, source.purgeHistory(ordersTable))
			source.dropTables(vectorsTable)
			require.NoError(t, source.StateStore().Delete(ctx, "removed"))

			assert.Equal(t, []string{vectorsTable.String()}, source.requireBackup(target).RemovedTables)
			assert.Equal(t, describeWarehouse(t, source.config), describeWarehouse(t, target))
			firstBackup := newBackupConfig(t, kind)
			report := source.requireBackup(firstBackup)
			files := readWarehouseFiles(t, target)
			assert.Len(t, files, len(readWarehouseFiles(t, firstBackup)), "a first backup has %+v", report)
			for path, content := range files {
				assert.NotContains(t, path, "line_items")
				assert.NotContains(t, string(content), "erased-key", path)
			}
		})
	}
}

func TestBackupOmitsStatusAndLeases(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	source := newSample(t, newLocalConfig(t))
	source.saveRunningStatus()
	_, err := source.StateStore().Put(ctx, "upkeep.hold.shop.orders", []byte("1"), new(time.Hour), true)
	require.NoError(t, err)
	target := newLocalConfig(t)
	source.requireBackup(target)
	entries, err := createWarehouse(t, target).StateStore().List(ctx, "")
	require.NoError(t, err)
	assert.Equal(t, []string{positionKey}, slices.Collect(maps.Keys(entries)))

	targetFile := globOne(t, target, "shop/orders/data/*")
	targetInfo, err := os.Stat(targetFile)
	require.NoError(t, err)
	sourceInfo, err := os.Stat(strings.Replace(targetFile, target.Location, source.config.Location, 1))
	require.NoError(t, err)
	assert.False(t, os.SameFile(sourceInfo, targetInfo))
}

func TestBackupReplacesDamagedFilesOfTarget(t *testing.T) {
	t.Parallel()
	source := newSample(t, newLocalConfig(t))
	target := newLocalConfig(t)
	source.requireBackup(target)
	patterns := []string{
		"shop/orders/data/*", "shop/orders/metadata/*.json", "shop/orders/metadata/snap-*", "shop/*/data/*-deletes*",
	}
	for _, pattern := range patterns {
		require.NoError(t, os.Truncate(globOne(t, target, pattern), 10))
	}
	assert.EqualValues(t, len(patterns), source.requireBackup(target).WrittenFileCount)
	assert.Equal(t, describeWarehouse(t, source.config), describeWarehouse(t, target))
}

// The source changes between the backup's read of a table's metadata and its read of the table's first extent.
func TestBackupOfChangingSource(t *testing.T) {
	t.Parallel()
	for name, changeSource := range map[string]func(*sampleWarehouse){
		"purge": func(source *sampleWarehouse) {
			source.commitRows(ordersTable, "b")
			assert.NoError(t, source.purgeHistory(ordersTable))
		},
		"new table": func(source *sampleWarehouse) { source.commitRows(vectorsTable, "a") },
		"reset": func(source *sampleWarehouse) {
			assert.NoError(t, source.ResetTable(t.Context(), ordersTable))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSample(t, newBackupConfig(t, storagetest.SQLiteCatalog))
			initialPosition := describeWarehouse(t, source.config)[positionKey]
			sourceConfig, interceptor := interceptRequests(t, source.config)
			isChanged := false
			interceptor.setHook(func(request *http.Request) bool {
				if !isChanged && strings.Contains(request.URL.Path, "/orders/data/") {
					isChanged = true
					changeSource(source)
				}
				return true
			})
			target := newLocalConfig(t)
			_, err := backup.Run(t.Context(), backup.Options{Source: sourceConfig, Target: target})
			require.NoError(t, err)
			require.True(t, isChanged)
			expected := describeWarehouse(t, source.config)
			expected[positionKey] = initialPosition
			assert.Equal(t, expected, describeWarehouse(t, target))
		})
	}
}

func TestBackupRejectsUnsafeTargets(t *testing.T) {
	t.Parallel()
	// Each function gets a source and its backup, and returns the options to reject.
	type prepareFunc func(t *testing.T, source *sampleWarehouse, target warehouse.Config) backup.Options
	withTarget := func(getLocation func(t *testing.T, sourcePath string) string) prepareFunc {
		return func(t *testing.T, source *sampleWarehouse, _ warehouse.Config) backup.Options {
			target := warehouse.Config{Location: getLocation(t, source.config.Location)}
			return backup.Options{Source: source.config, Target: target}
		}
	}
	afterChange := func(change func(t *testing.T, source *sampleWarehouse, target warehouse.Config)) prepareFunc {
		return func(t *testing.T, source *sampleWarehouse, target warehouse.Config) backup.Options {
			change(t, source, target)
			return backup.Options{Source: source.config, Target: target}
		}
	}
	for expected, prepare := range map[string]prepareFunc{
		"is the warehouse itself": withTarget(func(_ *testing.T, sourcePath string) string { return sourcePath + "/" }),
		"contains the warehouse":  withTarget(func(_ *testing.T, path string) string { return filepath.Dir(path) }),
		"is inside the warehouse": withTarget(func(t *testing.T, sourcePath string) string {
			link := filepath.Join(t.TempDir(), "link")
			require.NoError(t, os.Symlink(sourcePath, link))
			return filepath.Join(link, "new", "backup")
		}),
		"is not empty": withTarget(func(t *testing.T, _ string) string {
			directory := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(directory, "notes.txt"), []byte("text"), 0o600))
			return directory
		}),
		"of another warehouse": func(t *testing.T, _ *sampleWarehouse, target warehouse.Config) backup.Options {
			return backup.Options{Source: newSample(t, newLocalConfig(t)).config, Target: target}
		},
		"another --to-catalog": func(t *testing.T, source *sampleWarehouse, target warehouse.Config) backup.Options {
			target.Catalog = "sqlite:" + filepath.Join(t.TempDir(), "other.db")
			return backup.Options{Source: source.config, Target: target}
		},
		"it has the commit": afterChange(func(t *testing.T, source *sampleWarehouse, target warehouse.Config) {
			openSample(t, target, source.commitCount).commitRows(ordersTable, "later")
		}),
		"the status of a pipeline": afterChange(func(t *testing.T, _ *sampleWarehouse, target warehouse.Config) {
			state := createWarehouse(t, target).StateStore()
			_, err := state.Put(t.Context(), status.BuildCacheKey("default"), []byte("{}"), nil, true)
			require.NoError(t, err)
		}),
		"has no table": afterChange(func(_ *testing.T, source *sampleWarehouse, _ warehouse.Config) {
			source.dropTables(ordersTable)
		}),
		"lost and created again": afterChange(func(t *testing.T, source *sampleWarehouse, _ warehouse.Config) {
			require.NoError(t, os.RemoveAll(source.config.Location))
			newSample(t, source.config).commitRows(ordersTable, "a")
		}),
		"a later state of table": afterChange(func(t *testing.T, source *sampleWarehouse, target warehouse.Config) {
			earlierCopy := newLocalConfig(t)
			copyWarehouseFiles(t, source.config, earlierCopy)
			source.commitRows(ordersTable, "later")
			source.requireBackup(target)
			require.NoError(t, os.RemoveAll(source.config.Location))
			copyWarehouseFiles(t, earlierCopy, source.config)
		}),
		"which does not exist": afterChange(func(t *testing.T, source *sampleWarehouse, _ warehouse.Config) {
			require.NoError(t, os.Remove(globOne(t, source.config, "shop/orders/data/*")))
		}),
		"which is truncated": afterChange(func(t *testing.T, source *sampleWarehouse, _ warehouse.Config) {
			require.NoError(t, os.Truncate(globOne(t, source.config, "shop/orders/data/*"), 10))
		}),
		"another backup to": afterChange(func(t *testing.T, _ *sampleWarehouse, target warehouse.Config) {
			owner := status.NewRunning()
			owner.Host += "-other"
			owner.UpdatedAt = owner.UpdatedAt.Add(time.Hour)
			ownerJSON, err := json.Marshal(owner)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(target.Location, "kyma-backup.lock"), ownerJSON, 0o600))
		}),
	} {
		t.Run(expected, func(t *testing.T) {
			t.Parallel()
			source := newSample(t, newLocalConfig(t))
			target := newLocalConfig(t)
			source.requireBackup(target)
			options := prepare(t, source, target)
			files := digestWarehouseFiles(t, options.Target)
			_, err := backup.Run(t.Context(), options)
			require.ErrorContains(t, err, expected)
			actualFiles := digestWarehouseFiles(t, options.Target)
			if files["kyma-backup.lock"] == "" { // A backup that fails while it copies leaves that file.
				delete(actualFiles, "kyma-backup.lock")
			}
			assert.Equal(t, files, actualFiles)
		})
	}
}

func TestBackupRejectsCatalogOfSource(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		source := newSample(t, config)
		expected := describeWarehouse(t, config)
		target := config
		target.Location += "-backup"
		_, err := source.backUp(target)
		require.ErrorContains(t, err, "needs a catalog of its own")
		assert.Empty(t, readWarehouseFiles(t, target))
		assert.Equal(t, expected, describeWarehouse(t, config))
	}, storagetest.SQLiteCatalog, storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog)
}

func TestInterruptedBackupLeavesUsableTarget(t *testing.T) {
	t.Parallel()
	testInterruptedBackups(t, 5, uploadedCatalog, storagetest.GlueCatalog)
}

// testInterruptedBackups interrupts an incremental backup at every stride-th write.
func testInterruptedBackups(t *testing.T, stride int, kinds ...storagetest.CatalogKind) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			source := newSample(t, newLocalConfig(t))
			target, interceptor := interceptRequests(t, newBackupConfig(t, kind))
			for writeCount, isComplete := 1, false; !isComplete; writeCount += stride {
				source.requireBackup(target)
				previous := describeWarehouse(t, target)
				require.Equal(t, describeWarehouse(t, source.config), previous)
				source.commitRows(ordersTable, "a", fmt.Sprint(writeCount))
				require.NoError(t, source.purgeHistory(ordersTable))
				next := describeWarehouse(t, source.config)

				interceptor.failAfterWrites(writeCount)
				_, err := source.backUp(target)
				isComplete = err == nil
				interceptor.setHook(nil)
				actual := describeWarehouse(t, target)
				for key, value := range actual {
					require.Contains(t, []string{previous[key], next[key]}, value,
						"%s after %d writes", key, writeCount)
				}
				isReplacedAtomically := kind != storagetest.GlueCatalog && kind != storagetest.RESTCatalog
				if isReplacedAtomically {
					require.Len(t, actual, len(next))
				}
				if actual[positionKey] == next[positionKey] {
					require.Equal(t, next, actual, "the checkpoint is ahead of a table after %d writes", writeCount)
				}
			}
		})
	}
}
