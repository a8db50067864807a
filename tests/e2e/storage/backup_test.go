package storage

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

const (
	backupPage = "docs/backup.md"
	// documentedCatalog and documentedProperty are in the runbooks of backupPage.
	documentedCatalog  = "postgres://kyma@db.internal/lake"
	documentedProperty = "s3.region=eu-west-1"
	// versionedRowCount counts the snapshot, the truncate record and the changes of writeVersionedRows.
	versionedRowCount = 20 + 1 + 3
)

// writeVersionedRows gives the table c a history, and its current-state table a delete file.
func writeVersionedRows(env *fixture.Environment) {
	env.InsertSequence("c", 0, 20)
	env.RunUntilCaughtUp()
	env.UpdateMany("c", `{"_id": {"$in": [1, 2]}}`, `{"$set": {"n": -1}}`)
	env.DeleteMany("c", `{"_id": 3}`)
	env.RunUntilCaughtUp()
}

// writeDefaultConfig writes the config that a command without -c reads.
func writeDefaultConfig(env *fixture.Environment) {
	require.NoError(env.T, os.Rename(env.WriteConfig("caught_up"), env.JoinPath("kyma-connect.yaml")))
}

func readLayoutID(env *fixture.Environment) string {
	store, err := env.OpenWarehouse()
	require.NoError(env.T, err)
	defer store.Close()
	table, err := store.LoadCurrentTable(env.T.Context(), env.GetTableName("c"))
	require.NoError(env.T, err)
	return materializer.ParseProgress(table).LayoutID
}

// requirePipelineResumes runs the pipeline on one more document. It requires that the history then has rowCount rows,
// so that it is complete and has no new snapshot, and that the current-state table is not rebuilt.
func requirePipelineResumes(env *fixture.Environment, rowCount int) {
	env.T.Helper()
	layoutID := readLayoutID(env)
	require.NotEmpty(env.T, layoutID)
	env.InsertSequence("c", 1000+rowCount, 1)
	pipeline := env.StartPipelineUntil("caught_up")
	pipeline.RequireSuccess()
	assert.NotContains(env.T, pipeline.Output(), "Snapshotting")
	assert.Equal(env.T, layoutID, readLayoutID(env))
	require.NoError(env.T, env.CompareCurrentTable("c", env.FindDocuments("c")))
	assert.Equal(env.T, fmt.Sprintf("n\n%d\n", rowCount),
		env.QueryWithConfig("csv", "SELECT count(*) AS n FROM "+env.ViewName("c__changes")))
}

// useLocalWarehouse reverts useWarehouse.
func useLocalWarehouse(env *fixture.Environment, directory string) {
	delete(env.Extent, "catalog")
	delete(env.Extent, "properties")
	delete(env.Overrides, "cache_resources")
	env.SetWarehouse(directory)
}

// listStoreReplacements returns the replacements that point a runbook with documentedLocation to config.
func listStoreReplacements(documentedLocation string, config warehouse.Config) (replacements []string) {
	for _, flag := range []string{"--to-property ", "--property "} {
		var arguments []string
		for name, value := range config.Properties {
			arguments = append(arguments, flag+name+"="+value)
		}
		replacements = append(replacements, flag+documentedProperty, strings.Join(arguments, " "))
	}
	return append(replacements, documentedLocation, config.Location, documentedCatalog, "'"+config.Catalog+"'")
}

func TestBackupRunbookBesideRunningPipeline(t *testing.T) {
	env := fixture.New(t)
	writeVersionedRows(env)
	writeDefaultConfig(env)
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")
	backupDirectory := env.JoinPath("backup")
	replacements := []string{"/mnt/backup/warehouse", backupDirectory, "shop.orders", env.Namespace("c")}
	assert.Contains(t, env.StartCommand("backup", "--to", backupDirectory, "--dry-run").RequireSuccess(), "Would write")
	assert.NoDirExists(t, backupDirectory)
	output := env.RunRunbook(backupPage, "Back up", replacements...)
	assert.Contains(t, output, "Warehouse: "+env.Warehouse)
	assert.Contains(t, output, "for 1 table")
	assert.NotContains(t, output, "Warning")
	env.InsertSequence("c", 100, 1)
	env.WaitForTableMatch(pipeline, "c")

	original := env.Warehouse
	env.Warehouse = backupDirectory
	assert.Len(t, readWithPyIceberg(env, "c", "true"), versionedRowCount)
	env.Warehouse = original
	pipeline.Terminate()
	require.NoError(t, os.RemoveAll(original))
	env.RunRunbook(backupPage, "Restore", replacements...)
	requirePipelineResumes(env, versionedRowCount+2)
	env.RunRunbook(backupPage, "Back up", replacements...)
	env.Warehouse = backupDirectory
	assert.Len(t, readTableWithPyIceberg(env, "c", "true"), len(env.FindDocuments("c")))
}

