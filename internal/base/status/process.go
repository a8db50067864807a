package status

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// zombieState is the state in /proc of a process that has exited, and that its parent has not waited for.
const zombieState = "Z"

// isProcessRunning reports whether the process that saved r is still running. If that cannot be checked, as from
// another host or container, it reports whether the report's age is below three heartbeat intervals.
func (r *Report) isProcessRunning(age time.Duration) bool {
	host, _ := os.Hostname()
	if host != r.Host || (r.PIDNamespace != "" && r.PIDNamespace != getPIDNamespace()) {
		return age < 3*HeartbeatInterval
	}
	if startTime := getProcessStartTime(r.PID); startTime != "" && r.ProcessStart != "" {
		return startTime == r.ProcessStart
	}
	process, err := os.FindProcess(r.PID)
	return err == nil && !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) && age < 3*HeartbeatInterval
}

// getPIDNamespace returns the identifier of this process's PID namespace, or "" if there is no /proc.
var getPIDNamespace = sync.OnceValue(func() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace
})

var getOwnStartTime = sync.OnceValue(func() string { return getProcessStartTime(os.Getpid()) })

// getProcessStartTime returns a process's start time, which distinguishes it from a later process with the same pid.
// It returns "" if there is no such process or no /proc, and zombieState if the process has exited.
func getProcessStartTime(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The start time is field 22. Field 2 is the command name, in parentheses, which may contain spaces.
	const startTimeIndex = 22 - 3
	_, afterName, _ := strings.CutLast(string(stat), ")")
	switch fields := strings.Fields(afterName); {
	case len(fields) <= startTimeIndex:
		return ""
	case fields[0] == zombieState:
		return zombieState
	default:
		return fields[startTimeIndex]
	}
}
