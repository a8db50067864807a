package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// setFileSizeLimit sets the soft RLIMIT_FSIZE of process. At 0, every write to a file fails, as on a full disk.
func setFileSizeLimit(process *fixture.Process, maxBytes uint64) {
	process.T.Helper()
	var limit unix.Rlimit
	require.NoError(process.T, unix.Prlimit(process.Cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(maxBytes, limit.Max)
	require.NoError(process.T, unix.Prlimit(process.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
}

func TestStatusReportsStateWriteFailure(t *testing.T) {
	env := fixture.New(t)
	address := env.EnableMetrics()
	env.InsertMany("c", `{"_id": 1}`)
	pipeline := env.StartPipeline()
	env.WaitForPhase(pipeline, "streaming")

	setFileSizeLimit(pipeline, 0)
	env.InsertMany("c", `{"_id": 2}`)
	pipeline.WaitForResponse(address, "/v1/connectors/default/status", `"phase":"errored"`)
	pipeline.WaitForLog("cannot save the status to checkpoint_cache")
	env.WaitForPhase(pipeline, "errored")
	report := env.ReadStatus()
	assert.Equal(t, true, report["running"])
	assert.Contains(t, report["last_error"], "cannot write to checkpoint_cache")
	assert.Greater(t, env.FindCollectionStatus(report, "c")["lag_seconds"], 10.0)
	assert.NotContains(t, pipeline.Output(), fixture.SourceErrorLog)

	setFileSizeLimit(pipeline, unix.RLIM_INFINITY)
	env.WaitForTableMatch(pipeline, "c")
	waitForRecovery(env, pipeline)
}
