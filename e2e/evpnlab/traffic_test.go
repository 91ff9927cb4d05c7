package evpnlab_test

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

// TestTraffic takes one site of each mode through every step, since a site is slow to start.
func TestTraffic(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, mode)
			_ = t.Run("a floating IP's traffic crosses only its VM's chassis", s.testFloatingIPs) &&
				t.Run("SNAT crosses the gateway's chassis", s.testSNAT) &&
				t.Run("another router's SNAT follows its own gateway", s.testOtherGateway) &&
				t.Run("a forwarded port crosses the gateway's chassis", s.testPortForwarding) &&
				t.Run("floating IPs reach each other", s.testBetweenFloatingIPs) &&
				t.Run("traffic follows 20 cold moves", func(t *testing.T) { s.testColdMoves(t, 20) }) &&
				t.Run("IPv6 outlasts a chassis's last IPv4 route", s.testLastIPv4Route) &&
				t.Run("full-size packets cross whole", s.testMTU) &&
				t.Run("a VM cannot reach its chassis", s.testChassisIsOutOfReach) &&
				t.Run("a private source stays out of the fabric", s.testPrivateSource) &&
				t.Run("traffic returns after ovs-vswitchd restarts", s.testSwitchRestart) &&
				t.Run("a killed agent's routes go", s.testKill) &&
				t.Run("a hung agent's routes go", s.testHang)
		})
	}
}

func (s *site) testFloatingIPs(t *testing.T) {
	for _, v := range append(s.residents, s.neighbour) {
		assert.ElementsMatch(t, thereAndBack("leaf1", v.node.Name, "VXLAN"), s.crossings(t, s.both(v)...), v.Name)
	}
}

func (s *site) testSNAT(t *testing.T) {
	assert.ElementsMatch(t, byGateway(s.plain, s.gateway()), s.crossings(t, s.outbound(s.plain)...))
}

// testOtherGateway moves the gateway of a router that the agents do not serve, as Neutron's scheduler would.
func (s *site) testOtherGateway(t *testing.T) {
	other := s.neighbour.router
	v := s.boot(t, other, 31, s.nodes[1])
	for i, n := range []*node{s.nodes[0], s.gateway()} {
		s.nb(t, "lrp-set-gateway-chassis %s-gw %s %d", other.name, n.Name, i+1)
		s.awaitRoutes(t, other.snat, n)
		s.awaitFlows(t, slices.Concat(s.outbound(v), between(v, s.residents[1]))...)
		assert.ElementsMatch(t, byGateway(v, n), s.crossings(t, s.outbound(v)...))

		shown, err := exec.Command(s.command, "evpn", "routes", "--sb", s.ovn.SB, "--router", s.edge.name, "--own-gateways", "-f", "value").Output()
		require.NoError(t, err)
		assert.Contains(t, string(shown), fmt.Sprintf("%v/32 %s GatewayBound", other.snat[0], n.Name))
	}
	s.nb(t, "lrp-del-gateway-chassis %s-gw %s", other.name, s.nodes[0].Name)
	s.nb(t, "lsp-del %s", v.Name) // which takes the security group off the neighbour's switch again
	s.sync(t)
}

func (s *site) testLastIPv4Route(t *testing.T) {
	v := s.residents[0]
	s.nb(t, "lr-nat-del %s dnat_and_snat %v", s.edge.name, v.floating[0])
	s.await(t, "the withdrawal", func() error {
		if vteps := s.leaves[0].routes(t)[v.floating[0].String()]; vteps != nil {
			return fmt.Errorf("the leaf sends it to %v", vteps)
		}
		return nil
	})
	s.awaitFlows(t, s.inbound(v)[1])
	s.nb(t, "lr-nat-add %s dnat_and_snat %v %v %s %s", s.edge.name, v.floating[0], v.Addrs[0], v.Name, lab.MAC(v.floating[0].String()))
	s.awaitTraffic(t, v)
}

// testPortForwarding writes floating IPs that only forward a port as Neutron does: as load balancers.
func (s *site) testPortForwarding(t *testing.T) {
	forwarded := *s.plain
	forwarded.floating = public.host(90)
	for i, addr := range forwarded.floating {
		s.nb(t, "lb-add forward%d %v %v tcp -- lr-lb-add %s forward%[1]d",
			i, netip.AddrPortFrom(addr, packetlab.TCPPort), netip.AddrPortFrom(s.plain.Addrs[i], packetlab.TCPPort), s.edge.name)
	}
	s.awaitRoutes(t, forwarded.floating, s.gateway())
	s.awaitFlows(t, s.inbound(&forwarded)...)
	assert.ElementsMatch(t, byGateway(s.plain, s.gateway()), s.crossings(t, s.inbound(&forwarded)...))

	s.nb(t, "lb-del forward0 -- lb-del forward1")
	s.awaitRoutes(t, forwarded.floating)
}

