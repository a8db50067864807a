package storage

import (
	"net/url"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// checkGeneratedConfigRuns passes config to init, except a SQLite catalog, which is the default.
func checkGeneratedConfigRuns(env *fixture.Environment, config warehouse.Config) {
	env.InsertSequence("c", 0, 3)
	args := []string{"init", env.URL(), "--warehouse", config.Location}
	catalogURL, err := url.Parse(config.Catalog)
	require.NoError(env.T, err)
	password, hasPassword := catalogURL.User.Password()
	if hasPassword {
		args = append(args, "--catalog", config.Catalog)
	}
	for name, value := range config.Properties {
		args = append(args, "--property", name+"="+value)
	}
	generatedConfig := env.StartCommand(args...).RequireSuccess()
	assert.NotContains(env.T, generatedConfig, "-Secret")
	env.WriteFile("kyma-connect.yaml", generatedConfig)
	env.Variables = append(env.Variables, "KYMA_S3_SECRET_ACCESS_KEY="+storagetest.SecretKey, "PGPASSWORD="+password)
	env.StartCommand("run", "--set", "input.mongo_cdc.until=caught_up").RequireSuccess()
	env.RequireRowsMatch("c", env.StartCommand("query", "--format", "json", "FROM "+env.ViewName("c")).RequireSuccess())
}
