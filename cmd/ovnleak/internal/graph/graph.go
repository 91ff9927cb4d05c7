// Package graph draws a BGP router's leaks for Graphviz. It does no I/O.
//
// The picture follows traffic from the fabric, left to right: the chassis where it can
// enter, the BGP router, a provider network, one or more of a tenant's routers, and the
// leaked subnet. An audit's findings colour the leaks, and those that name no subnet
// colour the BGP router. The other nodes are not judged.
package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/discover"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/planner"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

type drawing struct {
	*Graph
	rows *nb.Snapshot
	bgp  *node
}

// Draw returns the graph of the subnets with these IDs, or without IDs of every leak.
// Only the state of a live view has Neutron's names.
func Draw(state *planner.State, findings []leak.Finding, subnetIDs ...string) *Graph {
	d := drawing{Graph: &Graph{byKey: map[key]*node{}, joined: map[edge]bool{}}, rows: state.Rows()}
	wanted := func(id string) bool { return len(subnetIDs) == 0 || slices.Contains(subnetIDs, id) }
	d.bgp = d.bgpRouter(state)
	d.chassis(state.Base())
	if len(subnetIDs) == 0 {
		for _, port := range d.rows.BGPRouter().Ports { // also those that no leak uses
			if len(d.rows.GatewaysOn(d.rows.SegmentOf(port))) > 0 && len(addresses(port)) > 0 {
				d.provider(port, nb.RouterPort{})
			}
		}
	}

	records := state.Suspended()
	leaks, _ := state.Leaks() // a finding tells of any that cannot be read
	for _, l := range leaks {
		records = append(records, state.Record(l.SubnetID))
	}
	slices.SortStableFunc(records, func(a, b ledger.Record) int { return wire.ComparePrefixes(a.Leak.CIDR, b.Leak.CIDR) })
	for _, r := range records {
		if wanted(r.Leak.SubnetID) {
			d.leak(r)
		}
	}

	for _, f := range findings {
		n := d.bgp
		if f.SubnetID != "" {
			if !wanted(f.SubnetID) {
				continue
			}
			if n = d.byKey[key{leakShape, f.SubnetID}]; n == nil { // its record is unreadable, or its switch is gone
				n = d.node(leakShape, f.SubnetID, f.SubnetID)
			}
		}
		n.judged, n.findings = true, append(n.findings, f)
	}
	if slices.ContainsFunc(d.bgp.findings, func(f leak.Finding) bool { return f.Severity >= leak.Broken }) {
		for k, n := range d.byKey { // no leak is known to be healthy
			if k.shape == leakShape && !slices.ContainsFunc(n.findings, func(f leak.Finding) bool { return f.Severity > leak.Info }) {
				n.judged = false
			}
		}
	}
	for _, id := range subnetIDs {
		if d.byKey[key{leakShape, id}] == nil {
			d.node(leakShape, id, id, "not leaked")
		}
	}
	return d.Graph
}

func (d drawing) bgpRouter(state *planner.State) *node {
	lines := []string{"BGP router", d.rows.BGPRouter().Name}
	if settings, err := state.Settings(); err == nil && settings.Advertise == leak.External {
		lines = []string{"BGP outside OVN"}
	} else if err == nil {
		lines = append(lines, fmt.Sprint("advertises ", settings.Advertise))
	}
	n := d.node(bgpShape, "", lines...)
	n.judged = true
	return n
}

// chassis adds the chassis at which traffic can enter: those with an uplink, or for someone
// else's BGP router, those to which its ports are bound.
func (d drawing) chassis(base *ledger.Base) {
	if base != nil {
		for _, u := range base.Uplinks {
			n := d.node(chassisShape, u.Chassis, "chassis "+chassisName(u.Chassis))
			for _, peer := range u.Peers {
				d.node(chassisShape, u.Chassis, fmt.Sprintf("%s: peer %v", u.PhysicalNetwork, peer))
			}
			d.join(edge{from: n, to: d.bgp})
		}
		return
	}
	for _, port := range d.rows.BGPRouter().Ports {
		for _, name := range d.rows.Chassis(port) {
			d.join(edge{from: d.node(chassisShape, name, "chassis "+chassisName(name)), to: d.bgp})
		}
	}
}