func TestBackupDuringSnapshotResumes(t *testing.T) {
	env := fixture.New(t)
	const documentCount = 12_000
	env.InsertSequence("c", 0, documentCount)
	env.BlockSnapshotAfter(2)
	pipeline := env.StartPipeline()
	pipeline.WaitForLog(fixture.BlockedBatchLog)
	env.WaitForMinRowCount(pipeline, "c", 1)
	env.StartCommand("backup", "-c", "pipeline.yaml", "--to", "backup").RequireSuccess()

	env.SetWarehouse(env.JoinPath("backup"))
	require.True(t, env.ReadCheckpoint().IsSnapshotting())
	env.Processors = nil
	env.WriteConfig("caught_up")
	assert.Equal(t, false, env.ReadStatus()["running"], "the original's pipeline is still running")
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
	assert.Equal(t, documentCount+1, env.CountRows("c"))
}

func TestBackupReportsExternalCheckpointCache(t *testing.T) {
	env := fixture.New(t)
	env.Overrides["cache_resources"] = fixture.NewFileCache(t.TempDir())
	env.InsertSequence("c", 0, 1)
	env.RunUntilCaughtUp()
	assert.Contains(t, env.StartCommand("backup", "-c", "pipeline.yaml", "--to", "backup").RequireSuccess(),
		`Warning: the checkpoint cache "state" is not in the warehouse`)
}

func TestBackupRunbooksOnObjectStore(t *testing.T) {
	t.Parallel()
	servers, err := storagetest.StartServers()
	require.NoError(t, err)
	t.Cleanup(servers.Stop)
	newEnvironment := func(t *testing.T) *fixture.Environment {
		env := fixture.New(t)
		// If a client ignored the properties, these variables would still keep its requests on loopback.
		env.Variables = []string{"AWS_ENDPOINT_URL=" + servers.ObjectStore.S3URL, "AWS_EC2_METADATA_DISABLED=true"}
		writeVersionedRows(env)
		writeDefaultConfig(env)
		return env
	}
	for _, kind := range []storagetest.CatalogKind{
		storagetest.PostgresCatalog, storagetest.RESTCatalog, storagetest.GlueCatalog,
	} {
		t.Run("move to "+string(kind), func(t *testing.T) {
			checkMoveToObjectStore(newEnvironment(t), servers.NewWarehouseConfig(t, kind, nil))
		})
	}
	t.Run("uploaded catalog", func(t *testing.T) { checkUploadedCatalog(newEnvironment(t), servers) })
}

func checkMoveToObjectStore(env *fixture.Environment, config warehouse.Config) {
	t := env.T
	output := env.RunRunbook(backupPage, "Move to S3", listStoreReplacements("s3://my-bucket/warehouse", config)...)
	assert.NotContains(t, output, "-Secret")
	require.NoError(t, os.RemoveAll(env.Warehouse))
	useWarehouse(env, config)
	requirePipelineResumes(env, versionedRowCount+1)

	env.StartCommand("backup", "-c", "pipeline.yaml", "--to", "disk").RequireSuccess()
	useLocalWarehouse(env, env.JoinPath("disk"))
	requirePipelineResumes(env, versionedRowCount+2)
}

func checkUploadedCatalog(env *fixture.Environment, servers *storagetest.Servers) {
	t := env.T
	config := servers.NewWarehouseConfig(t, storagetest.PostgresCatalog, nil)
	replacements := listStoreReplacements("s3://my-bucket/backup", config)
	assert.Contains(t, env.RunRunbook(backupPage, "Back up to an object store", replacements...),
		"kyma-connect relocate --warehouse "+config.Location+" --catalog")
	require.NoError(t, os.RemoveAll(env.Warehouse))
	env.RunRunbook(backupPage, "Restore from an object store", replacements...)
	assert.Equal(t, versionedRowCount, env.CountRows("c"))

	assert.Contains(t, env.RunRunbook(backupPage, "Import an uploaded catalog", replacements...), "Relocated 1 table")
	useWarehouse(env, config)
	requirePipelineResumes(env, versionedRowCount+1)

	// The target inherits the store's properties.
	assert.Contains(t, env.StartCommand("backup", "-c", "pipeline.yaml", "--to", config.Location+"-2").RequireSuccess(),
		"for 1 table")

	copyConfig := servers.NewWarehouseConfig(t, storagetest.PostgresCatalog, nil)
	_, store, err := config.OpenStore(t.Context())
	require.NoError(t, err)
	files, err := store.ListFiles(t.Context(), config.Location)
	require.NoError(t, err)
	for _, file := range files {
		location := strings.Replace(file.Location, config.Location, copyConfig.Location, 1)
		require.NoError(t, objectstore.CopyFile(t.Context(), store, file.Location, store, location, file.Size))
	}
	env.RunRunbook(backupPage, "Relocate with an external catalog", append(replacements,
		"s3://my-bucket/copy", copyConfig.Location, "postgres://kyma@db.internal/copy", "'"+copyConfig.Catalog+"'")...)
	useWarehouse(env, copyConfig)
	requirePipelineResumes(env, versionedRowCount+2)
}

