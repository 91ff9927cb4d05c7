package evpnlab_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// awaitLog waits until a node's agent has logged a text so many times.
func (s *site) awaitLog(t *testing.T, n *node, text string, times int) {
	t.Helper()
	s.await(t, "the agent's warning", func() error {
		if log := n.agent.Log(); strings.Count(log, text) < times {
			return fmt.Errorf("too few of %q in\n%s", text, log)
		}
		return nil
	})
}

func TestASecondAgentIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t, options{frr: true})
	n := s.nodes[0]
	for flags, want := range map[string]string{"--provider-vlan 7": "may serve VNI 100", "--vni 200": "may serve VLAN 0 of bridge br-ex"} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var said strings.Builder
		second := exec.CommandContext(ctx, s.command, append(s.agentArgs(n), strings.Fields(flags)...)...)
		second.Stderr = &said
		require.NoError(t, n.Do(second.Start))
		require.Error(t, second.Wait())
		assert.Contains(t, said.String(), want)
		carry(t, s.both(s.residents[0])...)
	}
}

func TestRoutesThatAreFlushedFromFRRsVRFReturn(t *testing.T) {
	t.Parallel()
	s := start(t, options{frr: true})
	n := s.nodes[2]
	ours := func() string { return n.vrf.IP(t, "route show table all protocol 201") }
	before := ours()
	require.NotEmpty(t, before)
	n.vrf.IP(t, "-4 route flush protocol 201")
	s.await(t, "the routes", func() error {
		if now := ours(); now != before {
			return errors.New("the VRF has\n" + now)
		}
		return nil
	})
	s.awaitTraffic(t, s.residents[2])
}

func TestRoutesThatCarryNothingAreLogged(t *testing.T) {
	t.Parallel()
	const silent, stranded = "OVN does not answer", "no way back"
	s := start(t, options{})
	wrong, right := s.nodes[0], s.nodes[1]
	wrong.agent.Kill()
	s.startAgent(wrong, "--provider-vlan", "7")
	s.awaitLog(t, wrong, silent, 1)
	assert.NotContains(t, right.agent.Log(), silent)

	warnings := strings.Count(right.agent.Log(), stranded) // a busy machine may have been slow to start
	s.leaves[0].frr.Configure(t, "router bgp 65000 vrf red\n address-family l2vpn evpn\n  no default-originate ipv6")
	s.awaitLog(t, right, stranded, warnings+1)
}

// The hop has a route to each other chassis's addresses, which only its own VMs may use.
func TestTheHopPassesNothingOnForTheFabric(t *testing.T) {
	t.Parallel()
	s := start(t, options{})
	leaf, near, far := s.leaves[0], s.residents[0], s.residents[1]
	misroute := fmt.Sprintf("%v via %v dev br-100 onlink metric 1", far.floating[0], near.node.vtep)
	s.awaitFlows(t, between(near, far)...)
	leaf.IP(t, "route add %s", misroute)
	underlay := s.switches.Tap(t, "underlay")
	s.client.Ping(s.client.Addrs[0], far.floating[0]).Send(t)
	carry(t, s.inbound(near)...) // these follow the ping through the same hop

	var senders []string
	for _, outer := range packets(t, underlay) {
		if p, _ := outer.inner(); p.from == s.client.Addrs[0] && p.to == far.floating[0] && p.protocol != tcp {
			senders = append(senders, outer.from.String())
		}
	}
	assert.Equal(t, []string{leaf.vtep.String()}, senders)
}
