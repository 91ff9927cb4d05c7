package discover

import (
	"net/netip"
	"slices"

	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// surroundings is what a walk needs of one router. Many subnets share a router, so it
// is worked out once.
type surroundings struct {
	routesBy map[nb.RouterPort][]nb.Route // by the port that they leave by
	gateways []netip.Prefix
	outer    []nb.Router // those that have a route to one of its addresses
}

func (f *Finder) around(r nb.Router) *surroundings {
	if known := f.routers[r]; known != nil {
		return known
	}
	s := &surroundings{routesBy: map[nb.RouterPort][]nb.Route{}}
	f.routers[r] = s
	for _, route := range f.rows.Routes(r) {
		if exit := f.rows.Exit(r, route); exit.Row != nil {
			s.routesBy[exit] = append(s.routesBy[exit], route)
		}
	}
	var external []gateway
	for _, port := range f.rows.RouterPorts(r) {
		for _, addr := range port.Networks() {
			if !f.external(f.rows.SwitchOf(port)) {
				for _, route := range f.rows.RoutesVia(addr.Addr()) {
					s.outer = append(s.outer, nb.As[nb.Router](f.rows.Parents(route.Row))...)
				}
			} else if !addr.Addr().IsLinkLocalUnicast() {
				external = append(external, gateway{addr, f.rank(addr.Addr(), s.routesBy[port])})
			}
		}
	}
	for _, g := range external {
		better := func(other gateway) bool { return other.addr.Addr().Is4() == g.addr.Addr().Is4() && other.rank > g.rank }
		if !slices.ContainsFunc(external, better) {
			s.gateways = append(s.gateways, g.addr)
		}
	}
	slices.SortFunc(s.gateways, wire.ComparePrefixes)
	return s
}

type gateway struct {
	addr netip.Prefix
	rank int
}

// rank says how surely an address on an external switch faces the fabric, given the routes
// that leave by its port. A router may also be on physical networks that do not.
func (f *Finder) rank(addr netip.Addr, routes []nb.Route) int {
	isDefault := func(r nb.Route) bool { return r.Prefix().Bits() == 0 && r.Prefix().Contains(addr) }
	switch {
	case slices.ContainsFunc(f.rows.BGPRouter().Ports, func(p nb.RouterPort) bool { return p.OnLink(addr) }):
		return 2
	case slices.ContainsFunc(routes, isDefault):
		return 1
	}
	return 0
}

func (f *Finder) routesBy(port nb.RouterPort) []nb.Route {
	return f.around(f.rows.RouterOf(port)).routesBy[port]
}

// Gateways returns a router's addresses that face the fabric, each with its network's length.
func (f *Finder) Gateways(r nb.Router) []netip.Prefix { return f.around(r).gateways }

func (f *Finder) hasGatewayFor(r nb.Router, s Subnet) bool {
	return slices.ContainsFunc(f.Gateways(r), func(g netip.Prefix) bool { return g.Addr().Is4() == s.CIDR.Addr().Is4() })
}

// Routers returns the routers that deliver a subnet's traffic, the nearest first. The walk
// does not go beyond one that has a gateway.
func (f *Finder) Routers(s Subnet) (routers []nb.Router) {
	seen := map[nb.Router]bool{}
	for queue := slices.Clone(s.routers); len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		if seen[r] {
			continue
		}
		if seen[r] = true; f.tenants(r) && len(f.rows.Way(r, s.Switch, s.CIDR)) > 0 {
			if routers = append(routers, r); !f.hasGatewayFor(r, s) {
				queue = append(queue, f.around(r).outer...)
			}
		}
	}
	return routers
}

// Resolve returns a subnet as it would be leaked through a router, or with "" through the
// only one that fits. It refuses if there is no such gateway, or if the rows leave a choice.
func (f *Finder) Resolve(s Subnet, router string) (leak.Subnet, error) {
	routers := f.Routers(s)
	fitting := slices.DeleteFunc(slices.Clone(routers), func(r nb.Router) bool {
		return !f.hasGatewayFor(r, s) || router != "" && r.Name() != router
	})
	if len(fitting) > 1 {
		if taken := slices.DeleteFunc(slices.Clone(fitting), func(r nb.Router) bool { return !f.getsReplies(r, s) }); len(taken) > 0 {
			fitting = taken
		}
	}
	const connect = "give a router a port on a switch with a localnet port, and a route to the subnet if it is further out"
	var err error
	switch {
	case len(routers) == 0:
		err = finding.Refusal(leak.ErrNoRouter, "remove the routes that compete with the one to its switch", "no router delivers all of its traffic to switch %q", s.Switch.Name())
	case len(fitting) == 0 && router != "":
		err = finding.Refusal(leak.ErrNoGateway, "name a router that has both, or none", "router %.255q has no gateway of its family, or no way to it", router)
	case len(fitting) == 0:
		err = finding.Refusal(leak.ErrNoGateway, connect, "none of the routers that lead to it (%s) has a gateway of its family", list(names(routers)))
	case len(fitting) > 1:
		err = finding.Refusal(leak.ErrAmbiguous, `name one: in Search.Router, or as its "router" in a file to apply`, "the routers %s each have a gateway and a way to it", list(names(fitting)))
	case !f.Identifies(fitting[0]):
		err = finding.Refusal(leak.ErrAmbiguous, "give it a name of its own", "the name %q does not tell its router from others", fitting[0].Name())
	default:
		return f.through(s, fitting[0]), nil
	}
	return leak.Subnet{ID: s.ID(), CIDR: s.CIDR, Network: s.Network}, finding.About(s.ID(), err)
}

// Identifies reports whether a router's name can be its ID: no other router has that name,
// nor that ID in Neutron.
func (f *Finder) Identifies(r nb.Router) bool {
	return len(f.rows.Named(wire.Router, r.Name())) == 1 && len(f.rows.Named(wire.Router, nb.NeutronPrefix+r.Name())) == 0
}

func (f *Finder) through(s Subnet, r nb.Router) leak.Subnet {
	subnet := leak.Subnet{ID: s.ID(), CIDR: s.CIDR, Network: s.Network, Router: leak.Router{ID: r.Name()}}
	for _, g := range f.Gateways(r) {
		subnet.Router.Gateways = append(subnet.Router.Gateways, g.Addr())
	}
	return subnet
}

// getsReplies reports whether a subnet's replies retrace the way from a router further out.
// When one database holds many of ovn-kubernetes's nodes, every node's gateway router leads
// to every subnet, and only a route by source tells which is the subnet's own.
func (f *Finder) getsReplies(r nb.Router, s Subnet) bool {
	way := f.rows.Way(r, s.Switch, s.CIDR)
	for i, inner := range way[1:] {
		if !slices.ContainsFunc(f.rows.Routes(inner), func(route nb.Route) bool {
			bySourceOrDefault := route.Text("policy") == "src-ip" || route.Prefix().Bits() == 0
			return bySourceOrDefault && nb.Covers(route.Prefix(), s.CIDR) && f.rows.Neighbour(f.rows.Exit(inner, route), route.NextHop()) == way[i]
		}) {
			return false
		}
	}
	return true
}

func names(routers []nb.Router) (names []string) {
	for _, r := range routers {
		names = append(names, r.Name())
	}
	return names
}
