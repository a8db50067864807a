package pipelineconfig

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestDeterminedTablesHaveThePinsOfTheirRoute(t *testing.T) {
	const (
		pinA          = "{schema_evolve: {columns: {a: long}}}"
		pinB          = "{schema_evolve: {columns: {b: list}}}"
		rename        = "{mutation: 'meta collection = 1'}"
		constantTable = "kyma_extent: {warehouse: w, table: shop.all}"
	)
	for _, testCase := range []struct {
		name, processors, output string
		expected                 []string
	}{
		{"pipeline", pinA, "EXTENT", []string{"shop.orders map[a:long]"}},
		{
			"switch on the collection",
			`{switch: [{check: '@collection == "users"', processors: [` + pinA + `]},
				{check: '@collection == "orders"', processors: [` + pinB + "]}]}",
			"EXTENT",
			[]string{"shop.orders map[b:list]"},
		},
		{
			"processor of one output", "",
			"{broker: {outputs: [EXTENT, {" + constantTable + ", processors: [" + pinB + "]}]}}",
			[]string{"shop.orders map[]", "shop.all map[b:list]"},
		},
		{"renamed collection", rename + ", " + pinA, "EXTENT", nil},
		{"constant table", rename + ", " + pinA, "{" + constantTable + "}", []string{"shop.all map[a:long]"}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			config := parseConfig(t, configtest.FormatPipeline(testCase.processors)+", output: "+testCase.output)
			assert.True(t, config.HasPins())
			var actual []string
			for _, table := range config.FindDeterminedTables(change.ParseNamespace("shop.orders")) {
				actual = append(actual, fmt.Sprint(table.Name, " ", table.PinPolicy.Pins))
			}
			assert.Equal(t, testCase.expected, actual)
		})
	}
}
