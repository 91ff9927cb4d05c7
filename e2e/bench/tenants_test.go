package bench

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/neutron"
)

// Four gateway chassis can be put in 24 orders, and each order needs a handoff port.
const gatewayChassis, chassisOrders = 4, 24

// tenantCloud is a running OVN with the rows of Neutron and its BGP plugin, in
// which every tenant router leaks one IPv4 subnet in prefixes mode.
type tenantCloud struct {
	*lab.OVN
	nb, sb  lab.Transactor
	subnets []leak.Subnet
}

// newTenantCloud gives each router one network with one VM. That keeps the
// cloud's own flows few, so that they do not hide what a delivery adds.
func newTenantCloud(t testing.TB, routers int, delivery leak.Delivery) *tenantCloud {
	t.Helper()
	ovn := lab.Start(t, lab.Options{Load: lab.BigCloud(lab.BigCloudOptions{
		Networks: routers, NetworksPerRouter: 1, Ports: 3, Chassis: gatewayChassis, BGPPlugin: true,
	})})
	c := &tenantCloud{OVN: ovn, nb: ovn.Client(t), sb: ovn.SBClient(t)}
	model, err := neutron.Read(t.Context(), c.nb)
	require.NoError(t, err)
	for id, s := range model.Subnets {
		if netip.MustParsePrefix("10.0.0.0/8").Overlaps(s.CIDR) {
			c.subnets = append(c.subnets, model.Candidates(id)[0])
		}
	}
	require.Len(t, c.subnets, routers)
	c.deliverBy(t, delivery)
	syncTo(t, manager(t, c.nb), c.subnets)
	return c
}

// deliverBy chooses a delivery, which converts the leaks that exist.
func (c *tenantCloud) deliverBy(t testing.TB, delivery leak.Delivery) {
	t.Helper()
	_, err := manager(t, c.nb).Configure(t.Context(), func(s *leak.Settings) { s.Advertise, s.Delivery = leak.Prefixes, delivery })
	require.NoError(t, err)
}

// flows waits for northd, and returns the number of logical flows.
func (c *tenantCloud) flows(t testing.TB) float64 {
	t.Helper()
	c.Sync(t)
	return float64(len(lab.Transact(t, c.sb, wire.Select("Logical_Flow", nil))[0].Rows))
}

// handoffPorts returns the UUIDs of the handoff ports.
func (c *tenantCloud) handoffPorts(t testing.TB) []string {
	t.Helper()
	var uuids []string
	for _, port := range wire.Rows(lab.Transact(t, c.nb, wire.Select(wire.RouterPort, []string{"name"}))[0]) {
		if strings.HasPrefix(port.String("name"), "ovnleak-handoff-") {
			uuids = append(uuids, port.UUID())
		}
	}
	return uuids
}
