package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

const dropPage = "docs/dropping-tables.md"

// writeDefaultConfig makes pipeline.yaml the config that commands find without -c.
func writeDefaultConfig(env *fixture.Environment) {
	require.NoError(env.T, os.Symlink("pipeline.yaml", env.JoinPath("kyma-connect.yaml")))
}

// readStateText returns the keys and values of the warehouse's state store.
func readStateText(env *fixture.Environment) (text string) {
	store, err := env.OpenWarehouse()
	require.NoError(env.T, err)
	defer store.Close()
	entries, err := store.StateStore().List(env.T.Context(), "")
	require.NoError(env.T, err)
	for key, value := range entries {
		text += key + "=" + string(value) + "\n"
	}
	return text
}

func TestDropRunbookBesideRunningPipeline(t *testing.T) {
	const heading = "Stop replicating a collection"
	env := fixture.New(t)
	env.Input["format"] = "json" // This format saves a schema plan.
	env.InsertSequence("c", 0, 3)
	env.InsertSequence("sessions", 0, 3)
	pipeline := env.StartPipeline()
	writeDefaultConfig(env)
	env.WaitForCurrentTableMatch(pipeline, "sessions")
	env.WaitForPhase(pipeline, "streaming")
	require.Contains(t, readStateText(env), "schema_evolve."+env.Namespace("sessions"))

	var example struct{ Input map[string]fixture.Object }
	require.NoError(t, yaml.Unmarshal([]byte(env.ReadCodeBlocks(dropPage, heading, "yaml")[0]), &example))
	require.Equal(t, []any{"shop.sessions"}, example.Input["mongo_cdc"]["exclude_collections"])
	env.Input["exclude_collections"] = []string{env.Namespace("sessions")}
	env.WriteConfig("forever")
	env.StartCommand("drop", env.Namespace("sessions")).RequireFailure("nothing was dropped", "running pipeline")
	env.RequireTablesMatch("sessions")
	pipeline.Terminate()
	const unselectedPattern = `sessions +unselected .*no longer selected; kyma-connect drop`
	assert.Regexp(t, unselectedPattern, env.StartCommand("status").RequireSuccess())

	env.Extent["reader_grace"] = "1s" // The pipeline then maintains every table each second.
	pipeline = env.StartPipeline()
	env.InsertSequence("c", 3, 1)
	env.WaitForStatus(pipeline, "a change of the second run", func(status fixture.Object) bool {
		return status["rows_synced"] == 4.0
	})
	assert.Regexp(t, unselectedPattern, env.StartCommand("status").RequireSuccess())
	output := env.RunRunbook(dropPage, heading, "shop.", env.DatabaseName+".")
	assert.Contains(t, output, "Warehouse: "+env.Warehouse)
	assert.Contains(t, output, "Would drop table "+env.Namespace("sessions__changes"))
	assert.Contains(t, output, "Dropped table "+env.Namespace("sessions")+":")
	assert.NotContains(t, output, "unselected")
	assert.NotContains(t, output, "new snapshot")

	env.InsertSequence("c", 4, 1)
	env.WaitForCurrentTableMatch(pipeline, "c")
	pipeline.Terminate()
	assert.NotRegexp(t, "level=(warn|error)", pipeline.Output())
	assert.NotContains(t, env.StartCommand("status").RequireSuccess(), "sessions")
	assert.Empty(t, env.GlobWarehouse("*", "*sessions"))
	assert.NotRegexp(t, `[."]sessions("[:,\]]|=)`, readStateText(env))
}

func TestDropRunbookTakesNewSnapshot(t *testing.T) {
	env := fixture.New(t)
	env.Extent["iceberg_version"] = 3
	env.Extent["table_options"] = fixture.Object{env.Namespace("orders"): fixture.Object{"partition_by": "n"}}
	env.InsertSequence("orders", 0, 3)
	env.RunUntilCaughtUp()
	writeDefaultConfig(env)
	env.InsertSequence("orders", 3, 1)
	env.Input["snapshot"] = "never"
	env.WriteConfig("forever")
	require.NoError(t, os.RemoveAll(filepath.Join(env.Warehouse, env.DatabaseName, "orders")))

	output := env.RunRunbook(dropPage, "Start a table again", "shop.", env.DatabaseName+".")
	assert.Contains(t, output, "still selects "+env.Namespace("orders")+", so the next run takes a new snapshot")
	env.RequireTablesMatch("orders")
	env.RequireCurrentTablesMatch("orders")
	assert.NotContains(t, output, "Files that stay")
}

