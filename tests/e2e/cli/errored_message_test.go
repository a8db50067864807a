package cli

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestErroredMessageStopsPipelineAndIsRedelivered(t *testing.T) {
	t.Parallel()
	const mask = "root = this\nroot.card = this.card.re_replace_all(\"[0-9]\", \"*\")"
	const keyError = `with key "bad"`
	maskProcessor := object{"mapping": mask}
	kymaMapProcessor := object{"kyma_map": object{"mapping": mask}}
	splitProcessor := object{"try": []object{
		{"mapping": "root = [this, this]"}, {"unarchive": object{"format": "json_array"}},
	}}
	stdoutOutput := object{"stdout": object{}}
	dropOutput := object{"drop": object{}}
	newSwitchOutput := func(cases ...object) object { return object{"switch": object{"cases": cases}} }
	for _, testCase := range []struct {
		name, format, expected string
		processor              object
		// newOutput returns the output, given a kyma_extent output. If it is nil, the output is kyma_extent.
		newOutput func(extent object) object
	}{
		{"failed mask", "json", keyError, maskProcessor, nil},
		{"built-in output", "json", keyError, maskProcessor, func(object) object { return stdoutOutput }},
		{"reject_errored", "json", keyError, maskProcessor, func(object) object {
			return object{"reject_errored": stdoutOutput}
		}},
		{"fan_out", "json", keyError, maskProcessor, func(extent object) object {
			return fixture.NewFanOutOutput(stdoutOutput, extent)
		}},
		{"deleted metadata", "json", "removed the metadata", object{"mutation": "meta = deleted()"}, nil},
		{"NaN", "json", "$numberDouble", object{"mutation": `root.n = "NaN".number()`}, nil},
		{"mapping on a BSON batch", "bson", "format: json", object{"mapping": `meta n = @collection.number()`}, nil},
		{"fallback in only one branch", "json", keyError, maskProcessor, func(extent object) object {
			return fixture.NewFanOutOutput(object{"fallback": []object{extent, dropOutput}}, stdoutOutput)
		}},
		{"mask in a branch", "json", keyError, object{"noop": object{}}, func(object) object {
			maskedOutput := object{"stdout": object{}, "processors": []object{maskProcessor}}
			return fixture.NewFanOutOutput(
				dropOutput, newSwitchOutput(object{"output": maskedOutput}, object{"output": stdoutOutput}))
		}},
		{"kyma_map", "json", keyError, kymaMapProcessor, nil},
		{"kyma_map on a BSON batch", "bson", keyError, kymaMapProcessor, func(extent object) object {
			expandedOutput := object{"stdout": object{}, "processors": []object{{"kyma_expand": object{}}}}
			return fixture.NewFanOutOutput(expandedOutput, extent)
		}},
		{"switch case before the errored case", "json", keyError, maskProcessor, func(object) object {
			return newSwitchOutput(
				object{"check": `@collection == "c"`, "output": stdoutOutput},
				object{"check": "errored()", "output": stdoutOutput})
		}},
		{"split change", "json", "split a change", splitProcessor, nil},
		{"mutation on a BSON batch", "bson", "format: json", object{"mutation": "root = {}"}, nil},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := fixture.New(t)
			env.Input["format"] = testCase.format
			env.AllowsDeferredFlattening = true // The cases with another output have flat rows.
			env.InsertMany("c", `{"_id": "good", "card": "1"}`)
			env.RunUntilCaughtUp()
			env.InsertMany("c", `{"_id": "bad", "card": ["4111111111"]}`)
			env.Processors = []any{testCase.processor}
			if testCase.newOutput != nil {
				env.Overrides["output"] = testCase.newOutput(object{"kyma_extent": env.Extent})
			}
			output := env.StartPipeline().RequireFailure("message_errored", testCase.expected)
			assert.NotContains(t, output, "4111111111")
			assert.Equal(t, 2, env.CountRows("c"))

			env.Processors = nil
			env.Overrides = nil
			env.RunUntilCaughtUp()
			env.RequireTablesMatch("c")
		})
	}
}

func TestErrorInBrokerInputStopsPipeline(t *testing.T) {
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.InsertMany("c", `{"_id": 1, "card": ["4111111111"]}`)
	maskedInput := object{
		"mongo_cdc":  env.Input,
		"processors": []object{{"mutation": `root.card = this.card.uppercase()`}},
	}
	env.Overrides = object{
		"input":    object{"broker": object{"inputs": []object{maskedInput}}},
		"pipeline": object{},
		"output":   object{"stdout": object{}},
	}
	assert.NotContains(t, env.StartPipeline().RequireFailure("message_errored"), "4111111111")

	env.UpdateMany("c", `{}`, `{"$set": {"card": "x"}}`)
	env.StartPipeline().RequireFailure("which has no fields", "@kyma_op")
}

func TestFallbackReceivesErroredMessages(t *testing.T) {
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.InsertMany("c", `{"_id": 1}`, `{"_id": 2, "bad": true}`, `{"_id": 3}`)
	env.Processors = []any{object{"mapping": `root = if this.bad == true { throw("no") }`}}
	deadLetterPath := env.JoinPath("dead-letters.jsonl")
	env.Overrides["output"] = object{"fallback": []object{
		{"kyma_extent": env.Extent}, {"file": object{"path": deadLetterPath}},
	}}
	env.RunUntilCaughtUp()

	assert.Equal(t, "1\n3", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("c")+" ORDER BY ALL"))
	deadLetters, err := os.ReadFile(deadLetterPath)
	require.NoError(t, err)
	assert.JSONEq(t, `{"_id": 2, "bad": true}`, string(deadLetters))
}
