package packetlab

import (
	"fmt"
	"testing"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// ExternalSwitch is the switch of the tenant's gateway.
const ExternalSwitch = externalSwitch

// StartBare starts the lab with three chassis as it is before anyone has heard of BGP:
// a tenant with its VMs, and on each node and the leaf an FRR with no configuration.
// With overlay, the external switch has no localnet port.
func StartBare(t testing.TB, overlay bool) *Neutron {
	t.Helper()
	var n *Neutron
	if overlay {
		n = startNodes(t)
		n.OVN.NBCtl(t, "lsp-del", externalLocalnet)
	} else {
		n = startNodes(t, physnet)
	}
	n.addVMs(t)
	n.startClient(t)
	n.leafFRR = lab.StartFRR(t, lab.FRROptions{Namespace: n.leaf, Zebra: true, BFD: true})
	for _, node := range n.Nodes {
		node.FRR = lab.StartFRR(t, lab.FRROptions{Namespace: node.Namespace, Zebra: true, BFD: true})
	}
	n.AwaitGateway(t, n.Nodes[0])
	n.Sync(t)
	return n
}

// LeafFRR returns the leaf's FRR.
func (s *Site) LeafFRR() *lab.FRR { return s.leafFRR }

// Wire runs link number from a node to the leaf, which takes the first address of
// 198.18.number.0/29 and of 2001:db8:fnumber::/64. It returns the node's interface, and
// leaves that out of the bridge, which it makes only because the lab's must be in user space.
func (n *Neutron) Wire(t testing.TB, node *Node, bridge string, number int) (nic string) {
	t.Helper()
	nic, leafs := fmt.Sprint("eth", number), fmt.Sprint(node.Name, "-", number)
	node.AddBridge(t, bridge)
	node.Wire(t, nic, n.leaf, leafs)
	n.leaf.AddAddress(t, leafs, fmt.Sprintf("198.18.%d.1/29", number))
	n.leaf.AddAddress(t, leafs, fmt.Sprintf("2001:db8:f%d::1/64", number))
	return nic
}

// JoinProviderNetwork makes the provider network a real one: it joins all nodes, and the leaf
// is the tenants' default gateway on it. It returns another machine there, at 203.0.113.2.
func (n *Neutron) JoinProviderNetwork(t testing.TB) *lab.Namespace {
	t.Helper()
	n.leaf.IP(t, "link add name provider up type bridge mcast_snooping 0")
	for _, address := range Provider.OnLink() {
		n.leaf.AddAddress(t, "provider", address)
	}
	for _, node := range n.Nodes {
		node.Cable(t, physnet, n.leaf, node.Name)
		n.leaf.IP(t, "link set %s master provider", node.Name)
	}
	machine := lab.NewNamespace(t)
	machine.Connect(t, "eth0", n.leaf, "machine")
	machine.AddAddress(t, "eth0", "203.0.113.2/24")
	n.leaf.IP(t, "link set machine master provider")
	return machine
}
