package cli

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestSwitchOnUnqualifiedFieldRequiresJSONFormat(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("orders", `{"_id": 1, "status": "paid"}`, `{"_id": 2, "status": "new"}`)
	env.Overrides["output"] = object{"switch": object{"cases": []object{
		{
			"check":  `@kyma_op == "delete" || @kyma_op == "truncate" || status == "paid"`,
			"output": object{"kyma_extent": env.Extent},
		},
		{"output": object{"drop": object{}}},
	}}}
	env.StartPipelineUntil("caught_up").RequireFailure("bad_config", "output.switch.cases.0.check", "format: json")
	env.StartCommand("doctor", "-c", "pipeline.yaml").RequireFailure("output.switch.cases.0.check")

	env.Input["format"] = "json"
	env.RunUntilCaughtUp()
	assert.Equal(t, "1", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("orders")))
	env.StartCommand("query", "-c", "pipeline.yaml", "FROM "+env.FormatLiveCall("orders")).
		RequireFailure("a switch output")
}

func TestAllCommandsShareConfigParsing(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("orders", `{"_id": 1}`)
	env.WriteFile("env", fmt.Sprintf("SOURCE_URL=%q\n", base64.StdEncoding.EncodeToString([]byte(env.URL()))))
	env.WriteFile("template.yaml", `{name: tables, type: output, fields: [{name: path, type: string}],
  mapping: root.kyma_extent.warehouse = this.path}`)
	env.WriteYAML("resources.yaml", object{"cache_resources": fixture.NewStateCache(env.Warehouse)})
	env.WriteFile("kyma-connect.yaml", `
input:
  mongo_cdc:
    url: ${SOURCE_URL|base64decode}
    checkpoint_cache: state
    until: caught_up
output:
  tables: { path: overridden }`)
	flags := []string{"-t", "template.yaml", "-r", "resources.yaml", "--set", "output.tables.path=" + env.Warehouse}
	runCommand := func(name string, args ...string) string {
		t.Helper()
		return env.StartCommand(slices.Concat([]string{name, "-e", "env"}, flags, args)...).RequireSuccess()
	}
	runCommand("run")
	env.RequireTablesMatch("orders")
	for _, name := range []string{"verify", "status", "views", "compact", "resync"} {
		assert.Contains(t, runCommand(name), "orders", name)
	}
	assert.NotEmpty(t, runCommand("position"))
	const countSQL = "SELECT count(*) n FROM "
	assert.Equal(t, "n\n1\n", runCommand("query", "--format", "csv", countSQL+env.FormatLiveCall("orders")))

	argsWithoutURL := append([]string{"query", "--format", "csv", countSQL + env.ViewName("orders")}, flags...)
	assert.Equal(t, "n\n1\n", env.StartCommand(argsWithoutURL...).RequireSuccess())
	assert.NoDirExists(t, env.JoinPath("overridden"))
}

func TestWarehouseResolutionOrder(t *testing.T) {
	env := fixture.New(t)
	loadTable := func(configName, location string) {
		t.Helper()
		env.WriteFile(configName, fmt.Sprintf(`{input: {generate: {count: 1, mapping: 'root._id = "%[1]s"'}},
  output: {kyma_extent: {warehouse: %[1]s, table: db.c}}}`, location))
		env.StartCommand("run", configName).RequireSuccess()
	}
	queryLocation := func(flags ...string) string {
		t.Helper()
		args := append([]string{"query", "--format", "csv", "SELECT _kyma_pk FROM db.c"}, flags...)
		return strings.Fields(env.StartCommand(args...).RequireSuccess())[1]
	}
	loadTable("old.yaml", "warehouse")
	loadTable("other.yaml", "other")
	assert.Equal(t, "warehouse", queryLocation())

	loadTable("kyma-connect.yaml", "default")
	assert.Equal(t, "default", queryLocation())
	assert.Contains(t, env.StartCommand("views").RequireSuccess(), env.JoinPath("default"))
	assert.Equal(t, "other", queryLocation("-c", "other.yaml"))
	assert.Equal(t, "warehouse", queryLocation("-c", "other.yaml", "--warehouse", "warehouse"))

	for _, testCase := range []struct{ name, config, expectedError string }{
		{"invalid YAML", "output: [", "kyma-connect.yaml"},
		{"unknown output", "output: {kyma_extnt: {}}", "kyma_extnt"},
		{"undefined resource", "output: {resource: tables}", "-r"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := env.ForSubtest(t)
			env.WriteFile("kyma-connect.yaml", testCase.config)
			env.StartCommand("compact", "--purge").RequireFailure(testCase.expectedError)
			query := env.StartCommand("query", "--format", "csv", "--warehouse", "other", "SELECT _kyma_pk FROM db.c")
			assert.Equal(t, "_kyma_pk\nother\n", query.RequireSuccess())
		})
	}
}

// readFiles returns the content of each file under directory, by path.
func readFiles(t *testing.T, directory string) map[string]string {
	t.Helper()
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(directory, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		contents[path] = string(content)
		return err
	}))
	return contents
}

