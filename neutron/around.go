package neutron

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// loadAround returns a cloud that is right about some subnets, their networks and their
// routers, at the cost of only those rows. What it says of any other is incomplete.
func loadAround(rows *nb.Snapshot, subnetIDs []string) *Cloud {
	var dhcp, routers []*nb.Row
	switches := switchesOf(rows, subnetIDs)
	for _, id := range subnetIDs {
		dhcp = append(dhcp, rows.WithNeutronID(wire.DHCP, id)...)
		for _, port := range rows.WithNeutronID(wire.RouterPort, id) {
			routers = append(routers, rows.Parents(port)...)
		}
	}
	for _, sw := range switches {
		dhcp = append(dhcp, rows.WithNeutronID(wire.DHCP, networkOf(sw))...)
	}
	return loadFrom(rows, distinct(dhcp), switches, distinct(routers))
}

// switchesOf returns the switches that some subnets may be on.
func switchesOf(rows *nb.Snapshot, subnetIDs []string) (switches []*nb.Row) {
	for _, id := range subnetIDs {
		for _, options := range rows.WithNeutronID(wire.DHCP, id) {
			switches = append(switches, rows.Named(wire.Switch, nb.NeutronPrefix+ext(options, "network_id"))...)
		}
		for _, port := range rows.WithNeutronID(wire.RouterPort, id) {
			name := cmp.Or(rows.SwitchOf(nb.RouterPort{Row: port}).Name(), ext(port, "network_name"))
			switches = append(switches, rows.Named(wire.Switch, name)...)
		}
	}
	return distinct(switches)
}

// distinct returns each row once, by UUID.
func distinct(rows []*nb.Row) []*nb.Row {
	slices.SortFunc(rows, func(a, b *nb.Row) int { return cmp.Compare(a.UUID(), b.UUID()) })
	return slices.Compact(rows)
}

// withVMNotes adds to a live snapshot what Neutron notes on the VMs' ports of some
// switches. Only those show a subnet that has neither a router nor DHCP. It passes
// the doubtful prefixes on to [nb.Snapshot.QueryNeutronsNotes].
func withVMNotes(ctx context.Context, db lifecycle.Transactor, rows *nb.Snapshot, switches []*nb.Row, doubtful ...netip.Prefix) (*nb.Snapshot, error) {
	var query []ovsdb.Operation
	for _, sw := range nb.As[nb.Switch](switches) {
		if networkOf(sw.Row) != "" {
			query = append(query, rows.QueryNeutronsNotes(sw, doubtful)...)
		}
	}
	return live.Extend(ctx, rows, query, querying(db))
}
