package compat

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFaultyBenthosVersionIsRejected(t *testing.T) {
	require.NoError(t, CheckBenthosVersion())
	for version, isRejected := range map[string]bool{
		"v4.7.0": false, "v4.60.0": false, "v4.63.1": false, "v4.86.0": false, "v4.100.0": false, "(devel)": false,
		"v4.64.0": true, "v4.80.0": true, "v4.85.1-0.20261120000000-0123456789ab": true,
	} {
		for _, module := range []*debug.Module{
			{Path: benthosModule, Version: version},
			{Path: benthosModule, Version: "v4.70.0", Replace: &debug.Module{Version: version}},
		} {
			err := checkModules([]*debug.Module{{Path: "example.com/other/v4", Version: "v4.70.0"}, module})
			if isRejected {
				require.ErrorContains(t, err, "Benthos "+version)
			} else {
				assert.NoError(t, err, version)
			}
		}
	}
}