// byGateway returns the crossings of a VM's traffic that a gateway's chassis translates.
func byGateway(v *vm, gateway *node) []string {
	return slices.Concat(thereAndBack(v.node.Name, gateway.Name, "Geneve"), thereAndBack(gateway.Name, "leaf1", "VXLAN"))
}

func (s *site) testBetweenFloatingIPs(t *testing.T) {
	for _, pair := range [][2]*vm{
		{s.residents[0], s.residents[1]},
		{s.residents[0], s.residents[2]},
		{s.residents[0], s.neighbour},
		{s.residents[2], s.neighbour},
	} {
		a, b := pair[0], pair[1]
		ways := s.crossings(t, slices.Concat(between(a, b), between(b, a))...)
		assert.ElementsMatch(t, thereAndBack(a.node.Name, b.node.Name, "VXLAN"), ways, "%s and %s", a.Name, b.Name)
	}
	// These two have different routers on one chassis.
	assert.Empty(t, s.crossings(t, slices.Concat(between(s.residents[1], s.neighbour), between(s.neighbour, s.residents[1]))...))
	carry(t, slices.Concat(between(s.plain, s.residents[1]), between(s.plain, s.neighbour))...)
}

func (s *site) testColdMoves(t *testing.T, moves int) {
	mover := s.bootFloating(t, s.edge, 40, s.nodes[0])
	s.awaitTraffic(t, mover)
	for move := range moves {
		left := s.residents[move%3] // stays on the node that the mover leaves
		s.moveCold(t, mover, s.nodes[(move+1)%3])
		s.awaitTraffic(t, mover)
		carry(t, s.both(left)...)
		s.awaitFlows(t, slices.Concat(between(left, mover), between(s.neighbour, mover))...)
		require.ElementsMatch(t, thereAndBack("leaf1", mover.node.Name, "VXLAN"), s.crossings(t, s.both(mover)...), "after move %d", move+1)
	}
	mover.node.Unplug(t, mover.Name)
	s.awaitRoutes(t, mover.floating)
}

func (s *site) testKill(t *testing.T) {
	n, resident := s.gateway(), s.residents[2]
	n.agent.Kill()
	killed := time.Now()
	s.awaitRoutes(t, resident.floating)
	s.awaitRoutes(t, s.edge.snat)
	assert.Less(t, time.Since(killed), holdTime)
	carry(t, s.both(s.residents[:2]...)...)

	s.startAgent(n)
	s.awaitTraffic(t, resident)
	s.awaitFlows(t, slices.Concat(s.outbound(s.plain), between(resident, s.neighbour))...)
}

func (s *site) testHang(t *testing.T) {
	n, resident := s.nodes[0], s.residents[0]
	s.restartAgent(t, resident, "--withdraw-after", "2s")

	n.agent.Hang(t)
	require.EqualError(t, n.agent.Wait(t), "signal: killed", "by its watchdog")
	s.awaitRoutes(t, resident.floating)

	s.startAgent(n)
	s.awaitTraffic(t, resident)
}

// restartAgent asks the agent on a VM's node to end, and starts one with more flags.
func (s *site) restartAgent(t *testing.T, v *vm, more ...string) {
	t.Helper()
	v.node.agent.Interrupt(t)
	require.NoError(t, v.node.agent.Wait(t))
	s.awaitRoutes(t, v.floating)
	s.startAgent(v.node, more...)
	s.awaitTraffic(t, v)
}

func (s *site) testSwitchRestart(t *testing.T) {
	s.nodes[1].RestartSwitch(s.t) // the new daemon must outlast this step
	s.awaitTraffic(t, s.residents[1], s.neighbour)
	s.awaitFlows(t, between(s.residents[0], s.neighbour)...)
}

// testMTU gives a VM the client's MTU, as on a VLAN tenant network. Both ends then
// send packets that are too large for the VNI, until they are told so.
func (s *site) testMTU(t *testing.T) {
	v := s.bootFloating(t, s.edge, 41, s.nodes[0])
	v.IP(t, "link set eth0 mtu %d", underlayMTU)
	s.awaitTraffic(t, v)
	tap := s.switches.Tap(t, "underlay")
	for _, f := range s.inbound(v) {
		client, server := connect(t, f, v.Host)
		require.NoError(t, transfer(server, client, 1<<20), "from %v", f.to)
		require.NoError(t, transfer(client, server, 1<<20), "to %v", f.to)

		largest := map[netip.Addr]int{}
		for _, outer := range packets(t, tap) {
			require.False(t, outer.fragment, "%v sent a fragment", outer.from)
			if p, _ := outer.inner(); p.from == f.from || p.from == f.to {
				largest[p.from] = max(largest[p.from], outer.size)
			}
		}
		assert.Equal(t, map[netip.Addr]int{f.from: underlayMTU, f.to: underlayMTU}, largest)
	}
}
