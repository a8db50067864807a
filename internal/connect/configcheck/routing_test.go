package configcheck

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

// These constants are substrings of the errors of checkSwitchOutputs.
const (
	missingDefaultError = "has no default case"
	lostDeleteError     = "a delete record"
	lostTruncateError   = "a truncate record"
)

var caseAbbreviations = strings.NewReplacer(
	"REMOVAL", removalCheck,
	"DEFAULT", "{output: {drop: {}}}",
	"DROP", "{drop: {}}",
	"LARGE", "{kyma_extent: {warehouse: w, table: large}}",
	"SMALL", "{kyma_extent: {warehouse: w, table: small}}",
)

// formatSwitchConfig returns sections followed by a switch output with the abbreviated cases.
func formatSwitchConfig(sections, cases string) string {
	return sections + ", output: {switch: {cases: [" + caseAbbreviations.Replace(cases) + "]}}"
}

func TestSwitchOutputDeliversEveryRemoval(t *testing.T) {
	const (
		casesByTotal     = "{check: this.total > 100, output: LARGE}, {check: this.total <= 100, output: SMALL}"
		largeRemovalCase = "{check: 'REMOVAL', continue: true, output: LARGE}, "
		smallRemovalCase = "{check: 'REMOVAL', continue: true, output: SMALL}, "
	)
	formatInclusion := func(check string) string { return "{check: '" + check + "', output: LARGE}, DEFAULT" }
	formatExclusion := func(check string) string { return "{check: '" + check + "', output: DROP}, {output: LARGE}" }
	testCases := []checkCase{
		{"no default case", casesByTotal, missingDefaultError},
		{"removal cases without a default", largeRemovalCase + smallRemovalCase + casesByTotal, missingDefaultError},
		{"no removal case", casesByTotal + ", DEFAULT", lostDeleteError},
		{"removal case for one table", largeRemovalCase + casesByTotal + ", DEFAULT", "cases.2.output.kyma_extent"},
		{"removal case for each table", largeRemovalCase + smallRemovalCase + casesByTotal + ", DEFAULT", noError},
		{
			"removal case with a broker",
			"{check: 'REMOVAL', output: {broker: {outputs: [LARGE, SMALL]}}}, " + casesByTotal + ", DEFAULT",
			noError,
		},
		{"removal operand first", formatInclusion("REMOVAL || this.total > 100"), noError},
		{
			"removals consumed by another table",
			"{check: 'REMOVAL || this.total > 100', output: LARGE}, {output: SMALL}",
			lostDeleteError,
		},
		{"removal operand after a failing operand", formatInclusion("this.total > 100 || REMOVAL"), lostDeleteError},
		{"only deletes", formatInclusion(`@kyma_op == "delete" || this.total > 100`), lostTruncateError},
		{"inclusion by inequality", formatInclusion(`this.status != "draft"`), noError},
		{"exclusion by inequality", formatExclusion(`this.status != "paid"`), lostDeleteError},
		{"exclusion by equality", formatExclusion(`this.status == "draft"`), noError},
		{"exclusion by a boolean field", formatExclusion("this.archived"), noError},
		{"exclusion by field existence", formatExclusion(`this.exists("draft")`), noError},
		{"exclusion by field count", formatExclusion("this.length() == 1"), lostDeleteError},
		{"exclusion by _id", formatExclusion("this._id == 7"), noError},
		{"exclusion by _id and a field", formatExclusion("this._id == 7 && this.total == null"), lostDeleteError},
		{"partition by _id", "{check: 'this._id % 2 == 0', output: LARGE}, {output: SMALL}", lostTruncateError},
		{
			"inclusion by _id with a truncate case",
			`{check: '@kyma_op == "truncate"', continue: true, output: LARGE}, ` + formatInclusion("_id > 7"),
			noError,
		},
		{
			"removal operand for each collection",
			`{check: '@collection == "a" && (REMOVAL || this.x)', output: LARGE},
				{check: '@collection == "b" && (REMOVAL || this.x)', output: SMALL}, DEFAULT`,
			noError,
		},
		{"collection and field", formatInclusion(`@collection == "a" && this.x`), lostDeleteError},
		{"collection pattern and field", formatInclusion(`@collection.re_match("^a+$") && this.x`), lostDeleteError},
		{
			"only collections",
			`{check: '@collection == "a"', output: LARGE}, {check: '@collection == "b"', output: SMALL}`,
			noError,
		},
		{"error route", "{check: errored(), output: SMALL}, " + formatInclusion("REMOVAL || this.x"), noError},
		{"fallback table", "{check: 'REMOVAL || this.x', output: {fallback: [LARGE, SMALL]}}, DEFAULT", noError},
		{
			"nested switch",
			`{check: '@database == "a"', output: {switch: {cases: [` + casesByTotal + `, DEFAULT]}}}, DEFAULT`,
			lostDeleteError,
		},
		{
			"removal case before a nested switch",
			largeRemovalCase + "{output: {switch: {cases: [" + formatInclusion("this.x") + "]}}}",
			noError,
		},
		{"no tables", "{check: this.x, output: STDOUT}, {check: this.y, output: DROP}", noError},
	}
	for i := range testCases {
		testCases[i].configYAML = formatSwitchConfig("input: {mongo_cdc: {}}", testCases[i].configYAML)
	}
	runCheckCases(t, checkSwitchOutputs, testCases)
}

