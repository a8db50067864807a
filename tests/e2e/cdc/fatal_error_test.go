package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func setDifferentDeployment(checkpoint object) { checkpoint["deployment"] = "replica set other" }

// setFutureToken sets the most significant hex digit of the token's cluster time to F.
func setFutureToken(checkpoint object) {
	checkpoint["token"] = "82F" + fmt.Sprint(checkpoint["token"])[3:]
}

func setMalformedToken(checkpoint object) { checkpoint["token"] = "malformed" }

func TestInvalidCheckpointStopsPipeline(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		name     string
		edit     func(object)
		expected string
	}{
		{
			"different deployment", setDifferentDeployment,
			"source_changed: the saved position is from replica set other",
		},
		{"future token", setFutureToken, "source_changed: the saved position is later"},
		{"malformed token", setMalformedToken, "checkpoint_corrupt"},
		{"newer format", func(checkpoint object) { checkpoint["version"] = 2 }, "the checkpoint has format 2"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := fixture.New(t)
			env.InsertSequence("c", 0, 3)
			env.RunUntilCaughtUp()
			env.EditCheckpoint(testCase.edit)
			env.StartPipeline().RequireFailure(testCase.expected, "kyma-connect resync")
		})
	}
}

func TestConcurrentProcessIsFenced(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	fencedProcess := env.StartPipeline()
	fencedProcess.WaitForLog(fixture.SnapshotCompletedLog)
	activeProcess := env.StartPipeline()
	fixture.WaitUntil(t, "one process to be fenced", func() (bool, any) {
		env.InsertMany("c", fixture.NewSingleFieldDocument("n", 1))
		// If both processes save a checkpoint concurrently, the second can be the one that is fenced.
		if strings.Contains(activeProcess.Output(), "fenced") {
			fencedProcess, activeProcess = activeProcess, fencedProcess
		}
		return strings.Contains(fencedProcess.Output(), "fenced"), fencedProcess.Output()
	})
	fencedProcess.RequireFailure("checkpoint_key")
	env.WaitForTableMatch(activeProcess, "c")
}

func TestDisabledPostImagesStopPipeline(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1}`)
	env.Input["full_document"] = "post_image"
	env.StartPipeline().RequireFailure("post_image_missing", `"collMod": "c"`)

	env.Input["full_document"] = "lookup"
	env.RunUntilCaughtUp()
	env.UpdateMany("c", `{}`, `{"$set": {"n": 1}}`)
	env.Input["full_document"] = "post_image"
	env.StartPipeline().RequireFailure("post_image_missing", `"collMod": "c"`)
	assert.Zero(t, env.ReadTable("c").CountRows("update"))
}
