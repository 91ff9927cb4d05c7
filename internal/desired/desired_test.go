package desired_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/desired"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/nb/nbtest"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// leaking returns a world in which S is leaked by the provider port, and its record.
func leaking(c *nbtest.Cloud, settings leak.Settings) (desired.World, ledger.Record) {
	r := ledger.Record{SwitchUUID: c.Row(wire.Switch, "N").UUID(), Leak: leak.Leak{
		SubnetID: "S", CIDR: nbtest.S.CIDR, NextHop: nbtest.S.Router.Gateways[0], Switch: "N", RouterID: "R", Provider: nbtest.Provider,
	}}
	w := desired.World{Rows: c.Snapshot(), Settings: settings, Usage: &desired.Usage{}}
	w.Usage.Count(r, +1)
	return w, r
}

func addRoute(c *nbtest.Cloud, prefix, nextHop string, more ...string) {
	columns := nb.Columns{"ip_prefix": nb.Set(prefix), "nexthop": nb.Set(nextHop)}
	for i := 0; i < len(more); i += 2 {
		columns[more[i]] = nb.Set(more[i+1])
	}
	c.Add(c.Row(wire.Router, nbtest.Router), wire.StaticRoute, columns)
}

// Whatever admission refuses, the producers leave out, and warn of.
func TestHazardsAreRefusedAndLeftOut(t *testing.T) {
	prefixes := leak.Settings{Advertise: leak.Prefixes}
	twice := func(c *nbtest.Cloud) {
		addRoute(c, "192.0.2.0/24", "203.0.113.8")
		addRoute(c, "192.0.2.9/24", "203.0.113.9", "policy", "src-ip")
	}
	for name, tc := range map[string]struct {
		version  string
		settings leak.Settings
		spoil    func(*nbtest.Cloud)
		refusal  error
		leftOut  string
	}{
		"their route to the leak's prefix": {"25.03.0", prefixes, func(c *nbtest.Cloud) { addRoute(c, "10.0.1.0/24", "203.0.113.9") }, leak.ErrStallsNorthd, "route"},
		"the same, in another table": {"25.09.0", prefixes, func(c *nbtest.Cloud) {
			addRoute(c, "10.0.1.0/24", "203.0.113.9", "route_table", "other", "output_port", nbtest.Provider)
		}, leak.ErrStallsNorthd, "route"},
		"the same, which may take any port": {"", prefixes, func(c *nbtest.Cloud) { addRoute(c, "10.0.1.0/24", "fe80::9") }, leak.ErrStallsNorthd, "route"},
		"the same, in hosts mode on a port with static of its own": {"25.09.0", leak.Settings{}, func(c *nbtest.Cloud) {
			addRoute(c, "10.0.1.0/24", "203.0.113.9")
			c.SetKey(c.Row(wire.Router, nbtest.Router), "options", nb.OptRedistribute, "static")
		}, leak.ErrStallsNorthd, "route"},
		"the same, by another port":             {"25.03.0", prefixes, func(c *nbtest.Cloud) { addRoute(c, "10.0.1.0/24", "fe80::9", "output_port", "other") }, nil, ""},
		"the same, which northd merges":         {"25.09.1", prefixes, func(c *nbtest.Cloud) { addRoute(c, "10.0.1.0/24", "203.0.113.9") }, nil, ""},
		"two of their routes":                   {"25.03.90", prefixes, twice, leak.ErrOldOVN, "static"},
		"two, with the version check off":       {"25.03.1", leak.Settings{Advertise: leak.Prefixes, SkipVersionCheck: true}, twice, leak.ErrOldOVN, "static"},
		"two, which northd merges":              {"25.03.2", prefixes, twice, nil, ""},
		"their default route":                   {"26.03.2", prefixes, func(c *nbtest.Cloud) { addRoute(c, "::/0", "2001:db8::9") }, leak.ErrDefaultRoute, "static"},
		"a default route that cannot be pinned": {"26.03.2", prefixes, func(c *nbtest.Cloud) { addRoute(c, "0.0.0.0/0", "fe80::9") }, leak.ErrDefaultRoute, "static"},
		"a placeholder":                         {"26.03.2", prefixes, (*nbtest.Cloud).Spread, nil, ""},
		"a connected network that is the leak's prefix": {"25.03.0", prefixes, func(c *nbtest.Cloud) {
			c.Set(c.Row(wire.RouterPort, nbtest.Provider), "networks", "203.0.113.1/24", "10.0.1.9/24")
			c.SetKey(c.Row(wire.Router, nbtest.Router), "options", nb.OptRedistribute, "connected")
		}, leak.ErrStallsNorthd, "route"},
		"an address twice on one port": {"26.03.2", leak.Settings{}, func(c *nbtest.Cloud) {
			c.Set(c.Row(wire.SwitchPort, "P"), "addresses", "0a:00:00:00:00:01 10.0.1.5", "0a:00:00:00:00:02 10.0.1.5")
		}, leak.ErrStallsNorthd, "link"},
		"an address on two ports": {"26.03.2", leak.Settings{}, func(c *nbtest.Cloud) { c.Port("N", "twin", "10.0.1.5") }, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := nbtest.New(t)
			c.DB.SetVersion(tc.version)
			tc.spoil(c)
			w, r := leaking(c, tc.settings)
			require.ErrorIs(t, w.Check(r), tc.refusal)

			want := w.Produce(desired.Scope{Subnets: []desired.Subnet{{ID: "S", After: &r}}})
			assert.Equal(t, tc.leftOut == "route", len(want.Routes[0].Want) == 0, "the route is left out")
			if tc.settings.Advertise == leak.Hosts {
				assert.Equal(t, tc.leftOut == "link", len(want.Ports[0].Want) == 0, "the link is left out")
			} else {
				assert.Equal(t, tc.leftOut == "static", want.Added.Ports[nbtest.Provider].Redistribute == "", "static is left out")
			}
			if tc.refusal != nil {
				assert.Equal(t, leak.Code(leak.Reason(tc.refusal)), want.Warnings.Sorted()[0].Code)
			}
		})
	}
}

