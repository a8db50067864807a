package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func checkDeniedNamespaces(env *fixture.Environment, config warehouse.Config) {
	t := env.T
	store, err := config.Create(t.Context())
	require.NoError(t, err)
	defer store.Close()
	deniedTable := warehouse.TableName{Schema: "payroll", Table: "salaries"}
	env.RequireNoError(store.LoadOrCreateTable(t.Context(), deniedTable))
	gateway := storagetest.StartGateway(t, config.Catalog)
	env.Extent["catalog"] = gateway.URL
	gateway.RejectWithJSON(`/namespaces/payroll`, http.StatusForbidden)
	commitSnapshotAndInserts(env)
	runCommand := func(command string, args ...string) string {
		return env.StartCommand(append([]string{command, "-c", "pipeline.yaml"}, args...)...).RequireSuccess()
	}
	assert.Contains(t, runCommand("query", "SHOW ALL TABLES"), env.DatabaseName)
	assert.Contains(t, runCommand("compact"), "denies access: payroll")
	assert.Contains(t, runCommand("views"), env.DatabaseName)
	runCommand("verify")
	runCommand("status")
	env.StartCommand("query", "-c", "pipeline.yaml", "FROM payroll.salaries").RequireFailure("storage_denied")

	gateway.RejectWithJSON(`^GET .*/(namespaces|tables)$`, http.StatusForbidden)
	env.InsertMany("c", `{"_id": "later"}`)
	env.RunUntilCaughtUp()
	env.RequireRowsMatch("c", env.QueryWithConfig("json", "FROM "+env.ViewName("c")))
	runCommand("compact", env.Namespace("c"))
	runCommand("views", env.Namespace("c"))
	env.StartCommand("compact", "-c", "pipeline.yaml").RequireFailure("storage_denied")

	gateway.RejectWithJSON(`^POST .*/tables/`, http.StatusForbidden)
	env.InsertMany("c", `{"_id": "denied"}`)
	output := env.StartPipeline().RequireFailure("storage_denied: kyma_extent", env.Namespace("c"))
	fixture.AssertNoRetry(t, output)
}

func TestPipelinesOnSharedStorage(t *testing.T) {
	t.Parallel()
	servers, err := storagetest.StartServers()
	require.NoError(t, err)
	t.Cleanup(servers.Stop)
	for _, testCase := range []struct {
		name        string
		catalogKind storagetest.CatalogKind
		check       func(*fixture.Environment, warehouse.Config)
	}{
		{"no local disk", storagetest.RESTCatalog, checkResumeWithoutLocalDisk},
		{"no local disk", storagetest.GlueCatalog, checkResumeWithoutLocalDisk},
		{"denied namespaces", storagetest.RESTCatalog, checkDeniedNamespaces},
		{"lost metadata file", storagetest.RESTCatalog, checkUnloadableTablesAreReported},
		{"shipped config", storagetest.PostgresCatalog, checkShippedS3Config},
		{"generated config", storagetest.SQLiteCatalog, checkGeneratedConfigRuns},
		{"generated config", storagetest.PostgresCatalog, checkGeneratedConfigRuns},
		{"two processes", storagetest.PostgresCatalog, checkConcurrentWriters},
		{"two processes", storagetest.LocalCatalog, checkConcurrentWriters},
		{"PyIceberg", storagetest.SQLiteCatalog, checkPyIcebergReadsObjectStore},
		{"current-state table", storagetest.PostgresCatalog, checkCurrentTableOnSharedStorage},
		{"current-state table", storagetest.RESTCatalog, checkCurrentTableOnSharedStorage},
		{"current-state table", storagetest.GlueCatalog, checkCurrentTableOnSharedStorage},
		{"current-state table with two writers", storagetest.PostgresCatalog, checkCurrentTableWithTwoWriters},
		{"current-state table name", storagetest.PostgresCatalog, checkCurrentTableName},
		{"current-state table with colliding names", storagetest.GlueCatalog, checkCollidingCollectionNames},
	} {
		t.Run(testCase.name+" on "+string(testCase.catalogKind), func(t *testing.T) {
			env := fixture.New(t)
			config := servers.NewWarehouseConfig(t, testCase.catalogKind, nil)
			useWarehouse(env, config)
			testCase.check(env, config)
		})
	}
}

