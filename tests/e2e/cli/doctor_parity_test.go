package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// doctorSuccessMessage is in the last line of a report in which no check failed.
const doctorSuccessMessage = "Ready to run"

// addForeignTable points the name users at metadata that is not that of a current-state table.
func addForeignTable(env *fixture.Environment) {
	env.ExecuteCatalogSQL(`UPDATE iceberg_tables SET metadata_location =
		(SELECT metadata_location FROM iceberg_tables WHERE table_name = 'users__changes') WHERE table_name = 'users'`)
}

// addForeignView replaces the table users with a view.
func addForeignView(env *fixture.Environment) {
	path := env.WriteFile("view.metadata.json", `{
		"view-uuid": "00000000-0000-4000-8000-000000000001", "format-version": 1, "location": "file:///unused",
		"current-version-id": 1, "version-log": [{"version-id": 1, "timestamp-ms": 1}],
		"schemas": [{"schema-id": 0, "type": "struct",
			"fields": [{"id": 1, "name": "n", "required": false, "type": "int"}]}],
		"versions": [{"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "default-namespace": ["default"],
			"summary": {}, "representations": [{"type": "sql", "sql": "SELECT 1 AS n", "dialect": "spark"}]}]}`)
	env.ExecuteCatalogSQL("UPDATE iceberg_tables SET iceberg_type = 'VIEW', metadata_location = 'file://" +
		strings.ReplaceAll(path, "'", "''") + "' WHERE table_name = 'users'")
}

// editMetadata replaces oldText in each metadata file of the table in directory.
func editMetadata(env *fixture.Environment, directory, oldText, newText string) {
	for _, path := range env.GlobWarehouse(env.DatabaseName, directory, "metadata", "*.metadata.json") {
		metadataJSON, err := os.ReadFile(path)
		require.NoError(env.T, err)
		require.Contains(env.T, string(metadataJSON), oldText)
		editedJSON := strings.Replace(string(metadataJSON), oldText, newText, 1)
		require.NoError(env.T, os.WriteFile(path, []byte(editedJSON), 0o600))
	}
}

func TestDoctorWarnsOfTableThatPipelineMayWrite(t *testing.T) {
	env := fixture.New(t)
	for depth, table := range []string{"matching", "different"} {
		env.Overrides["input"] = fixture.NewFileInput(env.WriteFile("rows.jsonl", `{"_id": 1}`))
		env.Extent["table"] = env.Namespace(table)
		env.Flatten["flatten_depth"] = depth
		env.RunUntilCaughtUp()
	}
	env.Extent["table"] = env.Namespace("${! @path }")
	env.Flatten["flatten_depth"] = 0
	env.Variables = append(env.Variables, "TMPDIR="+env.JoinPath("absent"))
	report := env.StartCommand("doctor", "-c", env.WriteConfig("caught_up")).RequireSuccess()
	assert.Regexp(t, `warn +tables.*different was written with`, report)
	assert.Regexp(t, `warn +tmpdir`, report)
	assert.NotContains(t, report, "matching")
}

