package flatten_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func TestConfigIsValidated(t *testing.T) {
	for configJSON, expected := range map[string]string{
		`{"mode":"wide"}`:         `mode is "wide"`,
		`{"flatten_depth":-1}`:    "flatten_depth is negative",
		`{"flatten_depth":1.5}`:   "flatten_depth is 1.5",
		`{"separator":""}`:        `separator is ""`,
		`{"separator":".%."}`:     `separator is ".%."`,
		`{"decimal128_mode":"x"}`: `decimal128_mode is "x"`,
		`{"arrays":"x"}`:          `arrays is "x"`,
		`{"id_maps":"x"}`:         `id_maps is "x"`,
		`{"column_names":"x"}`:    `column_names is "x"`,
		`{"legacy_uuid":"x"}`:     `legacy_uuid is "x"`,
	} {
		_, err := flatten.ParseConfig([]byte(configJSON))
		assert.ErrorContains(t, err, expected, configJSON)
	}
}

func TestUnsetFieldsTakeRecordedValues(t *testing.T) {
	config, err := flatten.ParseConfig([]byte(`{"flatten_depth":0,"separator":"__"}`))
	require.NoError(t, err)
	assert.Equal(t, `{flatten_depth: 0, separator: "__"}`, config.Resolve(nil).FormatDifferences(flatten.Defaults))

	recordedSettings := config.Resolve(nil)
	recordedSettings.Arrays = flatten.ArraysJSON
	recordedSettings.DecimalMode = flatten.DecimalAuto
	assert.Equal(t, recordedSettings, config.Resolve(&recordedSettings))
	assert.Equal(t, recordedSettings, flatten.Config{}.Resolve(&recordedSettings))

	rowConfig := flatten.Config{}.FixRowFields(flatten.Defaults)
	assert.Equal(t, `{flatten_depth: 2, separator: "."}`,
		rowConfig.Resolve(&recordedSettings).FormatDifferences(recordedSettings),
		"a flat row has fixed names, but its arrays and decimals can be typed again")
}
