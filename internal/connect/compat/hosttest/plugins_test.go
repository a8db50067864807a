package hosttest_test

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/kyma-connect/kyma-connect/input"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat/hosttest"
	_ "github.com/kyma-connect/kyma-connect/metrics"
	_ "github.com/kyma-connect/kyma-connect/output"
)

func TestImportingPluginsPreservesHostComponents(t *testing.T) {
	require.True(t, hosttest.IsInitializedBeforePlugins)
	environment := service.GlobalEnvironment()
	for _, testCase := range []struct {
		name, componentName string
		findConfig          func(name string) (*service.ConfigView, bool)
	}{
		{"input", "kafka", environment.GetInputConfig},
		{"output", "kafka", environment.GetOutputConfig},
		{"metrics", "prometheus", environment.GetMetricsConfig},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config, exists := testCase.findConfig(testCase.componentName)
			require.True(t, exists)
			assert.Equal(t, hosttest.HostSummary, config.Summary())
		})
	}
}
