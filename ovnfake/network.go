package ovnfake

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// A network is the logical topology as ovn-northd reads it from the rows. Like
// northd, it skips what it cannot parse, and leaves out disabled routers.
type network struct {
	release  release
	routers  map[string][]*router // by name, which need not be unique
	physnets map[physnet][]*logicalSwitch

	// A policy's match can refer to these by name.
	routerPorts map[string]*routerPort
	addressSets map[string]datum
	portGroups  map[string][]row
}

type router struct {
	name     string
	options  datum
	ports    []*routerPort
	routes   []route // in order of preference
	nats     []nat
	policies []policy // in order of preference
}

type routerPort struct {
	name     string
	router   *router
	mac      string
	enabled  bool
	options  datum
	optedOut bool
	networks []netip.Prefix // with host bits; the last is the implicit link-local one
	bound    *binding       // nil: every chassis has a copy of the port

	// At most one of these is set.
	link *switchPort
	peer *routerPort
}

type route struct {
	prefix   netip.Prefix
	nextHop  netip.Addr  // none: the destination is on the link
	out      *routerPort // nil: discard
	static   bool
	optedOut bool
	bySource bool   // its prefix is matched against the source address
	table    string // of a static route; "" is the main one

	// unpinned marks a route with a link-local next hop and no output port. Every
	// port reaches that hop and northd takes the first in hash order, so out is a guess.
	unpinned bool
}

// rank orders routes whose prefixes are equally long. The lowest wins.
func (rt route) rank() int {
	if rt.bySource {
		return 1
	}
	return 0
}

type nat struct {
	external netip.Addr
	internal netip.Addr // none: source NAT only
	optedOut bool
}

type logicalSwitch struct {
	name     string
	ports    []*switchPort
	physnets []physnet

	hasLocalnet bool // even a disabled one
}

// A physnet is a physical segment, which joins the switches with a localnet port on it.
type physnet struct{ name, vlan string }

type switchPort struct {
	name     string
	sw       *logicalSwitch
	enabled  bool
	virtual  bool
	optedOut bool
	addrs    []netip.Addr
	router   *routerPort
}

// A builder reads rows into a network.
type builder struct {
	*store
	*network
}

func newNetwork(s *store) *network {
	b := builder{s, &network{
		release: s.release(), routers: map[string][]*router{}, physnets: map[physnet][]*logicalSwitch{},
		routerPorts: map[string]*routerPort{}, addressSets: map[string]datum{}, portGroups: map[string][]row{},
	}}
	for _, r := range s.sorted(addressSetTable) {
		b.addressSets[r.name()] = r["addresses"]
	}
	for _, r := range s.sorted(portGroupTable) {
		b.portGroups[r.name()] = b.follow(switchPortTable, r["ports"])
	}
	for _, r := range s.sorted(routerTable) {
		if enabled(r) {
			b.addRouter(r)
		}
	}
	for _, r := range s.sorted(switchTable) {
		b.addSwitch(r)
	}
	for _, r := range s.rows[routerPortTable] {
		if p := b.routerPorts[r.name()]; p != nil && p.link == nil && r["peer"].atom() != "" {
			p.peer = b.routerPorts[r["peer"].atom()]
		}
	}
	return b.network
}

func enabled(r row) bool { return r["enabled"].atom() != "false" }

// optedOut reports whether a port, a route or a NAT rule asks not to be
// advertised, in a release that listens. The option came after 26.03, on the
// development branch that calls itself 26.03.90.
func (n *network) optedOut(r row) bool {
	return !n.release.before(26, 3, 90) && strings.EqualFold(r["options"].get("dynamic-routing-advertise"), "false")
}

// follow returns the rows of a table that refs names, in order of name.
func (b builder) follow(table string, refs datum) []row {
	rows := make([]row, len(refs))
	for i, ref := range refs {
		rows[i] = b.rows[table][ref.key]
	}
	slices.SortStableFunc(rows, func(a, b row) int { return strings.Compare(a.name(), b.name()) })
	return rows
}

func (b builder) addRouter(r row) {
	lr := &router{name: r.name(), options: r["options"]}
	b.routers[lr.name] = append(b.routers[lr.name], lr)
	for _, port := range b.follow(routerPortTable, r["ports"]) {
		b.addRouterPort(lr, port)
	}
	for _, static := range b.follow(routeTable, r["static_routes"]) {
		b.addStaticRoute(lr, static)
	}
	// Among equals, connected routes stay ahead: they were added first, and have no
	// next hop. Source-based routes come last.
	slices.SortStableFunc(lr.routes, func(a, b route) int {
		return cmp.Or(b.prefix.Bits()-a.prefix.Bits(), cmp.Compare(a.rank(), b.rank()), a.nextHop.Compare(b.nextHop))
	})
	b.addPolicies(lr, b.follow(policyTable, r["policies"]))
	for _, rule := range b.follow(natTable, r["nat"]) {
		external, externalOK := parsePrefix(rule["external_ip"].atom())
		internal, internalOK := parsePrefix(rule["logical_ip"].atom())
		switch {
		case !externalOK || !internalOK || !external.IsSingleIP():
		case rule["type"].atom() == "snat":
			lr.nats = append(lr.nats, nat{external: external.Addr(), optedOut: b.optedOut(rule)})
		case internal.IsSingleIP():
			lr.nats = append(lr.nats, nat{external.Addr(), internal.Addr(), b.optedOut(rule)})
		}
	}
}

