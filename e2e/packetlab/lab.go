package packetlab

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The names of the rows that [Start] makes.
const (
	BGPRouter = lifecycle.DefaultRouter
	Router    = "router" // the tenant's, with no gateway or interface yet
	Switch    = "net"    // the tenant's, with no port yet
)

// An [ovnfake.Cloud] puts its gateways on this chassis and physical network.
const (
	chassisName = "gateway"
	physnet     = "physnet1"
)

// Pair is an address of each family.
type Pair [2]netip.Addr

// Addrs parses a Pair.
func Addrs(v4, v6 string) Pair { return Pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)} }

// OnLink returns the addresses as an interface holds them. Every network in the
// lab is a /24 and a /64.
func (p Pair) OnLink() []string { return []string{p[0].String() + "/24", p[1].String() + "/64"} }

// Provider is the BGP router on the provider network, where tenant routers have
// their gateways.
var Provider = Addrs("203.0.113.1", "2001:db8:e::1")

// Lab is a running lab. It is not safe for concurrent use.
type Lab struct {
	OVN     *lab.OVN
	Cloud   *ovnfake.Cloud     // writes to OVN what a cloud management system would
	Manager *lifecycle.Manager // makes every leak
	Leaf    *Host

	nb      client.Client
	chassis *lab.Chassis
	speaker *lab.FRR // the chassis's
	pings   pings
}

// Start starts a lab in which nothing is leaked, and returns once the leaf has
// its BGP sessions. Everything is removed when the test ends.
func Start(t testing.TB, mode leak.Advertise) *Lab {
	t.Helper()
	leaf := lab.NewNamespace(t) // first, so that a test without root ends at once
	l := &Lab{OVN: lab.Start(t, lab.Options{})}
	l.nb = l.OVN.Client(t)
	l.Cloud = ovnfake.NewCloud(t, l.nb)
	l.Cloud.BGPRouter(BGPRouter, Provider.OnLink()...)
	l.Cloud.Router(Router)
	l.Cloud.Route(Router, "0.0.0.0/0", Provider[0].String())
	l.Cloud.Route(Router, "::/0", Provider[1].String())
	l.Cloud.Switch(Switch)
	l.addUplink(t)

	l.chassis = l.OVN.StartChassis(t, chassisName, fabric, physnet)
	l.startFabric(t, leaf)

	var nb lifecycle.Transactor = l.nb
	if !l.OVN.AdvertisesHosts() {
		nb = numbering{nb}
	}
	var err error
	l.Manager, err = lifecycle.New(nb, lifecycle.Config{})
	require.NoError(t, err)
	_, err = l.Manager.Configure(t.Context(), func(s *leak.Settings) {
		s.Advertise = mode
		s.SkipVersionCheck = !l.OVN.AdvertisesHosts()
	})
	require.NoError(t, err)
	return l
}

// Boot adds a port to [Switch], and a VM behind it.
func (l *Lab) Boot(t testing.TB, name string, addrs, gateway Pair) *Host {
	t.Helper()
	l.Cloud.Port(Switch, name, addrs[0].String(), addrs[1].String())
	var mac string
	_, err := fmt.Sscanf(l.OVN.NBCtl(t, "lsp-get-addresses", name), "%s", &mac)
	require.NoError(t, err)

	ns := lab.NewNamespace(t)
	l.chassis.Plug(t, name, ns)
	ns.IP(t, "link set eth0 address %s", mac)
	vm := l.newHost(t, name, ns, addrs)
	for _, via := range gateway {
		ns.IP(t, "route add default via %v", via)
	}
	return vm
}

// Delete unplugs a VM and removes its port.
func (l *Lab) Delete(t testing.TB, vm *Host) {
	t.Helper()
	l.chassis.Unplug(t, vm.Name)
	l.Cloud.DeletePort(Switch, vm.Name)
}

// Sync waits until packets meet everything that was committed. Routes take
// longer to reach the leaf.
func (l *Lab) Sync(t testing.TB) {
	t.Helper()
	l.chassis.Sync(t)
}

// Await calls ready until it returns nil. It fails the test with the last error
// if that takes a minute.
func (l *Lab) Await(t testing.TB, what string, ready func() error) {
	t.Helper()
	l.speaker.Await(t, what, ready)
}
