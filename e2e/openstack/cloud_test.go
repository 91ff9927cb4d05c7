package openstack

import (
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

const bgpRouter = "bgp-lr-main"

// cloud is an OpenStack with two chassis, an external network and a BGP router.
// Its catalog gives the proxy as the network service.
type cloud struct {
	ovn    *lab.OVN
	stack  *lab.OpenStack
	client client
	binary string

	proxy   string     // its URL
	proxyNB lab.Remote // its own way to the Northbound database

	admin, owner, stranger user
	direct                 api // Neutron itself, as the admin

	public string // the external network's ID
	router string // the ID of the owner's router, which has a gateway there
}

// user is someone with a project of their own, who reaches Neutron through the proxy.
type user struct {
	api
	client
}

func startCloud(t testing.TB) *cloud {
	t.Helper()
	c := &cloud{ovn: lab.Start(t, lab.Options{}), binary: filepath.Join(t.TempDir(), "ovnleak")}
	c.addChassis(t, 1)
	c.addChassis(t, 2)
	c.stack = c.ovn.StartOpenStack(t)
	c.client = startClient(t, c.stack)
	out, err := exec.Command("go", "build", "-C", "../..", "-o", c.binary, "./cmd/ovnleak").CombinedOutput()
	require.NoError(t, err, "%s", out)

	c.proxy, c.proxyNB = freeURL(t), c.ovn.NBRemote(t)
	c.fillKeystone(t)
	c.direct = c.admin.at(c.stack.Neutron + "/v2.0")
	c.awaitNeutron(t)

	c.public = c.direct.create(t, "network", `"name": "public", "router:external": true, "provider:network_type": "flat", "provider:physical_network": "physnet1"`)
	c.direct.create(t, "subnet", `"name": "public", "network_id": %q, "cidr": "203.0.113.0/24", "ip_version": 4, "enable_dhcp": false`, c.public)
	c.router = c.owner.at(c.direct.url).create(t, "router", `"external_gateway_info": {"network_id": %q}`, c.public)

	c.ovnleak(t, "init --physical-network physnet1 --address 203.0.113.1/24 --vrf 42")
	for n := 1; n <= 2; n++ {
		c.ovnleak(t, fmt.Sprintf("chassis join node%d --physical-network fabric --address 198.18.%[1]d.3/29 --peer 198.18.%[1]d.1", n))
	}
	if !c.ovn.AdvertisesHosts() {
		c.ovnleak(t, "settings set --advertise prefixes")
	}
	c.serve(t, "proxy", c.proxy, "--nb", c.proxyNB.Address, "--neutron-url", c.stack.Neutron, "--keystone-url", c.stack.Keystone+"/v3", "--timeout", "10")
	return c
}

func freeURL(t testing.TB) string {
	return "http://" + lab.FreePort(t, netip.MustParseAddr("127.0.0.1")).String()
}

// addChassis writes the rows by which an ovn-controller offers to hold gateways.
func (c *cloud) addChassis(t testing.TB, n int) {
	t.Helper()
	c.ovn.SBCtl(t, strings.Fields(fmt.Sprintf(`
		-- --id=@encap create Encap type=geneve ip=192.0.2.%d chassis_name=node%[1]d
		-- --id=@chassis create Chassis name=node%[1]d hostname=node%[1]d encaps=@encap
			other_config:ovn-bridge-mappings="physnet1:br-ex,fabric:br-fabric" other_config:ovn-cms-options=enable-chassis-as-gw
		-- create Chassis_Private name=node%[1]d chassis=@chassis`, n))...)
}

// fillKeystone makes the catalog and the users.
func (c *cloud) fillKeystone(t testing.TB) {
	t.Helper()
	keystone := api{url: c.stack.Keystone + "/v3"}
	eventually(t, func(t *assert.CollectT) { keystone.get(t, "") })
	keystone.token = c.login(t, "admin").token
	for kind, url := range map[string]string{"identity": keystone.url, "network": c.proxy} {
		service := keystone.create(t, "service", `"type": %q`, kind)
		keystone.create(t, "endpoint", `"service_id": %q, "interface": "public", "url": %q`, service, url)
	}
	role := member[[]struct{ ID string }](t, keystone.get(t, "/roles?name=member"), "roles")[0].ID
	for _, name := range []string{"owner", "stranger"} {
		project := keystone.create(t, "project", `"name": %q, "domain_id": "default"`, name)
		id := keystone.create(t, "user", `"name": %q, "domain_id": "default", "password": "secret"`, name)
		keystone.must(t, http.MethodPut, "/projects/"+project+"/users/"+id+"/roles/"+role, "")
	}
	c.admin, c.owner, c.stranger = c.login(t, "admin"), c.login(t, "owner"), c.login(t, "stranger")
}

func (c *cloud) login(t testing.TB, name string) user {
	t.Helper()
	r := api{url: c.stack.Keystone}.must(t, http.MethodPost, "/v3/auth/tokens", `{"auth": {
		"identity": {"methods": ["password"], "password": {"user": {"name": %q, "domain": {"id": "default"}, "password": "secret"}}},
		"scope": {"project": {"name": %[1]q, "domain": {"id": "default"}}}}}`, name)
	return user{
		api: api{url: c.proxy + "/v2.0", token: r.header.Get("X-Subject-Token")},
		client: c.client.as("--os-auth-url", c.stack.Keystone+"/v3", "--os-username", name, "--os-password", "secret",
			"--os-project-name", name, "--os-user-domain-id", "default", "--os-project-domain-id", "default"),
	}
}

func (c *cloud) awaitNeutron(t testing.TB) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { c.direct.get(t, "/networks") })
}

