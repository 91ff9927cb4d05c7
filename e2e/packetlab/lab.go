package packetlab

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovnfake"
)

// The names of the rows that [Start] makes.
const (
	Router = "router" // the tenant's, with no gateway or interface yet
	Switch = "net"    // the tenant's, with no port yet
)

// An [ovnfake.Cloud] puts its gateways on this chassis.
const chassisName = "gateway"

// Lab is the lab with one chassis, whose leaks a test makes through the library.
// It is not safe for concurrent use.
type Lab struct {
	*Site
	Cloud   *ovnfake.Cloud     // writes to OVN what a cloud management system would
	Manager *lifecycle.Manager // makes every leak
	Leaf    *Host

	chassis *lab.Chassis
	speaker *lab.FRR // the chassis's
}

// Start starts a lab in which nothing is leaked, and returns once the leaf has
// its BGP sessions. Everything is removed when the test ends.
func Start(t testing.TB, mode leak.Advertise) *Lab {
	t.Helper()
	l := &Lab{Site: newSite(t)}
	l.Cloud = ovnfake.NewCloud(t, l.nb)
	l.Cloud.BGPRouter(BGPRouter, Provider.OnLink()...)
	l.Cloud.Router(Router)
	l.Cloud.Route(Router, "0.0.0.0/0", Provider[0].String())
	l.Cloud.Route(Router, "::/0", Provider[1].String())
	l.Cloud.Switch(Switch)
	l.addUplink(t)

	l.chassis = l.OVN.StartChassis(t, lab.ChassisOptions{Name: chassisName, Physnets: []string{fabric, physnet}})
	l.startFabric(t)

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

	return l.boot(t, l.chassis, name, mac, addrs, gateway)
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
