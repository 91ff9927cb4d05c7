package lifecycle_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// These run on real OVN, which fails a test that stalls its northd.

const mainProvider = mainRouter + "-provider"

func startForStalls(t *testing.T, settings leak.Settings) (*lab.OVN, *lifecycle.Manager) {
	t.Parallel()
	ovn := lab.Start(t, lab.Options{})
	nb := ovn.Client(t)
	cloud := ovnfake.NewCloud(t, nb)
	cloud.BGPRouter(mainRouter, "203.0.113.1/24")
	cloud.Router("R", "203.0.113.10/24")
	addDefaultRoutes(cloud, "R", "203.0.113.10/24")
	cloud.Switch("N")
	cloud.Attach("R", "N", "10.0.1.1/24")
	cloud.Port("N", "P", "10.0.1.5")
	m, err := lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	settings.SkipVersionCheck = true // which must skip none of these checks
	_, err = m.Apply(t.Context(), settings, nil)
	require.NoError(t, err)
	return ovn, m
}

// mergesRoutes reports whether northd survives two equal static routes.
func mergesRoutes(ovn *lab.OVN) bool { return ovn.AdvertisesHosts() && ovn.Version != "25.09.0" }

func TestARepairDoesNotRepeatARouteThatWasPutBackByHand(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
	_, err := m.Enable(t.Context(), rigS)
	require.NoError(t, err)
	ovn.NBCtl(t, "lr-route-del", mainRouter, "10.0.1.0/24")
	ovn.NBCtl(t, "lr-route-add", mainRouter, "10.0.1.0/24", "203.0.113.10", mainProvider)
	theirs := ovn.NBCtl(t, "--bare", "--columns=_uuid", "find", wire.StaticRoute, "ip_prefix=10.0.1.0/24")

	_, err = m.Repair(t.Context())
	require.NoError(t, err)
	assert.False(t, ovn.Stalled(t))
	assert.Contains(t, ovn.Advertised(t, mainRouter), rigS.CIDR)
	findings, err := m.Audit(t.Context())
	require.NoError(t, err)
	assert.Contains(t, findings[0].Message, theirs)
}

func TestARouteInAnotherTableIsNotRepeated(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
	ovn.NBCtl(t, "--route-table=other", "lr-route-add", mainRouter, "10.0.1.0/24", "203.0.113.9", mainProvider)
	_, err := m.Enable(t.Context(), rigS)
	if mergesRoutes(ovn) {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, leak.ErrStallsNorthd)
	}
	assert.False(t, ovn.Stalled(t))
}

func TestEqualCostRoutesAreNotAdvertisedTwice(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
	for _, hop := range []string{"203.0.113.253", "203.0.113.254"} {
		ovn.NBCtl(t, "--ecmp", "lr-route-add", mainRouter, "198.51.100.0/24", hop)
	}
	_, err := m.Enable(t.Context(), rigS)
	if mergesRoutes(ovn) {
		require.NoError(t, err)
		require.Contains(t, ovn.Advertised(t, mainRouter), rigS.CIDR)
	} else {
		require.ErrorIs(t, err, leak.ErrOldOVN)
		require.ErrorContains(t, err, "198.51.100.0/24")
		require.Equal(t, []netip.Prefix{netip.MustParsePrefix("203.0.113.1/32")}, ovn.Advertised(t, mainRouter))
	}
}

func TestARepairEndsAStallThatTheirRouteBegan(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
	ovn.AllowStall()
	_, err := m.Enable(t.Context(), rigS)
	require.NoError(t, err)
	ovn.NBCtl(t, "--ecmp", "lr-route-add", mainRouter, "10.0.1.0/24", "203.0.113.9")
	require.Equal(t, !mergesRoutes(ovn), ovn.Stalled(t))
	_, err = m.Repair(t.Context())
	require.NoError(t, err)
	assert.False(t, ovn.Stalled(t))
}

func TestAPortThatListsAnAddressTwiceGetsNoLink(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{})
	ovn.AllowStall()
	once := []string{"lsp-set-addresses", "P", "0a:00:00:00:00:01 10.0.1.5"}
	twice := slices.Concat(once, []string{"0a:00:00:00:00:02 10.0.1.5"})

	ovn.NBCtl(t, twice...)
	_, err := m.Enable(t.Context(), rigS)
	require.ErrorIs(t, err, leak.ErrStallsNorthd)
	require.False(t, ovn.Stalled(t))

	// If the port comes later, that is critical, and a repair takes the link away.
	ovn.NBCtl(t, once...)
	_, err = m.Enable(t.Context(), rigS)
	require.NoError(t, err)
	ovn.NBCtl(t, twice...)
	require.Equal(t, ovn.AdvertisesHosts(), ovn.Stalled(t))
	findings, err := m.Audit(t.Context())
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Regexp(t, `^critical StallsNorthd: .*port "P" lists the address 10\.0\.1\.5 twice`, findings[0].String())
	_, err = m.Repair(t.Context())
	require.NoError(t, err)
	assert.False(t, ovn.Stalled(t))
}

