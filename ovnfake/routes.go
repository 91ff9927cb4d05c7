package ovnfake

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Routes returns what the fabric hears from the router of that name: the
// prefixes of its Advertised_Route rows, sorted and without duplicates. A router
// that is missing, is disabled or lacks options:dynamic-routing=true has none.
//
// Each port advertises what its dynamic-routing-redistribute option lists, or
// else its router's, even when the port is disabled:
//
//   - connected: the port's networks.
//   - connected-as-host: in their place, every address on the port's switch. That
//     includes the port's own, and those of other routers.
//   - nat: the external addresses of its router, and of all routers on its switch.
//   - static: the static routes that leave by the port.
//
// In releases after 26.03, options:dynamic-routing-advertise=false withholds a
// static route, a NAT rule's address, or a port's addresses as hosts.
//
// northd attaches a route with an IPv6 link-local next hop and no output port to
// any one of the router's ports, in an order that cannot be foreseen. Routes
// assumes the worst, and includes such a route if any port would advertise it.
func (db *DB) Routes(router string) []netip.Prefix {
	n := db.network()
	var prefixes []netip.Prefix
	for _, lr := range n.routers[router] {
		prefixes = append(prefixes, n.advertised(lr)...)
	}
	prefixes = slices.DeleteFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() })
	if len(prefixes) == 0 {
		return nil
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	return slices.Compact(prefixes)
}

func (n *network) advertised(lr *router) []netip.Prefix {
	if !strings.EqualFold(lr.options.get("dynamic-routing"), "true") || n.release.before(25, 3, 0) {
		return nil
	}
	var prefixes []netip.Prefix
	for _, rt := range lr.routes {
		if rt.static && !rt.optedOut && rt.mayBeAdvertised() {
			prefixes = append(prefixes, rt.prefix)
		}
	}
	for _, p := range lr.ports {
		switch {
		case p.redistributes("connected-as-host"):
			prefixes = append(prefixes, n.asHosts(p)...)
		case p.redistributes("connected"):
			for _, prefix := range p.networks {
				prefixes = append(prefixes, prefix.Masked())
			}
		}
		if p.redistributes("nat") {
			prefixes = append(prefixes, p.natAddresses()...)
		}
	}
	return prefixes
}

// mayBeAdvertised reports whether a static route can leave by a port that advertises such routes.
func (rt route) mayBeAdvertised() bool {
	if rt.unpinned {
		return slices.ContainsFunc(rt.out.router.ports, func(p *routerPort) bool { return p.redistributes("static") })
	}
	return rt.out != nil && rt.out.redistributes("static")
}

// asHosts returns what connected-as-host makes a port advertise in this release.
func (n *network) asHosts(p *routerPort) []netip.Prefix {
	switch unnumbered := len(p.networks) == 1; {
	case !n.release.before(25, 3, 2):
		return p.hosts()
	case unnumbered:
		return nil
	default:
		return append(p.hosts(), slices.DeleteFunc(p.natAddresses(), func(nat netip.Prefix) bool { return nat.Addr().Is6() })...)
	}
}

// redistributes reports whether the port advertises routes of that kind. Like
// northd, it does not trim the list's members.
func (p *routerPort) redistributes(kind string) bool {
	const option = "dynamic-routing-redistribute"
	list, ok := p.options.lookup(option)
	if !ok {
		list = p.router.options.get(option)
	}
	return slices.Contains(strings.Split(list, ","), kind)
}

// neighbours returns the router ports at the other end: the port's peer, or all
// those on its switch, itself among them.
func (p *routerPort) neighbours() []*routerPort {
	if p.peer != nil {
		return []*routerPort{p.peer}
	}
	var ports []*routerPort
	for _, sp := range p.switchPorts() {
		if sp.router != nil {
			ports = append(ports, sp.router)
		}
	}
	return ports
}

func (p *routerPort) switchPorts() []*switchPort {
	if p.link == nil {
		return nil
	}
	return p.link.sw.ports
}

func (p *routerPort) hosts() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, other := range p.neighbours() {
		if other.optedOut || other.link != nil && other.link.optedOut {
			continue
		}
		for _, prefix := range other.networks {
			prefixes = append(prefixes, host(prefix.Addr()))
		}
	}
	for _, sp := range p.switchPorts() {
		if sp.router != nil || sp.virtual || sp.optedOut {
			continue
		}
		for _, addr := range sp.addrs {
			prefixes = append(prefixes, host(addr))
		}
	}
	return prefixes
}

func (p *routerPort) natAddresses() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, other := range append(p.neighbours(), p) {
		for _, rule := range other.router.nats {
			if !rule.optedOut {
				prefixes = append(prefixes, host(rule.external))
			}
		}
	}
	return prefixes
}
