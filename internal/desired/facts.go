package desired

import (
	"slices"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// The ledger's revision guards a plan against other managers. Everyone else edits
// rows without touching it, so the rows that a decision rested on are guarded too.
// Those are the BGP router's and the leak's own, and never another tenant's: in a
// busy cloud, such a guard would never hold.

// maxListed is the most rows that a guard lists to notice a new one among them.
// Past it, the cost of one call would grow with the number of leaks.
const maxListed = 256

// keepsLeaks reports whether the plan does more than end leaks.
func (p producer) keepsLeaks() bool {
	return p.Wide || slices.ContainsFunc(p.Subnets, func(s Subnet) bool { return s.After != nil })
}

// relyOnSurroundings notes what admission and the hazards read of the BGP router.
// Ending a leak needs none of that, unless the plan also restores what a port of the
// other leaks had lost.
func (p producer) relyOnSurroundings() {
	if (p.external() || !p.keepsLeaks()) && !p.out.startsAdvertising {
		return
	}
	facts := &p.out.Facts
	facts.Named(wire.Router, p.bgp.Name, p.bgp.Row)
	facts.Unchanged(p.bgp.Row, "options")
	p.relyOnVersion()
	p.relyOnTheirPorts()
	p.relyOnTheirRoutes()
}

func (p producer) relyOnVersion() {
	switch version := p.bgp.Version(); {
	case p.bgp.Global == nil:
		p.out.NeedsFreshRows = true
	case version == "": // northd may yet report one that is too old
		p.out.Facts.Unchanged(p.bgp.Global, "options")
	default:
		p.out.Facts.Includes(p.bgp.Global, "options", nb.Value{{Key: nb.OptVersion, Value: version}})
	}
}

// relyOnTheirPorts notes the networks that a leak must not overlap, and may leave
// by. On a router with very many ports, a new one waits for the next full read.
func (p producer) relyOnTheirPorts() {
	listed := len(p.bgp.Get("ports")) <= maxListed
	if listed {
		p.out.Facts.Unchanged(p.bgp.Row, "ports")
	}
	for _, port := range p.bgp.Ports {
		if len(port.Get("networks")) > 0 {
			p.out.Facts.Unchanged(port.Row, "name", "networks")
		} else if listed {
			p.out.Rechecks.Unchanged(port.Row, "networks")
		}
		if listed && !p.bgp.SpansChassis { // once it does, new leaks may need a handoff
			p.out.Rechecks.Binding(p.Rows, port)
		}
	}
}

// relyOnTheirRoutes notes the routes that a leak must not overlap or repeat.
func (p producer) relyOnTheirRoutes() {
	for _, route := range p.bgp.Routes {
		p.out.Facts.Unchanged(route.Row, "ip_prefix", "nexthop", "output_port", "policy", "route_table")
	}
	if len(p.bgp.Get("static_routes")) <= maxListed || p.Wide || p.out.startsAdvertising {
		p.out.Facts.Unchanged(p.bgp.Row, "static_routes")
		return
	}
	// The routes are too many to list, so look only for one that repeats a leak's.
	// A search cannot ask which router a route is on. If some tenant's route has
	// that prefix, only a new read can tell.
	for _, s := range p.Subnets {
		if s.After != nil {
			cidr := s.After.Leak.CIDR
			p.out.Rechecks.NoRoute(cidr.String(), p.ownerMark())
			if slices.ContainsFunc(p.Rows.RoutesTo(cidr), func(route *nb.Row) bool { return !p.Rows.IsOurs(route) }) {
				p.out.NeedsFreshRows = true
			}
			if _, port := p.Exit(*s.After); p.stallsOnRepeat(port) {
				p.relyOnKnownPrefixes(port)
			}
		}
	}
}

// relyOnKnownPrefixes notes that no route to a new prefix can leave by a port. A search
// compares text, so one for 10.0.0.0/24 misses 10.0.0.1/24, which northd takes for the
// same. The only sure search is for any text that the snapshot has not seen. Few texts
// are in use, since nearly all of the tenants' routes are default routes.
func (p producer) relyOnKnownPrefixes(port string) {
	known := p.Rows.TheirPrefixes(maxListed + 1)
	if len(known) > maxListed {
		p.out.NeedsFreshRows = true
		return
	}
	p.out.Rechecks.OnlyRoutes(port, known, p.ownerMark())
	p.out.Rechecks.OnlyRoutes("", known, p.ownerMark())
}

// relyOnAddresses notes what [World.linkHazard] read of a switch.
func (p producer) relyOnAddresses(sw nb.Switch) {
	if p.Wide {
		return
	}
	ports := p.Rows.Ports(sw)
	if unread := len(ports) < len(sw.Get("ports")); unread || len(ports) > maxListed {
		p.out.NeedsFreshRows = true
		return
	}
	p.out.Rechecks.Unchanged(sw.Row, "ports")
	for _, port := range ports {
		p.out.Rechecks.Unchanged(port.Row, "addresses", "dynamic_addresses")
	}
}
