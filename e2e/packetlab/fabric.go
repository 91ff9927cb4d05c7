package packetlab

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/frr"
	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
)

const (
	fabric = "fabric" // a switch, a physical network and the chassis's bridge to it
)

// The addresses on the fabric.
var (
	// Uplink is the BGP router's, and the next hop of what the leaf hears.
	Uplink = Addrs("192.0.2.1", "2001:db8:f::1")
	// Forced is the leaf's second pair. It hands packets from these to the BGP
	// router whatever it has heard, as a router with a stale route would.
	Forced = Addrs("192.0.2.4", "2001:db8:f::4")

	leafAddrs    = Addrs("192.0.2.2", "2001:db8:f::2")
	speakerAddrs = Addrs("192.0.2.3", "2001:db8:f::3")
)

// addUplink joins the BGP router to the fabric. ovn-controller writes a router's
// routes only on a chassis that one of its ports is bound to.
func (l *Lab) addUplink(t testing.TB) {
	t.Helper()
	const port, localnet = BGPRouter + "-" + fabric, fabric + "-localnet"
	l.Cloud.Switch(fabric)
	l.Cloud.Attach(BGPRouter, fabric, Uplink.OnLink()...)
	l.OVN.NBCtl(t, "lsp-add", fabric, localnet,
		"--", "set", wire.SwitchPort, localnet, "type=localnet", "addresses=unknown", "options:network_name="+fabric,
		"--", "lrp-set-gateway-chassis", port, chassisName,
		"--", "set", wire.RouterPort, port, `options:dynamic-routing-redistribute=""`,
		// 25.03 takes the table's number from the tunnel key.
		"--", "set", wire.Router, BGPRouter,
		"options:dynamic-routing-vrf-id="+strconv.Itoa(table), "options:requested-tnl-key="+strconv.Itoa(table))
}

// Both configurations take the peer's two addresses.
const (
	leafConfig = `
debug bgp neighbor-events
route-map from-chassis permit 10
 set ipv6 next-hop prefer-global
router bgp 65000
 no bgp ebgp-requires-policy
 no bgp default ipv4-unicast
 neighbor %[1]v remote-as 65001
 neighbor %[1]v passive
 neighbor %[2]v remote-as 65001
 neighbor %[2]v passive
 address-family ipv4 unicast
  neighbor %[1]v activate
 address-family ipv6 unicast
  neighbor %[2]v activate
  neighbor %[2]v route-map from-chassis in
`
	// This one then takes the next hops, and the table. from-ovn is the route
	// map that package frr documents.
	speakerConfig = `
debug bgp neighbor-events
bgp route-map delay-timer 1
route-map from-ovn permit 10
 match ip address prefix-list ovnleak
route-map from-ovn permit 20
 match ipv6 address prefix-list ovnleak
` + permitTheRest + `
route-map to-leaf permit 10
 set ip next-hop %[3]v
 set ipv6 next-hop global %[4]v
router bgp 65001
 no bgp ebgp-requires-policy
 no bgp default ipv4-unicast
 neighbor %[1]v remote-as 65000
 neighbor %[1]v timers connect 1
 neighbor %[2]v remote-as 65000
 neighbor %[2]v timers connect 1
 address-family ipv4 unicast
  redistribute table-direct %[5]d route-map from-ovn
  neighbor %[1]v activate
  neighbor %[1]v route-map to-leaf out
 address-family ipv6 unicast
  redistribute table-direct %[5]d route-map from-ovn
  neighbor %[2]v activate
  neighbor %[2]v route-map to-leaf out
`
	permitTheRest = "route-map from-ovn permit 30"
)

// startFabric cables the leaf to the chassis, and has them speak BGP.
func (l *Lab) startFabric(t testing.TB) {
	t.Helper()
	leaf := l.leaf
	l.chassis.Cable(t, fabric, leaf, "eth0")
	l.chassis.IP(t, "link set %s up", fabric)
	l.Leaf = NewHost(t, "leaf", leaf, leafAddrs, &l.pings)
	for i, family := range families {
		l.chassis.AddAddress(t, fabric, speakerAddrs.OnLink()[i])
		leaf.AddAddress(t, "eth0", Forced.OnLink()[i])
		leaf.IP(t, "%s rule add from %v table 1", family.flag, Forced[i])
		leaf.IP(t, "route add default via %v table 1", Uplink[i])
	}

	l.leafFRR = lab.StartFRR(t, lab.FRROptions{Namespace: l.leaf, Zebra: true,
		Config: fmt.Sprintf(leafConfig, speakerAddrs[0], speakerAddrs[1])})
	l.speaker = lab.StartFRR(t, lab.FRROptions{Namespace: l.chassis.Namespace, Zebra: true,
		Config: fmt.Sprintf(speakerConfig, leafAddrs[0], leafAddrs[1], Uplink[0], Uplink[1], table)})
	l.awaitSessions(t, speakerAddrs[:]...)
}

// Filter loads into the chassis's FRR what `ovnleak frr` prints for the present
// leaks, and returns that text. From now on, nothing else gets out.
func (l *Lab) Filter(t testing.TB) string {
	t.Helper()
	settings, err := l.Manager.Settings(t.Context())
	require.NoError(t, err)
	leaks, err := l.Manager.Leaks(t.Context())
	require.NoError(t, err)
	lists, err := frr.Filter{Advertise: settings.Advertise, Leaks: leaks}.Commands()
	require.NoError(t, err)
	l.speaker.Configure(t, lists)
	l.speaker.Configure(t, "no "+permitTheRest)
	return lists
}

// Unfilter lets every route out again.
func (l *Lab) Unfilter(t testing.TB) {
	t.Helper()
	l.speaker.Configure(t, permitTheRest)
}