func TestAnUpgradeWithdrawsNoLeakForADefaultRouteThatWasAlreadyAdvertised(t *testing.T) {
	c := nbtest.New(t)
	addRoute(c, "0.0.0.0/0", "203.0.113.9")
	c.SetKey(c.Row(wire.RouterPort, nbtest.Provider), "options", nb.OptRedistribute, "static")
	w, r := leaking(c, leak.Settings{Advertise: leak.Prefixes})
	w.Added.Ports = map[string]ledger.PortAdditions{nbtest.Provider: {Redistribute: "static"}}
	require.ErrorIs(t, w.Check(r), leak.ErrDefaultRoute)

	w.Upgraded = true
	require.NoError(t, w.Check(r))
	assert.Empty(t, w.Produce(desired.Scope{Wide: true}).Edits)
}

func TestProviderAddressesThatWouldBeAdvertisedTwiceAreRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		version, list, port, addr string
		refusal                   error
	}{
		"a new network":                     {"25.03.0", "connected-as-host", nbtest.Provider, "192.0.2.1/24", nil},
		"one address with two lengths":      {"26.03.2", "connected-as-host", nbtest.Provider, "203.0.113.1/25", leak.ErrStallsNorthd},
		"two addresses on a network":        {"25.03.0", "connected", nbtest.Provider, "203.0.113.2/24", leak.ErrStallsNorthd},
		"the same, which northd merges":     {"26.03.2", "connected", nbtest.Provider, "203.0.113.2/24", nil},
		"a first address among NAT routers": {"25.03.0", "connected-as-host,nat", "bgp-public", "192.0.2.1/24", leak.ErrStallsNorthd},
	} {
		c := nbtest.New(t)
		c.DB.SetVersion(tc.version)
		c.Attach(nbtest.Router, "public")
		c.SetKey(c.Row(wire.Router, nbtest.Router), "options", nb.OptRedistribute, tc.list)
		w, _ := leaking(c, leak.Settings{Providers: map[string][]netip.Prefix{tc.port: {netip.MustParsePrefix(tc.addr)}}})
		require.ErrorIs(t, w.CheckProvider(w.Rows.BGPRouter().Port(tc.port)), tc.refusal, name)
		assert.Equal(t, tc.refusal == nil, len(w.Produce(desired.Scope{}).Edits) == 1, name)
	}
}

func TestGatewaysShareAHandoffPortOnlyOnOneSwitchInOneOrder(t *testing.T) {
	c := nbtest.New(t)
	c.Spread()
	handoff := func(port string) ledger.Handoff {
		return desired.World{Rows: c.Snapshot()}.HandoffTo(nb.RouterPort{Row: c.Row(wire.RouterPort, port)})
	}
	first := handoff("R-gw")
	assert.Equal(t, first.Port, handoff("R2-gw").Port)
	assert.NotEqual(t, first.NextHop, handoff("R2-gw").NextHop)

	c.Group("R2-gw", map[string]int{"a": 500, "b": 7})
	assert.Equal(t, first.Port, handoff("R2-gw").Port, "only the order counts")
	c.Bind("R2-gw", "b", "a")
	assert.NotEqual(t, first.Port, handoff("R2-gw").Port)
	c.Bind("R-N", "a", "b")
	assert.NotEqual(t, first.Port, handoff("R-N").Port)
	assert.Zero(t, handoff("spare"), "it is on no switch")
}

func TestHandoffPortsCountTwiceTowardsOVNsLimit(t *testing.T) {
	c := nbtest.New(t)
	c.SetKey(c.Snapshot().BGPRouter().Global, "options", "max_tunid", "4095")
	w, _ := leaking(c, leak.Settings{Advertise: leak.Prefixes})
	require.NoError(t, w.CheckRoom(0, 1022))
	require.ErrorIs(t, w.CheckRoom(0, 1023), leak.ErrTooManyPorts)
}

func TestACopyOfTheUsageCostsTheSameAmongMoreHandoffPorts(t *testing.T) {
	allocs := func(ports int) float64 {
		var usage desired.Usage
		for i := range ports {
			usage.Count(ledger.Record{Leak: leak.Leak{Handoff: true}, Handoff: ledger.Handoff{Port: fmt.Sprint("ovnleak-handoff-", i)}}, +1)
		}
		return testing.AllocsPerRun(5, func() { usage = *usage.Clone() })
	}
	assert.Equal(t, int(allocs(1)), int(allocs(5000)))
}

func TestAHandoffPortTakesRoomFromItsFirstLeakToItsLast(t *testing.T) {
	c := nbtest.New(t)
	c.SetKey(c.Snapshot().BGPRouter().Global, "options", "max_tunid", "4095")
	w, r := leaking(c, leak.Settings{Advertise: leak.Prefixes})
	r.Leak.Handoff, r.Handoff.Port = true, "ovnleak-handoff-1"
	for _, step := range []struct{ delta, room int }{{+1, 1021}, {+1, 1021}, {-1, 1021}, {-1, 1022}} {
		w.Usage.Count(r, step.delta)
		require.NoError(t, w.CheckRoom(0, step.room))
		require.ErrorIs(t, w.CheckRoom(0, step.room+1), leak.ErrTooManyPorts)
	}
}
