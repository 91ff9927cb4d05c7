package dataplane

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/evpn"
)

var ip, cidr = netip.MustParseAddr, netip.MustParsePrefix

func sampleConfig() Config {
	return Config{
		Agent: evpn.Config{Router: "edge", Chassis: "c1", Template: evpn.Route{
			VNI: 100, VTEP: ip("192.0.2.11"), RouterMAC: [6]byte{2, 0, 0, 0, 0, 11}, Distinguisher: "192.0.2.11:100", Targets: []string{"65000:100"},
		}},
		Bridge: "br-ex", Gateways: []netip.Prefix{cidr("203.0.113.1/24")},
	}
}

// via returns a route by the VTEP 192.0.2.vtep, whose MAC ends in mac.
func via(destination string, vtep, mac byte) evpn.Route {
	return evpn.Route{Destination: cidr(destination), VTEP: netip.AddrFrom4([4]byte{192, 0, 2, vtep}), RouterMAC: [6]byte{2, 0, 0, 0, 0, mac}}
}

func TestTheWayBackIsTheSameInAnyOrder(t *testing.T) {
	c := sampleConfig()
	c.MaxRoutes = 3
	routes := []evpn.Route{
		via("0.0.0.0/0", 1, 1), via("0.0.0.0/0", 2, 2), via("0.0.0.0/0", 2, 2),
		via("0.0.0.0/0", 3, 1),    // it has another VTEP's MAC
		via("10.0.0.0/8", 11, 11), // it is our own
		via("::/0", 1, 1),         // the provider network has no IPv6
		via("198.51.100.0/24", 2, 9),
		via("203.0.113.10/32", 12, 12),
		via("203.0.113.20/32", 13, 13), via("203.0.113.20/32", 14, 14), // one destination too many
	}
	want := wayBack{
		routes: map[netip.Prefix][]netip.Addr{
			cidr("0.0.0.0/0"): {ip("192.0.2.1"), ip("192.0.2.2")}, cidr("198.51.100.0/24"): {ip("192.0.2.2")}, cidr("203.0.113.10/32"): {ip("192.0.2.12")},
		},
		macs:      map[netip.Addr][6]byte{ip("192.0.2.1"): {2, 0, 0, 0, 0, 1}, ip("192.0.2.2"): {2, 0, 0, 0, 0, 2}, ip("192.0.2.12"): {2, 0, 0, 0, 0, 12}},
		overLimit: 1, sharedMAC: 1,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		random.Shuffle(len(routes), func(i, j int) { routes[i], routes[j] = routes[j], routes[i] })
		require.Equal(t, want, c.planWayBack(routes))
	}
}

func TestPastTheLimitTheHopSaysSo(t *testing.T) {
	c := sampleConfig()
	c.MaxRoutes = 1
	h, err := New(c)
	require.NoError(t, err)
	h.SetFabric([]evpn.Route{via("198.51.100.0/24", 1, 1), via("0.0.0.0/0", 1, 1), via("198.51.100.7/32", 1, 1)})
	taken, leftOut := h.FabricRoutes()
	assert.Equal(t, []int{1, 2}, []int{taken, leftOut})
}

func TestOneFamilysRoutesDoNotCrowdOutTheOthers(t *testing.T) {
	c := sampleConfig()
	c.MaxRoutes, c.Gateways = 1, append(c.Gateways, cidr("2001:db8::1/64"))
	w := c.planWayBack([]evpn.Route{via("198.51.100.7/32", 1, 1), via("198.51.100.8/32", 1, 1), via("2001:db8:c::/64", 1, 1)})
	assert.ElementsMatch(t, []netip.Prefix{cidr("198.51.100.7/32"), cidr("2001:db8:c::/64")}, slices.Collect(maps.Keys(w.routes)))
}

func TestOtherChassisRoutesAreNoWayBack(t *testing.T) {
	c := sampleConfig()
	c.MaxRoutes, c.Gateways = 9, append(c.Gateways, cidr("2001:db8::1/64"))
	ours := addresses{ip("203.0.113.10"): true, ip("2001:db8::10"): true}
	routes := []evpn.Route{via("203.0.113.12/32", 12, 12)}
	assert.Empty(t, c.stranded(nil, c.planWayBack(routes)))
	assert.Equal(t, "IPv4", c.stranded(ours, c.planWayBack(routes)))
	routes = append(routes, via("0.0.0.0/0", 1, 1))
	assert.Equal(t, "IPv6", c.stranded(ours, c.planWayBack(routes)))
	assert.Empty(t, c.stranded(ours, c.planWayBack(append(routes, via("2001:db8:c::/64", 1, 1)))))
}

