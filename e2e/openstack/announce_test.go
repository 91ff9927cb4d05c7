package openstack

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/neutron"
)

// forward gives the owner a floating IP that only forwards ports, and returns its path.
func (c *cloud) forward(t *testing.T, address, port, fixed string) string {
	t.Helper()
	project := member[struct {
		ID string `json:"project_id"`
	}](t, c.direct.get(t, "/ports/"+port), "port").ID
	path := "/floatingips/" + c.direct.create(t, "floatingip", `"floating_network_id": %q, "floating_ip_address": %q, "project_id": %q`, c.public, address, project)
	for _, protocol := range []string{"tcp", "udp"} {
		c.direct.must(t, http.MethodPost, path+"/port_forwardings", `{"port_forwarding": {"protocol": %q,
			"external_port": 80, "internal_port": 8080, "internal_port_id": %q, "internal_ip_address": %q}}`, protocol, port, fixed)
	}
	return path
}

// testAnnouncing has what the speaker and the EVPN agent rely on Neutron for.
func (c *cloud) testAnnouncing(t *testing.T) {
	const forwarding = "203.0.113.240"
	s := c.addSubnet(t, "forwarded", "10.9.0.0/24", c.router)
	floatingIP := c.forward(t, forwarding, c.addPort(t, s, "10.9.0.5"), "10.9.0.5")
	router := "neutron-" + c.router
	gateway := member[[]struct {
		ID       string
		FixedIPs []struct {
			Address string `json:"ip_address"`
		} `json:"fixed_ips"`
	}](t, c.direct.get(t, "/ports?device_owner=network:router_gateway&device_id="+c.router), "ports")[0]

	t.Run("the speaker announces a floating IP that only forwards ports", func(t *testing.T) {
		require.Contains(t, c.ovnleak(t, "speaker routes --gateway-network public -f value"), forwarding+"/32 "+gateway.FixedIPs[0].Address)
	})

	t.Run("the router's options outlast updates, and the gateway port's do not", func(t *testing.T) {
		const redistribute = "dynamic-routing-redistribute"
		port := "lrp-" + gateway.ID
		c.setUpEVPN(t)
		for _, update := range []func(){
			func() { // as the admin, since Neutron does not find the gateway port for the owner
				c.direct.must(t, http.MethodPut, "/routers/"+c.router+"/add_router_interface", `{"subnet_id": %q}`, c.addSubnet(t, "another", "10.9.1.0/24", "").id)
			},
			func() { c.direct.must(t, http.MethodPut, "/networks/"+c.public, `{"network": {"mtu": 1400}}`) },
		} {
			c.ovn.NBCtl(t, "set", "Logical_Router_Port", port, "options:"+redistribute+"=nat")
			update()
			require.NotContains(t, c.ovn.NBCtl(t, "get", "Logical_Router_Port", port, "options"), redistribute)
		}
		c.direct.must(t, http.MethodPut, "/routers/"+c.router, `{"router": {"name": "renamed"}}`)
		c.requireEVPNSetUp(t)
		require.Contains(t, c.ovn.Advertised(t, router), netip.MustParsePrefix(forwarding+"/32"))
	})

	t.Run("a floating IP that forwards nothing any more is withdrawn", func(t *testing.T) {
		rules := floatingIP + "/port_forwardings"
		for _, rule := range member[[]struct{ ID string }](t, c.direct.get(t, rules), "port_forwardings") {
			require.Contains(t, c.ovnleak(t, "speaker routes --gateway-network public -f value"), forwarding)
			c.direct.must(t, http.MethodDelete, rules+"/"+rule.ID, "")
		}
		require.NotContains(t, c.ovnleak(t, "speaker routes --gateway-network public -f value"), forwarding)
	})

	t.Run("a subnet keeps its old address scope until its router's port is updated", func(t *testing.T) {
		scope := func(name string) string {
			r := c.direct.must(t, http.MethodPost, "/address-scopes", `{"address_scope": {"name": %q, "ip_version": 4}}`, name)
			return member[struct{ ID string }](t, r, "address_scope").ID
		}
		before, after := scope("before"), scope("after")
		pool := c.direct.create(t, "subnetpool", `"name": "pool", "prefixes": ["10.10.0.0/16"], "address_scope_id": %q`, before)
		network := c.direct.create(t, "network", `"name": "scoped"`)
		subnet := c.direct.create(t, "subnet", `"network_id": %q, "subnetpool_id": %q, "prefixlen": 24, "ip_version": 4`, network, pool)
		port := member[string](t, c.direct.must(t, http.MethodPut, "/routers/"+c.router+"/add_router_interface", `{"subnet_id": %q}`, subnet), "port_id")
		inRows := func() string {
			rows, err := neutron.Read(t.Context(), c.ovn.Client(t))
			require.NoError(t, err)
			return rows.Subnets[subnet].AddressScope
		}
		c.direct.must(t, http.MethodPut, "/subnetpools/"+pool, `{"subnetpool": {"address_scope_id": %q}}`, after)
		require.Equal(t, before, inRows())
		c.direct.must(t, http.MethodPut, "/ports/"+port, `{"port": {"description": "new scope"}}`)
		require.Equal(t, after, inRows())
	})
}

// setUpEVPN gives the owner's router the options that the manual's page on EVPN gives for forwarded ports.
func (c *cloud) setUpEVPN(t *testing.T) {
	t.Helper()
	c.ovn.NBCtl(t, "set", "Logical_Router", "neutron-"+c.router, "options:dynamic-routing=true", "options:dynamic-routing-redistribute=nat,lb")
}

// requireEVPNSetUp checks that the router still has those options, and that OVN acts on them.
func (c *cloud) requireEVPNSetUp(t *testing.T) {
	t.Helper()
	router := "neutron-" + c.router
	require.Equal(t, `"nat,lb"`, c.ovn.NBCtl(t, "get", "Logical_Router", router, "options:dynamic-routing-redistribute"))
	require.NotEmpty(t, c.ovn.Advertised(t, router))
}
