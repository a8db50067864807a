package status

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

func TestPinIsValidYAML(t *testing.T) {
	for _, name := range []string{"items[].price", "null", `a: "b" #c\`, "${HOME}", "größe\u2028\ufeff\U000e0001"} {
		pinYAML := MixedField{Field: name, SuggestedPin: new("list")}.formatPin()
		assert.NotContains(t, pinYAML, "${")
		var config map[string]map[string]string
		require.NoError(t, yaml.Unmarshal([]byte(pinYAML), &config), pinYAML)
		assert.Equal(t, map[string]string{name: "list"}, config["columns"])
	}
}
