package evpnlab_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/e2e/packetlab"
	"github.com/ovnleak/ovnleak/internal/lab"
)

const (
	underlayMTU = 1500
	vniMTU      = underlayMTU - 50
	vxlanPort   = 4789
)

// A subnet is a /24 and a /64, each written without the last part of an address.
type subnet [2]string

func (s subnet) host(n int) packetlab.Pair {
	return packetlab.Addrs(fmt.Sprint(s[0], n), fmt.Sprint(s[1], n))
}

var (
	underlaySubnet = subnet{"192.0.2.", "2001:db8:f::"} // only its IPv4 half is used
	clientSubnet   = subnet{"198.51.100.", "2001:db8:c::"}
)

// A vrf is FRR with one L3 VNI, whose VRF is a namespace. A leaf has one, and so
// does a chassis whose agent speaks no BGP.
type vrf struct {
	*lab.Namespace
	frr *lab.FRR
}

// documented returns the FRR configuration that the manual gives for a leaf or a chassis.
func documented(t testing.TB, role string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/evpn-traffic.md")
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(page), "<!-- lab: "+role+" -->\n```frr\n")
	require.True(t, found, "the page has no configuration for a %s", role)
	config, _, _ := strings.Cut(rest, "```")
	return config
}

// startVRF starts FRR on a machine, with the manual's configuration for its role.
// changes holds each text to replace in that, and then its replacement.
func startVRF(t testing.TB, machine *lab.Namespace, vtep netip.Addr, role string, changes ...string) vrf {
	t.Helper()
	ns := lab.NewNamespace(t)
	ns.Sysctl(t, "ipv4/ip_forward", "1")
	ns.Sysctl(t, "ipv6/conf/all/forwarding", "1")
	// A vxlan device keeps its socket in the namespace that asked for it.
	machine.IP(t, "link add vxlan-100 netns %s mtu %d type vxlan id 100 local %v dstport %d nolearning", ns.Path(), vniMTU, vtep, vxlanPort)
	ns.IP(t, "link add br-100 address %s up type bridge", lab.MAC(vtep.String()))
	ns.IP(t, "link set vxlan-100 master br-100 up")

	frr := lab.StartFRR(t, lab.FRROptions{Namespace: machine, Zebra: true, VRFs: map[string]*lab.Namespace{"red": ns}})
	shell := frr.Shell(t, nil, "CONFIG="+strings.NewReplacer(changes...).Replace(documented(t, role)))
	shell.Run(t, `echo "$CONFIG" > evpn.conf; vtysh -f evpn.conf`)
	t.Cleanup(func() {
		if t.Failed() { // while the daemons still run
			t.Logf("FRR at %v:\n%s\n%s", vtep, shell.Run(t, `vtysh -c "show bgp summary" -c "show evpn vni detail" || true`), ns.IP(t, "route show table all type unicast"))
		}
	})
	return vrf{ns, frr}
}

// A leaf routes between the client and the VNI.
type leaf struct {
	vrf
	machine *lab.Namespace
	name    string
	vtep    netip.Addr
	gateway packetlab.Pair // on the client's subnet
}

// fabric is what lies outside the cloud.
type fabric struct {
	// switches holds the bridge "underlay", which joins every VTEP.
	switches *lab.Namespace
	leaves   []*leaf
	client   *packetlab.Host
	pings    packetlab.Pings
}

// startFabric starts a fabric with one leaf, which is the client's gateway.
func startFabric(t testing.TB) *fabric {
	t.Helper()
	f := &fabric{switches: lab.NewNamespace(t)}
	addBridge(t, f.switches, "underlay")
	ns := lab.NewNamespace(t)
	addBridge(t, ns, "eth0")
	f.client = packetlab.NewHost(t, "client", ns, clientSubnet.host(10), &f.pings)
	f.addLeaf(t)
	setGateway(t, ns, f.leaves[0].gateway)
	return f
}

// addLeaf adds a leaf that is on both the underlay and the client's subnet.
func (f *fabric) addLeaf(t testing.TB) {
	t.Helper()
	n := len(f.leaves) + 1
	l := &leaf{machine: lab.NewNamespace(t), name: fmt.Sprint("leaf", n), vtep: underlaySubnet.host(n)[0], gateway: clientSubnet.host(n)}
	l.machine.Connect(t, "eth0", f.switches, l.name)
	f.switches.IP(t, "link set %s master underlay", l.name)
	l.machine.AddAddress(t, "eth0", l.vtep.String()+"/24")
	l.vrf = startVRF(t, l.machine, l.vtep, "leaf", "router-id 192.0.2.1", "router-id "+l.vtep.String())
	l.Connect(t, "client", f.client.Namespace, l.name)
	f.client.IP(t, "link set %s master eth0", l.name)
	addAddresses(t, l.Namespace, "client", l.gateway)
	f.leaves = append(f.leaves, l)
}

// addBridge adds a Linux bridge that can be tapped.
func addBridge(t testing.TB, ns *lab.Namespace, name string) {
	t.Helper()
	ns.IP(t, "link add name %s address %s promisc on up type bridge mcast_snooping 0", name, lab.MAC(ns.Path()+name))
}

func addAddresses(t testing.TB, ns *lab.Namespace, device string, addrs packetlab.Pair) {
	t.Helper()
	for _, addr := range addrs.OnLink() {
		ns.AddAddress(t, device, addr)
	}
}

func setGateway(t testing.TB, ns *lab.Namespace, gateway packetlab.Pair) {
	t.Helper()
	for _, via := range gateway {
		ns.IP(t, "route replace default via %v", via)
	}
}

// await calls ready until it returns nil, for up to a minute.
func (f *fabric) await(t testing.TB, what string, ready func() error) {
	t.Helper()
	f.leaves[0].frr.Await(t, what, ready)
}

// routes returns the VTEPs to which the VRF's kernel sends each prefix that it has
// from BGP. A host route's key is an address.
func (v vrf) routes(t testing.TB) map[string][]netip.Addr {
	t.Helper()
	const bgp = 186 // RTPROT_BGP
	type hop struct{ Gateway netip.Addr }
	var table []struct {
		hop
		Dst      string
		NextHops []hop
	}
	require.NoError(t, json.Unmarshal([]byte(v.IP(t, "-json route show table all protocol %d", bgp)), &table))
	routes := map[string][]netip.Addr{}
	for _, route := range table {
		for _, h := range append(route.NextHops, route.hop) {
			if h.Gateway.IsValid() {
				routes[route.Dst] = append(routes[route.Dst], h.Gateway.Unmap())
			}
		}
	}
	return routes
}
