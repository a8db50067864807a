package cli

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// streamFramePattern matches the stack frames of a running stream's goroutines.
var streamFramePattern = regexp.MustCompile(
	`kyma-connect/(processor|input|internal/mongodb)|mongo-driver|benthos/v4/internal/(pipeline|component)`)

// startStreamsMode starts the streams command with the state cache in resources.yaml, and waits for its HTTP API.
func startStreamsMode(env *fixture.Environment, args ...string) (*fixture.Process, fixture.HTTPAddress) {
	env.T.Helper()
	address := fixture.FindFreeAddress(env.T)
	resourcesPath := env.WriteYAML("resources.yaml", object{"cache_resources": fixture.NewStateCache(env.Warehouse)})
	args = append([]string{"streams", "--set", "http.address=" + string(address), "-r", resourcesPath}, args...)
	process := env.StartCommand(args...)
	// Benthos listens before it has registered its routes, and an earlier request is a data race on its router.
	process.WaitForLog("in streams mode")
	process.WaitForResponse(address, "/streams", "{}")
	return process, address
}

func TestFailedStreamLeaksNoGoroutines(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 3)
	pipeline, address := startStreamsMode(env, "--set", "http.debug_endpoints=true")
	sendRequest := func(method, body string) {
		t.Helper()
		statusCode, responseBody := address.SendRequest(method, "/streams/s", body)
		require.Equal(t, http.StatusOK, statusCode, "%s /streams/s: %s", method, responseBody)
	}
	readStacks := func() string {
		t.Helper()
		_, stacks := address.SendRequest(http.MethodGet, "/debug/stack", "")
		require.Contains(t, stacks, "goroutine")
		return stacks
	}
	input := fmt.Sprintf("input: {mongo_cdc: {url: %q, checkpoint_cache: state}}\n", env.URL())
	const processors = `processors: [{mapping: 'root = if this.n == 1 { throw("no") }'}, {kyma_stop_on_error: {}}]`
	failingConfigs := []string{
		input + "pipeline: {threads: 1, " + processors + "}\noutput: {drop: {}}",
		input + "pipeline: {threads: 4, " + processors + "}\noutput: {drop: {}}",
		input + "output: {drop: {}, " + processors + "}",
		strings.Replace(input, "}}", "}, "+processors+"}", 1) + "output: {drop: {}}",
	}
	for _, config := range failingConfigs {
		// The stream must fail again after PUT, which proves that the errored message was not acknowledged.
		for _, method := range []string{http.MethodPost, http.MethodPut} {
			sendRequest(method, config)
			pipeline.WaitForResponse(address, "/v1/connectors/s/status", "message_errored")
			pipeline.WaitForResponse(address, "/streams/s", `"active":false`)
		}
		sendRequest(http.MethodDelete, "")
	}
	pipeline.WaitUntil("the goroutines of the deleted streams to exit", func() (bool, any) {
		frames := streamFramePattern.FindAllString(readStacks(), -1)
		return len(frames) == 0, frames
	})

	sendRequest(http.MethodPost, input+"output: {kyma_extent: {warehouse: "+env.Warehouse+"}}")
	env.WaitForTableMatch(pipeline, "c")
	assert.Contains(t, streamFramePattern.FindAllString(readStacks(), -1), "kyma-connect/internal/mongodb")
	pipeline.Terminate()
}

func TestStreamsMode(t *testing.T) {
	healthyEnv := fixture.New(t)
	failingEnv := fixture.NewOnServer(t, fixture.SharedServer)
	failingEnv.SetWarehouse(healthyEnv.Warehouse)
	pipeline, address := startStreamsMode(healthyEnv)
	newStreamConfig := func(env *fixture.Environment) object {
		return object{"input": object{"mongo_cdc": env.Input}, "output": object{"kyma_extent": env.Extent}}
	}
	submitStream := func(method, id string, env *fixture.Environment, overrides object) {
		t.Helper()
		env.Input["checkpoint_key"] = id
		config := newStreamConfig(env)
		maps.Copy(config, overrides)
		configYAML, err := yaml.Marshal(config)
		require.NoError(t, err)
		statusCode, responseBody := address.SendRequest(method, "/streams/"+id, string(configYAML))
		require.Equal(t, http.StatusOK, statusCode, responseBody)
	}
	waitForStreamError := func(expectedError string) {
		t.Helper()
		pipeline.WaitForResponse(address, "/v1/connectors/failing/status", expectedError)
		pipeline.WaitForResponse(address, "/streams/failing", `"active":false`)
	}
	healthyEnv.InsertSequence("c", 0, 3)
	failingEnv.InsertSequence("c", 0, 3)
	failingEnv.Input["format"] = "json"
	submitStream(http.MethodPost, "healthy", healthyEnv, nil)
	healthyEnv.WaitForTableMatch(pipeline, "c")

	failingPipeline := object{
		"processors": []object{{"mapping": `root = if this.n == 1 { throw("no") } else { this }`}},
	}
	submitStream(http.MethodPost, "failing", failingEnv, object{"pipeline": failingPipeline})
	waitForStreamError("message_errored")
	submitStream(http.MethodPut, "failing", failingEnv, object{"buffer": object{"memory": object{}}})
	waitForStreamError("the buffer acknowledges")
	stdoutOutput := object{"stdout": object{}}
	submitStream(http.MethodPut, "failing", failingEnv, object{"pipeline": failingPipeline, "output": stdoutOutput})
	waitForStreamError("kyma_stop_on_error")

	healthyEnv.InsertMany("c", `{"_id": "later"}`)
	healthyEnv.WaitForTableMatch(pipeline, "c")
	submitStream(http.MethodPut, "failing", failingEnv, nil)
	failingEnv.WaitForTableMatch(pipeline, "c")
	pipeline.WaitForResponse(address, "/v1/connectors/failing/status", `"phase":"streaming"`)

	statusCode, _ := address.SendRequest(http.MethodDelete, "/streams/failing", "")
	assert.Equal(t, http.StatusOK, statusCode)
	_, connectorIDs := address.SendRequest(http.MethodGet, "/v1/connectors", "")
	assert.JSONEq(t, `["healthy"]`, connectorIDs)
	healthyEnv.WriteYAML("healthy.yaml", newStreamConfig(healthyEnv))
	pipeline.WaitForResponse(address, "/v1/connectors/healthy/status", `"rows_synced":4`)
	resyncCommand := healthyEnv.StartCommand("resync", "-c", "healthy.yaml", "-r", "resources.yaml")
	assert.Contains(t, resyncCommand.RequireSuccess(), "Resync completed.")
	assert.Equal(t, 4+1+5, healthyEnv.CountRows("c"))
	pipeline.Terminate()
}
