package pipelineconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestReadInterpolatesLikeBenthos(t *testing.T) {
	t.Setenv("ENCODED", "bW9uZ29kYjovL2gvZGI=")
	t.Setenv("RAW", "${LITERAL}")
	config, err := Read(configtest.WriteFile(t,
		"\uFEFF# comment\r\ninput:\r\n  mongo_cdc:\r\n    url: ${ENCODED|base64decode}\n"+
			"    secret_ref: ${{ESCAPED}}\n    tls: ${UNSET}\n    snapshot: ${UNSET:only}\n"+
			"cache_resources: [{label: c, file: {directory: '${RAW}'}}]"))
	require.NoError(t, err)
	source, err := config.GetSource()
	require.NoError(t, err)
	assert.Equal(t, Source{URL: "mongodb://h/db", SecretRef: "${ESCAPED}", Snapshot: "only"}, source)
	cacheYAML, _, err := config.GetCache("c")
	require.NoError(t, err)
	reinterpolatedYAML, err := interpolateVariables(cacheYAML)
	require.NoError(t, err)
	assert.YAMLEq(t, "{label: c, file: {directory: '${LITERAL}'}}", reinterpolatedYAML)
}

func FuzzInterpolationPreservesYAMLWithoutVariables(f *testing.F) {
	seeds := []string{"", "a: 1", "  a: |\n    b \n\n\n", "---\na: 'é\t#'\n...\n", "\n\n- [a,\r\n\tb]"}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, configYAML string) {
		var expected, actual any
		if strings.Contains(configYAML, "${") || yaml.Unmarshal([]byte(configYAML), &expected) != nil {
			return
		}
		interpolatedYAML, err := interpolateVariables(configYAML)
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal([]byte(interpolatedYAML), &actual))
		require.Equal(t, fmt.Sprint(expected), fmt.Sprint(actual))
	})
}
