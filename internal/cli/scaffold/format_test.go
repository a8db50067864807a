package scaffold

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

// newTestDeployment returns a replica set with an empty database named shop. It does not connect to url.
func newTestDeployment(t *testing.T, url string) *deploymentInfo {
	address, err := client.ParseAddress(url, "", client.TLSAuto, client.DefaultPoolSize)
	require.NoError(t, err)
	return &deploymentInfo{
		Options:   Options{TLS: client.TLSAuto, Warehouse: warehouse.Config{Location: "./warehouse"}},
		address:   address,
		server:    client.ServerInfo{SetName: "rs0"},
		features:  client.Features{HasPostImages: true},
		databases: []string{"shop"},
	}
}

func newTestCollection(name, collectionType string, size *collectionSize) sizedCollection {
	return sizedCollection{client.CollectionInfo{Database: "shop", Name: name, Type: collectionType}, size}
}

// parseInputConfig returns the fields of the mongo_cdc input in pipelineYAML.
func parseInputConfig(t *testing.T, pipelineYAML string) map[string]any {
	t.Helper()
	var config struct{ Input map[string]map[string]any }
	require.NoError(t, yaml.Unmarshal([]byte(pipelineYAML), &config))
	return config.Input["mongo_cdc"]
}

func TestPipelineStreamsUnlessTheServerIsStandalone(t *testing.T) {
	deployment := newTestDeployment(t, "mongodb://localhost/shop")
	inputConfig := parseInputConfig(t, deployment.formatPipeline())
	assert.Equal(t, "forever", inputConfig["until"])
	assert.NotContains(t, inputConfig, "snapshot")

	deployment.server = client.ServerInfo{}
	inputConfig = parseInputConfig(t, deployment.formatPipeline())
	assert.Equal(t, "only", inputConfig["snapshot"])
	assert.NotContains(t, inputConfig, "until")
}

func TestPipelineOmitsThePassword(t *testing.T) {
	pipelineYAML := newTestDeployment(t, "mongodb://reader:test-password@localhost/shop").formatPipeline()
	assert.NotContains(t, pipelineYAML, "test-password")
	assert.Equal(t, "$env:MONGO_PASSWORD", parseInputConfig(t, pipelineYAML)["secret_ref"])
}

func TestPipelineEscapesNames(t *testing.T) {
	for name, serverName := range map[string]string{
		"variable reference": "${HOME}",
		"newline":            "a\ninput: b",
		"YAML punctuation":   `a", [b] # c`,
	} {
		t.Run(name, func(t *testing.T) {
			deployment := newTestDeployment(t, "mongodb://localhost")
			deployment.databases = []string{serverName}
			deployment.collections = []sizedCollection{newTestCollection(serverName, "collection", nil)}
			pipelineYAML := deployment.formatPipeline()
			assert.NotContains(t, pipelineYAML, "${")
			assert.Equal(t, []any{serverName}, parseInputConfig(t, pipelineYAML)["include_databases"])
		})
	}
}

func TestCollectionCommentSortsBySize(t *testing.T) {
	deployment := newTestDeployment(t, "mongodb://localhost/shop")
	deployment.collections = []sizedCollection{
		newTestCollection("audit", "collection", nil),
		newTestCollection("totals", "view", nil),
		newTestCollection("users", "collection", &collectionSize{DocumentCount: 1, ByteCount: 50}),
		newTestCollection("orders", "collection", &collectionSize{DocumentCount: 1200, ByteCount: 2000}),
	}
	assert.Regexp(t, `largest first:\n# +shop.orders +2.0 kB +1,200 documents\n# +shop.users +50 B +1 document\n`+
		`# +shop.audit +size unknown\n# These cannot be streamed.*\n# +shop.totals +a view\n$`,
		deployment.formatCollectionComment())
}

func TestCollectionCommentIsTruncated(t *testing.T) {
	deployment := newTestDeployment(t, "mongodb://localhost/shop")
	for i := range maxListedNames + 2 {
		deployment.collections = append(deployment.collections, newTestCollection(fmt.Sprint(i), "collection", nil))
	}
	comment := deployment.formatCollectionComment()
	assert.Equal(t, maxListedNames, strings.Count(comment, "shop."))
	assert.Contains(t, comment, "and 2 more")
}

func TestPipelineHasCommandsThatEnablePostImages(t *testing.T) {
	deployment := newTestDeployment(t, "mongodb://localhost/shop")
	deployment.collections = []sizedCollection{
		newTestCollection("accounts", "collection", nil),
		newTestCollection("totals", "view", nil),
		newTestCollection("orders", "collection", nil),
	}
	deployment.collections[0].Options.PreAndPostImages.IsEnabled = true
	pipelineYAML := deployment.formatPipeline()
	assert.Contains(t, pipelineYAML, `#   db.getSiblingDB("shop").runCommand(`+
		`{"collMod": "orders", "changeStreamPreAndPostImages": {"enabled": true}})`)
	assert.Equal(t, 1, strings.Count(pipelineYAML, "collMod"))

	deployment.server = client.ServerInfo{}
	assert.NotContains(t, deployment.formatPipeline(), "post-images")
}