func checkPyIcebergReadsObjectStore(env *fixture.Environment, config warehouse.Config) {
	env.InsertSequence("c", 0, 50)
	env.RunUntilCaughtUp()
	env.Warehouse = filepath.Dir(strings.TrimPrefix(config.Catalog, "sqlite:"))
	properties, err := json.Marshal(config.Properties)
	require.NoError(env.T, err)
	env.Variables = append(env.Variables, "STORE_PROPERTIES="+string(properties))
	assert.Len(env.T, readWithPyIceberg(env, "c", "n >= 10"), 40)
}

func useWarehouse(env *fixture.Environment, config warehouse.Config) {
	env.Extent["warehouse"] = config.Location
	if config.Catalog != "" {
		env.Extent["catalog"] = config.Catalog
		env.Extent["properties"] = config.Properties
		// If a client ignored the properties, this variable would still keep its requests on loopback.
		env.Variables = append(env.Variables, "AWS_ENDPOINT_URL="+config.Properties["s3.endpoint"])
	}
	env.Overrides["cache_resources"] = fixture.NewStateCache(config.Location)
	env.Variables = append(env.Variables, "AWS_EC2_METADATA_DISABLED=true")
}

func checkResumeWithoutLocalDisk(env *fixture.Environment, config warehouse.Config) {
	t := env.T
	tempDirectory := env.T.TempDir()
	env.Variables = append(env.Variables, "TMPDIR="+tempDirectory)
	env.Overrides["logger"] = object{"level": "trace"}
	env.InsertSequence("orders", 0, 300)
	firstRun := env.StartPipelineUntil("caught_up")
	firstRun.RequireSuccess()
	assert.NotContains(t, firstRun.Output(), "-Secret")
	assert.NotContains(t, env.StartCommand("echo", "pipeline.yaml").RequireSuccess(), "-Secret")
	env.UpdateMany("orders", `{"n": {"$lt": 10}}`, `{"$set": {"n": "text"}}`)
	env.DeleteMany("orders", `{"n": 299}`)
	env.RunUntilCaughtUp()
	env.RequireRowsMatch("orders", env.QueryWithConfig("json", "FROM "+env.ViewName("orders")))
	assert.Contains(t, env.StartCommand("status", "-c", "pipeline.yaml").RequireSuccess(), env.Namespace("orders"))

	args := []string{"query", "--warehouse", config.Location, "--catalog", config.Catalog, "--format", "csv"}
	for name, value := range config.Properties {
		args = append(args, "--property", name+"="+value)
	}
	args = append(args, "SELECT count(*) AS n FROM "+env.ViewName("orders__changes"))
	historyCount := env.StartCommand(args...).RequireSuccess()
	assert.Equal(t, "n\n312\n", historyCount, "300 snapshot rows, a truncate record and 11 changes")
	for directory, expectedCount := range map[string]int{env.Directory: 1, tempDirectory: 0} {
		entries, err := os.ReadDir(directory)
		require.NoError(t, err)
		assert.Len(t, entries, expectedCount)
	}
}

func checkShippedS3Config(env *fixture.Environment, config warehouse.Config) {
	env.Warehouse = config.Location
	env.Variables = append(env.Variables,
		"S3_ENDPOINT="+config.Properties["s3.endpoint"],
		"AWS_ACCESS_KEY_ID="+storagetest.AccessKey,
		"AWS_SECRET_ACCESS_KEY="+storagetest.SecretKey,
		"CATALOG=postgres://kyma"+config.Catalog[strings.LastIndex(config.Catalog, "@"):],
		"PGPASSWORD="+storagetest.PostgresPassword)
	env.InsertSequence("orders", 0, 200)
	env.StartInRepository("run", "config/s3.yaml").RequireSuccess()
	env.DeleteMany("orders", `{"n": 7}`)
	env.StartInRepository("run", "config/s3.yaml").RequireSuccess()
	query := env.StartInRepository("query", "-c", "config/s3.yaml", "--format", "json", "FROM "+env.ViewName("orders"))
	env.RequireRowsMatch("orders", query.RequireSuccess())
	env.StartInRepository("verify", "-c", "config/s3.yaml").RequireSuccess()
}

