package pipelineconfig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func describeUsersTransforms(t *testing.T, sections string) string {
	t.Helper()
	return parseConfig(t, "input: {mongo_cdc: {}}, "+sections).describeTransforms(usersNamespace)
}

func TestTransformDigestMatchesTheStoredValue(t *testing.T) {
	digester := parseConfig(t, configtest.FormatPipeline(cardMask)).NewTransformDigester()
	assert.Equal(t, "6ca01f39130f851b1860a116a2cf4236", digester.ComputeDigest(usersNamespace),
		"checkpoints store this value")
	assert.Empty(t, digester.ComputeDigest(ordersNamespace))
}

func TestProcessingDigestMatchesTheStoredValue(t *testing.T) {
	config := parseConfig(t, configtest.FormatPipeline(cardMask+", {kyma_flatten: {}}"))
	assert.Equal(t, "f15810994731d9ad448cd5ddd65dab6125e7fcdf37fa7eda8e89966c039dc330",
		config.ComputeProcessingDigest(), "dump records store this value")
}

func TestTransformDigestIgnoresIrrelevantChanges(t *testing.T) {
	formatPipeline := configtest.FormatPipeline
	maskPipeline := formatPipeline(cardMask)
	expected := describeUsersTransforms(t, maskPipeline+", output: EXTENT")
	for name, configYAML := range map[string]string{
		"label, formatting and selector": formatPipeline(`{label: a,
			kyma_map: {mapping: "# mask\nroot  =  this.without( \"card\" )\n", collections: ['crm.*']}}`),
		"pass-through processors": formatPipeline(
			`{log: {message: a}}, {mapping: meta a = 1}, {processors: [` + cardMask + `]}, {kyma_flatten: {}}`),
		"mask of another collection": formatPipeline(
			cardMask + `, {kyma_map: {collections: [shop.orders], mapping: root.a = 1}}`),
		"case for another collection": formatPipeline(
			cardMask + `, {switch: [{check: '@collection == "orders"', processors: [MAPPING]}]}`),
		"resource": formatPipeline(`{resource: r}`) + `, processor_resources: [{label: r, ` + cardMask[1:] + `]`,
		"fallback": maskPipeline + ", output: {fallback: [EXTENT, MASKED_STDOUT]}",
		"broker":   maskPipeline + ", output: {broker: {outputs: [EXTENT, MASKED_STDOUT]}}",
		"error route": maskPipeline +
			", output: {switch: {cases: [{check: errored(), output: MASKED_STDOUT}, {output: EXTENT}]}}",
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, expected, describeUsersTransforms(t, configYAML)) })
	}
}

func TestTransformDigestDistinguishesEveryTransform(t *testing.T) {
	formatPipeline := configtest.FormatPipeline
	const metadataChain = `, {mapping: meta b = @a}, {mapping: root.c = @b}`
	configsByDescription := map[string]string{"": "no transform"}
	for _, configYAML := range []string{
		formatPipeline(cardMask),
		formatPipeline(`{kyma_map: {mapping: 'root = this.without("car d")'}}`),
		formatPipeline(cardMask + ", MAPPING"),
		formatPipeline("MAPPING, " + cardMask),
		formatPipeline(`{jq: {query: .a}}`),
		formatPipeline(`{jq: {query: .b}}`),
		formatPipeline(`{switch: [{check: a == 1, processors: [MAPPING]}]}`),
		formatPipeline(`{switch: [{check: a == 2, processors: [MAPPING]}]}`),
		formatPipeline(`{switch: [{check: b == 1, processors: []}, {check: a == 2, processors: [MAPPING]}]}`),
		formatPipeline(`{mapping: meta a = 1}` + metadataChain),
		formatPipeline(`{mapping: meta a = 2}` + metadataChain),
		configtest.FormatSwitchOutput(`status == "paid"`),
		"output: {kyma_extent: {warehouse: w}, processors: [MAPPING]}",
	} {
		description := describeUsersTransforms(t, configYAML)
		assert.Empty(t, configsByDescription[description], "has the same digest as %s", configYAML)
		configsByDescription[description] = configYAML
	}
}

func TestTransformDigestCoversImportsAndOmitsSecrets(t *testing.T) {
	path := configtest.WriteFile(t, "root.a = 1")
	configYAML := configtest.FormatPipeline(
		`{mapping: 'from "` + path + `"'}, {http: {basic_auth: {password: hunter2}}}`)
	initialDescription := describeUsersTransforms(t, configYAML)
	assert.NotContains(t, initialDescription, "hunter2")
	require.NoError(t, os.WriteFile(path, []byte("root.a = 2"), 0o600))
	assert.NotEqual(t, initialDescription, describeUsersTransforms(t, configYAML))
}

func TestTransformDigestCoversVariablesAndFiles(t *testing.T) {
	path := configtest.WriteFile(t, "")
	t.Setenv("FIELD_PATH", path)
	importedPath := filepath.Join(filepath.Dir(path), "imported.blobl")
	require.NoError(t, os.WriteFile(importedPath, []byte(`root = this.without(file_rel("file").string())`), 0o600))
	for name, mapping := range map[string]string{
		"env":                      `root = this.without(env("DROP_FIELD"))`,
		"env with named arguments": `root = this.without(env(no_cache: true, name: "DROP_FIELD"))`,
		"file":                     `root = this.without(file("` + path + `").string())`,
		"file with a raw string":   `root = this.without(file(path: """` + path + `""", no_cache: true).string())`,
		"file from env":            `root = this.without(file(env("FIELD_PATH")).string())`,
		"file_rel in an import":    `from "` + importedPath + `"`,
	} {
		t.Run(name, func(t *testing.T) {
			describeWithField := func(fieldName string) string {
				t.Setenv("DROP_FIELD", fieldName)
				require.NoError(t, os.WriteFile(path, []byte(fieldName), 0o600))
				return describeUsersTransforms(t, configtest.FormatPipeline("{kyma_map: {mapping: '"+mapping+"'}}"))
			}
			expected := describeWithField("card")
			assert.NotEqual(t, expected, describeWithField("email"))
			t.Setenv("UNREAD", mapping)
			assert.Equal(t, expected, describeWithField("card"))
		})
	}
}
