package ovnfake

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestProviderNetworksAreSeparateSegments(t *testing.T) {
	for name, network := range map[string]provider{
		"another physical network": {"dmz", "physnet2", 0},
		"a VLAN on the same one":   {"dmz", "physnet1", 204},
	} {
		t.Run(name, func(t *testing.T) {
			db := New()
			c := smallCloud(t, db)
			vm := netip.MustParseAddr("10.0.1.5")
			c.Route("bgp", "10.0.1.0/24", "203.0.113.10")

			dmz := c.Provider(network.sw, network.physnet, network.vlan)
			dmz.SetGateway("r1", "203.0.113.10/24")
			assert.Equal(t, "no port holds 203.0.113.10", db.Trace("bgp", vm).Drop, "the gateway has left the BGP router's segment")

			before := db.Dump()
			dmz.BGPRouter("bgp2", "203.0.113.2/24")
			c.Connect("bgp2", "192.0.2.1/24")
			c.Route("bgp2", "10.0.1.0/24", "203.0.113.10")
			assert.Equal(t, "bgp2 -> bgp2-interconnect -> dmz -> r1 -> net1 -> vm1", db.Trace("bgp2", vm).String())
			c.DeleteRouter("bgp2")
			assert.Equal(t, before, db.Dump())

			dmz.Connect("bgp", "198.51.100.1/24")
			dmz.Router("r2", "198.51.100.10/24")
			assert.Equal(t, "bgp -> bgp-interconnect-dmz -> dmz -> r2 -> r2-gw", db.Trace("bgp", netip.MustParseAddr("198.51.100.10")).String())
			assert.Equal(t, prefixes(t, "198.51.100.1", "203.0.113.1"), db.Routes("bgp"))

			c.SetGateway("r1", "203.0.113.10/24")
			assert.Equal(t, "vm1", db.Trace("bgp", vm).Port, "the gateway is back")
		})
	}
}
