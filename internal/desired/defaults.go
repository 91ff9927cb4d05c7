package desired

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/diff"
	"github.com/ovnleak/ovnleak/internal/ledger"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// Neutron's BGP router sends traffic to the fabric by policies, which OVN consults
// only for a packet that has a route. So Neutron gives it a placeholder: a default
// route to the link-local address of one of its own ports, which leads nowhere.
//
// The placeholder names no output port, so northd gives it whichever comes first.
// If that port advertises static routes, the fabric hears a default route. We pin
// it: we make its own port its output port, for as long as any of ours advertises.
//
// Neutron makes a placeholder for IPv4 only. While an IPv6 subnet is leaked, we add
// one for IPv6, or its replies would have no way back.

// placeholderPort returns the port whose link-local address a default route leads
// to. There is none unless the route is a placeholder.
func (w World) placeholderPort(route nb.Route) nb.RouterPort {
	if hop := route.NextHop(); route.Prefix().Bits() == 0 && hop.IsLinkLocalUnicast() {
		for _, port := range w.Rows.BGPRouter().Ports {
			if port.LinkLocal() == hop {
				return port
			}
		}
	}
	return nb.RouterPort{}
}

// pins pins the placeholders in prefixes mode, and otherwise takes our pins back.
func (p producer) pins() {
	needed := p.Settings.Advertise == leak.Prefixes && p.Usage.exits.Len() > 0
	var pins []ledger.Pin
	for _, route := range p.bgp.Routes {
		port := p.placeholderPort(route)
		pin := ledger.Pin{Prefix: route.Prefix(), Port: port.Name()}
		ours := route.OutputPort() == pin.Port && slices.Contains(p.Added.Router.Pins, pin)
		e := diff.Edit{Row: route.Row, Column: "output_port"}
		switch unpinned := port.Row != nil && route.OutputPort() == ""; {
		case needed && unpinned:
			pins, e.Add, e.Step = append(pins, pin), nb.Set(pin.Port), diff.Step{
				Action: diff.Change, Object: diff.Phrase("%v to leave by port %q", route, pin.Port), Damage: diff.Missing,
				Problem: fmt.Sprintf("the placeholder %v has no output port, so OVN may advertise it with the leaks", route),
			}
		case needed && ours:
			pins = append(pins, pin)
			continue
		case ours:
			e.Remove, e.Step = nb.Set(pin.Port), diff.Step{Action: diff.Change, Object: diff.Phrase("%v to have no output port", route)}
		default:
			continue
		}
		p.out.Edits = append(p.out.Edits, e)
		p.out.Facts.Unchanged(route.Row, "nexthop", "output_port")
	}
	p.out.Added.Router.Pins = pins
}

// wayBackMark marks our placeholder. It names no router, since a release that
// predates the placeholder would delete such a route as an orphan.
var wayBackMark = nb.Value{{Key: ledger.MarkKind, Value: ledger.KindWayBack}}

var defaultIPv6 = netip.MustParsePrefix("::/0")

// wayBack keeps an IPv6 placeholder while an IPv6 subnet is leaked, if the router
// has one for IPv4 and no IPv6 default route of anyone else's.
func (p producer) wayBack() {
	group := diff.Group{Mark: wayBackMark, Settled: true}
	var port nb.RouterPort
	needed := p.Usage.ipv6 > 0 && !p.external()
	for _, route := range p.bgp.Routes {
		switch {
		case route.Satisfies("external_ids", wayBackMark):
			group.Have = append(group.Have, route.Row)
		case !route.Ordinary():
		case route.Prefix() == defaultIPv6:
			needed = false
		case port.Row == nil:
			port = p.placeholderPort(route)
		}
	}
	if advertised := lists(p.bgp.Redistributes(port), static) || p.Usage.LeavesBy(port.Name()); needed && port.Row != nil && !advertised {
		group.Want = []diff.Row{{Table: wire.StaticRoute, Parent: p.bgp.UUID(), Columns: nb.Columns{
			"ip_prefix": nb.Set(defaultIPv6.String()), "nexthop": nb.Set(port.LinkLocal().String()), "output_port": nb.Set(port.Name()),
			"policy": nil, "route_table": nil, "external_ids": wayBackMark,
		}}}
	}
	if p.keepsLeaks() || len(group.Want) == 0 {
		p.out.Routes = append(p.out.Routes, group)
	}
}
