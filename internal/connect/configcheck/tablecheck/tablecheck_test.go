package tablecheck

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

var collections = []change.Namespace{{Database: "crm", Collection: "users"}, {Database: "shop", Collection: "orders"}}

// parseConfig returns a config with the given processors and a kyma_extent that writes to directory.
func parseConfig(t *testing.T, directory, processors string) pipelineconfig.Config {
	t.Helper()
	config, err := pipelineconfig.Read(configtest.WriteConfig(t, "input: {mongo_cdc: {}}, "+
		configtest.FormatPipeline(processors)+", output: {kyma_extent: {warehouse: '"+directory+"'}}"))
	require.NoError(t, err)
	require.NoError(t, config.Err())
	return config
}

func TestChecksDoNotCreateTheWarehouse(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "warehouse")
	config := parseConfig(t, directory, "")
	require.NoError(t, CheckForCollections(t.Context(), config, collections))
	require.NoError(t, CheckForUnknownCollections(t.Context(), config))
	assert.NoDirExists(t, directory)
}

func TestCollectionWithoutATableIsIncomplete(t *testing.T) {
	findIncomplete := NewIncompleteFinder(parseConfig(t, t.TempDir(), ""))
	incompleteCollections, err := findIncomplete(t.Context(), collections)
	require.NoError(t, err)
	assert.ElementsMatch(t, collections, incompleteCollections)
}

func TestIncompleteFinderIsNilIfCollectionsCanBeRenamed(t *testing.T) {
	assert.Nil(t, NewIncompleteFinder(parseConfig(t, t.TempDir(), "{mutation: meta collection = this.a}")))
}
