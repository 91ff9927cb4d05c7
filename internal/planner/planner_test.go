package planner_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

func TestAutoHandsOffOnlyWhereProviderDeliveryWouldLoseTraffic(t *testing.T) {
	for name, tc := range map[string]struct {
		change  func(cloud)
		handoff bool
	}{
		"several chassis":                   {func(cloud) {}, true},
		"one chassis":                       {func(c cloud) { c.Bind("bgp-uplink-b"); c.Bind("bgp-uplink-c") }, false},
		"an unbound gateway":                {func(c cloud) { c.Bind("R-gw") }, false},
		"no localnet port":                  {func(c cloud) { c.DeletePort("public", "public-localnet") }, false},
		"no rows of a router":               {func(c cloud) { c.DeleteRouter("R") }, false},
		"a ledger that predates deliveries": {func(c cloud) { c.SetKey(c.ledger(), "external_ids", ledger.KeyDefaultDelivery, "") }, false},
	} {
		c := newCloud(t)
		spread(c)
		tc.change(c)
		assert.Equal(t, tc.handoff, c.commit(enableS).Outcome().Added[0].Handoff, name)
		assert.Equal(t, tc.handoff, c.ledger().ExternalID(ledger.KeyVersion) == ledger.Version2, name)
	}
}

func TestAStrayRouteInALeaksWayIsPutRightWithIt(t *testing.T) {
	c := newCloud(t)
	c.commit(prefixes, enable(s2))
	c.Set(c.route("10.0.2.0/24"), "ip_prefix", "10.0.1.0/24")
	c.commit(enableS)
	assert.Equal(t, "203.0.113.10", c.route("10.0.1.0/24").Text("nexthop"))
	assert.Equal(t, "203.0.113.20", c.route("10.0.2.0/24").Text("nexthop"))
}

func TestOrphansWithOnePrefixGoBeforeAPortAdvertisesThem(t *testing.T) {
	c := newCloud(t)
	c.commit(prefixes)
	for _, id := range []string{"x", "y"} {
		c.Add(c.bgp(), wire.StaticRoute, nb.Columns{
			"ip_prefix": nb.Set("192.0.2.0/24"), "nexthop": nb.Set("203.0.113.9"),
			"external_ids": nb.Map(map[string]string{ledger.MarkRouter: nbtest.Router, ledger.MarkSubnet: id}),
		})
	}
	c.commit(enableS)
	assert.Len(t, c.Snapshot().Ours(wire.StaticRoute), 1)
}

// Random calls, each planned from the state that the last one predicted, meet random
// changes of the cloud. A repair must then carry every leak from every chassis, and
// ending the leaks must leave the cloud as it was.
func TestHandoffsFollowWhateverTheCloudDoes(t *testing.T) {
	subnets := []leak.Subnet{s, s2, nbtest.Subnet("S6", "2001:db8:1::/64", "N", "R", "2001:db8::10")}
	chassis := []string{"a", "b", "c"}
	for seed := range uint64(12) {
		c, random := newCloud(t), rand.New(rand.NewPCG(seed, 0))
		c.Spread()
		pristine := func() string {
			return fmt.Sprint(c.bgp().Get("options"), c.bgp().Get("ports"), c.bgp().Get("static_routes"), c.route("0.0.0.0/0").Encode(), c.port(nbtest.Provider).Encode())
		}
		before, state := pristine(), c.state()
		run := func(do call) {
			plan := c.plan(state, do)
			rechecks, vouched := plan.Rechecks()
			if _, err := c.Try(append(rechecks, plan.Guards()...)...); err != nil || !vouched {
				plan = c.plan(c.state(), do)
			}
			c.Do(plan.Operations()...)
			state = plan.Next()
			require.False(t, slices.ContainsFunc(c.DB.Routes(nbtest.Router), func(p netip.Prefix) bool { return p.Bits() == 0 }), "seed %d", seed)
		}
		for range 25 {
			subnet := subnets[random.IntN(len(subnets))]
			gateway := subnet.Router.ID + "-gw"
			random.Shuffle(len(chassis), func(i, j int) { chassis[i], chassis[j] = chassis[j], chassis[i] })
			switch random.IntN(8) {
			case 0, 1:
				run(enable(subnet))
				c.requireCarried(subnet.ID, state)
			case 2:
				run(disable(subnet.ID))
			case 3:
				run(configure(leak.Settings{Advertise: leak.Advertise(random.IntN(2)), Delivery: leak.Delivery(1 + random.IntN(3))}))
			case 4:
				c.Bind(gateway, chassis[:1+random.IntN(3)]...)
			case 5:
				c.Group(gateway, map[string]int{chassis[0]: 5, chassis[1]: 5})
			case 6:
				c.Set(c.port(gateway), "mac", fmt.Sprintf("0a:00:00:00:%02x:%02x", random.IntN(256), random.IntN(256)))
			default:
				run(repair)
				require.True(t, c.plan(state, repair).Empty(), "seed %d: the predicted state needs another repair", seed)
				for l := range state.Domain().All() {
					c.requireCarried(l.SubnetID, state)
				}
			}
		}
		run(disable("S", "S2", "S6"))
		assert.Equal(t, before, pristine(), "seed %d", seed)
		assert.Empty(t, c.Snapshot().Ours(wire.SwitchPort), "seed %d", seed)
	}
}

