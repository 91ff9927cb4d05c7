package packetlab_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/leak"
)

const checkout = "../.."

// cloud is the lab with three chassis, and an operator who has the command.
type cloud struct {
	*packetlab.Neutron
	binary string
}

func startCloud(t testing.TB) cloud {
	t.Helper()
	path := packetlab.Command(t)
	return cloud{packetlab.StartNeutron(t), path}
}

// try runs the command, and returns what it printed and its exit code.
func (c cloud) try(t testing.TB, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), c.binary, args...)
	cmd.Env = []string{"OVN_NB_DB=" + c.OVN.NB, "OVN_SB_DB=" + c.OVN.SB}
	cmd.Stdout, cmd.Stderr = &out, &errs
	var exit *exec.ExitError
	if err := cmd.Run(); !errors.As(err, &exit) {
		require.NoError(t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// ovnleak runs the command, which must succeed, and returns its output.
func (c cloud) ovnleak(t testing.TB, args ...string) string {
	t.Helper()
	stdout, stderr, code := c.try(t, args...)
	require.Zero(t, code, "ovnleak %q: %s%s", args, stdout, stderr)
	return stdout
}

// leak starts serve, and leaks both of the tenant's subnets. settings are more
// flags for `settings set`.
func (c cloud) leak(t testing.TB, mode leak.Advertise, settings ...string) {
	t.Helper()
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte(strings.Repeat("secret", 8)), 0o600))
	c.OVN.Daemon(t, "serve", c.binary, "serve", "--nb", c.OVN.NB, "--listen", "127.0.0.1:0", "--token-file", token)

	// Neutron gives the provider port no IPv6 address.
	provider := packetlab.ProviderPort + "=" + packetlab.Provider.OnLink()[1]
	c.ovnleak(t, append([]string{"settings", "set", "--advertise", mode.String(), "--provider", provider}, settings...)...)
	for _, cidr := range packetlab.Interface.Networks() {
		c.ovnleak(t, "subnet", "set", "--leak-routes", cidr.String())
	}
	c.Sync(t)
}

// followTheManual does on every node what the manual says to do to Neutron's FRR.
func (c cloud) followTheManual(t testing.TB) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(checkout, "docs", "operating.md"))
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n### With Neutron's BGP plugin\n")
	_, block, found := strings.Cut(section, "\n```frr\n")
	require.True(t, found, "the manual has no FRR steps for Neutron's plugin")
	steps, _, _ := strings.Cut(block, "```")

	lists := c.ovnleak(t, "frr", "--provider-ranges")
	for _, node := range c.Nodes {
		node.FRR.Configure(t, lists)
		node.FRR.Configure(t, steps)
	}
}

// finding is a line of doctor's output.
type finding struct{ Severity, Code, Message string }

// doctor returns the findings that have this code, or with "" all.
func (c cloud) doctor(t testing.TB, code string) (findings []finding) {
	t.Helper()
	stdout, stderr, _ := c.try(t, "doctor", "-f", "json") // it exits with 1 if something is broken
	require.NoError(t, json.Unmarshal([]byte(stdout), &findings), stderr)
	return slices.DeleteFunc(findings, func(f finding) bool { return code != "" && f.Code != code })
}
