package cli

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestWarehouseFlagsTakePrecedenceOverTheConfig(t *testing.T) {
	const (
		catalogURL = "http://catalog.invalid"
		configYAML = "output: {kyma_extent: {warehouse: a, catalog: '" + catalogURL + "'}}"
	)
	for _, testCase := range []struct {
		name        string
		configPath  string
		commandLine string
		expected    warehouse.Config
	}{
		{"no config", "unused.yaml", "", warehouse.Config{Location: "./warehouse"}},
		{"default config", defaultConfigPath, "", warehouse.Config{Location: "a", Catalog: catalogURL}},
		{"explicit config", "b.yaml", "-c b.yaml", warehouse.Config{Location: "a", Catalog: catalogURL}},
		{"same location", defaultConfigPath, "--warehouse a", warehouse.Config{Location: "a", Catalog: catalogURL}},
		{"different location", defaultConfigPath, "--warehouse b", warehouse.Config{Location: "b"}},
		{
			"catalog and property",
			defaultConfigPath,
			"--catalog c --property k=1,2",
			warehouse.Config{Location: "a", Catalog: "c", Properties: map[string]string{"k": "1,2"}},
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			require.NoError(t, os.WriteFile(testCase.configPath, []byte(configYAML), 0o600))
			var actual warehouse.Config
			resolveConfig := func(cliContext *cli.Context, _ []string) (err error) {
				actual, err = getWarehouseConfig(cliContext)
				return err
			}
			require.NoError(t, runWithArguments(newViewsCommand(), strings.Fields(testCase.commandLine), resolveConfig))
			assert.Equal(t, testCase.expected.Location, actual.Location)
			assert.Equal(t, testCase.expected.Catalog, actual.Catalog)
			assert.True(t, maps.Equal(testCase.expected.Properties, actual.Properties), actual.Properties)
		})
	}
}
