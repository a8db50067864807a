package scaffold

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// generateOutputConfig returns the pipeline for config, and the warehouse of its kyma_extent.
func generateOutputConfig(t *testing.T, config warehouse.Config) (string, warehouse.Config) {
	deployment := newTestDeployment(t, "mongodb://localhost/shop")
	deployment.Warehouse = config
	pipelineYAML := deployment.formatPipeline()
	var pipeline struct{ Output map[string]warehouse.Config }
	require.NoError(t, yaml.Unmarshal([]byte(pipelineYAML), &pipeline))
	require.NoError(t, pipeline.Output["kyma_extent"].Validate())
	return pipelineYAML, pipeline.Output["kyma_extent"]
}

func TestOnlyObjectStoreGetsDefaultCatalog(t *testing.T) {
	pipelineYAML, config := generateOutputConfig(t, warehouse.Config{Location: "s3://lake/tables"})
	assert.Equal(t, defaultCatalog, config.Catalog)
	assert.Contains(t, pipelineYAML, "In production")

	pipelineYAML, config = generateOutputConfig(t, warehouse.Config{Location: "./warehouse"})
	assert.Equal(t, warehouse.Config{Location: "./warehouse"}, config)
	assert.NotContains(t, pipelineYAML, "In production")
}

func TestPipelineOmitsStorageSecrets(t *testing.T) {
	pipelineYAML, config := generateOutputConfig(t, warehouse.Config{
		Location: "s3://lake/tables",
		Catalog:  "postgres://kyma:hunter2@db/lake?sslpassword=hunter2&sslmode=require",
		Properties: map[string]string{
			"s3.region": "${eu}", "s3.secret-access-key": "hunter2", "s3.proxy-uri": "http://user:hunter2@proxy",
			"header.X Key": "hunter2",
		},
	})
	assert.NotContains(t, pipelineYAML, "hunter2")
	assert.Equal(t, "postgres://kyma@db/lake?sslmode=require", config.Catalog)
	assert.Equal(t, map[string]string{
		"s3.region": "${eu}", "s3.secret-access-key": "${KYMA_S3_SECRET_ACCESS_KEY}",
		"s3.proxy-uri": "${KYMA_S3_PROXY_URI}", "header.X Key": "${KYMA_HEADER_X_KEY}",
	}, config.Properties)
	assert.NotContains(t, pipelineYAML, "${eu}")
	for _, variable := range []string{"PGPASSWORD", "PGSSLPASSWORD", "KYMA_S3_SECRET_ACCESS_KEY"} {
		assert.Contains(t, pipelineYAML, "export "+variable+"=...")
	}
}
