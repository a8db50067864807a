// Command stopwatch runs a program, and writes to a file its wall time and CPU time, in nanoseconds, and its peak
// memory, in bytes. Linux includes the parent's memory at fork time in that peak, so the parent has to be small.
//
//	stopwatch FILE PROGRAM [ARGUMENT...]
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

func main() {
	log.SetFlags(0)
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	mongod.SetParentDeathSignal(cmd)
	start := time.Now()
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	wallTime := time.Since(start)
	state := cmd.ProcessState
	peakBytes := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peakBytes *= 1024
	}
	report := fmt.Appendf(nil, "%d %d %d", wallTime, state.UserTime()+state.SystemTime(), peakBytes)
	if err := os.WriteFile(os.Args[1], report, 0o600); err != nil {
		log.Fatal(err)
	}
}
