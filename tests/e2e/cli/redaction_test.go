package cli

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

const cardNumber = "4111111111111111"

// requireNoCardNumber requires that cardNumber is not in output, the status, the catalog or its write-ahead log.
func requireNoCardNumber(env *fixture.Environment, output string) {
	env.T.Helper()
	require.NotContains(env.T, output, cardNumber)
	require.NotContains(env.T, env.StartCommand("status", "-c", "pipeline.yaml", "--json").RequireSuccess(), cardNumber)
	paths := env.GlobWarehouse("catalog.db*")
	require.NotEmpty(env.T, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(env.T, err)
		require.NotContains(env.T, string(content), cardNumber, path)
	}
}

// newCardNumberEnvironment returns an environment with the log level TRACE and one document that contains cardNumber.
func newCardNumberEnvironment(t *testing.T) *fixture.Environment {
	t.Helper()
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.Overrides["logger"] = object{"level": "TRACE"}
	env.InsertMany("c", `{"_id": "customer", "card": "`+cardNumber+`x", "number": `+cardNumber+`}`)
	return env
}

func TestProcessorErrorRedactsDocumentValues(t *testing.T) {
	t.Parallel()
	const typeError = "root = this\nroot.number = this.number.uppercase()"
	for name, testCase := range map[string]struct {
		processor object
		expected  string
	}{
		"mapping": {
			object{"label": "mask", "mapping": typeError},
			"failed in the processor mapping \"mask\" at pipeline.processors.0: failed assignment (line 2): " +
				"expected string value, got number from field `this.number`",
		},
		"mutation": {object{"mutation": "root.card = this.card.number()"}, "(line 1): field `this.card`"},
		"throw":    {object{"bloblang": "root = throw(this.card)"}, "processor bloblang at pipeline.processors.0"},
		"jq":       {object{"jq": object{"query": "error(.card)"}}, "processor at pipeline.processors.0"},
		"interpolation": {
			object{"cache": object{"resource": "state", "operator": "get", "key": "${! this.card.number() }"}},
			"processor cache at pipeline.processors.0: field `this.card`",
		},
		"branch": {
			object{"branch": object{"request_map": typeError, "processors": []object{{"noop": object{}}}}}, "line 2",
		},
		"resource": {object{"resource": "shared"}, `processor mapping "shared" at processor_resources`},
	} {
		t.Run(name, func(t *testing.T) {
			env := newCardNumberEnvironment(t)
			env.Processors = []any{testCase.processor}
			env.Overrides["processor_resources"] = []object{{"label": "shared", "mapping": typeError}}
			output := env.StartPipeline().RequireFailure("message_errored", `with key "customer"`, testCase.expected)
			requireNoCardNumber(env, output)
			assert.Contains(t, env.ReadStatus()["last_error"], testCase.expected)
		})
	}
}

func TestLoggedErrorRedactsDocumentValues(t *testing.T) {
	env := newCardNumberEnvironment(t)
	env.Processors = []any{
		object{"log": object{"message": "${! this.card.number() }"}},
		object{"log": object{"level": "DEBUG", "message": "configured line for ${! @kyma_pk }"}},
		object{"while": object{"check": "this.card.number() > 0", "processors": []object{{"noop": object{}}}}},
	}
	env.Overrides["output"] = object{"switch": object{"cases": []object{
		{"check": "this.card.number() > 0", "output": object{"drop": object{}}},
		{"output": object{"fallback": []object{
			{"file": object{"path": `${! if @kyma_op == "insert" { this.card.number() } else { "truncates" } }`}},
			{"drop": object{}},
		}}},
	}}}
	pipeline := env.StartPipelineUntil("caught_up")
	pipeline.RequireSuccess()
	requireNoCardNumber(env, pipeline.Output())
	for _, expected := range []string{
		"Message interpolation error: field `this.card`", "Query failed for loop", "Failed to test case 0",
		"Failed to send message to file", "path=root.pipeline.processors.2", "configured line for customer",
	} {
		assert.Contains(t, pipeline.Output(), expected)
	}
}

