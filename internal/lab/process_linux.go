package lab

import (
	"os/exec"
	"syscall"
)

// dieWithParent ends cmd when the test binary dies without running its cleanups.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

const stopSignal, continueSignal = syscall.SIGSTOP, syscall.SIGCONT
