package planner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/leak"
)

// cloud is the tenants' side of the database, which only an audit reads.
type cloud struct {
	routers  map[string][]*tenantRouter // by name
	switches map[string][]*switchPort   // by UUID
	segments map[string]string          // by the name of a router port: the layer 2 domain that it is on
	holders  map[segmentAddr][]holder
}

type tenantRouter struct {
	name   string
	down   bool
	snat   []snat
	routed []netip.Prefix // the destinations of its static routes
}

type snat struct {
	external netip.Addr
	logical  netip.Prefix
}

type switchPort struct {
	name     string
	addrs    []netip.Addr
	unknown  bool          // it takes traffic for addresses that OVN does not know
	router   *tenantRouter // for a router's interface
	networks []netip.Prefix
}

type segmentAddr struct {
	segment string
	addr    netip.Addr
}

// holder is what answers for an address.
type holder struct {
	router *tenantRouter // nil unless it is a router's own address
	what   string
}

func (h holder) String() string { return h.what }

func cloudQuery() []ovsdb.Operation {
	return []ovsdb.Operation{
		wire.Select(wire.Router, []string{"name", "enabled", "ports", "nat", "static_routes"}),
		wire.Select(wire.RouterPort, []string{"name", "networks"}),
		wire.Select(wire.SwitchPort, []string{"name", "type", "addresses", "dynamic_addresses", "options", "tag", "tag_request"}),
		wire.Select(wire.NAT, []string{"type", "external_ip", "logical_ip"}),
		wire.Select(wire.StaticRoute, []string{"ip_prefix"}),
	}
}

func loadCloud(switches []wire.Row, results []ovsdb.OperationResult) *cloud {
	c := &cloud{
		routers: map[string][]*tenantRouter{}, switches: map[string][]*switchPort{},
		segments: map[string]string{}, holders: map[segmentAddr][]holder{},
	}
	routerPorts, switchPorts := wire.ByUUID(results[1]), wire.ByUUID(results[2])
	nats, routes := wire.ByUUID(results[3]), wire.ByUUID(results[4])

	interfaces := map[string]switchPort{} // by the router port's name
	floating := map[*tenantRouter][]netip.Addr{}
	for _, row := range wire.Rows(results[0]) {
		r := &tenantRouter{name: row.String("name"), down: !row.Bool("enabled", true)}
		c.routers[r.name] = append(c.routers[r.name], r)
		for _, uuid := range row.Strings("ports") {
			interfaces[routerPorts[uuid].String("name")] = switchPort{router: r, networks: routerPorts[uuid].Prefixes("networks")}
		}
		for _, uuid := range row.Strings("static_routes") {
			r.routed = append(r.routed, routes[uuid].Prefixes("ip_prefix")...)
		}
		for _, uuid := range row.Strings("nat") {
			external, _ := netip.ParseAddr(nats[uuid].String("external_ip"))
			logical, _ := wire.ParsePrefix(nats[uuid].String("logical_ip"))
			if nats[uuid].String("type") == "snat" {
				r.snat = append(r.snat, snat{external, logical})
			} else {
				floating[r] = append(floating[r], external)
			}
		}
		slices.SortFunc(r.snat, func(a, b snat) int { return a.external.Compare(b.external) })
	}

	for _, sw := range switches {
		segment := segmentOf(sw, switchPorts)
		hold := func(addrs []netip.Addr, h holder) {
			for _, addr := range addrs {
				c.holders[segmentAddr{segment, addr}] = append(c.holders[segmentAddr{segment, addr}], h)
			}
		}
		for _, uuid := range sw.Strings("ports") {
			row := switchPorts[uuid]
			peer := row.Key("options", optRouterPort)
			p := loadSwitchPort(row, interfaces[peer])
			c.switches[sw.UUID()] = append(c.switches[sw.UUID()], p)
			if p.router == nil {
				hold(p.addrs, holder{nil, fmt.Sprintf("port %q", p.name)})
				continue
			}
			c.segments[peer] = segment
			hold(p.addrs, holder{p.router, fmt.Sprintf("router %q", p.router.name)})
			hold(floating[p.router], holder{nil, fmt.Sprintf("a floating IP of router %q", p.router.name)})
		}
	}
	return c
}

// segmentOf names a switch's layer 2 domain, which it shares with the other
// switches on its physical network and VLAN.
func segmentOf(sw wire.Row, ports map[string]wire.Row) string {
	for _, uuid := range sw.Strings("ports") {
		if p := ports[uuid]; p.String("type") == "localnet" {
			return fmt.Sprint(p.Key("options", "network_name"), " ", cmp.Or(p.Int("tag_request"), p.Int("tag")))
		}
	}
	return sw.UUID()
}

func loadSwitchPort(row wire.Row, peer switchPort) *switchPort {
	p := &switchPort{name: row.String("name")}
	if row.String("type") == "router" {
		p.router, p.networks = peer.router, peer.networks
	}
	all := slices.Clone(p.networks)
	addresses := slices.Concat(row.Strings("addresses"), row.Strings("dynamic_addresses"))
	if p.router == nil {
		all = wire.ParsePrefixes(strings.Fields(strings.Join(addresses, " ")))
	}
	for _, prefix := range all {
		if !prefix.Addr().IsLinkLocalUnicast() {
			p.addrs = append(p.addrs, prefix.Addr())
		}
	}
	p.unknown = row.String("type") == "" && len(p.addrs) == 0 && slices.Contains(addresses, "unknown")
	return p
}

// routerOf finds a leak's router: by its ID, as it is or as Neutron writes it;
// failing that, among those on its subnet, the one that has its next hop.
func (c *cloud) routerOf(l leak.Leak, pin string) *tenantRouter {
	for _, name := range []string{l.RouterID, "neutron-" + l.RouterID} {
		if named := c.routers[name]; len(named) == 1 {
			return named[0]
		}
	}
	var found *tenantRouter
	for _, p := range c.switches[pin] {
		if slices.ContainsFunc(p.networks, l.CIDR.Overlaps) {
			if h, _ := c.holder(l.Provider, l.NextHop, p.router); found == nil || h.router == p.router {
				found = p.router
			}
		}
	}
	return found
}

// holder returns what has an address on a provider port's segment. Of several
// it returns one that is not own, since that one may get the traffic.
func (c *cloud) holder(provider string, addr netip.Addr, own *tenantRouter) (holder, bool) {
	holders := slices.SortedFunc(slices.Values(c.holders[segmentAddr{c.segments[provider], addr}]),
		func(a, b holder) int { return strings.Compare(a.what, b.what) })
	if len(holders) == 0 {
		return holder{}, false
	}
	return holders[max(0, slices.IndexFunc(holders, func(h holder) bool { return h.router != own }))], true
}

// attached reports whether a router has an interface on a subnet, or a route
// to it that is not a default route.
func (c *cloud) attached(r *tenantRouter, pin string, cidr netip.Prefix) bool {
	return slices.ContainsFunc(c.switches[pin], func(p *switchPort) bool {
		return p.router == r && slices.ContainsFunc(p.networks, cidr.Overlaps)
	}) || slices.ContainsFunc(r.routed, func(p netip.Prefix) bool { return p.Bits() > 0 && p.Overlaps(cidr) })
}
