package configcheck

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func TestMisspelledCollectionNamesAreRejected(t *testing.T) {
	sourceCollections := []change.Namespace{
		{Database: "crm", Collection: "users"},
		{Database: "shop", Collection: "orders"},
		{Database: "logs", Collection: "2027_01"},
	}
	const (
		oneSource  = "{mongo_cdc: {include_collections: [crm.leads, 'crm.*']}}"
		twoSources = "{broker: {inputs: [" + oneSource + ", BSON_SOURCE]}}"
		suggestion = "Did you mean crm.users?"
	)
	formatConfig := func(input, entries string) string {
		return "input: " + input + ", " + configtest.FormatPipeline("{kyma_map: {collections: ["+entries+"]}}")
	}
	checkNames := func(config pipelineconfig.Config) error {
		return checkCollectionNames(config, sourceCollections, nil)
	}
	runCheckCases(t, checkNames, []checkCase{
		{"no entries", formatConfig(oneSource, ""), noError},
		{"existing collection", formatConfig(oneSource, "crm.users"), noError},
		{"included collection", formatConfig(oneSource, "crm.leads"), noError},
		{"matching glob", formatConfig(oneSource, "'*.orders'"), noError},
		{"glob for future databases", formatConfig(oneSource, "'tenant_*.invoices'"), noError},
		{"glob that differs in a digit", formatConfig(oneSource, "'logs.2028_*'"), noError},
		{"glob similar to a mapped collection", formatConfig(oneSource, "crm.users, '*.user'"), noError},
		{"missing character", formatConfig(oneSource, "crm.user"), suggestion},
		{"different case", formatConfig(oneSource, "CRM.Users"), suggestion},
		{"transposed characters", formatConfig(oneSource, "shop.orders, crm.usres"), suggestion},
		{"glob with a misspelled collection", formatConfig(oneSource, "'*.user'"), suggestion},
		{"glob with a misspelled database", formatConfig(oneSource, "'cmr.*'"), suggestion},
		{"unknown collection", formatConfig(oneSource, "crm.customers"), "matches no collection"},
		{"unknown collection with two sources", formatConfig(twoSources, "billing.cards"), noError},
		{"missing character with two sources", formatConfig(twoSources, "crm.user"), suggestion},
	})
}
