//go:build !linux

package lab

import "os/exec"

// dieWithParent does nothing: here only a test's cleanups end its processes.
func dieWithParent(*exec.Cmd) {}
