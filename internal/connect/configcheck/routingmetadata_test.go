package configcheck

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
)

func formatSourceSections(processors string) string {
	return "input: {mongo_cdc: {}}, " + configtest.FormatPipeline(processors)
}

func TestMetadataDerivedFromThePayloadIsCheckedLikeAField(t *testing.T) {
	const cases = `{check: '@tier == 1', output: LARGE}, {output: SMALL}`
	formatMutation := func(mapping string) string { return `{mutation: "` + mapping + `"}` }
	formatSwitch := func(check string) string {
		return "{switch: [{check: '" + check + "', processors: [{noop: {}}]}, " +
			"{processors: [{mapping: meta tier = 1}]}]}"
	}
	formatLookup := func(requestMap string) string {
		return "{branch: {request_map: '" + requestMap + "', processors: [{http: {}}], result_map: meta tier = this.a}}"
	}
	formatBranch := func(resultMap string) string {
		return "{branch: {processors: [{mutation: meta tier = this.a}], result_map: '" + resultMap + "'}}"
	}
	testCases := []checkCase{
		{"field", formatMutation("meta tier = this.a"), lostDeleteError},
		{"content", formatMutation("meta tier = content().length()"), lostDeleteError},
		{"variable", formatMutation(`let a = this.a\nlet b = $a\nmeta tier = $b`), lostDeleteError},
		{"continuation line", formatMutation(`meta tier = 1 +\nif this.a { 1 } else { 0 }`), lostDeleteError},
		{"if statement", formatMutation(`if this.a {\nroot.b = 1\nmeta tier = 1\n}`), lostDeleteError},
		{"else block", formatMutation(`if this.a { root.b = 1 } else { meta tier = 1 }`), lostDeleteError},
		{"named map", formatMutation(`map m { root = json() }\nmeta tier = @a.apply(\"m\")`), lostDeleteError},
		{"all metadata", formatMutation("meta = @.merge(this.labels)"), lostDeleteError},
		{"second key", "{mutation: meta a = this.a}, {mutation: meta tier = @a}", lostDeleteError},
		{"switch on a field", formatSwitch("this.a"), lostDeleteError},
		{"lookup by a field", formatLookup("root = this.a"), lostDeleteError},
		{"response header", "{http: {extract_headers: {include_prefixes: [tier]}}}", lostDeleteError},
		{"key copied from a branch", formatBranch(`meta tier = meta("tier")`), lostDeleteError},
		{"all metadata of a branch", formatBranch("meta = meta()"), lostDeleteError},

		{"no assignment", "MAPPING", noError},
		{"constant", formatMutation(`root.a = this.b\nmeta tier = 1\nroot.c = this.d`), noError},
		{"input metadata", formatMutation(`let a = @collection\nlet b = this.b\nmeta tier = $a`), noError},
		{"different key", formatMutation(`meta a = this.a\nmeta tier = @database`), noError},
		{"adjacent if statements", formatMutation(`if a { b = 1 }\nmeta tier = 1\nif c { d = 1 }`), noError},
		{"if statement on metadata", formatMutation(`if @a == 1 {\nroot.a = this.b\nmeta tier = 1\n}`), noError},
		{"named map of metadata", formatMutation(`map m { root = this }\nmeta tier = @a.apply(\"m\")`), noError},
		{"switch on the collection", formatSwitch(`@collection == "a"`), noError},
		{"lookup by the collection", formatLookup("root = @collection"), noError},
		{"key discarded by a branch", formatBranch("root.b = this.a"), noError},
	}
	for i := range testCases {
		testCases[i].configYAML = formatSwitchConfig(formatSourceSections(testCases[i].configYAML), cases)
	}
	runCheckCases(t, checkSwitchOutputs, testCases)
}

func TestSwitchOutputOnDerivedMetadataDeliversEveryRemoval(t *testing.T) {
	const (
		tierCase       = "{check: '@tier == 1', output: LARGE}"
		collectionCase = `{check: '@collection == "a"', output: LARGE}, DEFAULT`
	)
	formatConfig := func(mapping, cases string) string {
		return formatSwitchConfig(formatSourceSections("{mutation: '"+mapping+"'}"), cases)
	}
	runCheckCases(t, checkSwitchOutputs, []checkCase{
		{"no default case", formatConfig("meta tier = a", tierCase), missingDefaultError},
		{
			"removal case",
			formatConfig("meta tier = a", "{check: 'REMOVAL', output: LARGE}, "+tierCase+", DEFAULT"),
			noError,
		},
		{"overwritten collection", formatConfig("meta collection = a", collectionCase), lostDeleteError},
		{"merged collection", formatConfig(`meta = @.assign({"collection": a})`, collectionCase), lostDeleteError},
		{"preserved collection", formatConfig(`meta = @.assign({"tier": a})`, collectionCase), noError},
		{
			"assignment after the switch",
			formatConfig("meta a = 1", tierCase+", {output: {stdout: {}, processors: [{mapping: meta tier = a}]}}"),
			noError,
		},
	})
}

func TestTableNameIsIndependentOfMetadataDerivedFromThePayload(t *testing.T) {
	const expectedError = "output.kyma_extent.table reads the payload"
	formatConfig := func(mapping, extentFields string) string {
		return formatSourceSections("{mutation: '"+mapping+"'}") + ", output: {kyma_extent: {" + extentFields + "}}"
	}
	const table = "table: '${! @database }.${! @tenant }'"
	runCheckCases(t, checkTableNames, []checkCase{
		{"field", formatConfig("meta tenant = this.a", table), expectedError},
		{"field in the second query", formatConfig("meta a = 1", "table: '${! @a }.${! this.b }'"), expectedError},
		{"default table", formatConfig("meta collection = this.a", ""), "output.kyma_extent names its table by"},
		{"input metadata", formatConfig("meta tenant = @collection.lowercase()", table), noError},
		{"default table and a different key", formatConfig("meta tenant = this.a", ""), noError},
	})
}
