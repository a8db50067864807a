package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func TestShippedConfigUnitTestsPassIndividually(t *testing.T) {
	env := fixture.New(t)
	testFiles, err := filepath.Glob(fixture.GetRepositoryPath("config/*_benthos_test.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, testFiles)
	for _, testFile := range testFiles {
		configName := strings.Replace(filepath.Base(testFile), "_benthos_test", "", 1)
		t.Run(configName, func(t *testing.T) {
			output := env.ForSubtest(t).StartInRepository("test", "config/"+configName).RequireSuccess()
			assert.Contains(t, output, "succeeded")
		})
	}
	assert.NoDirExists(t, env.Warehouse)
}

func TestShippedConfigsPassLintAndUnitTests(t *testing.T) {
	env := fixture.New(t)
	fixture.StartBinary(t, fixture.GetRepositoryPath(), nil, "lint", "./config/...").RequireSuccess()
	output := env.StartInRepository("test", "./config/...").RequireSuccess()
	testFiles, err := filepath.Glob(fixture.GetRepositoryPath("config/*_benthos_test.yaml"))
	require.NoError(t, err)
	yamlFiles, err := filepath.Glob(fixture.GetRepositoryPath("config/*.yaml"))
	require.NoError(t, err)
	assert.Len(t, yamlFiles, 2*len(testFiles), "each pipeline has tests")
	assert.Equal(t, len(testFiles), strings.Count(output, "succeeded"))
}

func TestShippedReplicationPipelines(t *testing.T) {
	t.Parallel()
	for config, layout := range map[string]oracle.Layout{
		"config/replicate.yaml": oracle.DefaultLayout,
		"config/refresh.yaml":   oracle.DefaultLayout,
		"config/packed.yaml":    {Packed: true},
	} {
		t.Run(filepath.Base(config), func(t *testing.T) {
			env := fixture.New(t)
			env.Layout = layout
			env.InsertMany("orders", `{"_id": 1, "user": {"id": 42}}`, `{"_id": 2, "tags": ["a"]}`)
			env.StartInRepository("run", config).RequireSuccess()
			env.RequireTablesMatch("orders")
			sql := "SELECT count(*) AS n FROM " + env.ViewName("orders")
			query := env.StartInRepository("query", "-c", config, "--format", "csv", sql)
			assert.Equal(t, "n\n2\n", query.RequireSuccess())
			for _, row := range env.ReadTable("orders").History {
				assert.NotContains(t, row, "_kyma_dynamic")
			}
		})
	}
}

func TestShippedBackfillAndEventPipelines(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertMany("orders", `{"_id": 1}`, `{"_id": 2}`)
	env.Variables = []string{"AS_OF=" + env.GetCurrentPosition(), "DUMP=" + env.JoinPath("dump")}
	env.RunMongodump()
	env.StartInRepository("run", "config/events.yaml").RequireSuccess()
	env.UpdateMany("orders", `{"_id": 1}`, `{"$set": {"status": "paid"}}`)
	env.StartInRepository("run", "config/after-dump.yaml").RequireSuccess()
	env.StartInRepository("run", "config/dump.yaml").RequireSuccess()
	env.RequireTablesMatch("orders")
	events := env.StartInRepository("run", "config/events.yaml").RequireSuccess()
	assert.Contains(t, events, `"updatedFields":{"status":"paid"}`)
}

func TestShippedStdoutPipeline(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("orders", `{"_id": 1, "customer": {"email": "ada@example.com"}}`)
	startPipeline := func() *fixture.Process { return env.StartInRepository("run", "config/stdout.yaml") }
	prefix := `{"collection":"` + env.Namespace("orders") + `",`
	expected := prefix + `"document":{"_id":1,"customer":{"email":"***@example.com"}},"key":"1","op":"insert"}` + "\n" +
		prefix + `"key":"","op":"truncate"}` + "\n"
	assert.Equal(t, expected, startPipeline().RequireSuccess())

	env.DeleteMany("orders", `{}`)
	assert.JSONEq(t, prefix+`"key": "1", "op": "delete"}`, startPipeline().RequireSuccess())

	env.InsertMany("orders", `{"_id": 2, "customer": {"email": ["bo@example.com"]}}`)
	assert.NotContains(t, startPipeline().RequireFailure("message_errored", `key "2"`), "bo@")
}
