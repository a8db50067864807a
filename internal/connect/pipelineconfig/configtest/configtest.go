// Package configtest writes abbreviated pipeline configs for tests. Importing it registers every component.
package configtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	// These imports register the built-in components.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/stretchr/testify/require"

	// These imports register the components of kyma-connect.
	_ "github.com/kyma-connect/kyma-connect/cache"
	_ "github.com/kyma-connect/kyma-connect/input"
	_ "github.com/kyma-connect/kyma-connect/output"
	_ "github.com/kyma-connect/kyma-connect/processor"
)

// abbreviations expands the placeholders that a test config can use for common components.
var abbreviations = strings.NewReplacer(
	"EXTENT", "{kyma_extent: {warehouse: w}}",
	"STDOUT", "{stdout: {}}",
	"MASKED_STDOUT", "{stdout: {}, processors: [{mapping: root = this.a}]}",
	"MAPPING", "{mapping: root = this.a}",
	"BSON_SOURCE", "{mongo_cdc: {format: bson}}",
)

// WriteConfig expands the abbreviations in sections, the content of a YAML flow mapping, and returns the path of a
// temporary file with the result.
func WriteConfig(t *testing.T, sections string) (path string) {
	t.Helper()
	return WriteFile(t, "{"+abbreviations.Replace(sections)+"}")
}

// WriteFile returns the path of a temporary file with the given content.
func WriteFile(t *testing.T, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// FormatPipeline returns a pipeline section with a comma-separated list of processors.
func FormatPipeline(processors string) string { return "pipeline: {processors: [" + processors + "]}" }

// FormatSwitchOutput returns an output section that sends the messages that pass check to a kyma_extent.
func FormatSwitchOutput(check string) string {
	return "output: {switch: {cases: [{check: '" + check + "', output: EXTENT}]}}"
}
