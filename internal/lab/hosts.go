package lab

import (
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// This file has the Northbound rows of three programs that could embed the library,
// modelled on their source of August 2026. Each function returns one transaction,
// which real OVN takes as [Options.Load], and the fake through [Transact]. None
// inserts an NB_Global row or a BGP router.

// OVNKubernetes returns the database of the node "node1" (172.18.0.2) of an
// ovn-kubernetes cluster in shared gateway mode. node2 is remote. Beside the default
// network there are two user-defined ones: "blue" on layer 3, and "red" on layer 2.
//
// Every network's gateway router has the node's own address and MAC address. Flows
// on the node's bridge tell them apart, and OVN does not. A BGP router fits on the
// physical network "physnet" at 172.18.0.254/16.
//
//	subnet         switch                 gateway router  hosts         a workload
//	10.244.0.0/24  node1                  GR_node1        .1 .2 .5      default_web (.5)
//	10.20.0.0/24   blue_node1             GR_blue_node1   .1 .5         blue_web (.5)
//	10.30.0.0/16   red_ovn_layer2_switch  GR_red_node1    .1 .5 .6      red_vm1 (.5); .6 is remote
//	10.244.1.0/24  none: it is node2's
//
// The SNAT rules match only traffic to nodes, so an audit should find nothing.
func OVNKubernetes() []ovsdb.Operation {
	const toNodes = "ip4.dst == $node_ips"
	s := new(Sketch)
	s.Set(wire.AddressSet, "node_ips", ovsdb.Row{"addresses": wire.Set("172.18.0.2", "172.18.0.3")})

	ovnkGateway(s, "")
	ovnkLayer3(s, "", "10.244", "100.64", 0)
	s.SNAT("GR_node1", "172.18.0.2", "10.244.0.5", toNodes)
	s.VM("node1", "k8s-node1", "0a:58:0a:f4:00:02 10.244.0.2")
	s.VM("node1", "default_web", "0a:58:0a:f4:00:05 10.244.0.5")

	ovnkGateway(s, "blue_", "169.254.0.11/32")
	ovnkLayer3(s, "blue_", "10.20", "100.65", 1)
	s.SNAT("GR_blue_node1", "169.254.0.11", "10.20.0.0/16", toNodes)
	s.VM("blue_node1", "blue_web", "0a:58:0a:14:00:05 10.20.0.5")

	// A layer 2 network is one switch on every node, behind a transit router that
	// peers with the gateway router.
	const gateway, transit, sw = "GR_red_node1", "red_transit_router", "red_ovn_layer2_switch"
	ovnkGateway(s, "red_", "169.254.0.13/32")
	s.SNAT(gateway, "169.254.0.13", "10.30.0.0/16", toNodes)
	s.RouterPort(transit, "trtor-"+gateway, "0a:58:64:58:02:04", "100.88.0.4/31")
	s.RouterPort(gateway, "rtotr-"+gateway, "0a:58:64:41:02:02", "100.65.0.2/16", "100.88.0.5/31")
	s.Peer("trtor-"+gateway, "rtotr-"+gateway)
	s.Join(transit, "trtos-"+sw, sw, "stotr-"+sw, "0a:58:0a:1e:00:01", "10.30.0.1/16")
	s.Route(gateway, "10.30.0.0/16", "100.88.0.4", "rtotr-"+gateway)
	s.SourceRoute(transit, "10.30.0.0/16", "100.88.0.5")
	s.VM(sw, "red_vm1", "0a:58:0a:1e:00:05 10.30.0.5")
	s.VM(sw, "red_vm2", "0a:58:0a:1e:00:06 10.30.0.6")
	s.Set(wire.SwitchPort, "red_vm2", ovsdb.Row{"type": "remote"})
	return s.Operations()
}

// ovnkGateway adds the gateway router and the external switch of the network whose names start with prefix.
func ovnkGateway(s *Sketch, prefix string, masquerade ...string) {
	const nodeMAC = "02:42:ac:12:00:02"
	router, external := "GR_"+prefix+"node1", "ext_"+prefix+"node1"
	s.Set(wire.Router, router, ovsdb.Row{"options": wire.Map(pairs{"chassis": "node1", "always_learn_from_arp_request": "false"})})
	s.Join(router, "rtoe-"+router, external, "etor-"+router, nodeMAC, append(masquerade, "172.18.0.2/16")...)
	s.Set(wire.SwitchPort, "etor-"+router, ovsdb.Row{"addresses": wire.Set(nodeMAC)})
	s.Localnet(external, "breth0_"+prefix+"node1", "physnet")
	s.Route(router, "0.0.0.0/0", "172.18.0.1", "rtoe-"+router)
	s.Route(router, "169.254.0.0/17", "169.254.0.4", "rtoe-"+router)
}

// ovnkLayer3 adds a layer 3 network behind its gateway router. pods and join are the
// first two octets of its ranges, and id makes its MAC addresses differ.
func ovnkLayer3(s *Sketch, prefix, pods, join string, id int) {
	cluster, gateway := prefix+"ovn_cluster_router", "GR_"+prefix+"node1"
	node, transit := prefix+"node1", prefix+"transit_switch"
	mac := func(format string) string { return fmt.Sprintf(format, id) }
	s.Set(wire.Switch, node, ovsdb.Row{"other_config": wire.Pair("subnet", pods+".0.0/24")})
	s.Join(gateway, "rtoj-"+gateway, prefix+"join", "jtor-"+gateway, mac("0a:58:64:4%d:00:02"), join+".0.2/16")
	s.Join(cluster, "rtoj-"+cluster, prefix+"join", "jtor-"+cluster, mac("0a:58:64:4%d:00:01"), join+".0.1/16")
	s.Join(cluster, "rtos-"+node, node, "stor-"+node, mac("0a:58:0a:0%d:00:01"), pods+".0.1/24")
	s.Bind("rtos-"+node, "node1", 1)
	s.Join(cluster, prefix+"rtots-node1", transit, prefix+"tstor-node1", mac("0a:58:64:58:0%d:02"), "100.88.0.2/16")
	s.VM(transit, prefix+"tstor-node2", mac("0a:58:64:58:0%d:03 100.88.0.3/16"))
	s.Set(wire.SwitchPort, prefix+"tstor-node2", ovsdb.Row{"type": "remote"})
	s.Route(gateway, pods+".0.0/16", join+".0.1", "")
	s.Route(cluster, pods+".1.0/24", "100.88.0.3", "")
	s.SourceRoute(cluster, pods+".0.0/24", join+".0.2")
}

// KubeOVN returns kube-ovn's default VPC and two custom ones, all with a gateway on
// one external switch. Their default routes go to a physical router. A BGP router fits
// on VLAN 204 of the physical network "external" at 10.5.204.254/24 and fc00:204::fe/64.
//
//	subnet          switch       router       gateway       hosts    a workload
//	192.168.0.0/24  net1         vpc1         10.5.204.101  .1 .2    web.ns1 (.2), behind SNAT
//	fd00:1::/64     net1         vpc1         fc00:204::65  ::1 ::2  web.ns1 (::2)
//	192.168.0.0/24  net2         vpc2         10.5.204.102  .1 .2    web.ns2 (.2)
//	10.16.0.0/16    ovn-default  ovn-cluster  10.5.204.100  .1 .5    dns.kube-system (.5)
//
// A policy sends the default VPC's replies to the node (100.64.0.2), and not out by its gateway.
func KubeOVN() []ovsdb.Operation {
	s := new(Sketch)
	vendor := ovsdb.Row{"external_ids": wire.Pair("vendor", "kube-ovn")}
	patch := func(router, sw, mac string, networks ...string) {
		s.Join(router, router+"-"+sw, sw, sw+"-"+router, mac, networks...)
		s.Set(wire.Router, router, vendor)
		s.Set(wire.Switch, sw, vendor)
		s.Set(wire.RouterPort, router+"-"+sw, vendor)
	}
	// kube-ovn itself sets only tag, which northd 26.03 clears unless tag_request is set.
	s.Localnet("external", "localnet.external", "external")
	s.Set(wire.SwitchPort, "localnet.external", ovsdb.Row{"tag": 204, "tag_request": 204, "external_ids": vendor["external_ids"]})
	patch("ovn-cluster", "external", "02:00:00:00:01:00", "10.5.204.100/24")
	patch("vpc1", "external", "02:00:00:00:01:01", "10.5.204.101/24", "fc00:204::65/64")
	patch("vpc2", "external", "02:00:00:00:01:02", "10.5.204.102/24")
	for _, router := range []string{"ovn-cluster", "vpc1", "vpc2"} {
		s.Bind(router+"-external", "node1", 100)
	}

	patch("vpc1", "net1", "02:00:00:00:02:01", "192.168.0.1/24", "fd00:1::1/64")
	s.VM("net1", "web.ns1", "02:00:00:00:03:01 192.168.0.2 fd00:1::2")
	s.Route("vpc1", "0.0.0.0/0", "10.5.204.1", "")
	s.Route("vpc1", "::/0", "fc00:204::1", "")
	s.Policy("vpc1", 31000, "ip4.dst == 192.168.0.0/24", "allow")
	s.SNAT("vpc1", "10.5.204.111", "192.168.0.0/24", "")

	patch("vpc2", "net2", "02:00:00:00:02:02", "192.168.0.1/24")
	s.VM("net2", "web.ns2", "02:00:00:00:03:02 192.168.0.2")
	s.Route("vpc2", "0.0.0.0/0", "10.5.204.1", "")

	// The default VPC leaves by each node's own port on the switch "join".
	patch("ovn-cluster", "ovn-default", "02:00:00:00:02:03", "10.16.0.1/16")
	patch("ovn-cluster", "join", "02:00:00:00:02:04", "100.64.0.1/16")
	s.VM("join", "node-node1", "02:00:00:00:03:03 100.64.0.2")
	s.VM("ovn-default", "dns.kube-system", "02:00:00:00:03:04 10.16.0.5")
	s.Set("Port_Group", "ovn.default.node1", ovsdb.Row{"ports": s.ref(wire.SwitchPort, "dns.kube-system")})
	s.Route("ovn-cluster", "0.0.0.0/0", "100.64.0.1", "")
	s.Policy("ovn-cluster", 31000, "ip4.dst == 10.16.0.0/16", "allow")
	s.Policy("ovn-cluster", 29000, "ip4.src == $ovn.default.node1_ip4", "reroute", "100.64.0.2")
	return s.Operations()
}

// Incus returns three Incus networks, each with its own router and external switch.
// Network N has the switch incus-netN-ls-int and the router incus-netN-lr. A BGP router
// fits on the physical network "UPLINK" at 192.0.2.254/24 and 2001:db8:f::fe/64.
//
//	subnet           N  gateway         hosts                          a workload
//	10.10.1.0/24     1  192.0.2.11      .1 .2 .50                      c1 (.2, dynamic), c2 (.50)
//	fd42:1::/64      1  2001:db8:f::11  ::1 ::50 ::1266:6aff:fe00:101  c1, c2 (::50)
//	198.51.100.0/28  1  192.0.2.11      none: it is routed to c2
//	10.10.2.0/24     2  192.0.2.12      .1 .2                          c3 (.2, dynamic), behind SNAT
//	10.10.3.0/24     3  192.0.2.13      .1 .2                          c4 (.2), by a host route
//
// The port of workload cM is incus-netN-instance-cM-eth0. Dynamic addresses are
// already filled in as northd would assign them, since the fake assigns none.
func Incus() []ovsdb.Operation {
	s := new(Sketch)
	instance := func(network int, name, addresses, assigned string) {
		port := fmt.Sprintf("incus-net%d-instance-%s-eth0", network, name)
		s.VM(fmt.Sprintf("incus-net%d-ls-int", network), port, addresses)
		if assigned != "" {
			s.Set(wire.SwitchPort, port, ovsdb.Row{"dynamic_addresses": wire.Set(assigned)})
		}
	}
	incusNetwork(s, 1, []string{"192.0.2.11/24", "2001:db8:f::11/64"}, []string{"10.10.1.1/24", "fd42:1::1/64"})
	s.Set(wire.Switch, "incus-net1-ls-int", ovsdb.Row{
		"other_config": wire.Map(pairs{"subnet": "10.10.1.0/24", "ipv6_prefix": "fd42:1::/64", "exclude_ips": "10.10.1.50"}),
	})
	s.Route("incus-net1-lr", "::/0", "2001:db8:f::1", "incus-net1-lr-lrp-ext")
	instance(1, "c1", "10:66:6a:00:01:01 dynamic", "10:66:6a:00:01:01 10.10.1.2 fd42:1::1266:6aff:fe00:101")
	instance(1, "c2", "10:66:6a:00:01:02 10.10.1.50 fd42:1::50", "")
	s.Route("incus-net1-lr", "198.51.100.0/28", "10.10.1.50", "incus-net1-lr-lrp-int")

	incusNetwork(s, 2, []string{"192.0.2.12/24"}, []string{"10.10.2.1/24"})
	instance(2, "c3", "10:66:6a:00:02:01 dynamic", "10:66:6a:00:02:01 10.10.2.2")
	s.SNAT("incus-net2-lr", "192.0.2.12", "10.10.2.0/24", "")

	// With ipv4.l3only the router holds a /32, discards the subnet, and has a route for each instance.
	incusNetwork(s, 3, []string{"192.0.2.13/24"}, []string{"10.10.3.1/32"})
	instance(3, "c4", "10:66:6a:00:03:01 10.10.3.2", "")
	s.Route("incus-net3-lr", "10.10.3.0/24", "discard", "")
	s.Route("incus-net3-lr", "10.10.3.2/32", "10.10.3.2", "incus-net3-lr-lrp-int")
	return s.Operations()
}

// incusNetwork adds network n, whose router has these external and internal addresses.
func incusNetwork(s *Sketch, n int, external, internal []string) {
	name, mac := fmt.Sprint("incus-net", n), fmt.Sprint("10:66:6a:00:00:0", n)
	router, outside, inside := name+"-lr", name+"-lr-lrp-ext", name+"-lr-lrp-int"
	s.Join(router, outside, name+"-ls-ext", name+"-ls-ext-lsp-router", mac, external...)
	s.Join(router, inside, name+"-ls-int", name+"-ls-int-lsp-router", mac, internal...)
	s.Localnet(name+"-ls-ext", name+"-ls-ext-lsp-provider", "UPLINK")
	s.Add(wire.HAGroup, name, "ha_chassis", wire.HAChassis, ovsdb.Row{"chassis_name": "node1", "priority": 100})
	s.Set(wire.RouterPort, outside, ovsdb.Row{"ha_chassis_group": s.ref(wire.HAGroup, name), "options": wire.Pair("gateway_mtu", "1442")})
	s.Set(wire.SwitchPort, name+"-ls-ext-lsp-router", ovsdb.Row{"options": wire.Map(pairs{"router-port": outside, "nat-addresses": "router"})})
	s.Set(wire.Switch, name+"-ls-int", ovsdb.Row{"other_config": wire.Pair("subnet", fmt.Sprintf("10.10.%d.0/24", n))})
	s.Route(router, "0.0.0.0/0", "192.0.2.1", outside)
	s.Policy(router, 600, fmt.Sprintf("inport == %q && ip4.src == {10.10.%d.0/24, 198.51.100.0/28}", inside, n), "allow")
	s.Policy(router, 600, fmt.Sprintf("inport == %q && ip6.src == fd42:%d::/64", inside, n), "allow")
	s.Policy(router, 500, fmt.Sprintf("inport == %q", inside), "drop")
}