func readDirectoryFiles(t *testing.T, directory string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, readErr := os.ReadFile(path)
			files[path] = fmt.Sprintf("%x", sha256.Sum256(content))
			err = readErr
		}
		return err
	}))
	return files
}

func TestCommandsOnCopiedWarehouseNameRelocate(t *testing.T) {
	env := fixture.New(t)
	env.Extent["iceberg_version"] = 3
	writeVersionedRows(env)
	original := env.Warehouse
	requireCommandsFail := func() {
		env.WriteConfig("caught_up")
		namespace := env.Namespace("c")
		for _, args := range [][]string{
			{"doctor"}, {"status"}, {"verify"}, {"views"}, {"query", "FROM " + namespace}, {"resync", namespace},
			{"compact", "--purge"}, {"drop", namespace}, {"erase", namespace, "--id", "1"},
			{"backup", "--to", "backup"},
		} {
			args = slices.Insert(args, 1, "-c", "pipeline.yaml")
			env.StartCommand(args...).RequireFailure("kyma-connect relocate")
		}
		env.StartPipelineUntil("caught_up").RequireFailure("kyma-connect relocate")
	}
	originalFiles := readDirectoryFiles(t, original)
	env.SetWarehouse(env.JoinPath("links"))
	require.NoError(t, exec.Command("cp", "-al", original, env.Warehouse).Run())
	requireCommandsFail()
	assert.Contains(t, env.StartCommand("relocate", "-c", "pipeline.yaml").RequireSuccess(), "from "+original)
	requirePipelineResumes(env, versionedRowCount+1)
	assert.Equal(t, originalFiles, readDirectoryFiles(t, original))

	env.SetWarehouse(env.JoinPath("moved"))
	require.NoError(t, os.Rename(original, env.Warehouse))
	requireCommandsFail()
	require.NoError(t, os.Rename(env.Warehouse, original))
	env.RunRunbook(backupPage, "Relocate a moved or copied warehouse", "/srv/lake", env.Warehouse)
	assert.Len(t, readTableWithPyIceberg(env, "c", "true"), 19)
	requirePipelineResumes(env, versionedRowCount+2)
	assert.NoDirExists(t, original)
}

func TestRelocateAndBackUpFormat1(t *testing.T) {
	t.Parallel()
	goldenState := restoreFormat1(t)
	original := goldenState.Warehouse
	goldenState.Directory = t.TempDir()
	goldenState.Warehouse = goldenState.JoinPath("copy")
	require.NoError(t, os.CopyFS(goldenState.Warehouse, os.DirFS(original)))
	assert.Contains(t, goldenState.StartCommand("relocate", "--warehouse", "copy").RequireSuccess(),
		"Relocated 8 tables")
	require.NoError(t, os.RemoveAll(original))
	goldenState.StartCommand("backup", "--warehouse", "copy", "--to", "warehouse").RequireSuccess()
	for _, directory := range []string{"copy", "warehouse"} {
		goldenState.Warehouse = goldenState.JoinPath(directory)
		for namespace := range goldenState.expectedHistory {
			database, collection, _ := strings.Cut(namespace, ".")
			databaseFixture := goldenState.selectDatabase(t, database)
			assert.Zero(t, databaseFixture.countNewRows(collection), namespace)
			assert.Equal(t, "1", databaseFixture.getFormat(collection))
		}
	}
	shopFixture := goldenState.selectDatabase(t, "shop")
	shopFixture.startPipeline("stream.yaml").RequireSuccess()
	assert.Equal(t, 1, shopFixture.countNewRows("orders"), "one update follows the checkpoint")
}
