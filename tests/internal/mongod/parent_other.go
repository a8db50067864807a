//go:build !linux

package mongod

import "os/exec"

// SetParentDeathSignal does nothing on this platform, because the parent death signal is specific to Linux.
func SetParentDeathSignal(*exec.Cmd) {}