func (b builder) addRouterPort(lr *router, r row) {
	mac, ok := parseMAC(r["mac"].atom())
	if !ok || b.routerPorts[r.name()] != nil {
		return
	}
	p := &routerPort{name: r.name(), router: lr, mac: mac.String(), enabled: enabled(r), options: r["options"], optedOut: b.optedOut(r), bound: b.bindingOf(lr, r)}
	for _, e := range r["networks"] {
		if prefix, ok := parsePrefix(e.key); ok {
			p.networks = append(p.networks, prefix)
		}
	}
	p.networks = append(p.networks, linkLocal(mac))
	for _, prefix := range p.networks {
		lr.routes = append(lr.routes, route{prefix: prefix.Masked(), out: p})
	}
	lr.ports = append(lr.ports, p)
	b.routerPorts[p.name] = p
}

// addStaticRoute adds a route, unless it has no way out ("No path" in northd's log).
func (b builder) addStaticRoute(lr *router, r row) {
	prefix, ok := parsePrefix(r["ip_prefix"].atom())
	if !ok {
		return
	}
	rt := route{prefix: prefix.Masked(), static: true, bySource: r["policy"].atom() == "src-ip", table: r["route_table"].atom()}
	rt.optedOut = b.optedOut(r)
	nextHop := r["nexthop"].atom()
	if nextHop == "discard" {
		lr.routes = append(lr.routes, rt)
		return
	}
	if nextHop != "" {
		hop, ok := parsePrefix(nextHop)
		if !ok || !hop.IsSingleIP() {
			return
		}
		rt.nextHop = hop.Addr()
	}
	if named := r["output_port"]; len(named) > 0 {
		// A named port need not reach the next hop: an address of its family is enough.
		is4 := cmp.Or(rt.nextHop, prefix.Addr()).Is4()
		p := b.routerPorts[named.atom()]
		if p != nil && p.router == lr && slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Addr().Is4() == is4 }) {
			rt.out = p
		}
	} else if i := slices.IndexFunc(lr.ports, func(p *routerPort) bool { return p.reaches(rt.nextHop) }); i >= 0 {
		rt.out = lr.ports[i]
		rt.unpinned = rt.nextHop.Is6() && rt.nextHop.IsLinkLocalUnicast()
	}
	if rt.out != nil {
		lr.routes = append(lr.routes, rt)
	}
}

func (b builder) addSwitch(r row) {
	sw := &logicalSwitch{name: r.name()}
	for _, port := range b.follow(switchPortTable, r["ports"]) {
		p := &switchPort{name: port.name(), sw: sw, enabled: enabled(port), optedOut: b.optedOut(port), addrs: portAddresses(port)}
		switch port["type"].atom() {
		case "virtual":
			p.virtual = true
		case "router":
			if lrp := b.routerPorts[port["options"].get("router-port")]; lrp != nil {
				p.router, lrp.link = lrp, p
			}
		case "localnet":
			sw.hasLocalnet = true
			if p.enabled {
				segment := physnet{port["options"].get("network_name"), cmp.Or(port["tag_request"].atom(), port["tag"].atom(), "0")}
				sw.physnets = append(sw.physnets, segment)
				b.physnets[segment] = append(b.physnets[segment], sw)
			}
		}
		sw.ports = append(sw.ports, p)
	}
}

// reaches reports whether addr is on one of the port's networks.
func (p *routerPort) reaches(addr netip.Addr) bool {
	return slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(addr) })
}

// holds reports whether addr is one of the port's own.
func (p *routerPort) holds(addr netip.Addr) bool {
	return slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Addr() == addr })
}

// portAddresses returns the IP addresses of a switch port. Each entry is a MAC
// and then addresses, or a word such as "unknown" or "router".
func portAddresses(port row) []netip.Addr {
	var addrs []netip.Addr
	for _, entry := range slices.Concat(port["addresses"], port["dynamic_addresses"]) {
		mac, rest, _ := strings.Cut(strings.TrimSpace(entry.key), " ")
		if _, ok := parseMAC(mac); !ok {
			continue
		}
		for word := range strings.FieldsSeq(rest) {
			prefix, ok := parsePrefix(word)
			if !ok {
				break
			}
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

// parsePrefix reads a prefix, keeping its host bits, or a bare address.
func parsePrefix(s string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return host(addr), addr.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(s)
	return prefix, err == nil
}

func host(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func parseMAC(s string) (net.HardwareAddr, bool) {
	mac, err := net.ParseMAC(s)
	return mac, err == nil && len(mac) == 6 && strings.Contains(s, ":")
}

// linkLocal returns the EUI-64 address that OVN gives every router port.
func linkLocal(mac net.HardwareAddr) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{
		0: 0xfe, 1: 0x80,
		8: mac[0] ^ 2, 9: mac[1], 10: mac[2], 11: 0xff, 12: 0xfe, 13: mac[3], 14: mac[4], 15: mac[5],
	}), 64)
}
