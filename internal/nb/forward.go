package nb

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/wire"
)

// Neutron puts a subnet and its gateway on one router. Other hosts chain routers, by a
// switch between them or by two ports that are each other's peer. This file follows
// static routes along such a chain. It knows nothing of policies or load balancers.

// Routes returns a router's static routes.
func (s *Snapshot) Routes(r Router) []Route { return As[Route](s.Children(r.Row, "static_routes")) }

// RouterPorts returns a router's ports.
func (s *Snapshot) RouterPorts(r Router) []RouterPort {
	return As[RouterPort](s.Children(r.Row, "ports"))
}

// RoutesVia returns the routes of theirs, on any router, that have a next hop. It leaves
// out default routes.
func (s *Snapshot) RoutesVia(hop netip.Addr) []Route {
	return As[Route](s.find(wire.StaticRoute, byNextHop, hop.String()))
}

// Covers reports whether every address of inner is in outer.
func Covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

// OnLink reports whether an address is on one of the port's networks.
func (p RouterPort) OnLink(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Networks(), func(network netip.Prefix) bool { return network.Contains(addr) })
}

// Exit returns the port by which one of a router's routes leaves: its output port,
// or else the only port on whose network the next hop is.
func (s *Snapshot) Exit(r Router, route Route) RouterPort {
	if name := route.OutputPort(); name != "" {
		if port := (RouterPort{first(s.Named(wire.RouterPort, name))}); s.RouterOf(port) == r {
			return port
		}
		return RouterPort{}
	}
	hop := route.NextHop()
	if ports := slices.DeleteFunc(s.RouterPorts(r), func(p RouterPort) bool { return !p.OnLink(hop) }); len(ports) == 1 {
		return ports[0]
	}
	return RouterPort{}
}

// Neighbour returns the router that has an address at the other end of a port: as the
// port's peer, or on its switch. If several have, it returns none.
func (s *Snapshot) Neighbour(p RouterPort, addr netip.Addr) Router {
	sw := s.SwitchOf(p)
	holders := slices.DeleteFunc(As[RouterPort](s.find(wire.RouterPort, byAddress, addr.String())), func(q RouterPort) bool {
		isPeer := p.Row != nil && p.Text("peer") == q.Name()
		sharesSwitch := sw.Row != nil && s.SwitchOf(q) == sw
		return !isPeer && !sharesSwitch
	})
	if len(holders) != 1 {
		return Router{}
	}
	return s.RouterOf(holders[0])
}

// RoutesFor returns the routes that a router uses for a prefix as a whole: the longest
// that cover it, which are several under ECMP. It leaves out default routes, which
// lead away from tenants, and returns none if a network of the router's own wins.
func (s *Snapshot) RoutesFor(r Router, cidr netip.Prefix) (best []Route) {
	longest := 1
	for _, route := range s.Routes(r) {
		if prefix := route.Prefix(); prefix.Bits() >= longest && Covers(prefix, cidr) && route.Ordinary() {
			if prefix.Bits() > longest {
				best, longest = nil, prefix.Bits()
			}
			best = append(best, route)
		}
	}
	wins := func(network netip.Prefix) bool { return network.Bits() >= longest && Covers(network, cidr) }
	if len(best) > 0 && slices.ContainsFunc(s.RouterPorts(r), func(p RouterPort) bool { return slices.ContainsFunc(p.Networks(), wins) }) {
		return nil
	}
	return best
}

// Way returns the routers that carry a prefix's traffic from one router to a switch, that
// router first. It is empty unless the rows show that the traffic arrives there, whichever
// of several equal routes it takes.
func (s *Snapshot) Way(from Router, sw Switch, cidr netip.Prefix) []Router {
	return s.way(from, sw, cidr, map[Router][]Router{})
}

// way keeps its answers in known. A router that is still being asked has an empty one,
// which is also the answer for a loop.
func (s *Snapshot) way(from Router, sw Switch, cidr netip.Prefix, known map[Router][]Router) (way []Router) {
	if answer, asked := known[from]; asked || from.Row == nil || sw.Row == nil {
		return answer
	}
	if s.HasInterface(from, sw, cidr) {
		return []Router{from}
	}
	known[from] = nil
	for _, route := range s.RoutesFor(from, cidr) {
		exit := s.Exit(from, route)
		next := s.Neighbour(exit, route.NextHop())
		rest := s.way(next, sw, cidr, known)
		if toWorkload := next.Row == nil && s.SwitchOf(exit) == sw; len(rest) == 0 && !toWorkload {
			return nil
		}
		way = append([]Router{from}, rest...)
	}
	known[from] = way
	return way
}

// RoutedTo returns the address on a switch to which a route sends a prefix that is not one
// of the switch's own subnets. It is invalid if there is no such route.
func (s *Snapshot) RoutedTo(sw Switch, cidr netip.Prefix) netip.Addr {
	for _, route := range As[Route](s.RoutesTo(cidr)) {
		router := Router{first(s.Parents(route.Row))}
		if s.IsOurs(route.Row) || !route.Ordinary() || !route.NextHop().IsValid() {
			continue
		}
		if sw.Row != nil && s.SwitchOf(s.Exit(router, route)) == sw && !s.hasSubnet(sw, cidr) {
			return route.NextHop()
		}
	}
	return netip.Addr{}
}

// hasSubnet reports whether any router has an address of a prefix on a switch.
func (s *Snapshot) hasSubnet(sw Switch, cidr netip.Prefix) bool {
	return slices.ContainsFunc(s.Ports(sw), func(p SwitchPort) bool { return slices.ContainsFunc(s.Faces(p).Networks(), cidr.Overlaps) })
}

// IsNeutrons reports whether a router or switch has a name of Neutron's.
func IsNeutrons(row *Row) bool { return strings.HasPrefix(row.Name(), NeutronPrefix) }