func TestConfigCommandsLeaveStateUnchanged(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("orders", `{"_id": 1, "total": 5}`)
	env.WriteFile("kyma-connect.yaml", env.StartCommand("init", env.URL()).RequireSuccess())
	env.StartCommand("run", "--set", "input.mongo_cdc.until=caught_up").RequireSuccess()
	testCases := fmt.Sprintf(`
tests:
  - name: a type conflict
    input_batch:
      - content: '{"_id": 1, "total": "n/a"}'
        metadata: { database: %s, collection: orders, kyma_op: insert, kyma_pk: "1", kyma_pk_type: number,
          kyma_lsn: "8201", kyma_event_at: "2026-01-01T00:00:00Z", kyma_snapshot_size: "1" }
    output_batches:
      - - json_contains: { total: n/a }`, env.DatabaseName)
	env.WriteFile("kyma-connect_benthos_test.yaml", testCases)
	env.WriteFile("file-cache.yaml", `
pipeline: {processors: [{kyma_flatten: {}}, {schema_evolve: {cache: state}}]}
cache_resources: [{label: state, file: {directory: .}}]`+testCases)

	expected := readFiles(t, env.Directory)
	for _, name := range []string{"test", "lint", "echo"} {
		env.StartCommand(name, "kyma-connect.yaml").RequireSuccess()
		env.StartCommand(name, "file-cache.yaml").RequireSuccess()
		require.Equal(t, expected, readFiles(t, env.Directory), name)
	}
}

func TestInputOrderIsPreservedWithEveryTracer(t *testing.T) {
	env := fixture.New(t)
	var componentList struct{ Tracers []string }
	listingJSON := env.StartCommand("list", "--format", "json", "tracers").RequireSuccess()
	require.NoError(t, yaml.Unmarshal([]byte(listingJSON), &componentList))
	require.Contains(t, componentList.Tracers, "none")
	// The first line is blocked until another thread has processed the second line.
	inputPath := env.WriteFile("in.jsonl", `{"_id": 1, "line": "first"}`+"\n"+`{"_id": 1, "line": "last"}`)
	env.Overrides["input"] = fixture.NewFileInput(inputPath)
	releasedPath := env.JoinPath("released")
	env.Overrides["pipeline"] = object{"threads": 2, "processors": []object{{"while": object{
		"check":      fmt.Sprintf(`line == "first" && file(path: %q, no_cache: true).string() != "true"`, releasedPath),
		"processors": []object{{"sleep": object{"duration": "10ms"}}},
	}}}}
	for _, tracer := range componentList.Tracers {
		t.Run(tracer, func(t *testing.T) {
			env := env.ForSubtest(t)
			env.WriteFile("released", "false")
			env.Overrides["tracer"] = object{tracer: object{}}
			env.Extent["table"] = env.Namespace(tracer)
			pipeline := env.StartPipeline()
			env.WaitForMinRowCount(pipeline, tracer, 1)
			require.Equal(t, 1, env.CountRows(tracer))
			env.WriteFile("released", "true")
			pipeline.RequireSuccess()
			assert.Equal(t, "last", env.QueryValues("SELECT line FROM "+env.ViewName(tracer)))
		})
	}
}

func TestKymaMapRejectsMisspelledCollection(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("users", `{"_id": 1, "card": "4111"}`)
	env.AddMapping("user", "root = {}")
	env.StartPipelineUntil("caught_up").RequireFailure("bad_config", "Did you mean "+env.Namespace("users")+"?")
	assert.Zero(t, env.CountRows("users"))

	env.Input["include_collections"] = []string{env.Namespace("user"), env.Namespace("users")}
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("users")
}

