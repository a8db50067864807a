package client

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuoteJavaScriptRoundTrip(t *testing.T) {
	for _, name := range []string{"orders", `a"}); b\`, "${HOME}", "a\nb\u0085\u2028\x7f\a", "é😀\U000E0001"} {
		literal := quoteJavaScript(name)
		var actual string
		require.NoError(t, json.Unmarshal([]byte(literal), &actual))
		assert.Equal(t, name, actual)
		assert.NotRegexp(t, `[$\pC\p{Zl}]`, literal)
	}
}
