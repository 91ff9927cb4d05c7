package packetlab

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// The rows that Neutron's ML2/OVN driver writes for one external network and one
// tenant. They have the shape of those in testdata/neutron-cloud, with words
// where Neutron has UUIDs.
const (
	externalSwitch   = "neutron-public"
	externalLocalnet = "provnet-public"
	tenantSwitch     = "neutron-private"
	tenantRouter     = "neutron-router"
	securityGroup    = "pg_default"
	dropGroup        = "neutron_pg_drop"

	// GatewayPort is the tenant router's port on the external network.
	GatewayPort = "lrp-gateway"
)

// The tenant's addresses.
var (
	// Gateway is the tenant router on the external network. It is also the source
	// of the IPv4 connections that VMs open.
	Gateway = Addrs("203.0.113.10", "2001:db8:e::10")
	// Interface is the tenant router on the tenant's network.
	Interface = Addrs("10.1.1.1", "2001:db8:1::1")
	// FloatingIP is distributed: its VM's chassis translates it, not the gateway's.
	FloatingIP = netip.MustParseAddr("203.0.113.50")
)

// subnetID names the subnet of one family on the network "public" or "private".
func subnetID(network string, family int) string { return network + [...]string{"-v4", "-v6"}[family] }

// addTenant adds the networks, the router and the security group.
func (n *Neutron) addTenant(t testing.TB) {
	t.Helper()
	var s script
	s.network("public", "flat", Provider)
	s.localnet(externalSwitch, externalLocalnet, physnet)
	s.network("private", "geneve", Interface)

	s.add("lr-add %s", tenantRouter)
	s.add(`set Logical_Router %s enabled=true options:always_learn_from_arp_request=false
		options:dynamic_neigh_routers=true options:mac_binding_age_threshold=0`, tenantRouter)
	s.mark(wire.Router, tenantRouter, "router_name", "router")
	s.tenantPort("gateway", "public", Gateway.OnLink(), subnetID("public", 0), subnetID("public", 1))
	s.add("set Logical_Router_Port %s options:gateway_mtu=%d options:reside-on-redirect-chassis=true", GatewayPort, tenantMTU)
	s.add("set Logical_Switch_Port gateway options:nat-addresses=router options:exclude-lb-vips-from-garp=true")
	for i, family := range families {
		id := subnetID("private", i)
		s.tenantPort("interface-"+id, "private", Interface.OnLink()[i:i+1], id)
		s.add("lr-route-add %s %s %v", tenantRouter, family.everywhere, Provider[i])
	}
	s.add("lr-nat-add %s snat %v %v", tenantRouter, Gateway[0], Interface.Networks()[0])

	// The group lets everything out, and lets in TCP to one port from the allowed ranges.
	s.add("pg-add %s -- pg-add %s", dropGroup, securityGroup)
	for direction, port := range map[string]string{"from-lport": "inport", "to-lport": "outport"} {
		s.add("acl-add %s %s 1001 %s drop", dropGroup, direction, fmt.Sprintf("%s == @%s && ip", port, dropGroup))
	}
	for i, ip := range []string{"ip4", "ip6"} {
		s.add("acl-add %s from-lport 1002 %s allow-related", securityGroup, fmt.Sprintf("inport == @%s && %s", securityGroup, ip))
		s.add("acl-add %s to-lport 1002 %s allow-related", securityGroup,
			fmt.Sprintf("outport == @%s && %s && %[2]s.src == %v && tcp && tcp.dst == %d", securityGroup, ip, allowed[i], TCPPort))
	}
	n.OVN.NBCtl(t, s...)
}

// network adds a network with a subnet of each family.
func (s *script) network(id, kind string, gateway Pair) {
	sw := "neutron-" + id
	s.add("ls-add %s", sw)
	s.mark(wire.Switch, sw, "network_name", id, "provnet-network-type", kind)
	for i, cidr := range gateway.Networks() {
		s.add(`create DHCP_Options cidr="%v" external_ids:subnet_id=%s external_ids:"neutron:network_id"=%s`, cidr, subnetID(id, i), id)
		if cidr.Addr().Is4() {
			*s = append(*s, "options:router="+gateway[i].String())
		}
	}
}

// tenantPort joins the tenant router to a network.
func (s *script) tenantPort(id, network string, addrs []string, subnetIDs ...string) {
	port, sw := "lrp-"+id, "neutron-"+network
	external, owner := "False", "network:router_interface"
	if sw == externalSwitch {
		external, owner = "True", "network:router_gateway"
	}
	s.routerPort(tenantRouter, port, addrs...)
	s.mark(wire.RouterPort, port, "is_ext_gw", external, "network_name", sw, "router_name", "router", "subnet_ids", strings.Join(subnetIDs, " "))
	s.patch(sw, id, port)
	s.mark(wire.SwitchPort, id, "cidrs", strings.Join(addrs, " "), "device_id", "router", "device_owner", owner, "network_name", sw)
}

// addVM boots a VM on a node. Its name and addresses end in number.
func (n *Neutron) addVM(t testing.TB, node *Node, number int) *Host {
	t.Helper()
	name := fmt.Sprint("vm", number)
	addrs := Addrs(fmt.Sprint("10.1.1.1", number), fmt.Sprint("2001:db8:1::1", number))
	var s script
	s.add("lsp-add %s %s", tenantSwitch, name)
	s.add("set Logical_Switch_Port %s addresses=%[2]q port_security=%[2]q options:requested-chassis=%s",
		name, fmt.Sprint(lab.MAC(name), " ", addrs[0], " ", addrs[1]), node.Name)
	s.mark(wire.SwitchPort, name, "cidrs", strings.Join(addrs.OnLink(), " "), "device_owner", "compute:nova", "network_name", tenantSwitch)
	s.add("--id=@port get Logical_Switch_Port %s", name)
	s.add("add Port_Group %s ports @port -- add Port_Group %s ports @port", dropGroup, securityGroup)
	n.OVN.NBCtl(t, s...)
	return n.boot(t, node.Chassis, name, lab.MAC(name), addrs, Interface)
}

func (n *Neutron) addFloatingIP(t testing.TB, vm *Host) {
	t.Helper()
	var s script
	s.add("--id=@gateway get Logical_Router_Port %s", GatewayPort)
	s.add(`--id=@nat create NAT type=dnat_and_snat external_ip=%v logical_ip=%v logical_port=%s external_mac=%q gateway_port=@gateway
		external_ids:"neutron:fip_id"=fip external_ids:"neutron:fip_network_id"=public external_ids:"neutron:fip_port_id"=%[3]s`,
		FloatingIP, vm.Addrs[0], vm.Name, lab.MAC("fip"))
	s.add("add Logical_Router %s nat @nat", tenantRouter)
	n.OVN.NBCtl(t, s...)
}

// Schedule makes these nodes the chassis of the tenant's gateway, the preferred
// one first, as Neutron's scheduler does. It does not wait.
func (n *Neutron) Schedule(t testing.TB, nodes ...*Node) {
	t.Helper()
	var s script
	for _, old := range strings.Fields(n.OVN.NBCtl(t, "--bare", "--columns=name", "list", "Gateway_Chassis")) {
		name, ours := strings.CutPrefix(old, GatewayPort+"-")
		if ours && !slices.ContainsFunc(nodes, func(node *Node) bool { return node.Name == name }) {
			s.add("lrp-del-gateway-chassis %s %s", GatewayPort, name)
		}
	}
	for i, node := range nodes {
		s.add("lrp-set-gateway-chassis %s %s %d", GatewayPort, node.Name, len(nodes)-i)
	}
	n.OVN.NBCtl(t, s...)
}