func TestDoctorAcceptsForeignTableIfCurrentTableIsDisabled(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("users", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	addForeignTable(env)
	env.Extent["current_table"] = false
	env.InsertMany("users", `{"_id": 2}`)
	env.StartDoctor().RequireSuccess()
	env.RunUntilCaughtUp()
}

func TestDoctorAndRunReportSameErrors(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		name     string
		expected string
		// breakPipeline changes the config or the stored state after the first run.
		breakPipeline func(env *fixture.Environment)
	}{
		{"changed flatten settings", "table_incompatible", func(env *fixture.Environment) {
			env.Flatten["flatten_depth"] = 3
		}},
		{"changed flatten settings of JSON rows", "resync --reset-schema", func(env *fixture.Environment) {
			env.Input["format"] = "json"
			env.Flatten["arrays"] = "json"
		}},
		{"changed flatten settings of one collection", "resync --reset-schema", func(env *fixture.Environment) {
			changedFlatten := object{"kyma_flatten": object{"flatten_depth": 3}}
			env.Overrides["pipeline"] = object{"processors": []object{{"switch": []object{
				{"check": `@collection == "users"`, "processors": []object{changedFlatten}},
				{"processors": []object{{"kyma_flatten": object{}}}},
			}}}}
		}},
		{"changed flatten settings of one table of a dump", "resync --reset-schema", func(env *fixture.Environment) {
			env.Flatten["flatten_depth"] = 3
			input := object{"database": env.DatabaseName}
			env.Overrides["input"] = object{"mongo_dump": input}
			input["paths"] = []string{env.WriteFile("accounts.json", `{"_id": 3}`)}
			env.RunUntilCaughtUp()
			input["paths"] = []string{env.WriteFile("users.json", `{"_id": 1}`)}
		}},
		{"invalid table name", "is not a table name", func(env *fixture.Environment) {
			env.Extent["table"] = "${! @database }."
		}},
		{"unreadable purge state", "kyma.purge", func(env *fixture.Environment) {
			editMetadata(env, "users", `"kyma.name":`, `"`+warehouse.PurgeStateProperty+`":"{","kyma.name":`)
		}},
		{"later format of the current-state table", "table_incompatible", func(env *fixture.Environment) {
			editMetadata(env, "current.users", `"format-version":2`, `"format-version":9`)
		}},
		{"copied warehouse", "table_incompatible", func(env *fixture.Environment) {
			require.NoError(env.T, os.CopyFS(env.Warehouse+"-copy", os.DirFS(env.Warehouse)))
			env.SetWarehouse(env.Warehouse + "-copy")
		}},
		{"deleted table directory", "table_files_missing", func(env *fixture.Environment) {
			require.NoError(env.T, os.RemoveAll(filepath.Join(env.Warehouse, env.DatabaseName, "users")))
		}},
		{"foreign table with the name of the current-state table", "another program's table", addForeignTable},
		{"foreign view with the name of the current-state table", "another program's view", addForeignView},
		{"different replica set with the same name", "source_changed", func(env *fixture.Environment) {
			otherServer := fixture.StartReplicaSet(env.T, "shared")
			env.Input["url"] = otherServer.URL(env.DatabaseName)
		}},
		{"corrupt checkpoint", "checkpoint_corrupt", func(env *fixture.Environment) {
			store, err := warehouse.Create(env.Warehouse)
			require.NoError(env.T, err)
			defer store.Close()
			_, err = store.StateStore().Put(env.T.Context(), env.CheckpointKey(), []byte("{"), nil, true)
			require.NoError(env.T, err)
		}},
		{"misspelled collection of a mask", "bad_config", func(env *fixture.Environment) {
			env.AddMapping("user", "root = this")
		}},
		{"invalid database name", "bad_config", func(env *fixture.Environment) {
			env.Input["url"] = env.Server.URL(env.DatabaseName + "/")
		}},
		{"undefined cache", "nowhere", func(env *fixture.Environment) { env.Input["checkpoint_cache"] = "nowhere" }},
		{"conflicting input fields", "start_at needs", func(env *fixture.Environment) {
			env.Input["start_at"] = "2027-01-02T15:04:05Z"
		}},
		{"invalid output field", "history_retention", func(env *fixture.Environment) {
			env.Extent["history_retention"] = "a month"
		}},
		{"missing dump", "input_failed", func(env *fixture.Environment) {
			env.Overrides["input"] = object{"mongo_dump": object{"paths": []string{"absent"}}}
		}},
		{"missing file", "input_failed", func(env *fixture.Environment) {
			env.Overrides["input"] = fixture.NewFileInput("absent.jsonl")
			env.Extent["table"] = env.Namespace("lines")
		}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := fixture.New(t)
			env.InsertMany("users", `{"_id": 1, "name": "a"}`)
			env.RunUntilCaughtUp()
			env.InsertMany("users", `{"_id": 2, "name": "b"}`)
			testCase.breakPipeline(env)
			config := env.WriteConfig("caught_up")
			report := env.StartCommand("doctor", "-c", config).RequireFailure(testCase.expected)
			assert.NotContains(t, report, doctorSuccessMessage)
			env.StartCommand("run", config).RequireFailure(testCase.expected)
		})
	}
}

func TestDoctorDoesNotInterruptRunningPipeline(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	env.WaitForTableMatch(pipeline, "c")
	env.WaitForPhase(pipeline, "streaming")
	config := env.JoinPath("pipeline.yaml")
	report := env.StartCommand("doctor", "-c", config).RequireSuccess()
	assert.Regexp(t, `(?s)ok +mongo_cdc.*ok +tables.*`+doctorSuccessMessage, report)
	assert.Contains(t, env.StartCommand("status", "-c", config, "--json").RequireSuccess(), `"running":true`)
	env.InsertMany("c", `{"_id": 2}`)
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
}
