package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Shell runs scripts as an operator would on the machine of an FRR. It has the real
// vtysh, which reaches only that FRR, and works in that FRR's folder.
type Shell struct {
	box *sandbox
	env []string
}

// Shell returns a shell beside f, with more variables such as "N=1". programs are
// more for its PATH, by absolute path. f must be in a namespace.
func (f *FRR) Shell(t testing.TB, programs []string, env ...string) Shell {
	t.Helper()
	bin := t.TempDir()
	wrap := func(name, command string) {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\nexec "+command+` "$@"`+"\n"), 0o700); err != nil { //nolint:gosec // it must run
			t.Fatal(err)
		}
	}
	f.write(t, "vtysh.conf", "")
	wrap("vtysh", fmt.Sprintf("%q --vty_socket %q --config_dir %[2]q", Tool(t, "vtysh"), f.box.dir))
	for _, program := range append([]string{Tool(t, "ip"), Tool(t, "ovs-vsctl")}, programs...) {
		wrap(filepath.Base(program), fmt.Sprintf("%q", program))
	}
	return Shell{f.box, append([]string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + f.box.dir}, env...)}
}

// With returns s with more variables.
func (s Shell) With(env ...string) Shell {
	return Shell{s.box, append(s.env[:len(s.env):len(s.env)], env...)}
}

func (s Shell) args(t testing.TB, script string) []string {
	t.Helper()
	return append(s.With().env, Tool(t, "bash"), "-euo", "pipefail", "-c", script)
}

// Run runs a script, whose every command must succeed, and returns its output.
func (s Shell) Run(t testing.TB, script string) string {
	t.Helper()
	return s.box.run(t, Tool(t, "env"), s.args(t, script)...)
}

// Start starts one command, which must run until the test ends or calls kill.
func (s Shell) Start(t testing.TB, name, command string) (kill func()) {
	t.Helper()
	return s.box.daemon(t, name, Tool(t, "env"), s.args(t, "exec "+command)...)
}

// Env returns the variable by which ovs-vsctl finds the chassis's Open vSwitch.
func (c *Chassis) Env() string { return "OVS_RUNDIR=" + c.box.dir }
