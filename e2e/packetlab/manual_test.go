package packetlab_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/leak"
)

func TestTheManualsFRRStepsLetTheLeaksOutAndNoMore(t *testing.T) {
	c := startCloud(t)
	c.leak(t, leak.Prefixes)
	leaks := packetlab.Interface.Networks()
	own := pairs{packetlab.Provider}.hosts()
	for _, node := range c.Nodes {
		own = append(own, pairs{node.Loopback}.hosts()...)
	}

	// These stand for routes that OVN should not have advertised.
	unwanted := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"), netip.MustParsePrefix("10.9.9.9/32")}
	gateway := c.Nodes[0]
	for _, route := range unwanted {
		gateway.IP(t, "route add blackhole %v table 42 protocol static", route)
	}
	gateway.FRR.Await(t, "FRR to have OVN's routes", func() error {
		for _, route := range slices.Concat(leaks, unwanted) {
			family := map[bool]string{true: "ipv4", false: "ipv6"}[route.Addr().Is4()]
			var table struct{ Routes map[netip.Prefix]any }
			if gateway.FRR.JSON(t, "show bgp "+family+" unicast json", &table); table.Routes[route] == nil {
				return fmt.Errorf("it lacks %v", route)
			}
		}
		return nil
	})

	// FRR had the leaks before it had the stray host, so they would be there by now.
	heard := c.awaitHeard(t, append(own, unwanted[2]), nil)
	for _, prefix := range leaks {
		assert.NotContains(t, heard, prefix, "Neutron's filter lets a prefix out")
	}

	c.followTheManual(t)
	c.awaitHeard(t, slices.Concat(own, leaks), unwanted)
	c.outage(t, c.routed(c.Nodes...), hopeless, func() {})
	heard = c.Heard(t)
	require.Subset(t, heard, append(own, netip.PrefixFrom(packetlab.FloatingIP, 32)))
	for _, route := range unwanted {
		assert.NotContains(t, heard, route)
	}

	// Only the filter kept them from the leaf.
	gateway.FRR.Configure(t, "route-map to-fabric permit 50")
	c.awaitHeard(t, unwanted, nil)
}

// awaitHeard waits until the leaf has some routes and lacks others, and returns
// all that it has.
func (c cloud) awaitHeard(t *testing.T, present, absent []netip.Prefix) (heard []netip.Prefix) {
	t.Helper()
	c.Await(t, "the leaf's routes", func() error {
		heard = c.Heard(t)
		for _, route := range slices.Concat(present, absent) {
			if slices.Contains(heard, route) != slices.Contains(present, route) {
				return fmt.Errorf("it has %v; want all of %v, and none of %v", heard, present, absent)
			}
		}
		return nil
	})
	return heard
}