func TestAddedMaskSnapshotsOnlyMappedCollection(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("users", `{"_id": 1, "card": "4111", "name": "Ada"}`)
	env.InsertMany("orders", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	orderRowCount := env.CountRows("orders")

	env.AddMapping("users", `root = this.without("card")`)
	env.RunUntilCaughtUp()
	assert.Equal(t, "Ada,true", env.QueryValues("SELECT name, card IS NULL FROM "+env.ViewName("users")))
	userRowCount := env.CountRows("users")

	env.Processors = []any{object{"label": "mask", "kyma_map": object{
		"collections": []string{"*.users"}, "mapping": "# reformatted\nroot = this.without( \"card\" )",
	}}}
	env.RunUntilCaughtUp()
	assert.Equal(t, userRowCount, env.CountRows("users"))
	assert.Equal(t, orderRowCount, env.CountRows("orders"))
}

func TestTestCommandReportsErroredMessageWithoutStopping(t *testing.T) {
	env := fixture.New(t)
	config := env.WriteFile("pipeline.yaml", `
pipeline:
  processors:
    - mapping: root = throw("no")
    - kyma_stop_on_error: {}
tests:
  - name: the mapping fails
    input_batch: [ { content: '{"_id": 1}' } ]
    output_batches: [ [ { bloblang: errored() } ] ]`)
	env.StartCommand("test", config).RequireSuccess()
}

func TestInvalidConfigIsRejected(t *testing.T) {
	t.Parallel()
	server := fixture.SharedServer
	noSnapshot := object{"snapshot": "never"}
	newPipelineWith := func(processor object) object {
		return object{"pipeline": object{"processors": []object{processor}}}
	}
	batchingOutput := object{
		"broker": object{"outputs": []object{{"drop": object{}}}, "batching": object{"count": 100}},
	}
	// Each key is both the name of the subtest and a substring of the expected error.
	for expected, testCase := range map[string]struct{ input, flatten, evolve, extent, overrides object }{
		//nolint:misspell // The message is from Benthos.
		"field include_colections not recognised": {input: object{"include_colections": []string{"a.b"}}},
		"not of the form database.collection":     {input: object{"include_collections": []string{"orders"}}},
		"percent-encode": {
			input: object{"url": "mongodb://me:" + fixture.Password + "@" + server.Host + "/shop"},
		},
		"not the secret itself": {
			input: object{"url": "mongodb://me@" + server.Host + "/shop", "secret_ref": fixture.Password},
		},
		"nothing is selected":     {input: object{"url": server.URL("")}},
		"not a connection string": {input: object{"url": server.Host}},
		"no cache is labeled":     {input: object{"checkpoint_cache": "stat"}},
		"a size such as 128MiB":   {input: object{"max_in_flight_bytes": "lots"}},
		"cannot be excluded":      {input: object{"exclude_fields": []string{"_id"}}},
		"url has tls=false":       {input: object{"tls": "required", "url": server.URL("shop?tls=false")}},
		"a lost checkpoint would lose changes": {
			input: noSnapshot, overrides: object{"cache_resources": []object{{"label": "state", "memory": object{}}}},
		},
		"the cache state is not persistent": {
			input: noSnapshot, overrides: object{"cache_resources": fixture.NewFileCache(".")},
		},
		"would not mask": {
			overrides: newPipelineWith(object{"mapping": `root = if @kyma_op == "insert" { {} }`}),
		},
		"a crash would lose them":    {overrides: object{"buffer": object{"memory": object{}}}},
		"would never be flushed":     {overrides: object{"output": batchingOutput}},
		"jq can read the payload":    {overrides: newPipelineWith(object{"jq": object{"query": "."}})},
		"flatten_depth is negative":  {flatten: object{"flatten_depth": -1}},
		"no field could be promoted": {evolve: object{"window": 10}},
		"needs a catalog":            {extent: object{"warehouse": "s3://bucket/warehouse"}},
		"cannot open the warehouse":  {extent: object{"warehouse": "pipeline.yaml/warehouse"}},
	} {
		t.Run(expected, func(t *testing.T) {
			env := fixture.New(t)
			maps.Copy(env.Input, testCase.input)
			maps.Copy(env.Flatten, testCase.flatten)
			maps.Copy(env.Evolve, testCase.evolve)
			maps.Copy(env.Extent, testCase.extent)
			maps.Copy(env.Overrides, testCase.overrides)
			assert.NotContains(t, env.StartPipeline().RequireFailure(expected), "hunter2")
		})
	}
}

func TestConfigChecksCoverResourceFilesAndOverrides(t *testing.T) {
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.InsertMany("c", `{"_id": 1, "card": ["4111111111"]}`)
	const mask = `root.card = this.card.uppercase()`
	env.Overrides = object{"pipeline": object{}, "output": object{"stdout": object{}}}
	config := env.WriteConfig("caught_up")
	output := env.StartCommand("run", "--set", "pipeline.processors.-.mutation="+mask, config).
		RequireFailure("message_errored")
	env.StartCommand("run", "--set", "buffer.memory={}", config).RequireFailure("a crash would lose them")
	env.StartCommand("run", "--watcher", config).RequireFailure("bad_config", "--watcher")
	watchedPath := env.WriteFile("watched.yaml", "cache_resources: []")
	env.StartCommand("streams", "--watcher", "-r", watchedPath).RequireFailure("bad_config", "--watcher")

	env.Overrides["output"] = object{"resource": "masked"}
	writeResources := func(processors ...object) string {
		maskedOutput := object{"label": "masked", "stdout": object{}, "processors": processors}
		return env.WriteYAML("resources.yaml", object{"output_resources": []object{maskedOutput}})
	}
	config = env.WriteConfig("caught_up")
	resourcesPath := writeResources(object{"mutation": mask})
	output += env.StartCommand("run", "-r", resourcesPath, config).
		RequireFailure("bad_config", "output resource masked")
	env.StartCommand("doctor", "-c", config, "-r", resourcesPath).
		RequireFailure("FAIL  config", "output resource masked")
	resourcesPath = writeResources(object{"mutation": mask}, object{"kyma_stop_on_error": object{}})
	output += env.StartCommand("run", "-r", resourcesPath, config).RequireFailure("message_errored")
	assert.NotContains(t, output, "4111111111")
}
