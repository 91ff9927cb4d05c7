package packetlab

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// Neutron is the lab with three chassis, on the rows that Neutron and its BGP
// plugin write. A test makes its leaks with the ovnleak command. It is not safe
// for concurrent use.
type Neutron struct {
	*Site
	Client *Host // behind the leaf
	Nodes  []*Node

	// Floating is a second VM on the last node. It has [FloatingIP].
	Floating *Host
}

// Node is a chassis, with its FRR and its VM.
type Node struct {
	*lab.Chassis
	FRR *lab.FRR
	VM  *Host

	// Entry is a pair of the client's addresses. The leaf hands packets from them
	// to this node, whatever it has heard.
	Entry Pair

	// Loopback is the node's own pair of addresses, which its FRR advertises.
	Loopback Pair

	number int // from 1
}

// StartNeutron starts a lab in which nothing is leaked, and the tenant's gateway
// is on the first node, with the second as its standby. It returns once the leaf
// has its BGP sessions. Everything is removed when the test ends.
func StartNeutron(t testing.TB) *Neutron {
	t.Helper()
	n := startNodes(t, uplinkBridge, physnet)
	n.addPlugin(t)
	n.addVMs(t)
	n.startFabric(t)
	n.AwaitGateway(t, n.Nodes[0])
	n.Sync(t)
	return n
}

// startNodes starts three chassis on some physical networks, and adds the tenant.
func startNodes(t testing.TB, physnets ...string) *Neutron {
	t.Helper()
	n := &Neutron{Site: newSite(t)}
	underlay := lab.NewNamespace(t)
	underlay.IP(t, "link add name switch up type bridge")
	for number := 1; number <= 3; number++ {
		node := &Node{
			number:   number,
			Entry:    Addrs(fmt.Sprint("192.0.2.1", number), fmt.Sprint("2001:db8:c::1", number)),
			Loopback: Addrs(fmt.Sprint("198.51.100.", number), fmt.Sprint("2001:db8:d::", number)),
			Chassis: n.OVN.StartChassis(t, lab.ChassisOptions{
				Name: fmt.Sprint("ch", number), Physnets: physnets,
				Tunnel: netip.MustParsePrefix(fmt.Sprintf("198.19.0.%d/24", number)),
			}),
		}
		node.Cable(t, lab.Underlay, underlay, node.Name)
		underlay.IP(t, "link set %s master switch", node.Name)
		n.Nodes = append(n.Nodes, node)
	}

	n.addTenant(t)
	n.Schedule(t, n.Nodes[0], n.Nodes[1])
	return n
}

func (n *Neutron) addVMs(t testing.TB) {
	t.Helper()
	for _, node := range n.Nodes {
		node.VM = n.addVM(t, node, node.number)
	}
	n.Floating = n.addVM(t, n.Nodes[2], 4)
	n.addFloatingIP(t, n.Floating)
}

// Sync waits until packets meet everything that was committed. Routes take
// longer to reach the leaf. No node may be frozen.
func (n *Neutron) Sync(t testing.TB) {
	t.Helper()
	for _, node := range n.Nodes {
		node.Sync(t)
	}
}

// Bound returns the router ports that have a list of chassis, such as
// [GatewayPort], and that a node has claimed.
func (n *Neutron) Bound(t testing.TB, node *Node) []string {
	t.Helper()
	chassis := n.OVN.SBCtl(t, "get", "Chassis", node.Name, "_uuid")
	ports := strings.Fields(n.OVN.SBCtl(t, "--bare", "--columns=logical_port", "find", "Port_Binding", "type=chassisredirect", "chassis="+chassis))
	for i, port := range ports {
		ports[i] = strings.TrimPrefix(port, "cr-")
	}
	return ports
}

// AwaitGateway waits until a node has claimed [GatewayPort].
func (n *Neutron) AwaitGateway(t testing.TB, node *Node) {
	t.Helper()
	chassis := n.OVN.SBCtl(t, "get", "Chassis", node.Name, "_uuid")
	n.OVN.SBCtl(t, "wait-until", "Port_Binding", "cr-"+GatewayPort, "chassis="+chassis)
}
