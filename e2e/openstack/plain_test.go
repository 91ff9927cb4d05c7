package openstack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// sdkScript needs the manual's variables, and a subnet's ID. It leaks the subnet, and prints the
// IDs of the leaked ones, which it reads one to a page.
const sdkScript = `
import sys, openstack
id = sys.argv[1]
network = openstack.connect().network
network.update_subnet(id, leak_routes=True)
assert network.get_subnet(id)["leak_routes"] is True
print(*(s.id for s in network.subnets(limit=1) if s["leak_routes"]))
`

// testWithoutTheProxy points the client and the SDK at a serve that has a token of its own.
func (c *cloud) testWithoutTheProxy(t *testing.T) {
	const token = "0123456789abcdef0123456789abcdef"
	url, file := freeURL(t), filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte(token), 0o600))
	c.serve(t, "plain", url, "--nb", c.ovn.NB, "--token-file", file)
	s := c.addSubnet(t, "plain", "10.7.0.0/24", c.router)
	operator := c.client.as("--os-auth-type", "admin_token", "--os-endpoint", url, "--os-token", token)

	require.Contains(t, operator.run(t, "subnet list -f value -c ID -c Subnet"), s.id+" 10.7.0.0/24")
	operator.run(t, "subnet set "+leakRoutes+" "+s.id)
	require.Equal(t, "True", operator.leaked(t, s.id))
	c.requireAdvertised(t, s)
	operator.run(t, "subnet set "+noLeakRoutes+" "+s.id)
	require.Equal(t, "False", operator.leaked(t, s.id))
	require.Empty(t, c.advertised(t, s))

	sdk := c.stack.Command(t, "OS_AUTH_TYPE=admin_token", "OS_ENDPOINT="+url, "OS_TOKEN="+token, "python3", "-P", "-c", sdkScript, s.id)
	sdk.Stderr = os.Stderr
	out, err := sdk.Output()
	require.NoError(t, err)
	c.requireAdvertised(t, s)
	require.ElementsMatch(t, strings.Fields(c.ovnleak(t, "subnet list --leak-routes -f value -c id")), strings.Fields(string(out)))
}
