package packetlab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// The client's addresses, beside each node's Entry.
var (
	// Stranger is outside the ranges that the tenant's security group lets in.
	Stranger = Addrs("192.0.2.200", "2001:db8:c::200")

	allowed       = [2]string{"192.0.2.0/25", "2001:db8:c::/120"}
	clientAddrs   = Addrs("192.0.2.10", "2001:db8:c::10")
	clientGateway = Addrs("192.0.2.1", "2001:db8:c::1")
)

// The hosts on the link between a node and the leaf.
const (
	leafHost = 1 + iota
	frrHost
	ovnHost // the node's router
)

// uplink returns the addresses of a host on the node's link to the leaf.
func (node *Node) uplink(host int) Pair {
	return Addrs(fmt.Sprintf("198.18.%d.%d", node.number, host), fmt.Sprintf("2001:db8:f%d::%d", node.number, host))
}

// One session over IPv4 carries both families. BFD has the timers of OVN's
// tunnels, three misses at one a second, which a busy machine can keep.
const (
	neutronLeafConfig = `
debug bgp neighbor-events
route-map from-nodes permit 10
 set ipv6 next-hop prefer-global
router bgp 65000
 no bgp ebgp-requires-policy
 neighbor nodes peer-group
 neighbor nodes remote-as 64999
 neighbor nodes passive
 neighbor nodes bfd 3 1000 1000
%s
 address-family ipv6 unicast
  neighbor nodes activate
  neighbor nodes route-map from-nodes in
`
	// As in Neutron's example, only host routes get out. It takes the leaf's
	// address, and the table.
	nodeConfig = `
debug bgp neighbor-events
bgp route-map delay-timer 1
ip prefix-list only-host-prefixes permit 0.0.0.0/0 ge 32
ipv6 prefix-list only-host-prefixes permit ::/0 ge 128
router bgp 64999
 no bgp ebgp-requires-policy
 neighbor uplink peer-group
 neighbor uplink remote-as 65000
 neighbor uplink timers connect 1
 neighbor uplink bfd 3 1000 1000
 neighbor %[1]v peer-group uplink
 address-family ipv4 unicast
  redistribute connected
  redistribute table-direct %[2]d
  neighbor uplink prefix-list only-host-prefixes out
 address-family ipv6 unicast
  redistribute connected
  redistribute table-direct %[2]d
  neighbor uplink activate
  neighbor uplink prefix-list only-host-prefixes out
`
)

// startFabric cables the client and the nodes to the leaf, and starts BGP.
func (n *Neutron) startFabric(t testing.TB) {
	t.Helper()
	n.startClient(t)
	var peers []netip.Addr
	var neighbours string
	for _, node := range n.Nodes {
		n.cableUplink(t, node)
		node.runAgent(t)
		peers = append(peers, node.uplink(frrHost)[0])
		neighbours += fmt.Sprintf(" neighbor %v peer-group nodes\n", node.uplink(frrHost)[0])
	}
	n.leafFRR = lab.StartFRR(t, lab.FRROptions{Namespace: n.leaf, Zebra: true, BFD: true, Config: fmt.Sprintf(neutronLeafConfig, neighbours)})
	for _, node := range n.Nodes {
		node.FRR = lab.StartFRR(t, lab.FRROptions{Namespace: node.Namespace, Zebra: true, BFD: true,
			Config: fmt.Sprintf(nodeConfig, node.uplink(leafHost)[0], table)})
	}
	n.awaitSessions(t, peers...)
	n.Await(t, "BFD", func() error {
		var states map[netip.Addr]struct{ PeerBFDInfo struct{ Status string } }
		n.leafFRR.JSON(t, "show bgp neighbors json", &states)
		for peer, state := range states {
			if status := state.PeerBFDInfo.Status; status != "Up" {
				return fmt.Errorf("with %v it is %q", peer, status)
			}
		}
		return nil
	})
}

// startClient puts the client behind the leaf, which spreads its connections
// over equal routes by their ports.
func (n *Neutron) startClient(t testing.TB) {
	t.Helper()
	ns := lab.NewNamespace(t)
	n.leaf.Connect(t, "client", ns, "eth0")
	n.Client = NewHost(t, "client", ns, clientAddrs, &n.pings)
	// Otherwise a repeated SYN takes another path, which hides a path that loses.
	ns.Sysctl(t, "core/txrehash", "0")
	for _, setting := range []string{"ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv4/fib_multipath_hash_policy", "ipv6/fib_multipath_hash_policy"} {
		n.leaf.Sysctl(t, setting, "1")
	}
	for i := range families {
		n.leaf.AddAddress(t, "client", clientGateway.OnLink()[i])
		ns.AddAddress(t, "eth0", Stranger.OnLink()[i])
		ns.IP(t, "route add default via %v", clientGateway[i])
	}
}

func (n *Neutron) cableUplink(t testing.TB, node *Node) {
	t.Helper()
	node.Cable(t, uplinkBridge, n.leaf, node.Name)
	node.IP(t, "link set %s up", uplinkBridge)
	for i, family := range families {
		n.leaf.AddAddress(t, node.Name, node.uplink(leafHost).OnLink()[i])
		node.AddAddress(t, uplinkBridge, node.uplink(frrHost).OnLink()[i])
		node.IP(t, "address add %v dev lo", node.Loopback[i])

		n.Client.AddAddress(t, "eth0", node.Entry.OnLink()[i])
		n.leaf.IP(t, "%s rule add from %v table %d", family.flag, node.Entry[i], node.number)
		n.leaf.IP(t, "route add default via %v table %d", node.uplink(frrHost)[i], node.number)
	}
}

// Via returns the names of the nodes over which the leaf spreads traffic for a
// prefix, in order. It returns none if the leaf has no route to exactly that.
func (n *Neutron) Via(t testing.TB, prefix netip.Prefix) (nodes []string) {
	t.Helper()
	type hop struct{ Dev string }
	var routes []struct {
		hop
		NextHops []hop
	}
	require.NoError(t, json.Unmarshal([]byte(n.leaf.IP(t, "-json %s route show exact %v", familyOf(prefix.Addr()).flag, prefix)), &routes))
	for _, route := range routes {
		for _, h := range append(route.NextHops, route.hop) {
			if h.Dev != "" { // the leaf's interfaces are named after the nodes
				nodes = append(nodes, h.Dev)
			}
		}
	}
	slices.Sort(nodes)
	return nodes
}
