package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// Each sh block runs, and must print exactly the text block that directly follows it.
func TestTheREADMERunsOnRealOVN(t *testing.T) {
	t.Parallel()
	lab.Tool(t, "curl")
	ovn, dir := lab.Start(t, lab.Options{}), t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, filepath.Join(dir, "sqlhost")))
	page, err := os.ReadFile("README.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)

	script := "set -eu\ntrap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\ngo() { [[ $* == build ]]; }\n"
	for i, block := range blocks {
		script += fmt.Sprintf("{\n%s} > %d.out\n", block[1], i)
	}
	script = strings.ReplaceAll(script, "127.0.0.1:9696", lab.FreePort(t, netip.MustParseAddr("127.0.0.1")).String())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, lab.Tool(t, "bash"), "-c", script)
	shell.Cancel = func() error { return shell.Process.Signal(syscall.SIGTERM) } // so that its trap ends the server
	shell.Dir, shell.WaitDelay = dir, time.Minute
	shell.Env = append(os.Environ(), "OVN_NB_DB="+ovn.NB, "OVN_SB_DB="+ovn.SB, "OVN_RUNDIR="+ovn.Dir, "no_proxy=127.0.0.1",
		"PATH="+filepath.Dir(lab.Tool(t, "ovn-nbctl"))+":"+os.Getenv("PATH"))
	stderr, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", stderr)

	for i, block := range blocks {
		printed, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(i, ".out")))
		require.NoError(t, err)
		if block[2] != "" {
			assert.Equal(t, block[2], string(printed), "%s", stderr)
		}
	}
}

func TestAnUnsafeOrIncompleteConfigurationIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*config){
		"$SQLHOST_TOKEN": func(c *config) { c.token = "" },
		"$OVN_NB_DB":     func(c *config) { c.northbound = "" },
		"-address":       func(c *config) { c.base.Addresses = nil },
		"-listen":        func(c *config) { c.listen = netip.MustParseAddrPort("0.0.0.0:9696") },
		"-sync":          func(c *config) { c.interval = 0 },
	} {
		cfg := testConfig()
		cfg.northbound, cfg.listen, cfg.interval = "unix:nb.sock", netip.MustParseAddrPort("[::1]:9696"), time.Minute
		require.NoError(t, cfg.validate())
		spoil(&cfg)
		assert.ErrorContains(t, cfg.validate(), want)
	}
}
