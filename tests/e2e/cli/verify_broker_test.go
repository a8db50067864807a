package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestVerifyComparesEveryTableOfACollection(t *testing.T) {
	env := fixture.New(t)
	namespace, copyTable := env.Namespace("c"), env.Namespace("copy")
	defaultOutput := fixture.Object{"kyma_extent": env.Extent}
	copyOutput := fixture.Object{"kyma_extent": fixture.Object{"warehouse": env.Warehouse, "table": copyTable}}
	brokerOutput := fixture.NewFanOutOutput(defaultOutput, copyOutput, copyOutput)
	env.InsertSequence("c", 0, 2)
	env.Overrides["output"] = brokerOutput
	env.RunUntilCaughtUp()
	output := env.StartVerify().RequireSuccess()
	assert.Contains(t, output, namespace+" in "+namespace+": ok (2 documents)\n")
	assert.Contains(t, output, namespace+" in "+copyTable+": ok (2 documents)\n")

	env.InsertSequence("c", 2, 1)
	env.Overrides["output"] = defaultOutput
	env.RunUntilCaughtUp()
	env.Overrides["output"] = brokerOutput
	env.WriteConfig("caught_up")
	env.StartVerify().RequireFailure(
		namespace+" in "+namespace+": ok (3 documents)",
		namespace+" in "+copyTable+": DIFFERS: 1 missing (3 documents)",
		"1 of 1 collections differ")
}
