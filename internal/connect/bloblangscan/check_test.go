package bloblangscan

import (
	"math/rand/v2"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckOutcomesDependOnTheMessageError(t *testing.T) {
	for source, expected := range map[string]struct{ withoutError, withError Outcomes }{
		``:                              {True, True},
		`errored()`:                     {False, True},
		`root = error() != null`:        {False, True},
		`!(errored())`:                  {True, False},
		`errored() != true`:             {True, False},
		`error().contains("a")`:         {Failed, anyOutcome},
		`errored() && a == 1`:           {False, anyOutcome},
		`errored() || a == 1`:           {anyOutcome, True},
		`errored() || a == 1 && b == 1`: {anyOutcome, anyOutcome},
		`!(a && !errored() && b)`:       {anyOutcome, True | Failed},
		`@collection == "users" && a`:   {False, False},
		`if a && errored() && b { false } else { true }`: {anyOutcome, anyOutcome},
	} {
		t.Run(source, func(t *testing.T) {
			check := ParseCheck(source)
			metadata := map[string]string{"collection": "orders"}
			assert.Equal(t, expected.withoutError, check.Evaluate(MessageProperties{Metadata: metadata}))
			assert.Equal(t, expected.withError, check.Evaluate(MessageProperties{Metadata: metadata, IsErrored: true}))
		})
	}
}

func TestCheckOutcomesIncludeTheActualResult(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	leaves := []string{
		`errored()`, `!errored()`, `error() == null`, `error().contains("a")`, `@collection == "orders"`, `a`, `b == 1`,
	}
	templates := []string{`% && %`, `% || %`, `(%)`, `!(%)`, `(%) == false`, `if % { % } else { % }`}
	for range 60 {
		source := generateExpression(random, 3, leaves, templates)
		executor, err := bloblang.Parse(source)
		require.NoError(t, err, source)
		check := ParseCheck(source)
		for _, errorMessage := range []string{"", "a", "z"} {
			properties := MessageProperties{Metadata: map[string]string{"collection": "orders"}}
			properties.IsErrored = errorMessage != ""
			possibleOutcomes := check.Evaluate(properties)
			for _, payload := range []string{`{"a": true, "b": 1}`, `{"a": false}`, `not JSON`} {
				result := runMapping(executor, payload, errorMessage)
				actual := map[string]Outcomes{"true": True, "false": False, "failed": Failed}[result]
				require.NotZero(t, possibleOutcomes&actual, "%s on %s with error %q", source, payload, errorMessage)
			}
		}
	}
}
