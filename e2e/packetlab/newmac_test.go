package packetlab_test

import (
	"testing"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// A gateway that is made again can have its old addresses and a new MAC. OVN
// announces that for IPv4 only, so the BGP router has to forget the old one.
func TestANewGatewayMACNeedsAgeingForIPv6(t *testing.T) {
	t.Parallel()
	s := newStory(t, leak.Prefixes)
	s.leaking()
	ping := func(family int) packetlab.Ping { return s.Leaf.Ping(s.Leaf.Addrs[family], web1[family]) }

	s.step("The gateway is made again, with a new MAC address.")
	s.Cloud.SetGateway(packetlab.Router)
	s.Sync(t)
	addrs := firstGateway.OnLink()
	s.OVN.NBCtl(t, "lrp-add", packetlab.Router, "new", "0a:00:00:00:00:01", addrs[0], addrs[1],
		"--", "lrp-set-gateway-chassis", "new", "gateway",
		"--", "lsp-add", "public", "new-peer",
		"--", "set", wire.SwitchPort, "new-peer", "type=router", "addresses=router",
		"options:router-port=new", "options:nat-addresses=router")
	s.Sync(t)
	v6 := ping(1)
	s.send([]packetlab.Ping{ping(0)}, []packetlab.Ping{v6})
	s.met(packetlab.Fate{}, v6)

	s.step("The operator has the BGP router age what it learns.")
	s.OVN.NBCtl(t, "set", wire.Router, packetlab.BGPRouter, "options:mac_binding_age_threshold=1")
	s.arrival(v6)
}