func TestARepeatedLinkLocalAddressStallsOnlyInIPv4(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{})
	ovn.NBCtl(t, "lsp-set-addresses", "P", "0a:00:00:00:00:01 169.254.1.5", "0a:00:00:00:00:02 169.254.1.5")
	_, err := m.Enable(t.Context(), rigS)
	assert.False(t, ovn.Stalled(t))
	require.ErrorIs(t, err, leak.ErrStallsNorthd)

	ovn.NBCtl(t, "lsp-set-addresses", "P", "0a:00:00:00:00:01 fe80::5", "0a:00:00:00:00:02 fe80::5")
	_, err = m.Enable(t.Context(), rigS)
	require.NoError(t, err)
	assert.False(t, ovn.Stalled(t))
}

func TestADynamicAddressIsNotListedTwice(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{})
	ovn.NBCtl(t, "set", wire.Switch, "N", "other_config:subnet=10.0.1.0/24")
	ovn.NBCtl(t, "--wait=sb", "lsp-set-addresses", "P", "dynamic 10.0.1.77")
	require.Contains(t, ovn.NBCtl(t, "get", wire.SwitchPort, "P", "dynamic_addresses"), "10.0.1.77")
	_, err := m.Enable(t.Context(), rigS)
	require.NoError(t, err)
	assert.False(t, ovn.Stalled(t))
	if ovn.AdvertisesHosts() {
		assert.Contains(t, ovn.Advertised(t, mainRouter), netip.MustParsePrefix("10.0.1.77/32"))
	}
}

func TestARouteToThePortsOwnNetworkIsNotAdvertisedBesideIt(t *testing.T) {
	ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
	ovn.NBCtl(t, "set", wire.RouterPort, mainProvider, "options:dynamic-routing-redistribute=connected")
	ovn.NBCtl(t, "--route-table=other", "lr-route-add", mainRouter, "203.0.113.0/24", "203.0.113.254", mainProvider)
	_, err := m.Enable(t.Context(), rigS)
	assert.False(t, ovn.Stalled(t))
	if mergesRoutes(ovn) {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, leak.ErrOldOVN)
	}
}

func TestAProviderAddressDoesNotMakeARouteRepeat(t *testing.T) {
	for name, routes := range map[string][][]string{
		"a route to its network":  {{"192.0.2.0/24", "203.0.113.254"}},
		"two routes by way of it": {{"198.51.100.0/24", "192.0.2.8"}, {"198.51.100.0/24", "192.0.2.9"}},
	} {
		t.Run(name, func(t *testing.T) {
			ovn, m := startForStalls(t, leak.Settings{})
			ovn.NBCtl(t, "set", wire.RouterPort, mainProvider, `options:dynamic-routing-redistribute="connected,static"`)
			for _, route := range routes {
				ovn.NBCtl(t, "--ecmp", "lr-route-add", mainRouter, route[0], route[1])
			}
			_, err := m.Configure(t.Context(), func(s *leak.Settings) {
				s.Providers = map[string][]netip.Prefix{mainProvider: {netip.MustParsePrefix("192.0.2.1/24")}}
			})
			assert.False(t, ovn.Stalled(t))
			if mergesRoutes(ovn) {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, leak.ErrStallsNorthd)
			}
		})
	}
}

func TestAWarmManagerNoticesARepeatAmongManyRoutesHoweverItIsSpelt(t *testing.T) {
	for name, columns := range map[string][]string{
		"with host bits": {"ip_prefix=10.0.1.1/24"},
		"with a netmask": {"ip_prefix=10.0.1.0/255.255.255.0", "output_port=" + mainProvider},
	} {
		t.Run(name, func(t *testing.T) {
			ovn, m := startForStalls(t, leak.Settings{Advertise: leak.Prefixes})
			var many []leak.Subnet
			for i := range 300 {
				many = append(many, subnetViaR(fmt.Sprint("many-", i), fmt.Sprintf("10.%d.%d.0/24", 1+i>>8, i&255), "N"))
			}
			_, err := m.Enable(t.Context(), many...)
			require.NoError(t, err)
			ovn.NBCtl(t, slices.Concat([]string{"--id=@route", "create", wire.StaticRoute, "nexthop=203.0.113.9", "route_table=other"}, columns,
				[]string{"--", "add", wire.Router, mainRouter, "static_routes", "@route"})...)

			_, err = m.Enable(t.Context(), rigS)
			assert.False(t, ovn.Stalled(t))
			if mergesRoutes(ovn) {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, leak.ErrStallsNorthd)
			}
		})
	}
}