func TestOutputErrorRedactsDocumentValues(t *testing.T) {
	t.Parallel()
	t.Run("table", func(t *testing.T) {
		env := newCardNumberEnvironment(t)
		// The value is a constant, because a table name that depends on a field is rejected at startup.
		env.Processors = []any{object{"mutation": `meta card = "` + cardNumber + `x"`}}
		env.Extent["table"] = `shop.${! if @kyma_op == "insert" { @card.number() } else { "c" } }`
		requireNoCardNumber(env, env.StartPipeline().RequireFailure("message_errored", "kyma_extent.table: "))
	})
	t.Run("reject_errored", func(t *testing.T) {
		env := newCardNumberEnvironment(t)
		env.Processors = []any{object{"mutation": `root.card = if @kyma_op == "insert" { this.card.number() }`}}
		env.Overrides["output"] = object{"reject_errored": object{"drop": object{}}}
		output := env.StartPipeline().RequireFailure("message_errored", "processor mutation at pipeline.processors.0")
		requireNoCardNumber(env, output)
	})
}

func TestServerErrorRedactsDocumentValues(t *testing.T) {
	env := newCardNumberEnvironment(t)
	env.CreateView("v", "c", `{"$set": {"card": {"$toInt": "$card"}}}`)
	_, err := env.Collection("v").Find(t.Context(), object{})
	require.ErrorContains(t, err, cardNumber, "the server quotes the value")

	env.Input["snapshot"] = "only"
	output := env.StartPipeline().RequireFailure("source_failed: mongo_cdc, database "+env.DatabaseName,
		"(ConversionFailure) code 241")
	output += env.StartLiveQuery("FROM "+env.FormatLiveCall("v")).RequireFailure("source_failed", "ConversionFailure")
	requireNoCardNumber(env, output)
}

func TestFailureRecordIsRoutedToFallbackAndCounted(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.InsertMany("c", `{"_id": 1, "card": "1"}`, `{"_id": 2, "card": `+cardNumber+`}`, `{"_id": 3, "card": "3"}`)
		env.AddMapping("c", "root = this\nroot.card = this.card.re_replace_all(\".\", \"*\")")
		env.Overrides["output"] = object{
			"fallback": []object{{"kyma_extent": env.Extent}, {"file": object{"path": "failed"}}},
		}
		requireNoCardNumber(env, env.RunUntilCaughtUp())
		assert.Subset(t, env.ReadCollectionStatus(), object{"rows_synced": 2.0, "rows_failed": 1.0})

		env.InsertMany("c", `{"_id": 4, "card": "4"}`, `{"_id": 5, "card": [`+cardNumber+`]}`)
		requireNoCardNumber(env, env.RunUntilCaughtUp())
		assert.Subset(t, env.ReadCollectionStatus(), object{"rows_synced": 3.0, "rows_failed": 2.0})
		assert.Contains(t, env.StartCommand("status", "-c", "pipeline.yaml").RequireSuccess(), "2 rows failed")
		assert.Equal(t, "1\n3\n4", env.QueryValues("SELECT _kyma_pk FROM "+env.ViewName("c")+" ORDER BY ALL"))

		lines := env.ReadLines("failed")
		require.Len(t, lines, 2)
		for i, key := range []string{"2", "5"} {
			var record object
			require.NoError(t, json.Unmarshal([]byte(lines[i]), &record))
			assert.Subset(t, record, object{"namespace": env.Namespace("c"), "key": key, "op": "insert"})
			assert.Contains(t, record["error"], "line 2, on this.card: expected string value")
			assert.NotContains(t, lines[i], cardNumber)
		}
	})
}

func TestStatusCountsBuiltInProcessorFailures(t *testing.T) {
	env := newCardNumberEnvironment(t)
	env.InsertMany("c", `{"_id": "valid", "card": "1"}`)
	env.Processors = []any{object{"mutation": `root.card = if @kyma_op == "insert" { this.card.number() }`}}
	env.Overrides["output"] = object{"switch": object{"cases": []object{
		{"check": "errored()", "output": object{"drop": object{}}}, {"output": object{"kyma_extent": env.Extent}},
	}}}
	requireNoCardNumber(env, env.RunUntilCaughtUp())
	assert.Subset(t, env.ReadCollectionStatus(), object{"rows_synced": 1.0, "rows_failed": 1.0})
}

func TestFailureRecordIsNotStoredAsDocument(t *testing.T) {
	env := newCardNumberEnvironment(t)
	env.AddMapping("c", "root.number = this.number.uppercase()")
	env.Processors = append(env.Processors, object{"catch": []object{}})
	requireNoCardNumber(env, env.StartPipeline().RequireFailure("message_errored", "catch cleared the error"))
}
