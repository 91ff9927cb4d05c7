package packetlab_test

import (
	"testing"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/stretchr/testify/assert"
)

func TestExternalModeGivesLeakRoutesToANeutronWithNoBGPPlugin(t *testing.T) {
	path := packetlab.Command(t)
	p := &page{cloud: cloud{packetlab.StartBare(t, false), path}}
	controller := p.JoinProviderNetwork(t)
	p.LeafFRR().Configure(t, `router bgp 65000
 no bgp ebgp-requires-policy
 neighbor 203.0.113.2 remote-as 65001
 neighbor 203.0.113.2 passive
 address-family ipv6 unicast
  neighbor 203.0.113.2 activate`)
	before, leaks := p.rows(t), packetlab.Interface.Networks()

	p.ovnleak(t, "settings", "set", "--advertise", "external")
	controller.Daemon(t, "speaker", path, "speaker", "run", "--leaks", "--nb", p.OVN.NB, "--local-as", "65001", "--peer", "203.0.113.1,as=65000")
	p.ovnleak(t, "subnet", "set", "--leak-routes", leaks[0].String())
	assert.Equal(t, leaks[:1], p.awaitHeard(t, leaks[:1], nil), "each subnet is leaked by itself")
	p.ovnleak(t, "subnet", "set", "--leak-routes", leaks[1].String())
	p.awaitHeard(t, leaks, nil)
	p.awaitSixty(t, "both are leaked", p.Nodes...)
	assert.Equal(t, before, p.rows(t))

	p.Schedule(t, p.Nodes[1], p.Nodes[0])
	p.AwaitGateway(t, p.Nodes[1])
	p.awaitSixty(t, "the gateway has moved", p.Nodes...)

	p.OVN.NBCtl(t, "lrp-del", packetlab.GatewayPort)
	p.awaitHeard(t, nil, leaks)
}