// provider adds the network of the BGP router's port, or failing that of a tenant's
// gateway. If neither is on a switch, it returns the BGP router.
func (d drawing) provider(port, gateway nb.RouterPort) *node {
	sw := cmp.Or(d.rows.SwitchOf(port), d.rows.SwitchOf(gateway))
	if sw.Row == nil {
		return d.bgp
	}
	id, lines := sw.UUID(), []string{"provider " + displayName(sw.Row)}
	if segment := d.rows.Segment(sw); segment.Physical != "" {
		id, lines = segment.String(), []string{"provider " + segment.Physical}
		if segment.VLAN != "" {
			lines = append(lines, "VLAN "+segment.VLAN)
		}
	}
	n := d.node(providerShape, id, append(lines, addresses(port)...)...)
	d.join(edge{from: d.bgp, to: n})
	return n
}

// leak adds a leak and the way to it. An edge is dashed where the rows show no way.
func (d drawing) leak(r ledger.Record) {
	l, sw := r.Leak, d.rows.Switch(r.SwitchUUID)
	n := d.node(leakShape, l.SubnetID, l.CIDR.String(), subnetName(l, sw))
	n.judged = true

	first := d.rows.TenantRouter(l, sw)
	gateway := d.rows.Gateway(first, l.NextHop)
	entry := edge{from: d.provider(d.rows.BGPRouter().Port(l.Provider), gateway), to: n, dashed: gateway.Row == nil}
	if first.Row == nil {
		d.join(entry)
		return
	}
	entry.to = d.router(first, d.gatewayLines(gateway, l)...)
	d.join(entry)

	last, way := entry.to, d.rows.Way(first, sw, l.CIDR)
	for _, router := range way[min(1, len(way)):] {
		next := d.router(router)
		d.join(edge{from: last, to: next})
		last = next
	}
	d.join(edge{from: last, to: n, dashed: len(way) == 0})
}

func (d drawing) router(r nb.Router, lines ...string) *node {
	return d.node(routerShape, r.UUID(), append([]string{"router " + displayName(r.Row)}, lines...)...)
}

// gatewayLines describes a leak's gateway: its chassis, the preferred one first, and its address.
func (d drawing) gatewayLines(gateway nb.RouterPort, l leak.Leak) (lines []string) {
	if gateway.Row == nil {
		return nil
	}
	chassis := d.rows.Chassis(gateway)
	if pinned := d.rows.RouterOf(gateway).Option("chassis"); pinned != "" {
		chassis = []string{pinned}
	}
	for i, name := range chassis {
		chassis[i] = chassisName(name)
	}
	if len(chassis) > 0 {
		lines = append(lines, "on "+strings.Join(chassis, ", "))
	}
	if l.Handoff {
		return append(lines, l.NextHop.String()+" by handoff")
	}
	return append(lines, l.NextHop.String())
}

// subnetName returns the name of a leak's switch, and enough of its ID to give to a command.
func subnetName(l leak.Leak, sw nb.Switch) string {
	name := cmp.Or(displayName(sw.Row), l.Switch)
	switch {
	case discover.Made(l): // the ID only repeats the switch and the prefix
		return name
	case nb.OnNeutronsSwitch(l):
		return fmt.Sprintf("%.8s on %s", l.SubnetID, name)
	}
	return l.SubnetID + " on " + name
}

// chassisName shortens a system-id that is a UUID, as most are.
func chassisName(systemID string) string {
	if ovsdb.IsValidUUID(systemID) {
		return systemID[:8]
	}
	return systemID
}

// displayName returns the name that Neutron shows for a router or switch, or else the row's.
func displayName(row *nb.Row) string {
	return cmp.Or(row.ExternalID("neutron:router_name"), row.ExternalID("neutron:network_name"), row.Name())
}

// addresses returns a port's addresses, other than link-local ones.
func addresses(port nb.RouterPort) (texts []string) {
	for _, network := range slices.SortedFunc(slices.Values(port.Networks()), wire.ComparePrefixes) {
		if !network.Addr().IsLinkLocalUnicast() {
			texts = append(texts, network.String())
		}
	}
	return texts
}