func TestDropRemovesOnlyOwnView(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("users", 0, 1)
	env.RunUntilCaughtUp()
	addForeignView(env)
	assert.NotContains(t, env.StartCommand("drop", env.Namespace("users")).RequireSuccess(), "view")
	assert.Empty(t, env.GlobWarehouse("*", "*users"))

	view := strings.Join(env.ReadLines("view.metadata.json"), "\n")
	env.WriteFile("view.metadata.json", strings.Replace(view, "1 AS n", "_kyma_marker_lsn AS n", 1))
	assert.Contains(t, env.StartCommand("drop", env.Namespace("users")).RequireSuccess(), "Dropped view")
	env.StartCommand("drop", env.Namespace("users")).RequireFailure("has no table")
}

func TestDropResolvesRenamedAndMergedCollections(t *testing.T) {
	env := fixture.New(t)
	stateDirectory := env.JoinPath("state")
	require.NoError(t, os.Mkdir(stateDirectory, 0o755))
	env.Overrides["cache_resources"] = fixture.NewFileCache(stateDirectory)
	env.Extent["table"] = `lake.${! if @collection == "users" { "people" } else { "events" } }`
	env.Extent["current_table"] = false
	for i, collection := range []string{"users", "clicks", "views"} {
		env.InsertSequence(collection, 10*i, 2)
	}
	env.RunUntilCaughtUp()
	startDrop := func(reference string) *fixture.Process {
		return env.StartCommand("drop", "-c", "pipeline.yaml", reference)
	}
	startDrop("lake.evnts").RequireFailure("has no table lake.evnts", "lake.events")
	startDrop(env.Namespace("clicks")).RequireFailure("is in table lake.events", env.Namespace("views"))
	assert.Contains(t, startDrop(env.Namespace("users")).RequireSuccess(), "Dropped table lake.people__changes")

	// The pipeline does not run with the config that excludes a collection.
	env.Input["exclude_collections"] = []string{env.Namespace("views")}
	env.WriteConfig("caught_up")
	output := startDrop("lake.events").RequireSuccess()
	assert.Contains(t, output, "still selects "+env.Namespace("clicks"))
	assert.NotContains(t, output, "still selects "+env.Namespace("views"))
	delete(env.Input, "exclude_collections")
	env.InsertSequence("views", 30, 1)
	env.RunUntilCaughtUp()
	assert.Equal(t, "2,5",
		env.QueryValues("SELECT (SELECT count(*) FROM lake.people), (SELECT count(*) FROM lake.events)"))
}

func TestDropFailsBesidePipelineWithoutStatus(t *testing.T) {
	env := fixture.New(t)
	env.Extent["table"] = "shop.events"
	pipeline := env.StartCommand("run", env.WriteYAML("generate.yaml", fixture.Object{
		"http":   fixture.Object{"enabled": false},
		"input":  fixture.Object{"generate": fixture.Object{"mapping": `root._id = 1`, "interval": "1h"}},
		"output": fixture.Object{"kyma_extent": env.Extent},
	}))
	pipeline.WaitUntil("the announcement of the table", func() (bool, any) {
		store, err := env.OpenWarehouse()
		if err != nil {
			return false, err
		}
		defer store.Close()
		writer, err := store.FindWriter(t.Context(), warehouse.TableName{Schema: "shop", Table: "events"})
		return writer != nil && len(env.GlobWarehouse("shop", "current.events", "data", "*")) > 0, err
	})
	env.StartCommand("drop", "shop.events").RequireFailure("a running pipeline writes table shop.events")
	pipeline.Kill()
	env.StartCommand("drop", "shop.events").RequireSuccess()
	assert.NotContains(t, readStateText(env), "shop.events")
}
