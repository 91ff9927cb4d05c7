package ovnfake

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTrace(t *testing.T) {
	const (
		toPublic = "bgp -> bgp-interconnect -> "
		toR1     = toPublic + "public -> r1 -> "
		toVM     = toR1 + "net1 -> vm1"
	)
	nothing := func(*Cloud) {}
	disable := func(table, name string) func(*Cloud) {
		return func(c *Cloud) { edit(c, table, name, obj{"enabled": false}) }
	}
	localnet := func(r obj) func(*Cloud) {
		return func(c *Cloud) { edit(c, switchPortTable, "public-localnet", r) }
	}
	// Each case starts from smallCloud, with a route to net1 through r1.
	for name, tc := range map[string]struct {
		change    func(*Cloud)
		dst, want string
	}{
		"to a VM":           {nothing, "10.0.1.5", toVM},
		"to a router":       {nothing, "10.0.1.1", toR1 + "r1-net1"},
		"to nobody":         {nothing, "10.0.1.99", toR1 + "net1 -> dropped: no port holds 10.0.1.99"},
		"past a link":       {func(c *Cloud) { link(c, "bgp", "net1") }, "10.0.1.5", toVM},
		"wiped routes":      {func(c *Cloud) { c.WipeRoutes("bgp") }, "10.0.1.5", "bgp -> dropped: no route to 10.0.1.5"},
		"longer match":      {func(c *Cloud) { c.Route("bgp", "10.0.1.0/28", "discard") }, "10.0.1.5", "bgp -> dropped: the route to 10.0.1.0/28 discards"},
		"shorter match":     {func(c *Cloud) { c.Route("bgp", "10.0.0.0/8", "discard") }, "10.0.1.5", toVM},
		"connected wins":    {func(c *Cloud) { c.Route("r1", "10.0.1.0/24", "discard") }, "10.0.1.5", toVM},
		"gateway removed":   {func(c *Cloud) { c.SetGateway("r1") }, "10.0.1.5", toPublic + "dropped: no port holds 203.0.113.10"},
		"interface removed": {func(c *Cloud) { c.Detach("r1", "net1") }, "10.0.1.5", toR1 + "dropped: no route to 10.0.1.5"},
		"floating IP":       {func(c *Cloud) { c.FloatingIP("r1", "203.0.113.50", "10.0.1.5") }, "203.0.113.50", toVM},
		"another physnet": {
			localnet(obj{"options": wireMap(kv{"network_name": "physnet2"})}),
			"10.0.1.5", toPublic + "dropped: no port holds 203.0.113.10",
		},
		"another VLAN":           {localnet(obj{"tag_request": 7}), "10.0.1.5", toPublic + "dropped: no port holds 203.0.113.10"},
		"disabled provider port": {disable(routerPortTable, "bgp-provider"), "10.0.1.5", "bgp -> dropped: port bgp-provider is disabled"},
		"disabled gateway":       {disable(routerPortTable, "r1-gw"), "10.0.1.5", toPublic + "public -> dropped: port r1-gw is disabled"},
		"disabled VM":            {disable(switchPortTable, "vm1"), "10.0.1.5", toR1 + "net1 -> dropped: port vm1 is disabled"},
		"disabled router":        {disable(routerTable, "r1"), "10.0.1.5", toPublic + "dropped: no port holds 203.0.113.10"},
		"no such router":         {func(c *Cloud) { c.DeleteRouter("bgp") }, "10.0.1.5", `dropped: router "bgp" is missing or disabled`},
		"two such routers":       {func(c *Cloud) { c.Router("bgp") }, "10.0.1.5", `dropped: 2 routers are named "bgp"`},
		"dangling port": {
			func(c *Cloud) { c.DeletePort("net1", "r1-net1-peer") },
			"10.0.1.5", toR1 + "dropped: port r1-net1 is connected to nothing",
		},
		"virtual port": {
			func(c *Cloud) { edit(c, switchPortTable, "vm1", obj{"type": "virtual"}) },
			"10.0.1.5", toR1 + "net1 -> dropped: virtual port vm1 is not claimed",
		},
		"a reused next hop": {func(c *Cloud) {
			c.SetGateway("r1", "203.0.113.11/24")
			c.Router("r2", "203.0.113.10/24")
			c.Switch("net2")
			c.Attach("r2", "net2", "10.0.1.1/24")
			c.Port("net2", "stranger", "10.0.1.5")
		}, "10.0.1.5", toPublic + "public -> r2 -> net2 -> stranger"},
		"a loop": {func(c *Cloud) {
			c.Detach("r1", "net1")
			c.Route("r1", "0.0.0.0/0", "203.0.113.1")
		}, "10.0.1.5", toR1 + "public -> bgp-interconnect -> bgp -> dropped: routing loop"},
		"peered routers": {func(c *Cloud) {
			for router, port := range map[string]obj{
				"bgp": {"name": "a", "peer": "b", "mac": macFor("a"), "networks": "192.0.2.1/30"},
				"r1":  {"name": "b", "peer": "a", "mac": macFor("b"), "networks": "192.0.2.2/30"},
			} {
				c.transact(adopt(routerTable, c.find(routerTable, router), "ports", routerPortTable, port)...)
			}
			c.Route("bgp", "10.0.1.5", "192.0.2.2")
		}, "10.0.1.5", "bgp -> r1 -> net1 -> vm1"},
		"IPv6 without a provider address": {
			func(c *Cloud) { routeOut(c, "2001:db8:1::/64", "2001:db8::10", "bgp-provider") },
			"2001:db8:1::5", "bgp -> dropped: next hop 2001:db8::10 is on no network of port bgp-provider",
		},
		"IPv6 with one": {func(c *Cloud) {
			edit(c, routerPortTable, "bgp-provider", obj{"networks": "2001:db8::1/64"})
			routeOut(c, "2001:db8:1::/64", "2001:db8::10", "bgp-provider")
		}, "2001:db8:1::5", toVM},
	} {
		t.Run(name, func(t *testing.T) {
			db := New()
			c := smallCloud(t, db)
			c.Route("bgp", "10.0.1.0/24", "203.0.113.10")
			tc.change(c)
			path := db.Trace("bgp", netip.MustParseAddr(tc.dst))
			assert.Equal(t, tc.want, path.String())
			assert.NotEqual(t, path.Port == "", path.Drop == "", "exactly one of Port and Drop is set")
		})
	}
}

func TestTraceReachesANeutronCloudsFloatingIPs(t *testing.T) {
	db, c := neutronCloud(t)
	floating := c.query(natTable, "external_ip", cond("type", "==", "dnat_and_snat"))
	assert.NotEmpty(t, floating)
	for _, r := range floating {
		rule := db.store.rows[natTable][uuidsIn(r["_uuid"])[0].GoUUID]
		port := db.store.rows[switchPortTable][c.find(switchPortTable, rule["logical_port"].atom()).GoUUID]
		path := db.Trace("bgp-lr-main", netip.MustParseAddr(rule["external_ip"].atom()))
		if port["type"].atom() == "virtual" {
			assert.Contains(t, path.Drop, port.name())
		} else {
			assert.Equal(t, port.name(), path.Port, path)
		}
	}
}
