package audit

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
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
	_, exit := a.state.World().Exit(r)
	holder, held := a.holdersOn(a.rows.SegmentOf(provider)).of(l.NextHop, own)
	byOwn := held && own.Row != nil && holder.router == own
	switch mismatch := a.state.SegmentMismatch(r); {
	case held && !byOwn && exit == l.Provider:
		a.Add(leak.NextHopTaken, leak.Critical, l.SubnetID,
			"its next hop %v now belongs to %s, which receives its traffic; stop leaking it, or give it its router's present gateway", l.NextHop, holder.name)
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

// holder is something that answers for an address.
type holder struct {
	name   string
	router nb.Router // set if the address is a router's own
}

// holders are those of one segment, by address.
type holders map[netip.Addr][]holder

// of returns the holder of an address. If there are several, it prefers one other
// than the leak's own router, since such a rival may take the leak's traffic.
func (h holders) of(addr netip.Addr, own nb.Router) (holder, bool) {
	all := slices.SortedFunc(slices.Values(h[addr]), func(x, y holder) int { return strings.Compare(x.name, y.name) })
	if len(all) == 0 {
		return holder{}, false
	}
	return all[max(0, slices.IndexFunc(all, func(x holder) bool { return x.router != own }))], true
}

func (a *auditor) holdersOn(segment nb.Segment) holders {
	if found, known := a.holders[segment]; known {
		return found
	}
	found := holders{}
	for _, sw := range nb.As[nb.Switch](a.rows.Table(wire.Switch)) {
		if a.rows.Segment(sw) != segment {
			continue
		}
		for _, p := range a.rows.Ports(sw) {
			router := a.rows.RouterOf(a.rows.Faces(p))
			h := holder{fmt.Sprintf("port %q", p.Name()), router}
			if router.Row != nil {
				h.name = fmt.Sprintf("router %q", router.Name())
			}
			for _, addr := range a.rows.Addresses(p) {
				found[addr] = append(found[addr], h)
			}
			for _, nat := range a.nats(router) {
				if nat.Type() != "snat" {
					found[nat.External()] = append(found[nat.External()], holder{name: "a floating IP of " + h.name})
				}
			}
		}
	}
	a.holders[segment] = found
	return found
}