// ovnleak runs the command, which is split at spaces and must succeed, and returns its output.
func (c *cloud) ovnleak(t testing.TB, command string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), c.binary, strings.Fields(command)...)
	cmd.Env, cmd.Stderr = []string{"OVN_NB_DB=" + c.ovn.NB, "OVN_SB_DB=" + c.ovn.SB}, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "ovnleak %s: %s%s", command, out, &stderr)
	return strings.TrimSpace(string(out))
}

// serve runs "ovnleak serve" at a URL until t ends, and returns once it is ready.
func (c *cloud) serve(t testing.TB, name, url string, flags ...string) {
	t.Helper()
	c.ovn.Daemon(t, name, c.binary, append([]string{"serve", "--listen", strings.TrimPrefix(url, "http://")}, flags...)...)
	eventually(t, func(t *assert.CollectT) { api{url: url}.get(t, "/readyz") })
}

// tenantSubnet is a subnet of the owner's, alone on its network.
type tenantSubnet struct {
	id, network string
	cidr        netip.Prefix
}

// addSubnet makes a subnet through the proxy. It attaches it to a router, unless that is "".
func (c *cloud) addSubnet(t testing.TB, name, cidr, router string) tenantSubnet {
	t.Helper()
	s := tenantSubnet{network: c.owner.create(t, "network", `"name": %q`, name), cidr: netip.MustParsePrefix(cidr)}
	s.id = c.owner.create(t, "subnet", `"name": %q, "network_id": %q, "cidr": %q, "ip_version": 4`, name, s.network, cidr)
	if router != "" {
		c.owner.must(t, http.MethodPut, "/routers/"+router+"/add_router_interface", `{"subnet_id": %q}`, s.id)
	}
	return s
}

func (c *cloud) addPort(t testing.TB, s tenantSubnet, address string) (id string) {
	t.Helper()
	return c.owner.create(t, "port", `"network_id": %q, "fixed_ips": [{"ip_address": %q}]`, s.network, address)
}

// advertised returns the Southbound database's routes that lie in a subnet.
func (c *cloud) advertised(t testing.TB, s tenantSubnet) (routes []string) {
	t.Helper()
	for _, p := range c.ovn.Advertised(t, bgpRouter) {
		if p.Bits() >= s.cidr.Bits() && s.cidr.Contains(p.Addr()) {
			routes = append(routes, p.String())
		}
	}
	return routes
}

// requireAdvertised checks the routes of a leaked subnet whose workloads have these addresses.
// In hosts mode the subnet's first address, which is its router's, has a route too.
func (c *cloud) requireAdvertised(t testing.TB, s tenantSubnet, addresses ...string) {
	t.Helper()
	want := []string{s.cidr.String()}
	if c.ovn.AdvertisesHosts() {
		want = []string{s.cidr.Addr().Next().String() + "/32"}
		for _, address := range addresses {
			want = append(want, address+"/32")
		}
	}
	require.ElementsMatch(t, want, c.advertised(t, s))
}
