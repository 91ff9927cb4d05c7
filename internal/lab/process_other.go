//go:build !linux

package lab

import (
	"os"
	"os/exec"
)

// dieWithParent does nothing: here only a test's cleanups end its processes.
func dieWithParent(*exec.Cmd) {}

// Only a chassis is frozen, and only Linux can run one.
var stopSignal, continueSignal os.Signal
