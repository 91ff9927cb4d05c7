package openstack

import (
	_ "embed"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

//go:embed testdata/client.py
var clientScript string

// These are what --leak-routes and --no-leak-routes send. Debian's client is older than those flags.
const (
	leakRoutes   = "--extra-property type=bool,name=leak_routes,value=true"
	noLeakRoutes = "--extra-property type=bool,name=leak_routes,value=false"
)

// client is the openstack command, with the options that say who uses it.
type client struct {
	commands *json.Encoder
	outcomes *json.Decoder
	options  []string
}

type outcome struct {
	Code           int
	Stdout, Stderr string
}

func startClient(t testing.TB, stack *lab.OpenStack) client {
	t.Helper()
	cmd := stack.Command(t, "python3", "-P", "-c", clientScript)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end has killed it
	return client{commands: json.NewEncoder(stdin), outcomes: json.NewDecoder(stdout)}
}

func (c client) as(options ...string) client { c.options = options; return c }

// try runs a command, which is split at spaces.
func (c client) try(t testing.TB, command string) (o outcome) {
	t.Helper()
	require.NoError(t, c.commands.Encode(slices.Concat(c.options, strings.Fields(command))))
	require.NoError(t, c.outcomes.Decode(&o))
	return o
}

// run runs a command that must succeed, and returns its output.
func (c client) run(t testing.TB, command string) string {
	t.Helper()
	o := c.try(t, command)
	require.Zero(t, o.Code, "openstack %s: %s", command, o.Stderr)
	return strings.TrimSpace(o.Stdout)
}

// refused runs a command that must fail, and say each of some things.
func (c client) refused(t testing.TB, command string, says ...string) {
	t.Helper()
	o := c.try(t, command)
	require.Equal(t, 1, o.Code, "openstack %s: %s", command, o.Stderr)
	for _, want := range says {
		require.Contains(t, o.Stderr, want)
	}
}

// leaked returns what the spec's third command prints: True or False.
func (c client) leaked(t testing.TB, name string) string {
	t.Helper()
	return c.run(t, "subnet show "+name+" -c leak_routes -f value")
}
