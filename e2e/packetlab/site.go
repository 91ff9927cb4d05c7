package packetlab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// BGPRouter is the name of the BGP router.
const BGPRouter = lifecycle.DefaultRouter

const (
	physnet   = "physnet1" // the provider network's, and each chassis's bridge to it
	table     = 42         // the kernel table that ovn-controller fills for FRR
	tenantMTU = 1442       // what a Geneve tunnel leaves of 1500 bytes
)

// Pair is an address of each family.
type Pair [2]netip.Addr

// Addrs parses a Pair.
func Addrs(v4, v6 string) Pair { return Pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// OnLink returns the addresses as an interface holds them. Every network in the
// lab is a /24 and a /64.
func (p Pair) OnLink() []string { return []string{p[0].String() + "/24", p[1].String() + "/64"} }

// Networks returns the subnets that the addresses are in.
func (p Pair) Networks() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(p[0], 24).Masked(), netip.PrefixFrom(p[1], 64).Masked()}
}

// Provider is the BGP router on the provider network, where tenant routers have
// their gateways.
var Provider = Addrs("203.0.113.1", "2001:db8:e::1")

// Site is what both labs have: OVN's control plane, and a leaf that runs FRR.
type Site struct {
	OVN *lab.OVN

	nb      client.Client
	leaf    *lab.Namespace
	leafFRR *lab.FRR // each lab starts it, with a configuration of its own
	pings   Pings
}

func newSite(t testing.TB) *Site {
	t.Helper()
	leaf := lab.NewNamespace(t) // first, so that a test without root ends at once
	ovn := lab.Start(t, lab.Options{})
	return &Site{OVN: ovn, nb: ovn.Client(t), leaf: leaf}
}

// Await calls ready until it returns nil. It fails the test with the last error
// if that takes a minute.
func (s *Site) Await(t testing.TB, what string, ready func() error) {
	t.Helper()
	s.leafFRR.Await(t, what, ready)
}

// awaitSessions waits until the leaf has a BGP session with each of these peers.
func (s *Site) awaitSessions(t testing.TB, addrs ...netip.Addr) {
	t.Helper()
	s.Await(t, "the leaf's BGP sessions", func() error {
		var peers map[netip.Addr]struct{ BGPState string }
		s.leafFRR.JSON(t, "show bgp neighbors json", &peers)
		for _, addr := range addrs {
			if state := peers[addr].BGPState; state != "Established" {
				return fmt.Errorf("that with %v is %q", addr, state)
			}
		}
		return nil
	})
}

// Heard returns the routes that the leaf has learned over BGP and given to its
// kernel, in the order of [lab.SortPrefixes].
func (s *Site) Heard(t testing.TB) []netip.Prefix {
	t.Helper()
	const bgp = 186 // RTPROT_BGP
	var prefixes []netip.Prefix
	for _, family := range families {
		var routes []struct{ Dst string }
		require.NoError(t, json.Unmarshal([]byte(s.leaf.IP(t, "-json %s route show protocol %d", family.flag, bgp)), &routes))
		for _, route := range routes {
			if route.Dst == "default" {
				route.Dst = family.everywhere
			}
			p, ok := wire.ParsePrefix(route.Dst)
			require.True(t, ok, "the leaf has a route to %q", route.Dst)
			prefixes = append(prefixes, p)
		}
	}
	return lab.SortPrefixes(prefixes)
}