func TestADoubtIsLoggedOnceEachTimeItLasts(t *testing.T) {
	var d doubt
	var logged []int
	for second, sign := range "xxxx.xxxxxxxx.xxxxxx" {
		if d.due(sign == 'x', time.Unix(int64(second), 0)) {
			logged = append(logged, second)
		}
	}
	assert.Equal(t, []int{10, 19}, logged)
}

// listener is a speaker that notes whether it was told anything.
type listener struct{ told bool }

func (l *listener) AnnounceEVPN(context.Context, []evpn.Route) error { l.told = true; return nil }

func TestARouteIsNotAnnouncedBeforeItsPath(t *testing.T) {
	h, err := New(sampleConfig())
	require.NoError(t, err)
	var bgp listener
	require.ErrorContains(t, announcer{h, &bgp}.AnnounceEVPN(t.Context(), []evpn.Route{via("203.0.113.10/32", 11, 11)}), "not made yet")
	assert.False(t, bgp.told)
	require.NoError(t, announcer{h, &bgp}.AnnounceEVPN(t.Context(), nil))
	assert.True(t, bgp.told, "a withdrawal needs no path")
}

func TestTheHopTakesOnlyWhatItCanDeliver(t *testing.T) {
	c := sampleConfig()
	var verdicts []evpn.Verdict
	for destination, want := range map[string]bool{
		"203.0.113.10/32": true, "203.0.113.1/32": false, "203.0.113.0/24": false, "10.0.0.5/32": false, "2001:db8::10/128": false,
	} {
		assert.Equal(t, want, c.reaches(cidr(destination)), destination)
		verdicts = append(verdicts, evpn.Verdict{Destination: cidr(destination), Reason: evpn.NotLocal})
	}
	verdicts = append(verdicts, evpn.Verdict{Destination: cidr("203.0.113.11/32"), Reason: evpn.WorkloadBound})
	assert.Equal(t, addresses{ip("203.0.113.10"): true}, c.elsewhere(verdicts))

	c.InboundOnly, c.Gateways = true, nil
	assert.True(t, c.reaches(cidr("2001:db8::10/128")))
	assert.False(t, c.reaches(cidr("203.0.113.0/24")))
	assert.Empty(t, c.elsewhere(verdicts), "on a wire, each address answers for itself")
}

func TestNewRefuses(t *testing.T) {
	gateways := func(texts string) func(*Config) {
		return func(c *Config) {
			c.Gateways = nil
			for text := range strings.FieldsSeq(texts) {
				c.Gateways = append(c.Gateways, cidr(text))
			}
		}
	}
	for want, spoil := range map[string]func(*Config){
		"name the provider bridge":  func(c *Config) { c.Bridge = "" },
		"VLAN is 4095":              func(c *Config) { c.VLAN = 4095 },
		"or else choose inbound":    gateways(""),
		"203.0.113.0/24 is not an":  gateways("203.0.113.0/24"),
		"203.0.113.1/32 is not an":  gateways("203.0.113.1/32"),
		"fe80::1/64 is not an":      gateways("fe80::1/64"),
		"203.0.113.129/25 overlaps": gateways("203.0.113.1/24 203.0.113.129/25"),
		"a device or a namespace":   func(c *Config) { c.VRF, c.VRFNamespace = "red", "/run/netns/red" },
		"needs an IPv4 VTEP":        func(c *Config) { c.Agent.Template.VTEP = ip("2001:db8::1") },
		"at the Router's MAC":       func(c *Config) { c.Agent.FloatingIPMAC = true },
		"from 1330 to":              func(c *Config) { c.UnderlayMTU = 1329 },
		"allow 45s or more":         func(c *Config) { c.KillAfter = 44 * time.Second },
		"names of a router":         func(c *Config) { c.Agent.Router = "" },
	} {
		c := sampleConfig()
		spoil(&c)
		_, err := New(c)
		assert.ErrorContains(t, err, want)
	}
}
