package evpnlab_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

// tenantMTU is what a Geneve tunnel leaves of the underlay's.
const tenantMTU = 1442

// A provider is an external network. Its switch, its physical network and its
// bridge on each chassis have its name, and its gateway is host 1.
type provider struct {
	name string
	subnet
}

var public = provider{"br-ex", subnet{"203.0.113.", "2001:db8::"}}

// A router is a tenant's, with one private network behind it, and SNAT.
type router struct {
	name     string
	provider provider
	private  subnet
	snat     packetlab.Pair // its addresses on the provider network
}

// A vm has a distributed floating IP of each family, or none.
type vm struct {
	*packetlab.Host
	router   *router
	floating packetlab.Pair
	node     *node
}

// nb runs ovn-nbctl with arguments that are formatted and then split at spaces.
func (s *site) nb(t testing.TB, format string, args ...any) {
	t.Helper()
	s.ovn.NBCtl(t, strings.Fields(fmt.Sprintf(format, args...))...)
}

func (s *site) addProvider(t testing.TB, p provider) {
	t.Helper()
	s.nb(t, `ls-add %s -- lsp-add %[1]s %[1]s-localnet
		-- set Logical_Switch_Port %[1]s-localnet type=localnet addresses=unknown options:network_name=%[1]s`, p.name)
}

// addSecurityGroup adds a group that lets everything through, but tracks connections
// as Neutron's groups do.
func (s *site) addSecurityGroup(t testing.TB) {
	t.Helper()
	s.nb(t, `pg-add vms -- acl-add vms from-lport 1002 inport==@vms&&ip allow-related -- acl-add vms to-lport 1002 outport==@vms&&ip allow-related`)
}

// addRouter adds a router with Neutron's options, whose gateway is on the last node.
// number ends its addresses on the provider network, and is in its private ones.
func (s *site) addRouter(t testing.TB, name string, p provider, number int) *router {
	t.Helper()
	r := &router{name, p, subnet{fmt.Sprintf("10.0.%d.", number), fmt.Sprintf("fd00:%d::", number)}, p.host(number)}
	s.nb(t, `ls-add %s-private -- lr-add %[1]s
		-- set Logical_Router %[1]s options:always_learn_from_arp_request=false options:dynamic_neigh_routers=true`, name)
	s.attach(t, r, name+"-gw", p.name, r.snat)
	s.attach(t, r, name+"-in", name+"-private", r.private.host(1))
	s.nb(t, `lrp-set-gateway-chassis %s-gw %s -- set Logical_Switch_Port to-%[1]s-gw options:nat-addresses=router`, name, s.gateway().Name)
	for i, everywhere := range []string{"0.0.0.0/0", "::/0"} {
		s.nb(t, "lr-route-add %s %s %v -- lr-nat-add %[1]s snat %[4]v %v", name, everywhere, p.host(1)[i], r.snat[i], r.private.host(1).Networks()[i])
	}
	return r
}

func (s *site) attach(t testing.TB, r *router, port, sw string, addrs packetlab.Pair) {
	t.Helper()
	s.nb(t, `lrp-add %s %s %s %s -- lsp-add %s to-%[2]s -- set Logical_Switch_Port to-%[2]s type=router addresses=router options:router-port=%[2]s`,
		r.name, port, lab.MAC(port), strings.Join(addrs.OnLink(), " "), sw)
}

// advertise does to a router what docs/evpn.md says. No address here is both in a load
// balancer and in a NAT rule, so "lb" is safe on OVN 25.03.0 too.
func (s *site) advertise(t testing.TB, r *router) {
	t.Helper()
	s.nb(t, `set Logical_Router %s options:dynamic-routing=true options:dynamic-routing-redistribute=nat,lb`, r.name)
}

// boot starts a VM whose name and addresses end in number. Its eth0 is a bridge, so
// that it keeps its addresses and connections when it is cabled to another node.
func (s *site) boot(t testing.TB, r *router, number int, on *node) *vm {
	t.Helper()
	name, addrs := fmt.Sprint("vm", number), r.private.host(number)
	ns := lab.NewNamespace(t)
	addBridge(t, ns, "eth0")
	ns.IP(t, "link set eth0 address %s mtu %d", lab.MAC(name), tenantMTU)
	v := &vm{Host: packetlab.NewHost(t, name, ns, addrs, &s.pings), router: r}
	setGateway(t, ns, r.private.host(1))

	addresses := fmt.Sprint(lab.MAC(name), " ", addrs[0], " ", addrs[1])
	s.ovn.NBCtl(t, "lsp-add", r.name+"-private", name, "--", "lsp-set-addresses", name, addresses, "--", "lsp-set-port-security", name, addresses)
	s.nb(t, "--id=@port get Logical_Switch_Port %s -- add Port_Group vms ports @port", name)
	s.plug(t, v, on)
	return v
}

// bootFloating starts a VM whose floating IPs also end in number.
func (s *site) bootFloating(t testing.TB, r *router, number int, on *node) *vm {
	t.Helper()
	v := s.boot(t, r, number, on)
	v.floating = r.provider.host(number)
	for i, addr := range v.floating {
		s.nb(t, "lr-nat-add %s dnat_and_snat %v %v %s %s", r.name, addr, v.Addrs[i], v.Name, lab.MAC(addr.String()))
	}
	return v
}

// plug starts a VM on a node. It does not wait for OVN to bind the port.
func (s *site) plug(t testing.TB, v *vm, to *node) {
	t.Helper()
	s.nb(t, "set Logical_Switch_Port %s options:requested-chassis=%s", v.Name, to.Name)
	v.cable(t, to)
	v.runOn(t, to)
	v.addPort(t, to)
}

func (v *vm) cable(t testing.TB, to *node) {
	t.Helper()
	to.Wire(t, v.Name, v.Namespace, to.Name)
	v.Sysctl(t, "ipv6/conf/"+to.Name+"/disable_ipv6", "1")
}

func (v *vm) addPort(t testing.TB, to *node) {
	t.Helper()
	to.VSCtl(t, "add-port", "br-int", v.Name, "--", "set", "Interface", v.Name, "external_ids:iface-id="+v.Name)
}

func (v *vm) runOn(t testing.TB, n *node) {
	t.Helper()
	v.IP(t, "link set %s master eth0", n.Name)
	v.node = n
}

// moveCold stops a VM, and starts it on another node.
func (s *site) moveCold(t testing.TB, v *vm, to *node) {
	t.Helper()
	v.node.Unplug(t, v.Name)
	s.plug(t, v, to)
}

// outside returns the addresses that the rest of the world sees the VM at.
func (v *vm) outside() packetlab.Pair {
	if v.floating[0] == (netip.Addr{}) {
		return v.router.snat
	}
	return v.floating
}