func TestSwitchOutputCheckDependsOnUpstreamComponents(t *testing.T) {
	const (
		inclusionCase  = "{check: this.total > 100, output: LARGE}"
		inclusionCases = inclusionCase + ", DEFAULT"
		exclusionCases = "{check: this.draft, output: DROP}, {output: LARGE}"
		filterMapping  = "{kyma_map: {mapping: 'root = if this.a { deleted() }'}}"
		maskMapping    = `{kyma_map: {collections: [crm.users], mapping: 'root = this.without("card")'}}`
	)
	formatConfig := func(inputName, processors, cases string) string {
		return formatSwitchConfig("input: {"+inputName+": {}}, "+configtest.FormatPipeline(processors), cases)
	}
	runCheckCases(t, checkSwitchOutputs, []checkCase{
		{"plain JSON without a default", formatConfig("stdin", "", inclusionCase), missingDefaultError},
		{"plain JSON", formatConfig("stdin", "", inclusionCases), noError},
		{"deletes from debezium_mongo", formatConfig("stdin", "{debezium_mongo: {}}", inclusionCases), lostDeleteError},
		{"deletes from kyma_map", formatConfig("stdin", filterMapping, inclusionCases), lostDeleteError},
		{"unmodified deletes", formatConfig("kafka", maskMapping+", {kyma_flatten: {}}", exclusionCases), noError},
		{
			"deletes modified by a mutation",
			formatConfig("kafka", "{mutation: root.draft = this.total == null}", exclusionCases),
			lostDeleteError,
		},
	})
}

func TestDocumentedSwitchOutputIsAccepted(t *testing.T) {
	markdown, err := os.ReadFile("../../../docs/transformations.md")
	require.NoError(t, err)
	match := regexp.MustCompile("(?s)## Routing by a field.*?```yaml\n(.*?)```").FindSubmatch(markdown)
	require.NotNil(t, match)
	exampleYAML := string(match[1])
	admitExample := func(sections string) error {
		config, err := pipelineconfig.Read(configtest.WriteFile(t, "input: {mongo_cdc: {}}\n"+sections))
		require.NoError(t, err)
		return admitConfig(config)
	}
	require.NoError(t, admitExample(exampleYAML))
	assert.ErrorContains(t, admitExample(strings.Replace(exampleYAML, removalCheck, "false", 1)), lostDeleteError)
}

func TestTableNameOfAChangeStreamIsIndependentOfThePayload(t *testing.T) {
	formatConfig := func(inputName, table string) string {
		return "input: {" + inputName + ": {}}, output: {kyma_extent: {warehouse: w, table: '" + table + "'}}"
	}
	runCheckCases(t, checkTableNames, []checkCase{
		{"field", formatConfig("mongo_cdc", "db.${! this.tenant }"), "output.kyma_extent.table reads the payload"},
		{"collection", formatConfig("mongo_cdc", "db.${! @collection }"), noError},
		{"field of plain JSON", formatConfig("stdin", "db.${! this.tenant }"), noError},
	})
}
