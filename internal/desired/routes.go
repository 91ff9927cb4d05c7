package desired

import (
	"cmp"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// routes gives each leak exactly one route, and every other subnet none. In external mode no leak has one.
func (p producer) routes() {
	for _, s := range p.Subnets {
		group := diff.Group{Subnet: s.ID, Have: p.Rows.RoutesOf(s.ID), Mark: p.ownerMark(), Settled: s.Settled}
		if s.After != nil && !p.external() {
			if p.bgp.Row == nil {
				continue // its route went with the router
			}
			if err := cmp.Or(p.handoffNameTaken(*s.After), p.routeHazard(*s.After)); err != nil {
				p.out.Warnings.AddRefusal(leak.Broken, finding.About(s.ID, err))
				group.Settled = false
			} else {
				group.Want = []diff.Row{p.route(s)}
			}
		}
		p.out.Routes = append(p.out.Routes, group)
	}
}

// Exit returns the next hop of a leak's route, and the port that it leaves by.
// They are [nb.Discard] and "" for a route that drops its traffic.
func (w World) Exit(r ledger.Record) (nextHop, port string) {
	switch {
	case r.Handoff.Port != "":
		return r.Handoff.NextHop.String(), r.Handoff.Port
	case r.Leak.Handoff, r.Leak.GatewayLost && w.Settings.DiscardWithoutGateway:
		return nb.Discard, ""
	}
	return r.Leak.NextHop.String(), r.Leak.Provider
}

// route returns a leak's route. It carries a copy of the record, from which a
// lost ledger can be rebuilt.
func (p producer) route(s Subnet) diff.Row {
	nextHop, port := p.Exit(*s.After)
	return diff.Row{
		Table: wire.StaticRoute, Parent: p.bgp.UUID(),
		Columns: nb.Columns{
			"ip_prefix": nb.Set(s.After.Leak.CIDR.String()), "nexthop": nb.Set(nextHop), "output_port": nb.Set(port),
			"policy": nil, "route_table": nil,
			"external_ids": nb.Map(map[string]string{ledger.MarkRouter: p.bgp.Name, ledger.MarkSubnet: s.ID}),
		},
		Notes: nb.Map(map[string]string{ledger.MarkKind: ledger.KindRoute, ledger.MarkRecord: s.Text}),
	}
}
