package status

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProcessInAnotherPIDNamespaceUsesHeartbeatAge(t *testing.T) {
	report := NewRunning()
	report.ProcessStart += "0"
	assert.False(t, report.isProcessRunning(0), "the pid was reused")
	report.PIDNamespace += "0"
	assert.True(t, report.isProcessRunning(0))
	assert.False(t, report.isProcessRunning(3*HeartbeatInterval))
}

func TestZombieProcessIsNotRunning(t *testing.T) {
	child := exec.Command("sleep", "600")
	require.NoError(t, child.Start())
	defer func() { _ = child.Wait() }()
	report := NewRunning()
	report.PID = child.Process.Pid
	report.ProcessStart = getProcessStartTime(report.PID)
	assert.True(t, report.isProcessRunning(0))
	require.NoError(t, child.Process.Kill())
	assert.Eventually(t, func() bool { return !report.isProcessRunning(0) }, time.Minute, time.Millisecond)
}
