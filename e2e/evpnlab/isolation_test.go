package evpnlab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

// hopPort is the port that an agent adds to the provider bridge.
const hopPort = "ovnleak100"

// promiscuity is the count, in ip's output, of those who take all of an interface's frames.
var promiscuity = regexp.MustCompile(`promiscuity \d+`)

// family returns an address's place in a [packetlab.Pair].
func family(addr netip.Addr) int {
	if addr.Is4() {
		return 0
	}
	return 1
}

// pingPast sends pings from a VM until a tap has seen each of them leave OVN.
func (s *site) pingPast(t *testing.T, tap *lab.Tap, v *vm, targets ...netip.Addr) (pings []packetlab.Ping) {
	t.Helper()
	for _, to := range targets {
		ping := v.Ping(v.Addrs[family(to)], to)
		s.await(t, "a ping to leave OVN", func() error {
			ping.Send(t)
			if !slices.ContainsFunc(packets(t, tap), func(p packet) bool { return p.to == to }) {
				return fmt.Errorf("that to %v has not", to)
			}
			return nil
		})
		pings = append(pings, ping)
	}
	return pings
}

// testChassisIsOutOfReach gives the fabric a way to a chassis's addresses and its
// VTEP, which the client can use and a VM on that chassis must not.
func (s *site) testChassisIsOutOfReach(t *testing.T) {
	n, v, leaf := s.nodes[0], s.residents[0], s.leaves[0]
	management := subnet{"198.18.0.", "2001:db8:d::"}
	n.Connect(t, "eth0", leaf.Namespace, "management")
	addAddresses(t, leaf.Namespace, "management", management.host(1))
	chassis := packetlab.NewHost(t, n.Name, n.Namespace, management.host(11), &s.pings)
	leaf.IP(t, "route add %v via %v", n.vtep, chassis.Addrs[0])
	s.restartAgent(t, v) // a running one takes up to a second to see new addresses

	// The chassis reads its pings in order, so once it has seen the client's, it
	// would have seen the VM's.
	check := func(when string) {
		for _, ping := range s.pingPast(t, n.Tap(t, hopPort), v, chassis.Addrs[0], chassis.Addrs[1], n.vtep) {
			control := s.client.Ping(s.client.Addrs[family(ping.To)], ping.To)
			s.await(t, "the client's ping", func() error {
				if control.Send(t); control.Fate().Host != n.Name {
					return fmt.Errorf("that to %v has not arrived", ping.To)
				}
				return nil
			})
			assert.Zero(t, ping.Fate(), "to %v, %s", ping.To, when)
		}
	}
	check("while the agent runs")

	// The port outlasts the agent, and OVN still knows the gateway's MAC address.
	listeners := func() string { return promiscuity.FindString(n.IP(t, "-details link show %s", hopPort)) }
	withHop := listeners()
	n.agent.Kill()
	s.await(t, "the hop to end", func() error {
		if listeners() == withHop {
			return errors.New("it still holds the port")
		}
		return nil
	})
	check("after the agent was killed")
	s.startAgent(n)
	s.awaitTraffic(t, v)
}

// testPrivateSource takes SNAT away from a router, which then lets out its VM's own addresses.
func (s *site) testPrivateSource(t *testing.T) {
	r := s.addRouter(t, "bare", public, 4)
	s.nb(t, "lr-nat-del %s", r.name)
	v, resident := s.boot(t, r, 50, s.gateway()), s.residents[2]

	// leaked returns the VM's addresses that reach the fabric when it pings the client.
	leaked := func() (sources []netip.Addr) {
		underlay := s.switches.Tap(t, "underlay")
		s.pingPast(t, v.node.Tap(t, hopPort), v, s.client.Addrs[:]...)
		carry(t, s.outbound(resident)...) // these follow the pings through the same hop
		for _, outer := range packets(t, underlay) {
			if p, tunnel := outer.inner(); tunnel == "VXLAN" && slices.Contains(v.Addrs[:], p.from) {
				sources = append(sources, p.from)
			}
		}
		slices.SortFunc(sources, netip.Addr.Compare)
		return slices.Compact(sources)
	}
	assert.Empty(t, leaked())

	// The control: an agent that is told that they are the provider's lets them out.
	ours := r.private.host(254).OnLink()
	s.restartAgent(t, resident, "--provider-gateway", ours[0], "--provider-gateway", ours[1])
	require.Equal(t, v.Addrs[:], leaked())
	s.restartAgent(t, resident)
}
