package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

// toolsDirectory is the output directory of buildTools.
const toolsDirectory = "bin/bench/"

func (b *bench) buildTools() error {
	_, err := runForOutput(b.newCommand("go", "build", "-o", toolsDirectory, "./tests/bench/cursor",
		"./tests/bench/stopwatch"))
	return err
}

func (b *bench) newCommand(executable string, args ...string) *exec.Cmd {
	return newChildCommand(b.ctx, executable, args...)
}

func newChildCommand(ctx context.Context, executable string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, executable, args...)
	cmd.WaitDelay = 5 * time.Second // A grandchild process can keep the output pipes open after cmd exits.
	mongod.SetParentDeathSignal(cmd)
	return cmd
}

// appendEnv adds env to the environment of cmd.
func appendEnv(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

// runForOutput runs cmd and returns its standard output. An error includes its standard error.
func runForOutput(cmd *exec.Cmd) (string, error) {
	var log strings.Builder
	cmd.Stderr = &log
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s%s", err, stdout, &log)
	}
	return string(stdout), nil
}

// measurement is the resource usage and the output of one run of a program.
type measurement struct {
	wallTime, clientCPU, serverCPU time.Duration
	peakBytes                      int64
	stdout                         string
}

// measureCommand runs cmd, and kills it after timeout, unless timeout is 0.
func (b *bench) measureCommand(cmd *exec.Cmd, timeout time.Duration) (usage measurement, err error) {
	if cmd.Err != nil {
		return usage, cmd.Err
	}
	ctx, cancel := context.WithTimeoutCause(b.ctx, cmp.Or(timeout, math.MaxInt64),
		fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	reportPath := b.getTempPath("stopwatch")
	timedCmd := newChildCommand(ctx, toolsDirectory+"stopwatch", append([]string{reportPath}, cmd.Args...)...)
	timedCmd.Env = cmd.Env
	timedCmd.Stdin = cmd.Stdin
	syscall.Sync() // This excludes the writeback of the previous program's files from the measurement.
	initialServerCPU := readCPUTime(b.server.PID())
	if usage.stdout, err = runForOutput(timedCmd); err != nil {
		return usage, errors.Join(err, context.Cause(ctx))
	}
	usage.serverCPU = readCPUTime(b.server.PID()) - initialServerCPU
	report, err := os.ReadFile(reportPath)
	if err == nil {
		_, err = fmt.Sscan(string(report), &usage.wallTime, &usage.clientCPU, &usage.peakBytes)
	}
	return usage, err
}

// readCPUTime returns the CPU time that a running process has used, or 0 if there is no /proc.
func readCPUTime(pid int) (cpuTime time.Duration) {
	const userTimeIndex = 13
	const clockTick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat)); len(fields) > userTimeIndex+1 {
		for _, field := range fields[userTimeIndex : userTimeIndex+2] {
			ticks, _ := strconv.Atoi(field)
			cpuTime += time.Duration(ticks) * clockTick
		}
	}
	return cpuTime
}
