package mongod

import (
	"os/exec"
	"syscall"
)

// SetParentDeathSignal makes the kernel kill cmd when this process exits. Call it before cmd.Start.
func SetParentDeathSignal(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
