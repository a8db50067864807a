package mapping

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScriptReadsMetadata(t *testing.T) {
	for source, expected := range map[string]bool{
		`root.op = @kyma_op`:                            true,
		`root.all = @`:                                  true,
		`root.op = meta("kyma_op")`:                     true,
		`root.op = root_meta("kyma_op")`:                true,
		"# It's \"quoted\nroot.all = metadata()":        true,
		`root.email = this.email.split("@").index(1)`:   false,
		`root.metadata = this.metadata.without("meta")`: false,
	} {
		script, err := NewScript(source)
		require.NoError(t, err)
		assert.Equal(t, expected, script.readsMetadata, source)
	}
}