// requireCarried checks that a leak's traffic reaches its router's interface: from
// every chassis, unless provider delivery was chosen.
func (c cloud) requireCarried(subnetID string, state *planner.State) {
	c.t.Helper()
	l := state.Record(subnetID).Leak
	entries := []string{"a", "b", "c"}
	if state.Delivery() == leak.DeliveryProvider {
		entries = c.Snapshot().Chassis(nb.RouterPort{Row: c.port(l.RouterID + "-gw")})[:1]
	}
	for _, entry := range entries {
		path := c.DB.TraceFrom(entry, nbtest.Router, l.CIDR.Addr().Next())
		require.Equal(c.t, l.RouterID+"-"+l.Switch, path.Port, "from %s: %v", entry, path)
	}
}

// upgraded leaks S in prefixes mode, in a ledger that predates deliveries.
func upgraded(c cloud) {
	c.commit(prefixes, enableS)
	c.SetKey(c.ledger(), "external_ids", ledger.KeyDefaultDelivery, "")
}

func TestSettingsThatWouldWithdrawALeakAreRefused(t *testing.T) {
	for name, r := range map[string]race{
		"choosing the delivery that is in effect": {
			setUp: both(upgraded, theirRoute("0.0.0.0/0")),
			call:  configure(leak.Settings{Advertise: leak.Prefixes, Delivery: leak.DeliveryProvider}),
		},
		"an address that reaches their default route's next hop": {
			setUp: func(c cloud) { c.commit(prefixes, enableS); c.Route(nbtest.Router, "::/0", "2001:db8:0:1::9") },
			call:  configure(leak.Settings{Advertise: leak.Prefixes, Providers: providers("2001:db8:0:1::1/64")}),
		},
	} {
		c := newCloud(t)
		r.setUp(c)
		assert.ErrorIs(t, r.call(c.state().Draft("owner", time.Now())), leak.ErrDefaultRoute, name)
	}
}

func TestSettingsAreNotRefusedForAHazardThatWasThereBefore(t *testing.T) {
	c := newCloud(t)
	c.commit(prefixes, enableS)
	theirRoute("0.0.0.0/0")(c)
	c.commit(configure(leak.Settings{Advertise: leak.Prefixes, DiscardWithoutGateway: true}))
}

func TestAfterAnUpgradeARepairRestoresStaticDespiteTheirDefaultRoute(t *testing.T) {
	c := newCloud(t)
	both(upgraded, theirRoute("0.0.0.0/0"))(c)
	c.Set(c.port(nbtest.Provider), "options")
	c.commit(repair)
	assert.Contains(t, c.DB.Routes(nbtest.Router), s.CIDR)
}

func TestANewLeakMovesTheSiblingsThatAreOutOfStep(t *testing.T) {
	sibling := nbtest.Subnet("S6", "2001:db8:1::/64", "N", "R", "2001:db8::10")
	for name, chassis := range map[string][]string{"to another handoff port": {"c", "a"}, "to the provider port": nil} {
		c := newCloud(t)
		handedOff(c)
		c.Bind("R-gw", chassis...)
		assert.Len(t, c.commit(enable(sibling)).Outcome().Changed, 1, name)
		assert.Equal(t, c.state().Record("S6").Handoff, c.state().Record("S").Handoff, name)
	}
}

func TestANewLeakLeavesAloneTheSiblingsThatAreInStep(t *testing.T) {
	guards := func(siblings int) int {
		c := newCloud(t)
		spread(c)
		for i := range siblings {
			c.commit(enable(nbtest.Subnet(fmt.Sprint("sibling-", i), fmt.Sprintf("10.1.%d.0/24", i), "N", "R", "203.0.113.10")))
		}
		return len(guardsOf(c.plan(c.state(), enableS)))
	}
	assert.Equal(t, guards(2), guards(5))
}

func TestALeakIsRefusedOnlyWhereTheRowsProveItsGatewayOutOfReach(t *testing.T) {
	localnet := func(c cloud, name, physical string) {
		c.Add(c.Row(wire.Switch, "public"), wire.SwitchPort, nb.Columns{
			"name": nb.Set(name), "type": nb.Set("localnet"), "options": nb.Value{{Key: "network_name", Value: physical}},
		})
		c.Do(wire.Update(wire.SwitchPort, c.Row(wire.SwitchPort, name).UUID(), ovsdb.Row{"tag_request": 100}))
	}
	for name, tc := range map[string]struct {
		physicals []string // of the gateway's switch, each with a VLAN
		refusal   error
	}{
		"a VLAN of the same physical network": {[]string{"physnet1"}, leak.ErrNoProvider},
		"a VLAN of another":                   {[]string{"physnet2"}, nil},
		"several localnet ports":              {[]string{"physnet1", "physnet1"}, nil},
	} {
		c := newCloud(t)
		c.DeletePort("public", "public-localnet")
		for i, physical := range tc.physicals {
			localnet(c, fmt.Sprint("localnet-", i), physical)
		}
		draft := c.state().Draft("owner", time.Now())
		if assert.ErrorIs(t, enableS(draft), tc.refusal, name) && tc.refusal == nil {
			warnings := draft.Plan().Outcome().Warnings
			require.Len(t, warnings, 1, name)
			assert.Equal(t, leak.Code("NoProvider"), warnings[0].Code, name)
		}
	}
}
