package walk

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ovnleak/ovnleak/internal/nb"
	"github.com/ovnleak/ovnleak/internal/wire"
)

// router is a router's rows as northd reads them, without those that it ignores.
type router struct {
	nb.Router
	networks []network                    // of its ports, in order of port name
	own      map[netip.Addr]nb.RouterPort // its addresses
	routes   map[routeKey][]route         // several for one key share the traffic
	lengths  []int                        // of its routes' prefixes, longest first
	prefixes map[routeKind][]netip.Prefix // of its routes, in order
	policies []policy                     // by falling priority
	nats     []nb.NAT                     // by external address
}

type network struct {
	netip.Prefix
	port nb.RouterPort
}

// routeKind ranks routes whose prefixes are equally long.
type routeKind int

const (
	connected routeKind = iota
	byDestination
	bySource
)

type routeKey struct {
	kind   routeKind
	table  string
	prefix netip.Prefix
}

// route is a static route, or a network of the router's own.
type route struct {
	routeKey
	row nb.Route      // none for a network
	out nb.RouterPort // none if it discards, or if northd picks any port
	hop netip.Addr    // invalid if the destination is a neighbour
}

func (r route) discards() bool { return r.row.Text("nexthop") == nb.Discard }

type policy struct {
	*nb.Row
	priority int
	match    match
	exits    []route // where it reroutes to
}

func (w *Walker) router(row nb.Router) *router {
	if w.routers[row.Row] != nil {
		return w.routers[row.Row]
	}
	r := &router{Router: row, own: map[netip.Addr]nb.RouterPort{}, routes: map[routeKey][]route{}, prefixes: map[routeKind][]netip.Prefix{}}
	w.routers[row.Row] = r
	ports := w.rows.RouterPorts(row)
	slices.SortFunc(ports, func(p, q nb.RouterPort) int { return strings.Compare(p.Name(), q.Name()) })
	for _, port := range ports {
		r.own[port.LinkLocal()] = port
		for _, n := range port.Networks() {
			r.networks, r.own[n.Addr()] = append(r.networks, network{n, port}), port
			r.add(route{routeKey: routeKey{connected, "", n.Masked()}, out: port})
		}
	}
	delete(r.own, netip.Addr{}) // from a port whose MAC address is malformed
	static := w.rows.Routes(row)
	slices.SortFunc(static, func(a, b nb.Route) int { return strings.Compare(a.Text("nexthop"), b.Text("nexthop")) })
	for _, row := range static {
		if route, usable := w.staticRoute(r, row); usable {
			r.add(route)
		}
	}
	slices.SortFunc(r.lengths, func(a, b int) int { return b - a })
	for _, prefixes := range r.prefixes {
		slices.SortFunc(prefixes, wire.ComparePrefixes)
	}
	r.policies = w.policies(r)
	r.nats = nb.As[nb.NAT](w.rows.Children(row.Row, "nat"))
	slices.SortFunc(r.nats, func(x, y nb.NAT) int { return x.External().Compare(y.External()) })
	return r
}

func (r *router) add(route route) {
	r.routes[route.routeKey] = append(r.routes[route.routeKey], route)
	r.prefixes[route.kind] = append(r.prefixes[route.kind], route.prefix)
	if !slices.Contains(r.lengths, route.prefix.Bits()) {
		r.lengths = append(r.lengths, route.prefix.Bits())
	}
}

// staticRoute reports whether northd can use a route, and by which port it then leaves.
func (w *Walker) staticRoute(r *router, row nb.Route) (_ route, usable bool) {
	static := route{routeKey: routeKey{byDestination, row.Text("route_table"), row.Prefix()}, row: row, hop: row.NextHop()}
	if row.Text("policy") == "src-ip" {
		static.kind = bySource
	}
	switch {
	case !static.prefix.IsValid():
		return static, false
	case static.kind == bySource && static.prefix.Bits() == 0:
		return static, false // it has the priority of the flow that drops what no route takes
	case static.discards():
		return static, true
	case !static.hop.IsValid() && row.Text("nexthop") != "":
		return static, false
	case row.OutputPort() == "":
		static.out = r.portOn(static.hop)
		return static, static.out.Row != nil || static.hop.Is6() && static.hop.IsLinkLocalUnicast()
	}
	static.out = w.rows.Exit(r.Router, row)
	needsIPv4 := cmp.Or(static.hop, static.prefix.Addr()).Is4() // every port has an IPv6 address, its link-local one
	hasIPv4 := slices.ContainsFunc(static.out.Networks(), func(n netip.Prefix) bool { return n.Addr().Is4() })
	return static, static.out.Row != nil && (!needsIPv4 || hasIPv4)
}

// portOn returns the port on whose network an address is.
func (r *router) portOn(addr netip.Addr) nb.RouterPort {
	if i := slices.IndexFunc(r.networks, func(n network) bool { return n.Contains(addr) }); i >= 0 {
		return r.networks[i].port
	}
	return nb.RouterPort{}
}

// policies returns a router's policies, less those that reroute to no neighbour.
func (w *Walker) policies(r *router) (policies []policy) {
	for _, row := range w.rows.Children(r.Row, "policies") {
		p := policy{Row: row, match: parseMatch(row.Text("match"))}
		p.priority, _ = strconv.Atoi(row.Text("priority")) // zero is empty
		hops := row.Get("nexthops").Keys()
		if len(hops) == 0 {
			hops = row.Get("nexthop").Keys()
		}
		for _, hop := range wire.ParsePrefixes(hops) {
			out := cmp.Or(nb.RouterPort{Row: w.rows.Row(row.Text("output_port"))}, r.portOn(hop.Addr()))
			if out.Row != nil || hop.Addr().Is6() && hop.Addr().IsLinkLocalUnicast() {
				p.exits = append(p.exits, route{out: out, hop: hop.Addr()})
			}
		}
		if row.Text("action") != "reroute" || len(p.exits) > 0 {
			policies = append(policies, p)
		}
	}
	slices.SortFunc(policies, func(p, q policy) int {
		return cmp.Or(q.priority-p.priority, strings.Compare(p.Text("match"), q.Text("match")))
	})
	return policies
}

// lookup returns the routes that a packet takes: those with the longest prefix that holds
// its destination or, for a route by source, its source. table is that of its inport.
func (r *router) lookup(table string, source, destination netip.Prefix) []route {
	for _, bits := range r.lengths {
		for _, key := range [...]routeKey{{connected, "", destination}, {byDestination, table, destination}, {bySource, table, source}} {
			if bits > key.prefix.Bits() {
				continue
			}
			key.prefix = netip.PrefixFrom(key.prefix.Addr(), bits).Masked()
			if routes := r.routes[key]; len(routes) > 0 {
				return routes
			}
		}
	}
	return nil
}

// parts returns the first address of each route of some kind that is for only part of a prefix.
func (r *router) parts(kind routeKind, whole netip.Prefix) (addrs []netip.Addr) {
	prefixes := r.prefixes[kind]
	i, _ := slices.BinarySearchFunc(prefixes, whole, func(p, whole netip.Prefix) int { return cmp.Or(wire.ComparePrefixes(p, whole), -1) })
	for ; i < len(prefixes) && whole.Contains(prefixes[i].Addr()); i++ {
		addrs = append(addrs, prefixes[i].Addr())
	}
	return addrs
}
