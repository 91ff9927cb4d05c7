package packetlab

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// Neutron's BGP plugin gives each chassis a router of its own, between that
// chassis's uplink and the BGP router. Policies, not routes, join the two: what
// comes in by the uplink goes to the BGP router, and what the BGP router gets
// from the provider network goes to the router of the chassis that it is on.
//
// The BGP router's provider port is on an interconnect switch. Each chassis
// joins that to the external switch through a bridge that has no NIC, so a frame
// on the provider network never leaves its chassis.
//
// docs/lab.md lists where the lab has to differ from the plugin.
const (
	interconnect = "bgp-ls-interconnect-" + externalSwitch
	deadPort     = BGPRouter + "-dead-lrp"
	uplinkBridge = "br-bgp" // and its physical network
	nodeTable    = 10       // the kernel table of each chassis's own router

	// ProviderPort is the BGP router's port on the interconnect switch.
	ProviderPort = "bgp-lrp-" + BGPRouter + "-to-" + interconnect
)

// The plugin names a port after the two things that it joins.
func routerPortName(from, to string) string { return "bgp-lrp-" + from + "-to-" + to }
func localnetName(sw string) string         { return "bgp-lsp-" + sw + "-localnet" }

func (node *Node) router() string       { return "bgp-lr-" + node.Name }
func (node *Node) uplinkSwitch() string { return "bgp-ls-" + node.Name + "-" + uplinkBridge }
func (node *Node) uplinkPort() string   { return routerPortName(node.router(), node.uplinkSwitch()) }

// innerPort is the port of the node's router that leads to the BGP router, and
// mainPort is its peer.
func (node *Node) innerPort() string { return routerPortName(node.router(), BGPRouter) }
func (node *Node) mainPort() string  { return routerPortName(BGPRouter, node.router()) }

// transit returns addresses for the two ports between the routers, where they
// need any: host 1 is the BGP router, and host 2 the node's.
func (node *Node) transit(host int) Pair {
	return Addrs(fmt.Sprintf("100.64.%d.%d", node.number, host), fmt.Sprintf("fd00:%d::%d", node.number, host))
}

// unnumbered reports whether a policy can name its output port. Without that,
// OVN finds the port by the next hop, so the ports need addresses.
func (n *Neutron) unnumbered() bool {
	return n.nb.Schema().Table("Logical_Router_Policy").Column("output_port") != nil
}

// addPlugin adds the plugin's rows, and does its agent's work on each node.
func (n *Neutron) addPlugin(t testing.TB) {
	t.Helper()
	var s script
	join := func(router, sw string, networks ...string) {
		s.routerPort(router, routerPortName(router, sw), networks...)
		s.patch(sw, "bgp-lsp-"+sw+"-to-"+router, routerPortName(router, sw))
	}
	s.add("lr-add %s -- ls-add %s", BGPRouter, interconnect)
	s.routerPort(BGPRouter, deadPort)
	s.localnet(interconnect, localnetName(interconnect), physnet)
	join(BGPRouter, interconnect)
	s.add("set Logical_Switch_Port bgp-lsp-%s-to-%s options:arp_proxy=%s", interconnect, BGPRouter, Provider.OnLink()[0])
	join(BGPRouter, externalSwitch) // only so that OVN advertises the addresses there

	for _, node := range n.Nodes {
		s.add("lr-add %s -- ls-add %s", node.router(), node.uplinkSwitch())
		s.localnet(node.uplinkSwitch(), localnetName(node.uplinkSwitch()), uplinkBridge)
		join(node.router(), node.uplinkSwitch(), node.uplink(ovnHost).OnLink()...)
		s.add("set Logical_Router_Port %s options:dynamic-routing-port-name=%s external_ids:neutron-bgp-network-name=%[2]s", node.uplinkPort(), uplinkBridge)

		s.add("--id=@%s create HA_Chassis chassis_name=%[1]s priority=10", node.Name)
		s.add("--id=@%s-group create HA_Chassis_Group name=bgp-hcg-%[1]s ha_chassis=@%[1]s", node.Name)
		s.routerPort(BGPRouter, node.mainPort())
		s.add("set Logical_Router_Port %s peer=%s ha_chassis_group=@%s-group external_ids:neutron-bgp-lrp-to-chassis-router=%s",
			node.mainPort(), node.innerPort(), node.Name, node.router())
		s.routerPort(node.router(), node.innerPort())
		s.add("set Logical_Router_Port %s peer=%s options:dynamic-routing-no-learning=true", node.innerPort(), node.mainPort())
		if !n.unnumbered() {
			// With addresses, the first port must be kept from advertising them.
			s.add(`set Logical_Router_Port %s networks=%s options:dynamic-routing-redistribute=""`, node.mainPort(), node.transit(1).set())
			s.add("set Logical_Router_Port %s networks=%s", node.innerPort(), node.transit(2).set())
		}
	}
	n.OVN.NBCtl(t, s...)
	n.FullSync(t)
}

