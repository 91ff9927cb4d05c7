package audit

import (
	"errors"
	"fmt"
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
	if router.Row == nil {
		router = a.strandedRouter(l)
	}
	a.auditOverlap(l)
	a.auditGateway(r, router)
	way := a.rows.Way(router, sw, l.CIDR)
	if len(way) == 0 {
		if !a.mayReach(router, sw, l.CIDR, map[nb.Router]bool{}) {
			a.Add(leak.InterfaceMissing, leak.Broken, l.SubnetID, "%s; attach the subnet again, or stop leaking it", a.whyUnreached(l, router))
			return
		}
		way = []nb.Router{router}
	}
	for i, r := range way {
		switch {
		case r.Enabled():
		case i == 0:
			a.Add(leak.RouterDown, leak.Broken, l.SubnetID,
				"its router %q is disabled, so its traffic is dropped; enable the router, or stop leaking it", l.RouterID)
		default:
			a.Add(leak.RouterDown, leak.Broken, l.SubnetID,
				"router %q on the way to it is disabled, so its traffic is dropped; enable the router, or stop leaking it", r.Name())
		}
	}
	a.auditFloatingIPs(r, router)
	a.auditSNAT(l, way)
	a.auditPolicies(l, sw, way)
}

// mayReach reports whether a router may get some traffic to a subnet, though the rows do
// not show the whole way. It has a route there, other than a default route, that is no
// dead end.
func (a *auditor) mayReach(router nb.Router, sw nb.Switch, cidr netip.Prefix, seen map[nb.Router]bool) bool {
	if seen[router] {
		return false
	}
	seen[router] = true
	return a.rows.HasInterface(router, sw, cidr) || slices.ContainsFunc(a.rows.Routes(router), func(route nb.Route) bool {
		switch next := a.rows.Neighbour(a.rows.Exit(router, route), route.NextHop()); {
		case route.Prefix().Bits() <= 0 || !route.Prefix().Overlaps(cidr):
			return false
		case nb.IsNeutrons(router.Row): // its extra routes are for its tenant to judge
			return true
		case next.Row != nil:
			return a.mayReach(next, sw, cidr, seen)
		}
		return !a.deadEnd(router, route)
	})
}

// deadEnd reports whether the rows show that nothing gets a route's traffic: it is discarded,
// or sent to a peer that is gone, or to an address that no port of an isolated switch can have.
func (a *auditor) deadEnd(router nb.Router, route nb.Route) bool {
	exit := a.rows.Exit(router, route)
	sw := a.rows.SwitchOf(exit)
	mayAnswer := func(p nb.SwitchPort) bool {
		return p.TakesUnknown() || slices.Contains(a.rows.Addresses(p), route.NextHop())
	}
	switch {
	case route.Text("nexthop") == nb.Discard:
		return true
	case sw.Row == nil:
		return exit.Row != nil && a.rows.Neighbour(exit, route.NextHop()).Row == nil
	}
	return route.NextHop().IsValid() && a.rows.Localnet(sw).Row == nil && !slices.ContainsFunc(a.rows.Ports(sw), mayAnswer)
}

// strandedRouter returns a router that has a leak's next hop, and whose route to the subnet
// is a dead end. When nothing else shows which router is the leak's, it is that one, whose
// way has been cut. It has taken nobody's traffic, since it delivers none.
func (a *auditor) strandedRouter(l leak.Leak) nb.Router {
	for _, router := range a.rows.RoutersWith(l.NextHop) {
		if routes := a.rows.RoutesFor(router, l.CIDR); len(routes) == 1 && a.deadEnd(router, routes[0]) {
			return router
		}
	}
	return nb.Router{}
}

func (a *auditor) whyUnreached(l leak.Leak, router nb.Router) string {
	if routes := a.rows.RoutesFor(router, l.CIDR); len(routes) > 0 && routes[0].NextHop().IsValid() {
		return fmt.Sprintf("its router %q sends %v to %v, from where nothing leads to switch %q", l.RouterID, l.CIDR, routes[0].NextHop(), l.Switch)
	}
	return fmt.Sprintf("its router %q has no interface on %v", l.RouterID, l.CIDR)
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
	holder, held := a.holderOf(l.NextHop, a.rows.SegmentOf(provider), own)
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

// twins reports whether two routers share an address by design. On a node of ovn-kubernetes,
// every network's gateway router has the node's address and MAC address, each on an external
// switch of its own. Flows on the node's bridge then tell their traffic apart.
func (a *auditor) twins(x, y nb.Router, addr netip.Addr) bool {
	p, q := a.rows.Gateway(x, addr), a.rows.Gateway(y, addr)
	onOneChassis := x.Option("chassis") != "" && x.Option("chassis") == y.Option("chassis")
	return onOneChassis && p.Row != nil && q.Row != nil && p.Text("mac") == q.Text("mac") && a.rows.SwitchOf(p) != a.rows.SwitchOf(q)
}

// nats returns a router's NAT rules by their external address.
func (a *auditor) nats(router nb.Router) []nb.NAT {
	nats := nb.As[nb.NAT](a.rows.Children(router.Row, "nat"))
	slices.SortFunc(nats, func(x, y nb.NAT) int { return x.External().Compare(y.External()) })
	return nats
}

// holders are the occupants of one segment, by address.
type holders map[netip.Addr][]nb.Occupant

// holderOf returns who takes the traffic for an address on a segment. If there are several, it
// prefers one other than the leak's own router, since such a rival may take the leak's traffic.
func (a *auditor) holderOf(addr netip.Addr, segment nb.Segment, own nb.Router) (nb.Occupant, bool) {
	all := slices.SortedFunc(slices.Values(a.holdersOn(segment)[addr]), func(x, y nb.Occupant) int { return strings.Compare(x.Name, y.Name) })
	if all = slices.DeleteFunc(all, func(x nb.Occupant) bool { return x.SNAT || a.twins(own, x.Router, addr) }); len(all) == 0 {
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
