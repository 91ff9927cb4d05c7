package audit

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/leak"
)

// auditPath follows a leak's traffic from the BGP router to its subnet.
func (a *auditor) auditPath(r ledger.Record) {
	l, sw := r.Leak, a.rows.Switch(r.SwitchUUID)
	router := a.rows.TenantRouter(l, sw)
	a.auditOverlap(l)
	a.auditGateway(r, router)
	if !a.reaches(router, sw, l.CIDR) {
		a.Add(leak.InterfaceMissing, leak.Broken, l.SubnetID,
			"its router %q has no interface on %v; attach the subnet again, or stop leaking it", l.RouterID, l.CIDR)
		return
	}
	if !router.Enabled() {
		a.Add(leak.RouterDown, leak.Broken, l.SubnetID,
			"its router %q is disabled, so its traffic is dropped; enable the router, or stop leaking it", l.RouterID)
	}
	a.auditFloatingIPs(r, router)
	for _, nat := range a.nats(router) {
		if nat.Type() == "snat" && nat.Logical().Overlaps(l.CIDR) {
			a.Add(leak.SNAT, leak.Info, l.SubnetID,
				"its outbound connections show the router's address %v; turn SNAT off on the router to keep their own", nat.External())
			break
		}
	}
}

func (a *auditor) auditOverlap(l leak.Leak) {
	err, severity := a.domain.CheckOverlap(l), leak.Critical
	if overlap := (*leak.OverlapError)(nil); errors.As(err, &overlap) && overlap.Other.Bits() < l.CIDR.Bits() {
		severity = leak.Warning // the leak is the longer match, so it still gets its own traffic
	}
	a.AddRefusal(severity, err)
}

// auditGateway checks that the leak's router, and nobody else, answers for its next hop.
func (a *auditor) auditGateway(r ledger.Record, own nb.Router) {
	l := r.Leak
	provider := a.rows.BGPRouter().Port(l.Provider)
	if a.domain.Settings.Advertise == leak.External { // only the gateway itself shows which segment counts
		if provider = a.rows.GatewayOf(r); provider.Row == nil && own.Row != nil {
			a.AddGatewayLost(l)
			return
		}
	}
	_, exit := a.state.World().Exit(r)
	holder, held := a.holdersOn(a.rows.SegmentOf(provider)).of(l.NextHop, own)
	byOwn := held && own.Row != nil && holder.Router == own
	switch mismatch := a.state.SegmentMismatch(r); {
	case held && !byOwn && exit == l.Provider:
		a.Add(leak.NextHopTaken, leak.Critical, l.SubnetID,
			"its next hop %v now belongs to %s, which receives its traffic; stop leaking it, or give it its router's present gateway", l.NextHop, holder.Name)
	case byOwn && l.GatewayLost:
		a.Add(leak.GatewayLost, leak.Warning, l.SubnetID, "its router has the gateway %v again, and the ledger says otherwise; enable it again", l.NextHop)
	case mismatch != nil:
		a.AddRefusal(leak.Broken, mismatch)
	case l.Handoff && !l.GatewayLost: // it needs only its router's port, which the repair has looked for
	case l.GatewayLost, !held && provider.Row != nil: // without the provider port, its segment is unknown
		a.AddGatewayLost(l)
	}
}

// reaches reports whether a router has an interface on a subnet, or a route to it
// that is not a default route.
func (a *auditor) reaches(router nb.Router, sw nb.Switch, cidr netip.Prefix) bool {
	leadsThere := func(route nb.Route) bool { return route.Prefix().Bits() > 0 && route.Prefix().Overlaps(cidr) }
	return a.rows.HasInterface(router, sw, cidr) || slices.ContainsFunc(nb.As[nb.Route](a.rows.Children(router.Row, "static_routes")), leadsThere)
}

// nats returns a router's NAT rules by their external address.
func (a *auditor) nats(router nb.Router) []nb.NAT {
	nats := nb.As[nb.NAT](a.rows.Children(router.Row, "nat"))
	slices.SortFunc(nats, func(x, y nb.NAT) int { return x.External().Compare(y.External()) })
	return nats
}

// holders are the occupants of one segment, by address.
type holders map[netip.Addr][]nb.Occupant

// of returns who takes the traffic for an address. If there are several, it prefers one
// other than the leak's own router, since such a rival may take the leak's traffic.
func (h holders) of(addr netip.Addr, own nb.Router) (nb.Occupant, bool) {
	all := slices.SortedFunc(slices.Values(h[addr]), func(x, y nb.Occupant) int { return strings.Compare(x.Name, y.Name) })
	if all = slices.DeleteFunc(all, func(x nb.Occupant) bool { return x.SNAT }); len(all) == 0 {
		return nb.Occupant{}, false
	}
	return all[max(0, slices.IndexFunc(all, func(x nb.Occupant) bool { return x.Router != own }))], true
}

func (a *auditor) holdersOn(segment nb.Segment) holders {
	if a.holders[segment] == nil {
		a.holders[segment] = a.rows.Occupants(segment)
	}
	return a.holders[segment]
}
