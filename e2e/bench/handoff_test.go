package bench

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

var defaultRoutes = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

func TestHandoffAt300RoutersAddsFewFlowsAndNoDefaultRoute(t *testing.T) {
	c := newTenantCloud(t, 300, leak.DeliveryProvider)
	c.leakIPv6(t)
	assert.Empty(t, c.handoffPorts(t))
	assert.Empty(t, c.advertisedDefaults(t), "with provider delivery")
	byProvider := c.flows(t)

	c.deliverBy(t, leak.DeliveryHandoff)
	handoffPorts := c.handoffPorts(t)
	require.Len(t, handoffPorts, chassisOrders)
	assert.Empty(t, c.advertisedDefaults(t), "with handoff delivery")
	byHandoff := c.flows(t)

	t.Logf("OVN %s: %.0f logical flows by provider and %.0f by handoff, a ratio of %.3f", c.Version, byProvider, byHandoff, byHandoff/byProvider)
	assert.LessOrEqual(t, byHandoff, 1.2*byProvider)

	// Only their output ports keep the default routes from the fabric. Without one,
	// northd picks a port in hash order, so the router keeps just its handoff ports
	// here, and the outcome does not depend on how their names hash.
	unpin := ovsdb.Row{"output_port": wire.Set()}
	lab.Transact(t, c.nb,
		update(wire.StaticRoute, wire.Equal("ip_prefix", "0.0.0.0/0"), unpin),
		update(wire.StaticRoute, wire.Equal("ip_prefix", "::/0"), unpin),
		update(wire.Router, wire.Equal("name", router), ovsdb.Row{"ports": wire.Refs(handoffPorts...)}))
	assert.Equal(t, defaultRoutes, c.advertisedDefaults(t), "without their output ports")
}

// leakIPv6 gives one tenant an IPv6 subnet and leaks it, which makes ovnleak
// give the BGP router an IPv6 default route for the replies.
func (c *tenantCloud) leakIPv6(t *testing.T) {
	t.Helper()
	s := c.subnets[0]
	addNetwork := func(beside, network string) ovsdb.Operation {
		return wire.Mutate(wire.RouterPort, wire.Includes("networks", wire.Set(beside)), wire.Add("networks", wire.Set(network)))
	}
	lab.Transact(t, c.nb,
		addNetwork("100.64.0.1/16", "2001:db8::1/64"),
		addNetwork(s.Router.Gateways[0].String()+"/16", "2001:db8::10/64"),
		addNetwork(s.CIDR.Addr().Next().String()+"/24", "2001:db8:1::1/64"))
	s.ID, s.CIDR = "ipv6", netip.MustParsePrefix("2001:db8:1::/64")
	s.Router.Gateways = append(slices.Clip(s.Router.Gateways), netip.MustParseAddr("2001:db8::10"))
	c.subnets = append(c.subnets, s)
	syncTo(t, manager(t, c.nb), c.subnets)
}

// advertisedDefaults returns the default routes that the BGP router advertises.
// It fails the test unless every leak is advertised, since silence proves nothing.
func (c *tenantCloud) advertisedDefaults(t *testing.T) []netip.Prefix {
	t.Helper()
	advertised := c.Advertised(t, router)
	for _, s := range c.subnets {
		require.True(t, slices.Contains(advertised, s.CIDR), "%v is not advertised", s.CIDR)
	}
	return slices.DeleteFunc(advertised, func(p netip.Prefix) bool { return p.Bits() > 0 })
}

// BenchmarkHandoff measures what handoff delivery costs northd, in logical flows
// and in the time of a full recompute. The yardstick is the same cloud with
// provider delivery.
func BenchmarkHandoff(b *testing.B) {
	for _, routers := range []int{300, 1000} {
		b.Run(fmt.Sprint(routers, "-routers"), func(b *testing.B) {
			provider, handoff := newTenantCloud(b, routers, leak.DeliveryProvider), newTenantCloud(b, routers, leak.DeliveryHandoff)
			require.Len(b, handoff.handoffPorts(b), chassisOrders)
			providerFlows, handoffFlows := provider.flows(b), handoff.flows(b)
			var byProvider, byHandoff laps
			for b.Loop() {
				byProvider.time(func() { provider.Recompute(b) })
				byHandoff.time(func() { handoff.Recompute(b) })
			}
			figures(b, map[string]float64{
				"flows": handoffFlows, "flows-x-provider": handoffFlows / providerFlows,
				"recompute-ms": byHandoff.ms(), "recompute-x-provider": byHandoff.ms() / byProvider.ms(),
			})
		})
	}
}
