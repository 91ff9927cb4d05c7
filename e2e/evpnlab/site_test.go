package evpnlab_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestMain(m *testing.M) { packetlab.Main(m) }

// holdTime is that of an agent's own BGP sessions. A busy machine can keep it.
const holdTime = 9 * time.Second

// options say how a site differs from the usual one.
type options struct {
	frr       bool // each chassis runs FRR, and its agent speaks no BGP
	sharedAS  bool // the chassis have one AS, and not one each
	wired     bool // the provider network has a wire to the leaf, which is its gateway
	vlan      int  // the provider network's, if it is tagged
	twoLeaves bool

	// more are provider networks beside the one that the agents serve.
	more []provider
}

// modes are the two ways in which an agent's routes reach the leaf.
var modes = map[string]options{"own speaker": {}, "FRR on the chassis": {frr: true}}

// A site is the whole lab. It is not safe for concurrent use.
type site struct {
	options
	*fabric
	t       testing.TB // what the site was started for; agents last as long
	command string
	ovn     *lab.OVN
	nodes   []*node

	edge      *router // the router that the agents serve
	residents []*vm   // a VM of edge on each node, with floating IPs
	plain     *vm     // a VM of edge on the first node, with none
	neighbour *vm     // another router's VM on the second node, with floating IPs
}

// A node is a chassis and its agent.
type node struct {
	*lab.Chassis
	vtep  netip.Addr
	as    int
	vrf   vrf // with options.frr
	agent *lab.Process
}

// start starts a site, and returns once it carries traffic for every VM.
func start(t testing.TB, opts options) *site {
	t.Helper()
	s := &site{options: opts, t: t, command: packetlab.Command(t)}
	s.fabric, s.ovn = startFabric(t), lab.Start(t, lab.Options{})
	if s.twoLeaves {
		s.addLeaf(t)
	}
	for number := 11; number <= 13; number++ {
		s.addNode(t, number)
	}
	s.addSecurityGroup(t)
	s.addProvider(t, public)
	if s.vlan != 0 {
		s.nb(t, "set Logical_Switch_Port %s-localnet tag_request=%d", public.name, s.vlan)
	}
	if s.wired {
		s.wire(t, public)
	}
	s.edge = s.addRouter(t, "edge", public, 2)
	s.advertise(t, s.edge)
	for i, n := range s.nodes {
		s.residents = append(s.residents, s.bootFloating(t, s.edge, 11+i, n))
	}
	s.plain = s.boot(t, s.edge, 20, s.nodes[0])
	s.neighbour = s.bootFloating(t, s.addRouter(t, "other", public, 3), 30, s.nodes[1])
	// With a security group at both ends, OVN 26.03 recirculates a packet between floating
	// IPs of one chassis nine times, and Open vSwitch in user space allows eight.
	s.nb(t, "--id=@port get Logical_Switch_Port %s -- remove Port_Group vms ports @port", s.neighbour.Name)

	for _, n := range s.nodes {
		s.startAgent(n)
	}
	s.awaitRoutes(t, s.edge.snat, s.gateway())
	s.awaitTraffic(t, append(s.residents, s.neighbour)...)
	s.sync(t)
	return s
}

// addNode adds a chassis whose VTEP and AS end in number.
func (s *site) addNode(t testing.TB, number int) {
	t.Helper()
	n := &node{vtep: underlaySubnet.host(number)[0], as: 65000 + number}
	if s.sharedAS {
		n.as = 65011
	}
	physnets := []string{public.name}
	for _, p := range s.more {
		physnets = append(physnets, p.name)
	}
	n.Chassis = s.ovn.StartChassis(t, lab.ChassisOptions{
		Name: fmt.Sprint("ch", len(s.nodes)+1), Physnets: physnets, Tunnel: netip.PrefixFrom(n.vtep, 24),
	})
	n.Cable(t, lab.Underlay, s.switches, n.Name)
	s.switches.IP(t, "link set %s master underlay", n.Name)
	if s.frr {
		n.vrf = startVRF(t, n.Namespace, n.vtep, "chassis", "192.0.2.11", n.vtep.String(), "65011", fmt.Sprint(n.as))
	}
	s.nodes = append(s.nodes, n)
}

// wire joins every node's bridge for a provider network to the leaf, which becomes
// that network's gateway.
func (s *site) wire(t testing.TB, p provider) {
	t.Helper()
	leaf := s.leaves[0]
	addBridge(t, leaf.Namespace, p.name)
	addAddresses(t, leaf.Namespace, p.name, p.host(1))
	for _, n := range s.nodes {
		n.Cable(t, p.name, leaf.Namespace, p.name+n.Name)
		leaf.IP(t, "link set %s master %s", p.name+n.Name, p.name)
	}
}

// gateway returns the node on which every router's gateway starts.
func (s *site) gateway() *node { return s.nodes[2] }

// sync waits until packets meet everything that was committed.
func (s *site) sync(t testing.TB) {
	t.Helper()
	for _, n := range s.nodes {
		n.Sync(t)
	}
}

// startAgent starts a node's agent, with more flags if there are any.
func (s *site) startAgent(n *node, more ...string) {
	s.t.Helper()
	n.agent = n.Daemon(s.t, n.Name+"-agent", s.command, append(s.agentArgs(n), more...)...)
}

func (s *site) agentArgs(n *node) []string {
	args := []string{
		"evpn", "run", "--sb", s.ovn.SB, "--router", s.edge.name, "--chassis", n.Name, "--vni", "100",
		"--ovs", n.OVS(), "--provider-bridge", public.name,
	}
	if s.wired {
		args = append(args, "--inbound-only")
	} else {
		for _, gateway := range public.host(1).OnLink() {
			args = append(args, "--provider-gateway", gateway)
		}
	}
	if s.vlan != 0 {
		args = append(args, "--provider-vlan", fmt.Sprint(s.vlan))
	}
	if s.frr {
		args = append(args, "--frr-netns", n.vrf.Path())
	} else {
		args = append(args, "--vtep", n.vtep.String(), "--router-mac", lab.MAC(n.vtep.String()), "--rt", "65000:100", "--local-as", fmt.Sprint(n.as))
		for _, l := range s.leaves {
			args = append(args, "--peer", fmt.Sprintf("%v,as=65000,hold-time=%v", l.vtep, holdTime))
		}
	}
	return args
}

// awaitRoutes waits until every leaf sends each of the addresses to these nodes
// and no others.
func (s *site) awaitRoutes(t testing.TB, addrs packetlab.Pair, nodes ...*node) {
	t.Helper()
	var want []netip.Addr
	for _, n := range nodes {
		want = append(want, n.vtep)
	}
	s.await(t, "the leaves' routes", func() error {
		for _, l := range s.leaves {
			routes := l.routes(t)
			for _, addr := range addrs {
				if got := routes[addr.String()]; !slices.Equal(got, want) {
					return fmt.Errorf("%s sends %v to %v, want %v", l.name, addr, got, want)
				}
			}
		}
		return nil
	})
}
