package evpnlab_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTaggedProviderNetwork(t *testing.T) {
	t.Parallel()
	s := start(t, options{vlan: 42})
	s.testFloatingIPs(t)
	s.testSNAT(t)
	s.testBetweenFloatingIPs(t)
	s.testColdMoves(t, 3)
}

func TestChassisThatShareAnAS(t *testing.T) {
	t.Parallel()
	s := start(t, options{sharedAS: true})
	s.testFloatingIPs(t)
	s.testSNAT(t)
	s.testBetweenFloatingIPs(t)
	s.testColdMoves(t, 3)
}

// FRR takes the other chassis's routes for loops, so the leaf's default route must serve.
func TestChassisThatShareAnASAndRunFRR(t *testing.T) {
	t.Parallel()
	s := start(t, options{sharedAS: true, frr: true})
	s.testFloatingIPs(t)
	want := slices.Concat(thereAndBack("ch1", "leaf1", "VXLAN"), thereAndBack("leaf1", "ch2", "VXLAN"))
	for _, other := range []*vm{s.residents[1], s.neighbour} {
		assert.ElementsMatch(t, want, s.crossings(t, between(s.residents[0], other)...), other.Name)
	}
}

func TestInboundOnlyRepliesLeaveByTheWire(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mode.wired = true
			s := start(t, mode)
			mover := s.residents[0]
			for _, to := range []*node{s.nodes[1], s.nodes[2], s.nodes[0]} {
				s.moveCold(t, mover, to)
				s.awaitTraffic(t, mover)
				assert.Equal(t, []string{"leaf1 to " + to.Name + " by VXLAN"}, s.crossings(t, s.both(mover)...))
			}
			carry(t, s.outbound(s.plain)...)
			assert.Empty(t, s.crossings(t, slices.Concat(between(mover, s.neighbour), between(s.neighbour, mover))...), "they too go by the wire")
		})
	}
}

func TestEitherOfTwoLeavesCarriesTheTraffic(t *testing.T) {
	t.Parallel()
	s := start(t, options{twoLeaves: true})
	v := s.residents[0]
	lose := func(lost, left *leaf) {
		setGateway(t, s.client.Namespace, left.gateway)
		lost.frr.Configure(t, "router bgp 65000\n bgp shutdown")
		s.await(t, "the agent to give up "+lost.name, func() error {
			if routes := lost.routes(t); len(routes) > 0 {
				return fmt.Errorf("it still has the routes %v", routes)
			}
			s.awaitFlows(t, s.both(v)...) // a leaf that has just returned is slow to send its routes
			if ways := s.crossings(t, s.both(v)...); !slices.Equal(ways, thereAndBack(v.node.Name, left.name, "VXLAN")) {
				return fmt.Errorf("traffic goes %q", ways)
			}
			return nil
		})
	}
	lose(s.leaves[0], s.leaves[1])
	s.leaves[0].frr.Configure(t, "router bgp 65000\n no bgp shutdown")
	s.awaitTraffic(t, v)
	lose(s.leaves[1], s.leaves[0])
}