// checkConcurrentWriters runs two pipelines that write different collections to one table. Both add columns in every
// round, and their values for the shared columns have conflicting types.
func checkConcurrentWriters(env *fixture.Environment, config warehouse.Config) {
	t := env.T
	collections := []string{"left", "right"}
	env.Extent["table"] = env.Namespace("both")
	env.Extent["commit_interval"] = "10ms"
	env.Evolve["stability_threshold"] = 1
	startPipeline := func(collection, until string) *fixture.Process {
		env.Input["include_collections"] = []string{env.Namespace(collection)}
		env.Input["checkpoint_key"] = collection
		configYAML, err := os.ReadFile(env.WriteConfig(until))
		require.NoError(t, err)
		return env.StartCommand("run", env.WriteFile(collection+".yaml", string(configYAML)))
	}
	store, err := config.Create(t.Context())
	require.NoError(t, err)
	defer store.Close()
	countColumns := func() int {
		table, err := store.LoadTable(t.Context(), warehouse.TableName{Schema: env.DatabaseName, Table: "both"})
		if errors.Is(err, warehouse.ErrNoTable) {
			return 0
		}
		require.NoError(t, err)
		schema, err := table.Schema()
		require.NoError(t, err)
		return len(schema.Fields)
	}
	round := 0
	writeRound := func() {
		var writers sync.WaitGroup
		for i, collection := range collections {
			documents := fixture.NewDocuments(round*5, 5, func(id int) bson.D {
				return bson.D{
					{Key: fmt.Sprint(collection, round), Value: id},
					{Key: fmt.Sprint("widened", round), Value: []any{id, int64(id) << 40}[(i+round)%2]},
					{Key: fmt.Sprint("conflicting", round), Value: []any{id, "text"}[(i+round)%2]},
				}
			})
			writers.Go(func() {
				_, err := env.Collection(collection).InsertMany(t.Context(), documents)
				assert.NoError(t, err)
			})
		}
		writers.Wait()
		round++
	}
	const columnsPerRound = 4
	writeRound()
	leftPipeline := startPipeline("left", "forever")
	rightPipeline := startPipeline("right", "forever")
	for range 3 {
		for range 4 {
			rightPipeline.WaitForMinCount("columns", round*columnsPerRound, countColumns)
			writeRound()
		}
		// At this point, one pipeline has committed the last round, and the other is about to commit it.
		rightPipeline.WaitForMinCount("columns", (round-1)*columnsPerRound+1, countColumns)
		rightPipeline.Kill()
		writeRound()
		rightPipeline = startPipeline("right", "forever")
	}
	rightPipeline.Kill()
	leftPipeline.Terminate()
	fixture.AssertNoErrorLogged(t, leftPipeline.Output())
	for _, collection := range collections {
		startPipeline(collection, "caught_up").RequireSuccess()
	}
	for _, collection := range collections {
		sql := fmt.Sprintf("FROM %s WHERE _kyma_ns = '%s'", env.ViewName("both"), env.Namespace(collection))
		env.RequireRowsMatch(collection, env.QueryWithConfig("json", sql))
	}
	const duplicateCountSQL = "SELECT count(*) - count(DISTINCT (_kyma_ns, _kyma_pk, _kyma_lsn)) AS n FROM "
	assert.Equal(t, "n\n0\n", env.QueryWithConfig("csv", duplicateCountSQL+env.ViewName("both__changes")))
}

func TestWarehouseRejectsConflictingCatalogs(t *testing.T) {
	env := fixture.New(t)
	useWarehouse(env, warehouse.Config{Location: env.Warehouse})
	env.Extent["catalog"] = "sqlite:one.db"
	env.InsertMany("orders", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	assert.NoFileExists(t, filepath.Join(env.Warehouse, "catalog.db"), "the cache inherits the output's catalog")

	stateConfig := object{"warehouse": "./warehouse/", "catalog": "sqlite:two.db"}
	env.Overrides["cache_resources"] = []object{{"label": "state", "kyma_state": stateConfig}}
	env.StartPipelineUntil("caught_up").RequireFailure("bad_config", "two different catalogs")
}