// set returns the addresses as the value of a router port's networks.
func (p Pair) set() string { return fmt.Sprintf("%q,%q", p.OnLink()[0], p.OnLink()[1]) }

// FullSync does in one transaction what the plugin does whenever Neutron starts.
// It empties the routes and policies of the plugin's routers, puts back the
// plugin's own, and replaces those routers' options and the provider port's
// networks. It does not wait.
func (n *Neutron) FullSync(t testing.TB) {
	t.Helper()
	var s script
	reset := func(router string, table int, options ...string) {
		s.add("clear Logical_Router %s static_routes policies", router)
		s.add("set Logical_Router %s options={dynamic-routing=true,dynamic-routing-vrf-id=%d,%s}", router, table, strings.Join(options, ","))
	}
	reset(BGPRouter, table, `dynamic-routing-redistribute="connected-as-host,nat"`, "dynamic-routing-redistribute-local-only=true",
		fmt.Sprint("requested-tnl-key=", table)) // from which OVN 25.03.0 takes the table's number
	s.add("set Logical_Router_Port %s networks=%q", ProviderPort, Provider.OnLink()[0])

	// A packet meets the policies only if it has a route, so there is a placeholder.
	s.add(`--id=@placeholder create Logical_Router_Static_Route ip_prefix=0.0.0.0/0 nexthop="%v"`, linkLocal(t, deadPort))
	s.add("add Logical_Router %s static_routes @placeholder", BGPRouter)

	reroute := func(router, match, by, to string, numbered Pair) {
		const create = "--id=@%s create Logical_Router_Policy priority=10 action=reroute match=%q nexthops=%q"
		if n.unnumbered() {
			s.add("--id=@port-%s get Logical_Router_Port %[1]s", by)
			s.add(create+" output_port=@port-%[1]s", by, match, linkLocal(t, to).String())
			s.add("add Logical_Router %s policies @%s", router, by)
			return
		}
		for i, ip := range []string{"ip4", "ip6"} {
			s.add(create, by+ip, match+" && "+ip, numbered[i].String())
			s.add("add Logical_Router %s policies @%s", router, by+ip)
		}
	}
	for _, node := range n.Nodes {
		reset(node.router(), nodeTable, "chassis="+node.Name)
		for i, family := range families { // in a cloud, FRR learns these into the router's VRF
			s.add("lr-route-add %s %s %v", node.router(), family.everywhere, node.uplink(leafHost)[i])
		}
		reroute(node.router(), fmt.Sprintf("inport==%q", node.uplinkPort()), node.innerPort(), node.mainPort(), node.transit(1))
		reroute(BGPRouter, fmt.Sprintf("inport==%q && is_chassis_resident(%q)", ProviderPort, "cr-"+node.mainPort()),
			node.mainPort(), node.innerPort(), node.transit(2))
	}
	n.OVN.NBCtl(t, s...)
}

// linkLocal returns the IPv6 address that OVN makes of a router port's MAC.
func linkLocal(t testing.TB, port string) netip.Addr {
	t.Helper()
	mac, err := net.ParseMAC(lab.MAC(port))
	require.NoError(t, err)
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

// runAgent gives a node's bridges the OpenFlow rules that the plugin's agent does.
func (node *Node) runAgent(t testing.TB) {
	t.Helper()
	// Everything that leaves the external switch goes to the BGP router.
	external, bgp := node.Patch(t, externalLocalnet), node.Patch(t, localnetName(interconnect))
	node.SetFlows(t, physnet,
		fmt.Sprintf("in_port=%s actions=mod_dl_dst:%s,output:%s", external, lab.MAC(ProviderPort), bgp),
		fmt.Sprintf("in_port=%s actions=output:%s", bgp, external))

	// The leaf's next hop is FRR's address. The bridge gives the node's router
	// whatever arrives there and is not for a neighbour on the link.
	toRouter := fmt.Sprintf("actions=mod_dl_dst:%s,output:%s", lab.MAC(node.uplinkPort()), node.Patch(t, localnetName(node.uplinkSwitch())))
	link := node.uplink(frrHost).Networks()
	node.SetFlows(t, uplinkBridge,
		"priority=2,arp actions=NORMAL",
		fmt.Sprintf("priority=2,ip,nw_dst=%v actions=NORMAL", link[0]),
		fmt.Sprintf("priority=2,ipv6,ipv6_dst=%v actions=NORMAL", link[1]),
		"priority=2,ipv6,ipv6_dst=fe80::/64 actions=NORMAL",
		"priority=2,ipv6,ipv6_dst=ff02::/16 actions=NORMAL",
		fmt.Sprintf("priority=1,in_port=%s %s", lab.NIC(uplinkBridge), toRouter),
		"priority=0 actions=NORMAL")
}
