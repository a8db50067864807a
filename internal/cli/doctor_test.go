package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/cli/doctor"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestDoctorReportsATableErrorOnce(t *testing.T) {
	warehousePath := t.TempDir()
	formatOutput := func(path string) string { return "kyma_extent: {warehouse: '" + path + "', table: shop.orders}" }
	builder := service.NewStreamBuilder()
	require.NoError(t, builder.AddInputYAML(`generate: {count: 1, interval: "", mapping: root._id = 1}`))
	require.NoError(t, builder.AddOutputYAML(formatOutput(warehousePath)))
	require.NoError(t, builder.SetLoggerYAML("level: off"))
	stream, err := builder.Build()
	require.NoError(t, err)
	require.NoError(t, stream.Run(t.Context()))
	metadataPaths, err := filepath.Glob(filepath.Join(warehousePath, "shop", "orders", "metadata", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, metadataPaths)
	for _, path := range metadataPaths {
		require.NoError(t, os.Remove(path))
	}

	config, err := pipelineconfig.Read(configtest.WriteConfig(t, "output: {"+formatOutput(warehousePath)+"}"))
	require.NoError(t, err)
	tableErr := checkTables(t.Context(), config, nil)
	require.Error(t, tableErr)
	runPreflightChecks := func(reportedErr error) string {
		var output strings.Builder
		preflight, err := runPreflight(t.Context(), config)
		require.NoError(t, err)
		preflight.recordChecks(doctor.NewReport(&output), reportedErr)
		return output.String()
	}
	assert.Contains(t, runPreflightChecks(nil), "kyma_extent", "the preflight check must detect the error")
	assert.Empty(t, runPreflightChecks(tableErr))
}
