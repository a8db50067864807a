package configcheck

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// noError is the expectedError of a config that is accepted.
const noError = ""

// checkCase is the input of a check, and a substring of the error that the check must return.
type checkCase struct {
	name          string
	configYAML    string
	expectedError string
}

// parseConfig reads an abbreviated config and requires that all of its components are identified.
func parseConfig(t *testing.T, sections string) pipelineconfig.Config {
	t.Helper()
	config, err := pipelineconfig.Read(configtest.WriteConfig(t, sections))
	require.NoError(t, err, sections)
	require.NoError(t, config.Err(), sections)
	return config
}

func assertCheckResult(t *testing.T, err error, expectedError string) {
	t.Helper()
	if expectedError == noError {
		assert.NoError(t, err)
	} else {
		assert.ErrorContains(t, err, expectedError)
	}
}

// runCheckCases runs check on each case as a subtest.
func runCheckCases(t *testing.T, check func(pipelineconfig.Config) error, testCases []checkCase) {
	t.Helper()
	for _, testCase := range testCases {
		t.Run(testCase.name, func(t *testing.T) {
			assertCheckResult(t, check(parseConfig(t, testCase.configYAML)), testCase.expectedError)
		})
	}
}

func admitConfig(config pipelineconfig.Config) error {
	return AdmitPipeline(config, &streamstate.Pipeline{}, nil)
}

func TestUnknownComponentIsRejected(t *testing.T) {
	config, err := pipelineconfig.Read(configtest.WriteConfig(t, "input: {mongo_cdcc: {}}"))
	require.NoError(t, err)
	err = admitConfig(config)
	require.ErrorContains(t, err, "kyma-connect lint")
	assert.True(t, fatal.HasReason(err, fatal.BadConfig))
}

func TestAdmitPipelineStoresConfigProperties(t *testing.T) {
	config := parseConfig(t, "input: {mongo_cdc: {}}, output: EXTENT, "+
		configtest.FormatPipeline("{kyma_flatten: {}}, MAPPING"))
	var pipeline streamstate.Pipeline
	require.NoError(t, AdmitPipeline(config, &pipeline, nil))
	assert.True(t, pipeline.IsCheckpointed)
	assert.True(t, pipeline.MapsFlatRows)
	assert.NotEmpty(t, pipeline.ProcessingDigest)
	assert.NotNil(t, pipeline.FindMissingTables)
	require.Len(t, pipeline.OutputWarehouses, 1)
	assert.Equal(t, "w", pipeline.OutputWarehouses[0].Location)
	assert.Len(t, pipeline.FindDestinations(change.Namespace{Database: "shop", Collection: "orders"}), 1)
}

func TestChangeEventsCannotReachDocumentComponents(t *testing.T) {
	const input = "input: {mongo_cdc: {output_mode: change_stream}}, "
	runCheckCases(t, admitConfig, []checkCase{
		{"kyma_extent", input + "output: EXTENT", "require documents"},
		{"kyma_map", input + configtest.FormatPipeline("{kyma_map: {}}"), "require documents"},
		{"built-in output", input + "output: STDOUT", noError},
	})
}

func TestWarehouseHasOneCatalog(t *testing.T) {
	const output = "output: {kyma_extent: {warehouse: w, catalog: 'http://a.invalid'}}, "
	formatCache := func(fields string) string { return "cache_resources: [{label: c, kyma_state: {" + fields + "}}]" }
	runCheckCases(t, admitConfig, []checkCase{
		{"different catalog", output + formatCache("warehouse: w, catalog: 'http://b.invalid'"), "different catalogs"},
		{"inherited catalog", output + formatCache("warehouse: w"), noError},
		{"different warehouse", output + formatCache("warehouse: v, catalog: 'http://b.invalid'"), noError},
	})
}

func TestInputFilesMustBeReadable(t *testing.T) {
	existingPath := configtest.WriteFile(t, "{}")
	runCheckCases(t, CheckInputFiles, []checkCase{
		{"existing file", "input: {file: {paths: ['" + existingPath + "']}}", noError},
		{"missing file", "input: {csv: {paths: ['" + existingPath + ".missing']}}", existingPath + ".missing"},
	})
}
