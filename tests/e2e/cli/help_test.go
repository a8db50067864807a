package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestHelpAndVersion(t *testing.T) {
	env := fixture.New(t)
	helpOutput := env.StartCommand("--help").RequireSuccess()
	assert.True(t, strings.HasPrefix(helpOutput, "kyma-connect replicates MongoDB"), helpOutput)
	assert.Equal(t, helpOutput, env.StartCommand().RequireSuccess())
	assert.Regexp(t, `^kyma-connect \S+ \(go`, env.StartCommand("--version").RequireSuccess())
	env.StartCommand("stauts").RequireFailure("Did you mean status?")

	commandsJSON := env.StartCommand("--help-autocomplete").RequireSuccess()
	matches := regexp.MustCompile(`"path":"kyma-connect_([a-z]+)"`).FindAllStringSubmatch(commandsJSON, -1)
	require.NotEmpty(t, matches)
	for _, match := range matches {
		if name := match[1]; name != "help" && name != "studio" {
			assert.Regexp(t, `\b`+name+`\b`, helpOutput)
			assert.Contains(t, env.StartCommand(name, "--help").RequireSuccess(), "kyma-connect "+name)
		}
	}
}

func TestMisspelledFieldErrorIncludesSuggestion(t *testing.T) {
	env := fixture.New(t)
	env.Input["include_colections"] = []string{"a.b"}
	env.Extent["comit_interval"] = "1s"
	env.Processors = []any{object{"kyma_flaten": object{}}}
	expected := []string{
		"Did you mean include_collections?", "Did you mean commit_interval?", "Did you mean kyma_flatten?",
	}
	env.StartPipeline().RequireFailure(expected...)
	env.StartCommand("lint", "pipeline.yaml").RequireFailure(expected...)
}

func TestFiniteRunPrintsSummary(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("order", 0, 1200)
	env.Overrides["http"] = nil
	pipeline := env.StartPipelineUntil("caught_up")
	pipeline.RequireSuccess()
	summaryPattern := `^Committed 1,201 rows to 1 table in .*\n +1,201  ` + env.DatabaseName + `\."order"\n`
	assert.Regexp(t, summaryPattern, pipeline.Stderr.String())
	fixture.AssertOnlyWarnings(t, pipeline.Output())
	assert.NotContains(t, pipeline.Output(), httpServerLog)

	suggestionPattern := regexp.MustCompile(`Try: kyma-connect query --warehouse (\S+) '(.*)'`)
	suggestion := suggestionPattern.FindStringSubmatch(pipeline.Output())
	require.NotNil(t, suggestion)
	rows := env.StartCommand("query", "--warehouse", suggestion[1], suggestion[2]).RequireSuccess()
	assert.Contains(t, rows, "_kyma_pk")
}

func TestConfigWithYAMLAnchor(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	env.StartCommand("run", env.WriteFile("anchored.yaml", `
input: {mongo_cdc: {url: "`+env.URL()+`", checkpoint_cache: state, until: caught_up}}
output: {kyma_extent: {warehouse: &location ./warehouse}}
cache_resources: [{label: state, kyma_state: {warehouse: *location}}]`)).RequireSuccess()
	env.RequireTablesMatch("c")
}
